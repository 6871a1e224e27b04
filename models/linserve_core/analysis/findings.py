"""What is found of each column, as it is stored and sent."""

from linserve_core.records import Record


class LikelihoodRatio(Record):
    """Whether a maximum-likelihood fit gains more from some terms than chance would give."""

    statistic: float | None
    """Twice the gain in log-likelihood. Null if the fit without them didn't converge."""
    df: int
    """The degrees of freedom: how many coefficients they add. 0 if others can stand for them."""
    p_value: float | None
    """By the χ² distribution. Null if `statistic` is, or if `df` is 0."""


class ColumnTest(LikelihoodRatio):
    """The likelihood-ratio test of the model against one without a column."""

    column: str
    """The column, whose interactions go with it, or an interaction such as `age × sex`."""


class Importance(Record):
    """How much a column moves the score."""

    column: str
    """The column, or a pair such as `age × sex`."""
    importance: float
    """The mean size of its contribution, as explanations give it, over the training rows."""
