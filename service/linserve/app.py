"""All the wiring."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi_offline import FastAPIOffline

from linserve.api import (
    health_routes,
    job_routes,
    model_routes,
    release_routes,
    scoring_routes,
    training_routes,
)
from linserve.api.access import ASSETS_PATH, AccessControl
from linserve.api.context import Services
from linserve.api.observing import Observer
from linserve.api.openapi import KEY, PROBLEMS, add_problem_schema
from linserve.api.problems import handle_errors
from linserve.jobs.pool import Pool
from linserve.jobs.trainer import Trainer
from linserve.monitoring import Monitor
from linserve.registry.catalog import Catalog
from linserve.registry.database import Database
from linserve.settings import Settings

_DESCRIPTION = """
Post labelled rows, and get a named, versioned logistic, softmax or LDA classifier.

Each call below is prefilled. Execute them from top to bottom to train a model on 17 watermelons,
use it and delete it. Rolling back and deleting a version need a second training, and jobs need an
ID. For your own file, choose `multipart/form-data` as the request body and fill in `target`.
"""


def create_app(settings: Settings) -> FastAPI:
    database = Database(settings)
    database.migrate()
    catalog = Catalog(database, settings.cache_mb)
    trainer, monitor = Trainer(database, catalog, Pool(settings)), Monitor(catalog)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(catalog.keep_warm())
        yield
        warming.cancel()
        await trainer.drain()
        database.close()

    app = FastAPIOffline(
        title="linserve",
        version=version("linserve"),
        description=_DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
        static_url=ASSETS_PATH,
        responses=PROBLEMS,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
    )
    app.state.services = Services(settings, database, catalog, trainer, monitor)
    for routes in (training_routes, scoring_routes, release_routes, model_routes, job_routes):
        app.include_router(routes.router, dependencies=[Depends(KEY)])
    app.include_router(health_routes.router)
    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    app.add_middleware(AccessControl, settings=settings)
    app.add_middleware(Observer, monitor=monitor)
    handle_errors(app)
    add_problem_schema(app)
    return app


def app_from_environment() -> FastAPI:
    return create_app(Settings.from_environment())
