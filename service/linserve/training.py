"""From an upload to an artifact. It touches no database, so it can run in a process of its own."""

from dataclasses import replace
from itertools import count
from typing import Any

from linserve.promotion import Rival, decide, size_up
from linserve.registry.artifact import Artifact
from linserve.registry.entries import Promotion
from linserve.registry.trained import Server, Trained
from linserve.requests import LearnOptions, TrainOptions, Upload, read_upload
from linserve.tables.columns.learning import TrainingSet, training_set
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import Notice, quote
from linserve_core.evaluation.drift import profile
from linserve_core.evaluation.leakage import find_leakage
from linserve_core.evaluation.metrics import measure, threshold_counts
from linserve_core.evaluation.points import sample_points
from linserve_core.evaluation.row_hashes import as_stored, row_hashes
from linserve_core.evaluation.validation import Validation
from linserve_core.fitting import check_tunable, run_pipeline
from linserve_core.limits import check_probabilities
from linserve_core.options import refuse_option
from linserve_core.sample import Sample

_LARGE_MAJORITY = 0.7


def train(upload: Upload[TrainOptions], server: Server) -> Trained:
    given, data, rival = _read(upload, server)
    sample = data.sample
    options = resolve_evaluation(resolve_fit(given, sample.labels.classes))
    validation = plan_validation(sample, options)
    check_tunable(sample, options)
    # Reading the rows and finishing each count as much as one fit.
    n_steps, steps = len(validation.splits or ()) + 3, count(1)

    def step_done() -> None:
        server.report_progress(next(steps) / n_steps)

    step_done()
    model = run_pipeline(sample, options)
    step_done()
    trial = validation.run(options, model, after_each_fold=step_done)
    metrics = measure(trial.outcomes, model.threshold, validation.notices + trial.notices)

    warnings = [*find_leakage(sample), *data.notices, *model.warnings]
    artifact = Artifact(
        model=model,
        layout=data.layout,
        n_rows=len(sample),
        options=_stored_options(options),
        metrics=metrics,
        profile=profile(model, sample.features, sample.weights),
        threshold_counts=threshold_counts(trial.outcomes),
        warnings=warnings + doubt_positive(sample, given) + metrics.warnings,
    )
    hashes, points = row_hashes(model.encoder, sample.features), sample_points(model, sample)
    promotion: bool | Promotion = given.promote is not False
    if rival is not None:
        promotion = decide(
            rival, artifact, hashes, sample.groups, trial.outcomes, given.promote_by or "auc"
        )
    return Trained.of(
        artifact,
        promotion,
        row_hashes=as_stored(hashes),
        points=points.model_dump_json().encode() if points else None,
    )


def plan_validation(sample: Sample, options: LearnOptions) -> Validation:
    check_probabilities(len(sample), len(sample.labels.classes))
    if options.order_by and options.folds == 0 and not options.tuned:
        refuse_option("`order_by` says which rows to set aside, and `folds` of 0 sets none aside.")
    return Validation.plan(sample, options, options.seed or 0)


def doubt_positive(sample: Sample, given: LearnOptions) -> list[Notice]:
    classes, totals = sample.labels.classes, sample.class_totals
    share = totals[-1] / totals.sum()
    if given.positive is not None or len(classes) != 2 or share < _LARGE_MAJORITY:
        return []
    rare, common = map(quote, classes)
    message = (
        f"Precision, recall and F1 describe {common}, which is {share:.0%} of the rows. If {rare} "
        "is the class to detect, name it as `positive`."
    )
    return [Notice(code="positive_is_majority", message=message)]


def _read(
    upload: Upload[TrainOptions], server: Server
) -> tuple[TrainOptions, TrainingSet, Rival | Promotion | None]:
    """Apart from `train` so that the cells are freed before fitting starts."""
    options, table = read_upload(upload, lambda o: [o.target] if o.target else [])
    if options.promote_by and options.promote != "if_better":
        refuse_option("`promote_by` applies only with `promote` set to 'if_better'.")
    data = training_set(table, options, options.decimal)
    if options.promote != "if_better":
        return options, data, None
    columns = {name: table.columns[name] for name in data.layout.sent_order}
    learnt = replace(table, columns=columns).take(data.row_numbers - 1)
    return options, data, size_up(server.live_version(), learnt, options.decimal)


def _stored_options(options: TrainOptions) -> dict[str, Any]:
    """A list of weights belongs to the rows, which are not kept."""
    of_rows = {"weights"} if isinstance(options.weights, list) else set()
    return options.model_dump(exclude_none=True, exclude=of_rows)
