"""Every error as RFC 9457 problem+json."""

from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import compile_path

from linserve_core.errors import LinserveError
from linserve_core.records import Record

PROBLEM_JSON = "application/problem+json"

_LONGEST_COLUMN = 200
# Any other refusal is of input that was understood but can't be used: 422.
_STATUSES = {
    "malformed_body": 400,
    "unauthorized": 401,
    "not_local": 403,
    "cross_site": 403,
    "not_found": 404,
    "model_not_found": 404,
    "version_not_found": 404,
    "method_not_allowed": 405,
    "damaged_artifact": 409,
    "body_too_large": 413,
    "unsupported_format": 415,
    "internal_error": 500,
    "storage_unavailable": 503,
    "training_stopped": 503,
}


class Problem(Record):
    """Why a request was refused. Nothing was changed."""

    type: str = "about:blank"
    """Always `about:blank`; `code` tells the problems apart."""
    title: str
    """The HTTP status in words."""
    status: int
    """The HTTP status."""
    code: str
    """A stable name for this kind of problem, such as `missing_column`."""
    detail: str
    """The cause, the place and the remedy."""
    column: str | None = Field(default=None, exclude_if=lambda column: column is None)
    """The column at fault, if there is one."""
    row: int | None = Field(default=None, exclude_if=lambda row: row is None)
    """The row at fault, if there is one, counting the rows of data from 1."""


def problem_response(error: LinserveError, headers: Mapping[str, str] | None = None) -> Response:
    status = HTTPStatus(_STATUSES.get(error.code, 422))
    problem = Problem(
        title=status.phrase,
        status=status,
        code=error.code,
        detail=error.detail,
        column=error.column and error.column[:_LONGEST_COLUMN],
        row=error.row,
    )
    return Response(problem.model_dump_json(), status, headers, PROBLEM_JSON)


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(LinserveError)
    async def refused(request: Request, error: LinserveError) -> Response:
        return problem_response(error)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if error.status_code != HTTPStatus.METHOD_NOT_ALLOWED:
            detail = "There is nothing at this path. The routes are listed at /docs."
            return problem_response(LinserveError("not_found", detail))
        allowed = _allowed_methods(app, request.scope["path"]) or "GET"
        detail = f"This path takes only {allowed}."
        return problem_response(LinserveError("method_not_allowed", detail), {"Allow": allowed})

    @app.exception_handler(ClientDisconnect)
    async def abandoned(request: Request, error: ClientDisconnect) -> Response:
        return problem_response(LinserveError("malformed_body", "The body ended early."))

    @app.exception_handler(Exception)
    async def crashed(request: Request, error: Exception) -> Response:
        detail = "linserve failed through a fault of its own. The server's log has the details."
        return problem_response(LinserveError("internal_error", detail))


def _allowed_methods(app: FastAPI, path: str) -> str:
    """The router names only the first route on a path, and each method has a route of its own."""
    for template, operations in app.openapi()["paths"].items():
        if compile_path(template)[0].match(path):
            return ", ".join(operations).upper()
    return ""
