"""The quick ways of fitting many rows must end where the plain ones do."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from linserve_core import LinserveError, fit, parallel
from linserve_core.data import columns
from linserve_core.defaults import resolve_fit
from linserve_core.features.numeric import Numeric
from linserve_core.options import FitOptions
from linserve_core.pipeline import run_pipeline
from linserve_core.selection import penalties
from linserve_core.solvers import rank, sampling
from linserve_core.solvers.objective import Objective, Penalty
from tests.core.judging import codes, dataset_of
from tests.datasets import noisy_classes

N_ROWS = 4_000
TWISTS = {
    "sorted by label": lambda X, y: (X.iloc[np.argsort(y)], np.sort(y)),
    "a rare class": lambda X, y: (X, np.where(np.arange(N_ROWS) % 1000 == 7, 9, y)),
    "levels, some rare": lambda X, y: (
        X.assign(c=np.random.default_rng(0).zipf(2, N_ROWS).clip(max=30).astype(str)),
        y,
    ),
    "a flag on three rows": lambda X, y: (X.assign(flag=np.isin(np.arange(N_ROWS), [1, 2, 3])), y),
    "blanks": lambda X, y: (X.assign(b=X.x0.where(X.x1 > X.x1.median()) ** 2), y),
    "an offset": lambda X, y: (X.assign(x1=X.x1 / X.x1.std() + 1.7e9), y),
    "a year": lambda X, y: (X.assign(year=2020 + np.arange(N_ROWS) % 5), y),
    "a far value": lambda X, y: (X.assign(x2=X.x2.mask(X.index == 5, 1e4 * X.x2.std())), y),
    "a constant and a copy": lambda X, y: (X.assign(k=0.1, copy=2 * X.x0), y),
    "the label in disguise": lambda X, y: (X.assign(leak=y == 0), y),
}
OPTIONS = [
    {},
    {"l2": 0},
    {"l2": 1e-3},
    {"class_weight": "balanced"},
    {"kind": "lda"},
    {"kind": "logistic"},
]


def fitted(quickly, X, y, **options):
    """The quick ways are brought down to a size that a test can afford."""
    with pytest.MonkeyPatch.context() as patch:
        if quickly:
            patch.setattr(columns, "CELLS_PER_BLOCK", 1)
            patch.setattr(sampling, "_FEWEST_ROWS", 1_000)
            patch.setattr(rank, "_FEW_ROWS", 100)
        else:
            patch.setattr(Numeric, "can_stay_unscaled", lambda *_: False)
            patch.setattr(rank, "_FEW_ROWS", np.inf)
        return fit(X, y, **options)


@settings(max_examples=25)
@given(
    st.integers(0, 10_000),
    st.integers(2, 3),
    st.lists(st.sampled_from(sorted(TWISTS)), max_size=2, unique=True),
    st.sampled_from(OPTIONS),
)
def test_the_quick_ways_give_the_same_model_and_the_same_warnings(seed, n_classes, twists, options):
    X, y = noisy_classes(seed, N_ROWS, 4, n_classes)
    X = pd.DataFrame(X).add_prefix("x")
    for twist in twists:
        X, y = TWISTS[twist](X, y)
    quick, plain = fitted(True, X, y, **options), fitted(False, X, y, **options)
    assert quick.warnings == plain.warnings
    assert (quick.std_errors is None) == (plain.std_errors is None)
    assert_allclose(quick.predict_proba(X), plain.predict_proba(X), atol=1e-5)
    assert quick.fit.log_likelihood == pytest.approx(plain.fit.log_likelihood, rel=1e-6, abs=1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_many_rows_agree_with_scikit_learn_and_need_no_hessian_of_them_all(n_classes, monkeypatch):
    X, y = noisy_classes(0, 60_000, 8, n_classes)
    X, sizes, hessian = (X - X.mean(axis=0)) / X.std(axis=0), [], Objective.hessian
    monkeypatch.setattr(
        Objective, "hessian", lambda o, p: sizes.append(o.design.n_rows) or hessian(o, p)
    )
    model = fit(X, y)
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(model.predict_proba(X), oracle.predict_proba(X), atol=3e-6)
    assert (model.fit.converged, codes(model), max(sizes) < len(y) / 4) == (True, [], True)
    blas, _ = parallel._blas()
    monkeypatch.setattr(parallel, "_blas", lambda: (blas, 3))
    assert (fit(X, y).weights == model.weights).all()


@pytest.mark.parametrize("options", [{}, {"kind": "logistic"}, {"l2": 0}], ids=str)
def test_a_start_from_all_the_rows_carries_nothing_of_them_into_a_fold(options, monkeypatch):
    monkeypatch.setattr(sampling, "_FEWEST_ROWS", 1_000)
    X, y = noisy_classes(0, N_ROWS, 4, 3)
    # One column that only the rows set aside vary in, and one that separates in part.
    extra = np.column_stack(
        [(np.arange(N_ROWS) < 500) * y, (y == 1) * (np.arange(N_ROWS) % 9 == 0)]
    )
    dataset = dataset_of(np.hstack([X, extra]), y)
    options, fold = (
        resolve_fit(FitOptions(**options), [0, 1, 2]),
        dataset.take(np.arange(500, N_ROWS)),
    )
    cold, warm = (
        run_pipeline(fold, options, near).model
        for near in (None, run_pipeline(dataset, options).model)
    )
    assert_allclose(warm.weights, cold.weights, atol=1e-5)
    assert (warm.weights == cold.weights).all() == (options.l2 == 0)


def test_a_huge_number_is_refused_wherever_it_is():
    X, y = noisy_classes(0)
    model, X[150, 2] = fit(X, y), 1e305
    for call in (lambda: fit(X, y), lambda: model.predict(X)):
        with pytest.raises(LinserveError, match="beyond"):
            call()


def test_a_frames_text_and_categoricals_are_levels():
    X, y = noisy_classes(0, n_columns=1)
    X, rng = (X - X.mean()) / X.std(), np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["a", "b", None], 200),
            "x": X[:, 0],
            "rank": pd.Categorical(rng.integers(1, 4, 200)),
        }
    )
    terms = pd.get_dummies(frame.fillna({"plan": "none"}))
    oracle = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(terms, y)
    model = fit(frame, pd.Series(y))
    assert_allclose(model.predict_proba(frame[5:9]), oracle.predict_proba(terms[5:9]), atol=1e-9)
    with pytest.raises(LinserveError, match="order"):
        model.predict(frame.iloc[:, ::-1])


def test_a_frames_nullable_columns_have_blanks_and_its_times_are_refused():
    frame, y = pd.DataFrame({"a": [1, np.nan, 3, 4], "b": [1, 2, 3, 5]}), [0, 1, 0, 1]
    assert (fit(frame.convert_dtypes(), y).weights == fit(frame, y).weights).all()
    with pytest.raises(LinserveError, match="'day' holds dates"):
        fit(frame.assign(day=pd.Timestamp("2024-01-01")), y)


def test_where_a_far_row_stands_changes_no_warning():
    X, y = noisy_classes(0, 30_000, 3)
    X[0, 1:] = 1e13
    first, seventh = (
        fit(np.roll(X, shift, axis=0), np.roll(y, shift), kind="lda") for shift in (0, 7)
    )
    assert first.warnings == seventh.warnings != []


def test_blas_gets_its_threads_back_when_the_last_of_overlapping_fits_ends():
    def counts():
        return {library["num_threads"] for library in parallel._blas()[0].info()}

    with parallel._blas()[0].limit(limits=2):
        with parallel.one_blas_thread:
            fit(*noisy_classes(0))
            assert counts() == {1}
        assert counts() == {2}


def test_a_path_of_penalties_follows_a_rare_level_to_its_minimum(monkeypatch):
    """Such a level hardly moves the objective, and one step overshoots its weight far."""
    monkeypatch.setattr(sampling, "_FEWEST_ROWS", 1_000)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=20_000), "c": "usual"})
    y = rng.random(20_000) < 0.05
    frame.loc[:4, "c"], y[:5] = "rare", np.arange(5) < 2
    frame["x"] = (frame.x - frame.x.mean()) / frame.x.std(ddof=0)
    dataset, terms = dataset_of(frame, y), pd.get_dummies(frame).to_numpy(float)
    strengths, options = [100, 10, 1, 0.1, 0.01], resolve_fit(FitOptions(), dataset.classes)
    rare = dataset.subset(np.arange(5))
    found = penalties._losses([Penalty(l2=own) for own in strengths], options, dataset, rare)
    exact = (LogisticRegression(C=1 / l2, solver="newton-cholesky", tol=1e-10) for l2 in strengths)
    expected = [5 * log_loss(y[:5], own.fit(terms, y).predict_proba(terms[:5])) for own in exact]
    assert_allclose(found, expected, rtol=0.02)
