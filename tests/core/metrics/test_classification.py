import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn import metrics as oracle
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

from linserve_core import fit
from linserve_core.data.columns import Category, Features
from linserve_core.incremental import evidence
from linserve_core.metrics.classification import measure
from linserve_core.metrics.ranking import Ranking
from tests.core.judging import codes, measured, outcomes, validated
from tests.datasets import B_X, B_Y, noisy_classes

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(2, 4))
def test_every_figure_agrees_with_scikit_learn(seed, n_classes):
    X, y = noisy_classes(seed, n_rows=80, n_columns=2, n_classes=n_classes)
    X = np.sign(X - X.mean(axis=0))  # few distinct rows, so many ties
    model = fit(X, y)
    p, predicted = model.predict_proba(X), model.predict(X)
    found = measured(model, X, y)

    assert found.confusion_matrix == oracle.confusion_matrix(y, predicted).tolist()
    assert found.accuracy == pytest.approx(oracle.accuracy_score(y, predicted))
    assert found.baseline_accuracy == np.bincount(y).max() / len(y)
    assert found.log_loss == pytest.approx(oracle.log_loss(y, p))
    assert found.brier == pytest.approx(oracle.brier_score_loss(y, p))
    top = "binary" if n_classes == 2 else "macro"
    for average, figures in [(top, found), *found.averages]:
        expected = oracle.precision_recall_fscore_support(
            y, predicted, average=average, zero_division=np.nan if average == "binary" else 0
        )
        ours = np.array([figures.precision, figures.recall, figures.f1], dtype=float)
        assert_allclose(ours, expected[:3])
    one_hot = np.eye(n_classes)[y]
    for name, score in [
        ("auc", oracle.roc_auc_score),
        ("average_precision", oracle.average_precision_score),
    ]:
        by_class = score(one_hot, p, average=None)
        assert_allclose([getattr(c, name) for c in found.per_class], by_class)
        assert getattr(found, name) == pytest.approx(
            by_class[1] if top == "binary" else by_class.mean()
        )
        weighted = score(one_hot, p, average="weighted")
        assert getattr(found.averages.weighted, name) == pytest.approx(weighted)


@pytest.mark.parametrize(("scores", "auc"), [([0.3] * 4, 0.5), (1e-13 * np.arange(1, 5), 0.75)])
def test_auc_is_exact_for_tied_and_tiny_scores(scores, auc):
    scores = np.array(scores)
    assert Ranking(scores, np.array([False, True, False, True]), np.ones(4)).pairs() == (4 * auc, 4)


def test_auc_tells_apart_rows_whose_probabilities_round_to_one():
    model = fit([[1], [2], [3], [4]], [0, 0, 1, 1], kind="lda")
    X = [[13], [14], [15], [16]]
    assert set(model.predict_proba(X)[:, 1]) == {1}
    assert [c.auc for c in measured(model, X, [0, 0, 1, 1]).per_class] == [1, 1]


def test_cross_validated_auc_is_not_misled_by_the_folds_intercepts():
    assert validated(np.ones((15, 1)), [0] * 8 + [1] * 7).auc == 0.5
    assert validated(np.arange(107)[:, None], [0] * 100 + [1] * 7, l2=1e4).auc == 1


def test_curves_are_points_of_the_full_curves_and_keep_a_rare_class_detailed():
    rng = np.random.default_rng(0)
    y = rng.random(50_000) < 0.01
    scores = expit(rng.normal(size=len(y)) + 3 * y)
    ranking = Ranking(scores, y, np.ones(len(y)))
    roc, pr = ranking.roc(True, 300), ranking.precision_recall(True, 300)
    fpr, tpr, _ = oracle.roc_curve(y, scores, drop_intermediate=False)
    precision, recall, _ = oracle.precision_recall_curve(y, scores)
    assert set(zip(roc.fpr, roc.tpr, strict=True)) <= set(zip(fpr, tpr, strict=True))
    assert set(zip(pr.precision, pr.recall, strict=True)) <= set(
        zip(precision, recall, strict=True)
    )
    assert roc.area == pytest.approx(oracle.roc_auc_score(y, scores))
    assert 200 < len(roc.fpr) <= 300
    assert (roc.fpr[0], roc.tpr[0], roc.fpr[-1], roc.tpr[-1]) == (0, 0, 1, 1)
    assert np.diff(pr.recall).max() < 0.02


