"""From an upload to an artifact. It touches no database, so it can run in a process of its own."""

from dataclasses import replace
from itertools import count
from typing import Any

from linserve.readers.options import Expected
from linserve.readers.synonyms import TRUTH_VALUES
from linserve.readers.table import Table
from linserve.registry.artifact import Artifact
from linserve.registry.entries import Promotion
from linserve.registry.hashes_file import HASH_FILES, dump_hashes
from linserve.registry.outcomes_file import dump_evidence
from linserve.registry.statistics_file import dump_statistics
from linserve.registry.trained import KeptFiles, Server, Trained
from linserve.requests import LearnOptions, TrainOptions, Upload, open_upload
from linserve.schema.infer import TrainingSet, training_set, with_own_headers
from linserve.schema.segments import segmented
from linserve.use_cases.like import inherit
from linserve.use_cases.promote import Champion, decide, score_champion
from linserve_core.analysis.drift import private_profile, profile
from linserve_core.analysis.importance import importance
from linserve_core.analysis.leakage import find_leakage
from linserve_core.analysis.likelihood_ratio import column_tests
from linserve_core.analysis.missed_effects import suggest_flexible
from linserve_core.analysis.points import sample_points
from linserve_core.analysis.row_hashes import LearntRows
from linserve_core.data.dataset import Dataset
from linserve_core.data.grouping import keep_together
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import label_text
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import LinserveError, Notice, Remedy, quote
from linserve_core.features.far_values import treat_far_values
from linserve_core.incremental.evidence import Evidence
from linserve_core.incremental.update import summarise, why_not_updatable
from linserve_core.limits import check_probabilities
from linserve_core.metrics.classification import measure, threshold_counts
from linserve_core.metrics.results import VersionMetrics
from linserve_core.model import Model
from linserve_core.options import refuse_option
from linserve_core.pipeline import run_pipeline
from linserve_core.selection.named_columns import check_references
from linserve_core.selection.tuning import check_tunable
from linserve_core.selection.validation import Validation

_LARGE_MAJORITY = 0.7
_SHARE_OF_READING = 0.4
# Past this, a source's memory would grow with its rows.
_MOST_ROWS_OF_SOURCE_HASHED = 1_000_000


def train(upload: Upload[TrainOptions], server: Server) -> Trained:
    """Reads and types the rows, wherever they come from, and makes a version of them."""
    given, read = open_upload(upload)
    given, inherited = inherit(given, server)
    if given.promote_by and given.promote != "if_better":
        refuse_option("`promote_by` applies only with `promote` set to 'if_better'.")
    if given.federated:
        from linserve.federation.coordinator import open_federation, settled

        given = settled(given, server.settings())
        with open_federation(given, server.settings()) as federated:
            return _learn(federated, None, given, server)
    if given.sites or given.column_types:
        refuse_option(f"`{'sites' if given.sites else 'schema'}` applies only with `federated`.")
    if given.source:
        # Imported here so that training on JSON never loads Arrow.
        from linserve.sources.reading import open_source

        def progress(share: float) -> None:
            server.report_progress(_SHARE_OF_READING * share)

        with open_source(resolve_evaluation(given), inherited, server.settings(), progress) as data:
            return _learn(data, None, given, server)
    table = read(given, Expected.with_target(given.target))
    posted = training_set(table, given, given.decimal, given.classes, inherited)
    champion = _champion(table, posted, given, server) if given.promote == "if_better" else None
    del read, table  # They hold the cells, whose memory fitting needs.
    return _learn(posted, champion, given, server)


def stored_points(model: Model, *samples: MemoryDataset) -> bytes | None:
    points = sample_points(model, *samples)
    return points.model_dump_json().encode() if points else None


def plan_validation(dataset: Dataset, options: LearnOptions) -> Validation:
    """Chooses the rows to judge by. A source's are sampled, so only others can be too many."""
    check_probabilities(len(dataset.in_memory or ()), len(dataset.classes))
    if options.order_by and not options.sets_rows_aside:
        refuse_option("`order_by` says which rows to set aside, and `folds` of 0 sets none aside.")
    return Validation.plan(dataset, options, options.seed or 0)


