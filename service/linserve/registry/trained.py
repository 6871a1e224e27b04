"""What passes between the registry and a training process."""

from dataclasses import dataclass
from typing import Literal, Protocol, Self

from linserve.registry.artifact import Artifact, checksum, dump_artifact, load_artifact
from linserve.registry.entries import Promotion
from linserve.settings import Settings

# What a version keeps beside its artifact.
Kept = Literal["row_hashes", "hash_encoder", "points", "past", "outcomes"]
KeptFiles = dict[Kept, bytes | None]


@dataclass(frozen=True)
class StoredFiles:
    """A version as it is stored, for a training that compares with it or starts from it."""

    version: int
    dump: bytes
    """Empty if it is damaged."""
    kept: KeptFiles

    def artifact(self) -> Artifact | None:
        """Opens it. None if it is damaged."""
        try:
            return load_artifact(self.dump)
        except ValueError:
            return None


@dataclass(frozen=True)
class Trained:
    """A training's result, ready for the server to store."""

    dump: bytes
    sha256: str
    promotion: bool | Promotion | None
    """Whether it is to go live: as the caller said, or as a comparison found. None is unless it is
    broken."""
    kept: KeptFiles
    follows_live: int | None = None
    """The live version that an update started from. If another is live by now, it is redone."""

    @classmethod
    def of(cls, artifact: Artifact, promotion: bool | Promotion | None, kept: KeptFiles) -> Self:
        dump = dump_artifact(artifact)
        return cls(dump, checksum(dump), promotion, kept)


class Server(Protocol):
    """What a training can ask of the process that started it."""

    def report_progress(self, share: float) -> None: ...

    def version(self, number: int | None, *kept: Kept) -> StoredFiles | None:
        """A version of the model being trained, if it has it. With no number, the live one."""

    def settings(self) -> Settings: ...
