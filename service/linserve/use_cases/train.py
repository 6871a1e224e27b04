"""From an upload to an artifact. It touches no database, so it can run in a process of its own."""

from dataclasses import dataclass, replace
from itertools import count
from typing import Any

from linserve.readers.table import Table
from linserve.registry.artifact import Artifact
from linserve.registry.entries import Promotion
from linserve.registry.hashes_file import HASH_FILES, dump_hashes
from linserve.registry.outcomes_file import dump_evidence
from linserve.registry.statistics_file import dump_statistics
from linserve.registry.trained import KeptFiles, Server, Trained
from linserve.requests import LearnOptions, TrainOptions, Upload, open_upload
from linserve.schema.column_typing.overrides import Inherited
from linserve.schema.infer import TrainingSet, training_set
from linserve.schema.layout import Layout
from linserve.use_cases.like import inherit
from linserve.use_cases.promote import Champion, decide, score_champion
from linserve_core.analysis.drift import profile
from linserve_core.analysis.leakage import find_leakage
from linserve_core.analysis.points import sample_points
from linserve_core.analysis.row_hashes import LearntRows, row_hashes
from linserve_core.data.dataset import Dataset
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import Notice, Remedy, quote
from linserve_core.features.far_values import treat_far_values
from linserve_core.incremental.evidence import Evidence
from linserve_core.incremental.update import summarise, why_not_updatable
from linserve_core.limits import check_probabilities
from linserve_core.metrics.classification import measure, threshold_counts
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.results import VersionMetrics
from linserve_core.model import Model
from linserve_core.options import refuse_option
from linserve_core.pipeline import run_pipeline
from linserve_core.selection.tuning import check_tunable
from linserve_core.selection.validation import Validation

_LARGE_MAJORITY = 0.7
_SHARE_OF_READING = 0.4
# Past this, a source's memory would grow with its rows.
_MOST_ROWS_OF_SOURCE_HASHED = 1_000_000


@dataclass(frozen=True)
class _Learnt:
    artifact: Artifact
    outcomes: Outcomes
    kept: KeptFiles


def train(upload: Upload[TrainOptions], server: Server) -> Trained:
    given, read = open_upload(upload)
    given, inherited = inherit(given, server)
    if given.promote_by and given.promote != "if_better":
        refuse_option("`promote_by` applies only with `promote` set to 'if_better'.")
    if given.source:
        return _from_source(given, inherited, server)
    data, champion = _typed(
        read(given, [given.target] if given.target else []), given, inherited, server
    )
    del read  # It holds the cells, whose memory fitting needs.
    options = resolve_evaluation(resolve_fit(given, data.dataset.classes))
    dataset, notices = treat_far_values(data.dataset, options)
    if options.sets_rows_aside:
        dataset, of_groups = keep_together(dataset, data.ids)
        notices += of_groups
    validation = plan_validation(dataset, options)
    learnt = _learn(data.layout, notices + data.notices, given, validation, server, 0)

    artifact, encoder = learnt.artifact, learnt.artifact.model.encoder
    promotion: bool | Promotion | None = _as_asked(given)
    if champion is not None:
        hashes = row_hashes(encoder, dataset.features)
        promotion = decide(
            champion, artifact, hashes, dataset.groups, learnt.outcomes, given.promote_by or "auc"
        )
    kept = learnt.kept | dump_hashes(LearntRows.of(encoder, data.dataset), encoder)
    return Trained.of(artifact, promotion, kept)


def stored_points(model: Model, dataset: MemoryDataset) -> bytes | None:
    points = sample_points(model, dataset)
    return points.model_dump_json().encode() if points else None


def plan_validation(dataset: MemoryDataset, options: LearnOptions) -> Validation:
    check_probabilities(len(dataset), len(dataset.labels.classes))
    if options.order_by and not options.sets_rows_aside:
        refuse_option("`order_by` says which rows to set aside, and `folds` of 0 sets none aside.")
    return Validation.plan(dataset, options, options.seed or 0)


