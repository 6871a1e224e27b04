"""The stored form of what a version keeps for updates: numpy's .npz, opened without pickles."""

import io
from zipfile import BadZipFile

import numpy as np

from linserve_core.model import Model
from linserve_core.records import Floats
from linserve_core.solvers.sufficient_statistics import Moments, Past, PastLoss, Quadratic


def dump_past(past: Past) -> bytes:
    """Changing a name or a meaning here changes the format: see docs/storage.md."""
    arrays = {
        "counts": np.array([past.n_rows, past.weight, past.strain]),
        "class_totals": past.class_totals,
        "signal_left": np.array(past.signal_left),
    }
    if past.moments:
        arrays |= {"means": past.moments.means, "scatter": _upper(past.moments.scatter)}
    for place, loss in enumerate(own.expansion for own in past.losses):
        arrays[f"linear_{place}"] = np.append(loss.constant, loss.linear)
        arrays[f"hessian_{place}"] = _upper(loss.hessian)
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **arrays)
    return file.getvalue()


def load_past(dump: bytes, model: Model) -> Past:
    """Raises ValueError if it is damaged, which the archive's checksums show."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(dump)) as file:
            arrays = dict(file)
        (n_rows, weight, strain), totals = arrays["counts"], arrays["class_totals"]
        moments, losses = None, []
        if model.kind == "lda":
            moments = Moments(
                totals, arrays["means"], _whole(arrays["scatter"], model.weights.shape[1])
            )
        else:
            points = model.weights if model.link == "one_vs_rest" else [model.weights.ravel()]
            for place, point in enumerate(points):
                linear, hessian = arrays[f"linear_{place}"], arrays[f"hessian_{place}"]
                expansion = Quadratic(linear[0], linear[1:], _whole(hessian, len(linear) - 1))
                losses.append(PastLoss.about(point, expansion, float(totals.sum())))
    except (BadZipFile, LookupError, OSError, EOFError, RuntimeError) as error:
        raise ValueError("the past is damaged") from error
    return Past(
        model.encoder,
        int(n_rows),
        float(weight),
        totals,
        moments,
        losses,
        float(strain),
        float(arrays.get("signal_left", 1)),
    )


def _upper(symmetric: Floats) -> Floats:
    return symmetric[np.triu_indices(len(symmetric))]


def _whole(upper: Floats, size: int) -> Floats:
    matrix, places = np.empty((size, size)), np.triu_indices(size)
    matrix[places] = matrix.T[places] = upper
    return matrix
