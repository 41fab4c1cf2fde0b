"""The exception hierarchy."""

from typing import Any, Literal

from msgspec import Struct

FailureKind = Literal[
    "context_overflow",
    "limit_too_high",
    "field_refused",
    "history_refused",
    "thinking_refused",
    "parser_failed",
    "credentials",
    "rate_limit",
    "transient",
    "fatal",
]


class Failure(Struct, frozen=True):
    """Why an upstream call failed, and what its error message suggests would help."""

    kind: FailureKind
    # limit_too_high: a limit that the upstream accepts, or 0 to send none.
    max_tokens: int = 0
    # context_overflow: the sizes of the prompt, of the output that was asked for and of the context, or 0.
    # limit_too_high has the last of them if the context is what limits the output.
    prompt_tokens: int = 0
    output_tokens: int = 0
    context_window: int = 0
    # transient: the engine lacks the memory to load the model with the context that was asked for.
    out_of_memory: bool = False
    # field_refused: fields that the client sent, or fields that thinkwire added.
    client_fields: frozenset[str] = frozenset()
    own_fields: frozenset[str] = frozenset()
    # parser_failed: the fault is in this one call, and the model may well write the next one right.
    malformed_call: bool = False
    # history_refused: the sets of repairs to try, best first.
    repairs: tuple[tuple[Any, ...], ...] = ()


CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
# The statuses that a caller would take to be about its own key.
_ABOUT_A_KEY = (401, 402, 403, 429)
_KIND_BY_STATUS: dict[int, FailureKind] = {401: "credentials", 402: "credentials", 429: "rate_limit"}


class ThinkwireError(Exception):
    """An error that the user can fix. The message says what is wrong and what to do."""


class ConfigError(ThinkwireError):
    """A flag, a variable or the config file is wrong."""


class ApiError(ThinkwireError):
    """A request failed. Each client API writes it in its own shape."""

    def __init__(
        self,
        status: int,
        message: str,
        *,
        code: str | None = None,
        param: str | None = None,
        kind: str | None = None,
        extra: dict[str, Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        self.param = param
        self.kind = kind or ("invalid_request_error" if status < 500 else "server_error")
        self.extra = extra or {}
        self.headers = headers or {}
        # The message for non-admin callers, set if the full one reveals an upstream's address.
        self.public = ""
        # The name of the upstream, if the error is its own or says that it cannot be reached.
        self.upstream = ""
        # A first classification by status. `upstreams/failures.py` refines it from an upstream's message.
        self.failure = Failure(_KIND_BY_STATUS.get(status, "transient" if self.is_transient else "fatal"))

    @property
    def is_transient(self) -> bool:
        """Whether the fault is the upstream's, so that another try or another upstream could help."""
        return self.status in (408, 429) or self.status >= 500

    @property
    def origin(self) -> dict[str, str]:
        """Fields that say whose key or limit an error is about. The upstream's message stays as it is."""
        if not (self.upstream and self.status in _ABOUT_A_KEY):
            return {}
        note = f"This comes from the upstream {self.upstream!r}, and is not about your key for this gateway."
        return {"upstream": self.upstream, "note": note}

    def __str__(self) -> str:
        return self.message

    def for_non_admin(self) -> "ApiError":
        if not self.public:
            return self
        error = ApiError(self.status, self.public, code=self.code, param=self.param, headers=self.headers)
        error.upstream = self.upstream
        return error


def upstream_fault(upstream: str, problem: str, code: str = "upstream_invalid_reply") -> ApiError:
    """The 502 for an upstream that failed or sent an invalid reply."""
    return ApiError(502, f"The upstream {upstream!r} {problem}.", code=code)


def context_overflow(cause: str, prompt: int = 0, window: int = 0, output: int = 0) -> ApiError:
    """The 400 for a full context, with OpenAI's code and words, on which clients compact their history.

    `cause` is the upstream's own message, or what else showed it. A size that is not known is 0.
    """
    words = "Your input exceeds the context window of this model."
    if window:
        words = f"This model's maximum context length is {window} tokens."
        words += f" However, your messages resulted in {prompt} tokens." if prompt > window else ""
    message = cause if words.partition(".")[0] in cause else f"{words} {cause}"
    error = ApiError(400, message, code=CONTEXT_LENGTH_EXCEEDED)
    error.failure = Failure(
        "context_overflow", prompt_tokens=prompt, output_tokens=output, context_window=window
    )
    return error


def bad_field(name: str, problem: str) -> ApiError:
    """The 400 for one field of a request."""
    return ApiError(400, f"`{name}` {problem}.", code="invalid_value", param=name)
