"""What is known of one finished request. The ledger, the metrics, the traces and the log all read this."""

from typing import Literal

from msgspec import Struct

from thinkwire.core.errors import FailureKind
from thinkwire.core.events import CountSource, Ending, Json
from thinkwire.core.explanation import Applied, Asked, Attempt


class RepairCost(Struct, gc=False):
    """The prompts and the output of the further calls that one kind of repair made."""

    tokens: int = 0
    cost: float | None = None


class Record(Struct, kw_only=True):
    """A row of the ledger. A new field needs a migration, and a default for the backlog's older files."""

    id: str
    # Seconds since the epoch, at the start.
    time: float
    # "chat", "responses", "messages", "ollama", or the path of a forwarded route.
    api: str
    # The name of the caller's key. Empty where the gateway has no keys.
    key: str = ""
    # The model as the client named it, and as it was served (`upstream/name`, or empty if not found).
    requested: str = ""
    model: str = ""
    dialect: str = ""
    stream: bool = False
    traceparent: str | None = None

    outcome: Literal["ok", "error", "cancelled"] = "ok"
    # For an error inside a stream, the status that it would have had. 499 if the client left.
    status: int = 200
    error: str = ""
    # Set only if the error came from the upstream.
    failure: FailureKind | Literal[""] = ""
    # The error's message. It can quote the prompt, so the ledger encrypts it.
    message: str | None = None
    # Whether a choice ended with the finish reason `length`.
    truncated: bool = False

    # As reported to the client. For an unfinished reply, these are the counts so far.
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0
    # As the upstream charges: a cut reply has two prompts.
    billed_prompt_tokens: int = 0
    billed_completion_tokens: int = 0
    count: CountSource | None = None
    thinking_ended: Ending | None = None

    # Seconds from the start.
    first_token: float | None = None
    first_answer: float | None = None
    duration: float = 0

    # In the currency of the config's prices. None where the model has no price.
    cost: float | None = None
    thinking_cost: float | None = None
    # The messages, the thinking and the answer, only if `keep_text` is set. The ledger encrypts them.
    text: Json | str | None = None
    # The names of the changes made to the request and to the reply, joined by ", ".
    adapted: str = ""
    repaired: str = ""
    repair_costs: dict[str, RepairCost] | None = None
    # "on" or "holdout", where the thinking was watched for an early stop.
    early_stop: str = ""
    probe_tokens: int = 0
    # For a holdout: the thinking tokens that a cut would have saved, and whether they changed the answer.
    saved_tokens: int = 0
    answer_changed: bool | None = None

    # The `id` in the reply's body, the client's `x-request-id`, and the `user` that the client named.
    reply_id: str | None = None
    client_request_id: str | None = None
    end_user: str | None = None
    # None if the request failed before that stage, and on a forwarded route.
    asked: Asked | None = None
    applied: Applied | None = None
    attempts: tuple[Attempt, ...] = ()
