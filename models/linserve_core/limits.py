"""Bounds on the size of a model, checked before the memory is spent."""

from linserve_core.errors import LinserveError

MAX_MAGNITUDE = 1e300
# Keeps the fourth power of a column's size finite.
MAX_SCALE = 1e60
MAX_CLASSES = 500
FEW_LEVELS = 100
MAX_LEVELS = 10_000
MAX_TERMS = 20_000
MAX_TERMS_IN_FULL_MATRIX = 5_000
MAX_COEFFICIENTS = 1_000_000
MAX_NGRAMS = 100_000
MAX_WEIGHTS_OF_TEXT = 3_000_000
MAX_WEIGHTS_UPDATABLE = 2_400
MAX_PROBABILITIES = 100_000_000
MAX_CONTRIBUTIONS = 2_000_000
MAX_SYNTHETIC_CELLS = 100_000_000
MAX_DESCENT_STEPS = 10_000_000
MAX_WEIGHT = 1e15
NEGLIGIBLE_WEIGHT = 1e-30


def check_limit(count: int, limit: int, what: str, remedy: str) -> None:
    if count > limit:
        raise LinserveError(
            "limit_exceeded", f"There are {count:,} {what}, and the limit is {limit:,}. {remedy}"
        )


def check_probabilities(n_rows: int, n_classes: int) -> None:
    check_limit(
        n_rows * n_classes, MAX_PROBABILITIES, "probabilities (rows × classes)", "Send fewer rows."
    )
