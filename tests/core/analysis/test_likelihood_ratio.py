"""Tests of columns, separated terms and clustered errors, against statsmodels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

from linserve_core.analysis.coefficients import coefficients
from linserve_core.analysis.likelihood_ratio import column_tests, nested_test
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.defaults import resolve_fit
from linserve_core.options import FitOptions
from linserve_core.pipeline import run_pipeline
from linserve_core.solvers import clusters, constrained


def table(seed=0, n_rows=400, n_classes=2):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"]).eval("b = b + 0.8 * a")
    rows["c"] = rng.choice(list("pqrs"), n_rows)
    score = 2.5 * rows.a + (rows.c == "q") * (1 + rows.b) + rng.logistic(size=n_rows)
    return rows.assign(y=np.digitize(score, [0.5, 2.5][: n_classes - 1]))


def fitted(rows, weights=None, groups=None, **options):
    dataset = MemoryDataset.from_arrays(rows.drop(columns="y"), rows.y, weights)
    options = resolve_fit(FitOptions(**{"l2": 0} | options), dataset.classes)
    return run_pipeline(replace(dataset, groups=groups), options)


def glm(formula, rows, **options):
    return smf.glm(formula, rows, family=sm.families.Binomial(), **options).fit(tol=1e-12)


def assert_tests(fit, oracle, full, reduced):
    found, whole = {own.column: own for own in column_tests(fit)}, oracle(full)
    assert found.keys() == reduced.keys()
    for column, formula in reduced.items():
        small = oracle(formula)
        assert found[column].df == whole.df_model - small.df_model
        assert found[column].statistic == pytest.approx(2 * (whole.llf - small.llf), abs=1e-5)
    return whole


@pytest.mark.parametrize("seed", range(3))
def test_each_column_and_interaction_is_tested_as_a_refit_would(seed):
    rows, weights = table(seed), np.arange(400) % 3 + 1
    fit = fitted(rows, weights, interactions=[["b", "c"]])
    reduced = {"a": "y ~ b * c", "b": "y ~ a + c", "c": "y ~ a + b", "b × c": "y ~ a + b + c"}
    whole = assert_tests(
        fit, lambda f: glm(f, rows, freq_weights=weights), "y ~ a + b * c", reduced
    )
    assert (fit.model.fit.aic, fit.model.fit.bic) == pytest.approx((whole.aic, whole.bic_llf))


@pytest.mark.parametrize("most_passes", [25, 1])
def test_softmax_is_tested_over_all_its_classes(monkeypatch, most_passes):
    monkeypatch.setattr(constrained, "_MOST_PASSES", most_passes)
    fit, reduced = (
        fitted(rows := table(n_classes=3)),
        {"a": "y ~ b + c", "b": "y ~ a + c", "c": "y ~ a + b"},
    )
    whole = assert_tests(fit, lambda f: smf.mnlogit(f, rows).fit(disp=0), "y ~ a + b + c", reduced)
    assert (fit.model.fit.aic, fit.model.fit.bic) == pytest.approx((whole.aic, whole.bic))


@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_what_another_column_repeats_is_no_degree_of_freedom():
    rows = table().drop(columns="b").eval("twice = 2 * a")
    rows["d"] = np.where(rows.c == "q", "none", np.resize(["u", "v"], 400))
    reduced = {"a": "twice + c + d", "twice": "a + c + d", "c": "a + d", "d": "a + c"}
    assert_tests(fit := fitted(rows), lambda f: glm(f"y ~ {f}", rows), "a + c + d", reduced)
    assert [(own.df, own.p_value is None) for own in column_tests(fit)][::3] == [
        (0, True),
        (1, False),
    ]


@pytest.mark.parametrize(
    "options",
    [{"l2": 1}, {"firth": True}, {"class_weight": "balanced"}, {"groups": np.arange(400) // 4}],
)
def test_there_are_no_tests_where_they_would_mislead(options):
    fit = fitted(table(), **options)
    assert (column_tests(fit), fit.model.fit.aic, fit.model.fit.bic) == (None, None, None)


def test_only_nested_fits_are_tested_against_each_other():
    rows = table().assign(k=np.arange(400) % 4)
    line, levels = fitted(rows[["a", "k", "y"]]), fitted(rows[["a", "k", "y"]].astype({"k": str}))
    expected = 2 * (glm("y ~ a + C(k)", rows).llf - glm("y ~ a + k", rows).llf)
    assert (nested_test(line, levels).df, nested_test(line, levels).statistic) == (
        2,
        pytest.approx(expected),
    )
    assert (
        nested_test(levels, line) is nested_test(line, fitted(rows[["a", "b", "c", "y"]])) is None
    )


@pytest.mark.parametrize("n_rows", [400, 30_000])
@pytest.mark.parametrize("level", ["z", "a"])
def test_a_level_with_no_events_loses_only_its_own_p_value(level, n_rows):
    rows = table(n_rows=n_rows)
    rows.loc[rows.index[rows.y == 0][:4], "c"] = level
    oracle = glm("y ~ a + b + c", rows[rows.c != level])
    fit = fitted(rows, reference={"c": "p"})
    found = {own.term: own.std_error for own in coefficients(fit.model)}
    assert (found.pop(f"c={level}"), found.pop("c=p")) == (None, None)
    assert_allclose(sorted(found.values()), sorted(oracle.bse), rtol=1e-5)
    (warning,) = fit.model.warnings
    assert (warning.code, f"By 'c={level}', a" in warning.message) == ("separation", True)
    gain = oracle.llf - glm("y ~ a + b", rows).llf
    assert column_tests(fit)[-1].statistic == pytest.approx(2 * gain, abs=1e-4)


def test_if_the_reference_has_no_events_the_other_columns_keep_theirs():
    rows = table()
    rows.loc[rows.index[rows.y == 0][:4], "c"] = "a"
    model = fitted(rows).model
    assert [own.term for own in coefficients(model) if own.p_value is not None] == ["a", "b"]
    assert [own in model.warnings[0].message for own in ("By 'c=a', a", "`reference`")] == [
        True
    ] * 2


@pytest.mark.parametrize("seed", range(10))
def test_classes_that_are_wholly_apart_have_no_p_values(seed):
    rows = table(seed, 60).eval("y = a + b > 0")
    model = fitted(rows).model
    assert (model.std_errors, model.fit.aic) == (None, None)


def test_groups_give_cluster_robust_errors(monkeypatch):
    rows, groups = table(n_rows=1_500), np.random.default_rng(0).integers(300, size=1_500)
    rows, groups = pd.concat([rows, rows]), np.tile(groups, 2)
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    oracle, model = (
        smf.logit("y ~ a + b + c", rows).fit(disp=0, **robust),
        fitted(rows, None, groups).model,
    )
    assert_allclose(np.sort(model.std_errors[model.std_errors > 0]), sorted(oracle.bse), rtol=1e-7)
    assert model.fit.n_clusters == len(set(groups))
    monkeypatch.setattr(clusters, "_MOST_SUMS", 7 * 150)
    assert_allclose(fitted(rows, None, groups).model.std_errors, model.std_errors, rtol=0.15)


def test_softmax_has_cluster_robust_errors_too():
    rows, groups = table(n_classes=3)[["a", "y"]], np.arange(400) // 20
    oracle = sm.MNLogit(rows.y.to_numpy(), sm.add_constant(rows.a.to_numpy()))
    fit = oracle.fit(disp=0)
    moves = (
        oracle.score_obs(fit.params.ravel("F")).reshape(20, 20, 4).sum(axis=1) @ fit.cov_params()
    )
    centred = np.kron(np.eye(3)[:, 1:] - 1 / 3, np.eye(2)) @ moves.T
    expected = np.sqrt((centred**2).sum(axis=1) * 20 / 19 * 399 / 396)
    model = fitted(rows, None, groups).model
    assert_allclose(model.std_errors.ravel(), expected, rtol=1e-6)
    assert "only 20 groups" in model.warnings[0].message


def test_a_level_that_one_group_has_gets_no_clustered_error():
    rows, groups = table(), np.arange(400) // 10
    model = fitted(rows.assign(c=rows.c.where(groups > 0, "z")), None, groups).model
    assert [own.term for own in coefficients(model) if not own.std_error] == ["c=p", "c=z"]
    assert "'c=z'" in model.warnings[0].message
    model = fitted(rows.assign(c=groups.astype(str)), None, groups).model
    assert [own.term for own in coefficients(model) if own.std_error] == ["a", "b"]
