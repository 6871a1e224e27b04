"""From a `source` to partitioned rows that the pipeline can fit."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from linserve.errors import missing_extra
from linserve.requests import TrainOptions
from linserve.schema.infer import blank_notices
from linserve.schema.layout import Layout
from linserve.schema.overrides import Inherited
from linserve.schema.roles import Role
from linserve.settings import Settings
from linserve.sources.files import find_files
from linserve.sources.folds import Dealer
from linserve.sources.head import Head, type_first_rows
from linserve.sources.partitions import Partition, plan
from linserve.sources.pieces import Recipe
from linserve.sources.spill import spilling
from linserve.sources.summary import Census, Spellings
from linserve_core.data.copies import find_copies
from linserve_core.data.dataset import Total
from linserve_core.data.grouping import copies_notice, id_notice
from linserve_core.data.in_memory import Sample
from linserve_core.data.partitioned import Partitioned
from linserve_core.errors import LinserveError, Notice, counted
from linserve_core.options import refuse_option
from linserve_core.records import Indices
from linserve_core.selection.partitioned_validation import is_dealt_badly

Progress = Callable[[float], None]

# Each would count one partition's rows.
_OF_LEFT_OUT = ("unlabelled_rows", "weightless_rows")


class Runner(Protocol):
    """Where the partitions are read and kept."""

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...

    def load(self, recipe: Recipe, partitions: list[Partition], progress: Progress) -> Census: ...

    def sum(
        self, of_piece: Callable[[Sample], Total | None], folds: Collection[int]
    ) -> Total | None: ...


@dataclass(frozen=True)
class Source:
    rows: Partitioned
    layout: Layout
    notices: list[Notice]


@dataclass(frozen=True)
class _Parts:
    runner: Runner
    spellings: Spellings

    def sum(self, of_part: Callable[[Sample], Total], folds: Collection[int]) -> Total | None:
        spelt = self.spellings
        return self.runner.sum(
            lambda piece: of_part(part) if len(part := spelt(piece)) else None, folds
        )


@contextmanager
def open_source(
    options: TrainOptions, inherited: Inherited, settings: Settings, progress: Progress
) -> Iterator[Source]:
    """`options` has its folds resolved."""
    if not settings.source_root:
        raise LinserveError(
            "invalid_source",
            "This server reads no `source`, since LINSERVE_SOURCE_ROOT is not set.",
        )
    _check_options(options)
    files, notices = find_files(settings.source_root, options.source or "")
    with _runner(settings.dask_address) as runner:
        partitions = plan(files, options, options.target or "", runner.each)
        head = type_first_rows(partitions, options, inherited)
        source = _read(runner, partitions, head, options, progress)
        yield replace(source, notices=notices + source.notices)


def _check_options(options: TrainOptions) -> None:
    if options.target is None:
        raise LinserveError("invalid_labels", "Name the source's column of labels as `target`.")
    needs_memory = {
        **dict.fromkeys(options.tuned, "be learnt from the rows"),
        "resample": options.resample and "be used",
        "order_by": options.order_by and "be used",
        "day_first": options.day_first is not None and "be used",
        "solver": options.solver == "sgd" and "be 'sgd'",
        "weights": isinstance(options.weights, list) and "be a list",
        "promote": options.promote == "if_better" and "be 'if_better'",
    }
    for option, what in needs_memory.items():
        if what:
            refuse_option(
                f"With a `source`, `{option}` can't {what}: that needs every row in memory. Leave "
                "it out, or post the rows."
            )


def _runner(address: str | None) -> AbstractContextManager[Runner]:
    if not address:
        return spilling()
    if not find_spec("distributed"):
        raise missing_extra("LINSERVE_DASK_ADDRESS", "dask")
    from linserve.sources.cluster import on_cluster

    return on_cluster(address)


def _read(
    runner: Runner,
    partitions: list[Partition],
    head: Head,
    options: TrainOptions,
    progress: Progress,
) -> Source:
    pa.default_memory_pool().release_unused()
    may_infer_groups = options.folds != 0 and not options.group_by
    dealer = Dealer(options, head.repeating_id if may_infer_groups else None)
    of_groups = [id_notice(dealer.repeating_id)] if dealer.repeating_id else []
    recipe = Recipe(options, head.chosen, head.layout, head.doubts, dealer)
    # Mostly once. It is read again if the rest overturns a type, or the folds need dealing anew.
    while True:
        census, dealer, layout = (
            runner.load(recipe, partitions, progress),
            recipe.dealer,
            recipe.layout,
        )
        if census.n_rows > head.n_rows and (changes := _overturned(recipe, census)):
            recipe = recipe.with_roles(changes)
            continue
        spellings, of_spellings = Spellings.of(
            census, layout.target or "", options.classes, head.verbatim, layout.reading
        )
        width = sum(recipe.chosen.all[name].size or 1 for name in layout.features)
        parts = _Parts(runner, spellings)
        try:
            if census.groups and dealer.n_folds > 1 and not dealer.group_folds:
                recipe = replace(recipe, dealer=dealer.with_groups(census.groups, spellings))
                continue
            rows = Partitioned.survey(
                parts, spellings.classes, dealer.n_folds, census.n_rows, width
            )
            if may_infer_groups and (copies := _copies_across_groups(rows.outline)) is not None:
                may_infer_groups, of_groups = False, [copies_notice(copies)]
                recipe = replace(recipe, dealer=Dealer(options, keeps_copies_together=True))
            elif is_dealt_badly(rows, dealer.options):
                recipe = replace(recipe, dealer=dealer.again())
            else:
                notices = of_spellings + of_groups + _approximated(head.n_rows, rows)
                return _described(rows, recipe, census, notices)
        except LinserveError as error:
            if not (error.code == "cannot_split" and of_groups):
                raise
            # As with posted rows, groups that nobody asked for leave the training rows to judge by.
            unsplit = options.model_copy(update={"folds": 0, "holdout": None})
            may_infer_groups, of_groups, recipe = False, [], replace(recipe, dealer=Dealer(unsplit))


def _copies_across_groups(outline: Sample) -> Indices | None:
    """The copies, unless a repeating ID already keeps most of them together."""
    copies = find_copies(outline)
    if copies is None or outline.groups is None:
        return copies
    n_pairs = len(np.unique(np.column_stack([copies.astype(np.uint64), outline.groups]), axis=0))
    return copies if 2 * (n_pairs - copies.max() - 1) > len(copies) - copies.max() - 1 else None


def _described(rows: Partitioned, recipe: Recipe, census: Census, others: list[Notice]) -> Source:
    layout, chosen = recipe.layout, recipe.chosen
    n_left_out = census.left_out_rows + census.n_rows - len(rows)
    counts = {"left_out_rows": n_left_out, "empty_rows": census.empty_rows}
    reading = layout.reading.model_copy(update=counts)
    layout = layout.revised(reading=reading, columns=chosen.columns(census.units))
    notices = [notice for notice in census.notices.values() if notice.code not in _OF_LEFT_OUT]
    if n_left_out:
        message = f"Left out {counted(n_left_out, 'row')} in all: unlabelled, weightless or stray."
        notices.append(Notice(code="unlabelled_rows", message=message, column=layout.target))
    return Source(rows, layout, [*notices, *chosen.notices, *blank_notices(census.blanks), *others])


def _overturned(recipe: Recipe, census: Census) -> dict[str, Role]:
    roles, verdicts = (
        recipe.chosen.all,
        recipe.doubts.verdicts(census.evidence, census.categories()),
    )
    changes = {name: role for name, role in verdicts.items() if role.type != roles[name].type}
    # As with posted rows, the only feature is kept whatever it looks like.
    leaves_a_feature = any(role.type != "ignored" for role in (roles | changes).values())
    return changes if leaves_a_feature else {}


def _approximated(n_typed: int, rows: Partitioned) -> list[Notice]:
    parts = []
    if n_typed < len(rows):
        parts.append(f"The columns' types were inferred mostly from the first {n_typed:,} rows.")
    if len(rows.outline) < len(rows):
        parts.append(
            f"The check for leakage and the outline for drift used {len(rows.outline):,} rows "
            "drawn at random."
        )
    message = " ".join([*parts, f"The coefficients are those of all {len(rows):,}."])
    return [Notice(code="approximated", message=message)] if parts else []
