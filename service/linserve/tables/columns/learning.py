"""Typing a training table: what the user said first, then what the columns look like."""

from dataclasses import dataclass

import numpy as np

from linserve.tables.cells import NestedCells
from linserve.tables.columns import roles
from linserve.tables.columns.groups import read_groups
from linserve.tables.columns.headers import is_named_as_id, may_be_id
from linserve.tables.columns.layout import Column, Layout
from linserve.tables.columns.levels import learn_category
from linserve.tables.columns.numbers import read_numbers
from linserve.tables.columns.overrides import Overrides
from linserve.tables.columns.roles import Role
from linserve.tables.columns.target import learn_labels, split_labels
from linserve.tables.columns.times import read_times
from linserve.tables.columns.weights import weigh
from linserve.tables.options import ColumnOptions
from linserve.tables.table import DecimalMark, Table
from linserve_core.errors import LinserveError, Notice, counted, notices_for, quote
from linserve_core.features.columns import Features
from linserve_core.options import refuse_option
from linserve_core.records import Indices
from linserve_core.sample import Sample


@dataclass(frozen=True)
class TrainingSet:
    sample: Sample
    row_numbers: Indices
    """Of the rows that were kept, among those sent."""
    layout: Layout
    notices: list[Notice]


def training_set(sent: Table, options: ColumnOptions, decimal: DecimalMark | None) -> TrainingSet:
    labelled = split_labels(sent, options.target)
    overrides = Overrides(sent, options, labelled.target)
    about_rows = overrides.about_rows
    labelled, weights = weigh(labelled, options.weights, len(sent), decimal)
    labels, label_notices = learn_labels(labelled, verbatim=overrides.is_verbatim(labelled.target))

    table = labelled.table
    groups = read_groups(table, about_rows["group_by"]) if "group_by" in about_rows else None
    times = None
    if "order_by" in about_rows:
        times = read_times(table, about_rows["order_by"], options.day_first, decimal)
    elif options.day_first is not None:
        refuse_option("`day_first` applies only to the dates of `order_by`.")
    stated = {name: overrides.role(table, name) for name in table.columns}
    inferred = {name: roles.infer_role(table, name) for name, role in stated.items() if not role}
    if len(table) < len(sent):
        # Leaving rows out puts gaps in a row number.
        numbers_as_sent = [n for n, role in inferred.items() if role == roles.NUMBER]
        inferred |= {
            n: roles.ROW_NUMBER for n in numbers_as_sent if roles.is_row_number(n, sent.column(n))
        }
    inferred |= _rescued(table, stated, inferred)
    all_roles = {n: stated[n] or inferred[n] for n in [*overrides.features, *table.columns]}
    if all(role.type == "ignored" for role in all_roles.values()):
        reasons = " ".join(f"{quote(n)}: {role.reason}" for n, role in list(all_roles.items())[:5])
        raise LinserveError(
            "no_features",
            f"No column is left to learn from. {reasons} Add columns, or name some in `features`.",
        )

    number_names = [name for name, role in all_roles.items() if role.type == "number"]
    numbers = read_numbers(table, number_names, decimal, learnt={})
    notices = [*table.notices, *label_notices, *_role_notices(inferred)]
    blanks = dict(zip(number_names, np.isnan(numbers.matrix).sum(axis=0).tolist(), strict=True))
    notices += notices_for(
        "blank_values",
        [name for name in number_names if blanks[name]],
        lambda name: (
            f"{quote(name)} is blank in {counted(blanks[name], 'row')}. A blank takes the "
            "training mean, plus a coefficient for being blank."
        ),
    )
    categories = []
    for name in (name for name, role in all_roles.items() if role.type == "category"):
        category, merges = learn_category(
            name, table.column(name), verbatim=overrides.is_verbatim(name)
        )
        categories.append(category)
        notices += merges

    layout = Layout(
        columns=[
            Column(name=n, type=role.type, reason=role.reason, unit=numbers.units.get(n))
            for n, role in all_roles.items()
        ],
        sent_order=list(table.columns),
        target=labelled.target,
        id_column=overrides.id_column or _likeliest_id(table, all_roles),
        reading=table.reading.model_copy(update={"decimal": numbers.decimal}),
    )
    features = Features(number_names, numbers.matrix, categories)
    return TrainingSet(
        Sample(features, labels, weights, groups, times), table.row_numbers, layout, notices
    )


def _rescued(
    table: Table, stated: dict[str, Role | None], inferred: dict[str, Role]
) -> dict[str, Role]:
    """A table's only feature is kept whatever it looks like, as x = 1, 2, 3, … would not be."""
    doubted = [
        n
        for n, role in inferred.items()
        if role.type == "ignored" and role not in (roles.EMPTY, roles.NESTED)
    ]
    if len(table.columns) > 1:
        doubted = [name for name in doubted if not may_be_id(name)]
    if len(doubted) != 1:
        return {}
    kept = (n for n, role in stated.items() if (role or inferred[n]).type != "ignored")
    if any(len(table.column(name).distinct()[0]) > 1 for name in kept):
        return {}
    return {doubted[0]: roles.forced_role(table.column(doubted[0]))}


def _likeliest_id(table: Table, all_roles: dict[str, Role]) -> str | None:
    """Also among the columns that the user left out, where the name says that one is an ID."""
    ranks = {
        name: role.id_rank or is_named_as_id(name) * roles.ID.id_rank
        for name, role in all_roles.items()
        if role.type == "ignored"
        and not isinstance(table.columns[name], NestedCells)
        and name not in table.repeated_names
    }
    best = max(ranks, key=ranks.__getitem__, default=None)
    return best if best and ranks[best] else None


def _role_notices(inferred: dict[str, Role]) -> list[Notice]:
    return notices_for(
        "ignored_column",
        [name for name, role in inferred.items() if role.type == "ignored"],
        lambda name: (
            f"{quote(name)} was left out. {inferred[name].reason} To learn from it anyway, list "
            "it in `numeric`, `categorical` or `features`."
        ),
    ) + notices_for(
        "codes_as_category",
        [name for name, role in inferred.items() if role.type == "category" and role.reason],
        lambda name: (
            f"{quote(name)} was learnt as a category. {inferred[name].reason} If it holds "
            "quantities, list it in `numeric`."
        ),
    )
