import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.covariance import ledoit_wolf_shrinkage, shrunk_covariance
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

from linserve_core import LinserveError, fit
from linserve_core.analysis.coefficients import coefficients, directions
from tests.datasets import B_X, B_Y, MELON_X, MELON_Y, noisy_classes


def residuals(X, y):
    return X - np.array([X[y == label].mean(axis=0) for label in np.unique(y)])[y]


def pooled_covariance(X, y):
    centred = residuals(X, y)
    return centred.T @ centred / (len(y) - len(np.unique(y)))


def test_watermelon_matches_the_published_fit():
    model = fit(MELON_X, MELON_Y, kind="lda")
    direction = np.array(directions(model).directions[0])
    assert_allclose(direction / np.linalg.norm(direction), [0.194541, 0.980894], atol=1e-6)
    assert_allclose([c.estimate for c in coefficients(model)[1:]], [2.197647, 11.080734], atol=1e-6)
    assert (model.predict(MELON_X) == MELON_Y).sum() == 12


def test_iris_matches_fisher():
    X, y = load_iris(return_X_y=True)
    model = fit(X, y, kind="lda")
    found = directions(model)
    assert_allclose(found.directions[0], [-0.829378, -1.534473, 2.201212, 2.810460], atol=1e-6)
    assert_allclose(found.explained, [0.9912, 0.0088], atol=1e-4)
    assert (model.predict(X) != y).sum() == 3
    assert_allclose(model.transform(X), (X - X.mean(axis=0)) @ np.transpose(found.directions))
    assert_allclose(pooled_covariance(model.transform(X), y), np.eye(2), atol=1e-12)


@given(st.integers(0, 10_000), st.integers(2, 4), st.sampled_from([0, 0.3, 1]), st.booleans())
def test_posteriors_follow_bayes_rule(seed, n_classes, shrinkage, with_priors):
    X, y = noisy_classes(seed, n_classes=n_classes)
    given_priors = np.random.default_rng(seed).dirichlet([5] * n_classes) if with_priors else None
    priors = given_priors if with_priors else np.bincount(y) / len(y)
    Z = scale(X)
    covariance = shrunk_covariance(pooled_covariance(Z, y), shrinkage)
    densities = [multivariate_normal(Z[y == k].mean(0), covariance).logpdf(Z) for k in set(y)]
    model = fit(X, y, kind="lda", shrinkage=shrinkage, priors=given_priors)
    expected = softmax(np.transpose(densities) + np.log(priors), axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)
    assert model.fit.log_likelihood == pytest.approx(np.log(expected[range(len(y)), y]).sum())


def test_three_classes_on_a_line():
    model = fit([[-1], [1], [1], [3], [3], [5]], list("aabbcc"), kind="lda")
    assert_allclose(model.predict_proba([[2]]), [[0.211942, 0.576117, 0.211942]], atol=1e-6)


def test_priors_by_label_equal_priors_in_order():
    by_label = fit(B_X, B_Y, kind="lda", priors={1: 0.2, 0: 0.8})
    assert_allclose(by_label.predict_proba([[0.5]]), [[0.8, 0.2]])


def test_auto_shrinkage_is_ledoit_wolf():
    X, y = noisy_classes(1, n_rows=40, n_columns=15, n_classes=3)
    expected = ledoit_wolf_shrinkage(residuals(scale(X), y), assume_centered=True)
    model = fit(X, y, kind="lda", shrinkage="auto")
    assert model.discriminants.shrinkage == pytest.approx(expected)


@pytest.mark.parametrize("shrinkage", [0, 0.5, "auto"])
@pytest.mark.parametrize("copies", [2, 3, 7])
def test_no_variance_within_the_classes_splits_halfway(shrinkage, copies):
    X, y = [[2]] * copies + [[7]] * (copies + 1), ["a"] * copies + ["b"] * (copies + 1)
    model = fit(X, y, kind="lda", shrinkage=shrinkage)
    assert model.predict([[4.499], [4.501]]).tolist() == ["a", "b"]
    assert [warning.code for warning in model.warnings] == ["separation"]


def test_more_columns_than_rows_is_shrunk_and_says_so():
    rng = np.random.default_rng(0)
    y = np.arange(220) % 2
    X = rng.normal(size=(220, 100)) + 0.6 * y[:, None]
    model = fit(X[:20], y[:20], kind="lda")
    assert [warning.code for warning in model.warnings] == ["shrinkage_applied"]
    assert (model.predict(X[20:]) == y[20:]).mean() > 0.95


@pytest.mark.parametrize(("extra", "code"), [(1 - B_X, "collinear"), (B_X * 0 + 0.1, "constant")])
def test_a_column_that_adds_nothing_changes_nothing(extra, code):
    X = np.hstack([B_X, extra])
    model = fit(X, B_Y, kind="lda")
    assert_allclose(model.predict_proba(X), fit(B_X, B_Y, kind="lda").predict_proba(B_X))
    assert [(warning.code, warning.column) for warning in model.warnings] == [(code, "x1")]


def test_only_constant_columns_give_the_priors():
    model = fit(np.ones((4, 1)), [0, 0, 0, 1], kind="lda")
    assert_allclose(model.predict_proba([[3]]), [[0.75, 0.25]])
    assert model.transform([[3]]).shape == (1, 0)


def test_only_lda_transforms():
    with pytest.raises(LinserveError, match="Only LDA"):
        fit(B_X, B_Y).transform(B_X)
