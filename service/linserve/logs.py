"""One line for each event, on standard error: JSON, or on a terminal, plain text."""

import asyncio
import logging
import os
import traceback
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import orjson

# Added to every line that is logged on a request's behalf.
request_fields: ContextVar[dict[str, Any] | None] = ContextVar("request_fields", default=None)

_STDERR = 2
_IS_TERMINAL = os.isatty(_STDERR)
# Linux writes this much to a pipe whole, so that several workers' lines don't mix.
_MOST_BYTES_AT_ONCE = 4096


def log(message: str, level: str = "info", **fields: Any) -> None:
    """Written directly: through `logging`, a line would take as long as the rest of a request."""
    _write(_line(message, level, fields))


class BufferedLog:
    """For an event loop's frequent lines: those of one turn are written together, at its end."""

    def __init__(self) -> None:
        self._held = b""

    def add(self, message: str, level: str, fields: dict[str, Any]) -> None:
        line = _line(message, level, fields)
        if len(self._held) + len(line) > _MOST_BYTES_AT_ONCE:
            self._flush()
        if not self._held:
            asyncio.get_running_loop().call_soon(self._flush)
        self._held += line

    def _flush(self) -> None:
        held, self._held = self._held, b""
        _write(held)


def _line(message: str, level: str, fields: dict[str, Any]) -> bytes:
    known = request_fields.get() or {}
    if _IS_TERMINAL:
        words = [message, *(f"{name}={value!r}" for name, value in (known | fields).items())]
        return f"{' '.join(words)}\n".encode()
    event = {"time": datetime.now(UTC), "level": level, "message": message, **known, **fields}
    return orjson.dumps(event, None, orjson.OPT_APPEND_NEWLINE)


def _write(lines: bytes) -> None:
    # A full disk or a closed pipe is no reason to fail a request.
    with suppress(OSError):
        os.write(_STDERR, lines)


def note(**fields: Any) -> None:
    """Adds to what is logged about the request in hand."""
    if (known := request_fields.get()) is not None:
        known.update(fields)


def fault_fields(error: BaseException) -> dict[str, Any]:
    """Where it happened, but not its message, which may quote a row."""
    frames = traceback.extract_tb(error.__traceback__)
    return {
        "exception": type(error).__name__,
        "frames": [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames],
    }


class Bridge(logging.Handler):
    """Brings the libraries' own messages and warnings into the same log."""

    def __init__(self) -> None:
        super().__init__()
        logging.captureWarnings(True)

    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        fields = fault_fields(error) if error else {}
        # A message that can't be formatted must not fail the library that sent it.
        with suppress(TypeError, ValueError):
            # Below its first line, asyncio quotes the failed task, with its exception's message.
            log(record.getMessage().partition("\n")[0], record.levelname.lower(), **fields)


LIBRARY_LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {
        "bridge": {"class": "linserve.logs.Bridge"},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["bridge"], "level": "WARNING"},
    "loggers": {
        "uvicorn.error": {"level": "INFO"},
        # Dask narrates what it recovers from. What it can't is logged where that is caught.
        "distributed": {"handlers": ["nowhere"], "propagate": False},
    },
}
