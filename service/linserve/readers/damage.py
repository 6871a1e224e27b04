"""Refusing a file that its library can't read."""

from collections.abc import Iterator
from contextlib import contextmanager

from linserve.readers.limits import OverAllowance
from linserve_core.errors import LinserveError


@contextmanager
def refusing_damage(cause: str, *errors: type[Exception]) -> Iterator[None]:
    """Turns these errors into `unreadable_file`."""
    try:
        yield
    except (LinserveError, OverAllowance):
        raise  # `errors` may take in these too: the first is a ValueError.
    except errors:
        raise LinserveError("unreadable_file", cause) from None
