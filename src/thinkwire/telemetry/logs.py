"""Decide what a serving process logs: a line for each request, and warnings with their request's id."""

import asyncio
import logging
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import compress
from operator import attrgetter
from typing import Any

from thinkwire.config.settings import LogSettings
from thinkwire.core.events import Json
from thinkwire.core.record import Record
from thinkwire.telemetry.log_lines import Entry, as_json, as_text
from thinkwire.telemetry.log_writer import LogWriter

log = logging.getLogger("thinkwire")

_STDERR = 2
_MAX_TEXT = 200
_LEVELS = {"debug": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
# An allowlist, so that a record's text is never logged.
_FIELDS = (
    *("api", "status", "outcome", "error", "key", "stream"),
    *("prompt_tokens", "completion_tokens", "reasoning_tokens", "count", "thinking_ended", "cost"),
)
_read_fields = attrgetter(*_FIELDS)

_request: ContextVar[tuple[str, asyncio.Task[Any]] | None] = ContextVar("request", default=None)


@contextmanager
def logging_to_stderr(settings: LogSettings) -> Iterator["Log"]:
    handler, root, level = Log(settings), logging.getLogger(), log.level
    root.addHandler(handler)
    log.setLevel(handler.level)
    try:
        yield handler
    finally:
        log.setLevel(level)
        root.removeHandler(handler)
        handler.writer.close()


class Log(logging.Handler):
    """The log of a dedicated gateway process."""

    def __init__(self, settings: LogSettings) -> None:
        super().__init__(_LEVELS[settings.level])
        readable = os.isatty(_STDERR) if settings.format == "auto" else settings.format == "text"
        self.writer = LogWriter(_STDERR, as_text if readable else as_json)

    def begin(self, record: Record) -> None:
        task = asyncio.current_task()
        assert task
        _request.set((record.id, task))

    def observe(self, record: Record) -> None:
        """Log a model request. It bypasses `logging`, whose records would be most of the cost."""
        if level := self._level_of(record, "info"):
            fields = {"request_id": record.id, "model": record.model[:_MAX_TEXT]}
            fields.update(zip(_FIELDS, _read_fields(record), strict=True))
            more = {
                "requested": record.requested != record.model and record.requested[:_MAX_TEXT],
                "first_token": _rounded(record.first_token),
                "first_answer": _rounded(record.first_answer),
                "duration": _rounded(record.duration),
                "trace_id": record.traceparent and record.traceparent[3:35],
            }
            self._request_line(level, fields | more)

    def other_request(self, record: Record, method: str, path: str, *, polled: bool) -> None:
        """Log any other request. Health checks and scrapes are `polled`, and are logged at debug level."""
        if level := self._level_of(record, "debug" if polled and record.outcome == "ok" else "info"):
            fields = {"request_id": record.id, "method": method, "path": path[:_MAX_TEXT]}
            result = {"status": record.status, "error": record.error, "key": record.key}
            self._request_line(level, fields | result | {"duration": _rounded(record.duration)})

    def emit(self, record: logging.LogRecord) -> None:
        fields: Json = {"logger": record.name}
        # A task that a request started, such as a health check, may outlive it.
        if (request := _request.get()) and not request[1].done():
            fields["request_id"] = request[0]
        message = record.getMessage()
        # An exception's message can quote a prompt or a header, so only debug level shows it. asyncio repeats
        # it after its own first line.
        verbose = self.level == logging.DEBUG
        if record.name == "asyncio" and not verbose:
            message = message.partition("\n")[0]
        if record.exc_info and (error := record.exc_info[1]):
            fields["exception"] = type(error).__name__
            lines = traceback.format_exception(error) if verbose else traceback.format_tb(error.__traceback__)
            fields["traceback"] = "".join(lines)
        self.writer.put(Entry(record.created, record.levelname.lower(), message, fields))

    def _level_of(self, record: Record, default: str) -> str | None:
        level = "warning" if record.status >= 500 and default != "debug" else default
        return level if _LEVELS[level] >= self.level else None

    def _request_line(self, level: str, fields: Json) -> None:
        self.writer.put(Entry(time.time(), level, "request", dict(compress(fields.items(), fields.values()))))


def _rounded(seconds: float | None) -> float | None:
    return seconds and int(seconds * 10_000 + 1) / 10_000
