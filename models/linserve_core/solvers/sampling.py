"""When a fit to many rows starts on a sample of them, and how large that is."""

import math

from linserve_core.solvers.design import Design
from linserve_core.solvers.objective import Objective

_FEWEST_ROWS = 20_000
_FEWEST_ROWS_PER_WEIGHT = 40
_SAMPLED_ROWS_PER_TERM = 100
_LEAST_SHARE_SAMPLED, _MOST_SHARE_SAMPLED = 1 / 16, 1 / 4


def has_many_rows(design: Design) -> bool:
    return design.n_rows >= _FEWEST_ROWS and not (design.earlier or design.rows.is_private)


def is_worth_sampling(objective: Objective) -> bool:
    is_plain = objective.has_exact_hessian and not (objective.is_wide or objective.l1.any())
    fewest = _FEWEST_ROWS_PER_WEIGHT * len(objective.start)
    return is_plain and has_many_rows(objective.design) and objective.design.n_rows >= fewest


def sampled(objective: Objective) -> Objective | None:
    """The objective on a sample of the rows; None where there would be nothing to gain."""
    if not is_worth_sampling(objective):
        return None
    n_rows = objective.design.n_rows
    # With more scores there are more weights, but each row also says more about them.
    size = math.sqrt(len(objective.start) * objective.design.width)
    share = _SAMPLED_ROWS_PER_TERM * size / n_rows
    design = objective.design.subsampled(min(max(share, _LEAST_SHARE_SAMPLED), _MOST_SHARE_SAMPLED))
    return objective.on_sample(design) if design.n_rows < n_rows / 2 else None
