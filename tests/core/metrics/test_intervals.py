from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import ks_2samp, norm, rankdata, t
from sklearn import datasets
from sklearn import metrics as oracle
from sklearn.calibration import calibration_curve
from statsmodels.stats.proportion import proportion_confint

from linserve_core import fit
from linserve_core.analysis.contributions import contributions
from linserve_core.analysis.leakage import find_leakage
from linserve_core.data.columns import Category, Features
from linserve_core.metrics.classification import at_threshold, measure, threshold_counts
from linserve_core.metrics.intervals import small_sample_factor, variance
from linserve_core.metrics.outcomes import Outcomes
from linserve_core.metrics.paired_tests import Evaluation, difference
from linserve_core.metrics.probabilities import score_figures
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model
from tests.core.judging import codes, dataset_of, measured, outcomes, trial
from tests.datasets import B_X, B_Y, noisy_classes

seeds = st.integers(0, 10_000)


def scored(scores, y):
    """As posted rows that a model gave these scores, one for each class."""
    classes = list(range(scores.shape[1]))
    positive, probabilities = 1 if len(classes) == 2 else None, softmax(scores, axis=1)
    return Outcomes(
        "posted", classes, positive, probabilities, scores.argmax(axis=1), y, np.arange(len(y))
    )


def test_ks_calibration_and_gains_agree_with_their_definitions():
    X, y = noisy_classes(0, n_rows=500)
    model = fit(X, y)
    p, found = model.predict_proba(X)[:, 1], measured(model, X, y)
    assert found.ks == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic)
    (curve,), (gains,) = found.curves.calibration, found.curves.gains
    observed, predicted = calibration_curve(y, p, n_bins=10)
    assert_allclose([curve.observed, curve.predicted], [observed, predicted])
    gap = np.average(np.abs(observed - predicted), weights=curve.rows)
    assert (found.expected_calibration_error, sum(curve.rows)) == (pytest.approx(gap), 500)
    by_decile = y[np.argsort(-p)].reshape(10, -1).mean(axis=1) / y.mean()
    assert_allclose(gains.decile_lift, by_decile, atol=1e-12)
    assert_allclose(gains.gain, by_decile.cumsum() / 10)
    assert_allclose(gains.lift, by_decile.cumsum() / np.arange(1, 11))


def test_tied_rows_gain_nothing_from_their_order():
    found = measured(fit(B_X, B_Y), np.ones((20, 1)), [1] * 5 + [0] * 15)
    assert_allclose(found.curves.gains[0].lift, 1)
    assert found.ks == 0


@given(seeds, st.integers(2, 3))
def test_weighted_metrics_are_those_of_repeated_rows(seed, n_classes):
    X, y = noisy_classes(seed, n_rows=60, n_classes=n_classes)
    model, copies = fit(X, y), np.random.default_rng(seed).integers(1, 5, 60)
    found = measured(model, X, y, weights=copies.astype(float))
    expected = measured(model, np.repeat(X, copies, axis=0), np.repeat(y, copies))
    assert found.confusion_matrix == expected.confusion_matrix
    assert (found.n_rows, found.total_weight) == (60, expected.n_rows)
    for name in [
        "auc",
        "average_precision",
        "f1",
        "log_loss",
        "brier",
        "ks",
        "expected_calibration_error",
    ]:
        assert getattr(found, name) == pytest.approx(getattr(expected, name))
    assert_allclose(found.curves.gains[0].gain, expected.curves.gains[0].gain)


