import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from linserve_core import LinserveError, fit
from linserve_core.analysis.coefficients import coefficients
from linserve_core.data.columns import Category, Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.data.labels import Labels
from linserve_core.features.base import FeatureKind
from linserve_core.features.numeric import Numeric
from linserve_core.options import FitOptions
from linserve_core.pipeline import fit_model

rng = np.random.default_rng(0)
AGE = np.where(rng.random(300) < 0.15, np.nan, rng.normal(40, 10, 300))
PLAN = rng.choice(4, 300, p=[0.5, 0.3, 0.1, 0.1])
Y = (np.nan_to_num(AGE, nan=55) / 10 + PLAN + rng.logistic(size=300) > 5).astype(int)
FEATURES = Features(["age"], AGE[:, None], [Category("plan", ["2", "10", "b", ""], PLAN)])
FILLED = np.where(np.isnan(AGE), np.nanmean(AGE), AGE)
BY_HAND = np.column_stack([scale(FILLED), np.isnan(AGE), np.eye(4)[PLAN]])


def fitted(features=FEATURES, y=Y, **options):
    return fit_model(MemoryDataset(features, Labels.from_array(y)), FitOptions(**options))


def test_blanks_and_levels_equal_a_matrix_built_by_hand():
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(BY_HAND, Y)
    assert_allclose(fitted().predict_proba(FEATURES), oracle.predict_proba(BY_HAND), atol=1e-9)


@pytest.mark.parametrize("options", [{"l2": 0}, {"kind": "lda"}])
def test_unpenalised_fits_equal_those_to_dummies(options):
    table = {c.term: c.estimate for c in coefficients(fitted(**options))}
    assert table.pop("plan=2") == 0
    assert list(table) == ["(intercept)", "age", "age=(blank)", "plan=10", "plan=b", "plan=(blank)"]
    dummies = np.column_stack([FILLED, np.isnan(AGE), np.eye(4)[PLAN][:, 1:]])
    expected = [c.estimate for c in coefficients(fit(dummies, Y, **options))]
    assert_allclose(list(table.values()), expected)


@pytest.mark.parametrize(
    "options", [{}, {"l1": 2}, {"l2": 0}, {"positive": 0}, {"kind": "lda", "shrinkage": 0.2}]
)
def test_an_odds_ratio_is_that_of_a_level_to_the_first(options):
    model = fitted(**options)
    intercept, _, _, *levels = coefficients(model)
    each_level = Category("plan", FEATURES.categories[0].levels, np.arange(4))
    chances = model.predict_proba(Features(["age"], np.zeros((4, 1)), [each_level]))
    log_odds = logit(chances[:, model.positive_index])
    assert (levels[0].term, levels[0].estimate, levels[0].odds_ratio) == ("plan=2", 0, 1)
    assert levels[0].p_value is None
    assert_allclose([c.odds_ratio for c in levels], np.exp(log_odds - log_odds[0]))
    assert intercept.estimate == pytest.approx(log_odds[0])


def test_ledoit_wolf_counts_the_levels():
    centred = BY_HAND - np.array([BY_HAND[k == Y].mean(axis=0) for k in (0, 1)])[Y]
    shrinkage = fitted(kind="lda", shrinkage="auto").discriminants.shrinkage
    assert shrinkage == pytest.approx(ledoit_wolf_shrinkage(centred, assume_centered=True))


@pytest.mark.parametrize("options", [{}, {"l2": 0}, {"kind": "lda"}])
def test_an_unseen_level_scores_as_the_training_average(options):
    model = fitted(**options)
    same_age = Features(["age"], np.full((300, 1), 33.0), FEATURES.categories)
    unseen = Features(["age"], np.array([[33.0]]), [Category("plan", ["new"], np.array([0]))])
    average = logit(model.predict_proba(same_age)[:, 1]).mean()
    assert logit(model.predict_proba(unseen)[0, 1]) == pytest.approx(average)


def towns(counts, first=0):
    codes = np.repeat(np.arange(len(counts)), counts)
    column = Category("town", [f"t{first + code}" for code in range(len(counts))], codes)
    return Features([], np.empty((len(codes), 0)), [column])


@pytest.mark.parametrize(("n_common", "n_rare", "rare"), [(150, 50, 2), (40, 70, 2)])
def test_rare_levels_of_a_large_category_share_a_term_with_new_ones(n_common, n_rare, rare):
    features = towns([4] * n_common + [rare] * n_rare)
    codes = features.categories[0].codes
    y = np.where(codes < n_common, np.arange(len(codes)) % 2, 1)
    model = fitted(features, y)
    assert model.encoder.terms[-1].name == "town=(other)"
    assert [(w.code, w.column) for w in model.warnings] == [("pooled_levels", "town")]

    one_hot = np.eye(n_common + 1)[np.minimum(codes, n_common)]
    expected = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(one_hot, y)
    assert_allclose(model.predict_proba(features), expected.predict_proba(one_hot), atol=1e-9)
    assert_allclose(model.predict_proba(towns([1], 999)), expected.predict_proba(one_hot[-1:]))
    stored = model.model_dump_json()
    assert [code for code in range(n_common + n_rare) if f'"t{code}"' in stored] == [
        *range(n_common)
    ]


def test_a_kind_that_does_not_say_how_is_updated_only_where_a_model_has_none_of_it():
    class Silent(Numeric):
        updated = FeatureKind.updated

    assert len(Silent([]).updated(None, 4, 4)) == 0
    with pytest.raises(LinserveError, match="can't be updated"):
        Silent(list(fit([[1], [2], [3], [4]], list("abab")).encoder.numbers)).updated(None, 4, 4)
