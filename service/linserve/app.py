"""All the wiring."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from linserve.api import health_routes, model_routes, scoring_routes, training_routes
from linserve.api.access import ASSETS_PATH, AccessControl
from linserve.api.context import Services
from linserve.api.openapi import PROBLEMS, add_problem_schema
from linserve.api.problems import handle_errors
from linserve.jobs import Trainer
from linserve.registry.database import open_database
from linserve.registry.store import Registry
from linserve.settings import Settings

_DESCRIPTION = """
Post labelled rows, and get a named, versioned logistic, softmax or LDA classifier.

Each call below is prefilled. Execute them from top to bottom to train a model on 17 watermelons,
use it and delete it. For your own file, choose `multipart/form-data` as the request body and fill
in `target`.
"""
# Only gives the page its Authorize button; AccessControl does the checking.
_KEY = HTTPBearer(
    auto_error=False,
    scheme_name="Key",
    description="The key that `linserve key` prints. A server on loopback with no key needs none.",
)


def create_app(settings: Settings) -> FastAPI:
    registry = Registry(open_database(settings.data_dir))

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        registry.close()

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
    app.state.services = Services(settings, registry, Trainer(registry))
    for routes in (training_routes, scoring_routes, model_routes):
        app.include_router(routes.router, dependencies=[Depends(_KEY)])
    app.include_router(health_routes.router)
    app.add_api_route("/", lambda: RedirectResponse("docs"), include_in_schema=False)
    app.add_middleware(AccessControl, admin_key=settings.admin_key)
    handle_errors(app)
    add_problem_schema(app)
    return app


def app_from_environment() -> FastAPI:
    return create_app(Settings.from_environment())
