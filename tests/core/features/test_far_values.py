from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

from linserve_core import fit
from linserve_core.analysis.coefficients import coefficients
from linserve_core.analysis.contributions import contributions
from linserve_core.data.columns import Features
from linserve_core.data.extremes import Extremes
from linserve_core.data.smote import oversample
from linserve_core.features.far_values import treat_far_values
from linserve_core.options import FitOptions
from tests.core.judging import codes, dataset_of

random = np.random.default_rng(0)
N = 600
AGE, BILL = random.integers(18, 80, N).astype(float), random.normal(60, 20, N)
Y = ((AGE - 50) / 8 + (BILL - 60) / 30 + random.logistic(size=N) > 0).astype(int)
CLEAN = np.column_stack([AGE, BILL])


def oracle():
    return LogisticRegression(solver="newton-cholesky", tol=1e-12)


def spoilt(column, *values):
    return np.concatenate([values, column[len(values) :]])


def found(column):
    """The sentinels, and the values that were capped."""
    dataset = dataset_of(column[:, None], np.arange(len(column)) % 2)
    features = treat_far_values(dataset, FitOptions())[0].features
    capped = column[(features.numbers[:, 0] != column) & ~np.isnan(column)]
    return features.sentinels.get(0, []), capped.tolist()


@pytest.mark.parametrize(
    ("column", "sentinels", "capped"),
    [
        (spoilt(AGE, 999_999), [], [999_999]),
        (spoilt(AGE, np.nan, -5_000, 1e300), [], [-5_000, 1e300]),
        (spoilt(BILL, 5_900, 7_400, 8_100, 9_000, 6_500), [], [5_900, 7_400, 8_100, 9_000, 6_500]),
        (spoilt(AGE, *[-999] * 30), [-999], []),
        (spoilt(AGE, *[-99] * 30), [-99], []),
        (spoilt(AGE, *[998] * 9, *[999] * 4, 1e7), [998, 999], [1e7]),
        (spoilt(AGE, *[999] * 550), [999], []),
        (spoilt(AGE + 1930, *[0] * 30), [0], []),
        (spoilt(AGE % 5 + 1, *[99] * 20), [99], []),
        (spoilt(AGE % 2, 999), [], [999]),
        (spoilt(np.tile(BILL, 40) + random.random(40 * N), 0, 1e5), [], [1e5]),
        (spoilt(AGE, 999_999)[:15], [], [999_999]),
        (spoilt(AGE, *[255] * 30), [255], []),
        (spoilt(AGE, *[65_535] * 250), [65_535], []),
        (
            spoilt(AGE, *[-999, -998, -997, 997, 998, 999] * 3),
            [-999, -998, -997, 997, 998, 999],
            [],
        ),
        (spoilt(AGE, *[*range(1960, 1972)] * 2), [], [*range(1960, 1972)] * 2),
        (spoilt(np.tile(BILL, 10), *range(10**6, 10**6 + 250)), [], [*range(10**6, 10**6 + 250)]),
        (spoilt(np.exp(BILL / 15 + 4), *[999_999] * 30), [999_999], []),
        # These stay as they are.
        (spoilt(AGE, 115), [], []),
        (np.where(AGE > 76, 5_000 + BILL, 0), [], []),
        (spoilt(np.zeros(N), 3, 7, 800), [], []),
        (np.where(AGE > 60, 5_000 + BILL, BILL), [], []),
        (10.0 ** (AGE % 5), [], []),
        (np.array([9.99, 19.99, 99.99])[AGE.astype(int) % 3], [], []),
        (np.array([1, 2, 3, 4, 1e6]), [], []),
        (np.full(N, np.nan), [], []),
    ],
)
def test_which_values_are_far(column, sentinels, capped):
    assert found(column) == (sentinels, capped)


@pytest.mark.parametrize(
    "draw",
    [
        lambda size: random.lognormal(0, 2, size),
        lambda size: random.pareto(1.5, size),
        lambda size: random.standard_t(2, size),
        lambda size: random.negative_binomial(0.2, 0.02, size),
        lambda size: random.lognormal(5, 1.5, size) * (random.random(size) < 0.03),
    ],
)
def test_heavy_tails_are_seldom_touched(draw):
    assert sum(found(column) != ([], []) for column in draw((300, 1000)).astype(float)) <= 3


