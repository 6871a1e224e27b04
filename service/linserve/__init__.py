"""Train, store and serve linear classifiers over HTTP."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from linserve.client import Client, Error, ServerError, Unreachable

__all__ = ["Client", "Error", "ServerError", "Unreachable"]


def __getattr__(name: str) -> Any:
    """On demand, so that a server never loads httpx."""
    if name not in __all__:
        raise AttributeError(f"module 'linserve' has no attribute {name!r}")
    return getattr(import_module("linserve.client"), name)
