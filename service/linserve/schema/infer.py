"""Typing a training table: from its cells and the options to a dataset and its layout."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from linserve.readers.spelling import match_headers
from linserve.readers.table import DecimalMark, Table
from linserve.schema.column_typing.overrides import Inherited, Overrides, TypingOptions
from linserve.schema.column_typing.router import assign_roles
from linserve.schema.date_columns import read_days
from linserve.schema.groups import find_repeating_id, group_by_cells, id_columns, read_groups
from linserve.schema.layout import Layout
from linserve.schema.levels import learn_category, level_order
from linserve.schema.numbers import Numbers, read_numbers
from linserve.schema.roles import ColumnRoles
from linserve.schema.segments import segment_cells
from linserve.schema.target import keep_classes, learn_labels, split_labels
from linserve.schema.times import read_times
from linserve.schema.vectors import read_vector
from linserve.schema.weights import weigh
from linserve_core.data.columns import Category, Features
from linserve_core.data.dataset import AnyDataset
from linserve_core.data.grouping import RepeatingId
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import Notice, counted, notices_for, quote
from linserve_core.records import Indices, Label

Options = TypeVar("Options", bound=TypingOptions)


@dataclass(frozen=True)
class TrainingSet(Generic[AnyDataset]):
    """Rows that were posted or read from a source, typed and ready to fit."""

    dataset: AnyDataset
    layout: Layout
    notices: list[Notice]
    ids: RepeatingId | None = None
    row_numbers: Indices | None = None
    """Of the posted rows that were kept, among those sent."""


def training_set(
    sent: Table,
    options: TypingOptions,
    decimal: DecimalMark | None,
    classes: list[Label] | None,
    inherited: Inherited,
) -> TrainingSet[MemoryDataset]:
    """Types posted rows. Those not to be learnt from are left out first, so as to sway no role."""
    labelled = split_labels(sent, inherited.target(options, sent), classes)
    overrides = Overrides(sent, options, labelled.target, inherited)
    about_rows = overrides.about_rows
    labelled, weights = weigh(labelled, options.weights, len(sent), decimal)
    is_verbatim = labelled.target in overrides.verbatim
    labelled, weights = keep_classes(labelled, weights, classes, verbatim=is_verbatim)
    labels, label_notices = learn_labels(labelled, verbatim=is_verbatim)

    table = labelled.table
    notices = table.notices + label_notices
    groups = times = ids = None
    if "group_by" in about_rows:
        groups = read_groups(group_by_cells(table, about_rows["group_by"]))
    if "order_by" in about_rows:
        times = read_times(table, about_rows["order_by"], options.day_first, decimal)
    roles = assign_roles(sent, table, overrides)
    features, numbers = read_features(table, roles, decimal)
    notices += roles.notices + blank_notices(features.blank_counts())
    categories = []
    for name in roles.names_of("category"):
        is_verbatim = name in overrides.verbatim
        category, merges = learn_category(name, table.column(name), verbatim=is_verbatim)
        categories.append(replace(category, order=level_order(table, name)))
        notices += merges
    features = replace(features, categories=categories)
    left_out = roles.names_of("ignored")
    candidates = id_columns(table, left_out, overrides.id_column) if groups is None else {}
    if column := find_repeating_id(table, candidates):
        ids = RepeatingId(column, read_groups(table.column(column)))
    segments = segment_cells(labelled, inherited.present(options.segment_by or [], sent))
    dataset = MemoryDataset(features, labels, weights, groups, times, segments=segments)
    return TrainingSet(dataset, roles.layout(labelled, numbers), notices, ids, table.row_numbers)


def read_features(
    table: Table, roles: ColumnRoles, decimal: DecimalMark | None
) -> tuple[Features, Numbers]:
    """All but the categories, which are the caller's, as a source spells them later."""
    names = roles.names_of("number")
    numbers = read_numbers(table, names, decimal, learnt={})
    vectors = {n: read_vector(table, n, role.size) for n, role in roles.all.items() if role.size}
    dates = {name: read_days(table, name, roles.all[name]) for name in roles.names_of("date")}
    texts = [Category(name, *table.column(name).texts()) for name in roles.names_of("text")]
    return Features.of_columns(names, numbers.matrix, dates, vectors, texts), numbers


def blank_notices(blanks: Mapping[str, int]) -> list[Notice]:
    """Warnings of the columns of numbers that have blanks, given their counts."""
    return notices_for(
        "blank_values",
        list(blanks),
        lambda name: (
            f"{quote(name)} is blank in {counted(blanks[name], 'row')}. A blank takes the "
            "training mean, plus a coefficient for being blank."
        ),
    )


def with_own_headers(options: Options, layout: Layout) -> Options:
    """With the columns that shape the fit spelt as the table has them, and any text among them."""

    def own(names: Iterable[str]) -> list[str]:
        return [match_headers([name], layout.features).get(name, name) for name in names]

    changes: dict[str, Any] = {
        name: own(getattr(options, name) or ()) for name in ("splines", "dates")
    }
    texts = [column.name for column in layout.columns if column.type == "text"]
    changes["text"] = own(options.text or ()) if options.flexible else texts
    changes["interactions"] = list(map(own, options.interactions or ()))
    for name in ("monotone", "reference"):
        by_column = getattr(options, name) or {}
        changes[name] = dict(zip(own(by_column), by_column.values(), strict=True))
    # It may be shared with other candidates, or come from an earlier version.
    left_out = [column.name for column in layout.columns if column.type == "ignored"]
    for name in match_headers(list(changes["reference"]), left_out):
        del changes["reference"][name]
    return options.model_copy(update={name: value or None for name, value in changes.items()})
