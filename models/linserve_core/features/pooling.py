"""Which of a category's levels get a coefficient. The others share one, and are never stored."""

import heapq
from collections.abc import Mapping

from linserve_core.limits import MAX_LEVELS

# A value that only a row or two has may be someone's name or message. It is just short of three,
# since an update gets its parent's counts back from shares.
_FEWEST_ROWS = 3 - 1e-9


def common_levels(
    counts: Mapping[str, float], one_row: float = 1, *, is_pooled: bool = False
) -> list[str]:
    """All of them, unless they are too many or some are pooled already."""
    if len(counts) <= MAX_LEVELS and not is_pooled:
        return list(counts)
    repeated = (level for level, count in counts.items() if count >= _FEWEST_ROWS * one_row)
    return heapq.nsmallest(MAX_LEVELS, repeated, key=lambda level: (-counts[level], level))
