"""Give each HTTP request its context."""

import time

from aiohttp import web

from thinkwire.core.ids import random_hex
from thinkwire.core.record import Record
from thinkwire.pipeline.context import RequestContext
from thinkwire.store.keys import key_digest

CONTEXT = web.RequestKey("context", RequestContext)


def begin_request(http: web.Request, api: str) -> RequestContext:
    parent = http.headers.get("traceparent")
    record = Record(id=f"req_{random_hex(12)}", time=time.time(), api=api, traceparent=parent)
    key = http.headers.get("x-api-key") or http.headers.get("Authorization", "").rpartition(" ")[2]
    http[CONTEXT] = context = RequestContext(record, key_digest(key), traceparent=parent)
    return context
