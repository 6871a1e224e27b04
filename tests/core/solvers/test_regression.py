import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from linserve_core import LinserveError, fit
from linserve_core.analysis.coefficients import coefficients
from linserve_core.solvers import newton
from linserve_core.solvers.objective import Objective
from tests.datasets import B_P, B_X, B_Y, MELON_X, MELON_Y, noisy_classes

seeds = st.integers(0, 10_000)


def converged_sklearn(l2=1.0):
    return LogisticRegression(C=1 / l2, solver="newton-cg", tol=1e-10, max_iter=1000)


def estimates(model):
    return [c.estimate for c in coefficients(model)]


def warned(model):
    return {(warning.code, warning.column) for warning in model.warnings}


def test_watermelon_matches_the_published_fit():
    model = fit(MELON_X, MELON_Y, l2=0)
    assert_allclose(estimates(model), [-4.428865, 3.158330, 12.521196], atol=1e-6)
    assert (model.predict(MELON_X) == MELON_Y).sum() == 12


@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
@given(seeds, st.integers(2, 5), st.sampled_from([0.01, 1.0, 50.0]))
def test_agrees_with_scikit_learn(seed, n_classes, l2):
    X, y = noisy_classes(seed, n_classes=n_classes)
    oracle = make_pipeline(StandardScaler(), converged_sklearn(l2)).fit(X, y)
    assert_allclose(fit(X, y, l2=l2).predict_proba(X), oracle.predict_proba(X), atol=1e-6)


def test_one_vs_rest_agrees_with_scikit_learn():
    X, y = noisy_classes(1, n_classes=4)
    oracle = make_pipeline(StandardScaler(), OneVsRestClassifier(converged_sklearn())).fit(X, y)
    assert_allclose(fit(X, y, kind="logistic").predict_proba(X), oracle.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"), [(60, 3000, 2), (900, 300, 6), (900, 5, 40)]
)
def test_wide_problems_agree_without_forming_the_hessian(n_rows, n_columns, n_classes, monkeypatch):
    monkeypatch.delattr("linserve_core.solvers.objective.Objective.hessian")
    X, y = noisy_classes(2, n_rows, n_columns, n_classes)
    unseen = X[::-1] * 0.5 + X * 0.5
    model = fit(X, y)
    oracle = make_pipeline(StandardScaler(), converged_sklearn()).fit(X, y)
    assert model.fit.converged
    assert_allclose(model.predict_proba(unseen), oracle.predict_proba(unseen), atol=1e-5)


@given(seeds)
def test_unpenalised_fit_and_its_errors_agree_with_statsmodels(seed):
    X, y = noisy_classes(seed)
    model, oracle = fit(X, y, l2=0), sm.Logit(y, sm.add_constant(X)).fit(disp=0)
    table = coefficients(model)
    assert_allclose([c.estimate for c in table], oracle.params, rtol=1e-6)
    assert_allclose([c.std_error for c in table], oracle.bse, rtol=1e-6)
    assert_allclose([c.p_value for c in table], oracle.pvalues, rtol=1e-5)
    assert model.fit.log_likelihood == pytest.approx(oracle.llf)


def test_unpenalised_softmax_agrees_with_statsmodels():
    X, y = noisy_classes(3, n_classes=4)
    oracle = sm.MNLogit(y, sm.add_constant(X)).fit(disp=0)
    model = fit(X, y, l2=0)
    assert_allclose(model.predict_proba(X), oracle.predict(), atol=1e-9)
    by_class = np.reshape(estimates(model), (4, -1))
    assert_allclose(by_class[1:] - by_class[0], oracle.params.T, rtol=1e-6)
    assert model.warnings == []


def test_softmax_recovers_class_shares():
    model = fit([[0]] * 4 + [[1]] * 4, list("aabcabcc"), l2=0)
    assert_allclose(model.predict_proba([[0], [1]]), [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]])


def test_a_penalty_leaves_no_p_values():
    assert {(c.std_error, c.p_value) for c in coefficients(fit(B_X, B_Y))} == {(None, None)}


@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 0), (1e9, 0), (1e-9, 0), (1, 1.7e12), (1e250, 0), (-1e-250, 0)]
)
@pytest.mark.parametrize("options", [{"l2": 0}, {}, {"kind": "lda"}])
def test_scale_and_offset_change_no_probability(factor, offset, options):
    X = B_X * factor + offset
    model = fit(X, B_Y, **options)
    expected = B_P if options == {"l2": 0} else fit(B_X, B_Y, **options).predict_proba(B_X)[:, 1]
    assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-12)
    assert model.warnings == []


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        (1 - B_X, "collinear"),
        (B_X * 1e6 + 3, "collinear"),
        (np.full((8, 1), 0.1), "constant"),
        (np.array([[0.3], [0.1 + 0.2]] * 4), "constant"),
    ],
)
def test_a_column_that_adds_nothing_is_named_and_changes_nothing(extra, code):
    X = np.hstack([B_X, extra])
    model = fit(X, B_Y, l2=0)
    assert_allclose(model.predict_proba(X)[:, 1], B_P)
    assert_allclose(estimates(model), [-np.log(3), 2 * np.log(3), 0])
    assert warned(model) == warned(fit(X, B_Y)) == {(code, "x1")}


