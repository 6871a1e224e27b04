"""Categories as features: a 0/1 term for each common level, and one that the rare ones share."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Self

import numpy as np
from pydantic import model_validator

from linserve_core.checks import Rule, add_up, are_distinct
from linserve_core.data.columns import BLANK_LEVEL, Category, Features, level_name, level_term
from linserve_core.data.dataset import Dataset
from linserve_core.data.labels import count_scores, find_label
from linserve_core.data.rare_levels import common_levels
from linserve_core.data.totals import ColumnTotals, LevelTotals
from linserve_core.errors import Notice, notices_for, quote
from linserve_core.features.base import Coded, FeatureKind, Term
from linserve_core.features.expression import Expression
from linserve_core.limits import FEW_LEVELS, MAX_LEVELS
from linserve_core.matrices.sparse import OneHotMatrix
from linserve_core.options import FitOptions
from linserve_core.records import OPTIONAL_FLAG, Floats, Indices, Label, Record

_WEIGHTS_IN_FULL_MATRIX = 1_000


class CategoryEncoding(Record):
    """Which of one category's levels have a term."""

    name: str
    levels: list[str]
    pooled: list[str]
    """In format 1, rare levels that share one term, which follows those of `levels`."""
    pools_the_rest: bool = OPTIONAL_FLAG
    """Whether every other level, rare or never seen, shares that term, so that none is named."""
    shares: list[float]
    """Each term's share of the training rows."""

    @model_validator(mode="after")
    def _one_share_per_term(self) -> Self:
        if len(self.shares) != len(self.levels) + bool(self.pooled) + self.pools_the_rest:
            raise ValueError("a category needs one share per term")
        return self

    @property
    def has_other(self) -> bool:
        return len(self.shares) > len(self.levels)

    @cached_property
    def indices(self) -> dict[str, int]:
        own = {level: index for index, level in enumerate(self.levels)}
        return own | dict.fromkeys(self.pooled, len(self.levels))

    @property
    def unknown_index(self) -> int:
        """The term of a level that `indices` lacks: (other), or else one past the last."""
        return len(self.shares) - self.pools_the_rest

    @property
    def term_names(self) -> list[str]:
        return list(map(level_name, self.levels)) + ["(other)"] * self.has_other

    def find(self, level: Label) -> int | None:
        """The term of a level that an option names."""
        return find_label(self.levels, BLANK_LEVEL if level == level_name(BLANK_LEVEL) else level)

    def led_by(self, level: Label) -> "CategoryEncoding":
        levels, shares = list(self.levels), list(self.shares)
        if index := self.find(level):
            levels.insert(0, levels.pop(index))
            shares.insert(0, shares.pop(index))
        return CategoryEncoding(**self.model_dump() | {"levels": levels, "shares": shares})

    def lookup(self, column: Category) -> Indices:
        """The term of each of the column's levels."""
        indices, unknown = self.indices, self.unknown_index
        return np.array([indices.get(level, unknown) for level in column.levels], dtype=np.int16)


