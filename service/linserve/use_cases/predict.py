"""Using a stored model on posted rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linserve.readers.cells import Value
from linserve.readers.formats import may_be_json
from linserve.readers.table import Reading, Table
from linserve.registry.artifact import Artifact
from linserve.requests import (
    ExplainOptions,
    ScoreOptions,
    TransformOptions,
    Upload,
    read_upload,
)
from linserve.schema.plain_rows import PlainRows
from linserve_core.analysis.contributions import Contributions, contributions
from linserve_core.data.columns import Features
from linserve_core.data.labels import find_class
from linserve_core.errors import Notice
from linserve_core.features.base import Coded
from linserve_core.limits import MAX_CONTRIBUTIONS, check_limit, check_probabilities
from linserve_core.records import Floats, Indices

_PLAIN_OPTIONS = {"version", "threshold"}


@dataclass(slots=True)
class Posted:
    """What there is to say about the rows, apart from their scores."""

    n_rows: int
    ids: tuple[str, list[Value]] | None
    blanks: Mapping[str, int]
    unseen: Mapping[str, int] | None = None
    out_of_range: Mapping[str, int] | None = None
    notices: Sequence[Notice] = ()
    reading: Reading | None = None
    gaps: Indices | None = None


@dataclass(slots=True)
class Scores:
    posted: Posted
    values: Floats
    """A row per posted row: its probabilities, or its projections."""
    predicted: Indices | None = None
    """Each row's place among the classes."""


@dataclass(frozen=True)
class Reasons:
    posted: Posted
    predicted: Indices
    explained: Indices
    probabilities: Floats
    """Of each row's explained class."""
    contributions: Contributions


def predict(artifact: Artifact, upload: Upload[ScoreOptions]) -> Scores:
    options, table = read_upload(upload, lambda _: artifact.layout.features)
    return predict_table(artifact, table, options)


def read_if_plain(artifact: Artifact, upload: Upload[ScoreOptions]) -> PlainRows | None:
    """The rows as `predict` would read them, several times sooner; None unless they are plain."""
    has_plain_options = upload.options.model_fields_set <= _PLAIN_OPTIONS
    if has_plain_options and may_be_json(upload.media_type, upload.filename):
        return artifact.plain_reader.read(upload.body)
    return None


def predict_table(artifact: Artifact, table: Table, options: ScoreOptions) -> Scores:
    return _predict(artifact, *_match(artifact, table, options), options)


def predict_plain(artifact: Artifact, rows: PlainRows, options: ScoreOptions) -> Scores:
    check_probabilities(len(rows.coded), len(artifact.model.classes))
    return _predict(artifact, rows.coded, Posted(len(rows.coded), rows.ids, rows.blanks), options)


def _predict(
    artifact: Artifact, rows: Features | Coded, posted: Posted, options: ScoreOptions
) -> Scores:
    model = artifact.model.with_threshold(options.threshold)
    probabilities = model.predict_proba(rows)
    return Scores(posted, probabilities, model.decide(probabilities))


def transform(artifact: Artifact, upload: Upload[TransformOptions]) -> Scores:
    options, table = read_upload(upload, lambda _: artifact.layout.features)
    features, posted = _match(artifact, table, options)
    return Scores(posted, artifact.model.transform(features))


def explain(artifact: Artifact, upload: Upload[ExplainOptions]) -> Reasons:
    options, table = read_upload(upload, lambda _: artifact.layout.features)
    features, posted = _match(artifact, table, options)
    model = artifact.model.with_threshold(options.threshold)
    n_parts = len(features) * len(artifact.layout.features)
    check_limit(n_parts, MAX_CONTRIBUTIONS, "contributions (rows × columns)", "Send fewer rows.")
    probabilities = model.predict_proba(features)
    predicted = model.decide(probabilities)
    label = model.positive if options.label is None else options.label
    explained = predicted
    if label is not None:
        explained = np.full(len(features), find_class(model.classes, label, "class"))
    return Reasons(
        posted,
        predicted,
        explained,
        probabilities[np.arange(len(features)), explained],
        contributions(model, features, explained).in_order(artifact.layout.features),
    )


def _match(artifact: Artifact, table: Table, options: TransformOptions) -> tuple[Features, Posted]:
    check_probabilities(len(table), len(artifact.model.classes))
    reader = artifact.reader
    table = reader.name_columns(table)
    rows, ids = reader.scoring_set(table, options.decimal), reader.ids(table, options.id_column)
    posted = Posted(
        len(table),
        ids,
        rows.blanks,
        rows.unseen,
        rows.out_of_range,
        rows.notices,
        rows.reading,
        rows.gaps,
    )
    return rows.features, posted
