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
    """Fit a classifier to a matrix of numbers or a pandas frame, and a label per row.

    NaN is a blank. `weights` has a number for each row, and the other options are those of
    `FitOptions`. Bad input raises `LinserveError`, a `ValueError`.
    """
    # Imported here so that a process that only scores never loads SciPy.
    from linserve_core.pipeline import fit_model

    plain = {
        name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        for name, value in options.items()
    }
    parsed = parse_options(FitOptions, plain, strict=False)
    return fit_model(MemoryDataset.from_arrays(X, y, weights), parsed)
