"""The quick way from JSON to a model's terms: the plain columns of the rows, all at once.

It has no rules of its own. A few columns that need mending go to the `SchemaReader`, and at any
other doubt it gives None, and all the rows go that way. So it can only differ by taking too much
for plain, and a property test holds it to that.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import orjson

from linserve.readers.cells import LARGEST_EXACT_INTEGER, Value, cells_from_values
from linserve.readers.json_rows import check_json_size
from linserve.readers.limits import MAX_CELL_LENGTH, MAX_COLUMNS, MAX_ROWS
from linserve.readers.spelling import match_headers
from linserve.readers.table import Reading, column_name, numbered_table
from linserve.schema.apply import InputRows, SchemaReader, size_of_cells
from linserve.schema.date_columns import iso_days
from linserve.schema.layout import Layout
from linserve.schema.na_values import na_numbers, with_blanks
from linserve_core.data.columns import BLANK_LEVEL
from linserve_core.data.labels import label_text
from linserve_core.features.base import Coded
from linserve_core.features.encoder import Encoder
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats

try:
    import simdjson
except ImportError:  # It has no wheel for Python 3.14.
    simdjson = None  # type: ignore[assignment]

# From here on it pays to make no Python object for each number.
_BYTES_FOR_BULK = 4_000
_LARGEST_KEPT = 2**20
_HEADERS_REMEMBERED = 16
_LONGEST_ID = 100
# Past this, mending would hold up the event loop, and would save little.
_MOST_CELLS_MENDED, _CELLS_PER_COLUMN = 600, 10
_NUMBER_TYPES: set[type] = {float, int, NoneType}
_LEVEL_TYPES: set[type] = {str, int, bool, NoneType}
_JSON = Reading(format="json")

Picker = Callable[[Any], Sequence[Any]]


class _PerThread(threading.local):
    """A parser keeps its buffers, and to ask for them anew takes a good part of its time."""

    def __init__(self) -> None:
        self.parser = simdjson and simdjson.Parser()


_per_thread = _PerThread()


@dataclass(frozen=True)
class _Plan:
    """Where each thing stands in a row."""

    where: dict[str, Any]
    """Each column's key or index."""
    numbers: Picker
    dates: Picker
    levels: Picker
    texts: Picker
    id: tuple[str, Picker] | None
    keys: Picker
    """Fails on a record that lacks any of the first one's keys."""
    logged: dict[str, Any]
    """The key or the index of each further column to log."""


