"""Start a call to a model."""

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.jsontext import without
from thinkwire.core.request import Request
from thinkwire.embedded.stand_in import StandInCall, lead
from thinkwire.reasoning.cap.ask_again import with_notes
from thinkwire.upstreams.call import Call, HttpCall
from thinkwire.upstreams.chat import encode as chat
from thinkwire.upstreams.continuation import continued
from thinkwire.upstreams.messages import encode as messages
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.responses import encode as responses

_ENCODERS = {
    "chat": chat.encode_request,
    "messages": messages.encode_request,
    "responses": responses.encode_request,
}


async def dial(request: Request, model: Model, *, stream: bool, optional: set[str]) -> Call:
    """`optional` names the fields of the request that are thinkwire's, and that the reply can do without."""
    if model.stand_in:
        led = lead(request)
        return StandInCall(await _dial(led.request, model, stream=True, optional=optional), led)
    if request.continuation:
        written = await continued(request, model, request.continuation, request.thought)
        if written is None:
            raise ApiError(400, "The chat template does not keep the model's own bytes around its thinking.")
        request = written
    elif request.thought is not None:
        request = replace(request, messages=with_notes(request.messages, request.thought))
    return await _dial(request, model, stream=stream, optional=optional)


async def _dial(request: Request, model: Model, *, stream: bool, optional: set[str]) -> Call:
    headers = {"traceparent": request.traceparent} if request.traceparent else None
    while True:
        outgoing = _ENCODERS[model.dialect.wire](request, model, stream=stream, optional=optional)
        try:
            response = await model.client.send(outgoing.path, outgoing.body, headers, request.affinity)
            call = HttpCall(model.client, response, outgoing.decoder, stream=outgoing.stream)
            if optional & outgoing.optional:
                await call.await_first()
        except ApiError as error:
            if error.status not in (400, 422):
                raise
            said = f"{error.message} {error.param} {error.code}"
            if any(words in said for words in model.dialect.rejects_thinking):
                # It was made for another account, or before the conversation was edited.
                bare = [without(message, "reasoning_details") for message in request.messages]
                if bare == request.messages:
                    raise
                request.notes.adapted.add("reasoning_details")
                request = replace(request, messages=bare)
            elif named := {key for key in outgoing.optional if key in said}:
                # An old or strict server may refuse a field of ours. The client must not pay for that.
                model.refused |= named
            else:
                raise
        else:
            return call
