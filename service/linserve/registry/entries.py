"""What the registry tells about a version without opening its artifact."""

from typing import Literal

from linserve_core.errors import Notice
from linserve_core.metrics.results import Difference, Headline, Intervals
from linserve_core.options import Criterion, Kind
from linserve_core.records import OPTIONAL_LIST, Label, Record

Action = Literal["train", "promote", "rollback"]


class Identity(Record):
    model: str
    """The model's name."""
    version: int
    """The version's number, from 1. A number is never used twice for one name."""
    live: bool
    """Whether this version answers when no `version` is given."""
    created_at: str
    """When it was stored, in ISO 8601 and UTC."""


class Summary(Record):
    kind: Kind
    """The kind of classifier."""
    target: str | None
    """The column that it predicts; null if the labels were sent apart from the rows."""
    n_rows: int
    """How many rows it was fitted on."""
    classes: list[Label]
    """The classes, sorted."""
    parent: int | None
    """The version that it is an update of; null if it is none."""
    metrics: Headline
    """The main metrics, as measured at training."""
    intervals: Intervals
    """How sure they are."""


class Promotion(Record):
    """Why a version went live or didn't, where that was not simply as asked, or broke callers."""

    promoted: bool
    """Whether this version went live when it was stored."""
    reason: str
    """Why, in a sentence."""
    against: int | None = None
    """The version that was live then; null if none was."""
    n_rows: int | None = None
    """How many rows the two were compared on; null if they couldn't be, fairly."""
    criterion: Criterion | None = None
    """The figure that was compared."""
    figure: float | None = None
    """This version's figure on those rows."""
    live_figure: float | None = None
    """That of the version that was live."""
    difference: Difference | None = None
    """The first less the second."""
    breaks: list[Notice] = OPTIONAL_LIST
    """What callers of the version that it replaced would notice, if anything."""


class Entry(Summary, Identity):
    """A version in brief."""

    promotion: Promotion | None
    """Why it went live or didn't, where that was not simply as asked, or broke callers."""


class DamagedEntry(Identity):
    """A version whose summary can't be read."""

    error: str = "This version's summary is damaged."
    """What is wrong."""


class Release(Record):
    """A version going live."""

    version: int
    """The version that went live. It may have been deleted since."""
    action: Action
    """What made it live: its training, `PUT …/live`, or a rollback."""
    at: str
    """When, in ISO 8601 and UTC."""


class Log(Record):
    """The settings of a model's prediction log."""

    id: int
    """Drawn afresh each time that it is turned on, so that no erased row can come back."""
    days: float
    columns: list[str]
    """Those that are kept if they are sent, besides the features of the version that answers."""
    asked: list[str]
    """Those of them that the user listed."""

    @classmethod
    def parsed(cls, text: str | None) -> "Log | None":
        return cls.model_validate_json(text) if text else None
