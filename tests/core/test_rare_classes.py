import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from linserve_core import LinserveError, fit
from linserve_core.data.columns import Category, Features
from linserve_core.data.smote import oversample
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model
from tests.core.judging import codes, dataset_of, learn_encoder, validated
from tests.datasets import B_P, B_X, B_Y, noisy_classes

seeds = st.integers(0, 10_000)
LIKE_COPIES = [
    {},
    {"l2": 0},
    {"l1": 2},
    {"kind": "logistic", "firth": True},
    {"focal_gamma": 2},
    {"class_weight": "balanced"},
    {"solver": "gd", "epochs": 20},
    {"kind": "lda"},
    {"kind": "lda", "shrinkage": "auto"},
    {"kind": "lda", "shrinkage": 0.3, "standardize": False},
]


def oversampled(dataset):
    return oversample(dataset, learn_encoder(dataset.features, dataset.weights).numbers.encoded, 0)


@given(seeds, st.integers(2, 3), st.sampled_from(LIKE_COPIES))
def test_a_weight_fits_like_that_many_copies(seed, n_classes, options):
    X, y = noisy_classes(seed, n_rows=150, n_columns=3, n_classes=n_classes)
    X[::4, 1] = np.nan
    features = Features("xyz", X, [Category("c", "abc", np.arange(150) % 3)])
    copies = np.random.default_rng(seed).integers(1, 4, 150)
    weighted = fit_model(dataset_of(features, y, copies.astype(float)), FitOptions(**options))
    repeated = dataset_of(features, y).take(np.repeat(np.arange(150), copies))
    expected = fit_model(repeated, FitOptions(**options))
    assert_allclose(weighted.predict_proba(features), expected.predict_proba(features), atol=1e-6)
    assert weighted.fit.log_likelihood == pytest.approx(expected.fit.log_likelihood, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_distinct_rows_of_b_with_their_counts_equal_b(scale):
    X, y, counts = [[0], [0], [1], [1]], [0, 1, 0, 1], scale * np.array([3, 1, 1, 3])
    assert_allclose(fit(X, y, weights=counts, l2=0).predict_proba(B_X)[:, 1], B_P)
    penalised = fit(X, y, weights=counts, l2=scale)
    assert_allclose(penalised.predict_proba(B_X), fit(B_X, B_Y).predict_proba(B_X))


def test_weights_far_from_one_are_reported_where_that_matters():
    def warned(weight, **options):
        return codes(fit(B_X, B_Y, weights=[weight] * 8, **options))

    assert warned(1000) == warned(0.001) == ["weight_scale"]
    assert warned(3) == warned(0.001, l2=0) == []


def test_a_row_of_no_weight_brings_nothing_not_even_its_class():
    model = fit([*B_X, [1e9]], [*B_Y, 7], weights=[1] * 8 + [0])
    assert model.classes == [0, 1]
    assert_allclose(model.predict_proba(B_X), fit(B_X, B_Y).predict_proba(B_X))


@pytest.mark.parametrize("weights", [[1] * 7, [1] * 7 + [-1], [np.nan] * 8, [0] * 8, "w"])
def test_bad_weights_are_refused(weights):
    with pytest.raises(LinserveError) as refusal:
        fit(B_X, B_Y, weights=weights)
    assert refusal.value.code == "invalid_weights"


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 4.5}])
def test_class_weights_agree_with_scikit_learn(n_classes, class_weight):
    X, y = noisy_classes(2, n_classes=n_classes)
    regression = LogisticRegression(class_weight=class_weight, solver="newton-cholesky", tol=1e-12)
    oracle = make_pipeline(StandardScaler(), regression).fit(X, y)
    model = fit(X, y, class_weight=class_weight)
    assert_allclose(model.predict_proba(X), oracle.predict_proba(X), atol=1e-8)
    assert codes(model) == ["uncalibrated"]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("gamma", [0.5, 2, 5])
