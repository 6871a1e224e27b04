"""The stored form of what a version keeps for updates: numpy's .npz, opened without pickles."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from linserve.registry.arrays_file import dump_arrays, load_arrays
from linserve_core.model import Model
from linserve_core.records import Floats
from linserve_core.solvers.class_pairs import ClassPairs
from linserve_core.solvers.sufficient_statistics import (
    EarlierLoss,
    Moments,
    Quadratic,
    SufficientStatistics,
)


def dump_statistics(earlier: SufficientStatistics) -> bytes:
    """The sufficient statistics as stored, for the next update.

    Changing a name or a meaning here changes the format: see docs/storage.md.
    """
    arrays = {
        "counts": np.array([earlier.n_rows, earlier.weight, earlier.approximation_error]),
        "class_totals": earlier.class_totals,
        "signal_left": np.array(earlier.signal_left),
    }
    if earlier.moments:
        arrays |= {"means": earlier.moments.means, "scatter": _upper(earlier.moments.scatter)}
    for index, loss in enumerate(own.expansion for own in earlier.losses):
        arrays[f"linear_{index}"] = np.append(loss.constant, loss.linear)
        if isinstance(own := loss.curvature, ClassPairs):
            blocks = np.array(list(map(_upper, own.blocks)))
            arrays |= {"intercept_rows": own.intercept_rows, "pairs": own.pairs, "blocks": blocks}
        else:
            arrays[f"hessian_{index}"] = _upper(loss.hessian)
    return dump_arrays(arrays)


def load_statistics(dump: bytes, model: Model) -> SufficientStatistics:
    """Raises ValueError if it is damaged."""
    try:
        arrays = load_arrays(dump)
        (n_rows, weight, approximation_error), totals = arrays["counts"], arrays["class_totals"]
        moments, losses = None, []
        if model.kind == "lda":
            moments = Moments(
                totals, arrays["means"], _whole(arrays["scatter"], model.weights.shape[1])
            )
        else:
            points = model.weights if model.link == "one_vs_rest" else [model.weights.ravel()]
            for index, point in enumerate(points):
                linear = arrays[f"linear_{index}"]
                expansion = Quadratic(linear[0], linear[1:], _curvature(arrays, index, model))
                losses.append(EarlierLoss.about(point, expansion, float(totals.sum())))
    except LookupError as error:
        raise ValueError("the statistics are damaged") from error
    return SufficientStatistics(
        model.encoder,
        int(n_rows),
        float(weight),
        totals,
        moments,
        losses,
        float(approximation_error),
        float(arrays.get("signal_left", 1)),
    )


def _curvature(arrays: dict[str, NDArray[Any]], index: int, model: Model) -> Floats | ClassPairs:
    if "blocks" in arrays:
        blocks = np.array([_whole(own, model.encoder.width) for own in arrays["blocks"]])
        return ClassPairs(arrays["intercept_rows"], arrays["pairs"], blocks)
    return _whole(arrays[f"hessian_{index}"], len(arrays[f"linear_{index}"]) - 1)


def _upper(symmetric: Floats) -> Floats:
    return symmetric[np.triu_indices(len(symmetric))]


def _whole(upper: Floats, size: int) -> Floats:
    matrix, indices = np.empty((size, size)), np.triu_indices(size)
    matrix[indices] = matrix.T[indices] = upper
    return matrix
