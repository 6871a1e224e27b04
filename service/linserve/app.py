"""The server's wiring: the one place where its parts are made and joined."""

import asyncio
import gc
import multiprocessing
import os
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from threading import Thread
from typing import Any

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from starlette.applications import Starlette
from starlette.middleware.errors import ServerErrorMiddleware
from starlette.types import ASGIApp

from linserve.api import (
    docs_page,
    federation_routes,
    file_routes,
    health_routes,
    job_routes,
    log_routes,
    model_routes,
    proxies,
    release_routes,
    scoring_routes,
    training_routes,
    web_page,
)
from linserve.api.access import AccessControl
from linserve.api.context import Services
from linserve.api.fast_routing import FastRouter
from linserve.api.openapi import KEY, PROBLEMS, complete_document
from linserve.api.problems import handle_errors
from linserve.api.request_logging import RequestLogger
from linserve.api.v2 import routes as v2_routes
from linserve.jobs.memory import Memory
from linserve.jobs.pool import Pool
from linserve.jobs.trainer import Trainer
from linserve.monitoring.log_writer import LogWriter
from linserve.monitoring.prometheus import Monitor
from linserve.monitoring.served_gauges import ServedGauges
from linserve.prediction_log.store import log_store
from linserve.registry.catalog import Catalog
from linserve.registry.database import Database
from linserve.registry.neighbours import Neighbours
from linserve.settings import Settings
from linserve.use_cases.predictor import Predictor

# At the default of 700, the requests in hand are walked again and again as they wait.
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_SCORERS = 4
_MODULES_FOR_TRAINING = "linserve.use_cases.train", "joblib", "linserve.readers.delimited"


class _App(FastAPI):
    """FastAPI without its outer layers, whose work `RequestLogger` and `Body` already do."""

    __call__ = Starlette.__call__

    def build_middleware_stack(self) -> ASGIApp:
        stack: Any = super().build_middleware_stack()
        while isinstance(stack, ServerErrorMiddleware) or type(stack).__module__.startswith(
            "fastapi."
        ):
            stack = stack.app
        return stack


def create_app(settings: Settings) -> FastAPI:
    """The ASGI app, on a database that is migrated first."""
    database = Database(settings)
    database.migrate()
    catalog = Catalog(database, settings.cache_mb)
    trainers = Pool(settings, settings.trainers, *_MODULES_FOR_TRAINING)
    trainer = Trainer(database, catalog, trainers)
    monitor = Monitor(catalog, ServedGauges(log_store(settings), catalog))
    log_writer = LogWriter(
        log_store(settings), database, catalog, Neighbours(settings), monitor.count_logged
    )
    renderers = Pool(settings, 1, "linserve.use_cases.describe")
    site_pool = Pool(settings, settings.trainers, "linserve.federation.site")
    # Their callers are waiting, so they give way only to the small requests, and not by much.
    scorers = Pool(settings, _SCORERS, "linserve.api.scoring", most_mb_kept=300, niceness=2)

    async def warm_up() -> None:
        # With no model, it is most likely about to train one, unless it is only a site.
        is_empty = await catalog.is_reachable() and not catalog.live_identities()
        if is_empty and not settings.federation:
            trainers.warm_up()
        await catalog.keep_warm()

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        warming = asyncio.create_task(warm_up())
        sweeping = asyncio.create_task(federation_routes.keep_swept(settings))
        writing = asyncio.create_task(log_writer.keep_written())
        yield
        await log_writer.close()
        writing.cancel()
        warming.cancel()
        sweeping.cancel()
        await trainer.drain()
        for pool in (renderers, site_pool, scorers):
            pool.close()
        database.close()

    app = _App(
        title="linserve",
        version=version("linserve"),
        description=docs_page.DESCRIPTION,
        lifespan=lifespan,
        # It would look for a provider on every request, and could export what the logs keep back.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        redoc_url=None,
        docs_url=None,
        # Its redirect would name the Host, which a proxy may have changed.
        redirect_slashes=False,
        servers=[{"url": settings.root_path}] if settings.root_path else None,
        openapi_tags=[{"name": name} for name in docs_page.TAGS],
        generate_unique_id_function=lambda route: route.name,
    )
    app.state["services"] = Services(
        settings,
        database,
        catalog,
        trainer,
        renderers,
        site_pool,
        scorers,
        CapacityLimiter(2),
        monitor,
        Predictor([monitor.count_rows, log_writer.observe]),
        log_writer,
        Memory.of(settings.request_memory_mb),
    )
    # In the order in which the page's examples can be run.
    routers = [training_routes, log_routes, scoring_routes, file_routes, release_routes, v2_routes]
    for routes in [*routers, model_routes, job_routes, health_routes]:
        has_open_routes = routes in (v2_routes, health_routes)
        keyed = [] if has_open_routes else [Depends(KEY)]
        app.include_router(
            routes.router, dependencies=keyed, responses={} if routes is v2_routes else PROBLEMS
        )
    app.include_router(web_page.router)
    docs_page.add_docs_page(app)
    app.include_router(federation_routes.router)
    hot = [scoring_routes.predict, scoring_routes.predict_proba, v2_routes.v2_infer]
    candidates = [*scoring_routes.router.routes, *v2_routes.router.routes]
    app.add_middleware(
        FastRouter, routes=[r for r in candidates if isinstance(r, APIRoute) and r.endpoint in hot]
    )
    app.add_middleware(AccessControl, settings=settings)
    app.add_middleware(RequestLogger, monitor=monitor)
    if settings.allowed_origins:
        app.add_middleware(proxies.allowing, origins=settings.allowed_origins)
    if settings.root_path:
        app.add_middleware(proxies.RootPath, prefix=settings.root_path)
    handle_errors(app)
    complete_document(app)
    return app


def app_from_environment() -> FastAPI:
    """The app as a uvicorn worker runs it: with the environment's settings, tuned to serve."""
    app = create_app(Settings.from_environment())
    # All that exists now lasts as long as the process, so the collector needn't walk it again.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    if supervisor := multiprocessing.parent_process():
        Thread(target=_stop_with, args=[supervisor], daemon=True).start()
    return app


def _stop_with(supervisor: multiprocessing.process.BaseProcess) -> None:
    """Left to themselves, the workers of a server that was killed would keep its port."""
    supervisor.join()
    os.kill(os.getpid(), signal.SIGTERM)
