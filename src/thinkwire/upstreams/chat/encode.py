"""Encode a Request as a Chat Completions body, with the extra fields that token counting needs."""

from thinkwire.reasoning.plan import CallPlan
from thinkwire.upstreams.chat.accounting import TokenReader
from thinkwire.upstreams.chat.decode import ChatDecoder
from thinkwire.upstreams.wire import Outgoing


def encode_request(plan: CallPlan) -> Outgoing:
    request, model, stream = plan.request, plan.model, plan.stream
    dialect, fields = model.dialect, request.fields
    messages = request.verbatim.of(request.messages) if request.verbatim else request.messages
    body = {"model": model.name, "messages": messages} | fields
    path, method = "chat/completions", plan.prefill and plan.prefill.method
    if method and method.form == "raw":
        path = "completions"
        del body["messages"]
    path = method.path if method and method.path else path
    added = {key: body.pop(key) for key in plan.optional if key in body}
    if dialect.usage_per_choice and request.choices > 1 and not fields.get("logprobs"):
        stream = True  # Without streaming, this upstream's usage covers only one choice.

    tokens = None
    accounting = dialect.accounting
    if accounting and model.facts.thinks is not False and accounting.ask not in plan.refused:
        # vLLM's ids and llama.cpp's logprobs come without streaming too. Other counts need a stream.
        stream |= accounting.kind == "logprobs" or (
            accounting.kind == "running" and not fields.get("logprobs")
        )
        hide = not fields.get(accounting.ask)
        if hide and (stream or accounting.kind == "token_ids"):
            added[accounting.ask] = True
        tokens = TokenReader(accounting, hide=hide)
    if model.format.special_tokens and model.split:
        added |= {key: value for key, value in dialect.keep_special_tokens.items() if key not in fields}
    if model.format.plain_markers and model.split and not (plan.start.answers_only or request.constrained):
        added |= {key: value for key, value in dialect.keep_markers.items() if key not in fields}
    options = fields.get("stream_options") or {}
    if stream:
        body["stream"] = True
        asks = dialect.stream_usage or (request.wants_usage and "stream_options" not in dialect.refuses)
        if asks and not options.get("include_usage"):
            added["stream_options"] = options | {"include_usage": True}

    added = {key: value for key, value in added.items() if key not in plan.refused}
    running_usage = request.wants_usage and bool(options.get("continuous_usage_stats"))
    return Outgoing(
        path, body | added, ChatDecoder(dialect, tokens, keep_running_usage=running_usage), stream, set(added)
    )
