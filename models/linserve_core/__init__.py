"""Linear classifiers on arrays: logistic regression, softmax and LDA."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linserve_core.data.in_memory import MemoryDataset
from linserve_core.errors import LinserveError
from linserve_core.model import Model
from linserve_core.options import FitOptions, parse_options

__all__ = ["LinserveError", "Model", "fit"]


def fit(X: ArrayLike, y: ArrayLike, *, weights: ArrayLike | None = None, **options: Any) -> Model:
    """Fit a classifier to labelled rows, as training through the service does.

    Parameters:
        X: A matrix of numbers, in which NaN is a blank, or a pandas frame, whose text and
            categorical columns become categories. Its datetime columns need `dates` or
            `flexible`, and its free text `text` or `flexible`.
        y: A label for each row: strings, integers or booleans.
        weights: A number for each row. A weight of 3 counts as three copies.
        options: The fields of `FitOptions`, such as `kind`, `l2`, `class_weight` and `calibration`.

    Raises:
        LinserveError: For bad input. It is a `ValueError` with a stable `code`.

    Example:
        >>> import linserve_core
        >>> hours, passed = [[1], [2], [3], [4], [5], [6]], ["no", "no", "yes", "no", "yes", "yes"]
        >>> model = linserve_core.fit(hours, passed, l2=0)
        >>> model.predict([[1.5], [5.5]]).tolist()
        ['no', 'yes']
    """
    # Imported here so that a process that only scores never loads SciPy.
    from linserve_core.pipeline import fit_model

    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in options.items()
    }
    parsed = parse_options(FitOptions, plain, strict=False)
    return fit_model(MemoryDataset.from_arrays(X, y, weights), parsed)
