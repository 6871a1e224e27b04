"""Fits off the default path, each beside its peer: many classes, tuned penalties, Firth and sgd."""

import time
import warnings
from functools import partial
from statistics import median
from types import SimpleNamespace

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.metrics import log_loss

import linserve_core
from benchmarks.environments import print_header, print_row
from benchmarks.fitting import make_rows
from benchmarks.tables import make_table
from linserve.requests import TrainOptions, Upload
from linserve.use_cases.train import train

ROUNDS = 3
TOLERANCES = [1e-4, 1e-5, 1e-6, 1e-7, 1e-8]
SAME_LOSS = 1e-8
# Rows, number columns, classes, epochs
DESCENTS = [
    (7_000, 45, 2, 100),
    (10_000, 5, 2, 100),
    (200_000, 50, 2, 10),
    (10_000, 20, 10, 30),
    (500, 10, 2, 100),
    (5_000, 500, 2, 30),
]


def seconds(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def compare(name, own, peer_name, peer):
    """In turns, since the machine's own speed drifts."""
    ours, theirs = np.transpose([(seconds(own), seconds(peer)) for _ in range(ROUNDS)])
    times = f"{median(ours):.2f}", f"{median(theirs):.2f}"
    print_row(name, *times, peer_name, f"{median(ours / theirs):.2f}×")


def quickest_to(least, X, y):
    """scikit-learn's quickest solver, at the loosest tolerance that reaches the same objective."""

    def reaches(peer):
        loss = log_loss(y, peer.fit(X, y).predict_proba(X), normalize=False)
        return loss + (peer.coef_**2).sum() / 2 <= least * (1 + SAME_LOSS)

    def loosest(solver):
        peers = (LogisticRegression(solver=solver, tol=tol, max_iter=5000) for tol in TOLERANCES)
        return next(filter(reaches, peers), None)

    peers = filter(None, map(loosest, ["lbfgs", "newton-cg"]))
    return min(peers, key=lambda peer: seconds(partial(peer.fit, X, y)))


def clusters(n_rows, n_numbers, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(0, n_classes, n_rows)
    X = rng.normal(size=(n_classes, n_numbers))[y] + rng.normal(size=(n_rows, n_numbers))
    return (X - X.mean(axis=0)) / X.std(axis=0), y


def many_classes():
    correlated = make_rows(6_000, 30, 77, 0)
    tables = {
        "correlated columns": (correlated["numbers"], correlated["y"]),
        "classes well apart": clusters(6_000, 30, 77),
    }
    for name, (X, y) in tables.items():
        own = partial(linserve_core.fit, X, y)
        peer = quickest_to(own().fit.loss_history[-1] * len(y), X, y)
        name = f"77 classes, 6,000 × 30, {name}"
        compare(name, own, f"scikit-learn {peer.solver}", partial(peer.fit, X, y))


def training(table: pd.DataFrame, **options):
    """All of it, from the CSV to the artifact, with its five folds."""
    body = table.to_csv(index=False).encode()
    upload = Upload(body, "text/csv", "", TrainOptions(target="y", **options))
    server = SimpleNamespace(report_progress=lambda _: None, version=lambda *_: None)
    return partial(train, upload, server)


def tuned_trainings():
    table = make_table(7_000, 4, 15, n_levels=3)
    default = training(table)
    default()
    for option, value in [("l2", "auto"), ("l1", "auto"), ("firth", True)]:
        name = f"training with `{option}: {str(value).lower()}`, 7,000 × 19"
        compare(name, training(table, **{option: value}), "the default training", default)


def descents():
    for n_rows, n_numbers, n_classes, epochs in DESCENTS:
        rows = make_rows(n_rows, n_numbers, n_classes, 0)
        X, y = rows["numbers"], rows["y"]
        peer = SGDClassifier(loss="log_loss", max_iter=epochs, tol=None)
        own = partial(linserve_core.fit, X, y, solver="sgd", epochs=epochs)
        name = f"`sgd`, {n_rows:,} × {n_numbers}, {n_classes} classes, {epochs} epochs"
        compare(name, own, "`SGDClassifier`", partial(peer.fit, X, y))


def main():
    warnings.simplefilter("ignore")
    print_header("Fit", "linserve, s", "Peer, s", "Peer", "Times as long")
    many_classes()
    tuned_trainings()
    descents()


if __name__ == "__main__":
    main()
