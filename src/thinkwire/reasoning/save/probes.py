"""Plan the calls of an early stop, and read a probe's reply."""

import math
import re
import unicodedata

from msgspec.structs import replace

from thinkwire.core.events import Delta, Json
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.continuations import answer_call, in_open_block
from thinkwire.reasoning.plan import CallPlan, Prefill
from thinkwire.reasoning.save.rule import Probe
from thinkwire.reasoning.steps import Reader

# Models put a short answer in the box whatever the language, and leave it open for prose or code.
LEAD = "Final answer: \\boxed{"
PROBE_TOKENS = 12
# The sampling fields that a probe leaves out, since they could change the model's likeliest answer.
_SAMPLING = re.compile(r"penalty|logit_bias|stop|max_.*tokens|n_predict|min_tokens|ignore_eos|^dry_|^xtc_")
_MARKUP = re.compile(r"\\(?:text|math)[a-z]*|\\[dt](?=frac)|\\[,;! ]|[\s{}$]")


class ProbeReader(Reader):
    """Collects the deltas of a probe for a short answer. The client gets none of them."""

    def __init__(self, plan: CallPlan) -> None:
        super().__init__(plan)
        self.deltas: list[Delta] = []

    @property
    def generated(self) -> int:
        return sum(delta.tokens or 1 for delta in self.deltas)

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        self.deltas += deltas
        return []


def probe_calls(first: CallPlan, thinking: str, *, nested: bool) -> list[CallPlan]:
    """The calls that ask for the answer now. A `nested` answer has braces, so "}" is no stop string."""
    fields = {key: value for key, value in first.original.fields.items() if not _SAMPLING.search(key)}
    fields |= {"temperature": 0, "logprobs": True, "max_tokens": PROBE_TOKENS}
    request = replace(first.original, fields=fields if nested else fields | {"stop": ["}"]})
    calls = []
    for method in first.methods:
        call = answer_call(request, first.model, thinking, method, ThinkingLimits())
        calls.append(replace(call, prefill=Prefill(method, thinking, LEAD)))
    return calls


def resuming_calls(first: CallPlan, paused: list[CallReader]) -> list[CallPlan]:
    """The calls that resume the thinking of the `paused` ones, one for each continuation method."""
    thinking, tokens = paused[-1].thinking_text(0), sum(call.choices[0].generated() for call in paused)
    limits, most = first.limits, first.original.max_tokens
    budget, past_reserve = (one and one - tokens for one in (limits.tokens, limits.budget_past_reserve))
    call = replace(first, limits=replace(limits, tokens=budget, budget_past_reserve=past_reserve))
    if most:
        call.original = call.original.with_max_tokens(most - tokens)
        call.request = call.request.with_max_tokens(most - tokens)
    return [in_open_block(call, method, thinking) for method in first.methods]


def read_probe(at: int, deltas: list[Delta]) -> tuple[Probe, bool]:
    """Return the probe, and whether the stop string cut its answer short at a nested brace."""
    # An engine may echo the prefill, and its parser may file the answer as thinking.
    text = "".join(delta.thinking + delta.answer for delta in deltas).rpartition(LEAD)[2]
    stopped = any(delta.finish == "stop" for delta in deltas)
    end = _closing_brace(text)
    if end is None and (not stopped or text.count("{") > text.count("}")):
        return Probe(at), stopped
    logprob, depth, seen = 0.0, 1, False
    for token, one in (pair for delta in deltas for pair in logprobs_of(delta.choice_fields or {})):
        # The closing brace has many tokens, such as "}." and "}\n", so its probability is left out.
        if (depth := depth + token.count("{") - token.count("}")) < 1:
            break
        logprob, seen = logprob + one, True
    return (Probe(at, normal_form(text[:end]), math.exp(logprob), text[:end]) if seen else Probe(at)), False


def normal_form(answer: str) -> str | None:
    """Normalize an answer, so that two ways of writing it compare equal."""
    text = _MARKUP.sub("", unicodedata.normalize("NFKC", answer).replace("}{", "/")).casefold()
    return re.sub(r"(?<=\d)\.0+\Z", "", text.removesuffix(".")) or None


def _closing_brace(text: str) -> int | None:
    depth = 1
    for at, character in enumerate(text):
        if not (depth := depth + (character == "{") - (character == "}")):
            return at
    return None


def logprobs_of(choice: Json) -> list[tuple[str, float]]:
    """Each token with its logprob, from the chat route's shape or the completions route's."""
    entries = [(one.get("token"), one.get("logprob")) for one in dig(choice, "logprobs.content") or ()]
    lists = (dig(choice, f"logprobs.{key}") for key in ("tokens", "token_logprobs"))
    entries += zip(*(one if isinstance(one, list) else () for one in lists), strict=False)
    return [
        (str(token), min(one, 0) if isinstance(one, int | float) else -math.inf) for token, one in entries
    ]
