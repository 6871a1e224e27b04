"""Which rows belong together: by `group_by`, or by an ID that repeats."""

import numpy as np

from linserve.tables.cells import Cells, NestedCells, value_text
from linserve.tables.columns.choosing import Chosen
from linserve.tables.columns.headers import is_named_as_person, is_named_as_person_id
from linserve.tables.columns.personal import are_emails
from linserve.tables.columns.roles import are_text_ids, some_texts
from linserve.tables.spelling import plain_level, tidy
from linserve.tables.table import Table
from linserve_core.records import Indices

_MANY = 1_000


def read_groups(cells: Cells) -> Indices:
    """A blank row is a group of its own."""
    keys, codes = group_keys(cells)
    places: dict[str, int] = {}
    groups = np.array([places.setdefault(key, len(places)) for key in keys])[codes]
    return np.where(cells.blanks(), len(places) + np.arange(len(codes)), groups)


def group_keys(cells: Cells) -> tuple[list[str], Indices]:
    """Spellings merge freely: to join two groups is harmless, but to split one is a leak."""
    values, codes = cells.distinct()
    texts = (plain_level(tidy(value_text(value))) for value in values)
    return [text.casefold().replace(" ", "").lstrip("0") for text in texts], codes


def group_by_cells(table: Table, name: str) -> Cells:
    cells = table.column(name)
    if (blanks := cells.blanks()).any():
        fault = "is blank, and `group_by` needs every row's group. Fill it in, or remove the row."
        table.refuse("invalid_group", name, int(blanks.argmax()), fault)
    return cells


def find_repeating_id(table: Table, chosen: Chosen, stated_id: str | None) -> str | None:
    """Among the columns that are left out. A person's comes before an order's or a product's."""
    repeating = [
        name
        for name, role in chosen.all.items()
        if role.type == "ignored"
        and not isinstance(table.columns[name], NestedCells)
        and name not in table.repeated_names
        and _is_repeating_id(name, table.columns[name], is_stated=name == stated_id)
    ]
    of_people = (n for n in repeating if is_named_as_person_id(n) or is_named_as_person(n))
    return next(of_people, repeating[0]) if repeating else None


def _is_repeating_id(name: str, cells: Cells, *, is_stated: bool) -> bool:
    texts = some_texts(cells)
    name = "id" if is_stated or (texts and are_emails(texts)) else name
    if not (texts and are_text_ids(name, texts, _MANY, _MANY)):
        return False
    filled = cells.distinct()[1][~cells.blanks()]
    n_distinct = int(np.count_nonzero(np.bincount(filled)))
    return 1 < n_distinct < len(filled) and are_text_ids(name, texts, n_distinct, len(filled))
