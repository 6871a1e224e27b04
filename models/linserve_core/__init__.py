"""Linear classifiers on arrays: logistic regression, softmax and LDA."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from linserve_core.errors import LinserveError
from linserve_core.features.columns import Features
from linserve_core.labels import Labels
from linserve_core.model import Model
from linserve_core.options import FitOptions, parse_options

__all__ = ["LinserveError", "Model", "fit"]


def fit(X: ArrayLike, y: ArrayLike, **options: Any) -> Model:
    """Fit a classifier to a matrix of numbers, in which NaN is a blank, and a label per row.

    The options are those of `FitOptions`. Bad input raises `LinserveError`, a `ValueError`.
    """
    # Imported here so that a process that only scores never loads SciPy.
    from linserve_core.fitting import fit_model

    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in options.items()
    }
    parsed = parse_options(FitOptions, plain, strict=False)
    return fit_model(Features.from_array(X), Labels.from_array(y), parsed)
