"""What every request passes through: admission, errors in its API's shape, and its record."""

import asyncio

from aiohttp import web

from thinkwire.apis.messages.errors import error_body as messages_error
from thinkwire.core.errors import ApiError
from thinkwire.server.context import begin_request
from thinkwire.server.http import ANTHROPIC_HEADER, Handler, as_api_error, json_response
from thinkwire.server.services import Route, Services

_CLIENT_LEFT = 499


def with_middleware(route: Route, services: Services) -> Handler:
    async def handle(http: web.Request) -> web.StreamResponse:
        context = begin_request(http, route.api)
        record, task = context.record, asyncio.current_task()
        assert task
        services.active.add(task)
        try:
            for admit in services.admissions:
                await admit(http, route)
            response = await route.handler(http)
        except (ConnectionError, asyncio.CancelledError) as left:
            record.outcome, record.status = "cancelled", _CLIENT_LEFT
            if isinstance(left, asyncio.CancelledError):
                raise
            response = web.Response(status=_CLIENT_LEFT)  # Never sent.
        except Exception as failure:
            context.failed(error := as_api_error(failure))
            if error.code == "model_not_found" and context.models is not None:
                # The full message lists models that this key may not know of.
                error = ApiError(
                    404, "There is no such model. See /v1/models.", code=error.code, param="model"
                )
            # The routes that are no one API's, such as the list of models, answer in the caller's.
            shape = messages_error if not route.api and ANTHROPIC_HEADER in http.headers else route.error_body
            response = json_response(shape(error), error.status, error.headers)
        finally:
            services.active.discard(task)
            if route.api:
                record.duration = context.elapsed()
                for observe in services.observers:
                    observe(record)
        if not response.prepared:
            record.status = response.status
            response.headers["x-request-id"] = record.id
        return response

    return handle
