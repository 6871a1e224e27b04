"""The bodies that exist only on the wire."""

from typing import Literal

from pydantic import Field

from linserve.readers.table import Reading
from linserve.registry.entries import DamagedEntry, Entry, Release
from linserve.registry.job_records import JobSummary
from linserve.requests import VersionNumber
from linserve.use_cases.describe import Version
from linserve.use_cases.effects import WordEffect
from linserve_core.errors import Notice
from linserve_core.records import Label, Record

Cell = float | str | bool | None


class RowsBody(Record):
    rows: list[dict[str, Cell | list[float]] | list[Cell | list[float]]] = Field(min_length=1)
    """An object for each row, or a list for each row. Null is a blank, and a list of numbers is a
    vector."""
    columns: list[str] | None = None
    """With rows that are lists, the name of each column. Without names, training calls them `x0`,
    `x1`, …, and scoring takes them in the order of the model's feature columns."""


class LabelledRowsBody(RowsBody):
    labels: list[Label | None] | None = None
    """A label for each row, in place of `target`: all strings, all integers or all booleans."""


class ScoringAnswer(Record):
    model: str
    """The model's name."""
    version: int
    """The version that answered."""
    ids: list[Cell] | None = None
    """The ID column's cells, as sent. While the model's log is on, a row without one gets a new ID.
    Otherwise it is present only when the rows have that column."""
    id_column: str | None = None
    """For a file, or with the log on: the header of the IDs' column, or null if they are new."""
    gaps: list[int] | None = None
    """For a file with empty rows and no ID column, where they stood among its rows, from 0."""
    warnings: list[Notice]
    """What was unusual about the rows, such as `unseen_category`."""
    input: Reading | None = None
    """How the file was read. Present only for files."""


class Likely(Record):
    """One of a row's likeliest classes."""

    label: Label = Field(alias="class")
    """The class."""
    probability: float
    """Its probability."""


class Predictions(ScoringAnswer):
    """A prediction for each row, in the order sent."""

    predictions: list[Label]
    """Each row's predicted class."""
    top: list[list[Likely]] | None = None
    """With `top`, each row's likeliest classes, in order."""


class Probabilities(Predictions):
    """A prediction and the probabilities for each row, in the order sent."""

    classes: list[Label]
    """The model's classes, sorted."""
    probabilities: list[list[float]]
    """For each row, each class's probability, in the order of `classes`."""


class Projections(ScoringAnswer):
    """Each row's position along LDA's discriminants, in the order sent."""

    projections: list[list[float]]
    """For each row, a number per discriminant. The training rows' centre is 0."""


class Contribution(Record):
    """One column's part in a row's score."""

    column: str
    """The column, or a pair such as `age × sex`."""
    value: float | str | list[float | str | None] | None
    """Its cell as it was read, or a pair's two. Null for a blank, and for a vector."""
    contribution: float
    """How far its value moves the score from the average training row's."""
    words: list[WordEffect] | None = None
    """For text, up to ten of its words, with how far each moves the score from an empty text's."""


class Explanation(Record):
    """Why one row scored as it did."""

    prediction: Label
    """The row's predicted class."""
    label: Label = Field(alias="class")
    """The class whose score is explained."""
    probability: float
    """That class's probability, after any calibration."""
    score: float
    """The baseline plus the contributions. With two classes it is the log-odds, before any
    calibration."""
    baseline: float
    """The score of the average training row."""
    contributions: list[Contribution]
    """One for each feature column and pair, the largest first whatever its sign."""


class Explanations(ScoringAnswer):
    """The reasons for each row's score, in the order sent."""

    explanations: list[Explanation]
    """One for each row."""


class Models(Record):
    """Every model."""

    models: list[Entry | DamagedEntry]
    """Each model's live version, or its latest if none is live, by name."""


class Versions(Record):
    """Every version of one model."""

    versions: list[Entry | DamagedEntry]
    """The versions, oldest first."""


class LiveChoice(Record):
    version: VersionNumber
    """The version to make live."""


class RollbackChoice(Record):
    version: VersionNumber | None = None
    """The version that you mean to return to. If it is live already nothing changes, so the call
    is safe to repeat."""


class History(Record):
    """What went live, and when."""

    history: list[Release]
    """The oldest first. The last is live now."""
    previous: int | None
    """The version that a rollback would make live; null if there is none."""


class Job(JobSummary):
    """A training, and what came of it."""

    result: Version | None
    """The new version, as training would have answered; null until it has succeeded."""


class Jobs(Record):
    """The latest trainings."""

    jobs: list[JobSummary]
    """Up to 100, those most recently active first."""


class LogState(Record):
    """A model's prediction log, which is on."""

    model: str
    """The model's name."""
    days: float
    """How long each prediction is kept."""
    columns: list[str]
    """The columns that are kept, where they are sent."""


class LoggedRows(Record):
    """The logged predictions, as a body to train on."""

    columns: list[str]
    """The ID, the inputs, any `details`, and last the target."""
    rows: list[list[Cell | list[float]]]
    """One for each prediction. The target is null until its outcome has been sent."""


class Status(Record):
    """The service is up."""

    status: Literal["ok"] = "ok"
    """Always `ok`."""