class PlainReader:
    """Reads one model's plain rows straight into arrays."""

    def __init__(self, layout: Layout, encoder: Encoder, reader: SchemaReader) -> None:
        self._layout, self._encoder, self._reader = layout, encoder, reader
        self._number_names = [number.name for number in encoder.numbers]
        self._dates, self._texts = (
            [n.name for n in encoder.numbers if n.is_date],
            encoder.texts.columns,
        )
        self._number_indices = {name: index for index, name in enumerate(self._number_names)}
        self._category_names = [category.name for category in encoder.categories]
        self._na_numbers = na_numbers(layout.reading.na_values)
        # Not the pooled levels, whose names a code would lose.
        self._indices = [
            {level: own.indices[level] for level in own.levels} for own in encoder.categories
        ]
        # Whether a bare number beside percentages is plausible takes judgement.
        self._is_usable = all(column.unit != "%" for column in layout.columns)
        self._is_usable &= not encoder.vector_sizes
        self._is_usable &= not (layout.reading.na_values and (self._dates or self._texts))
        self.is_matrix = (
            self._is_usable and self._number_names == layout.features and not self._dates
        )
        self.is_matrix &= not match_headers([layout.id_column or ""], layout.features)
        self._plan = lru_cache(_HEADERS_REMEMBERED)(self._make_plan)

    def read(self, body: bytes, logged: tuple[str, ...] = ()) -> InputRows | None:
        """The rows of a JSON body, with any `logged` columns, or None unless they are plain."""
        check_json_size(body)
        try:
            is_bulk = simdjson and self.is_matrix and len(body) > _BYTES_FOR_BULK
            if is_bulk and (rows := self._in_bulk(body)):
                return rows
            may_be_long = len(body) > MAX_CELL_LENGTH and body.count(b'"') > 2
            return (
                self._by_rows(orjson.loads(body), may_be_long, logged) if self._is_usable else None
            )
        except (ValueError, TypeError, LookupError):
            return None

    def from_matrix(self, numbers: Floats) -> InputRows | None:
        """The rows of a matrix in the order of the feature columns, or None unless plain."""
        if not self.is_matrix or numbers.shape[1] != len(self._number_names):
            return None
        return self._checked(InputRows(Coded(numbers, np.empty((len(numbers), 0), np.intp)), {}))

    def _in_bulk(self, body: bytes) -> InputRows | None:
        parser = _per_thread.parser if len(body) <= _LARGEST_KEPT else simdjson.Parser()
        try:
            document: Any = parser.parse(body)
            rows, width = document["rows"], len(self._number_names)
            # The buffer flattens whatever nesting there is, so the shape is checked apart.
            n_lists = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
            if len(document) != 1 or n_lists != len(rows) + 1 or set(map(len, rows)) != {width}:
                return None
            numbers = np.frombuffer(rows.as_buffer(of_type="d")).reshape(len(rows), width)
        except (ValueError, TypeError, LookupError, RuntimeError, AttributeError):
            return None
        return self.from_matrix(numbers)

    def _by_rows(
        self, document: Any, may_be_long: bool, logged: tuple[str, ...]
    ) -> InputRows | None:
        document = {"rows": document} if type(document) is list else document
        rows = document["rows"]
        columns, shape = document.get("columns"), type(rows[0])
        if type(rows) is not list or len(document) != 1 + (columns is not None):
            return None
        if shape is dict and columns is None:
            plan = self._plan(tuple(rows[0]), True, logged)
        elif shape is list and columns is None:
            plan = self._plan(None, False, ())
        elif shape is list and type(columns) is list:
            plan = self._plan(tuple(columns), False, logged)
        else:
            return None
        if plan is None or (may_be_long and _has_long_cell(rows)):
            return None
        cells: list[Any] = []
        width = len(plan.where)
        for row in rows:
            if type(row) is not shape or len(row) != width:
                return None
            if shape is dict and row is not rows[0]:
                plan.keys(row)
            cells += plan.numbers(row)
            if self._dates:
                cells += map(_as_days, plan.dates(row))
        doubtful = _take_doubtful(cells, _NUMBER_TYPES, self._number_names)
        numbers = np.fromiter(cells, np.float64, len(cells)).reshape(len(rows), -1)
        blanks: dict[str, int] = {}
        ids = plan.id and (plan.id[0], [_as_id(plan.id[1](row)[0]) for row in rows])
        coded = Coded(numbers, self._levels(rows, plan, blanks, doubtful))
        if self._texts:
            coded.texts = list(zip(*map(plan.texts, rows), strict=True))
            if {type(text) for column in coded.texts for text in column} != {str}:
                return None
        read = InputRows(coded, blanks, ids)
        if doubtful:
            if len(doubtful) * (len(rows) + _CELLS_PER_COLUMN) > _MOST_CELLS_MENDED:
                return None
            self._mend(
                read, coded, {name: [row[plan.where[name]] for row in rows] for name in doubtful}
            )
        if plan.logged or self._texts or read.mended:
            others = {name: [row[key] for row in rows] for name, key in plan.logged.items()}
            texts = [*coded.texts, *others.values(), *(own.levels for own in read.mended)]
            read.logged, read.text_size = others or None, sum(map(size_of_cells, texts))
        return self._checked(read)

    def _levels(
        self, rows: list[Any], plan: _Plan, blanks: dict[str, int], doubtful: set[str]
    ) -> Any:
        """Adds to `doubtful` each category with a level not spelt just as the model knows it."""
        if not (names := self._category_names):
            return np.empty((len(rows), 0), np.intp)
        cells = list(chain.from_iterable(map(plan.levels, rows)))
        if set(map(type, cells)) != {str}:
            doubtful |= _take_doubtful(cells, _LEVEL_TYPES, names)
            cells = [BLANK_LEVEL if cell is None else label_text(cell) for cell in cells]
        indices = list(map(dict.get, self._indices * len(rows), cells))
        if None in indices:
            doubtful |= _take_doubtful(indices, {int}, names, 0)
        if BLANK_LEVEL in cells:
            for index, name in enumerate(names):
                if name not in doubtful and (
                    count := cells[index :: len(names)].count(BLANK_LEVEL)
                ):
                    blanks[name] = count
        return np.fromiter(indices, np.intp, len(indices)).reshape(len(rows), -1)

    def _mend(self, rows: InputRows, coded: Coded, columns: dict[str, list[Any]]) -> None:
        """Reads these columns by the ordinary rules, into their places among the others."""
        cells = list(map(cells_from_values, columns.values()))
        table = numbered_table(list(columns), cells, len(coded), _JSON)
        table = with_blanks(table.adding_na_values(self._layout.reading.na_values))
        read = self._reader.read_columns(table, {name: name for name in columns}, None)
        for name, values in zip(read.features.number_names, read.features.numbers.T, strict=True):
            coded.numbers[:, self._number_indices[name]] = values
        for own in read.features.categories:
            index = self._category_names.index(own.name)
            coded.levels[:, index] = self._encoder.categories[index].lookup(own)[own.codes]
        if blanks := read.blanks and rows.blanks | read.blanks:
            rows.blanks = {name: blanks[name] for name in self._category_names if name in blanks}
        rows.mended, rows.unseen = read.features.categories, read.unseen
        rows.notices, rows.reading = read.notices, read.reading

    def _checked(self, rows: InputRows) -> InputRows | None:
        numbers = rows.features.numbers
        if len(numbers) > MAX_ROWS:
            return None
        if self._na_numbers and np.isin(numbers, self._na_numbers).any():
            return None
        if rows.blanks or not self._reader.training_ranges.are_all_in_range(numbers):
            if (np.abs(numbers) > MAX_MAGNITUDE).any():
                return None
            counts = np.isnan(numbers).sum(axis=0)
            blanks = {self._number_names[p]: int(counts[p]) for p in np.flatnonzero(counts)}
            self._reader.remark_on(rows, blanks)
        return rows

    def _make_plan(
        self, headers: tuple[str, ...] | None, by_key: bool, logged: tuple[str, ...]
    ) -> _Plan | None:
        headers = tuple(self._layout.features) if headers is None else headers
        if len(headers) > MAX_COLUMNS or not all(type(header) is str for header in headers):
            return None
        names = [column_name(header, index) for index, header in enumerate(headers)]
        where = dict(zip(names, headers if by_key else range(len(names)), strict=True))
        if len(where) < len(names) or not where.keys() >= set(self._layout.features):
            return None

        def picker(columns: Sequence[str]) -> Picker:
            keys = [where[name] for name in columns]
            if len(keys) > 1:
                return itemgetter(*keys)
            return (lambda row: (row[keys[0]],)) if keys else lambda _: ()

        own_id = self._layout.id_column
        found = match_headers([] if own_id is None else [own_id], names)
        return _Plan(
            where=where,
            numbers=picker([name for name in self._number_names if name not in self._dates]),
            dates=picker(self._dates),
            texts=picker(self._texts),
            levels=picker([category.name for category in self._encoder.categories]),
            id=next(((name, picker([name])) for name in found.values()), None),
            keys=picker(names),
            logged={name: where[own] for name, own in match_headers(logged, names).items()},
        )


def _take_doubtful(
    cells: list[Any], plain_types: set[type], names: list[str], stand_in: object = None
) -> set[str]:
    """Replaces each cell of another type, and names its column. The cells come row after row."""
    if plain_types.issuperset(map(type, cells)):
        return set()
    places = [place for place, cell in enumerate(cells) if type(cell) not in plain_types]
    for place in places:
        cells[place] = stand_in
    return {names[place % len(names)] for place in places}


def _has_long_cell(rows: list[Any]) -> bool:
    cells = chain.from_iterable(row.values() if type(row) is dict else row for row in rows)
    return any(len(cell) > MAX_CELL_LENGTH for cell in cells if type(cell) is str)


def _as_days(cell: Any) -> float | str:
    """Or some text, unless it is in ISO 8601."""
    return "" if type(cell) is not str or math.isnan(days := iso_days(cell)) else days


def _as_id(cell: Any) -> Value:
    if type(cell) is str and len(cell) <= _LONGEST_ID:
        return cell
    if type(cell) is int and abs(cell) < LARGEST_EXACT_INTEGER:
        return cell
    raise TypeError
