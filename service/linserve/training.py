"""From an upload to an artifact. It touches no database, so it can run in a process of its own."""

from linserve.registry.artifact import Artifact, dump_artifact
from linserve.requests import TrainOptions, Upload, read_upload
from linserve.tables.columns.learning import TrainingSet, training_set
from linserve_core.errors import Notice, quote
from linserve_core.evaluation.validation import validate
from linserve_core.fitting import run_pipeline
from linserve_core.labels import Labels
from linserve_core.limits import check_probabilities

_LARGE_MAJORITY = 0.7


def train(upload: Upload[TrainOptions]) -> bytes:
    given, data = _read(upload)
    features, labels = data.features, data.labels
    check_probabilities(len(labels), len(labels.classes))
    options = given.resolved(labels.classes).resolved_split()
    model = run_pipeline(features, labels, options)
    metrics = validate(model, features, labels, options, options)

    warnings = [*data.notices, *model.warnings]
    if given.positive is None:
        warnings += _doubt_positive(labels)
    warnings += metrics.warnings
    artifact = Artifact(
        model=model,
        layout=data.layout,
        n_rows=len(labels),
        options=options.model_dump(exclude_none=True),
        metrics=metrics,
        warnings=warnings,
    )
    return dump_artifact(artifact)


def _read(upload: Upload[TrainOptions]) -> tuple[TrainOptions, TrainingSet]:
    """Apart from `train` so that the cells are freed before fitting starts."""
    options, table = read_upload(upload, lambda o: [o.target] if o.target else [])
    return options, training_set(table, options, options.decimal)


def _doubt_positive(labels: Labels) -> list[Notice]:
    share = labels.counts[-1] / len(labels)
    if len(labels.classes) != 2 or share < _LARGE_MAJORITY:
        return []
    rare, common = map(quote, labels.classes)
    message = (
        f"Precision, recall and F1 describe {common}, which is {share:.0%} of the rows. If {rare} "
        "is the class to detect, name it as `positive`."
    )
    return [Notice(code="positive_is_majority", message=message)]
