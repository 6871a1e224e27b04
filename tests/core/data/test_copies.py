import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

from linserve_core import fit
from linserve_core.data.copies import find_copies
from linserve_core.data.grouping import RepeatingId, keep_together
from linserve_core.metrics.classification import measure
from tests.core.judging import codes, dataset_of, trial

random = np.random.default_rng(0)


def coin(n_rows):
    return random.integers(0, 2, n_rows)


def repeated(X, times):
    order = random.permutation(np.repeat(np.arange(len(X)), times))
    return X.iloc[order] if hasattr(X, "iloc") else X[order], coin(len(X))[order]


PRODUCT = random.integers(0, 25, 3000)
OF_PRODUCTS = random.normal(size=(25, 5))[PRODUCT]
WITH_BLANKS = np.where(random.random((60, 8)) < 0.3, np.nan, random.normal(size=(60, 8)))


@pytest.mark.parametrize(
    ("X", "y", "n_distinct"),
    [
        (*repeated(random.normal(size=(45, 30)).round(1), 4), 45),
        (*repeated(random.normal(size=(500, 2)), 2), 500),
        (*repeated(random.normal(size=(2000, 6)), np.where(np.arange(2000) < 20, 2, 1)), 2000),
        (*repeated(random.integers(0, 2, (60, 24)), 3), 60),
        (*repeated(WITH_BLANKS, 3), 60),
        (*repeated(pd.DataFrame(random.integers(0, 9, (80, 7)).astype(str), dtype=object), 4), 80),
    ],
    ids=["noise", "two columns", "1%", "binary", "blanks", "levels"],
)
def test_copies_are_found(X, y, n_distinct):
    assert len(set(find_copies(dataset_of(X, y)))) == n_distinct


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (random.integers(0, 3, (500, 3)), coin(500)),
        (random.integers(0, 4, (2000, 8)), coin(2000)),
        (random.integers(0, 6, (100_000, 9)), coin(100_000)),
        (random.random((3000, 30)) < 0.04, random.random(3000) < 0.05),
        (random.normal(size=(5000, 2)).round(2), coin(5000)),
        (random.normal(size=(900, 1)).round(2), coin(900)),
        (np.hstack([np.eye(6)[random.integers(0, 6, 400)] for _ in range(3)]), coin(400)),
        (OF_PRODUCTS, coin(3000)),
        (OF_PRODUCTS[:, :2], PRODUCT % 2),
        load_iris(return_X_y=True),
    ],
)
def test_rows_that_match_by_chance_are_not_copies(X, y):
    dataset = dataset_of(X, y)
    assert len(np.unique(np.column_stack([X, y]), axis=0)) < len(y)
    assert find_copies(dataset) is None


def test_noise_posted_four_times_is_no_better_than_chance():
    aucs = []
    for _ in range(20):
        dataset, notices = keep_together(dataset_of(*repeated(random.normal(size=(45, 30)), 4)))
        assert [notice.code for notice in notices] == ["repeated_rows"]
        aucs.append(measure(trial(dataset)[0].outcomes, None).auc)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.06)


def test_tuning_is_not_fooled_by_copies_and_standard_errors_stay_those_of_r():
    X, y = repeated(random.normal(size=(60, 30)), 4)
    model = fit(X, y, l2="auto")
    assert model.fit.l2 > 30
    assert "repeated_rows" in codes(model)
    plain, tuned = (fit(X[:, :3], y, l2=0, threshold=rule) for rule in (0.5, "f1"))
    assert_allclose(tuned.std_errors, plain.std_errors)


def test_a_few_rows_that_were_oversampled_stay_together():
    X, y = random.normal(size=(300, 5)), np.arange(300) < 2
    order = np.repeat(np.arange(300), np.where(y, 75, 1))
    groups = keep_together(dataset_of(X[order], y[order]))[0].groups
    assert len(set(groups)) == 300


@pytest.mark.parametrize("is_stated", [False, True])
def test_groups_that_cut_across_the_copies_give_way_unless_they_were_asked_for(is_stated):
    X, y = repeated(random.normal(size=(60, 9)), 4)
    orders = np.arange(240) // 3
    dataset = dataset_of(X, y, groups=orders if is_stated else None)
    grouped, (notice,) = keep_together(dataset, RepeatingId("order_id", orders))
    assert len(set(grouped.groups)) == (80 if is_stated else 60)
    assert ("flatters" in notice.message) == is_stated


def test_groups_that_share_a_copy_are_joined_and_a_placeholder_is_no_group():
    X = random.normal(size=(250, 5))
    X[100:110] = X[:10]
    ids = np.where(np.arange(250) < 150, np.arange(250) // 5, 99)
    groups = keep_together(dataset_of(X, np.arange(250) % 2), RepeatingId("id", ids))[0].groups
    assert len(set(groups[:5]) | set(groups[100:105])) == 1
    assert len(set(groups[:150])) == 28
    assert len(set(groups[150:])) == 100
