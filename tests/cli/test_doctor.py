"""The doctor against scripted upstreams. Where it gives config lines, they are pasted and it is run again."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.support import providers as play
from tests.support.fake_vllm import END, Tokens
from tests.support.scripted import HANG, chunk, error, event, says, usage
from thinkwire.tools.doctor import examine

THINKING, ANSWER = "Take eight away from the seventeen pens.", "Nine."
ENABLE_THINKING = ("chat_template_kwargs.enable_thinking", False)


@dataclass
class Server:
    """A chat route on which a word is a token. As it stands, nothing is wrong with it as an SGLang."""

    # Where the thinking goes in `content`, if not in a field.
    tags: tuple | None = None
    thinks: bool = True
    counts: bool = True
    off: tuple | None = ENABLE_THINKING
    reads: tuple = ("content", "reasoning_content")
    refuses: str = ""
    continues: bool = True
    # It thinks only without a system prompt, or in a block that is open.
    needs_opener: bool = False
    after_cut: str = ANSWER

    def __call__(self, body):
        messages = body["messages"]
        if any(self.refuses in one for one in (body, *messages)):
            return error(400, f"{self.refuses} is not supported")
        prompt = sum(len((message.get(key) or "").split()) for message in messages for key in self.reads)
        off = self.off and play.at(body, self.off[0]) == self.off[1]
        opened = messages[-1]["content"] == "<think>\n"
        if self.continues and body.get("continue_final_message") and not opened:
            return says([{"content": self.after_cut}], counts=usage(prompt, 1))(body)
        if off or not self.thinks or (self.needs_opener and messages[0]["role"] == "system" and not opened):
            return says([{"content": ANSWER}], counts=usage(prompt, 1))(body)
        counts = usage(prompt, 5, 3 if self.counts else None)
        if self.tags:
            return says([{"content": THINKING.join(self.tags) + ANSWER}], counts=counts)(body)
        return says([{"reasoning_content": THINKING}, {"content": ANSWER}], counts=counts)(body)


@pytest.fixture
def doctor(cli, upstream, tmp_path):
    """Runs it on the upstream, as the given dialect, and gives the findings by check."""
    upstream.lists("m")

    def run(name, *arguments, config=""):
        path = tmp_path / "thinkwire.toml"
        path.write_text(config, encoding="utf-8")
        result = cli("doctor", "--json", "--upstream", f"{name}={upstream.url}", "--config", path, *arguments)
        whole = json.loads(result.out)
        (report,) = whole["reports"]
        assert (result.status, whole["ok"]) == ((1, False) if misses(report["checks"]) else (0, True))
        return report["checks"]

    return run


@pytest.fixture
def sglang(upstream):
    upstream.routes["/get_model_info"] = {"model_path": "m"}


def values(checks):
    return {check: finding["value"] for check, finding in checks.items()}


def misses(checks):
    return [check for check, finding in checks.items() if finding["status"] == "miss"]


def test_a_sound_engine_passes_every_check_in_eight_requests_and_nothing_is_stored(doctor, upstream, sglang):
    upstream.lists("Qwen/Qwen3-8B")
    upstream.chat(Server())
    checks = doctor("box")
    assert values(checks) == {
        "reachable": "yes",
        "dialect": "sglang (detected)",
        "format": "qwen3",
        "thinking": "field",
        "count": "upstream",
        "switch": "works",
        "system": "thinks",
        "history": "reaches the prompt",
        "continuation": "works",
        "cut": "clean",
    }
    assert {finding["status"] for finding in checks.values()} == {"ok"}
    assert len(upstream.sent) == 8
    assert not Path(os.environ["THINKWIRE_HOME"]).exists()


def test_a_model_that_does_not_think_is_no_failure_and_takes_one_request(doctor, upstream):
    upstream.chat(Server(thinks=False))
    checks = doctor("box")
    assert (misses(checks), checks["thinking"]["value"], checks["switch"]["status"]) == (
        [],
        "none",
        "skipped",
    )
    assert len(upstream.sent) == 1


MENDED = {
    "unknown-markers": ("sglang", Server(tags=("<ernie:think>", "</ernie:think>")), "format", "ernie55"),
    "opened-by-the-prompt": ("sglang", Server(tags=("", "</think>")), "format", "qwen3"),
    "unknown-servers-switch": ("box", Server(off=("thinking.type", "disabled")), "switch", "works"),
    "another-switch": ("sglang", Server(off=("reasoning_effort", "none")), "switch", "works"),
    "no-switch": ("lmstudio", Server(off=None), "switch", "always on"),
    "another-field": ("sglang", Server(reads=("content", "reasoning")), "history", "reaches the prompt"),
    "no-field": ("sglang", Server(reads=("content",)), "history", "reaches the prompt"),
    "refused-field": ("box", Server(off=None, refuses="reasoning"), "history", "reaches the prompt"),
    "system-prompt": ("sglang", Server(needs_opener=True), "system", "thinks"),
    "role-header": ("sglang", Server(after_cut="assistant\nNine."), "continuation", "asks again"),
    "no-continuation": ("sglang", Server(continues=False), "continuation", "asks again"),
}


@pytest.mark.parametrize(("name", "server", "check", "value"), MENDED.values(), ids=MENDED)
def test_the_config_lines_mend_the_miss(doctor, upstream, name, server, check, value):
    upstream.lists('org/m[1] "x".gguf')
    upstream.chat(server)
    before = doctor(name)
    assert misses(before) == [check]
    after = doctor(name, config=before[check]["config"])
    assert (misses(after), after[check]["value"]) == ([], value)


def test_a_model_with_no_switch_is_handed_a_closed_block_once_that_is_known(doctor, upstream):
    upstream.lists("Qwen3-8B")
    upstream.chat(Server(off=None))
    before = doctor("sglang")
    after = doctor("sglang", config=before["switch"]["config"])
    assert (misses(before), misses(after), after["switch"]["value"]) == (["switch"], [], "works")


def test_a_wrong_parser_that_swallows_the_answer_is_mended(doctor, upstream):
    upstream.chat(Server(thinks=False))
    before = doctor("box", "--reasoning-parser", "deepseek_r1")
    assert misses(before) == ["format"]
    after = doctor("box", "--reasoning-parser", "deepseek_r1", config=before["format"]["config"])
    assert (misses(after), after["thinking"]["value"]) == ([], "none")


def test_a_wrongly_named_dialect_is_mended(doctor, upstream, sglang):
    upstream.chat(Server())
    before = doctor("ollama")
    assert before["dialect"]["status"] == "miss"
    after = doctor("ollama", config=before["dialect"]["config"])
    assert (misses(after), after["dialect"]["value"]) == ([], "sglang (named)")


def test_an_estimate_is_mended_by_a_tokenizer(doctor, upstream, tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    upstream.chat(Server(counts=False))
    before = doctor("sglang")
    assert misses(before) == ["count"]
    after = doctor("sglang", config=before["count"]["config"].replace("REPO_OR_PATH", "tokenizer.json"))
    assert (misses(after), after["count"]["value"]) == ([], "tokenizer")


def test_a_refused_key_is_mended(doctor, upstream, monkeypatch):
    def guarded(body):
        admitted = upstream.headers[-1].get("Authorization") == "Bearer made-up"
        return Server()(body) if admitted else error(401, "No key")

    upstream.chat(guarded)
    before = doctor("sglang")
    assert (misses(before), before["reachable"]["value"]) == (["reachable"], "key refused")
    monkeypatch.setenv("UPSTREAM_API_KEY", "made-up")
    assert misses(doctor("sglang", config=before["reachable"]["config"])) == []


def test_history_is_still_measured_on_a_vllm_that_refuses_tools(doctor, upstream):
    upstream.chat(Server(refuses="tools"))
    checks = doctor("vllm")
    assert (misses(checks), checks["history"]["value"]) == (["history"], "reaches the prompt, no tools")
    assert "--enable-auto-tool-choice --tool-call-parser" in checks["history"]["fix"]


@pytest.mark.parametrize(("parser", "arrives"), [(True, "field"), (False, "inline")])
def test_a_vllm_that_always_thinks_and_drops_history_gets_its_own_flag(doctor, upstream, parser, arrives):
    tokens = Tokens()
    tokens.serve_routes(upstream, "<|assistant|><think>")
    upstream.chat(tokens.generates(["Take", " eight", "</think>", "Nine", END], parser=parser))
    checks = doctor("vllm", "--reasoning-parser", "deepseek_r1", config="dialects.vllm.continuations = []")
    assert [checks[check]["value"] for check in ("thinking", "count", "switch", "history")] == [
        arrives,
        "token_ids",
        "always on",
        "dropped",
    ]
    assert "--chat-template FILE" in checks["history"]["fix"]


def test_a_strict_gateway_is_examined_like_any_other(doctor, upstream):
    upstream.chat(Server(off=None))
    config = "strict = true\n[dialects.sglang]\ntemplate_switch = false\ncontinuations = []"
    assert doctor("sglang", config=config)["switch"]["value"] == "always on"


def test_a_fault_in_one_probe_is_not_taken_for_a_setting(doctor, upstream):
    upstream.chat(lambda body: error(429, "Slow down") if "tools" in body else Server()(body))
    checks = doctor("sglang")
    assert checks["history"] == {"status": "miss", "value": "error", "detail": "429: Slow down"}
    assert checks["continuation"]["value"] == "works"


def test_an_answer_that_goes_on_thinking_after_a_cut_is_quoted(doctor, upstream):
    upstream.chat(Server(after_cut="Wait, let me see."))
    assert doctor("sglang")["cut"]["detail"].endswith("'Wait, let me see.'")


def test_a_slow_engine_is_reachable_and_is_judged_by_what_it_has_sent(doctor, upstream):
    upstream.chat([chunk({"reasoning_content": "Take"}), HANG])
    checks = doctor("sglang", "--timeout", "0.3")
    assert [checks[check]["value"] for check in ("reachable", "thinking", "switch")] == [
        "yes",
        "field",
        "too slow",
    ]
    assert "--timeout" in checks["switch"]["fix"]
    assert upstream.sent[0]["max_tokens"] == 48


def test_an_engine_that_lists_its_models_and_then_is_silent_is_slow_and_the_wait_is_shown(
    cli, upstream, monkeypatch
):
    monkeypatch.setattr(examine, "SLOW_SECONDS", 0.05)
    upstream.lists("m")
    upstream.chat([HANG])
    result = cli("doctor", "--upstream", f"sglang={upstream.url}", "--timeout", "0.5")
    assert "reachable     ok    yes" in result.out
    assert "thinking      MISS  too slow" in result.out
    assert "Waiting for sglang/m: thinking" in result.err


HOSTED = [(name, model) for name, provider in play.providers().items() for model in provider.models]


@pytest.mark.parametrize(("name", "model"), HOSTED)
def test_no_limit_of_a_hosted_provider_is_a_failure(doctor, upstream, name, model):
    provider = play.providers()[name]()
    upstream.chat(provider)
    checks = doctor(name, f"{name}/{model}")
    assert misses(checks) == []
    assert checks["thinking"]["value"] in (
        ("field", "inline") if provider.models[model].shows else ("hidden",)
    )
    assert (checks["switch"]["value"] == "works") == any(not mode.thinks for mode in provider.modes)
    assert len(upstream.sent) <= 4


@pytest.mark.parametrize(
    ("name", "listed", "config", "picked"),
    [
        ("box", ["qwen3-embedding", "llama-3", "Qwen/Qwen3-8B"], "", "Qwen/Qwen3-8B"),
        ("box", ["whisper-1", "llama-3", "llama-4"], "", "llama-3"),
        ("box", ["llama-3", "qwen3"], 'aliases.default = "box/llama-3"', "llama-3"),
        ("openai", ["tts-1", "gpt-4o-mini", "gpt-5.4-pro", "gpt-5.4", "gpt-5.4-mini"], "", "gpt-5.4-mini"),
    ],
)
def test_one_chat_model_is_picked_from_the_list(doctor, upstream, name, listed, config, picked):
    upstream.lists(*listed)
    upstream.chat(Server(thinks=False))
    doctor(name, config=config)
    assert {body["model"] for body in upstream.sent} == {picked}


def test_ollama_is_asked_which_model_thinks(doctor, upstream):
    upstream.lists("plain", "clever")
    upstream.routes["/api/version"] = {"version": "0.24.0"}
    upstream.routes["/api/show"] = lambda body: {
        "template": "",
        "capabilities": ["thinking"] if body["model"] == "clever" else [],
    }
    upstream.chat(Server(thinks=False))
    doctor("ollama")
    assert {body["model"] for body in upstream.sent} == {"clever"}


def test_an_upstream_without_a_list_asks_for_a_models_name(doctor, upstream):
    del upstream.routes["/v1/models"]
    upstream.chat(Server())
    assert doctor("sglang")["reachable"]["fix"].endswith("thinkwire doctor sglang/MODEL")
    assert misses(doctor("sglang", "sglang/m")) == []


def test_an_unknown_model_is_a_miss_that_lists_the_known(doctor):
    assert "There is: box/m." in doctor("box", "nothing")["reachable"]["detail"]


def test_a_dead_upstream_does_not_hide_the_next_and_the_table_fits_80_columns(
    cli, upstream, closed_port, monkeypatch
):
    monkeypatch.setenv("COLUMNS", "80")
    upstream.lists("m")
    upstream.chat(Server())
    dead = f"dead=http://127.0.0.1:{closed_port}/v1"
    result = cli("doctor", "--upstream", dead, "--upstream", f"sglang={upstream.url}")
    first, second = result.out.strip().split("\n\n")
    assert first.startswith("dead\n  reachable     MISS  no\n")
    assert "--upstream dead=URL" in " ".join(first.split())
    assert second.startswith("sglang/m\n  reachable     ok    yes\n")
    assert max(map(len, result.out.splitlines())) <= 80
    assert (result.status, result.err) == (1, "thinkwire: 1 check missed.\n")


@pytest.mark.parametrize("flags", [[], ["--json"]], ids=["table", "json"])
def test_an_upstreams_text_stays_text_and_shows_no_secret(cli, upstream, tmp_path, flags):
    upstream.lists("m\x1b[2J\nx")
    upstream.chat([event({"error": {"message": "\x1b[31m\x9b sk-made-up-key, k3y and in-the-url"}})])
    config = tmp_path / "thinkwire.toml"
    config.write_text(
        f'[upstreams.box]\nurl = "{upstream.url}?token=in-the-url"\n'
        'api_key = "sk-made-up-key"\nheaders = { X-Key = "k3y" }'
    )
    out = cli("doctor", "--config", config, *flags).out
    assert out.count("[secret]") == 3
    assert not [text for text in ("\x1b", "\x9b", "\nx", "made-up", "k3y", "in-the-url") if text in out]
