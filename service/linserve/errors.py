"""An error as RFC 9457 describes one: for an answer, or for the record of a failed job."""

from http import HTTPStatus
from typing import Self

from linserve_core.errors import LinserveError, Remedy
from linserve_core.records import OPTIONAL, Record

_LONGEST_COLUMN = 200
# Any other refusal is of input that was understood but can't be used: 422.
_STATUSES = {
    "malformed_body": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_local": 403,
    "cross_site": 403,
    "not_found": 404,
    "model_not_found": 404,
    "version_not_found": 404,
    "no_live_version": 404,
    "job_not_found": 404,
    "method_not_allowed": 405,
    "body_stalled": 408,
    "damaged_artifact": 409,
    "version_is_live": 409,
    "no_earlier_version": 409,
    "rollback_differs": 409,
    "log_is_off": 409,
    "job_cancelled": 409,
    "source_changed": 409,
    "model_exists": 412,
    "body_too_large": 413,
    "unsupported_format": 415,
    "queue_full": 429,
    "internal_error": 500,
    "extra_missing": 501,
    "storage_unavailable": 503,
    "training_stopped": 503,
    "out_of_memory": 503,
    "source_unavailable": 503,
    "cluster_unavailable": 503,
    "site_unavailable": 503,
    "storage_full": 507,
}


class Problem(Record):
    """Why a request was refused. Nothing was changed, unless `detail` says that it may be."""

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
    column: str | None = OPTIONAL
    """The column at fault, if there is one."""
    row: int | None = OPTIONAL
    """The row at fault, if there is one, counting the rows of data from 1."""
    option: str | None = OPTIONAL
    """The option at fault, if there is one."""
    cause: str | None = OPTIONAL
    """Beside `remedies`: the detail without them."""
    remedies: list[Remedy] | None = OPTIONAL
    """The ways out that the detail ends with, as data."""

    @classmethod
    def of(cls, error: LinserveError) -> Self:
        status = HTTPStatus(_STATUSES.get(error.code, 422))
        return cls(
            title=status.phrase,
            status=status,
            code=error.code,
            detail=error.detail,
            column=error.column and error.column[:_LONGEST_COLUMN],
            row=error.row,
            option=error.option,
            cause=error.cause if error.remedies else None,
            remedies=list(error.remedies) or None,
        )

    def as_error(self) -> LinserveError:
        cause, remedies = self.cause or self.detail, self.remedies or ()
        return LinserveError(self.code, cause, self.column, self.row, self.option, remedies)


def missing_extra(feature: str, extra: str) -> LinserveError:
    return LinserveError(
        "extra_missing",
        f"{feature} needs linserve's extra [{extra}] to be installed on the server.",
    )


def internal_error() -> LinserveError:
    return LinserveError(
        "internal_error", "linserve failed through a fault of its own. The server's log says where."
    )
