"""Numbers as features.

The terms are the intercept, which a dense product takes for nothing; each number and each element
of a vector, standardised; a flag for each such column that had blanks; and one for each sentinel.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import zip_longest
from typing import Annotated, Self

import numpy as np
from pydantic import Field

from linserve_core.checks import Rule, are_shares, rises, within
from linserve_core.data.columns import BLANK_LEVEL, is_ordinary, level_term, spans_of
from linserve_core.data.dataset import Dataset
from linserve_core.data.labels import label_text
from linserve_core.data.spreads import Spreads
from linserve_core.data.totals import NumberTotals
from linserve_core.features.base import Coded, FeatureKind, Term
from linserve_core.features.expression import Expression
from linserve_core.limits import MAX_MAGNITUDE, MAX_SCALE
from linserve_core.matrices.dense import DenseMatrix, StandardisedMatrix
from linserve_core.options import FitOptions
from linserve_core.records import (
    OPTIONAL,
    OPTIONAL_FLAG,
    OPTIONAL_LIST,
    Floats,
    Indices,
    Interval,
    Record,
)

# Far past where any probability saturates, and far short of overflow.
_LARGEST_STANDARDISED = 1e150
# Left in the numbers, an offset of this many deviations costs four of the sixteen digits.
_LARGEST_OFFSET = 1e4
_LONG_TAIL, _DEVIATIONS_GUESSED = 6, 8
_ROWS_FOR_SPREAD = 1_000
_ROUNDING = 1e-12


class Sentinel(Record):
    """A code such as −999. Like a blank, it takes the mean and a flag."""

    value: float
    share: float


class NumberEncoding(Record):
    """How one number, or one element of a vector, is scaled and filled."""

    name: str
    element: int | None = OPTIONAL
    """Its index in its column, if that is a vector."""

    centre: float
    """What is subtracted. Any number gives the same model, but after one far value has dragged
    the mean away, only a typical one keeps the other rows' digits."""
    mean: float
    scale: Annotated[float, Field(ge=0)]
    """The population standard deviation after filling blanks; 0 for a constant column."""
    has_blanks: bool
    blank_share: float
    sentinels: list[Sentinel] = OPTIONAL_LIST
    range: Interval | None = OPTIONAL
    """The least and greatest values learnt, rounded outwards."""
    capped: bool = OPTIONAL_FLAG
    """Whether a value beyond `range` counts as its nearer end."""
    is_date: bool = OPTIONAL_FLAG
    """Whether it is a date, as days since 1970."""

    @property
    def term_name(self) -> str:
        return self.name if self.element is None else f"{self.name}[{self.element}]"

    @property
    def codes(self) -> list[float]:
        return [sentinel.value for sentinel in self.sentinels]

    @property
    def missing_share(self) -> float:
        """Of the rows that took the mean, for a blank or a code."""
        return self.blank_share + sum(sentinel.share for sentinel in self.sentinels)

    @property
    def ends(self) -> tuple[float, float]:
        """Its range, or where none was kept, a generous guess."""
        reach = _DEVIATIONS_GUESSED * self.scale
        low, high = self.range or (self.mean - reach, self.mean + reach)
        return low, high

    @property
    def is_binary(self) -> bool:
        """Whether it was always 0 or 1. No other numbers between those vary as much."""
        filled = 1 - self.missing_share
        has_room = self.element is None and not self.is_date and self.range in (None, [0, 1])
        variance = filled * self.mean * (1 - self.mean)
        return has_room and math.isclose(self.scale * self.scale, variance, rel_tol=1e-6)

    @property
    def tail_length(self) -> float:
        """How many deviations lie between the mean and the further end."""
        low, high = self.ends
        return max(self.mean - low, high - self.mean) / self.scale if self.scale else 0

    @property
    def plausible_range(self) -> tuple[float, float]:
        """Wide enough that more rows like the training rows seldom leave it."""
        if self.element is not None or self.is_date or not self.scale:
            return -MAX_MAGNITUDE, MAX_MAGNITUDE
        low, high = self.ends
        reach = max((high - low) * (1 + (self.tail_length > _LONG_TAIL)), _LONG_TAIL * self.scale)
        if self.range is None and 0 < self.mean < 1:
            low, high = min(low, 0), max(high, 1)  # A rare flag is any number of deviations out.
        return max(low - reach, -MAX_MAGNITUDE), min(high + reach, MAX_MAGNITUDE)


