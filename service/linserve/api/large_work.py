"""A large request's work, as a process of the pool does it."""

from collections.abc import Callable
from typing import Any

from linserve.api.answers import Answer
from linserve.jobs.worker import Server
from linserve.logs import request_fields
from linserve.readers.limits import OverAllowance, allowance
from linserve.use_cases.predictor import Predictor

_BYTES_AT_ONCE = 2**20


def answer(
    call: tuple[Callable[..., Answer], tuple[Any, ...], int | None], server: Server
) -> OverAllowance | None:
    """Sends the server what its observers are to see, and then the answer."""
    work, arguments, allowed = call
    allowance.set(allowed)
    try:
        answer = work(Predictor([lambda _, batch: server.send("observe", batch)]), *arguments)
    except OverAllowance as over:
        return over.with_traceback(None)
    allowance.set(None)
    server.send("start", answer.media_type, answer.headers, request_fields.get())
    for piece in [answer.content] if isinstance(answer.content, bytes) else answer.content:
        for start in range(0, len(piece), _BYTES_AT_ONCE):
            server.send("write", piece[start : start + _BYTES_AT_ONCE])
    return None
