"""From a version and a batch of new rows to the version that has learnt both."""

import math
from dataclasses import replace
from typing import NoReturn

import numpy as np

from linserve.readers.spelling import header_key
from linserve.registry.artifact import Artifact
from linserve.registry.hashes_file import HASH_FILES, dump_hashes, load_hashes
from linserve.registry.outcomes_file import dump_evidence, load_evidence
from linserve.registry.statistics_file import dump_statistics, load_statistics
from linserve.registry.trained import Server, StoredFiles, Trained
from linserve.requests import OF_ONE_REQUEST, TrainOptions, UpdateOptions, Upload, read_upload
from linserve.schema.infer import blank_notices
from linserve.schema.levels import with_new_levels
from linserve.use_cases.evaluate import LabelledBatch, labelled_rows
from linserve.use_cases.hold_back import follow_signal
from linserve.use_cases.train import stored_points
from linserve_core.analysis.drift import grown_profile
from linserve_core.analysis.importance import grown_importance, importance
from linserve_core.data.columns import level_name
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import NAME_VERSION, LinserveError, Notice, notices_for, quote, quote_some
from linserve_core.features.far_values import treat_far_values
from linserve_core.incremental.evidence import Evidence
from linserve_core.incremental.update import (
    signal_kept,
    summarise,
    warn_if_rough,
    why_not_updatable,
)
from linserve_core.metrics.classification import ThresholdCounts, measure, threshold_counts
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import Metrics, VersionMetrics
from linserve_core.model import Model
from linserve_core.pipeline import run_pipeline
from linserve_core.records import Mask
from linserve_core.solvers.sufficient_statistics import SufficientStatistics

# These hold for as long as the columns do.
_INHERITED = {"leakage", "ignored_column", "codes_as_category", "repeated_rows"}
# These say how the parent scored a cell, which the update goes on to learn.
_OF_SCORING = {"unseen_category", "blank_values"}


_SCORED_FIRST = Notice(
    code="scored_before_learning",
    message="The metrics rest on the first training's rows and on every batch since, each scored "
    "before it was learnt. Their `batch` has the latest alone.",
)
_THINNED = Notice(
    code="approximated",
    message="The metrics are estimates, from a sample of each class that stands for the rest.",
)


def update(upload: Upload[UpdateOptions], server: Server) -> Trained:
    parent = server.version(upload.options.version, "past", "outcomes", *HASH_FILES)
    if parent is None:
        raise LinserveError("no_live_version", "No version is live.", remedies=[NAME_VERSION])
    artifact, options, earlier = _opened(parent)
    given, table = read_upload(upload, artifact.layout.expected)
    weights = options.weights if given.weights is None else given.weights
    if weights is None and not math.isclose(earlier.weight, earlier.n_rows):
        raise LinserveError(
            "invalid_weights",
            f"The earlier rows had weights, of {earlier.weight / earlier.n_rows:.3g} on "
            "average, so this batch needs `weights` too.",
        )
    batch = labelled_rows(artifact, table, given.target, weights, given.decimal)
    del table
    outcomes = Outcomes.of_model(artifact.model, batch.dataset, "posted")
    dataset, notices = _to_learn(batch, options, artifact.model)
    learnt = load_hashes(parent.kept, artifact)
    is_seen = learnt.recognise(dataset.features) if learnt else None
    if learnt and (is_seen is None or not is_seen.all()):
        learnt = learnt.including(
            dataset if is_seen is None else dataset.subset(np.flatnonzero(~is_seen))
        )
    dataset, of_far_values = treat_far_values(dataset, options, earlier)
    treated = {("out_of_range", notice.column) for notice in of_far_values}
    notices = [notice for notice in notices if (notice.code, notice.column) not in treated]
    server.report_progress(1 / 3)

    model = (fit := run_pipeline(dataset, options, earlier=earlier)).model
    server.report_progress(2 / 3)
    kept = earlier.signal_left * signal_kept(artifact.model, earlier, model)
    signal_left, verdict = follow_signal(artifact, kept)
    grown = summarise(fit, dataset, options, (artifact.model, earlier))
    grown = replace(grown, signal_left=signal_left)
    evidence = _evidence(load_evidence(parent.kept.get("outcomes"), model), outcomes, is_seen)
    of_all, counts = _metrics(artifact, evidence)
    metrics = VersionMetrics(**dict(of_all) | {"batch": measure(outcomes, model.threshold)})
    why = why_not_updatable(options, model)
    share = float(dataset.class_totals.sum()) / grown.weight
    updated = Artifact(
        model=model,
        layout=artifact.layout,
        n_rows=grown.n_rows,
        parent=parent.version,
        options={name: own for name, own in artifact.options.items() if name not in OF_ONE_REQUEST},
        metrics=metrics,
        profile=artifact.profile
        and grown_profile(artifact.profile, share, model, dataset.features, dataset.weights),
        threshold_counts=counts,
        importance=artifact.importance
        and grown_importance(artifact.importance, share, importance(model, dataset)),
        warnings=[
            *_inherited(artifact),
            *([_last_update(why)] if why else []),
            *warn_if_rough(grown, model),
            *of_far_values,
            *_naming_no_pooled_level(notices, model),
            *_new_levels(artifact.model, model),
            *model.warnings,
            *metrics.warnings,
        ],
    )
    trained = Trained.of(
        updated,
        verdict if given.promote is None else given.promote,
        {
            "points": stored_points(model, dataset),
            "past": None if why else dump_statistics(grown),
            "outcomes": dump_evidence(evidence) if evidence else None,
            **dump_hashes(learnt, model.encoder),
        },
    )
    return replace(trained, follows_live=parent.version if given.version is None else None)


