"""Which rows belong together: by `group_by`, or by an ID that repeats."""

from collections.abc import Iterable

import numpy as np

from linserve.readers.cells import Cells, factorize
from linserve.readers.spelling import plain_level, tidy
from linserve.readers.table import Table
from linserve.schema.column_typing.identifiers import are_ids, are_text_ids
from linserve.schema.column_typing.names import is_named_as_person, is_named_as_person_id
from linserve.schema.column_typing.personal import are_emails
from linserve.schema.column_typing.profile import ColumnProfile
from linserve_core.records import Indices

# A column is first judged as if it had this many values, all different, whatever its own counts.
_MANY = 1_000


def read_groups(cells: Cells) -> Indices:
    """Each row's group, as a number. A blank row is a group of its own."""
    keys, codes = group_keys(cells)
    distinct, groups = factorize(keys)
    return np.where(cells.blanks(), len(distinct) + np.arange(len(codes)), groups[codes])


def group_keys(cells: Cells) -> tuple[list[str], Indices]:
    """The key of each distinct value, and the codes.

    Spellings merge freely: to join two groups is harmless, but to split one is a leak.
    """
    texts, codes = cells.texts()
    return [plain_level(tidy(t)).casefold().replace(" ", "").lstrip("0") for t in texts], codes


def group_by_cells(table: Table, name: str) -> Cells:
    """The column of `group_by`, in which a blank is refused."""
    fault = "is blank, and `group_by` needs every row's group. Fill it in, or remove the row."
    table.refuse_any("invalid_group", name, table.column(name).blanks(), fault)
    return table.column(name)


def id_columns(table: Table, left_out: Iterable[str], stated: str | None) -> dict[str, str]:
    """The columns left out that may be IDs, a person's first, each with the name to judge it by."""
    found = {}
    for name in filter(table.is_readable, left_out):
        texts = ColumnProfile(table, name).row_sample
        is_id = name == stated or are_text_ids(name, texts, _MANY, _MANY)
        if texts and (is_id or are_emails(texts)):
            found[name] = name if are_ids(name, _MANY, _MANY) else "id"
    of_people = filter(lambda name: is_named_as_person_id(name) or is_named_as_person(name), found)
    return {name: found[name] for name in [*of_people, *found]}


def find_repeating_id(table: Table, ids: dict[str, str]) -> str | None:
    """The first of the `id_columns` in which IDs repeat, so that folds should keep them whole."""
    for name, judged_as in ids.items():
        cells = table.column(name)
        filled = cells.distinct()[1][~cells.blanks()]
        n_distinct = int(np.count_nonzero(np.bincount(filled)))
        if 1 < n_distinct < len(filled) and are_ids(judged_as, n_distinct, len(filled)):
            return name
    return None
