"""What a good answer after a cut looks like."""

import re

MARKUP = re.compile(r"</?think>|</?response>|<\|\w+\|>|^(assistant|user|system)$", re.MULTILINE)
ALOUD = re.compile(r"\b(Okay|Wait|Hmm|Let me|I need to|I think|I remember|[Tt]he user)\b")

BRIEF = "Be brief."
JAPAN = "What is the capital of Japan?"
# A system prompt also keeps SmolLM3's own, of 250 tokens, from being read.
ASKED = [{"role": "system", "content": BRIEF}, {"role": "user", "content": JAPAN}]
BUDGET = 8
CUT = {"temperature": 0, "max_tokens": 48, "reasoning": {"max_tokens": BUDGET}}


def assert_good(answer):
    assert "Tokyo" in answer
    assert not (MARKUP.search(answer) or ALOUD.search(answer)), answer


def assert_cut_well(reply):
    assert_good(reply.answer)
    assert not MARKUP.search(reply.thinking), reply.thinking
    assert (reply.ended, reply.count[1], reply.headers["thinkwire-ignored"]) == ("budget", "stream", None)
    assert BUDGET * 2 // 3 <= reply.count[0] <= BUDGET
