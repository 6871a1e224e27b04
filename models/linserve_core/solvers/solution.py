"""What every solver hands back."""

from dataclasses import dataclass, field

from linserve_core.errors import Notice
from linserve_core.model import Discriminants, Model
from linserve_core.prediction.links import Link
from linserve_core.records import Floats
from linserve_core.solvers.design import Design
from linserve_core.solvers.sufficient_statistics import Moments

# An approximate fit may end on a step that moves no weight further, with no pass to check it.
SHORT_STEP = 0.1


@dataclass(frozen=True)
class Minimum:
    """Where a minimiser stopped."""

    point: Floats
    gradient: Floats
    converged: bool
    values: list[float]
    """The objective at the start, and after each iteration."""


@dataclass(frozen=True)
class Solution:
    """A solver's part of a model."""

    weights: Floats
    """Scores × terms, on the encoder's scale, each row starting with its intercept."""
    link: Link
    log_likelihood: float
    notices: list[Notice]
    drops_first_levels: bool
    converged: bool = True
    loss_history: list[float] = field(default_factory=list)
    std_errors: Floats | None = None
    n_clusters: int | None = None
    """If the standard errors allow for groups, how many there are."""
    n_estimated: int | None = None
    """For a maximum of the likelihood of independent rows, how many weights were free."""
    unbounded: list[int] = field(default_factory=list)
    discriminants: Discriminants | None = None
    moments: Moments | None = None


@dataclass(frozen=True)
class Fit:
    """A model, with what tuning and updates need to know of how it came about."""

    model: Model
    class_totals: Floats
    """Each class's weight in the fit."""
    design: Design | None
    """None if it holds made-up rows, which are large and no use to an update."""
    moments: Moments | None
