"""Reading a site's own table as a job's schema types it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from linserve.federation.members import Share
from linserve.federation.messages import Schema, decline
from linserve.logs import log
from linserve.readers.cells import Cells, cells_from_values
from linserve.readers.formats import finish_table
from linserve.readers.numerals import EXCEL_ERRORS, UNITS
from linserve.readers.options import Expected
from linserve.readers.spelling import Vocabulary, match_headers
from linserve.readers.table import find_column, find_columns
from linserve.schema.groups import find_repeating_id, id_columns, read_groups
from linserve.schema.numbers import read_numbers
from linserve.schema.target import Labelled, label_indices, split_labels
from linserve.sources.files import find_files
from linserve.sources.partitions import blaming, plan
from linserve_core.data.grouping import RepeatingId
from linserve_core.errors import LinserveError, quote
from linserve_core.records import Floats, Indices

_FAULTS = {
    "missing_column": "is not in its table",
    "invalid_number": "has a cell that can't be read as a number",
    "ambiguous_number": "has numbers whose decimal mark isn't clear",
}


@dataclass(frozen=True)
class SharedTable:
    """The labelled rows, in the schema's columns alone."""

    numbers: Floats
    codes: Indices
    """As `Schema.dataset` takes them. Each value that the schema lacks has a code below 0."""
    units: Floats
    """Numbers × units: 1 where the column was written so."""
    n_unlabelled: int
    ids: RepeatingId | None


def read_share(root: str | None, share: Share, schema: Schema) -> SharedTable:
    """A fault's details go to this site's log alone, since they may tell of the table."""
    if not root:
        decline("It has no LINSERVE_SOURCE_ROOT to read the share from.")
    try:
        return _read(root, share, schema)
    except LinserveError as error:
        log("A shared table can't be read.", "warning", code=error.code, cause=error.cause)
        if error.code in _FAULTS and (named := match_headers([error.column or ""], schema.types)):
            decline(
                f"The column {quote(*named.values())} {_FAULTS[error.code]}. Its log says more."
            )
        decline(f"Its table can't be read ({error.code}). Its log says why.")


def _read(root: str, share: Share, schema: Schema) -> SharedTable:
    numbers: list[Floats] = []
    codes, id_cells, id_name, n_sent = [], [], None, 0
    units = np.zeros((len(schema.numbers), len(UNITS)))
    strangers: dict[str, dict[str, int]] = {name: {} for name in schema.types}
    for n_rows, labelled in _labelled(root, share, schema):
        n_sent += n_rows
        if labelled is None:
            continue
        table = labelled.table
        headers = find_columns(table, schema.features, "the schema names")
        read = read_numbers(table, [headers[name] for name in schema.numbers], share.decimal, {})
        for index, unit in enumerate(read.units.values()):
            if not np.isnan(read.matrix[:, index]).all():
                units[index, UNITS.index(unit or "")] = 1
        cells = {name: table.column(headers[name]) for name in schema.levels}
        known = {name: _level_indices(own, schema.levels[name]) for name, own in cells.items()}
        cells[schema.target] = labelled.cells
        known[schema.target] = label_indices(labelled, schema.classes)
        codes.append(np.column_stack([_coded(cells[n], known[n], strangers[n]) for n in cells]))
        if not numbers:
            others = [name for name in table.columns if name not in headers.values()]
            id_name = find_repeating_id(table, id_columns(table, others, None))
        if id_name:
            id_cells += table.column(find_column(table, id_name, "held IDs")).listed()
        numbers.append(read.matrix)
    if not numbers:
        raise LinserveError("no_rows", "No row has a label.")
    ids = RepeatingId(id_name, read_groups(cells_from_values(id_cells))) if id_name else None
    matrix = np.concatenate(numbers)
    return SharedTable(
        matrix, np.concatenate(codes, dtype=np.int32), units, n_sent - len(matrix), ids
    )


def _labelled(root: str, share: Share, schema: Schema) -> Iterator[tuple[int, Labelled | None]]:
    """Each table's count of rows, and those of them that have a label."""
    files, _ = find_files(root, share.source)
    for partition in plan(files, share, schema.target, lambda work, items: list(map(work, items))):
        with blaming(partition.file):
            for sent in partition.tables():
                table = finish_table(sent, share.na_values, Expected())
                try:
                    yield len(table), split_labels(table, schema.target, schema.classes)
                except LinserveError as error:
                    if error.code != "no_rows":
                        raise
                    yield len(table), None


def _level_indices(cells: Cells, levels: list[str]) -> Indices:
    """Each row's index among the levels, however it is spelt, or −1."""
    indices, (texts, codes) = {level: index for index, level in enumerate(levels)}, cells.texts()
    known = Vocabulary(indices)
    found = (known.find("" if text.lower() in EXCEL_ERRORS else text) for text in texts)
    return np.array([-1 if level is None else indices[level] for level in found])[codes]


def _coded(cells: Cells, indices: Indices, strangers: dict[str, int]) -> Indices:
    """With a code of its own for each value that has no index. `strangers` remembers them."""
    if indices.min() >= 0:
        return indices
    texts, codes = cells.texts()
    own = np.array([strangers.setdefault(text, -1 - len(strangers)) for text in texts])
    return np.where(indices < 0, own[codes], indices)