class Categorical(FeatureKind[CategoryEncoding]):
    """One-hot encoding. A level never seen scores as the average training row does."""

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        totals = dataset.column_totals()
        # Fits with no ridge penalty need a full matrix of the terms, or many more steps.
        room = MAX_LEVELS if options.l2 and not options.l1 else _WEIGHTS_IN_FULL_MATRIX
        most = _most_levels(totals, room, len(dataset.classes))
        learnt = cls([_encoding(name, own, most) for name, own in totals.categories.items()])
        return learnt.with_references(options)

    def with_references(self, options: FitOptions) -> Self:
        """With each `reference` as its column's first level. A fold may lack one."""
        wanted = options.reference or {}
        return type(self)([c.led_by(wanted[c.name]) if c.name in wanted else c for c in self])

    def updated(self, dataset: Dataset, n_rows: int, weight: float) -> Self:
        batch = dataset.column_totals()
        totals = {c.name: _learnt_from(c, n_rows, weight) + batch.categories[c.name] for c in self}
        both = ColumnTotals(batch.numbers, totals)
        most = _most_levels(both, _WEIGHTS_IN_FULL_MATRIX, len(dataset.classes))
        return type(self)(
            [_encoding(c.name, totals[c.name], max(most, len(c.levels))) for c in self]
        )

    @cached_property
    def terms(self) -> list[Term]:
        return [
            Term(category.name, level_term(category.name, name), "level", share)
            for category in self
            for name, share in zip(category.term_names, category.shares, strict=True)
        ]

    def coder(self, features: Features) -> Callable[[slice | Indices], Coded]:
        """Codes some of the rows at a time, with each distinct level looked up once."""
        pairs = zip(self, features.categories, strict=True)
        lookups = [(encoding.lookup(column), column.codes) for encoding, column in pairs]

        def coded(rows: slice | Indices) -> Coded:
            numbers = features.numbers[rows]
            # A category's terms are far fewer than this holds.
            levels = np.empty((len(numbers), len(lookups)), dtype=np.int16)
            for index, (terms, codes) in enumerate(lookups):
                levels[:, index] = terms.take(codes[rows])
            texts = [[own.levels[c] for c in own.codes[rows].tolist()] for own in features.texts]
            return Coded(numbers, levels, texts)

        return coded

    def transform(self, rows: Coded) -> OneHotMatrix:
        """For training rows, whose every level has a term."""
        return OneHotMatrix(rows.levels + self._starts[:-1], len(self.terms))

    def scorer(self, weights: Floats) -> Callable[[Coded], Floats]:
        starts = self._starts[:-1] + np.arange(len(self))
        return partial(_looked_up, np.hstack(self._tables(weights)), starts, np.ones(len(self)))

    def contributions(self, rows: Coded, weights: Floats, explained: Indices) -> Floats:
        pairs = zip(self._tables(weights), rows.levels.T, strict=True)
        return np.column_stack([(t - t[:, -1:])[explained, levels] for t, levels in pairs])

    def term_map(self, older: Self) -> Iterator[tuple[int, int, float]]:
        for was, now, old_start, start in zip(
            older, self, older._starts, self._starts, strict=False
        ):
            other = len(now.levels)
            terms = [now.indices.get(level, other) for level in was.levels]
            for old_term, term in enumerate(terms + [other] * was.has_other, old_start):
                yield start + term, old_term, 1

    def expressions(self, weights: Floats) -> Iterator[Expression]:
        for index, table in enumerate(self._tables(weights)):
            yield Expression("look_up", index, table.T)

    def notices(self) -> list[Notice]:
        pooled = {category.name: category for category in self if category.has_other}
        return notices_for(
            "pooled_levels",
            list(pooled),
            lambda name: (
                f"In {quote(name)}, {len(pooled[name].levels)} levels have a coefficient each. The "
                f"rest, in {pooled[name].shares[-1]:.1%} of the rows, are too rare for one. They "
                "share '(other)' with any new level, and are not stored."
            ),
        )

    @property
    def export_format(self) -> int:
        return 2 if any(category.pools_the_rest for category in self) else 1

    def rules(self, columns: list[str]) -> Iterator[Rule]:
        for c in self:
            yield (
                len(c.levels) <= MAX_LEVELS
                and are_distinct(c.levels + c.pooled)
                and not (c.pooled and c.pools_the_rest),
                f"a category has up to {MAX_LEVELS:,} `levels`, none twice, and one way of pooling",
            )
            yield add_up(c.shares), "a category's `shares` must add up to 1"

    @cached_property
    def _starts(self) -> Indices:
        """Where each category's terms start, and where the last one's end."""
        return np.cumsum([0] + [len(category.shares) for category in self], dtype=np.int32)

    def _tables(self, weights: Floats) -> list[Floats]:
        """For each category, scores × its terms and then a level never seen, which is average."""
        return [
            np.column_stack([weights[:, start:end], weights[:, start:end] @ category.shares])
            for category, (start, end) in zip(self, pairwise(self._starts), strict=True)
        ]


def _looked_up(tables: Floats, starts: Indices, ones: Floats, rows: Coded) -> Floats:
    return np.vecdot(tables.take(rows.levels + starts, axis=1), ones).T


def _most_levels(totals: ColumnTotals, n_weights: int, n_classes: int) -> int:
    """The large categories share the weights that the other columns leave."""
    sizes = [len(own.n_rows) for own in totals.categories.values()]
    room = n_weights // count_scores(n_classes) - 2 * len(totals.numbers.names)
    room -= sum(size for size in sizes if size <= FEW_LEVELS)
    return max(FEW_LEVELS, room // max(sum(size > FEW_LEVELS for size in sizes), 1))


def _encoding(name: str, totals: LevelTotals, most: int) -> CategoryEncoding:
    common = common_levels(totals.n_rows, most, is_pooled=bool(totals.pooled))
    ranks, kept = {level: rank for rank, level in enumerate(totals.order)}, set(common)
    levels = sorted(common, key=lambda level: (ranks.get(level, len(ranks)), level_sort_key(level)))
    rest = totals.pooled + sum(own for level, own in totals.weights.items() if level not in kept)
    sizes = [totals.weights[level] for level in levels] + [rest] * bool(rest)
    total = sum(sizes)
    return CategoryEncoding(
        name=name,
        levels=levels,
        pooled=[],
        pools_the_rest=bool(rest),
        shares=[size / total for size in sizes],
    )


def _learnt_from(category: CategoryEncoding, n_rows: int, weight: float) -> LevelTotals:
    shares = list(zip(category.levels, category.shares, strict=False))
    return LevelTotals(
        {level: share * weight for level, share in shares},
        {level: share * n_rows for level, share in shares},
        category.shares[-1] * weight * category.has_other,
        order=()
        if category.levels == sorted(category.levels, key=level_sort_key)
        else category.levels,
    )


def level_sort_key(level: str) -> tuple[bool, int, str, str]:
    """As R orders a factor: 2 before 10, and letters regardless of case. The blank goes last."""
    digits = len(level) if level.isdecimal() else np.iinfo(np.int32).max
    return level == BLANK_LEVEL, digits, level.casefold(), level
