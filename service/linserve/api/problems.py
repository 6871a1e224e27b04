"""Every error as problem+json."""

from collections.abc import Mapping
from urllib.parse import quote

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException
from starlette.routing import compile_path
from starlette.types import Scope

from linserve.api.context import services
from linserve.errors import Problem
from linserve.logs import note
from linserve_core.errors import LinserveError

PROBLEM_JSON = "application/problem+json"

_HEADERS = {
    "unauthorized": {"WWW-Authenticate": "Bearer"},
    "body_stalled": {"Connection": "close"},
    "queue_full": {"Retry-After": "5"},
    "storage_unavailable": {"Retry-After": "5"},
}


def problem_response(
    scope: Scope, error: LinserveError, headers: Mapping[str, str] | None = None
) -> Response:
    problem = Problem.of(error)
    note(code=error.code)
    headers = headers or _HEADERS.get(error.code)
    if scope["path"] == "/v2" or scope["path"].startswith("/v2/"):
        # The Open Inference Protocol has its own form of error, and one status for bad input.
        status = 400 if problem.status == 422 else problem.status
        return Response(orjson.dumps({"error": error.detail}), status, headers, "application/json")
    return Response(problem.model_dump_json(), problem.status, headers, PROBLEM_JSON)


class HungUp(LinserveError):
    """The caller has gone, so only the log will see this."""

    def __init__(self) -> None:
        super().__init__("malformed_body", "The caller hung up early.")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(LinserveError)
    async def refused(request: Request, error: LinserveError) -> Response:
        return problem_response(request.scope, error)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        if error.status_code == 404 and path.endswith("/") and path.strip("/"):
            moved = f"{services(request).settings.root_path}/{quote(path.strip('/'))}"
            return RedirectResponse(f"{moved}?{query}".removesuffix("?"))
        if error.status_code != 405:
            detail = "There is nothing at this path. The routes are listed at /docs."
            return problem_response(request.scope, LinserveError("not_found", detail))
        allowed = _allowed_methods(app, request.scope["path"]) or "GET"
        detail = f"This path takes only {allowed}."
        return problem_response(
            request.scope, LinserveError("method_not_allowed", detail), {"Allow": allowed}
        )


def _allowed_methods(app: FastAPI, path: str) -> str:
    """The router names only the first route on a path, and each method has a route of its own."""
    for template, operations in app.openapi()["paths"].items():
        if compile_path(template)[0].match(path):
            return ", ".join(operations).upper()
    return ""