def warn_of_majority_positive(rows: Dataset, given: LearnOptions) -> list[Notice]:
    classes, totals = rows.classes, rows.class_totals
    share = totals[-1] / totals.sum()
    if given.positive is not None or len(classes) != 2 or share < _LARGE_MAJORITY:
        return []
    common = quote(classes[1])
    message = f"Precision, recall and F1 describe {common}, which is {share:.0%} of the rows."
    remedy = Remedy(goal="detect the rarer class", option="positive", value=classes[0])
    return [Notice(code="positive_is_majority", message=message).offering(remedy)]


def _as_asked(options: TrainOptions) -> bool | None:
    return None if options.promote is None else bool(options.promote)


def _typed(
    table: Table, options: TrainOptions, inherited: Inherited, server: Server
) -> tuple[TrainingSet, Champion | Promotion | None]:
    data = training_set(table, options, options.decimal, options.classes, inherited)
    if options.promote != "if_better":
        return data, None
    columns = {name: table.columns[name] for name in data.layout.sent_order}
    learnt = replace(table, columns=columns).take(data.row_numbers - 1)
    return data, score_champion(server.version(None, *HASH_FILES), learnt, options.decimal)


def _from_source(given: TrainOptions, inherited: Inherited, server: Server) -> Trained:
    # Imported here so that training on JSON never loads Arrow.
    from linserve.sources.reading import open_source

    def progress(share: float) -> None:
        server.report_progress(_SHARE_OF_READING * share)

    options = resolve_evaluation(given)
    with open_source(options, inherited, server.settings(), progress) as source:
        rows, notices = treat_far_values(source.rows, options)
        validation = Validation.plan(rows, options, options.seed or 0)
        notices += source.notices
        learnt = _learn(source.layout, notices, given, validation, server, _SHARE_OF_READING)
        encoder, kept = learnt.artifact.model.encoder, learnt.kept
        if len(rows) <= _MOST_ROWS_OF_SOURCE_HASHED:
            kept |= dump_hashes(LearntRows.of(encoder, source.rows), encoder)
    return Trained.of(learnt.artifact, _as_asked(given), kept)


def _learn(
    layout: Layout,
    notices: list[Notice],
    given: TrainOptions,
    validation: Validation,
    server: Server,
    share_done: float,
) -> _Learnt:
    rows = validation.dataset
    options = resolve_evaluation(resolve_fit(given, rows.classes))
    check_tunable(rows, options)
    # Starting and finishing each count as much as one fit.
    n_steps, steps = validation.n_folds + 3, count(1)

    def step_done() -> None:
        server.report_progress(share_done + (1 - share_done) * next(steps) / n_steps)

    def fit_fold(dataset: Dataset) -> Model:
        fold = run_pipeline(dataset, options, near=model).model
        step_done()
        return fold

    step_done()
    model = (fit := run_pipeline(rows, options)).model
    step_done()
    trial = validation.run(fit_fold, model)
    metrics = measure(trial.outcomes, model.threshold, validation.notices + trial.notices)
    sample = rows.sample
    warnings = [
        *find_leakage(sample),
        *notices,
        *model.warnings,
        *warn_of_majority_positive(rows, given),
    ]
    artifact = Artifact(
        model=model,
        layout=layout,
        n_rows=len(rows),
        options=_stored_options(options),
        metrics=VersionMetrics(**dict(metrics)),
        profile=profile(model, sample.features, sample.weights),
        threshold_counts=threshold_counts(trial.outcomes),
        warnings=warnings + metrics.warnings,
    )
    kept: KeptFiles = {"points": stored_points(model, sample)}
    if not why_not_updatable(options, model):
        kept["past"] = dump_statistics(summarise(fit, rows, options))
        kept["outcomes"] = dump_evidence(Evidence(trial.outcomes, len(trial.outcomes)))
    return _Learnt(artifact, trial.outcomes, kept)


def _stored_options(options: TrainOptions) -> dict[str, Any]:
    """A list of weights belongs to the rows, which are not kept."""
    of_rows = {"weights"} if isinstance(options.weights, list) else set()
    return options.model_dump(exclude_none=True, exclude=of_rows)
