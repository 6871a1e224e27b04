"""What every route needs from its request."""

import asyncio
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path, Request, Response

from linserve.api import examples
from linserve.jobs.trainer import Trainer
from linserve.logs import note
from linserve.monitoring import Monitor
from linserve.registry.catalog import Catalog
from linserve.registry.database import Database
from linserve.registry.names import NAME_RULE, model_name
from linserve.registry.store import Stored
from linserve.requests import parse_query
from linserve.settings import Settings
from linserve.versions import describe
from linserve_core.options import Options
from linserve_core.records import Record


@dataclass(frozen=True)
class Services:
    settings: Settings
    database: Database
    catalog: Catalog
    trainer: Trainer
    monitor: Monitor


def services(request: Request) -> Services:
    found: Services = request.app.state.services
    return found


def query_options(request: Request, schema: type[Options]) -> Options:
    """Refuses unknown parameters: a misspelt `version` must not get the live one's answer."""
    return parse_query(schema, request.query_params.multi_items())


def json_response(record: Record, status: int = 200) -> Response:
    return Response(record.model_dump_json(), status, media_type="application/json")


async def version_response(stored: Stored, status: int = 200) -> Response:
    """In a thread, since a version may have a million coefficients."""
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


Name = Annotated[str, Depends(_valid_name)]
