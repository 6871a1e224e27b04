"""Learning an encoder from training rows."""

import math
from collections import defaultdict

import numpy as np

from linserve_core.data.columns import BLANK_LEVEL, Features, spans_of
from linserve_core.data.rare_levels import common_levels
from linserve_core.data.totals import ColumnTotals
from linserve_core.errors import Notice, notices_for, quote
from linserve_core.features.encoder import CategoryEncoding, Encoder, NumberEncoding, Sentinel
from linserve_core.limits import MAX_MAGNITUDE
from linserve_core.records import Floats

_ROUNDING = 1e-12


def learn_encoder(features: Features, weights: Floats | None = None) -> Encoder:
    return encoder_of(ColumnTotals.of(features, weights))


def encoder_of(totals: ColumnTotals) -> Encoder:
    return Encoder(
        numbers=_numbers(totals), categories=[_category(name, totals) for name in totals.levels]
    )


def encoder_notices(encoder: Encoder) -> list[Notice]:
    varying = {n.name for n in encoder.numbers if n.scale or n.has_blanks or n.sentinels}
    constant = [name for name in encoder.number_spans if name not in varying]
    constant += [c.name for c in encoder.categories if len(c.shares) == 1]
    pooled = {c.name: c for c in encoder.categories if c.has_other}
    return notices_for(
        "constant",
        constant,
        lambda name: f"{quote(name)} never changes, so it has no effect on the score.",
    ) + notices_for(
        "pooled_levels",
        list(pooled),
        lambda name: (
            f"In {quote(name)}, {len(pooled[name].levels)} levels have a coefficient each. The "
            f"rest, in {pooled[name].shares[-1]:.1%} of the rows, are too rare for one. They "
            "share '(other)' with any new level, and are not stored."
        ),
    )


def _numbers(totals: ColumnTotals) -> list[NumberEncoding]:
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
            capped=bool(own) and index in totals.capped,
        )
        for name, span in spans_of(totals.number_names).items()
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


def _category(name: str, totals: ColumnTotals) -> CategoryEncoding:
    counts = totals.levels[name]
    common = common_levels(totals.level_rows[name], is_pooled=name in totals.pooled)
    levels, kept = sorted(common, key=_level_order), set(common)
    rest = totals.pooled.get(name, 0) + sum(n for level, n in counts.items() if level not in kept)
    sizes = [counts[level] for level in levels] + [rest] * bool(rest)
    total = sum(sizes)
    return CategoryEncoding(
        name=name,
        levels=levels,
        pooled=[],
        pools_the_rest=bool(rest),
        shares=[size / total for size in sizes],
    )


def _level_order(level: str) -> tuple[bool, int, str, str]:
    """As R orders a factor: 2 before 10, and letters regardless of case. The blank goes last."""
    digits = len(level) if level.isdecimal() else np.iinfo(np.int32).max
    return level == BLANK_LEVEL, digits, level.casefold(), level
