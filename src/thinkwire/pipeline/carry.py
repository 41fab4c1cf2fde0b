"""Store a reply's thinking, and restore it when the client sends that turn back without it."""

import logging
from collections.abc import Awaitable
from operator import attrgetter

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Delta, Json
from thinkwire.core.fold import Choice, Fold
from thinkwire.core.jsontext import dig, pluck
from thinkwire.core.request import Request
from thinkwire.reasoning.carry import history
from thinkwire.reasoning.carry.history import Carried
from thinkwire.reasoning.carry.turn_keys import TurnKeys
from thinkwire.reasoning.model import UNKNOWN_FORMAT, ModelProfile
from thinkwire.store.cache.base import CONFLICT, Cache
from thinkwire.upstreams.call import Send

log = logging.getLogger("thinkwire")
_FINISH = attrgetter("finish")
_decode = msgspec.json.Decoder(Carried).decode


class Carrier:
    """Serves one request. `owner` identifies the caller's API key, and is part of every cache key."""

    def __init__(self, request: Request, model: ModelProfile, cache: Cache | None, owner: bytes) -> None:
        self._request = request
        self._model = model
        self._owner = owner
        dialect = model.dialect
        needed = dialect.restore != "never" and model.facts.thinks is not False
        has_tools = bool(request.fields.get("tools"))
        keeps_all = bool(model.options.keep_thinking and needed)
        if needed and dialect.restore == "with_tools" and not has_tools:
            has_tools = any(pluck(request.messages, "tool_calls"))
        self._calls_need_it = needed
        self._all_need_it = keeps_all or (needed and dialect.restore == "with_tools" and has_tools)
        self._may_keep = self._all_need_it or (needed and has_tools)
        self._cache = cache
        self._keys = TurnKeys(request, owner, {})

    async def repaired_history(self) -> list[Json]:
        model, messages = self._model, self._request.messages
        dialect = model.dialect
        if "as_sent" in dialect.history:
            return messages
        formats = () if model.facts.thinks is False else (model.format, UNKNOWN_FORMAT)
        places = history.turns_to_repair(messages, formats, every=self._all_need_it)
        if not places:
            return messages
        turns = {at: history.take_thinking(messages[at], formats) for at in places}
        self._keys = TurnKeys(self._request, self._owner, {at: bare for at, (bare, _) in turns.items()})
        needing = {at: bare for at, (bare, _) in turns.items() if self._needs_it(bare)}
        wanted = {at for at in needing if history.needs_stored_thinking(*turns[at], dialect)}
        stored = await self._fetch(needing, wanted)
        repaired, lost = list(messages), 0
        for at, (bare, kept) in turns.items():
            if found := stored.get(at):
                own = found.origin == model.upstream
                signatures = self._signatures(found, bare) if own and found.signatures else {}
                kept = Carried(found.text or kept.text, found.details if own else [], signatures)
            elif at in wanted and not kept.text:
                lost += 1
            repaired[at] = history.put_thinking(
                bare, kept, dialect, model.format, required=self._needs_it(bare)
            )
        if lost and (dialect.placeholder is not None or dialect.signature_placeholder):
            log.warning(
                "No thinking is stored for %d turns on %s: sent placeholders.",
                lost,
                model.upstream,
            )
        return repaired

    def storing(self, send: Send) -> Send:
        """Wrap `send` to store the thinking before the finish is sent, since the client may reply at once."""
        if not (self._cache and self._may_keep and self._request.store):
            return send
        fold = Fold()

        async def keep_and_send(deltas: list[Delta]) -> None:
            for delta in deltas:
                if delta.finish:
                    await self._keep(fold.choices.pop(delta.choice))
            if pending := send(deltas):
                await pending

        def watch(deltas: list[Delta]) -> Awaitable[None] | None:
            fold.add_output(deltas)
            return keep_and_send(deltas) if any(map(_FINISH, deltas)) else send(deltas)

        return watch

    def _with_stable_ids(self, message: Json) -> Json:
        """If the client's API drops tool-call ids, use each call's index as its id."""
        if not self._request.drops_call_ids:
            return message
        calls = enumerate(history.calls_of(message))
        return message | {"tool_calls": [call | {"id": str(at)} for at, call in calls]}

    def _signatures(self, stored: Carried, bare: Json) -> dict[str, str]:
        """The stored signatures, keyed by the ids that the tool calls have in this request."""
        pairs = zip(history.calls_of(self._with_stable_ids(bare)), history.calls_of(bare), strict=True)
        return {str(now.get("id")): stored.signatures.get(str(then.get("id")), "") for then, now in pairs}

    def _needs_it(self, message: Json) -> bool:
        return self._all_need_it or (self._calls_need_it and bool(message.get("tool_calls")))

    async def _keep(self, choice: Choice) -> None:
        assert self._cache
        dialect, messages = self._model.dialect, self._request.messages
        calls = list(choice.calls.values())
        message = {"content": "".join(choice.answer), "tool_calls": calls}
        signatures = {
            str(call.get("id")): dig(call, dialect.signature_at)
            for call in self._with_stable_ids(message)["tool_calls"]
            if dialect.signature_at
        }
        carried = Carried(
            "".join(choice.thinking) if dialect.history else "",
            choice.details if "reasoning_details" in dialect.history else [],
            {call: signature for call, signature in signatures.items() if isinstance(signature, str)},
            self._model.upstream,
        )
        # A turn without thinking is stored too, so that it is not mistaken for a like turn that had some.
        if self._needs_it(message):
            keys = [self._keys.primary(len(messages), message), self._keys.exact(len(messages), message)]
            self._request.thinking_keys += keys
            try:
                await self._cache.put(self._owner, keys, msgspec.json.encode(carried))
            except ThinkwireError as error:
                log.warning("Thinking was not stored. %s", error)

    async def _fetch(self, turns: dict[int, Json], wanted: set[int]) -> dict[int, Carried]:
        """Return the stored thinking of the wanted turns, by place. A turn that is ambiguous has none."""
        if not (self._cache and wanted):
            return {}
        try:
            found = await self._read({at: self._keys.primary(at, turns[at]) for at in wanted})
            if missing := wanted - found.keys():
                found |= await self._read(
                    {at: key for at, key in self._keys.legacy(turns).items() if at in missing}
                )
            if shared := [at for at, value in found.items() if value == CONFLICT]:
                found |= await self._read({at: self._keys.exact(at, turns[at]) for at in shared})
            return {at: _decode(value) for at, value in found.items() if value != CONFLICT}
        except (ThinkwireError, msgspec.DecodeError) as error:
            log.warning("Stored thinking cannot be read. %s", error)
            return {}

    async def _read(self, keys: dict[int, bytes]) -> dict[int, bytes]:
        assert self._cache
        values = await self._cache.get(list(keys.values()))
        return {at: values[key] for at, key in keys.items() if key in values}
