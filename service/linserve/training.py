"""From an upload to an artifact. It touches no database, so it can run in a process of its own."""

from typing import Any

from linserve.registry.artifact import Artifact, dump_artifact
from linserve.requests import TrainOptions, Upload, read_upload
from linserve.tables.columns.learning import TrainingSet, training_set
from linserve_core.defaults import resolve_evaluation, resolve_fit
from linserve_core.errors import Notice, quote
from linserve_core.evaluation.leakage import find_leakage
from linserve_core.evaluation.metrics import measure, threshold_counts
from linserve_core.evaluation.validation import Validation
from linserve_core.fitting import check_tunable, run_pipeline
from linserve_core.limits import check_probabilities
from linserve_core.sample import Sample

_LARGE_MAJORITY = 0.7


def train(upload: Upload[TrainOptions]) -> bytes:
    given, data = _read(upload)
    sample = data.sample
    options = resolve_evaluation(resolve_fit(given, sample.labels.classes))
    validation = plan_validation(sample, options)
    check_tunable(sample, options)
    model = run_pipeline(sample, options)
    trial = validation.run(options, model)
    metrics = measure(trial.outcomes, model.threshold, validation.notices + trial.notices)

    warnings = [*find_leakage(sample), *data.notices, *model.warnings]
    artifact = Artifact(
        model=model,
        layout=data.layout,
        n_rows=len(sample),
        options=_as_stored(options),
        metrics=metrics,
        threshold_counts=threshold_counts(trial.outcomes),
        warnings=warnings + doubt_positive(sample, given) + metrics.warnings,
    )
    return dump_artifact(artifact)


def plan_validation(sample: Sample, options: TrainOptions) -> Validation:
    check_probabilities(len(sample), len(sample.labels.classes))
    return Validation.plan(sample, options, options.seed or 0)


def doubt_positive(sample: Sample, given: TrainOptions) -> list[Notice]:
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


def _read(upload: Upload[TrainOptions]) -> tuple[TrainOptions, TrainingSet]:
    """Apart from `train` so that the cells are freed before fitting starts."""
    options, table = read_upload(upload, lambda o: [o.target] if o.target else [])
    return options, training_set(table, options, options.decimal)


def _as_stored(options: TrainOptions) -> dict[str, Any]:
    """A list of weights belongs to the rows, which are not kept."""
    of_rows = {"weights"} if isinstance(options.weights, list) else set()
    return options.model_dump(exclude_none=True, exclude=of_rows)