def test_only_constant_columns_give_the_class_shares():
    assert_allclose(fit(np.ones((4, 2)), [0, 0, 0, 1]).predict_proba([[5, 5]]), [[0.75, 0.25]])


def test_separable_rows_are_flagged_only_without_a_penalty():
    X, y = [[1], [2], [3], [4]], [0, 0, 1, 1]
    model = fit(X, y, l2=0)
    assert model.predict(X).tolist() == y
    assert warned(model) == {("separation", None)}
    assert not model.fit.converged
    assert all(np.isfinite(c.estimate) and c.p_value is None for c in coefficients(model))
    assert fit(X, y).fit.converged
    assert fit(X, y).warnings == []


def separable(X, y):
    """Konis's linear programme: a direction that harms no row and helps some."""
    signed = sm.add_constant(X, has_constant="add") * np.where(y, 1, -1)[:, None]
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(y)), bounds=(-1, 1))
    return -best.fun > 1e-7


@given(seeds)
def test_separation_is_reported_exactly_when_it_exists(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, size=(14, 3)).astype(float)
    y = np.append(X[2:, 0] + rng.normal(size=12) > 1, [True, False])
    assert (("separation", None) in warned(fit(X, y, l2=0))) == separable(X, y)


def test_separation_of_a_few_rows_among_many_is_found():
    X, y = noisy_classes(4, n_rows=50_000, n_columns=2)
    flag = np.zeros(len(y))
    flag[np.flatnonzero(y)[:2]] = 1
    assert warned(fit(np.column_stack([X, flag]), y, l2=0)) == {("separation", None)}


@pytest.mark.parametrize("far", [10, 500, 1e7, 999_999_999])
def test_a_far_row_on_the_right_side_is_not_separation(far):
    model = fit(np.vstack([B_X, [[far]]]), [*B_Y, 1], l2=0)
    assert model.warnings == []
    assert_allclose(model.predict_proba(B_X)[:, 1], B_P, atol=1e-6)


@pytest.mark.parametrize("options", [{"l2": 0}, {"kind": "lda"}])
def test_a_small_real_difference_between_columns_is_not_collinearity(options):
    rng = np.random.default_rng(0)
    start, duration = rng.uniform(1.7e9, 1.73e9, 500), rng.exponential(20, 500)
    y = duration / 10 + rng.logistic(size=500) > 2
    model = fit(np.column_stack([start, start + duration]), y, **options)
    plain = fit(np.column_stack([start, duration]), y, **options)
    assert model.warnings == []
    assert model.fit.log_likelihood == pytest.approx(plain.fit.log_likelihood, rel=1e-4)


@given(seeds, st.sampled_from([{}, {"l2": 0}, {"kind": "lda"}]))
def test_an_exact_combination_of_nearly_equal_columns_is_found(seed, options):
    rng = np.random.default_rng(seed)
    start, duration = rng.integers(1.7e9, 1.73e9, 1000), rng.integers(1, 60, 1000)
    y = duration + rng.normal(0, 15, 1000) > 30
    model = fit(np.column_stack([start, start + duration, duration]), y, **options)
    assert warned(model) == {("collinear", "x2")}


