import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import TimeSeriesSplit

from linserve_core import LinserveError
from linserve_core.data.splits import holdout, k_folds
from tests.core.judging import dataset_of, validated

seeds = st.integers(0, 10_000)


def rows_of(y, **about_rows):
    return dataset_of(np.zeros((len(y), 1)), y, **about_rows)


@given(seeds, st.lists(st.integers(1, 40), min_size=2, max_size=5), st.integers(2, 10))
def test_folds_share_out_every_class_evenly(seed, counts, n_folds):
    assume(sorted(counts)[-2] > 1)
    y = np.repeat(range(len(counts)), counts)
    folds = [held for _, held in k_folds(rows_of(y), n_folds, seed)]
    assert len(folds) == min(n_folds, sorted(counts)[-2])
    assert sorted(np.concatenate(folds)) == list(range(len(y)))
    sizes = [np.bincount(y[rows], minlength=len(counts)) for rows in folds]
    assert np.ptp(sizes, axis=0).max() <= 1


def test_holdout_is_stratified_and_never_takes_a_whole_class():
    y = np.array([0] * 100 + [1] * 10 + [2] * 2 + [3])
    ((_, held),) = holdout(rows_of(y), 0.3, 0)
    assert np.bincount(y[held], minlength=4).tolist() == [30, 3, 1, 0]


@given(seeds, st.booleans(), st.booleans(), st.booleans())
def test_no_group_is_split_and_no_fit_sees_the_future(seed, by_group, by_time, is_holdout):
    rng = np.random.default_rng(seed)
    groups, times = rng.integers(0, 80, 150), rng.integers(0, 12, 150).astype(float)
    y = rng.choice(3, 150, p=[0.7, 0.25, 0.05])
    dataset = rows_of(y, groups=groups if by_group else None, times=times if by_time else None)
    splits = list(holdout(dataset, 0.3, seed) if is_holdout else k_folds(dataset, 5, seed))
    assert len(splits) >= (1 if is_holdout else 4)
    for fitted, held in splits:
        assert not set(fitted) & set(held)
        assert not by_group or not set(groups[fitted]) & set(groups[held])
        assert not by_time or times[fitted].max() < times[held].min()
        assert by_time or len(fitted) + len(held) == 150


def test_the_groups_of_a_rare_class_are_spread_over_the_folds():
    groups = np.arange(400) // 4
    y = np.isin(np.arange(400), [0, 4, 8, 12, 16])
    for _, held in k_folds(rows_of(y, groups=groups), 5, 0):
        assert (len(held), y[held].sum()) == (80, 1)


def test_folds_in_time_are_those_of_scikit_learn_whatever_the_order_of_the_rows():
    times = np.random.default_rng(0).permutation(103)
    splits = k_folds(rows_of(times % 2, times=times.astype(float)), 4, 0)
    for ours, expected in zip(splits, TimeSeriesSplit(4).split(times), strict=True):
        assert [sorted(times[rows]) for rows in ours] == [rows.tolist() for rows in expected]


def test_grouping_takes_away_what_repeat_customers_lend():
    rng = np.random.default_rng(0)
    customers = np.repeat(np.arange(100), 5)
    X, y = rng.normal(size=(100, 60))[customers], rng.integers(0, 2, 100)[customers]
    assert validated(X, y).auc > 0.9
    low, high = validated(X, y, groups=customers).intervals.auc
    assert low < 0.5 < high


def test_ordering_shows_a_rule_that_has_turned_round():
    x, times = np.random.default_rng(0).normal(size=400), np.arange(400.0)
    y = (x > 0) == (times < 300)
    assert validated(x[:, None], y, holdout=0.25).auc > 0.65
    assert validated(x[:, None], y, times=times, holdout=0.25).auc == 0


@pytest.mark.parametrize(
    "about_rows",
    [
        {"groups": np.arange(20) // 10},
        {"times": np.ones(20)},
        {"times": np.arange(20.0) % 10, "groups": np.zeros(20, int)},
    ],
    ids=["a group for each class", "one moment", "one group throughout"],
)
def test_a_split_that_cannot_be_made_is_refused_not_replaced(about_rows):
    with pytest.raises(LinserveError) as refusal:
        validated(np.arange(20)[:, None], np.arange(20) // 10, **about_rows)
    assert refusal.value.code == "cannot_split"