def _opened(parent: StoredFiles) -> tuple[Artifact, TrainOptions, SufficientStatistics]:
    def refuse(why: str) -> NoReturn:
        raise LinserveError(
            "cannot_update",
            f"Version {parent.version} can't be updated, because {why}. Train on all the rows.",
        )

    if (artifact := parent.artifact()) is None:
        refuse("it is damaged")
    options = TrainOptions.model_validate(artifact.options)
    if why := why_not_updatable(options, artifact.model):
        refuse(why)
    if (earlier := parent.kept.get("past")) is None:
        refuse("it was imported, or stored by an earlier linserve, and kept nothing of its rows")
    try:
        return artifact, options, load_statistics(earlier, artifact.model)
    except ValueError:
        refuse("what it kept of its rows is damaged")


def _to_learn(
    batch: LabelledBatch, options: TrainOptions, parent: Model
) -> tuple[MemoryDataset, list[Notice]]:
    """With the levels that the parent never saw spelt as training would spell them."""
    verbatim, features = set(map(header_key, options.verbatim or ())), batch.dataset.features
    notices = [notice for notice in batch.rows.notices if notice.code not in _OF_SCORING]
    notices += blank_notices(features.blank_counts())
    categories = []
    for column, encoding in zip(features.categories, parent.encoder.categories, strict=True):
        is_verbatim = header_key(column.name) in verbatim
        cells = batch.table.column(batch.rows.headers[column.name])
        category, merges = with_new_levels(column, cells, encoding.indices, verbatim=is_verbatim)
        categories.append(category)
        notices += merges
    return replace(batch.dataset, features=replace(features, categories=categories)), notices


def _inherited(parent: Artifact) -> list[Notice]:
    start = "" if parent.parent else "At the first training: "
    return [notice.prefixed(start) for notice in parent.warnings if notice.code in _INHERITED]


def _new_levels(parent: Model, model: Model) -> list[Notice]:
    new = {
        now.name: [level_name(level) for level in now.levels if level not in was.levels]
        for was, now in zip(parent.encoder.categories, model.encoder.categories, strict=True)
    }
    return notices_for(
        "new_levels",
        [name for name, levels in new.items() if levels],
        lambda name: f"This batch brought {quote(name)} new levels: {quote_some(new[name])}.",
    )


def _naming_no_pooled_level(notices: list[Notice], model: Model) -> list[Notice]:
    pooled = {category.name for category in model.encoder.categories if category.has_other}
    return [own for own in notices if not (own.code == "merged_spellings" and own.column in pooled)]


def _last_update(why: str) -> Notice:
    message = f"This version can't be updated in turn, because {why}. Roll back, or train afresh."
    return Notice(code="last_update", message=message)


def _evidence(earlier: Evidence | None, batch: Outcomes, is_seen: Mask | None) -> Evidence | None:
    """Rows that the parent had already learnt say nothing of it."""
    if is_seen is not None:
        batch = batch.take(~is_seen)
    if not len(batch):
        return earlier
    return earlier.including(batch) if earlier else Evidence(batch, len(batch))


def _metrics(parent: Artifact, evidence: Evidence | None) -> tuple[Metrics, ThresholdCounts | None]:
    """If the training's outcomes weren't kept, its figures stand until more rows have come."""
    if evidence is None or evidence.n_rows < parent.metrics.n_rows:
        return parent.metrics, parent.threshold_counts
    outcomes = evidence.outcomes
    notices = [_SCORED_FIRST] + [_THINNED] * (len(outcomes) < evidence.n_rows)
    metrics = measure(outcomes, parent.model.threshold, notices)
    return metrics.model_copy(update={"n_rows": evidence.n_rows}), threshold_counts(outcomes)
