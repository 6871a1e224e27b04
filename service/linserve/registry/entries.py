"""What the registry tells about a version without opening its artifact."""

from linserve_core.evaluation.report import Headline
from linserve_core.options import Kind
from linserve_core.records import Label, Record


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
    n_rows: int
    """How many rows it was fitted on."""
    classes: list[Label]
    """The classes, sorted."""
    metrics: Headline
    """The main metrics, as measured at training."""


class Entry(Summary, Identity):
    """A version in brief."""


class DamagedEntry(Identity):
    """A version whose summary can't be read."""

    error: str = "This version's summary is damaged."
    """What is wrong."""
