"""Measuring a stored version: on newly posted labelled rows, or at another threshold."""

from dataclasses import dataclass, replace

from linserve.readers.limits import check_scores
from linserve.readers.spelling import Vocabulary, header_key
from linserve.readers.table import DecimalMark, Reading, Table
from linserve.registry.artifact import Artifact
from linserve.registry.hashes_file import load_hashes
from linserve.registry.store import Stored
from linserve.registry.trained import KeptFiles
from linserve.requests import MetricsOptions, Upload, read_upload
from linserve.schema.apply import ScoringSet
from linserve.schema.segments import segment_cells, segmented
from linserve.schema.target import match_labels, split_labels, without_unknown_labels
from linserve.schema.weights import weigh
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels, label_text
from linserve_core.defaults import refuse_many_classes
from linserve_core.errors import Notice, counted
from linserve_core.metrics.classification import at_threshold, measure
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics
from linserve_core.options import refuse_option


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


def evaluate(stored: Stored, upload: Upload[MetricsOptions], kept: KeptFiles) -> PostedMetrics:
    """The metrics on posted rows, and apart, on those that the version has not learnt."""
    artifact = stored.artifact
    options, table = read_upload(upload, artifact.layout.expected)
    model = artifact.model.with_threshold(options.threshold)
    posted = labelled_rows(
        artifact, table, options.target, options.weights, options.decimal, options.segment_by
    )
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
    metrics = segmented(measure(outcomes, model.threshold, notices), outcomes)
    unseen = metrics if n_seen == 0 else None
    if is_seen is not None and is_seen.any() and not is_seen.all():
        others = outcomes.take(~is_seen)
        unseen = segmented(measure(others, model.threshold), others)
    return PostedMetrics(**dict(metrics), n_seen=n_seen, unseen=unseen, input=posted.rows.reading)


def labelled_rows(
    artifact: Artifact,
    sent: Table,
    target: str | None,
    weights: str | list[float] | None,
    decimal: DecimalMark | None,
    segment_by: list[str] | None = None,
) -> LabelledBatch:
    """Reads labelled rows by a version's schema, for evaluating, updating or matching."""
    classes, reader = artifact.model.classes, artifact.reader
    sent = sent.adding_na_values(artifact.layout.reading.na_values)
    if target is None and sent.labels is None:
        target = artifact.layout.target
    labels = Vocabulary(set(map(label_text, classes)))

    def is_known(header: str, text: str) -> bool:
        is_target = header_key(header) == header_key(target or "")
        return labels.find(text) is not None if is_target else reader.knows_level(header, text)

    labelled = split_labels(sent, target, classes, is_known=is_known)
    check_scores(len(labelled.table), len(classes))
    labelled, own_weights = weigh(labelled, weights, len(sent), decimal)
    if "classes" in artifact.options:
        labelled, own_weights = without_unknown_labels(labelled, own_weights, classes)
    table = reader.name_columns(labelled.table)
    rows = reader.scoring_set(table, decimal)
    actual = Labels(classes, match_labels(labelled, classes))
    segments = segment_cells(replace(labelled, table=table), segment_by)
    dataset = MemoryDataset(rows.features, actual, own_weights, segments=segments)
    return LabelledBatch(table, rows, dataset)


def training_metrics(artifact: Artifact, threshold: float | None) -> Metrics:
    """The metrics stored at training, counted again if another threshold is given."""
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
