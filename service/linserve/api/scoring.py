"""The work behind the routes that take rows. It may run in another process, so needs no FastAPI."""

from collections.abc import Callable

from linserve.api.answers import Answer
from linserve.api.score_answers import reasons_answer, scores_answer
from linserve.readers.limits import BYTES_PER_OBJECT, check_allowance
from linserve.registry.store import Stored
from linserve.requests import ExplainOptions, ScoreOptions, TransformOptions, Upload
from linserve.use_cases.predict import Explainer, read_if_plain, read_rows
from linserve.use_cases.predictor import Predictor
from linserve_core.limits import MAX_CONTRIBUTIONS, check_limit
from linserve_core.records import Record


def predict(
    predictor: Predictor,
    stored: Stored,
    upload: Upload[ScoreOptions],
    key: str | None,
    as_csv: bool,
    may_be_plain: bool,
) -> Answer:
    options, rows = upload.options, read_if_plain(stored, upload) if may_be_plain else None
    if rows is None:
        options, rows = read_rows(stored, upload)
    n_listed = len(rows.features) * min(options.top or 0, len(stored.artifact.model.classes))
    check_limit(n_listed, MAX_CONTRIBUTIONS, "classes to list (rows × `top`)", "Send fewer rows.")
    check_allowance(n_listed * BYTES_PER_OBJECT)
    scores = predictor.predict(stored, rows, options.threshold)
    return scores_answer(key, stored, scores, as_csv, options.top)


def explain(
    predictor: Predictor, stored: Stored, upload: Upload[ExplainOptions], as_csv: bool
) -> Answer:
    return reasons_answer(stored, Explainer.of(predictor, stored, upload), as_csv)


def transform(
    predictor: Predictor, stored: Stored, upload: Upload[TransformOptions], as_csv: bool
) -> Answer:
    _, rows = read_rows(stored, upload)
    return scores_answer("projections", stored, predictor.transform(stored, rows), as_csv)


def record(_: Predictor, use_case: Callable[..., Record], *arguments: object) -> Answer:
    """For a use case that predicts nothing for its caller, and gives a record."""
    return Answer.of(use_case(*arguments))
