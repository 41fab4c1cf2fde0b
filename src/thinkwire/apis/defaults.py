"""Apply configured default fields to a request from any API."""

from msgspec.structs import replace

from thinkwire.apis.control import take_control
from thinkwire.core.events import Json
from thinkwire.core.jsontext import merged
from thinkwire.core.request import Control, Request

# These controls together say how much to think. They are defaulted as a group, so that a default effort
# cannot contradict a client's budget.
_AMOUNT = ("enabled", "effort", "budget")


class Defaults:
    """Default fields in chat's shape. A value that the client sets, under any field name, overrides them."""

    def __init__(self, fields: Json) -> None:
        self.fields = dict(fields)
        self.control = take_control(self.fields)

    def apply_to(self, request: Request) -> Request:
        return replace(request.with_default_fields(self.fields), control=self._merge_control(request.control))

    def _merge_control(self, requested: Control) -> Control:
        default = self.control
        amount = {one: name for one, name in default.names.items() if one in _AMOUNT}
        names = {one: name for one, name in default.names.items() if one not in (*_AMOUNT, *requested.names)}
        control = replace(requested, **{one: getattr(default, one) for one in names})
        control.leftovers = merged(default.leftovers, requested.leftovers)
        amount_set = requested.names.keys() & _AMOUNT
        # A request that only turns thinking on takes its effort and budget from the defaults.
        if amount and (
            not amount_set
            or (amount_set == {"enabled"} and requested.enabled and default.enabled is not False)
        ):
            control.enabled = True if amount_set else default.enabled
            control.effort, control.budget, control.off_by_api_rule = default.effort, default.budget, False
            # If the API's own rule turned thinking off, its fields for that must not reach the upstream.
            control.as_sent = (
                default.as_sent if requested.enabled is False else merged(default.as_sent, requested.as_sent)
            )
            names |= amount
        control.names = names | requested.names
        return control