def warn_of_majority_positive(rows: Dataset, given: LearnOptions) -> list[Notice]:
    classes, totals = rows.classes, rows.class_totals
    share = totals[-1] / totals.sum()
    # Of yes and no, or 1 and 0, the yes is meant. Between other words, the alphabet chose.
    is_meant = all(label_text(label).lower() in TRUTH_VALUES for label in classes)
    is_fine = share < (_LARGE_MAJORITY if is_meant else 0.5)
    if given.positive is not None or len(classes) != 2 or is_fine:
        return []
    common = quote(classes[1])
    message = f"Precision, recall and F1 describe {common}, which is {share:.0%} of the rows."
    remedy = Remedy(goal="detect the other class", option="positive", value=classes[0])
    return [Notice(code="positive_is_majority", message=message).offering(remedy)]


def _champion(
    table: Table, data: TrainingSet[MemoryDataset], options: TrainOptions, server: Server
) -> Champion | Promotion:
    assert data.row_numbers is not None
    columns = {name: table.columns[name] for name in data.layout.sent_order}
    learnt = replace(table, columns=columns).take(data.row_numbers - 1)
    return score_champion(server.version(None, *HASH_FILES), learnt, data.layout, options.decimal)


def _learn(
    data: TrainingSet[Any],
    champion: Champion | Promotion | None,
    given: TrainOptions,
    server: Server,
) -> Trained:
    options = resolve_evaluation(
        resolve_fit(with_own_headers(given, data.layout), data.dataset.classes)
    )
    rows, notices = treat_far_values(data.dataset, options)
    # The groups of rows that lie elsewhere were settled as they were read.
    if (options.sets_rows_aside or options.flexible) and rows.in_memory:
        rows, of_groups = keep_together(rows, data.ids)
        notices += of_groups if options.sets_rows_aside else []
    validation = plan_validation(rows, options)
    check_tunable(rows, options)
    check_references(rows, options)
    share_done = _SHARE_OF_READING if given.source else 0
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
    if model.encoder.width == 1:
        cause = "No word or run of letters comes in three rows of the text. Add rows, or columns."
        raise LinserveError("no_features", cause)
    step_done()
    trial = validation.run(fit_fold, model)
    metrics = measure(trial.outcomes, model.threshold, validation.notices + trial.notices)
    metrics = segmented(metrics, trial.outcomes, is_stored=True)
    sample = None if rows.is_private else rows.sample
    warnings = [
        *(find_leakage(sample) if sample else ()),
        *notices,
        *data.notices,
        *model.warnings,
        *warn_of_majority_positive(rows, given),
        *(suggest_flexible(model, sample, options) if sample else ()),
    ]
    artifact = Artifact(
        model=model,
        layout=data.layout,
        n_rows=len(rows),
        options=_stored_options(options),
        metrics=VersionMetrics(**dict(metrics)),
        profile=profile(model, sample.features, sample.weights)
        if sample
        else private_profile(model, rows, trial.outcomes),
        threshold_counts=threshold_counts(trial.outcomes),
        importance=importance(model, rows),
        tests=column_tests(fit),
        warnings=warnings + metrics.warnings,
    )
    kept: KeptFiles = {}
    if is_updatable := not why_not_updatable(options, model):
        kept["past"] = dump_statistics(summarise(fit, rows, options))
    if sample and is_updatable:
        kept["outcomes"] = dump_evidence(Evidence(trial.outcomes, len(trial.outcomes)))
    if sample:
        kept["points"] = stored_points(model, *validation.samples())
        if rows.in_memory or len(rows) <= _MOST_ROWS_OF_SOURCE_HASHED:
            kept |= dump_hashes(LearntRows.of(model.encoder, data.dataset), model.encoder)
    if champion is None:
        return Trained.of(artifact, None if given.promote is None else bool(given.promote), kept)
    verdict = decide(champion, artifact, rows, trial.outcomes, given.promote_by or "auc")
    return Trained.of(artifact, verdict, kept)


def _stored_options(options: TrainOptions) -> dict[str, Any]:
    """A list of weights belongs to the rows, which are not kept."""
    of_rows = {"weights"} if isinstance(options.weights, list) else set()
    return options.model_dump(exclude_none=True, exclude=of_rows)
