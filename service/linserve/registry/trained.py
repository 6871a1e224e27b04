"""What passes between the registry and a training process."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

from linserve.registry.artifact import Artifact, checksum, dump_artifact
from linserve.registry.entries import Promotion
from linserve.settings import Settings

# What a version keeps beside its artifact.
Kept = Literal["row_hashes", "points", "past"]


@dataclass(frozen=True)
class Incumbent:
    """The version that a newcomer is compared with, or that an update starts from."""

    version: int
    dump: bytes
    kept: bytes | None
    """Its row hashes for the first, and its past for the second."""


@dataclass(frozen=True)
class Trained:
    dump: bytes
    sha256: str
    promotion: bool | Promotion
    """Whether it is to go live: as the caller said, or as a comparison found."""
    kept: dict[str, bytes | None]
    """By the names in `Kept`."""
    follows_live: int | None = None
    """The live version that an update started from. If another is live by now, it is redone."""

    @classmethod
    def of(cls, artifact: Artifact, promotion: bool | Promotion, **kept: bytes | None) -> Self:
        dump = dump_artifact(artifact)
        return cls(dump, checksum(dump), promotion, kept)


class Server(Protocol):
    """What a training can ask of the process that started it."""

    def report_progress(self, share: float) -> None: ...

    def incumbent(self) -> Incumbent | None: ...

    def settings(self) -> Settings: ...
