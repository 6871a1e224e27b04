"""What passes between the registry and a training process."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

from linserve.registry.artifact import Artifact, checksum, dump_artifact
from linserve.registry.entries import Promotion

# What a version keeps beside its artifact.
Kept = Literal["row_hashes", "points", "past"]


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
    promotion: bool | Promotion
    """Whether it is to go live: as the caller said, or as a comparison found."""
    kept: dict[str, bytes | None]
    """By the names in `Kept`."""

    @classmethod
    def of(cls, artifact: Artifact, promotion: bool | Promotion, **kept: bytes | None) -> Self:
        dump = dump_artifact(artifact)
        return cls(dump, checksum(dump), promotion, kept)


class Server(Protocol):
    """What a training can ask of the process that started it."""

    def report_progress(self, share: float) -> None: ...

    def live_version(self) -> Incumbent | None: ...
