"""Telling whether any other worker or server uses the same database."""

import sys
from contextlib import suppress
from typing import BinaryIO

from linserve.settings import Settings

if sys.platform != "win32":
    import fcntl


class Neighbours:
    """Each process that serves from a data folder shares a lock on one of its files."""

    def __init__(self, settings: Settings) -> None:
        self._file: BinaryIO | None = None
        if sys.platform != "win32" and not settings.database_url:
            with suppress(OSError):
                self._file = (settings.data_dir / "servers").open("a+b")
                fcntl.lockf(self._file, fcntl.LOCK_SH)

    def may_exist(self) -> bool:
        """True wherever it can't be told, as with PostgreSQL."""
        if sys.platform != "win32" and self._file:
            # Unlike flock, lockf keeps the shared lock if it can't have the exclusive one.
            with suppress(OSError):
                fcntl.lockf(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                fcntl.lockf(self._file, fcntl.LOCK_SH)
                return False
        return True

    def leave(self) -> None:
        if self._file:
            self._file.close()
            self._file = None
