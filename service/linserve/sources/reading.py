"""From a `source` to partitioned rows that the pipeline can fit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from linserve.errors import missing_extra
from linserve.requests import TrainOptions
from linserve.schema.column_typing.overrides import Inherited
from linserve.schema.infer import TrainingSet, blank_notices
from linserve.schema.target import required_target
from linserve.settings import Settings
from linserve.sources.files import find_files
from linserve.sources.first_rows import type_first_rows
from linserve.sources.folds import FoldAssigner
from linserve.sources.partitions import Partition, plan
from linserve.sources.pieces import Recipe
from linserve.sources.spill import spilling
from linserve.sources.summary import SourceSummary, Spellings
from linserve_core.data.copies import find_copies
from linserve_core.data.grouping import copies_notice, id_notice
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.partitioned import PartitionedDataset, Parts
from linserve_core.errors import LinserveError, Notice, counted
from linserve_core.options import refuse_option
from linserve_core.records import Indices

Progress = Callable[[float], None]
Source = TrainingSet[PartitionedDataset]

# Each would count one partition's rows.
_OF_LEFT_OUT = ("unlabelled_rows", "weightless_rows")


class Runner(Parts, Protocol):
    """Where the partitions are read and kept."""

    def each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]: ...

    def load(
        self, recipe: Recipe, partitions: list[Partition], progress: Progress
    ) -> SourceSummary: ...


@contextmanager
def open_source(
    options: TrainOptions, inherited: Inherited, settings: Settings, progress: Progress
) -> Iterator[Source]:
    """Reads a source, and keeps its rows until the block ends. `options` has its folds resolved."""
    if not settings.source_root:
        raise LinserveError(
            "invalid_source",
            "This server reads no `source`, since LINSERVE_SOURCE_ROOT is not set.",
        )
    target = required_target(options.target)
    _check_options(options)
    files, notices = find_files(settings.source_root, options.source or "")
    with _runner(settings.dask_address) as runner:
        partitions = plan(files, options, target, runner.each)
        recipe = type_first_rows(partitions, options, inherited)
        source = _read(runner, partitions, recipe, progress)
        yield replace(source, notices=notices + source.notices)


def _check_options(options: TrainOptions) -> None:
    needs_memory = {
        "resample": options.resample and "be used",
        "order_by": options.order_by and "be used",
        "solver": options.solver == "sgd" and "be 'sgd'",
        "weights": isinstance(options.weights, list) and "be a list",
        "promote": options.promote == "if_better" and "be 'if_better'",
    }
    for option, what in needs_memory.items():
        if what:
            refuse_option(
                f"`{option}` can't {what} with a `source`: that needs every row in memory. Leave "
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
    runner: Runner, partitions: list[Partition], recipe: Recipe, progress: Progress
) -> Source:
    pa.default_memory_pool().release_unused()
    options, repeating_id = recipe.options, recipe.assigner.repeating_id
    may_infer_groups = options.may_infer_groups
    of_groups = [id_notice(repeating_id)] if repeating_id else []
    # Mostly once. It is read again if the rest overturns a type, or the folds must be redrawn.
    while True:
        summary = runner.load(recipe, partitions, progress)
        assigner, layout = recipe.assigner, recipe.layout
        if changes := recipe.overturned_by(summary):
            recipe = recipe.with_roles(changes)
            continue
        spellings, of_spellings = Spellings.of(
            summary, layout.target or "", options.classes, recipe.verbatim, layout.reading
        )
        width = sum(recipe.roles.all[name].size or 1 for name in layout.features)
        try:
            if summary.groups and assigner.n_buckets > 1 and not assigner.group_buckets:
                recipe = replace(recipe, assigner=assigner.with_groups(summary.groups, spellings))
                continue
            rows = PartitionedDataset.survey(
                runner,
                [spellings],
                spellings.classes,
                assigner.n_folds,
                range(assigner.n_buckets),
                (summary.n_rows, width),
            )
            if may_infer_groups and (copies := _copies_across_groups(rows.sample)) is not None:
                may_infer_groups, of_groups = False, [copies_notice(copies)]
                recipe = replace(recipe, assigner=FoldAssigner(options, keeps_copies_together=True))
            elif assigner.has_unusable_folds(rows):
                recipe = replace(recipe, assigner=assigner.again())
            else:
                notices = of_spellings + of_groups + _approximated(recipe.n_first_rows, rows)
                return _described(rows, recipe, summary, notices)
        except LinserveError as error:
            if error.code != "cannot_split" or not of_groups or options.tuned:
                raise
            # As with posted rows, groups that nobody asked for leave the training rows to judge by.
            unsplit = options.model_copy(update={"folds": 0, "holdout": None})
            may_infer_groups, of_groups = False, []
            recipe = replace(recipe, assigner=FoldAssigner(unsplit))


def _copies_across_groups(sample: MemoryDataset) -> Indices | None:
    """The copies, unless a repeating ID already keeps most of them together."""
    copies = find_copies(sample)
    if copies is None or sample.groups is None:
        return copies
    n_pairs = len(np.unique(np.column_stack([copies.astype(np.uint64), sample.groups]), axis=0))
    return copies if 2 * (n_pairs - copies.max() - 1) > len(copies) - copies.max() - 1 else None


def _described(
    rows: PartitionedDataset, recipe: Recipe, summary: SourceSummary, others: list[Notice]
) -> Source:
    layout, roles = recipe.layout, recipe.roles
    n_left_out = summary.left_out_rows + summary.n_rows - len(rows)
    counts = {"left_out_rows": n_left_out, "empty_rows": summary.empty_rows}
    reading = layout.reading.model_copy(update=counts)
    layout = layout.revised(reading=reading, columns=roles.columns(summary.units))
    notices = [notice for notice in summary.notices.values() if notice.code not in _OF_LEFT_OUT]
    if n_left_out:
        message = f"Left out {counted(n_left_out, 'row')} in all: unlabelled, weightless or stray."
        notices.append(Notice(code="unlabelled_rows", message=message, column=layout.target))
    return TrainingSet(
        rows, layout, [*notices, *roles.notices, *blank_notices(summary.blanks), *others]
    )


def _approximated(n_typed: int, rows: PartitionedDataset) -> list[Notice]:
    parts = []
    if n_typed < len(rows):
        parts.append(f"The columns' types were inferred mostly from the first {n_typed:,} rows.")
    if len(rows.sample) < len(rows):
        parts.append(
            f"The check for leakage and the bins for drift used {len(rows.sample):,} rows "
            "drawn at random."
        )
    message = " ".join([*parts, f"The coefficients are those of all {len(rows):,}."])
    return [Notice(code="approximated", message=message)] if parts else []
