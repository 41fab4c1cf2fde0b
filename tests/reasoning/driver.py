"""Drive a turn with no I/O: scripted outcomes in, and the calls and the client's deltas out."""

from dataclasses import dataclass, field

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Summary
from thinkwire.reasoning import steps
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.turn import turn
from thinkwire.upstreams.failures import classify

# In a call's list of deltas: the deadline passes, or the time for holding text is up.
DEADLINE, HELD_TOO_LONG = object(), object()
# In place of a call's outcome: the template would spoil this call's prefill. DEADLINE can stand there too,
# and passes while the prefill is rendered.
SPOILED = object()


@dataclass
class Turn:
    """What a turn did. Each outcome is a list of deltas, perhaps with a Usage or an ApiError."""

    outcomes: list
    replies: list = field(default_factory=list)
    plans: list = field(default_factory=list)
    out: list = field(default_factory=list)
    waits: list = field(default_factory=list)
    checked: list = field(default_factory=list)

    @property
    def thinking(self):
        return "".join(delta.thinking for delta in self.out)

    @property
    def answer(self):
        return "".join(delta.answer for delta in self.out)

    @property
    def finishes(self):
        return [delta.finish for delta in self.out if delta.finish]

    @property
    def repaired(self):
        return self.replies[0].repaired

    def run(self, flow, profile):
        try:
            step = next(flow)
            while True:
                try:
                    result = self._perform(step, profile)
                except ApiError as error:
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration:
            return self

    def _perform(self, step, profile):
        match step:
            case steps.Plan(request):
                return plan(request, profile)
            case steps.Render(call):
                if self.outcomes[:1] == [DEADLINE]:
                    del self.outcomes[0]
                    self.replies[0].end_thinking("time")
                if self.outcomes[:1] != [SPOILED]:
                    return call
                del self.outcomes[0]
            case steps.Call():
                return self._call(step.plan, step.new_reader(step.plan))
            case steps.Concurrently(flows):
                for flow in flows:
                    self.run(flow, profile)
            case steps.Send(deltas):
                self.out += deltas
            case steps.Wait(seconds):
                self.waits.append(seconds)
            case steps.CheckRefusal(fields):
                self.checked.append(fields)
        return None

    def _call(self, call, reader):
        self.plans.append(call)
        reader.seconds = 1
        for part in self.outcomes.pop(0):
            if reader.close_after is not None:
                break
            if isinstance(part, ApiError):
                part.failure, reader.error = classify(part, call, {"return_token_ids"} - call.refused), part
            elif part is DEADLINE:
                self.replies[0].end_thinking("time")
            elif part is HELD_TOO_LONG:
                self.out += reader.stop_holding()
            elif hasattr(part, "completion"):
                reader.reported = Summary(usage=part)
            else:
                reader.accepted = True
                self.out += reader.feed([part])
        self.out += reader.flush()
        return reader


def drive(request, profile, *outcomes):
    done = Turn(list(outcomes))
    return done.run(turn(request, done.replies), profile)
