"""Typing a table for scoring. The types come from the model; nothing is inferred again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from linserve.readers.cells import Value
from linserve.readers.limits import check_allowance
from linserve.readers.spelling import Vocabulary, header_key, match_headers
from linserve.readers.table import (
    WORKBOOKS,
    DecimalMark,
    Reading,
    Table,
    find_columns,
    positional_names,
    respelt_headers,
)
from linserve.schema.date_columns import read_days
from linserve.schema.layout import Layout
from linserve.schema.levels import match_category
from linserve.schema.na_values import with_blanks
from linserve.schema.numbers import TrainedColumn, read_numbers, with_truth_as_numbers
from linserve.schema.stray_rows import totals_rows
from linserve.schema.vectors import read_vector
from linserve_core.analysis.expectations import Expectations
from linserve_core.data.columns import BLANK_LEVEL, Category, Features, joined_columns
from linserve_core.errors import LinserveError, Notice, counted, notices_for, quote, quote_some
from linserve_core.features.base import Coded
from linserve_core.features.encoder import Encoder
from linserve_core.records import Indices

_SHORT_TEXT, _FEW_LEVELS, _COPIES_OF_TEXT = 50, 100, 3


@dataclass(slots=True)
class InputRows:
    """A request's rows as a model takes them, and what there is to say about them."""

    features: Features | Coded
    blanks: dict[str, int]
    """For each column that has any, how many of its cells are blank."""
    ids: tuple[str, list[Value]] | None = None
    """The ID column's header and cells."""
    unseen: dict[str, int] | None = None
    """As `blanks`, of levels that training never saw."""
    out_of_range: dict[str, int] | None = None
    """As `blanks`, of numbers far beyond those that it saw."""
    notices: Sequence[Notice] = ()
    reading: Reading | None = None
    gaps: Indices | None = None
    """Where the file had empty lines, which an answer in CSV repeats."""
    logged: dict[str, list[Any]] | None = None
    """None unless the rows are to be logged. Then, the cells to keep besides the features."""
    mended: Sequence[Category] = ()
    """Beside coded rows, the categories that have a level for which no code stands."""
    has_made_ids: bool = False
    """Whether they came with no ID column, and `ids` were made for the log."""
    text_size: int = 0
    """About how many bytes their IDs and long texts take, when written out for each row."""

    def piece(self, some: slice) -> "InputRows":
        """Some of the rows. Only the first piece has the counts of unusual cells."""
        ids = self.ids and (self.ids[0], self.ids[1][some])
        piece = InputRows(features_of(self.features, some), {}, ids)
        if not some.start:
            piece.blanks, piece.unseen, piece.out_of_range = (
                self.blanks,
                self.unseen,
                self.out_of_range,
            )
        piece.logged = self.logged and {name: own[some] for name, own in self.logged.items()}
        piece.mended = [replace(own, codes=own.codes[some]) for own in self.mended]
        piece.text_size = self.text_size * len(piece.features) // len(self.features)
        return piece


@dataclass(slots=True, kw_only=True)
class ScoringSet(InputRows):
    """Rows that were read from a table, and so still have their columns and their levels' names."""

    features: Features
    notices: list[Notice]
    reading: Reading
    headers: dict[str, str]
    """The table's own for each feature column."""


def size_of_cells(cells: Sequence[Any]) -> int:
    """Roughly, in bytes. A vector's numbers count as characters do."""
    return _SHORT_TEXT * len(cells) + sum(
        [len(cell) for cell in cells if type(cell) in (str, list)]
    )


def features_of(features: Features | Coded, some: slice) -> Features | Coded:
    """Some of the rows, without the many levels or long texts that only the others have."""
    if isinstance(features, Coded):
        return features.take(some)

    def of_rows(column: Category) -> Category:
        own = replace(column, codes=column.codes[some])
        is_short = len(own.levels) <= _FEW_LEVELS and max(map(len, own.levels)) <= _SHORT_TEXT
        return own if is_short else joined_columns([[own]])[0]

    categories, texts = (list(map(of_rows, own)) for own in (features.categories, features.texts))
    return replace(features, numbers=features.numbers[some], categories=categories, texts=texts)


