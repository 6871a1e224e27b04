"""Labels that are not learnt: those that `classes` leaves out, or else slips such as 'Yse'."""

from collections.abc import Sequence

import numpy as np

from linserve_core.data.labels import find_class
from linserve_core.data.rare_levels import looks_private
from linserve_core.errors import MOST_LISTED, Notice, Remedy, counted, quote_some
from linserve_core.records import Floats, Indices, Label, Mask

MOST_STRAY_ROWS = 2
_TIMES_LARGER, _MOST_SHARE = 10, 0.05


def are_stray(
    labels: Sequence[Label], counts: Indices, weights: Floats, wanted: Sequence[Label] | None
) -> Mask:
    """Which labels to leave out, from the `counts` and `weights` of each one's rows."""
    if wanted is not None:
        indices = [find_class(labels, label, "classes") for label in wanted]
        return ~np.isin(np.arange(len(labels)), indices)
    is_stray = counts <= MOST_STRAY_ROWS
    # A row can stand for many, by its weight.
    is_stray &= _TIMES_LARGER * weights <= weights[~is_stray].min(initial=np.inf)
    are_slips = (
        np.count_nonzero(~is_stray) >= 2
        and counts[~is_stray].min() >= _TIMES_LARGER
        and 2 * counts[is_stray].max(initial=0) <= _MOST_SHARE * counts.sum()
        and counts[is_stray].sum() <= _MOST_SHARE * counts.sum()
    )
    return is_stray & bool(are_slips)


def stray_notice(
    labels: Sequence[object],
    n_rows: int,
    locations: Sequence[str],
    column: str | None,
    *,
    is_wanted: bool,
) -> Notice:
    """Says which labels were left out. `locations` name the first of their rows."""
    shown = ["…" if looks_private(str(label)) else label for label in labels]
    start = f"Left out {counted(n_rows, 'row')} labelled {quote_some(shown)}"
    if is_wanted:
        message = f"{start}, which `classes` lacks."
        return Notice(code="stray_labels", message=message, column=column)
    first = locations[:MOST_LISTED]
    listed = ", ".join(first) + ", …" * (n_rows > len(first))
    message = (
        f"{start}: {listed}. Beside the other classes, so few look like a slip or a row of totals. "
        "Correct them."
    )
    remedy = Remedy(goal="keep them, by listing every label to learn", option="classes")
    return Notice(code="stray_labels", message=message, column=column).offering(remedy)
