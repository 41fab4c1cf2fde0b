"""The Messages API."""

from functools import partial

from thinkwire.apis.fields import required
from thinkwire.apis.messages.decode import decode_request
from thinkwire.apis.messages.encode import UNOPENED, MessageEncoder
from thinkwire.apis.messages.errors import error_body
from thinkwire.apis.messages.signatures import Signatures
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.pipeline.prompt_count import count_input
from thinkwire.reasoning.model import ModelProfile
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.reply import reply
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream
from thinkwire.store.encryption import PREFIX
from thinkwire.upstreams.model import Model


def routes(services: Services) -> list[Route]:
    def signatures_for(http: Http, model: Model) -> Signatures:
        seal, owner = services.stores.seal, http.context.owner
        close, unseal = partial(seal.close, owner=owner), partial(seal.open, owner=owner)
        return Signatures(close, unseal, PREFIX, model.client.name)

    async def messages(http: Http) -> Response:
        body = await http.json()
        async with Stream(http, UNOPENED, streams=body.get("stream") is True) as stream:
            return await answer(http, stream, body)

    async def answer(http: Http, stream: Stream, body: Json) -> Response:
        model = await services.router.model(required(body, "model", str))
        signatures = signatures_for(http, model)
        request = decode_request(body, model.profile.dialect, signatures)

        def encoder(serving: ModelProfile) -> MessageEncoder:
            return MessageEncoder(request, signatures, shows_thinking=not request.control.omitted)

        async def decode_for(fallback: Model) -> Request:
            signatures.origin = fallback.client.name
            return decode_request(await http.json(), fallback.profile.dialect, signatures)

        model = await services.router.model_for(request)
        return await reply(services, http, stream, request, model, encoder, decode_for=decode_for)

    async def count_tokens(http: Http) -> Response:
        body = await http.json()
        model = await services.router.model(required(body, "model", str))
        request = decode_request(body, model.profile.dialect, signatures_for(http, model), counting=True)
        tokens, source = await count_input(request, model, http.context, None)
        return json_response({"input_tokens": tokens}, headers={"thinkwire-count": source})

    return [
        Route("POST", "/v1/messages", messages, error_body, api="messages"),
        Route("POST", "/v1/messages/count_tokens", count_tokens, error_body),
    ]
