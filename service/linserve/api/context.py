"""What every route needs from its request."""

import asyncio
import hashlib
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated

from anyio import CapacityLimiter
from cachetools import LRUCache
from fastapi import Depends, Header, Path, Request, Response
from starlette.datastructures import QueryParams

from linserve.api import examples
from linserve.jobs.memory import Memory
from linserve.jobs.pool import Pool
from linserve.jobs.trainer import Trainer
from linserve.logs import note
from linserve.monitoring.log_writer import LogWriter
from linserve.monitoring.prometheus import Monitor
from linserve.registry.catalog import Catalog
from linserve.registry.database import Database
from linserve.registry.names import NAME_RULE, model_name
from linserve.registry.store import Stored
from linserve.requests import parse_query
from linserve.settings import Settings
from linserve.use_cases.describe import describe
from linserve.use_cases.predictor import Predictor
from linserve_core.options import Options
from linserve_core.records import Record

_LONGEST_QUERY_REMEMBERED = 200
_REPORTS_KEPT = 16
# Each is a few milliseconds of work: for numbers read in bulk, and for anything else.
_BULK_BYTES_ON_LOOP, _BYTES_ON_LOOP = 2**20, 2**16
_BYTES_ALWAYS_ON_LOOP = 4_000


@dataclass(frozen=True)
class Services:
    """The parts of the server that routes use, made once in `create_app`."""

    settings: Settings
    database: Database
    catalog: Catalog
    trainer: Trainer
    renderers: Pool
    """For reports, ONNX and SQL, which must not wait behind trainings."""
    site_pool: Pool
    """For a site's sums, which a training on this very server may be waiting for."""
    scorers: Pool
    """For large requests, which would hold up the others."""
    threads: CapacityLimiter
    """For those of middling size, which this bounds in place of the budget, so that they wait for
    no large one. More of them would only take turns at the interpreter's lock."""
    monitor: Monitor
    predictor: Predictor
    log_writer: LogWriter
    memory: Memory
    reports: LRUCache[object, str] = field(default_factory=lambda: LRUCache(_REPORTS_KEPT))
    """The latest that were drawn."""


def services(request: Request) -> Services:
    return request.scope["app"].state["services"]


def query_options(request: Request, schema: type[Options]) -> Options:
    """The query string's options, validated.

    An unknown one is refused: a misspelt `version` must not get the live one's answer.
    """
    query = request.scope["query_string"]
    parse = _options if len(query) <= _LONGEST_QUERY_REMEMBERED else _options.__wrapped__
    return parse(schema, query)  # type: ignore[return-value]


@lru_cache(maxsize=256)
def _options(schema: type[Record], query: bytes) -> Record:
    return parse_query(schema, QueryParams(query).multi_items())


def fits_on_loop(stored: Stored, size: int, *, is_bulk: bool) -> bool:
    """Whether a body of this size is scored on the event loop, and not in a thread.

    A hop to a thread takes longer than a small request does, but a large one must not block.
    """
    is_bulk = is_bulk and stored.artifact.plain_reader.is_matrix
    most = _BULK_BYTES_ON_LOOP if is_bulk else _BYTES_ON_LOOP
    return size <= _BYTES_ALWAYS_ON_LOOP or size * len(stored.artifact.model.weights) <= most


def json_response(record: Record, status: int = 200) -> Response:
    """A record as JSON, without FastAPI's validating it again."""
    return Response(record.model_dump_json(), status, media_type="application/json")


async def version_response(stored: Stored, status: int = 200) -> Response:
    """A version in full, written in a thread since it may have a million coefficients."""
    return await asyncio.to_thread(lambda: json_response(describe(stored), status))


async def _valid_name(
    name: Annotated[
        str,
        Path(
            description=f"The model's name. {NAME_RULE}",
            json_schema_extra={"example": examples.MODEL_NAME},
        ),
    ],
) -> str:
    valid = model_name(name)
    note(model=valid)
    return valid


async def _key_hash(
    idempotency_key: Annotated[
        str | None,
        Header(description="Any text. A retry with the same key and request changes nothing more."),
    ] = None,
) -> str | None:
    key = (idempotency_key or "").strip('" ')
    return hashlib.sha256(key.encode()).hexdigest() if key else None


Name = Annotated[str, Depends(_valid_name)]
IdempotencyKey = Annotated[str | None, Depends(_key_hash)]
"""Its hash, which is all that is stored."""
