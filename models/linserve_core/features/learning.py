"""Learning an encoder from training rows."""

import numpy as np

from linserve_core.errors import Notice, notices_for, quote
from linserve_core.features.columns import BLANK_LEVEL, Category, Features, check_magnitudes
from linserve_core.features.encoder import CategoryEncoding, Encoder, NumberEncoding
from linserve_core.limits import MAX_LEVELS, MAX_MAGNITUDE
from linserve_core.parallel import parallel_sum
from linserve_core.records import Floats, Indices, Mask

# Values this close, such as 0.3 and 0.1 + 0.2, differ by rounding alone.
_ROUNDING = 4 * np.finfo(np.float64).eps
_ROWS_FOR_MEDIAN = 1_000
_LEAST_LEFT = 1e-3
_MOST_DIGITS = 200


def learn_encoder(features: Features, weights: Floats | None = None) -> Encoder:
    return Encoder(
        numbers=learn_numbers(features, weights),
        categories=[_learn_category(column, weights) for column in features.categories],
    )


def encoder_notices(encoder: Encoder) -> list[Notice]:
    constant = [n.name for n in encoder.numbers if not n.scale and not n.has_blanks]
    constant += [c.name for c in encoder.categories if len(c.shares) == 1]
    pooled = {c.name: len(c.pooled) + len(c.levels) for c in encoder.categories if c.pooled}
    return notices_for(
        "constant",
        constant,
        lambda name: f"{quote(name)} never changes, so it has no effect on the score.",
    ) + notices_for(
        "pooled_levels",
        list(pooled),
        lambda name: (
            f"{quote(name)} has {pooled[name]:,} levels. The {MAX_LEVELS} commonest have a "
            "coefficient each, and the rest share one, as '(other)'."
        ),
    )


def learn_numbers(features: Features, weights: Floats | None) -> list[NumberEncoding]:
    means, scales, is_sure = _moments_in_one_pass(features, weights)
    blank_shares = np.zeros_like(means)
    if len(unsure := np.flatnonzero(~is_sure)):
        means[unsure], scales[unsure], blank_shares[unsure] = _moments(features, unsure, weights)
    sample = features.numbers[:: len(features) // _ROWS_FOR_MEDIAN + 1]
    centres = np.median(np.where(np.isnan(sample), means, sample), axis=0)
    # A true median is within one deviation of the mean; that of an unlucky sample may not be.
    centres = np.clip(centres, means - scales, means + scales)
    return [
        NumberEncoding(
            name=name,
            centre=centres[place],
            mean=means[place],
            scale=scales[place],
            has_blanks=bool(blank_shares[place]),
            blank_share=blank_shares[place],
        )
        for place, name in enumerate(features.number_names)
    ]


@np.errstate(all="ignore")
def _moments_in_one_pass(features: Features, weights: Floats | None) -> tuple[Floats, Floats, Mask]:
    """Means and deviations from plain sums, and the columns for which those are accurate."""

    def sums(rows: slice) -> Floats:
        numbers = features.numbers[rows]
        weighted = numbers if weights is None else numbers * weights[rows, None]
        return np.array(
            [np.ones(len(numbers)) @ weighted, np.einsum("ij,ij->j", weighted, numbers)]
        )

    total, squares = parallel_sum(sums, features.row_blocks())
    count = len(features) if weights is None else weights.sum()
    means, variances = total / count, squares / count - (total / count) ** 2
    is_sure = (variances > _LEAST_LEFT * means**2) & (np.abs(np.log10(variances)) < _MOST_DIGITS)
    return means, np.sqrt(variances), is_sure


def _moments(
    features: Features, columns: Indices, weights: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """Means, deviations and shares of blanks, whatever the columns' offsets and sizes."""
    low, high = np.full((2, len(columns)), np.nan)
    for rows in features.row_blocks():
        numbers = features.numbers[rows, columns]
        low, high = np.fmin(low, np.fmin.reduce(numbers)), np.fmax(high, np.fmax.reduce(numbers))
    check_magnitudes(np.array([low, high]))
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    varies = high - low > np.maximum(_ROUNDING * np.maximum(-low, high), 1 / MAX_MAGNITUDE)
    span = np.where(varies, high - low, np.inf)

    # Summed on a scale of 0 to 1, where squares neither overflow nor cancel against an offset.
    blanks, filled, total, squares = np.zeros((4, len(low)))
    for rows in features.row_blocks():
        unit = (features.numbers[rows, columns] - low) / span
        own = np.ones(len(unit)) if weights is None else weights[rows]
        blank = np.isnan(unit)
        if blank.any():
            blanks += own @ blank
            filled += own @ ~blank
            unit[blank] = 0
        else:
            filled += own.sum()
        total += own @ unit
        squares += own @ np.square(unit, out=unit)
    mean = total / np.where(filled, filled, 1)
    deviation = np.sqrt(np.maximum(squares - total * mean, 0) / (filled + blanks))

    span[~varies] = 0
    return low + span * mean, span * deviation, blanks / (blanks + filled)


def _learn_category(column: Category, weights: Floats | None) -> CategoryEncoding:
    tally = np.bincount(column.codes, weights, len(column.levels)).tolist()
    counts = {level: count for level, count in zip(column.levels, tally, strict=True) if count}
    commonest = sorted(counts, key=lambda level: (-counts[level], level))
    levels, pooled = sorted(commonest[:MAX_LEVELS], key=_level_order), commonest[MAX_LEVELS:]
    sizes = [counts[level] for level in levels]
    if pooled:
        sizes.append(sum(counts[level] for level in pooled))
    total = sum(sizes)
    return CategoryEncoding(
        name=column.name,
        levels=levels,
        pooled=pooled,
        shares=[size / total for size in sizes],
    )


def _level_order(level: str) -> tuple[bool, int, str, str]:
    """As R orders a factor: 2 before 10, and letters regardless of case. The blank goes last."""
    digits = len(level) if level.isdecimal() else np.iinfo(np.int32).max
    return level == BLANK_LEVEL, digits, level.casefold(), level
