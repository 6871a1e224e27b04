"""Columns that share a name, as a join or a survey leaves them."""

from dataclasses import replace

from linserve.readers.options import Expected
from linserve.readers.spelling import header_key
from linserve.readers.table import Table
from linserve_core.errors import notices_for, quote


def settle_namesakes(table: Table, expected: Expected) -> Table:
    """Identical ones are one column, and others are told apart by their order.

    A model must have had both to tell them apart, and then it gets both, however alike they are.
    """
    if not table.namesakes:
        return table
    known = set(map(header_key, [*expected.names, *expected.other_names]))
    new = {name: sent for name, sent in table.namesakes.items() if header_key(name) not in known}
    twins = {
        n for n, sent in new.items() if table.columns[n].listed() == table.columns[sent].listed()
    }
    others = [name for name in new if name not in twins]
    table = replace(table, columns={n: own for n, own in table.columns.items() if n not in twins})
    if expected.reading:
        return replace(table, repeated_names={new[name] for name in others})
    notices = notices_for(
        "shared_name",
        others,
        lambda name: (
            f"Another column is also named {quote(new[name])}. It is read as {quote(name)}."
        ),
    )
    return replace(table, repeated_names=set(), notices=table.notices + notices)
