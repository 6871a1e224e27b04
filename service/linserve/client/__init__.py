"""Calling a linserve server from Python."""

from linserve.client.client import Client
from linserve.client.errors import Error, ServerError, Unreachable

__all__ = ["Client", "Error", "ServerError", "Unreachable"]
