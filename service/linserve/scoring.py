"""Using a stored model on posted rows."""

from dataclasses import dataclass

from linserve.registry.artifact import Artifact
from linserve.requests import MetricsOptions, ScoreOptions, Upload, read_upload
from linserve.tables.cells import Value
from linserve.tables.columns.matching import ScoringSet
from linserve.tables.columns.target import match_labels, split_labels
from linserve.tables.table import Reading
from linserve_core.evaluation.metrics import measure
from linserve_core.evaluation.report import Metrics
from linserve_core.limits import check_probabilities
from linserve_core.records import Floats, Label


@dataclass(frozen=True)
class Scores:
    rows: ScoringSet
    ids: tuple[str, list[Value]] | None
    values: Floats
    """A row per posted row: its probabilities, or its projections."""
    predictions: list[Label] | None = None


class PostedMetrics(Metrics):
    """How well a model does on the rows just posted."""

    input: Reading
    """How the posted rows were read."""


def predict(artifact: Artifact, upload: Upload[ScoreOptions]) -> Scores:
    rows, ids = _read(artifact, upload)
    model = artifact.model
    probabilities = model.predict_proba(rows.features)
    predictions = [model.classes[place] for place in model.decide(probabilities).tolist()]
    return Scores(rows, ids, probabilities, predictions)


def transform(artifact: Artifact, upload: Upload[ScoreOptions]) -> Scores:
    rows, ids = _read(artifact, upload)
    return Scores(rows, ids, artifact.model.transform(rows.features))


def evaluate(artifact: Artifact, upload: Upload[MetricsOptions]) -> PostedMetrics:
    layout, model = artifact.layout, artifact.model
    options, table = read_upload(upload, lambda _: layout.features)
    target = options.target
    if target is None and table.labels is None:
        target = layout.target
    labelled = split_labels(table, target)
    check_probabilities(len(labelled.table), len(model.classes))
    matcher = artifact.matcher
    rows = matcher.scoring_set(matcher.name_columns(labelled.table), options.decimal)
    actual = match_labels(labelled, model.classes)
    metrics = measure(model, model.predict_proba(rows.features), actual, "posted", rows.notices)
    return PostedMetrics(**dict(metrics), input=rows.reading)


def _read(
    artifact: Artifact, upload: Upload[ScoreOptions]
) -> tuple[ScoringSet, tuple[str, list[Value]] | None]:
    options, table = read_upload(upload, lambda _: artifact.layout.features)
    check_probabilities(len(table), len(artifact.model.classes))
    matcher = artifact.matcher
    table = matcher.name_columns(table)
    return matcher.scoring_set(table, options.decimal), matcher.ids(table, options.id_column)
