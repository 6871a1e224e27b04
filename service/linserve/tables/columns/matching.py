"""Typing a table for scoring. The types come from the model; nothing is inferred again."""

from dataclasses import dataclass, replace

import numpy as np

from linserve.tables.cells import Value
from linserve.tables.columns.layout import Layout
from linserve.tables.columns.levels import match_category
from linserve.tables.columns.lookup import find_columns, respelt_headers
from linserve.tables.columns.numbers import read_numbers
from linserve.tables.columns.totals import ends_with_totals
from linserve.tables.spelling import Vocabulary, match_headers
from linserve.tables.table import DecimalMark, Reading, Table
from linserve_core.errors import LinserveError, Notice, counted, notices_for, quote, quote_some
from linserve_core.features.columns import Features
from linserve_core.features.encoder import Encoder


@dataclass(frozen=True)
class ScoringSet:
    features: Features
    reading: Reading
    notices: list[Notice]


class Matcher:
    """Reads tables as one model's training table was read."""

    def __init__(self, layout: Layout, encoder: Encoder) -> None:
        self._layout = layout
        self._numbers = encoder.numbers
        self._vocabularies = {c.name: Vocabulary(c.places) for c in encoder.categories}

    def name_columns(self, table: Table) -> Table:
        """Bare lists hold the feature columns, or every column that training was sent."""
        if not table.is_bare:
            return table
        features = self._layout.features
        for names in (features, self._layout.sent_order):
            if len(names) == len(table.columns):
                return replace(table, columns=dict(zip(names, table.columns.values(), strict=True)))
        raise LinserveError(
            "invalid_rows",
            f"Each row has {counted(len(table.columns), 'value')}, but the model needs "
            f"{len(features)}, in this order: {quote_some(features)}.",
        )

    def scoring_set(self, table: Table, decimal: DecimalMark | None) -> ScoringSet:
        headers = find_columns(table, self._layout.features, "the model needs")
        for header in headers.values():
            if header in table.first_absences:
                fault = "is absent, and the model needs it. Write null for a blank."
                table.refuse("missing_column", header, table.first_absences[header], fault)

        names = [number.name for number in self._numbers]
        numbers, decimal = read_numbers(
            table, [headers[name] for name in names], decimal, self._layout.reading
        )
        notices = [*table.notices, *respelt_headers(headers)]
        blank = np.isnan(numbers).sum(axis=0)
        notices += notices_for(
            "blank_values",
            [n.name for n, b in zip(self._numbers, blank, strict=True) if b and not n.has_blanks],
            lambda name: (
                f"{quote(name)} has blanks, which training never saw. They take the training mean."
            ),
        )
        categories = []
        for name, known in self._vocabularies.items():
            category, found = match_category(name, table.column(headers[name]), known)
            categories.append(category)
            notices += found
        reading = table.reading.model_copy(update={"decimal": decimal})
        if ends_with_totals(table):
            message = (
                f"The last row, {table.place(len(table) - 1)}, was scored but looks like totals."
            )
            notices.append(Notice(code="totals_row", message=message))
        return ScoringSet(Features(names, numbers, categories), reading, notices)

    def ids(self, table: Table, stated: str | None) -> tuple[str, list[Value]] | None:
        """The ID column's header and cells. The model's own may be absent; a stated one may not."""
        if stated is not None:
            found = find_columns(table, [stated], "`id_column` names")
        else:
            own = self._layout.id_column
            found = match_headers([] if own is None else [own], table.columns)
        for header in found.values():
            values, codes = table.column(header).distinct()
            return header, [values[code] for code in codes.tolist()]
        return None
