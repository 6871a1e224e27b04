"""IDs for the logged rows that came without one."""

import secrets
from itertools import count

from linserve.readers.cells import LARGEST_EXACT_INTEGER
from linserve.schema.apply import InputRows

# The name of the column, for a model that has no ID column of its own.
ID_COLUMN = "id"

# It starts with a letter, so that no spreadsheet takes it for a number.
_PROCESS = f"p{secrets.token_hex(8)}"
_requests = count()


def mark_for_log(rows: InputRows, id_column: str | None) -> None:
    """Has the rows logged, each under its own ID or else a new one."""
    rows.logged = rows.logged or {}
    start = f"{_PROCESS}-{next(_requests)}-"
    if rows.ids is None:
        rows.ids = id_column or ID_COLUMN, [f"{start}{row}" for row in range(len(rows.features))]
        rows.has_made_ids = True
        return
    ids = rows.ids[1]
    for row, id in enumerate(ids):
        # A float so large has lost digits, and may now be another row's.
        is_rounded = type(id) is float and not abs(id) < LARGEST_EXACT_INTEGER
        if id is None or is_rounded or (type(id) is str and not id.strip()):
            ids[row] = f"{start}{row}"
