"""A source's first rows, from which its columns are typed as those of posted rows are."""

from collections.abc import Generator
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import islice

import numpy as np

from linserve.readers.cells import cells_from_values
from linserve.readers.formats import finish_table
from linserve.readers.options import Expected
from linserve.readers.spelling import header_key, match_headers
from linserve.readers.table import Table, numbered_table
from linserve.requests import TrainOptions
from linserve.schema.column_typing.overrides import Inherited, Overrides
from linserve.schema.column_typing.router import assign_roles
from linserve.schema.groups import find_repeating_id, id_columns
from linserve.schema.na_values import with_blanks
from linserve.schema.numbers import read_numbers
from linserve.schema.target import split_labels
from linserve.sources.files import SourceFile
from linserve.sources.folds import FoldAssigner
from linserve.sources.partitions import Partition, blaming
from linserve.sources.pieces import Recipe, with_labels
from linserve.sources.recheck import provisional_roles
from linserve_core.errors import LinserveError

_ENOUGH_ROWS, _ENOUGH_CELLS, _MOST_ROWS = 10_000, 500_000, 100_000


def type_first_rows(
    partitions: list[Partition], options: TrainOptions, inherited: Inherited
) -> Recipe:
    """Infers the columns' roles from the first rows, as the recipe for reading all the rest."""
    found = _first_tables(partitions, options)
    first, file = found[0]
    table = _joined([own for own, _ in found]) if found[1:] else first
    segment_by = inherited.present(options.segment_by or [], table)
    options = options.model_copy(update={"segment_by": segment_by})
    with nullcontext() if found[1:] else blaming(file):
        labelled = split_labels(table, options.target, options.classes)
        overrides = Overrides(table, options, labelled.target, inherited)
        roles = assign_roles(table, labelled.table, overrides)
    # The decimal mark is the first file's, since the others may be in another dialect.
    with blaming(file):
        numbers = read_numbers(
            with_blanks(first), roles.names_of("number"), options.decimal, learnt={}
        )
    left_out = roles.names_of("ignored") if options.may_infer_groups else []
    ids = id_columns(labelled.table, left_out, overrides.id_column)
    assigner = FoldAssigner(options, _repeating_id(ids, labelled.table, partitions[len(found) :]))
    provisional = provisional_roles(labelled.table, roles.inferred)
    layout = roles.layout(labelled, numbers)
    return Recipe(options, len(table), roles, provisional, layout, overrides.verbatim, assigner)


def _repeating_id(ids: dict[str, str], first: Table, later: list[Partition]) -> str | None:
    """A few later partitions are looked at too, since each month's file may list everyone once."""
    if (name := find_repeating_id(first, ids)) or not (ids and later):
        return name
    tables = [replace(first, columns={name: first.columns[name] for name in ids})]
    for index in sorted({0, len(later) // 2, len(later) - 1}):
        with blaming(later[index].file):
            tables += islice(later[index].tables(set(map(header_key, ids))), 1)
    return find_repeating_id(_joined(tables), ids)


def _first_tables(
    partitions: list[Partition], options: TrainOptions
) -> list[tuple[Table, SourceFile]]:
    found: list[tuple[Table, SourceFile]] = []
    n_rows, enough = 0, _ENOUGH_ROWS
    with closing(_labelled_tables(partitions, options)) as tables:
        for table, file in tables:
            if not found:
                width = sum(cells.width for cells in table.columns.values())
                enough = min(enough, _ENOUGH_CELLS // width + 1)
            room = enough - n_rows if found else _MOST_ROWS
            found.append((table.take(np.arange(room)) if len(table) > room else table, file))
            if (n_rows := n_rows + len(table)) >= enough:
                break
    if not found:
        raise LinserveError("no_rows", "The source has no row with a label. Check the target.")
    return found


def _labelled_tables(
    partitions: list[Partition], options: TrainOptions
) -> Generator[tuple[Table, SourceFile], None, None]:
    for partition in partitions:
        with blaming(partition.file):
            for sent in partition.tables():
                table = finish_table(sent, options.na_values, Expected())
                if found := with_labels(table, options):
                    # Without the totals and repeated headers, which a join would hide.
                    kept = table.positions_of(found[0].table)
                    yield table if len(kept) == len(table) else table.take(kept), partition.file


def _joined(tables: list[Table]) -> Table:
    """Under the first one's headers. A file that lacks a column is refused when it is typed."""
    names = list(tables[0].columns)
    values: dict[str, list[object]] = {name: [] for name in names}
    for table in tables:
        own = match_headers(names, table.columns)
        for name, cells in values.items():
            cells += table.columns[own[name]].listed() if name in own else [None] * len(table)
    columns = list(map(cells_from_values, values.values()))
    joined = numbered_table(names, columns, sum(map(len, tables)), tables[0].reading)
    return replace(joined, categories=tables[0].categories)
