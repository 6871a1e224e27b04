"""Times linserve or a peer on the saved rows, or finds the quickest peer. Prints JSON."""

import json
import sys
import time
import tracemalloc
import warnings
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np
import pandas as pd

TOLERANCES = [1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8]
RUNS = 2
# A solver that is this far behind the quickest so far is not tried at tighter tolerances.
HOPELESS = 1.5


def load(folder):
    numbers, codes, y = (np.load(folder / f"{name}.npy") for name in ("numbers", "codes", "y"))
    if not codes.size:
        return numbers, y
    frame = pd.DataFrame(numbers).add_prefix("n")
    return frame.assign(**{f"c{n}": pd.Categorical(c) for n, c in enumerate(codes.T)}), y


def timed(fit):
    began = time.perf_counter()
    result = fit()
    return time.perf_counter() - began, result


def time_linserve(X, y, kind, excess):
    import linserve_core
    from linserve_core.analysis.coefficients import coefficients
    from linserve_core.features.encoder import rebase

    def fit():
        return linserve_core.fit(X, y, kind=kind)

    seconds = min(timed(fit)[0] for _ in range(RUNS))
    tracemalloc.start()
    model = fit()
    memory = tracemalloc.get_traced_memory()[1]
    weights = np.reshape([c.estimate for c in coefficients(model)], (len(model.weights), -1))
    # Levels are shown against their first, but are penalised about their mean.
    for levels in model.encoder.factors:
        rebase(weights, levels, weights[:, levels].mean(axis=1))
    return {"seconds": seconds, "memory": memory, "excess": excess(weights)}


def peer_solvers(X, y, kind):
    """Each takes a tolerance, and gives scores × (intercept and terms)."""
    from glum import GeneralizedLinearRegressor
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression

    def weights_of(estimator):
        estimator.fit(X, y)
        return np.column_stack([estimator.intercept_, np.atleast_2d(estimator.coef_)])

    def sklearn(solver):
        if kind == "lda":
            return lambda _: weights_of(LinearDiscriminantAnalysis(solver=solver))
        return lambda tol: weights_of(LogisticRegression(solver=solver, tol=tol, max_iter=2000))

    def glum(solver):
        options = {"family": "binomial", "alpha": 1 / len(y), "l1_ratio": 0}
        options["max_iter"] = 1000 if solver == "lbfgs" else 20
        return lambda tol: weights_of(
            GeneralizedLinearRegressor(solver=solver, gradient_tol=tol, **options)
        )

    names = ["lsqr", "eigen", "svd"] if kind == "lda" else ["newton-cholesky", "lbfgs", "newton-cg"]
    solvers = {}
    if isinstance(X, np.ndarray):
        solvers |= {f"scikit-learn {name}": sklearn(name) for name in names}
    if kind == "logistic":
        solvers |= {f"glum {name}": glum(name) for name in ("irls-ls", "lbfgs")}
    return solvers


def quickest_peer(X, y, kind, excess):
    """The solver, and the loosest tolerance that brings it within 1e-8."""
    least, best = np.inf, None
    for name, solve in peer_solvers(X, y, kind).items():
        for tolerance in TOLERANCES:
            seconds, weights = timed(partial(solve, tolerance))
            if seconds > HOPELESS * least:
                break
            if excess(weights) <= 1e-8:
                seconds = min(seconds, timed(partial(solve, tolerance))[0])
                least, best = min((least, best), (seconds, [name, tolerance]), key=itemgetter(0))
                break
    return best


def objective(weights, folder):
    """Summed log loss + ½‖β‖², worked out here so that every library is judged alike."""
    numbers, codes, y = (
        np.load(folder / f"{n}.npy", mmap_mode="r") for n in ("numbers", "codes", "y")
    )
    start = 1 + numbers.shape[1]
    scores = weights[:, 0] + numbers @ weights[:, 1:start].T
    for column in codes.T:
        scores += weights[:, start + column].T
        start += column.max() + 1
    if len(weights) == 1:
        scores = np.column_stack([np.zeros(len(y)), scores])
    losses = np.logaddexp.reduce(scores, axis=1) - scores[np.arange(len(y)), y]
    return losses.sum() + (weights[:, 1:] ** 2).sum() / 2


def main(task, kind, folder, solver=None, tolerance=None):
    warnings.simplefilter("ignore")
    X, y = load(folder)

    def excess(weights):
        return abs(objective(weights, folder) / np.load(folder / "best.npy") - 1)

    if task == "linserve":
        return time_linserve(X, y, kind, excess)
    solvers = peer_solvers(X, y, kind)
    if task == "peer":
        return min(timed(partial(solvers[solver], float(tolerance)))[0] for _ in range(RUNS))
    # The best objective comes from a peer, run far past the tolerance that is asked for.
    np.save(folder / "best.npy", objective(next(iter(solvers.values()))(1e-10), folder))
    return quickest_peer(X, y, kind, excess)


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], sys.argv[2], Path(sys.argv[3]), *sys.argv[4:])))
