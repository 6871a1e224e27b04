"""Curves and pairs that are chosen from the data, held to effects that are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize
from scipy.special import expit, logit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss, roc_auc_score

from linserve_core import LinserveError, fit
from linserve_core.analysis.contributions import contributions
from linserve_core.data.columns import Features
from linserve_core.data.in_memory import MemoryDataset
from linserve_core.features.encoder import Encoder
from linserve_core.options import FitOptions
from linserve_core.selection import structure


def table(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 4)), columns=["wave", "line", "pair", "noise"])
    X["group"] = rng.choice(list("abc"), n_rows)
    score = (
        1.5 * np.sin(2 * X["wave"]) + X["line"] + X["pair"] * np.where(X["group"] == "a", 1.5, -0.5)
    )
    return X, (score + rng.logistic(size=n_rows) > 0).to_numpy(), score.to_numpy()


X, Y, _ = table(4_000)
NEW, NEW_Y, TRUTH = table(4_000, 1)


@pytest.fixture(scope="module")
def flexible():
    return fit(X, Y, flexible=True)


def along(model, column, values, rows=NEW[:1]):
    """Rows × values of the log-odds."""
    grid = rows.loc[rows.index.repeat(len(values))].assign(**{column: np.tile(values, len(rows))})
    return model.log_odds(Features.from_array(grid))[:, 1].reshape(len(rows), -1)


def test_it_nears_the_true_model_and_beats_boosting(flexible):
    loss = log_loss(NEW_Y, flexible.predict_proba(NEW))
    boosted = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    boosted.fit(pd.get_dummies(X), Y)
    assert loss < log_loss(NEW_Y, expit(TRUTH)) + 0.01
    assert loss < log_loss(NEW_Y, boosted.predict_proba(pd.get_dummies(NEW)))
    assert "pair × group" in [grid.contribution for grid in flexible.encoder.smooths]


def test_a_wave_is_found_and_a_straight_effect_stays_straight(flexible):
    values = np.linspace(-1.6, 1.6, 17)
    wave, line = (along(flexible, name, values, NEW[:500]).mean(0) for name in ("wave", "line"))
    assert np.std(wave - 1.5 * np.sin(2 * values)) < 0.25
    assert_allclose(line, np.polyval(np.polyfit(values, line, 1), values), atol=0.1)


@pytest.mark.parametrize("seed", range(5))
def test_where_nothing_bends_it_is_the_plain_fit(seed):
    rng = np.random.default_rng(seed)
    numbers = rng.normal(size=(300, 8))
    y = numbers[:, 0] * (seed % 2) + rng.logistic(size=300) > 0
    model = fit(numbers, y, flexible=True)
    assert_allclose(model.weights, fit(numbers, y).weights)
    assert "stayed_plain" in [warning.code for warning in model.warnings]


def test_the_weights_minimise_the_penalised_loss():
    rows, options = MemoryDataset.from_arrays(X[:600], Y[:600], None), {"splines": ["wave"]}
    resolved = FitOptions(standardize=True, **options)
    learnt = structure.learn_structure(rows, Encoder.learn(rows, resolved), resolved, 1)
    terms = learnt.encoder.transform(learnt.encoder.coded(rows.features)).toarray()
    penalty, signs = learnt.penalty.toarray(), 2.0 * Y[:600] - 1

    def objective(weights):
        margins = signs * (terms @ weights)
        slopes = penalty @ weights - terms.T @ (signs * expit(-margins))
        return np.logaddexp(0, -margins).sum() + weights @ penalty @ weights / 2, slopes

    least = optimize.minimize(objective, np.zeros(terms.shape[1]), jac=True, method="BFGS")
    assert objective(fit(X[:600], Y[:600], **options).weights[0])[0] == pytest.approx(
        least.fun, rel=2e-4
    )


def test_contributions_add_up_and_a_row_scores_alike_in_any_batch(flexible):
    rows = NEW[:300].assign(wave=NEW["wave"].where(NEW.index % 7 > 0) * 3)
    rows.loc[::5, "group"] = "new"
    probabilities = flexible.predict_proba(rows)
    parts = contributions(flexible, Features.from_array(rows), np.ones(300, int))
    assert_allclose(
        parts.baselines + parts.values.sum(axis=1), logit(probabilities[:, 1]), atol=1e-9
    )
    assert [flexible.predict_proba(rows[n : n + 1])[0, 1] for n in range(30)] == list(
        probabilities[:30, 1]
    )
    of_training = contributions(flexible, Features.from_array(X), np.ones(len(X), int))
    assert_allclose(of_training.values.mean(axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("kind", ["softmax", "logistic"])
def test_several_classes(kind):
    def rings(rows):
        return np.digitize(np.hypot(rows["wave"], rows["line"]), [0.8, 1.5])

    model = fit(X[:1_500], rings(X[:1_500]), flexible=True, kind=kind)
    assert (model.predict(NEW) == rings(NEW)).mean() > 0.9


def test_counts_in_a_summed_table_are_evidence_but_copies_are_not():
    ages = np.repeat(np.arange(20.0, 70, 5), 2)
    chances = expit(((ages - 45) / 15) ** 2 - 1)
    y = np.tile([True, False], 10)
    counts = (2_000 * np.where(y, chances, 1 - chances)).round()
    model = fit(ages[:, None], y, weights=counts, flexible=True)
    assert_allclose(model.predict_proba(ages[:, None])[:, 1], chances, atol=0.02)
    noise = np.random.default_rng(0).normal(size=(200, 4))
    assert not fit(
        np.tile(noise[:, 1:], (5, 1)), np.tile(noise[:, 0] > 0, 5), flexible=True
    ).encoder.smooths


def test_a_structure_from_a_sample_is_fitted_to_all_the_rows(monkeypatch):
    rows, y, score = table(20_000)
    is_rare = y & (np.arange(len(y)) % 10 == 0)
    monkeypatch.setattr(structure, "_MOST_ROWS", 3_000)
    probabilities = fit(rows, is_rare, flexible=True).predict_proba(rows)[:, 1]
    assert probabilities.mean() == pytest.approx(is_rare.mean(), rel=0.02)
    assert roc_auc_score(is_rare, probabilities) > roc_auc_score(is_rare, score) - 0.01


@pytest.mark.parametrize(
    "options",
    [
        {"class_weight": "balanced", "calibration": "platt", "threshold": "f1"},
        {"weights": np.arange(1_500) % 3 * 500 + 500},
        {"weights": np.append(100, np.ones(1_499))},
        {"resample": "smote"},
        {"focal_gamma": 2},
        {"l2": 0},
        {"l2": "auto", "standardize": False},
    ],
    ids=lambda options: ",".join(options),
)
def test_other_options_combine_with_it(options):
    model = fit(X[:1_500], Y[:1_500], flexible=True, **options)
    assert roc_auc_score(NEW_Y, model.predict_proba(NEW)[:, 1]) > roc_auc_score(NEW_Y, TRUTH) - 0.02
    assert model.fit.converged


@pytest.mark.parametrize("positive", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"splines": ["wave", "pair"]},
        {"interactions": [["pair", "group"], ["wave", "pair"]]},
        {"flexible": True, "interactions": [["line", "wave"]]},
    ],
    ids=["plain", "splines", "pairs", "flexible"],
)
def test_monotone_holds_for_every_row(options, positive):
    ways = {"wave": "increasing", "pair": "decreasing"}
    model = fit(X, Y, monotone=ways, positive=positive, **options)
    rows = NEW[:60].assign(line=NEW["line"].where(NEW.index % 9 > 0))
    for column, sign in [("wave", 1), ("pair", -1)]:
        steps = np.diff(along(model, column, np.linspace(-6, 6, 200), rows))
        assert (steps * sign * (1 if positive else -1)).min() > -1e-9
    assert roc_auc_score(NEW_Y, model.predict_proba(NEW)[:, 1]) > 0.66


def test_a_plain_monotone_fit_is_the_bounded_maximum_likelihood():
    numbers = X.drop(columns="group").assign(pair=X["line"] + X["noise"] / 2)[
        ["wave", "line", "pair"]
    ]
    terms, signs = np.column_stack([np.ones(len(X)), numbers]), 2.0 * Y - 1
    least = optimize.minimize(
        lambda weights: np.logaddexp(0, -signs * (terms @ weights)).sum(),
        np.zeros(4),
        bounds=[(None, None), (0, None), (None, 0), (0, None)],
        tol=1e-13,
    )
    ways = {"wave": "increasing", "line": "decreasing", "pair": "increasing"}
    model = fit(numbers, Y, l2=0, monotone=ways)
    assert_allclose(model.predict_proba(numbers)[:, 1], expit(terms @ least.x), atol=1e-4)
    assert fit(numbers, Y, l2=0, monotone={"line": "increasing"}).std_errors is not None


def test_a_date_gives_its_weekday_hour_season_and_trend():
    def moments(n_rows, seed):
        rng = np.random.default_rng(seed)
        at = pd.Series(
            pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.uniform(0, 1_100, n_rows), "D")
        )
        score = 1.5 * (at.dt.day_of_week > 4) + np.cos(
            (at.dt.hour + at.dt.minute / 60) * np.pi / 12
        )
        score += np.sin(at.dt.day_of_year * 2 * np.pi / 365) + (at - at.mean()).dt.days / 500
        return at.to_frame("at"), score + rng.logistic(size=n_rows) > 0, score

    model, (rows, _, score) = fit(*moments(6_000, 0)[:2], dates=["at"]), moments(2_000, 1)
    assert np.std(logit(model.predict_proba(rows)[:, 1]) - score) < 0.2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"flexible": True, "kind": "lda"}, "`flexible` applies to logistic"),
        ({"splines": ["wave"], "l1": 1}, "`l1` can't go with `splines`"),
        ({"splines": ["group"]}, "a category, and not a number"),
        ({"monotone": {"wav": "increasing"}}, "Did you mean 'wave'"),
        ({"interactions": [["wave", "wave"]]}, "with itself"),
        ({"dates": ["wave"]}, "not a date"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(options, words):
    with pytest.raises(LinserveError, match=words):
        fit(X[:100], Y[:100], **options)