@pytest.mark.parametrize("n_rows", [30, 200_000])
def test_exact_combinations_are_found_whatever_the_rounding(n_rows):
    X, y = noisy_classes(7, n_rows, n_columns=3)
    flags = np.eye(3)[np.minimum(np.arange(n_rows) // 4, 2)][:, ::-1]
    model = fit(np.column_stack([X, X @ (1 / X.std(axis=0)), flags]), y, kind="lda")
    assert warned(model) == {("collinear", "x3"), ("collinear", "x6")}


def test_a_frame_with_its_columns_in_another_order_is_refused():
    frame = pd.DataFrame(MELON_X, columns=["density", "sugar"])
    model = fit(frame, MELON_Y)
    assert np.array_equal(model.predict_proba(frame), model.predict_proba(MELON_X))
    with pytest.raises(LinserveError, match="order"):
        model.predict(frame[["sugar", "density"]])


@pytest.mark.parametrize(
    ("y", "named"),
    [([0.0, 1.0], 0.0), ([False, True], "False"), (["No", "Yes"], "no"), ("Aa", "A")],
)
def test_positive_may_be_spelt_loosely(y, named):
    assert fit([[0], [1]], list(y), positive=named).positive == y[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_more_columns_than_rows_without_a_penalty(n_classes):
    X, y = noisy_classes(5, n_rows=12, n_columns=60, n_classes=n_classes)
    model = fit(X, y, l2=0)
    assert (model.predict(X) == y).all()
    assert {warning.code for warning in model.warnings} == {"collinear", "separation"}
    assert len(model.warnings) < 15


def test_running_out_of_iterations_is_reported(monkeypatch):
    monkeypatch.setattr(newton, "_MAX_ITERATIONS", 1)
    model = fit(*noisy_classes(6))
    assert not model.fit.converged
    assert warned(model) == {("not_converged", None)}


def test_positive_turns_the_coefficients_and_threshold_is_inclusive():
    model = fit(B_X, B_Y, l2=0, positive=0, threshold=0.2)
    assert_allclose(estimates(model), [np.log(3), -2 * np.log(3)])
    assert {c.label for c in coefficients(model)} == {0}
    assert model.predict([[0], [1], [2]]).tolist() == [0, 0, 1]
    at_threshold = fit(B_X, B_Y, threshold=fit(B_X, B_Y).predict_proba([[0]])[0, 1])
    assert at_threshold.predict([[0]]).tolist() == [1]


@given(seeds, st.integers(1, 40), st.integers(2, 12))
def test_a_row_scores_the_same_alone_and_in_any_batch(seed, n_columns, n_classes):
    X, y = noisy_classes(seed, 67, n_columns, n_classes)
    model = fit(X, y)
    alone = np.vstack([model.predict_proba(row[None]) for row in X])
    assert np.array_equal(alone, model.predict_proba(np.asfortranarray(X)))


def test_extreme_rows_get_finite_probabilities():
    model = fit(np.hstack([B_X, B_X[::-1]]) * 1e-200, B_Y)
    assert model.predict_proba([[1e300, -1e300], [-1e300, 1e300]]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("X", "y", "options", "code"),
    [
        (B_X, [1] * 8, {}, "one_class"),
        (B_X, np.linspace(0, 1, 8), {}, "continuous_target"),
        (np.ones((30, 1)), range(30), {}, "continuous_target"),
        (B_X[:4], [True, 1, "1", 0], {}, "mixed_labels"),
        (B_X[:4], [0, 1, None, 0], {}, "invalid_labels"),
        (B_X, B_Y[:5], {}, "invalid_labels"),
        ([[1], [2, 3]], [0, 1], {}, "invalid_rows"),
        ([[1], [np.inf]], [0, 1], {}, "invalid_number"),
        (B_X, B_Y, {"C": 1}, "unknown_option"),
        (B_X, B_Y, {"l2": -1}, "invalid_option"),
        (B_X, B_Y, {"kind": "lda", "l2": 1}, "invalid_option"),
        (B_X, B_Y, {"shrinkage": 0.5}, "invalid_option"),
        (B_X, B_Y, {"positive": 2}, "invalid_option"),
        (B_X, list("aabbccab"), {"threshold": 0.3}, "invalid_option"),
        (B_X, B_Y, {"kind": "lda", "priors": [0.5, 0.9]}, "invalid_option"),
        (B_X, B_Y, {"kind": "lda", "priors": {0: 0.5, 2: 0.5}}, "invalid_option"),
        (np.ones((4, 20_001)), [0, 0, 1, 1], {}, "limit_exceeded"),
        (np.ones((4, 5_001)), [0, 0, 1, 1], {"kind": "lda"}, "limit_exceeded"),
    ],
)
def test_bad_input_is_refused(X, y, options, code):
    with pytest.raises(LinserveError) as caught:
        fit(X, y, **options)
    assert caught.value.code == code


def test_many_unequal_classes_of_correlated_numbers_take_few_products(monkeypatch):
    rng = np.random.default_rng(0)
    y = np.append(np.arange(30), rng.zipf(1.5, 570) % 30)
    X = (rng.normal(0, 0.5, (30, 8))[y] + rng.normal(size=(600, 8))) @ rng.normal(size=(8, 8))
    products, times = [], Objective.hessian_times
    monkeypatch.setattr(Objective, "hessian_times", lambda *own: products.append(1) or times(*own))
    found = fit(X, y, far_values="keep").predict_proba(X)
    oracle = make_pipeline(StandardScaler(), converged_sklearn()).fit(X, y)
    assert_allclose(found, oracle.predict_proba(X), atol=1e-6)
    assert 0 < len(products) < 60
