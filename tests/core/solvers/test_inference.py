import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from linserve_core import fit
from linserve_core.analysis.coefficients import coefficients
from tests.core.judging import codes
from tests.datasets import noisy_classes

seeds = st.integers(0, 10_000)


def column(model, name):
    return np.array([getattr(c, name) for c in coefficients(model)])


@pytest.mark.parametrize("positive", [0, 1])
def test_intervals_agree_with_statsmodels_under_whole_weights(positive):
    X, y = noisy_classes(0, n_columns=2)
    X, weights = X / X.std(axis=0), np.arange(len(y)) % 3 + 1
    binomial = sm.families.Binomial()
    oracle = sm.GLM(y == positive, sm.add_constant(X), binomial, freq_weights=weights).fit(
        tol=1e-12
    )
    model = fit(X, y, l2=0, weights=weights, positive=positive)
    assert_allclose(column(model, "std_error"), oracle.bse, rtol=1e-6)
    assert_allclose(column(model, "p_value"), oracle.pvalues, rtol=1e-4)
    assert_allclose(column(model, "interval"), oracle.conf_int(), rtol=1e-6)
    assert_allclose(column(model, "odds_ratio_interval"), np.exp(oracle.conf_int()), rtol=1e-6)
    assert model.fit.log_likelihood == pytest.approx(oracle.llf)


def test_softmax_errors_are_those_of_statsmodels_for_coefficients_that_add_up_to_zero():
    X, y = noisy_classes(0, n_rows=400, n_columns=2, n_classes=4)
    oracle = sm.MNLogit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)
    centring = np.kron((np.eye(4) - 1 / 4)[:, 1:], np.eye(3))
    model = fit(X, y, l2=0)
    assert_allclose(column(model, "estimate"), centring @ oracle.params.ravel("F"), rtol=1e-6)
    variances = np.diag(centring @ oracle.cov_params() @ centring.T)
    assert_allclose(column(model, "std_error"), np.sqrt(variances), rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"l2": 1},
        {"l1": 0.1},
        {"l2": "auto"},
        {"kind": "lda"},
        {"class_weight": "balanced"},
        {"class_weight": {1: 2}},
        {"resample": "smote"},
        {"focal_gamma": 2},
        {"solver": "gd", "epochs": 20},
        {"weights": np.full(200, 0.5)},
        {"firth": True, "class_weight": "balanced"},
    ],
    ids=lambda options: "-".join(options),
)
def test_errors_are_null_where_they_would_not_be_valid(options):
    model = fit(*noisy_classes(0), **{"l2": 0} | options)
    for name in ("std_error", "p_value", "interval", "odds_ratio_interval"):
        assert set(column(model, name)) == {None}


@pytest.mark.parametrize("counts", [(5, 0, 0, 7), (3, 1, 1, 3), (10, 2, 0, 4)])
def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell(counts):
    X, y = np.repeat([0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    a, b, c, d = np.add(counts, 0.5)
    model = fit(X, y, firth=True)
    assert_allclose(column(model, "estimate"), np.log([b / a, a * d / (b * c)]), atol=1e-7)
    assert (model.fit.converged, codes(model)) == (True, [])


@settings(max_examples=25)
@given(seeds, st.integers(8, 60), st.booleans())
def test_firth_maximises_the_penalised_likelihood(seed, n_rows, separated):
    X, y = noisy_classes(seed, n_rows, n_columns=2)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    y = (X[:, 0] > 0).astype(int) if separated else y
    terms, weights = sm.add_constant(X), np.arange(n_rows) % 2 + 1

    def information(beta):
        p = expit(terms @ beta)
        return terms.T * (weights * p * (1 - p)) @ terms

    def log_likelihood(beta):
        return weights @ log_expit((2 * y - 1) * (terms @ beta))

    def loss(beta):
        return -log_likelihood(beta) - np.linalg.slogdet(information(beta))[1] / 2

    model = fit(X, y, firth=True, weights=weights)
    found = column(model, "estimate")
    assert model.fit.converged
    assert loss(found) <= minimize(loss, found + 0.01, method="Nelder-Mead", tol=1e-10).fun + 1e-10
    assert_allclose(column(model, "std_error") ** 2, np.diag(np.linalg.inv(information(found))))
    assert model.fit.log_likelihood == pytest.approx(log_likelihood(found))


def test_firth_is_not_caught_by_the_minimum_that_a_far_row_makes():
    model = fit(np.r_[1:11, 50][:, None], [0] * 5 + [1] * 6, firth=True)
    assert_allclose(column(model, "estimate"), [-5.339, 0.971], atol=1e-3)


def test_firth_converges_on_many_rows_that_separate():
    X = np.random.RandomState(0).randn(500, 10)
    y = X.sum(axis=1) > 0
    model, terms = fit(X, y, firth=True), sm.add_constant(X)
    p = model.predict_proba(X)[:, 1]
    scaled = terms * np.sqrt(p * (1 - p))[:, None]
    leverages = np.vecdot(scaled, np.linalg.pinv(scaled).T)
    assert_allclose(terms.T @ (y - p + leverages * (0.5 - p)), 0, atol=1e-6)
    assert model.fit.converged
