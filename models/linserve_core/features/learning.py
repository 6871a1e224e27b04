"""Learning an encoder from training rows."""

from collections.abc import Collection

import numpy as np

from linserve_core.errors import Notice, notices_for, quote
from linserve_core.features.columns import BLANK_LEVEL, Features, spans_of
from linserve_core.features.encoder import CategoryEncoding, Encoder, NumberEncoding
from linserve_core.features.totals import ColumnTotals
from linserve_core.limits import MAX_LEVELS
from linserve_core.records import Floats


def learn_encoder(features: Features, weights: Floats | None = None) -> Encoder:
    return encoder_of(ColumnTotals.of(features, weights))


def encoder_of(totals: ColumnTotals, before: Encoder | None = None) -> Encoder:
    """Levels that `before` pooled stay pooled, since their rows can't be told apart again."""
    pooled = (
        {category.name: set(category.pooled) for category in before.categories} if before else {}
    )
    return Encoder(
        numbers=_numbers(totals),
        categories=[
            _category(name, own, pooled.get(name, ())) for name, own in totals.levels.items()
        ],
    )


def encoder_notices(encoder: Encoder) -> list[Notice]:
    varying = {n.name for n in encoder.numbers if n.scale or n.has_blanks}
    constant = [name for name in encoder.number_spans if name not in varying]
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


def _numbers(totals: ColumnTotals) -> list[NumberEncoding]:
    spreads = totals.spreads
    means, scales = spreads.means, spreads.scales
    # A true median is within one deviation of the mean; that of an unlucky sample may not be.
    centres = np.clip(spreads.centres, means - scales, means + scales)
    return [
        NumberEncoding(
            name=name,
            element=place - span.start if name in totals.vectors else None,
            centre=centres[place],
            mean=means[place],
            scale=scales[place],
            # A vector is blank as a whole, so one flag serves.
            has_blanks=bool(spreads.blank_shares[place]) and place == span.start,
            blank_share=spreads.blank_shares[place],
        )
        for name, span in spans_of(totals.number_names).items()
        for place in range(span.start, span.stop)
    ]


def _category(name: str, counts: dict[str, float], last: Collection[str]) -> CategoryEncoding:
    commonest = sorted(counts, key=lambda level: (level in last, -counts[level], level))
    levels, pooled = sorted(commonest[:MAX_LEVELS], key=_level_order), commonest[MAX_LEVELS:]
    sizes = [counts[level] for level in levels]
    if pooled:
        sizes.append(sum(counts[level] for level in pooled))
    total = sum(sizes)
    return CategoryEncoding(
        name=name,
        levels=levels,
        pooled=pooled,
        shares=[size / total for size in sizes],
    )


def _level_order(level: str) -> tuple[bool, int, str, str]:
    """As R orders a factor: 2 before 10, and letters regardless of case. The blank goes last."""
    digits = len(level) if level.isdecimal() else np.iinfo(np.int32).max
    return level == BLANK_LEVEL, digits, level.casefold(), level
