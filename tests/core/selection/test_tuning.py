import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from linserve_core import LinserveError, fit
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model
from linserve_core.prediction.links import class_log_odds
from linserve_core.selection.thresholds import choose_threshold
from tests.core.judging import codes, dataset_of, measured, trial, validated
from tests.datasets import noisy_classes

seeds = st.integers(0, 10_000)
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
RULES = ["f1", {"min_precision": 0.6}, {"min_recall": 0.8}, {"cost_fp": 1, "cost_fn": 4}]


def sklearn_pipeline(**options):
    regression = LogisticRegression(solver="newton-cholesky", tol=1e-12, **options)
    return make_pipeline(StandardScaler(), regression)


def evenly_divisible(X, y):
    """Every fold then has the same class shares, and needs no correction for them."""
    kept = np.concatenate([np.flatnonzero(y == k)[: (y == k).sum() // 5 * 5] for k in set(y)])
    return X[kept], y[kept]


def rare_rows(n_rows, n_classes=2):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, 3))
    scores = np.column_stack([np.full(n_rows, 3), 1.5 * X[:, : n_classes - 1]])
    return X, np.argmax(scores + rng.gumbel(size=scores.shape), axis=1)


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_agrees_with_scikit_learn(method):
    X, y = rare_rows(600)
    oracle = CalibratedClassifierCV(
        sklearn_pipeline(class_weight="balanced"),
        method="sigmoid" if method == "platt" else method,
        cv=FOLDS,
        ensemble=False,
    ).fit(X, y)
    expected = oracle.predict_proba(X)[:, 1]
    if method == "isotonic":
        expected = np.clip(expected, 1 / ((y == 0).sum() + 2), 1 - 1 / (y.sum() + 2))
    found = fit(X, y, class_weight="balanced", calibration=method).predict_proba(X)[:, 1]
    # Clipping the knots, not the line between them, moves the rows within the two end segments.
    assert np.quantile(np.abs(found - expected), 1 if method == "platt" else 0.97) < 1e-5


def test_several_classes_are_calibrated_one_against_the_rest():
    X, y = evenly_divisible(*noisy_classes(1, n_rows=400, n_classes=3))
    pipeline = sklearn_pipeline(C=0.01)
    unseen = logit(cross_val_predict(pipeline, X, y, cv=FOLDS, method="predict_proba"))
    scores = logit(pipeline.fit(X, y).predict_proba(X))
    expected = np.column_stack(
        [
            IsotonicRegression(
                y_min=1 / ((y != k).sum() + 2),
                y_max=1 - 1 / ((y == k).sum() + 2),
                out_of_bounds="clip",
            )
            .fit(unseen[:, k], y == k)
            .predict(scores[:, k])
            for k in range(3)
        ]
    )
    found = fit(X, y, l2=100, calibration="isotonic").predict_proba(X)
    assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("method", ["platt", "isotonic"])
@pytest.mark.parametrize(
    "shift", [{"resample": "smote"}, {"focal_gamma": 3}], ids=["smote", "focal"]
)
def test_calibration_undoes_rebalancing_on_new_rows(n_classes, method, shift):
    training, new = rare_rows(3000, n_classes), rare_rows(10_000, n_classes)
    assert measured(fit(*training, **shift), *new).expected_calibration_error > 0.1
    model = fit(*training, **shift, calibration=method)
    assert measured(model, *new).expected_calibration_error < 0.025
    assert codes(model) == []


def test_log_odds_stay_exact_where_a_probability_rounds_to_one():
    scores = np.array([[0.3, -1, 2], [900, 0, 0]])
    found = class_log_odds(scores, "softmax")
    assert_allclose(found[0], logit(softmax(scores[0])))
    assert_allclose(found[1], [900 - np.log(2), -900, -900])


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_calibration_never_reverses_the_scores_or_claims_certainty(method):
    X, y = np.arange(40)[:, None], np.arange(40) >= 20
    p = fit(X, y, calibration=method, kind="lda").predict_proba(X)[:, 1]
    assert 0 < p[0] < 0.1 < 0.9 < p[-1] < 1
    assert (np.diff(p) >= 0).all()
    # Each fold's fit leans away from the rows that it lacks.
    model = fit([[0], [1], [0], [1]] * 2, [0, 0, 1, 1] * 2, calibration="platt")
    assert codes(model) == ["no_signal"]


@given(seeds, st.sampled_from(RULES))
def test_no_other_threshold_does_better_by_the_rule(seed, rule):
    rng = np.random.default_rng(seed)
    y, weights = np.arange(60) < 20, rng.integers(1, 4, 60).astype(float)
    p = expit(rng.normal(size=60) + 2 * y - 1).round(1)

    def merit(threshold):
        (_, false), (missed, true) = confusion_matrix(y, p >= threshold, sample_weight=weights)
        precision, recall = true / max(true + false, 1), true / (true + missed)
        if rule == "f1":
            return 2 * true / (2 * true + false + missed)
        if "cost_fp" in rule:
            return -false - 4 * missed
        return (
            recall * (precision >= 0.6) if "min_precision" in rule else precision * (recall >= 0.8)
        )

    chosen, _ = choose_threshold(rule, p, y, weights)
    assert merit(chosen) == pytest.approx(max(map(merit, np.arange(11) / 10)))


@pytest.mark.parametrize("positive", [0, 1])
def test_the_threshold_is_chosen_on_out_of_fold_probabilities(positive):
    X, y = evenly_divisible(*noisy_classes(0, n_columns=30))
    unseen = cross_val_predict(sklearn_pipeline(), X, y, cv=FOLDS, method="predict_proba")
    expected, _ = choose_threshold("f1", unseen[:, positive], y == positive, np.ones(len(y)))
    assert fit(X, y, threshold="f1", positive=positive).threshold == pytest.approx(expected)


def test_a_floor_that_cannot_be_met_is_reported():
    X, y = np.repeat([0, 1], 50)[:, None], np.arange(100) % 10 < np.repeat([1, 5], 50)
    model = fit(X, y, threshold={"min_precision": 0.9})
    assert codes(model) == ["threshold_unmet"]


def test_tuning_needs_rows_to_set_aside_and_a_fold_without_them_says_so():
    X = np.arange(8)[:, None]
    with pytest.raises(LinserveError, match="`calibration` is learnt on rows that are set aside"):
        fit(X, [0] * 7 + [1], calibration="platt")
    found = validated(X, [0] * 6 + [1] * 2, l2="auto", threshold="f1", calibration="isotonic")
    assert any("too few were left to tune on" in warning.message for warning in found.warnings)


@pytest.mark.parametrize("method", ["platt", "isotonic"])
def test_a_class_of_one_row_can_be_calibrated_beside_the_others(method):
    X = np.concatenate([np.linspace(0, 1, 6), np.linspace(10, 11, 6), [5]])[:, None]
    found = validated(X, ["f"] * 6 + ["s"] * 6 + ["m"], calibration=method, l2="auto")
    assert [figures.recall for figures in found.per_class] == [1, 0, 1]


@st.composite
def mixes(draw, n_classes):
    def one_of(**choices):
        return {name: draw(st.sampled_from(values)) for name, values in choices.items()}

    options = draw(
        st.sampled_from(
            [
                one_of(l2=[0, 1, "auto"], focal_gamma=[0, 2], kind=[None, "logistic"]),
                one_of(l1=[0.5, "auto"], l2=[0, 1]),
                one_of(solver=["gd", "sgd"], epochs=[10]),
                one_of(firth=[True], kind=["logistic"]),
                one_of(kind=["lda"], shrinkage=[0, "auto"]),
            ]
        )
    )
    return options | one_of(
        standardize=[True, False],
        class_weight=[None, "balanced", {"0": 3}],
        resample=[None, "smote"],
        calibration=[None, "platt", "isotonic"],
        threshold=[None, *RULES] if n_classes == 2 else [None],
    )


@settings(max_examples=30)
@given(seeds, st.sampled_from([2, 2, 3]), st.data())
def test_shuffled_labels_score_as_chance_under_any_mix_of_options(seed, n_classes, data):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(360, 40)), rng.permutation(np.arange(360) % 4 % n_classes == 1) * 1
    y[rng.random(360) < 0.3 * (n_classes == 3)] = 2
    about_rows = {
        "weights": rng.uniform(0.5, 1.5, 360),
        "groups": rng.integers(0, 250, 360),
        "times": rng.random(360),
    }
    chosen = data.draw(st.sets(st.sampled_from(sorted(about_rows))))
    split = data.draw(st.sampled_from([{"folds": 2}, {"holdout": 0.6}]))
    options = data.draw(mixes(n_classes))
    found = validated(X, y, **{name: about_rows[name] for name in chosen}, **split, **options)
    assert found.auc == pytest.approx(0.5, abs=0.15)  # On the training rows it is over 0.7.
    assert found.averages.macro.recall == pytest.approx(1 / n_classes, abs=0.1)