def test_undefined_figures_are_null_with_a_reason():
    model = fit(B_X, B_Y)
    found = measured(model, [[1]] * 3, [1] * 3)
    assert found.confusion_matrix == [[0, 0], [0, 3]]
    assert (found.auc, found.f1, found.per_class[0].recall) == (None, 1, None)
    assert found.curves.roc == []
    assert any("AUC is undefined" in warning.message for warning in found.warnings)


def test_cross_validation_equals_scikit_learn_with_the_same_seed():
    X, y = noisy_classes(0, n_rows=90, n_classes=3)
    X[::7, 0], y = np.nan, np.array([2, 0, 1])[y]
    folds = StratifiedKFold(5, shuffle=True, random_state=7)
    regression = LogisticRegression(solver="newton-cholesky", tol=1e-12)
    pipeline = make_pipeline(
        make_union(make_pipeline(SimpleImputer(), StandardScaler()), MissingIndicator()), regression
    )
    expected = cross_val_predict(pipeline, X, y, cv=folds, method="predict_proba")
    found = validated(X, y, seed=7)
    assert (found.evaluated_on, found.folds, found.n_rows) == ("cross_validation", 5, 90)
    assert found.log_loss == pytest.approx(oracle.log_loss(y, expected), rel=1e-8)
    by_fold = cross_val_score(pipeline, X, y, cv=folds, scoring="roc_auc_ovr")
    assert found.auc == pytest.approx(by_fold.mean(), abs=2e-3)
    assert found.log_loss != validated(X, y, seed=8).log_loss


@pytest.mark.parametrize("options", [{}, {"l2": 0}, {"kind": "lda"}])
@pytest.mark.parametrize("split", [{}, {"holdout": 0.5}])
def test_noise_scores_as_chance_however_well_it_is_memorised(options, split):
    rng = np.random.default_rng(0)
    many_levels = Category("c", list(map(str, range(150))), rng.integers(0, 150, 400))
    features = Features(list(map(str, range(80))), rng.normal(size=(400, 80)), [many_levels])
    y = rng.integers(0, 2, 400)
    assert validated(features, y, **options, folds=0).auc > 0.8
    assert validated(features, y, **options, **split).auc == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("kind", ["logistic", "softmax", "lda"])
@pytest.mark.parametrize("lone", ["a", "m", "z"])
def test_a_class_of_one_row_leaves_the_other_columns_aligned(kind, lone):
    X = np.concatenate([np.linspace(0, 1, 6), np.linspace(10, 11, 6), [5]])[:, None]
    found = validated(X, ["f"] * 6 + ["s"] * 6 + [lone], kind=kind)
    recalls = {figures.label: figures.recall for figures in found.per_class}
    assert recalls == {"f": 1, "s": 1, lone: 0}
    assert found.evaluated_on == "cross_validation"
    assert "few_examples" in codes(found)


@pytest.mark.parametrize("kind", ["logistic", "lda"])
@pytest.mark.parametrize(
    ("y", "evaluated_on", "folds"),
    [
        ("aaabbb", "cross_validation", 3),
        ("aabb", "cross_validation", 2),
        ("aaab", "training", None),
        ("ab", "training", None),
    ],
)
def test_tiny_data_trains_and_says_how_it_was_judged(kind, y, evaluated_on, folds):
    found = validated(np.arange(len(y))[:, None], list(y), kind=kind)
    assert (found.evaluated_on, found.folds) == (evaluated_on, folds)
    assert codes(found)[0] == "few_examples"


def test_thinned_evidence_gives_the_figures_of_the_whole(monkeypatch):
    monkeypatch.setattr(evidence, "_MOST_ROWS", 4000)
    X, y = noisy_classes(0, 30_000)
    y = y * (np.arange(len(y)) % 30 == 0)
    model = fit(X, y)
    kept = evidence.Evidence(outcomes(model, X[:10_000], y[:10_000]), 10_000).subsampled()
    for rows in np.array_split(np.arange(10_000, 30_000), 10):
        kept = kept.including(outcomes(model, X[rows], y[rows])).subsampled()
    whole, thinned = measured(model, X, y), measure(kept.outcomes, None)
    assert (kept.n_rows, len(kept.outcomes) < 4000) == (30_000, True)
    assert np.count_nonzero(kept.outcomes.actual) == y.sum()
    assert (thinned.auc, thinned.log_loss) == pytest.approx((whole.auc, whole.log_loss), rel=0.02)
