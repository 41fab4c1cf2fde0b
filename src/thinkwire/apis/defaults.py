"""Lay default fields under a request, whichever API it came by."""

from msgspec.structs import replace

from thinkwire.apis.control import take_control
from thinkwire.core.events import Json
from thinkwire.core.jsontext import merged
from thinkwire.core.request import Control, Request

# Together these say how much to think, so a default for one must not contradict the client's other.
_AMOUNT = ("enabled", "effort", "budget")


class Defaults:
    """Fields as a chat request would have them. What the client sets, in any spelling, outranks them."""

    def __init__(self, fields: Json) -> None:
        self.fields = dict(fields)
        self.control = take_control(self.fields)

    def under(self, request: Request) -> Request:
        return replace(request.with_default_fields(self.fields), control=self._control_under(request.control))

    def _control_under(self, theirs: Control) -> Control:
        own = self.control
        amount = {one: name for one, name in own.names.items() if one in _AMOUNT}
        names = {one: name for one, name in own.names.items() if one not in (*_AMOUNT, *theirs.names)}
        control = replace(theirs, **{one: getattr(own, one) for one in names})
        control.leftovers = merged(own.leftovers, theirs.leftovers)
        said = theirs.names.keys() & _AMOUNT
        # "Think" alone leaves it to the defaults how much.
        if amount and (not said or (said == {"enabled"} and theirs.enabled and own.enabled is not False)):
            control.enabled = True if said else own.enabled
            control.effort, control.budget, control.off_unasked = own.effort, own.budget, False
            # An API may have switched thinking off by a rule of its own, and spelled that.
            control.as_sent = own.as_sent if theirs.enabled is False else merged(own.as_sent, theirs.as_sent)
            names |= amount
        control.names = names | theirs.names
        return control