@given(seed=st.integers(0, 1000), cut=st.integers(0, 9000))
def test_the_extremes_of_parts_add_up_to_those_of_the_whole(seed, cut):
    column = np.random.default_rng(seed).normal(0, 3000, 9000).round()
    parts, whole = (
        Extremes.of(column[:cut], None) + Extremes.of(column[cut:], None),
        Extremes.of(column, None),
    )
    assert (parts.values.tolist(), parts.counts.tolist(), parts.total) == (
        whole.values.tolist(),
        whole.counts.tolist(),
        9000,
    )


def test_a_lone_value_is_learnt_as_the_nearest_of_the_rest_unless_it_is_kept():
    X = np.column_stack([AGE, spoilt(BILL, 999_999)])
    sent, capped = X.copy(), np.column_stack([AGE, spoilt(BILL, BILL[1:].max())])
    for options, learnt in (({}, capped), ({"far_values": "keep"}, X)):
        model, expected = (
            fit(X, Y, **options),
            make_pipeline(StandardScaler(), oracle()).fit(learnt, Y),
        )
        assert_allclose(model.predict_proba(CLEAN), expected.predict_proba(CLEAN), atol=1e-7)
        assert ("far_values" in codes(model)) == (not options)
    assert (sent == X).all()


@pytest.mark.parametrize("options", [{}, {"calibration": "platt"}, {"kind": "lda"}, {"l2": "auto"}])
def test_a_far_row_with_the_right_label_flattens_nothing(options):
    clean = fit(AGE[:, None], Y, **options)
    model = fit(spoilt(AGE, 1e6)[:, None], spoilt(Y, 1), **options)
    assert_allclose(model.predict_proba(AGE[:, None]), clean.predict_proba(AGE[:, None]), atol=0.02)


def test_a_capped_column_is_capped_at_scoring_too_and_no_other_is():
    model = fit(np.column_stack([AGE, spoilt(BILL, 999_999)]), Y)
    _, high = model.encoder.numbers[1].range
    chances = model.predict_proba([[40, high], [40, 1e6], [85, high], [95, high]])[:, 1]
    assert BILL[1:].max() <= high < 1.1 * BILL[1:].max()
    assert chances[0] == chances[1] < chances[2] < chances[3]


def test_each_code_has_a_term_beside_that_of_the_blanks():
    age = spoilt(AGE, *[-999] * 30, *[999] * 20, *[np.nan] * 25)
    X, is_amount = np.column_stack([age, BILL]), np.arange(N) >= 75
    model = fit(X, Y)
    filled = np.column_stack([np.where(is_amount, age, age[is_amount].mean()), BILL])
    by_hand = np.column_stack([scale(filled), np.isnan(age), age == -999, age == 999])
    expected = oracle().fit(by_hand, Y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(by_hand), atol=1e-9)
    assert [c.term for c in coefficients(model)][3:] == ["x0=(blank)", "x0=-999", "x0=999"]
    assert "-999, in 30 rows" in model.warnings[0].message

    parts = contributions(model, Features.from_array(X), np.ones(N, dtype=int))
    assert_allclose(parts.baselines + parts.values.sum(axis=1), expected.decision_function(by_hand))
    assert_allclose(parts.values.mean(axis=0), 0, atol=1e-12)


def test_a_weight_of_three_makes_a_code_as_three_copies_do():
    X, weights = spoilt(AGE, 5_000)[:, None], spoilt(np.ones(N), 3)
    copies = np.repeat(np.arange(N), weights.astype(int))
    assert_allclose(
        fit(X, Y, weights=weights).predict_proba(X), fit(X[copies], Y[copies]).predict_proba(X)
    )


def test_smote_makes_nothing_between_a_code_and_an_amount():
    X, y = spoilt(AGE, -999, -999)[:, None], spoilt(np.zeros(N, int), *[1] * 6)
    dataset = dataset_of(replace(Features.from_array(X), sentinels={0: [-999.0]}), y)
    made = oversample(dataset, fit(X, y).encoder.numbers.encoded, 0)[0].features.numbers[N:, 0]
    assert set(made[made < 18]) == {-999}


@given(seed=st.integers(0, 10_000), n_far=st.integers(0, 40), tail=st.sampled_from([0.3, 1, 2]))
def test_the_screen_passes_over_no_column_that_has_far_values(seed, n_far, tail):
    rng = np.random.default_rng(seed)
    column = rng.lognormal(0, tail, 3000)
    column[rng.integers(0, 3000, n_far)] = column.max() * rng.uniform(10, 1000, n_far)
    extremes = Extremes.of(column, None)
    assert sorted(found(column)[1]) == extremes.values[extremes.far()].tolist()
