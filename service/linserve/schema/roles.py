"""What each column of a training table is used for, and how the user is told of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from linserve.schema.layout import Column, ColumnType, Epoch, Layout
from linserve.schema.numbers import Numbers
from linserve.schema.target import Labelled
from linserve_core.errors import AS_NUMBERS, Notice, Remedy, notices_for, quote

_MOST_SUBHEADINGS = 1_000


@dataclass(frozen=True)
class Role:
    """A column's type, with the reason for it where that may surprise."""

    type: ColumnType
    reason: str | None = None
    id_rank: int = 0
    """Above 0 if the column could be echoed beside the scores; the highest is."""
    size: int | None = None
    """How many elements a vector has."""
    day_first: bool | None = None
    epoch: Epoch | None = None
    """With `day_first`, how dates are written."""
    could_be: ColumnType | None = field(default=None, compare=False)
    """For a column that was left out, the type that `flexible` would give it."""
    remedies: Sequence[Remedy] = field(default=(), compare=False)
    """For a column that was left out, the way to learn from it, if that would work."""


NUMBER, CATEGORY = Role("number"), Role("category")
DATE, TEXT = Role("date"), Role("text")
EMPTY = Role("ignored", "It is empty.")
NESTED = Role(
    "ignored", "It holds objects, bytes, or lists that are not all numbers of one length."
)
ROW_NUMBER = Role("ignored", "It is a row number.", id_rank=2)
ID = Role("ignored", "It is an ID.", id_rank=4)


@dataclass(frozen=True)
class ColumnRoles:
    """The role of every column but the target."""

    all: dict[str, Role]
    inferred: dict[str, Role]
    """Those that no option stated."""
    id_column: str | None

    def with_inferred(self, found: dict[str, Role]) -> "ColumnRoles":
        """With some roles replaced, and another ID column if that was one of them."""
        id_column = self.id_column
        if id_column is None or id_column in found:
            id_column = next((name for name, role in found.items() if role.id_rank), None)
        return ColumnRoles(self.all | found, self.inferred | found, id_column)

    def names_of(self, type: ColumnType) -> list[str]:
        """The columns of one type, in order."""
        return [name for name, role in self.all.items() if role.type == type]

    def columns(self, units: Mapping[str, str | None]) -> list[Column]:
        """The roles as a version stores and shows them."""
        return [
            Column(
                name=name,
                type=role.type,
                reason=role.reason,
                unit=units.get(name),
                day_first=role.day_first,
                epoch=role.epoch,
            )
            for name, role in self.all.items()
        ]

    def layout(self, labelled: Labelled, numbers: Numbers) -> Layout:
        """What a model must remember of the table that these roles were given to."""
        return Layout(
            columns=self.columns(numbers.units),
            sent_order=list(labelled.table.columns),
            target=labelled.target,
            id_column=self.id_column,
            reading=labelled.table.reading.model_copy(update={"decimal": numbers.decimal}),
            subheadings=list(labelled.table.subheadings[:_MOST_SUBHEADINGS]),
        )

    @property
    def notices(self) -> list[Notice]:
        """Warnings of the inferred roles that the user may want to override."""
        inferred = self.inferred
        left_out = notices_for(
            "ignored_column",
            [name for name, role in inferred.items() if role.type == "ignored"],
            lambda name: f"{quote(name)} was left out. {inferred[name].reason}",
        )
        offers = [n.offering(*inferred[n.column].remedies) if n.column else n for n in left_out]
        return offers + notices_for(
            "codes_as_category",
            [name for name, role in inferred.items() if role.type == "category" and role.reason],
            lambda name: f"{quote(name)} was learnt as a category. {inferred[name].reason}",
            AS_NUMBERS,
        )
