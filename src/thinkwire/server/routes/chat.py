"""Chat Completions, and the route that ends a reply's thinking."""

from thinkwire.apis.chat.decode import decode_request
from thinkwire.apis.chat.encode import UNOPENED, NonStreamingEncoder, StreamEncoder
from thinkwire.core.verbatim import Verbatim
from thinkwire.reasoning.model import ModelProfile
from thinkwire.server.http import Http, Response
from thinkwire.server.reply import reply, thinking_as
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream


def routes(services: Services) -> list[Route]:
    async def chat(http: Http) -> Response:
        request = decode_request(await http.json())
        request.verbatim = Verbatim.if_cheaper(request.messages, await http.read())

        def is_taken(reply_id: str) -> bool:
            return (http.context.owner, reply_id) in services.running.replies

        def encoder(serving: ModelProfile) -> StreamEncoder:
            if request.stream:
                return StreamEncoder(request, shape, is_taken)
            provider = serving.upstream if services.settings.metrics_in_reply else None
            return NonStreamingEncoder(request, shape, provider)

        async with Stream(http, UNOPENED, streams=request.stream) as stream:
            model = await services.router.model_for(request)
            shape = thinking_as(services, http, model)
            return await reply(services, http, stream, request, model, encoder, inline=shape == "inline")

    return [
        Route("POST", "/v1/chat/completions", chat, api="chat"),
        Route("POST", "/v1/thinking/{id}/stop", services.running.stop),
    ]
