import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from linserve_core import fit
from linserve_core.analysis.coefficients import coefficients
from linserve_core.data.columns import Category, Features
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model
from tests.core.judging import dataset_of
from tests.datasets import noisy_classes

seeds = st.integers(0, 10_000)


def distance_from_optimum(model, features, terms, y, l1, l2):
    """The largest breach of the conditions that only the elastic net's minimum meets."""
    residuals = model.predict_proba(features) - np.eye(len(model.classes))[y]
    residuals = residuals[:, -len(model.weights) :]
    weights = model.weights[:, 1:].T
    slopes = terms.T @ residuals + l2 * weights
    breaches = np.where(weights, np.abs(slopes + l1 * np.sign(weights)), np.abs(slopes) - l1)
    return max(breaches.max(), np.abs(residuals.sum(axis=0)).max())


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(("l1", "l2"), [(6.0, 0.0), (4.0, 3.0)])
def test_l1_and_the_elastic_net_agree_with_scikit_learn_down_to_the_zeros(n_classes, l1, l2):
    X, y = noisy_classes(3, n_columns=10, n_classes=n_classes)
    oracle = LogisticRegression(
        C=1 / (l1 + l2), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-11, max_iter=10_000
    ).fit(StandardScaler().fit_transform(X), y)
    weights = fit(X, y, l1=l1, l2=l2).weights[:, 1:]
    assert_allclose(weights, oracle.coef_, atol=1e-7)
    assert ((weights == 0) == (oracle.coef_ == 0)).all()
    assert 0 < (weights == 0).sum() < weights.size


@given(seeds, st.integers(2, 4), st.sampled_from([0.01, 0.5, 5]), st.sampled_from([0, 1]))
def test_l1_is_optimal_with_repeated_columns_full_categories_and_few_rows(seed, n_classes, l1, l2):
    rng = np.random.default_rng(seed)
    X, y = noisy_classes(seed, rng.integers(12, 150), rng.integers(1, 30), n_classes)
    X = np.column_stack([X, X[:, 0], X[:, :2].sum(axis=1)])
    levels = np.arange(len(y)) % 6
    features = Features(list(map(str, range(X.shape[1]))), X, [Category("c", "abcdef", levels)])
    model = fit_model(dataset_of(features, y), FitOptions(l1=l1, l2=l2))
    terms = np.column_stack([StandardScaler().fit_transform(X), np.eye(6)[levels]])
    assert model.fit.converged
    assert distance_from_optimum(model, features, terms, y, l1, l2) < 1e-6


@pytest.mark.parametrize(("n_columns", "n_classes", "l2"), [(1500, 2, 0), (350, 4, 1)])
def test_l1_is_optimal_when_too_wide_for_a_hessian(n_columns, n_classes, l2, monkeypatch):
    monkeypatch.delattr("linserve_core.solvers.objective.Objective.hessian")
    X, y = noisy_classes(0, 120, n_columns, n_classes)
    model = fit(X, y, l1=2, l2=l2)
    assert model.fit.converged
    assert distance_from_optimum(model, X, StandardScaler().fit_transform(X), y, 2, l2) < 1e-4
    assert 0.8 < (model.weights == 0).mean() < 1


def test_a_dropped_coefficient_is_a_plain_zero_with_no_p_value():
    X, y = noisy_classes(0)
    dropped = coefficients(fit(X, y, l1=1000, positive=0))[1:]
    assert {(repr(c.estimate), c.odds_ratio, c.p_value) for c in dropped} == {("0.0", 1, None)}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_without_standardising_the_penalty_falls_on_the_columns_as_they_are(n_classes):
    X, y = noisy_classes(5, n_classes=n_classes)
    oracle = LogisticRegression(C=1 / 3, solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = fit(X, y, l2=3, standardize=False)
    assert_allclose(model.predict_proba(X), oracle.predict_proba(X), atol=1e-8)
    assert np.abs(model.predict_proba(X) - fit(X, y, l2=3).predict_proba(X)).max() > 0.01


def test_l1_without_standardising_agrees_with_scikit_learn():
    X, y = noisy_classes(5)
    X = StandardScaler().fit_transform(X) * [0.02, 0.5, 1, 2]
    oracle = LogisticRegression(C=0.5, l1_ratio=1, solver="saga", tol=1e-12, max_iter=10_000)
    found = [c.estimate for c in coefficients(fit(X, y, l1=2, l2=0, standardize=False))]
    assert_allclose(found[1:], oracle.fit(X, y).coef_[0], atol=1e-7)


@pytest.mark.parametrize(("n_rows", "n_columns", "n_classes"), [(150, 40, 2), (200, 6, 3)])
def test_auto_l2_is_the_one_that_a_grid_search_picks(n_rows, n_columns, n_classes):
    X, y = noisy_classes(4, n_rows, n_columns, n_classes)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LogisticRegression(solver="newton-cholesky")),
        {"logisticregression__C": np.logspace(-3, 1, 9)},
        cv=StratifiedKFold(5, shuffle=True, random_state=2),
        scoring="neg_log_loss",
    ).fit(X, y)
    model = fit(X, y, l2="auto", seed=2)
    assert model.fit.l2 == pytest.approx(1 / search.best_params_["logisticregression__C"])
    assert_allclose(model.weights, fit(X, y, l2=model.fit.l2).weights)


@pytest.mark.parametrize("l2", [0, 1, "auto"])
def test_auto_l1_keeps_the_signal_and_drops_most_of_the_noise(l2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 60))
    model = fit(X, 2 * X[:, :3].sum(axis=1) + rng.logistic(size=300) > 0, l1="auto", l2=l2)
    kept = model.weights[0, 1:] != 0
    assert kept[:3].all()
    assert kept[3:].mean() < 0.5
    assert model.fit.l2 == (model.fit.l1 if l2 == "auto" else l2)


def test_a_weak_lasso_converges_on_nearly_separable_and_collinear_rows():
    X, y = load_breast_cancer(return_X_y=True)
    model = fit(X, y, l1=0.01, l2=0)
    assert model.fit.converged
    assert distance_from_optimum(model, X, StandardScaler().fit_transform(X), y, 0.01, 0) < 1e-7
