"""Probe how one model's thinking is handled. A dialect key is suggested only after it was seen to work."""

import re
from contextlib import suppress

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.prompt import QUESTION
from thinkwire.tools.doctor.fixes import dialect_lines, engine_fix, option_lines
from thinkwire.tools.doctor.report import Finding
from thinkwire.tools.doctor.requests import (
    FULL,
    SHORT,
    START,
    THINKING,
    ProbeClient,
    Refused,
    Reply,
    hosted,
    question,
    tool_turn,
    with_dialect,
    with_options,
)
from thinkwire.upstreams.model import Model

# Each word is at least one token. Halving that allows for what a template adds or trims.
_MIN_GROWTH = len(THINKING.split()) // 2
_SWITCHES: tuple[tuple[Json, Json], ...] = (
    ({"reasoning_effort": "medium"}, {"reasoning_effort": "none"}),
    (
        {"chat_template_kwargs": {"enable_thinking": True}},
        {"chat_template_kwargs": {"enable_thinking": False}},
    ),
    ({"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}),
    ({"reasoning": {"enabled": True}}, {"reasoning": {"enabled": False}}),
)
_OWN_SWITCH: Json = {"controls_as_sent": False, "template_switch": False}
_HISTORY_FORMS = ("reasoning_content", "reasoning", "inline")
_SYSTEM = {"role": "system", "content": "Be brief."}
_CUT_AT = 8
_THINKING_ALOUD = re.compile(r"\b(Okay|Wait|Hmm|Let me (think|check|verify))\b")


async def first_reply(model: Model, client: ProbeClient) -> Reply:
    """The reply to the question, with thinking on. It runs to its end only if its start shows too little."""
    reply = await client.ask_once(question(model, SHORT), model)
    separated = reply.thinking and (reply.engine_split or await model.sample({}))
    if reply.finish == "length" and not (separated or model.profile.facts.thinks is False or hosted(model)):
        return await client.ask_once(question(model, FULL), model)
    return reply


class Probes:
    """`first` is the model's reply to the question, with thinking on. Each check is a method."""

    def __init__(self, model: Model, first: Reply, client: ProbeClient) -> None:
        self._client = client
        self._model = model
        self._first = first
        self._inline = bool(first.thinking) and not first.engine_split

    async def format(self) -> Finding:
        model, first = self._model, self._first
        name = model.profile.facts.format_name or "unknown"
        if not model.profile.split:
            return Finding("note", "none", "The parser is set to none, so tags stay in the answer.")
        if other := self._unsplit_format():
            text = first.thinking + first.answer
            keys = {
                "reasoning_parser": other,
                "opened": not any(map(text.__contains__, FORMATS[other].openers)),
            }
            detail = f"The reply has the markers of {other}, and was not split at them."
            return Finding("miss", name, detail, engine_fix(model, "format"), option_lines(model, keys))
        if first.misread or await self._never_closed():
            detail = "The whole reply was taken for thinking, and no marker ended that."
            if self._inline or first.misread:
                return Finding("miss", name, detail, config=option_lines(model, {"opened": False}))
            return Finding("miss", name, detail, engine_fix(model, "parser"))
        if model.profile.facts.format_name or self._inline:
            return Finding("ok", model.profile.facts.format_name or "think")
        return Finding("ok", "not needed")

    def _unsplit_format(self) -> str | None:
        """The format whose closer is left in the text, unless it came after a properly split block."""
        first = self._first
        if first.thinking and first.answer:
            return None
        text = first.thinking + first.answer
        names = [name for name in (detect_format("", text), *FORMATS) if name]
        return next((name for name in names if any(map(text.__contains__, FORMATS[name].closers))), None)

    async def _never_closed(self) -> bool:
        """Whether no marker ended the thinking, and the prompt is not known to have opened the block."""
        first = self._first
        if not first.thinking or first.answer or first.finish != "stop":
            return False
        return not self._model.profile.format.opened_by(await self._model.sample({}) or "")

    async def thinking(self) -> Finding:
        model, first = self._model, self._first
        if first.thinking:
            return Finding("ok", "inline" if self._inline else "field")
        if self._unsplit_format():
            return Finding("note", "inline", "It is left in the answer.")
        if first.thought:
            return Finding("note", "hidden", "The upstream counts the thinking and does not show it.")
        if model.profile.facts.thinks:
            detail = "The model is taken to be one that thinks, but it did not think here."
            return Finding("note", "none", detail, engine_fix(model, "thinking"))
        if first.finish == "length":
            return Finding("note", "none", "No marker came before the reply reached its limit.")
        return Finding("ok", "none", "The model did not think.")

    async def count(self) -> Finding:
        model, thought = self._model, self._first.summary.thought
        assert thought
        if thought.source == "tokenizer":
            return Finding("ok", "tokenizer", "The text is tokenized again, which can differ a little.")
        if thought.source != "estimate":
            return Finding("ok", thought.source)
        if hosted(model):
            return Finding("note", "estimate", "The provider gives no count.")
        repo = model.profile.name if re.fullmatch(r"[\w.-]+/[\w.-]+", model.profile.name) else "REPO_OR_PATH"
        return Finding(
            "miss",
            "estimate",
            "The upstream gives no count, and nothing to count by.",
            "Name the model's tokenizer with --tokenizer, or in the config file.",
            option_lines(model, {"tokenizer": repo}),
        )

    async def switch(self) -> Finding:
        model, unknown = self._model, self._model.profile.dialect.controls_as_sent
        problem = "The model still thought when it was switched off."
        # An unknown server gets each client's own fields, so no single request can prove the switch.
        if not unknown:
            try:
                reply = await self._switched_off(model)
            except Refused as error:
                problem = f"The switch was refused: {error}"
            else:
                if not self._shows_thinking(reply):
                    return Finding("ok", "works")
                if reply.ignored:
                    return Finding("note", "always on", "The model has no switch. A header tells clients so.")
        for on, off in _SWITCHES:
            keys = _OWN_SWITCH | {"on": on, "off": off}
            if await self._turns_off(with_dialect(model, keys)):
                detail = (
                    "Only a client that uses the server's own spelling is obeyed." if unknown else problem
                )
                return Finding("miss", "other spelling", detail, config=dialect_lines(model, keys))
        if unknown:
            return Finding("note", "always on", "No known spelling switches the thinking off.")
        fix = (
            "No other spelling works. Tell the gateway, so that it closes the block itself or warns clients."
        )
        keys = _OWN_SWITCH | {"off": False}
        return Finding("miss", "not obeyed", problem, fix, dialect_lines(model, keys))

    @property
    def _sees_only_closer(self) -> bool:
        """If an unseen prompt opened the block, inline thinking looks like an answer until its closer."""
        return self._inline and self._model.profile.dialect.render is None

    async def _switched_off(self, model: Model) -> Reply:
        return await self._client.ask(
            question(model, FULL if self._sees_only_closer else START, think=False), model
        )

    def _shows_thinking(self, reply: Reply) -> bool:
        closed = any(closer in reply.answer for closer in self._model.profile.format.closers)
        return reply.thought or (self._sees_only_closer and (closed or reply.finish == "length"))

    async def _turns_off(self, model: Model) -> bool:
        try:
            return not self._shows_thinking(await self._switched_off(model))
        except Refused:
            return False

    async def system(self) -> Finding:
        """Some templates ask for thinking in their default system prompt, which a request's own replaces."""
        model = self._model
        if hosted(model) or model.profile.dialect.controls_as_sent:
            return Finding("skipped", "not needed")
        if model.profile.format.opened_by(await model.sample({"messages": [_SYSTEM, *QUESTION]}) or ""):
            return Finding("ok", "thinks")
        reply = await self._with_system_prompt(model)
        if self._shows_thinking(reply):
            return Finding("ok", "thinks")
        detail = "Asked to think, the model did not, because the request had a system prompt."
        if reply.ignored:
            return Finding("note", "no thinking", f"{detail} A header tells clients so.")
        keys = {"open_block": True}
        if (await self._with_system_prompt(with_options(model, keys))).thought:
            return Finding("miss", "no thinking", detail, config=option_lines(model, keys))
        return Finding("miss", "no thinking", detail, "Ask for thinking in the system prompt itself.")

    async def _with_system_prompt(self, model: Model) -> Reply:
        request = question(model, START)
        request.messages.insert(0, _SYSTEM)
        return await self._client.ask(request, model)

    async def history(self) -> Finding:
        model, dialect = self._model, self._model.profile.dialect
        if dialect.signature_at:
            return Finding("note", "by signature", "Only the provider can make one, so this was not tried.")
        if not dialect.history or not self._first.thinking:
            return Finding("note", "not taken", "No text of the thinking goes back to this upstream.")
        try:
            return await self._history(tools=True)
        except Refused as error:
            found, fix = await self._history(tools=False), engine_fix(model, "tools")
            return replace(
                found,
                status="miss" if fix or found.status == "miss" else "note",
                value=f"{found.value}, no tools",
                detail=f"{found.detail} Tools are refused: {error}".strip(),
                fix=f"{found.fix} {fix}".strip(),
            )

    async def _history(self, *, tools: bool) -> Finding:
        """Raises the upstream's error if it rejects the turn even without thinking."""
        model, refusal = self._model, None
        try:
            growth = await self._growth(model, tools)
        except Refused as error:
            refusal = error
            # If it is also refused with no thinking at all, the form is not at fault.
            bare = with_dialect(model, {"history": ()})
            await self._client.ask(tool_turn(bare, "", tools=tools), bare)
        else:
            if growth is None:
                return Finding("note", "unknown", "The upstream does not count the prompt.")
            if growth >= _MIN_GROWTH:
                return Finding("ok", "reaches the prompt", f"It added {growth} tokens.")
            if hosted(model):
                return Finding("note", "dropped", "The provider left made-up thinking out of the prompt.")

        value = "refused" if refusal else "dropped"
        detail = f"Earlier thinking is refused: {refusal}" if refusal else "The prompt did not grow by it."
        for other, config in _history_variants(model):
            with suppress(ApiError):
                if (await self._growth(other, tools) or 0) >= _MIN_GROWTH:
                    return Finding("miss", value, detail, config=config)
        if refusal:
            return Finding("miss", value, detail, config=dialect_lines(model, {"history": ()}))
        fix = engine_fix(model, "history")
        return Finding("miss" if fix else "note", value, detail, fix)

    async def continuation(self) -> Finding:
        model = self._model
        if not (model.profile.dialect.continuations and self._first.thinking):
            return Finding(
                "note", "asks again", "No continuation method is known, so cut thinking goes in a new prompt."
            )
        request = question(model, START)
        problem = "The chat template deletes a last turn's thinking."
        for method in model.profile.continuation_methods(request):
            try:
                reply = await self._client.continue_turn(request, model, method)
            except ApiError as error:
                # A raw route may be missing, and llama.cpp gives a template's failure as 500.
                if error.status not in (400, 422, 404, 500):
                    raise
                problem = f"It was refused: {error}"
                continue
            if reply is None:
                continue
            growth = reply.prompt_tokens - self._first.prompt_tokens
            if reply.thinking or not reply.answer:
                problem = "The model thought again." if reply.thinking else "No answer came."
            elif self._leaves_its_turn(reply.answer):
                problem = f"The answer has a role header or a new block: {reply.answer!r}"
            elif not reply.prompt_tokens:
                return Finding(
                    "note", "unknown", "An answer came, but the upstream does not count the prompt."
                )
            elif growth < _MIN_GROWTH:
                problem = "The prompt did not grow by the thinking."
            else:
                return Finding("ok", "works", f"The thinking added {growth} tokens, and an answer came.")
        if fix := engine_fix(model, "continuation"):
            return Finding("miss", "fails", problem, fix)
        fix = "Have the gateway ask again instead."
        return Finding("miss", "fails", problem, fix, dialect_lines(model, {"continuations": ()}))

    def _leaves_its_turn(self, answer: str) -> bool:
        """A stray closer does no harm, since the gateway drops it."""
        format = self._model.profile.format
        header = r"<\|\w+\|>|^(?:assistant|model|user|system)$"
        return bool(re.search(f"{header}|{format.pattern(format.openers)}", answer, re.MULTILINE))

    async def cut(self) -> Finding:
        model = self._model
        if hosted(model) or not self._first.thinking:
            return Finding("skipped", "not needed")
        reply = await self._client.ask(
            question(model, _CUT_AT + SHORT // 2), with_options(model, {"budget": _CUT_AT})
        )
        thought = reply.summary.thought
        if thought and thought.tokens > _CUT_AT and thought.ended != "budget":
            return Finding("note", "no limit", "The thinking cannot be cut. A header tells clients so.")
        if thought is None or thought.ended == "model":
            return Finding("note", "not reached", "The thinking ended before its budget.")
        if not reply.answer:
            return Finding("miss", "no answer", fix=engine_fix(model, "continuation"))
        if _THINKING_ALOUD.search(reply.answer):
            detail = f"The answer goes on thinking: {reply.answer!r}"
            return Finding("note", "thinks aloud", detail, "Try another `closing_phrase`.")
        return Finding("ok", "clean", f"After {thought.tokens} tokens it answered {reply.answer!r}")

    async def _growth(self, model: Model, tools: bool) -> int | None:
        """How many prompt tokens long thinking adds over one word. Some providers reject empty thinking."""
        short, long = [
            await self._client.ask(tool_turn(model, text, tools=tools), model)
            for text in ("Count.", THINKING)
        ]
        return long.prompt_tokens - short.prompt_tokens if short.prompt_tokens else None


def _history_variants(model: Model) -> list[tuple[Model, str]]:
    """Variants of the model with other history settings, each with its config lines."""
    variants = []
    if model.profile.dialect.keep_thinking and not model.profile.options.keep_thinking:
        keys: Json = {"keep_thinking": True}
        variants.append((with_options(model, keys), option_lines(model, keys)))
    for form in _HISTORY_FORMS:
        if model.profile.dialect.history != (form,):
            keys = {"history": (form,)} | (
                {"restore": "tool_calls"} if model.profile.dialect.restore == "never" else {}
            )
            variants.append((with_dialect(model, keys), dialect_lines(model, keys)))
    return variants