@settings(max_examples=20)
@given(seeds, st.data())
def test_the_labels_of_the_rows_set_aside_have_no_say_in_their_scores(seed, data):
    """The sharp form of the test above: no leak is too small for it."""
    X, y = noisy_classes(seed, n_rows=120)
    X, times = StandardScaler().fit_transform(X), np.arange(120.0)
    options, flipped = data.draw(mixes(2)), np.where(times < 90, y, 1 - y)
    first, second = (
        trial(dataset_of(X, labels, times=times), holdout=0.25, **options)[0].outcomes
        for labels in (y, flipped)
    )
    assert (first.probabilities == second.probabilities).all()
    assert (first.predicted == second.predicted).all()
    assert (first.actual != second.actual).all()


def test_a_class_that_no_fold_can_score_is_still_brought_down_to_size():
    X, y = np.random.default_rng(0).normal(size=(401, 2)), np.append(np.arange(400) % 2, 2)
    model = fit(X, y, class_weight="balanced", calibration="platt", classes=[0, 1, 2])
    assert model.predict_proba(X)[:, 2].mean() < 0.02
    assert "few_examples" in codes(model)


def test_the_folds_intercepts_do_not_drown_a_heavily_penalised_score():
    X, y = rare_rows(303)
    assert measured(fit(X, y, l2=1e5, calibration="platt"), X, y).auc > 0.75
    assert fit(X, y, l1=1e5, threshold={"min_recall": 0.5}).predict(X).all()


def test_nothing_is_tuned_on_periods_that_lack_a_class():
    times = np.arange(600.0)
    dataset = dataset_of(times[:, None], (times < 90) & (times % 3 == 0), times=times)
    with pytest.raises(LinserveError, match="`threshold` is learnt"):
        fit_model(dataset, FitOptions(threshold="f1"))


def test_auto_never_picks_a_penalty_that_descent_would_diverge_on():
    random = np.random.RandomState(18)
    model = fit(random.randn(400, 3), random.randint(2, size=400), l2="auto", solver="gd")
    assert (model.fit.l2, model.fit.converged) == (2000, True)
