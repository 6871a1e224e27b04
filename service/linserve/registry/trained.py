"""What passes between the registry and a training process."""

from dataclasses import dataclass
from typing import Protocol

from linserve.registry.entries import Promotion


@dataclass(frozen=True)
class Incumbent:
    """The live version, for a newcomer to be compared with."""

    version: int
    dump: bytes
    row_hashes: bytes | None


@dataclass(frozen=True)
class Trained:
    dump: bytes
    sha256: str
    row_hashes: bytes
    promotion: bool | Promotion
    """Whether it is to go live: as the caller said, or as a comparison found."""


class Server(Protocol):
    """What a training can ask of the process that started it."""

    def report_progress(self, share: float) -> None: ...

    def live_version(self) -> Incumbent | None: ...
