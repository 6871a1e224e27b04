"""How far posted rows have moved from a version's training rows."""

from linserve.readers.limits import check_scores
from linserve.readers.table import Reading
from linserve.registry.store import Stored
from linserve.requests import DriftOptions, Upload, read_upload
from linserve.schema.weights import weigh_table
from linserve_core.analysis.drift import ColumnShift, ScoreShift, column_shifts, score_shift
from linserve_core.errors import LinserveError, Notice, counted
from linserve_core.records import Record

_FEWEST_ROWS = 100


class Drift(Record):
    """How far the posted rows have moved from the training rows."""

    model: str
    """The model's name."""
    version: int
    """The version whose training rows they were set against."""
    n_rows: int
    """How many rows were posted."""
    score: ScoreShift
    """The drift of the model's output."""
    columns: list[ColumnShift]
    """Each feature column's drift, the largest first."""
    warnings: list[Notice]
    """What was unusual about the rows."""
    input: Reading
    """How the posted rows were read."""


def drift(stored: Stored, upload: Upload[DriftOptions]) -> Drift:
    """Sets the posted rows' columns and scores against the version's profile of its own."""
    artifact, model = stored.artifact, stored.artifact.model
    if artifact.profile is None:
        detail = "This version was imported without the `profile` that drift needs. Train it again."
        raise LinserveError("damaged_artifact", detail)
    options, table = read_upload(upload, artifact.layout.expected)
    check_scores(len(table), len(model.classes))
    table, weights = weigh_table(table, options.weights, len(table), options.decimal)
    rows = artifact.reader.scoring_set(table, options.decimal)
    message = f"With only {counted(len(table), 'row')}, much drift can't be told from chance."
    too_few = [Notice(code="few_examples", message=message)] if len(table) < _FEWEST_ROWS else []
    return Drift(
        model=stored.identity.model,
        version=stored.identity.version,
        n_rows=len(table),
        score=score_shift(model, artifact.profile, rows.features, weights),
        columns=column_shifts(model, artifact.profile, rows.features, weights),
        warnings=rows.notices + too_few,
        input=rows.reading,
    )