class Numeric(FeatureKind[NumberEncoding]):
    """Standardisation, with the mean and a flag in place of a blank or a code."""

    @classmethod
    def learn(cls, dataset: Dataset, options: FitOptions) -> Self:
        return cls(number_encodings(dataset.column_totals().numbers))

    def updated(self, dataset: Dataset, n_rows: int, weight: float) -> Self:
        sentinels = {
            (index, sentinel.value): sentinel.share * weight
            for index, number in enumerate(self)
            for sentinel in number.sentinels
        }
        spreads = Spreads(weight, *np.reshape(list(map(_spread, self)), (-1, 6)).T)
        capped = {index for index, number in enumerate(self) if number.capped}
        learnt = NumberTotals([n.name for n in self], self.vector_sizes, spreads, sentinels, capped)
        return type(self)(number_encodings(learnt + dataset.column_totals().numbers))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each column's numbers stand among them all."""
        return spans_of(number.name for number in self)

    @cached_property
    def vector_sizes(self) -> dict[str, int]:
        return {n.name: n.element + 1 for n in self if n.element is not None}

    @cached_property
    def terms(self) -> list[Term]:
        terms = [Term("", "(intercept)", "intercept", 1)]
        terms += [
            Term(n.name, n.term_name, "amount", mean, n.centre, n.scale)
            for n, mean in zip(self, self._means.tolist(), strict=True)
        ]
        for (index, code), share in self._flags.items():
            name, level = self[index].name, BLANK_LEVEL if code is None else label_text(code)
            terms.append(Term(name, level_term(name, level), "flag", share))
        return terms

    def transform(self, rows: Coded) -> DenseMatrix:
        return DenseMatrix(self.encoded(rows.numbers))

    @np.errstate(over="ignore")
    def encoded(self, numbers: Floats) -> Floats:
        """Rows × terms, for numbers that may lie any distance from the training rows."""
        centres, multipliers = self._scaling
        standardised = (numbers if self._caps is None else numbers.clip(*self._caps)) - centres
        terms = np.empty((len(numbers), len(self.terms)))
        terms[:, 0] = 1
        indices, codes = self._sentinels
        if len(indices):
            terms[:, -len(indices) :] = numbers[:, indices] == codes
            standardised[self.sentinel_cells(numbers)] = np.nan
        standardised *= multipliers
        end = 1 + len(centres)
        blank_flags = slice(end, end + len(self._with_blanks))
        if is_ordinary(standardised):
            terms[:, 1:end] = standardised
            if len(self._with_blanks):
                terms[:, blank_flags] = 0
        else:
            np.copyto(standardised, self._means, where=np.isnan(standardised))
            standardised.clip(-_LARGEST_STANDARDISED, _LARGEST_STANDARDISED, out=terms[:, 1:end])
            terms[:, blank_flags] = np.isnan(numbers[:, self._with_blanks])
        return terms

    def amounts(self, rows: Coded) -> Floats:
        """For other kinds to build on: the numbers capped, filled and standardised."""
        return self.encoded(rows.numbers)[:, 1 : 1 + len(self)]

    def amounts_expression(self) -> Expression:
        numbers = Expression("numbers", np.arange(len(self)))
        is_missing = Expression("is_blank", numbers)
        # Each round takes one sentinel of every number that has another left.
        for own in zip_longest(*(number.sentinels for number in self)):
            values = [sentinel.value if sentinel else np.nan for sentinel in own]
            is_missing = Expression("or", is_missing, Expression("equal", numbers, values))
        centres, multipliers = self._scaling
        # Clipped before it is scaled, since a database raises an error on overflow.
        reaches = [_LARGEST_STANDARDISED * number.scale for number in self]
        ends = np.array([centres - reaches, centres + reaches])
        capped = numbers.clip(*(ends if self._caps is None else ends.clip(*self._caps)))
        return is_missing.where(self._means, (capped - centres) * multipliers)

    def unscaled(self, rows: Coded) -> StandardisedMatrix:
        """As `transform`, without a copy, for training rows that `can_stay_unscaled`."""
        return StandardisedMatrix(rows.numbers, *self._scaling)

    def can_stay_unscaled(self, numbers: Floats) -> bool:
        """Whether rows like these have nothing to fill, and would lose few digits as they are."""
        if not numbers.size or self._flags:
            return False
        centres, scales = np.array([(n.centre, n.scale) for n in self]).T
        # Judged on typical rows, since one far value inflates the deviation.
        spreads = np.abs(numbers[:: len(numbers) // _ROWS_FOR_SPREAD + 1] - centres).mean(axis=0)
        is_near = np.abs(centres) <= _LARGEST_OFFSET * np.minimum(spreads, scales)
        is_moderate = np.abs(centres) + scales < MAX_SCALE
        return bool((is_moderate & ((scales == 0) | (is_near & (scales > 1 / MAX_SCALE)))).all())

    def sentinel_cells(self, numbers: Floats) -> tuple[Indices, Indices]:
        """The rows and the columns of the cells that hold one."""
        indices, codes = self._sentinels
        rows, which = np.nonzero(numbers[:, indices] == codes)
        return rows, indices[which]

    def term_map(self, older: Self) -> Iterator[tuple[int, int, float]]:
        """It is linear even for a blank, which takes a mean that has moved, since it has a flag."""
        yield from ((term, term, 1) for term in range(1 + len(self)))
        own_flags = {flag: term for term, flag in enumerate(self._flags, 1 + len(self))}
        for term, (first, code) in enumerate(older._flags, 1 + len(self)):
            yield own_flags[first, code], term, 1
            # One flag stands for all of a vector's elements.
            for index in range(first, self.spans[self[first].name].stop):
                yield 1 + index, term, self[index].mean - older[index].mean

    def expressions(self, weights: Floats) -> Iterator[Expression]:
        ends = np.cumsum([1, len(self), len(self._with_blanks)])
        _, of_amounts, of_blanks, of_sentinels = np.vsplit(weights.T, ends)
        if len(of_amounts):
            yield self.amounts_expression() @ of_amounts
        if len(of_blanks):
            is_blank = Expression("is_blank", Expression("numbers", self._with_blanks))
            yield is_blank.where(1.0, 0.0) @ of_blanks
        if len(of_sentinels):
            indices, codes = self._sentinels
            is_code = Expression("equal", Expression("numbers", indices), codes)
            yield is_code.where(1.0, 0.0) @ of_sentinels

    @property
    def export_format(self) -> int:
        return 2 if any(n.sentinels or n.capped or n.is_date for n in self) else 1

    def rules(self, columns: list[str]) -> Iterator[Rule]:
        sizes = self.vector_sizes
        plain = [(name, None) for name in self.spans if name not in sizes]
        yield (
            sum(sizes.values()) <= len(self)
            and [(n.name, n.element) for n in self]
            == plain + [(name, element) for name, size in sizes.items() for element in range(size)]
            and not any(n.element and n.has_blanks for n in self),
            "`numbers` must list each number once, and then each vector's elements in order",
        )
        for n in self:
            yield (
                within([n.centre, n.mean, n.scale], -MAX_MAGNITUDE, MAX_MAGNITUDE)
                and (not n.scale or (n.scale > 1e-307 and abs(n.mean - n.centre) <= 2 * n.scale))
                and are_shares([n.blank_share, *(own.share for own in n.sentinels)])
                and rises(n.codes)
                and not (n.sentinels and n.element is not None)
                and (n.range[0] < n.range[1] if n.range else not n.capped),
                "a number's `centre` must be near its `mean`, and its other figures in range",
            )

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        """What is subtracted from each number, and what it is then multiplied by."""
        multipliers = [1 / n.scale if n.scale else 0.0 for n in self]
        return np.array([n.centre for n in self]), np.array(multipliers)

    @cached_property
    def _means(self) -> Floats:
        return np.array([(n.mean - n.centre) / n.scale if n.scale else 0.0 for n in self])

    @cached_property
    def _flags(self) -> dict[tuple[int, float | None], float]:
        """Each one's share of the rows, by its number and its sentinel, or None for a blank."""
        blanks = {(index, None): n.blank_share for index, n in enumerate(self) if n.has_blanks}
        return blanks | {(i, s.value): s.share for i, n in enumerate(self) for s in n.sentinels}

    @cached_property
    def _with_blanks(self) -> Indices:
        return np.flatnonzero([number.has_blanks for number in self])

    @cached_property
    def _sentinels(self) -> tuple[Indices, Floats]:
        """Each one's number, and its value."""
        indices, codes = np.reshape([f for f in self._flags if f[1] is not None], (-1, 2)).T
        return indices.astype(np.intp), codes

    @cached_property
    def _caps(self) -> Floats | None:
        """The least that each number counts as, and the most. None if no number is capped."""
        if not any(number.capped for number in self):
            return None
        return np.array([n.ends if n.capped else (-np.inf, np.inf) for n in self]).T


def number_encodings(totals: NumberTotals) -> list[NumberEncoding]:
    spreads = totals.spreads
    means, scales = spreads.means, spreads.scales
    # A true median is within one deviation of the mean; that of an unlucky sample may not be.
    centres = np.clip(spreads.centres, means - scales, means + scales)
    ends = np.column_stack([spreads.lows, spreads.highs]).tolist()
    blank_shares, sentinels = spreads.blank_shares.copy(), defaultdict(list)
    for (index, value), weight in sorted(totals.sentinels.items()):
        sentinels[index].append(Sentinel(value=value, share=weight / spreads.weight))
        left = blank_shares[index] - weight / spreads.weight
        blank_shares[index] = left if left > _ROUNDING else 0
    return [
        NumberEncoding(
            name=name,
            element=index - span.start if name in totals.vectors else None,
            centre=centres[index],
            mean=means[index],
            scale=scales[index],
            # A vector is blank as a whole, so one flag serves.
            has_blanks=bool(blank_shares[index]) and index == span.start,
            blank_share=blank_shares[index],
            sentinels=sentinels.get(index, []),
            range=(own := None if name in totals.vectors else _rounded_outwards(*ends[index])),
            # No trend is trusted to go on for ever.
            capped=bool(own) and (index in totals.capped or name in totals.dates),
            is_date=name in totals.dates,
        )
        for name, span in spans_of(totals.names).items()
        for index in range(span.start, span.stop)
    ]


def _rounded_outwards(low: float, high: float) -> list[float] | None:
    """To about two digits of their distance, since each is one row's own value."""
    if not 1 / MAX_MAGNITUDE < high - low < math.inf:
        return None
    digits = 1 - math.floor(math.log10(high - low))
    step, ends = 10.0**-digits, [round(low, digits), round(high, digits)]
    return [
        round(ends[0] - step * (ends[0] > low), digits),
        round(ends[1] + step * (ends[1] < high), digits),
    ]


def _spread(number: NumberEncoding) -> tuple[float, ...]:
    """The figures of `Spreads` that it was learnt from."""
    # A range that wasn't kept stays unknown.
    ends = number.range or ((-np.inf, np.inf) if number.scale else number.ends)
    ends = ends if number.missing_share < 1 else (np.nan, np.nan)
    return number.centre, number.mean, number.scale, number.missing_share, *ends
