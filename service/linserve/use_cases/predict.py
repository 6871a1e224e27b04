"""Using a stored model on posted rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from linserve.readers.cells import Value
from linserve.readers.formats import may_be_json
from linserve.readers.spelling import Vocabulary, header_key
from linserve.readers.table import DecimalMark, Reading, Table
from linserve.registry.artifact import Artifact
from linserve.registry.hashes_file import load_hashes
from linserve.registry.trained import KeptFiles
from linserve.requests import (
    ExplainOptions,
    MetricsOptions,
    ScoreOptions,
    TransformOptions,
    Upload,
    read_upload,
)
from linserve.schema.apply import ScoringSet
from linserve.schema.classes import without_labels
from linserve.schema.plain_rows import PlainRows
from linserve.schema.target import label_indices, match_labels, split_labels
from linserve.schema.weights import weigh
from linserve_core.analysis.contributions import Contributions, contributions
from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels, find_class, label_text
from linserve_core.defaults import refuse_many_classes
from linserve_core.errors import Notice, counted
from linserve_core.features.base import Coded
from linserve_core.limits import MAX_CONTRIBUTIONS, check_limit, check_probabilities
from linserve_core.metrics.classification import at_threshold, measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics
from linserve_core.options import refuse_option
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


@dataclass(frozen=True)
class LabelledBatch:
    """The posted rows that have a label and a weight, as a model reads them."""

    table: Table
    rows: ScoringSet
    dataset: MemoryDataset


class PostedMetrics(Metrics):
    """How well a model does on the rows just posted."""

    n_seen: int | None
    """How many of them the version has learnt, which flatters the figures above. Null if that can't
    be told: its columns are so coarse that new rows match too, or it kept no record of its rows."""
    unseen: Metrics | None
    """The metrics on the others. Null if there are none, or `n_seen` is."""
    input: Reading
    """How the posted rows were read."""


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


def evaluate(artifact: Artifact, upload: Upload[MetricsOptions], kept: KeptFiles) -> PostedMetrics:
    options, table = read_upload(upload, lambda _: artifact.layout.features)
    model = artifact.model.with_threshold(options.threshold)
    posted = labelled_rows(artifact, table, options.target, options.weights, options.decimal)
    outcomes, notices = Outcomes.of_model(model, posted.dataset, "posted"), posted.rows.notices
    learnt = load_hashes(kept, artifact)
    is_seen = learnt.recognise(posted.dataset.features) if learnt else None
    n_seen = None if is_seen is None else int(is_seen.sum())
    if n_seen:
        advice = "`unseen` has those of the others" if n_seen < len(outcomes) else "Post new rows"
        message = (
            f"Of these {counted(len(outcomes), 'row')}, {n_seen:,} match rows that this version "
            f"has learnt, which flatters the figures. {advice}."
        )
        notices = [Notice(code="seen_rows", message=message), *notices]
    metrics = measure(outcomes, model.threshold, notices)
    unseen = metrics if n_seen == 0 else None
    if is_seen is not None and is_seen.any() and not is_seen.all():
        unseen = measure(outcomes.take(~is_seen), model.threshold)
    return PostedMetrics(**dict(metrics), n_seen=n_seen, unseen=unseen, input=posted.rows.reading)


def labelled_rows(
    artifact: Artifact,
    sent: Table,
    target: str | None,
    weights: str | list[float] | None,
    decimal: DecimalMark | None,
) -> LabelledBatch:
    classes, reader = artifact.model.classes, artifact.reader
    if target is None and sent.labels is None:
        target = artifact.layout.target
    labels = Vocabulary(set(map(label_text, classes)))

    def is_known(header: str, text: str) -> bool:
        is_target = header_key(header) == header_key(target or "")
        return labels.find(text) is not None if is_target else reader.knows_level(header, text)

    labelled = split_labels(sent, target, is_known=is_known)
    check_probabilities(len(labelled.table), len(classes))
    labelled, own_weights = weigh(labelled, weights, len(sent), decimal)
    if "classes" in artifact.options:
        is_other = label_indices(labelled, classes) < 0
        if not is_other.all():
            labelled, own_weights = without_labels(labelled, own_weights, is_other, is_wanted=True)
    table = reader.name_columns(labelled.table)
    rows = reader.scoring_set(table, decimal)
    actual = Labels(classes, match_labels(labelled, classes))
    return LabelledBatch(table, rows, MemoryDataset(rows.features, actual, own_weights))


def training_metrics(artifact: Artifact, threshold: float | None) -> Metrics:
    if threshold is None:
        return artifact.metrics
    if artifact.model.positive is None:
        refuse_many_classes("threshold", len(artifact.model.classes))
    if artifact.threshold_counts is None:
        refuse_option(
            "This version kept no counts for another `threshold`. Post labelled rows with it, or "
            "train again."
        )
    return at_threshold(artifact.metrics, artifact.threshold_counts, threshold)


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
