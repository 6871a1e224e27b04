import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from sklearn.preprocessing import StandardScaler

from linserve_core import LinserveError, fit
from linserve_core.analysis.coefficients import coefficients
from linserve_core.data.columns import Category, Features
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model
from linserve_core.solvers import descent
from tests.core.judging import codes, dataset_of, measured
from tests.datasets import noisy_classes, tutorial_blobs

TUTORIAL = {"solver": "gd", "learning_rate": 0.1, "standardize": False, "l2": 0}


def test_the_logistic_tutorial_run():
    X, y = tutorial_blobs()
    model = fit(X, y, **TUTORIAL, epochs=1000)
    found = [c.estimate for c in coefficients(model)]
    assert_allclose(found, [-5.790789, 0.969814, 0.790647], atol=1e-6)
    metrics = measured(model, X, y)
    figures = [metrics.accuracy, metrics.precision, metrics.recall, metrics.f1, metrics.auc]
    assert_allclose(figures, [0.965, 0.9697, 0.96, 0.9648, 0.9964], atol=5e-5)
    assert len(model.fit.loss_history) == model.fit.iterations == 1000
    assert (np.diff(model.fit.loss_history) < 0).all()
    assert model.fit.loss_history[-1] == pytest.approx(metrics.log_loss)
    assert (model.fit.converged, model.std_errors) == (False, None)
    assert "raise `epochs`" in model.warnings[0].message


def test_the_softmax_tutorial_run():
    random = np.random.RandomState(42)
    X = np.vstack([random.normal(centre, 1, (100, 2)) for centre in [(0, 0), (3, 3), (6, 0)]])
    y = np.repeat([0, 1, 2], 100)
    assert (fit(X, y, **TUTORIAL, epochs=500).predict(X) == y).sum() == 292
    assert (fit(X, y, l2=0).predict(X) == y).sum() == 295


@pytest.mark.parametrize(("batch_size", "cells_at_once"), [(None, 1000), (7, 1000), (7, 30)])
def test_each_step_is_the_textbook_one_on_standardised_columns(
    batch_size, cells_at_once, monkeypatch
):
    monkeypatch.setattr(descent, "_CELLS_AT_ONCE", cells_at_once)
    X, y = noisy_classes(0, n_rows=60)
    levels, weights = np.arange(60) % 3, np.random.default_rng(0).uniform(0.5, 2, 60)
    scaled = StandardScaler().fit(X, sample_weight=weights).transform(X)
    terms = np.column_stack([np.ones(60), scaled, np.eye(3)[levels]])
    beta, random, history = np.zeros(8), np.random.RandomState(5), []
    for _ in range(9):
        order = random.permutation(60)
        for rows in np.split(order, range(7, 60, 7)) if batch_size else [order]:
            errors = weights[rows] / weights.mean() * (expit(terms[rows] @ beta) - y[rows])
            penalty = 2 * np.append(0, beta[1:]) / weights.sum()
            beta -= 0.3 * (errors @ terms[rows] / len(rows) + penalty)
        loss = log_loss(y, expit(terms @ beta), sample_weight=weights)
        history.append(loss + beta[1:] @ beta[1:] / weights.sum())

    features = Features("wxyz", X, [Category("c", "abc", levels)])
    solver = "sgd" if batch_size else "gd"
    options = {"learning_rate": 0.3, "epochs": 9, "batch_size": batch_size, "l2": 2, "seed": 5}
    model = fit_model(dataset_of(features, y, weights), FitOptions(solver=solver, **options))
    assert_allclose(model.predict_proba(features)[:, 1], expit(terms @ beta), atol=1e-12)
    assert_allclose(model.fit.loss_history[-9:], history)


@pytest.mark.parametrize(
    "options", [{}, {"l1": 8}, {"kind": "logistic"}, {"focal_gamma": 1, "class_weight": "balanced"}]
)
def test_long_runs_reach_the_exact_fit(options):
    X, y = noisy_classes(1, n_classes=3)
    exact = fit(X, y, **options)
    full = fit(X, y, solver="gd", learning_rate=0.7, epochs=700, **options)
    assert full.fit.converged
    assert_allclose(full.weights, exact.weights, atol=1e-4)
    batched = fit(X, y, solver="sgd", learning_rate=0.03, epochs=200, batch_size=15, **options)
    assert_allclose(batched.predict_proba(X), exact.predict_proba(X), atol=0.03)
    for model in (full, batched):
        assert (model.weights[exact.weights == 0] == 0).sum() >= 0.7 * (exact.weights == 0).sum()


@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (1, {"learning_rate": 500}),
        (1, {"learning_rate": 1e308, "l1": 1}),
        (1e4, {"standardize": False, "l2": 0}),
        (1e200, {"standardize": False}),
    ],
)
def test_a_run_that_diverges_is_refused(solver, scale, options):
    X, y = noisy_classes(0)
    with pytest.raises(LinserveError, match="Lower `learning_rate`") as refusal:
        fit(StandardScaler().fit_transform(X) * scale, y, solver=solver, epochs=30, **options)
    assert refusal.value.code == "diverged"


def test_jitter_on_rows_with_nothing_to_learn_is_not_divergence():
    rng = np.random.default_rng(0)
    model = fit(
        rng.normal(size=(200, 8)), rng.integers(0, 2, 200), solver="sgd", batch_size=1, epochs=20
    )
    assert model.fit.loss_history[-1] > np.log(2)
    assert codes(model) == ["not_converged"]


def test_softmax_steps_are_the_textbook_ones_when_the_rows_are_too_many_to_keep(monkeypatch):
    monkeypatch.setattr(descent, "_MOST_CELLS_KEPT", 0)
    monkeypatch.setattr(descent, "_CELLS_AT_ONCE", 150)
    X, y = noisy_classes(0, n_rows=60, n_classes=3)
    terms = np.column_stack([np.ones(60), StandardScaler().fit_transform(X)])
    beta, random = np.zeros((5, 3)), np.random.RandomState(5)
    for _ in range(4):
        for rows in np.split(random.permutation(60), range(7, 60, 7)):
            errors = softmax(terms[rows] @ beta, axis=1) - np.eye(3)[y[rows]]
            beta -= 0.1 * terms[rows].T @ errors / len(rows)
    model = fit(X, y, solver="sgd", epochs=4, batch_size=7, l2=0, seed=5)
    assert_allclose(model.predict_proba(X), softmax(terms @ beta, axis=1), atol=1e-12)


def test_a_large_batch_of_many_levels_is_not_written_out():
    random = np.random.default_rng(0)
    levels = Category("c", [f"l{n}" for n in range(2_000)], random.integers(0, 2_000, 30_000))
    features, y = Features("x", random.normal(size=(30_000, 1)), [levels]), np.arange(30_000) % 2
    tracemalloc.start()
    try:
        fit_model(dataset_of(features, y), FitOptions(solver="sgd", epochs=1, batch_size=20_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 20_000 * 2_000 * 8 / 4
