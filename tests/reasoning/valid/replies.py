"""Requests with schemas, replies to them, and what a client gets of those."""

import json

from tests.reasoning.driver import Turn
from tests.reasoning.models import model, request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.core.fold import Choice, Fold
from thinkwire.reasoning.turn import turn

QWEN = model()


def having(**properties):
    return {"type": "object", "properties": properties}


def tool(name, schema=None, **more):
    return {"type": "function", "function": {"name": name, "parameters": schema or having()} | more}


def wanting(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}}


def cut(text, size):
    return [text[at : at + size] for at in range(0, len(text), size)]


def piece(index, arguments, name=None, **more):
    head = {"id": f"call_{index}", "type": "function"} if name else {}
    function = ({"name": name} if name else {}) | {"arguments": arguments}
    return Delta(calls=[{"index": index} | head | {"function": function} | more])


def calls(name, arguments, index=0, size=10**6, **more):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return [piece(index, "", name, **more), *(piece(index, one) for one in cut(text, size))]


def text(answer, size=10**6):
    return [Delta(answer=one) for one in cut(answer, size)]


def ended(*deltas, finish=None):
    usual = "tool_calls" if any(getattr(one, "calls", None) for one in deltas) else "stop"
    return [Delta(thinking="Hm."), *deltas, Delta(finish=finish or usual)]


def redone(answer):
    """A correction's reply, as a grammar gives it."""
    return [Delta(answer=answer), Delta(finish="stop")]


class Got(Turn):
    """A turn that has been run. `error` is what ended it, if anything did."""

    def __init__(self, fields, *outcomes, profile=QWEN, repair=True):
        super().__init__(list(outcomes))
        asked, self.error = request(**{"stream": True} | fields), None
        asked.repair = repair
        try:
            self.run(turn(asked, self.replies), profile)
        except ApiError as error:
            self.error = error

    def choice(self, index=0):
        fold = Fold()
        fold.add(self.out)
        return fold.choices.get(index) or Choice()

    @property
    def calls(self):
        return [
            (one["function"]["name"], one["function"]["arguments"]) for one in self.choice().calls.values()
        ]
