"""The stored form of a version: a joblib dump of plain data, opened without running any of it."""

import hashlib
import io
import pickle
from functools import cached_property
from typing import Any, Literal, NoReturn, Self

from pydantic import field_serializer, model_validator

from linserve.registry.entries import Summary
from linserve.schema.apply import SchemaReader
from linserve.schema.layout import Layout
from linserve.schema.plain_rows import PlainReader
from linserve_core.analysis.drift import Profile
from linserve_core.analysis.findings import ColumnTest, Importance
from linserve_core.errors import Notice
from linserve_core.metrics.classification import ThresholdCounts
from linserve_core.metrics.results import VersionMetrics
from linserve_core.model import Model
from linserve_core.records import OPTIONAL, Record

Format = Literal[1, 2]


class Artifact(Record):
    """All that is needed to score with a version and to describe it. It is also the JSON export.

    Changing any field reachable from here changes the format: see docs/storage.md.
    """

    format: Format = 1
    model: Model
    layout: Layout
    n_rows: int
    parent: int | None = None
    options: dict[str, Any]
    metrics: VersionMetrics
    profile: Profile | None
    """Training always makes one, but an import may bring null."""
    threshold_counts: ThresholdCounts | None
    importance: list[Importance] | None = OPTIONAL
    tests: list[ColumnTest] | None = OPTIONAL
    warnings: list[Notice]

    @model_validator(mode="after")
    def _columns_agree(self) -> Self:
        encoder = self.model.encoder
        if sorted(encoder.columns) != sorted(self.layout.features):
            raise ValueError("the model's columns are not the layout's")
        if self.metrics.evaluated_on == "served":
            raise ValueError("the metrics are not a training's")
        if self.profile and (len(self.profile.numbers), len(self.profile.scores)) != (
            len(encoder.numbers),
            len(self.model.weights),
        ):
            raise ValueError("the profile is not the model's")
        return self

    @field_serializer("format")
    def _least_format(self, _: int) -> int:
        """The lowest format whose readers would score this model rightly."""
        of_reading = 2 if self.layout.reading.na_values else 1
        return max(of_reading, *(kind.export_format for kind in self.model.encoder.kinds))

    def summary(self) -> Summary:
        """What the lists show of it, stored apart so that they needn't open it."""
        model, metrics = self.model, self.metrics.headline()
        return Summary(
            kind=model.kind,
            target=self.layout.target,
            n_rows=self.n_rows,
            classes=model.classes,
            metrics=metrics,
            intervals=self.metrics.intervals,
            parent=self.parent,
        )

    @cached_property
    def bytes_per_row(self) -> int:
        """Of a scored row's numbers, levels and probabilities, in memory."""
        return 8 * (
            len(self.model.encoder.numbers)
            + len(self.model.encoder.categories)
            + len(self.model.classes)
        )

    @cached_property
    def reader(self) -> SchemaReader:
        return SchemaReader(self.layout, self.model.encoder)

    @cached_property
    def plain_reader(self) -> PlainReader:
        return PlainReader(self.layout, self.model.encoder, self.reader)


class _DataUnpickler(pickle.Unpickler):
    """A pickle can only run code by naming a global, and plain data names none."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError("the artifact names a global")


def dump_artifact(artifact: Artifact) -> bytes:
    """The bytes that are stored, and that the joblib export gives."""
    # Imported here because only training writes, and joblib is slow to load.
    import joblib

    file = io.BytesIO()
    joblib.dump(artifact.model_dump(), file, protocol=4)
    return file.getvalue()


def checksum(dump: bytes) -> str:
    return hashlib.sha256(dump).hexdigest()


def load_artifact(dump: bytes) -> Artifact:
    """Opens a stored artifact. Raises ValueError unless it is whole and of a known format."""
    try:
        data = _DataUnpickler(io.BytesIO(dump)).load()
    except Exception as error:  # A broken pickle can raise nearly anything.
        raise ValueError("the artifact is not plain data") from error
    return Artifact.model_validate(data)