class SchemaReader:
    """Reads tables as one model's training table was read."""

    def __init__(self, layout: Layout, encoder: Encoder) -> None:
        self._layout = layout
        self._vector_sizes = encoder.vector_sizes
        self.training_ranges, self._numbers = Expectations(encoder), encoder.numbers
        units = {column.name: column.unit for column in layout.columns}
        self._learnt = {
            n.name: TrainedColumn(layout.reading, units[n.name], math.hypot(n.mean, n.scale))
            for n in encoder.numbers
            if n.element is None and not n.is_date
        }
        by_name = {column.name: column for column in layout.columns}
        self._dates = [by_name[n.name] for n in encoder.numbers if n.is_date]
        self._texts = encoder.texts.columns
        self._flags = [n.name for n in encoder.numbers if n.is_binary]
        self._vocabularies = [(c, Vocabulary(c.indices)) for c in encoder.categories]

    def name_columns(self, table: Table) -> Table:
        """Gives the columns of bare lists the model's names. Any other table has its own."""
        if not table.is_bare:
            return table
        names = self.names_of_bare(len(table.columns))
        return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))

    def names_of_bare(self, width: int) -> list[str]:
        """The names for lists of this width: the features, or all that training was sent."""
        features = self._layout.features
        for names in (features, self._layout.sent_order):
            if len(names) == width:
                return names
        if set(own := positional_names(width)) == {*self._layout.sent_order, self._layout.target}:
            return own
        raise LinserveError(
            "invalid_rows",
            f"Each row has {counted(width, 'value')}, but the model needs "
            f"{len(features)}, in this order: {quote_some(features)}.",
        )

    def input_rows(
        self,
        table: Table,
        decimal: DecimalMark | None = None,
        id_column: str | None = None,
        logged: Sequence[str] | None = None,
    ) -> ScoringSet:
        """`scoring_set` with the rows' IDs, and if they are to be `logged`, those other columns."""
        rows = self.scoring_set(table, decimal)
        table = self.name_columns(table)
        rows.ids = self.ids(table, id_column)
        # Only with no ID to join on must an answer's lines stay level with those that were sent.
        rows.gaps = None if rows.ids else rows.gaps
        if logged is not None:
            found = match_headers(logged, table.columns.keys() - rows.headers.values())
            rows.logged = {name: table.columns[own].listed() for name, own in found.items()}
        # A file may hold a long text once, and an answer or the log repeats it for every row.
        cells = [*(rows.logged or {}).values(), rows.ids[1] if rows.ids else []]
        rows.text_size = sum(map(size_of_cells, cells))
        for own in [*rows.features.categories, *rows.features.texts]:
            if max(lengths := list(map(len, own.levels))) > _SHORT_TEXT:
                rows.text_size += int(np.take(lengths, own.codes).sum())
        check_allowance(_COPIES_OF_TEXT * rows.text_size)
        return rows

    def scoring_set(self, table: Table, decimal: DecimalMark | None) -> ScoringSet:
        """Types a table's feature columns, and warns of cells unlike those of training."""
        table = self.name_columns(table).adding_na_values(self._layout.reading.na_values)
        table = with_blanks(table)
        headers = find_columns(
            table, self._layout.features, "the model needs", may_go_in_order=True
        )
        for header in headers.values():
            if header in table.absences and table.absences[header].any():
                fault = "is absent, and the model needs it. Write null for a blank."
                table.refuse("missing_column", header, int(table.absences[header].argmax()), fault)
        rows = self.read_columns(table, headers, decimal)
        rows.notices[:0] = [*table.notices, *respelt_headers(headers)]
        self.remark_on(rows, rows.features.blank_counts())
        if totals := totals_rows(table, is_known=self.knows_level):
            message = (
                f"The rows from {table.locate(totals[0])} on were scored, but look like totals."
            )
            rows.notices.append(Notice(code="totals_row", message=message))
        return rows

    def read_columns(
        self, table: Table, headers: dict[str, str], decimal: DecimalMark | None
    ) -> ScoringSet:
        """Types any of the features, each under its header. Only levels' blanks are counted."""
        names = [name for name in self._learnt if name in headers]
        learnt = {headers[name]: self._learnt[name] for name in names}
        table = with_truth_as_numbers(table, [headers[n] for n in self._flags if n in headers])
        numbers = read_numbers(table, list(learnt), decimal, learnt)
        vectors = {
            name: read_vector(table, headers[name], size)
            for name, size in self._vector_sizes.items()
            if name in headers
        }
        try:
            dates = {
                own.name: read_days(table, headers[own.name], own)
                for own in self._dates
                if own.name in headers
            }
        except LinserveError as error:
            raise replace(error, remedies=()) from None  # Only training takes `day_first`.
        texts = [
            Category(name, *table.column(headers[name]).texts())
            for name in self._texts
            if name in headers
        ]
        features = Features.of_columns(names, numbers.matrix, dates, vectors, texts)
        notices, blanks, unseen, categories = [], {}, {}, []
        for encoding, known in self._vocabularies:
            if (name := encoding.name) not in headers:
                continue
            category, found, n_unseen = match_category(
                encoding,
                table.column(headers[name]),
                known,
                may_hide_zeros=table.reading.format in WORKBOOKS,
            )
            categories.append(category)
            notices += found
            if n_unseen:
                unseen[name] = n_unseen
            if BLANK_LEVEL in category.levels:
                is_blank = np.array([level == BLANK_LEVEL for level in category.levels])
                blanks[name] = int(np.count_nonzero(is_blank[category.codes]))
        return ScoringSet(
            features=replace(features, categories=categories),
            blanks=blanks,
            unseen=unseen,
            notices=notices,
            reading=table.reading.model_copy(update={"decimal": numbers.decimal}),
            gaps=table.gaps,
            headers=headers,
        )

    def remark_on(self, rows: InputRows, blank_numbers: dict[str, int]) -> None:
        """Counts the blanks and the numbers out of range, and warns of those unlike training's."""
        rows.blanks = blank_numbers | rows.blanks
        rows.out_of_range = self.training_ranges.out_of_range(rows.features.numbers)
        of_blanks = self._of_blanks(rows.blanks, len(rows.features))
        rows.notices = [*rows.notices, *of_blanks, *self._of_ranges(rows.out_of_range)]

    def knows_level(self, header: str, text: str) -> bool:
        """Whether this text is one of the model's levels of that column."""
        return any(
            header_key(encoding.name) == header_key(header) and known.find(text) is not None
            for encoding, known in self._vocabularies
        )

    def ids(self, table: Table, stated: str | None) -> tuple[str, list[Value]] | None:
        """The ID column's header and cells. The model's own may be absent; a stated one may not."""
        if stated is not None:
            found = find_columns(table, [stated], "`id_column` names")
        else:
            own = self._layout.id_column
            found = match_headers([] if own is None else [own], table.columns)
        for header in found.values():
            return header, table.column(header).listed()
        return None

    def _of_blanks(self, blanks: dict[str, int], n_rows: int) -> list[Notice]:
        def message(name: str) -> str:
            usual = self.training_ranges.blank_shares[name]
            return (
                f"{quote(name)} is blank in {blanks[name]:,} of {counted(n_rows, 'row')}, and in "
                f"training {f'in only {100 * usual:.2g}%' if usual else 'never'}. Check that it is "
                "still being filled in, since a blank scores about as an average value."
            )

        return notices_for("blank_values", self.training_ranges.too_blank(blanks, n_rows), message)

    def _of_ranges(self, counts: dict[str, int]) -> list[Notice]:
        def message(name: str) -> str:
            number = next(number for number in self._numbers if number.name == name)
            low, high = number.ends
            learnt = f"{low:.10g} to {high:.10g}" if number.range else f"about {number.mean:.3g}"
            return (
                f"In {counted(counts[name], 'row')}, {quote(name)} is far beyond its training "
                f"values of {learnt}, and was {'capped' if number.capped else 'scored as it is'}. "
                "Check its unit, or if it is a code for a blank, send a blank."
            )

        return notices_for("out_of_range", list(counts), message)