def test_focal_loss_reaches_the_minimum_that_a_general_optimiser_finds(n_classes, gamma):
    X, y = noisy_classes(6, n_classes=n_classes)
    terms = np.column_stack([np.ones(len(y)), StandardScaler().fit_transform(X)])

    def log_probabilities(point):
        scores = terms @ point.reshape(5, -1)
        return log_softmax(np.pad(scores, [(0, 0), (n_classes - scores.shape[1], 0)]), axis=1)

    def loss(point):
        own = log_probabilities(point)[np.arange(len(y)), y]
        return -((1 - np.exp(own)) ** gamma) @ own + (point.reshape(5, -1)[1:] ** 2).sum() / 2

    oracle = minimize(loss, np.zeros(5 if n_classes == 2 else 15), jac="3-point", tol=1e-9)
    model = fit(X, y, focal_gamma=gamma)
    assert model.fit.converged
    assert_allclose(model.predict_proba(X), np.exp(log_probabilities(oracle.x)), atol=1e-6)
    assert model.fit.loss_history[-1] == pytest.approx(oracle.fun / len(y))
    assert model.fit.log_likelihood == pytest.approx(
        np.log(model.predict_proba(X))[range(200), y].sum()
    )


@pytest.mark.parametrize("label", [0, 1])
@pytest.mark.parametrize("l2", [0, 1])
def test_focal_loss_stays_finite_beside_a_far_row_and_at_zero_is_the_ordinary_fit(label, l2):
    X, y = [*B_X, [500]], [*B_Y, label]
    for gamma in (0.1, 1, 2, 10):
        model = fit(X, y, focal_gamma=gamma, l2=l2)
        assert (model.fit.converged, model.predict([[500]])[0]) == (True, label)
    assert (fit(X, y, focal_gamma=0, l2=l2).weights == fit(X, y, l2=l2).weights).all()


@pytest.mark.parametrize("gamma", [1, 10])
def test_focal_loss_reports_separation(gamma):
    assert "separation" in codes(fit([[1], [2], [3], [4]], [0, 0, 1, 1], l2=0, focal_gamma=gamma))


def test_smote_puts_each_new_row_between_a_row_and_one_of_its_five_neighbours():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(260, 3)) * [1, 100, 0.01], np.repeat([0, 1, 2], [200, 40, 20])
    grown, notices = oversampled(dataset_of(X, y))
    assert (grown.labels.counts.tolist(), notices) == ([200] * 3, [])
    assert (grown.features.numbers[:260] == X).all()
    scaled = StandardScaler().fit(X).transform(grown.features.numbers)
    for label in (1, 2):
        real, made = scaled[:260][y == label], scaled[260:][grown.labels.codes[260:] == label]
        lengths, neighbours = NearestNeighbors(n_neighbors=5).fit(real).kneighbors()
        to_real = np.linalg.norm(made[:, None] - real, axis=2)
        detours = to_real[:, :, None] + to_real[:, neighbours] - lengths
        assert detours.min(axis=(1, 2)).max() < 1e-9
        assert to_real.min() > 0


def test_smote_keeps_levels_and_blanks_whole_and_lets_levels_decide_who_is_near():
    levels = np.array([0, 1, 2] * 40 + [1] * 6 + [2] * 6)
    # Too close to matter beside a level, but enough to tell whose child a new row is.
    x = np.concatenate([np.linspace(-50, 50, 120), np.arange(6), np.arange(6) + 6])
    blank_with_level = np.where(levels == 2, np.nan, 1)
    features = Features(
        "xb", np.column_stack([x, blank_with_level]), [Category("c", "abc", levels)]
    )
    made = oversampled(dataset_of(features, [0] * 120 + [1] * 12))[0].features.take(
        np.arange(132, 240)
    )
    is_last = made.categories[0].codes == 2
    assert set(made.categories[0].codes) == {1, 2}
    assert (is_last == np.isnan(made.numbers[:, 1])).all()
    assert made.numbers[is_last, 0].min() >= 6 > 5 >= made.numbers[~is_last, 0].max()


def test_smote_balances_weight_and_searches_a_large_class_in_parts():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], [9000, 4500])
    grown, _ = oversampled(dataset_of(rng.normal(size=(len(y), 2)), y, rng.uniform(1, 5, len(y))))
    assert grown.class_totals[1] == pytest.approx(grown.class_totals[0])


@pytest.mark.parametrize(("count", "words"), [(3, "used 2 of the usual 5"), (1, "no neighbours")])
def test_smote_reports_too_few_neighbours(count, words):
    X, y = np.arange(20)[:, None], [0] * (20 - count) + [1] * count
    assert words in fit(X, y, resample="smote").warnings[0].message


def test_smote_on_noise_scores_as_chance_and_counts_real_rows_only():
    X, y = np.random.default_rng(0).normal(size=(500, 60)), np.arange(500) < 50
    found = validated(X, y, resample="smote")
    assert found.auc == pytest.approx(0.5, abs=0.1)
    assert [figures.support for figures in found.per_class] == [450, 50]
