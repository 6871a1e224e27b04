"""Which of a category's levels get a coefficient. The others share one, and are never stored."""

import heapq
import re
from collections.abc import Mapping

from linserve_core.limits import FEW_LEVELS

# It is just short of three, since an update gets its parent's counts back from shares.
_FEWEST_ROWS = 3 - 1e-9
_PRIVATE = re.compile(r"@|\d[\d -]{6}|(\S+\s+){3}\S|.{40}")


def looks_private(text: str) -> bool:
    """Whether it may be one person's own, as an address, a long number or a sentence may."""
    return bool(_PRIVATE.search(text[:40]))


def common_levels(
    n_rows: Mapping[str, float], most: int = FEW_LEVELS, *, is_pooled: bool = False
) -> list[str]:
    """The levels that get a term, up to the `most` commonest, from each one's count of rows.

    A level of a row or two is kept only among few levels, and if it doesn't look private.
    """
    keeps_rare = len(n_rows) <= FEW_LEVELS and not is_pooled
    kept = (
        level
        for level, count in n_rows.items()
        if count >= _FEWEST_ROWS or (keeps_rare and not looks_private(level))
    )
    return heapq.nsmallest(most, kept, key=lambda level: (-n_rows[level], level))