def test_the_intervals_are_wilsons_and_delongs():
    X, y = noisy_classes(0, n_rows=120)
    model = fit(X := np.sign(X - X.mean(axis=0)), y)
    wilson = proportion_confint((model.predict(X) == y).sum(), 120, method="wilson")
    assert_allclose(measured(model, X, y).intervals.accuracy, wilson)
    p, rows = model.predict_proba(X)[:, 1], outcomes(model, X, y)
    wins = (np.sign(p[y == 1, None] - p[y == 0]) + 1) / 2
    delong = sum(wins.mean(axis=axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    assert variance(score_figures(rows).auc_influences, rows.weights, None) == pytest.approx(delong)


@pytest.mark.parametrize("design", ["plain", "weights", "groups"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_intervals_hold_the_true_figures_about_95_times_in_100(n_classes, design):
    X, y = noisy_classes(1, n_rows=30_000, n_classes=n_classes)
    model, rng = fit(X, y), np.random.default_rng(0)
    truth, hits = measured(model, X, y), []
    for _ in range(300):
        rows, about_rows = rng.integers(0, len(y), 150), {}
        if design == "weights":
            about_rows = {"weights": rng.exponential(50, 150)}
        elif design == "groups":
            rows, about_rows = np.repeat(rows[:75], 4), {"groups": np.arange(300) // 4}
        intervals = measured(model, X[rows], y[rows], **about_rows).intervals
        hits.append([low <= getattr(truth, name) <= high for name, (low, high) in intervals])
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.035)


@pytest.mark.parametrize(("n_positives", "shift"), [(5, 1.5), (20, 2.5)])
def test_the_auc_interval_holds_for_a_rare_class(n_positives, shift):
    model, rng, y = fit(B_X, B_Y), np.random.default_rng(0), np.arange(500) < n_positives
    draws = rng.normal(size=(400, 500, 1)) + shift * y[:, None]
    low, high = np.transpose([measured(model, X, y * 1).intervals.auc for X in draws])
    truth = norm.cdf(shift / np.sqrt(2))
    assert 0.93 < np.mean((low <= truth) & (truth <= high)) < 0.995


@pytest.mark.parametrize(("n_classes", "copies", "shift"), [(2, 1, 0), (3, 4, 0), (2, 1, 0.6)])
def test_cross_validated_intervals_hold_for_a_model_that_learnt_little(n_classes, copies, shift):
    rng, y, hits = np.random.default_rng(0), np.arange(150) % n_classes, []
    rows = np.repeat(np.arange(150), copies)
    for _ in range(200):
        X = rng.normal(size=(150, 20))
        X[:, 0] += shift * y
        dataset = dataset_of(X[rows], y[rows], groups=rows if copies > 1 else None)
        intervals = measure(trial(dataset, folds=3, kind="lda")[0].outcomes, None).intervals
        if shift:
            slopes = np.linalg.lstsq(X - X.mean(axis=0), y)[0]
            truth = {"auc": norm.cdf(shift * slopes[0] / np.linalg.norm(slopes) / np.sqrt(2))}
        else:
            truth = {"auc": 0.5, "accuracy": 1 / n_classes, "f1": 1 / n_classes}
        hits.append(
            [low <= truth[name] <= high for name, (low, high) in intervals if name in truth]
        )
    assert_allclose(np.mean(hits, axis=0), 0.962, atol=0.033)


@pytest.mark.parametrize("n_classes", [2, 10])
@pytest.mark.parametrize(("shift", "widening"), [(0, 1.5), (3.5, 1)])
def test_cross_validation_widens_the_intervals_of_noise_alone(n_classes, shift, widening):
    y = np.arange(1000) % n_classes
    X = np.random.default_rng(0).normal(size=(1000, 10)) + shift * np.eye(10)[y]
    rows = trial(dataset_of(X, y), kind="lda")[0].outcomes
    found, as_one_fit = (
        np.ptp(list(dict(measure(own, None).intervals).values()), axis=1)
        for own in (rows, replace(rows, evaluated_on="holdout", fold_sizes=()))
    )
    assert_allclose(found / as_one_fit, widening, rtol=0.08)


def test_cross_validation_adds_nothing_to_the_accuracy_of_one_answer_for_all():
    X, y = np.random.default_rng(0).normal(size=(400, 2)), np.arange(400) < 20
    found = measure(trial(dataset_of(X, y))[0].outcomes, None)
    assert_allclose(found.intervals.accuracy, proportion_confint(380, 400, method="wilson"))


def test_kept_counts_remember_the_cross_validation():
    dataset = dataset_of(np.random.default_rng(0).normal(size=(200, 5)), np.arange(200) < 50)
    strict, lax = (trial(dataset, threshold=threshold)[0].outcomes for threshold in (0.9, 0.25))
    found = at_threshold(measure(strict, 0.9), threshold_counts(strict), 0.25)
    assert_allclose(*(list(dict(m.intervals).values()) for m in (found, measure(lax, 0.25))))


def test_few_values_widen_an_interval_as_students_t_does():
    counts = np.arange(2, 60)
    expected = counts / (counts - 1) * (t.ppf(0.975, counts - 1) / norm.ppf(0.975)) ** 2
    assert_allclose(list(map(small_sample_factor, counts)), expected, rtol=3e-3)


def test_a_perfect_score_on_a_few_rows_is_far_from_certain():
    intervals = measured(fit(B_X, B_Y), [[0]] * 4 + [[1]] * 4, [0] * 4 + [1] * 4).intervals
    for _, (low, high) in intervals:
        assert (0.3 < low < 0.7, high) == (True, 1)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize(("n_rows", "thresholds"), [(90, [0, 0.31415, 1]), (12_000, [0.07, 0.555])])
def test_kept_counts_give_the_metrics_at_any_threshold(positive, n_rows, thresholds):
    X, y = noisy_classes(0, n_rows)
    model = fit(X, y, positive=positive, threshold=1)
    stored, counts = measured(model, X, y), threshold_counts(outcomes(model, X, y))
    assert len(counts.tally.probabilities) < 5_500
    for threshold in thresholds:
        expected = measured(model.with_threshold(threshold), X, y)
        found = at_threshold(stored, counts, threshold)
        assert found.model_dump(exclude={"intervals"}) == expected.model_dump(exclude={"intervals"})
        assert_allclose(*(list(dict(m.intervals).values()) for m in (found, expected)))
    rounded = at_threshold(stored, counts, 0.123456)
    assert (rounded.threshold, codes(rounded)) == (
        (0.123456, []) if n_rows == 90 else (0.123, ["threshold_rounded"])
    )


def test_paired_differences_have_the_spread_that_a_bootstrap_finds():
    X, y = noisy_classes(3, n_rows=400, n_columns=12)
    models = fit(X, y), fit(X[:40], y[:40], l2=5)
    rows = [outcomes(model, X, y) for model in models]
    best, other = (Evaluation.of(own) for own in rows)
    scorers = {
        "auc": lambda own, r: oracle.roc_auc_score(y[r], own.probabilities[r, 1]),
        "log_loss": lambda own, r: -np.log(own.probabilities[r, y[r]]).mean(),
        "f1": lambda own, r: 2 * (y[r] @ own.predicted[r]) / (y[r] + own.predicted[r]).sum(),
        "accuracy": lambda own, r: (y[r] == own.predicted[r]).mean(),
    }
    every, draws = np.arange(400), np.random.default_rng(0).integers(0, 400, (300, 400))
    for name, score in scorers.items():
        found = difference(other, best, name)
        assert found.estimate == pytest.approx(score(rows[1], every) - score(rows[0], every))
        spread = np.std([score(rows[1], r) - score(rows[0], r) for r in draws])
        one_more_row = 1 / (np.bincount(y).min() if name in ("auc", "f1") else len(y))
        expected = 1.96 * np.hypot(spread, one_more_row)
        assert np.ptp(found.interval) / 2 == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("counts", [[48] * 11, [60] * 10 + [15]])
def test_differences_over_many_classes_have_the_spread_that_a_bootstrap_finds(counts):
    rng, y = np.random.default_rng(0), np.repeat(np.arange(11), counts)
    is_own = np.eye(11)[y]
    rows = [scored(rng.normal(size=is_own.shape) + shift * is_own, y) for shift in (2, 1.3)]

    def auc_and_f1(own, r):
        actual, predicted = is_own[r], np.eye(11)[own.predicted[r]]
        n = actual.sum(axis=0)
        wins = (rankdata(own.probabilities[r], axis=0) * actual).sum(axis=0) - n * (n + 1) / 2
        f1 = 2 * (actual * predicted).sum(axis=0) / (n + predicted.sum(axis=0))
        return np.mean([wins / n / (len(y) - n), f1], axis=1)

    draws = rng.integers(0, len(y), (300, len(y)))
    spreads = np.std([auc_and_f1(rows[1], r) - auc_and_f1(rows[0], r) for r in draws], axis=0)
    best, other = map(Evaluation.of, rows)
    reaches = [np.ptp(difference(other, best, name).interval) / 2 for name in ("auc", "f1")]
    assert_allclose(reaches, 1.96 * spreads, rtol=0.2)


def test_a_difference_in_f1_is_as_sure_as_the_positives_are_many():
    y = (np.arange(505) >= 5) * 1
    best = scored(np.eye(2)[y], y)
    other = scored(np.eye(2)[y * (np.arange(505) < 455)], y)
    assert difference(Evaluation.of(other), Evaluation.of(best), "f1").is_clear


def test_equal_candidates_are_seldom_told_apart_by_many_tiny_classes():
    rng, y, is_clear = np.random.default_rng(0), np.repeat(np.arange(12), [40] * 2 + [1] * 10), []
    for _ in range(80):
        one, other = (
            Evaluation.of(scored(rng.normal(size=(90, 12)) + np.eye(12)[y], y)) for _ in "ab"
        )
        is_clear.append([difference(one, other, name).is_clear for name in ("auc", "f1")])
    assert np.mean(is_clear, axis=0).max() <= 0.05


@pytest.mark.parametrize("share", [0.5, 0.25, 0.02])
def test_leakage_names_the_columns_that_give_the_label_away(share):
    rng = np.random.default_rng(0)
    y, noise = rng.random(30_000) < share, rng.normal(size=30_000)
    nearly = y ^ (rng.random(len(y)) < 0.01 * share)
    numbers = {
        "copy": nearly * 1.0,
        "refund": np.where(nearly, rng.exponential(size=len(y)), 0),
        "filled_later": np.where(y, noise, np.nan),
        "in_the_middle": np.where(y, rng.random(len(y)), np.sign(noise) * 2 + noise),
        "status_code": 2.0 * rng.integers(0, 4, len(y)) + y,
        "strong": noise + 2.5 * y,
        "noise": noise,
        "empty": noise * np.nan,
    }
    categories = [
        Category("reason", "abcdef", rng.integers(0, 3, len(y)) + 3 * nearly),
        Category("nearly_an_id", list(map(str, range(20_000))), rng.integers(0, 20_000, len(y))),
    ]
    features = Features(list(numbers), np.column_stack(list(numbers.values())), categories)
    found = [notice.column for notice in find_leakage(dataset_of(features, y))]
    assert found == [*list(numbers)[:5], "reason"]


def test_leakage_allows_for_groups_for_many_columns_and_for_a_sliver_of_a_class():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(40), 20)
    assert (
        find_leakage(dataset_of(rng.normal(size=(40, 3))[groups], groups % 2, groups=groups)) == []
    )
    assert find_leakage(dataset_of(rng.normal(size=(20, 3000)), np.arange(20) < 5)) == []
    y = np.repeat([0, 1, 2], [500, 500, 10])
    assert len(find_leakage(dataset_of((y == 1)[:, None], y))) == 1


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_honest_columns_are_not_taken_for_leaks(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert find_leakage(dataset_of(X, y)) == []
    leaky = np.column_stack([X, y + np.random.default_rng(0).normal(0, 0.1, len(y))])
    assert [notice.column for notice in find_leakage(dataset_of(leaky, y))] == [f"x{X.shape[1]}"]


@given(
    seeds,
    st.integers(2, 4),
    st.sampled_from([{}, {"l2": 0}, {"kind": "lda"}, {"resample": "smote"}]),
)
def test_contributions_add_up_to_the_score_and_average_zero_in_training(seed, n_classes, options):
    X, y = noisy_classes(seed, n_columns=3, n_classes=n_classes)
    X[::5, 1], weights = np.nan, np.random.default_rng(seed).uniform(0.5, 2, 200)
    features = Features("xyz", X, [Category("c", "abc", np.arange(200) % 3)])
    model = fit_model(dataset_of(features, y, weights), FitOptions(**options))
    logs = np.log(model.predict_proba(features))
    scores = (logs - logs.mean(axis=1, keepdims=True)) * (2 if n_classes == 2 else 1)
    for index in range(n_classes):
        parts = contributions(model, features, np.full(200, index))
        assert_allclose(parts.baselines + parts.values.sum(axis=1), scores[:, index], atol=1e-9)
        assert_allclose(weights @ parts.values, 0, atol=1e-9)

    changed = Features("xyz", X + np.array([1, 0, 0]), [Category("c", ["new"], np.zeros(200, int))])
    moved = contributions(model, changed, np.full(200, index)).values
    assert (moved[:, 1:3] == parts.values[:, 1:3]).all()
    assert (moved[:, 3] == 0).all()
