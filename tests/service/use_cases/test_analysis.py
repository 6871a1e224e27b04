"""What an analyst asks of a version: references, tests, importance, segments and plots."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

from tests.calls import estimates, ok, problem, warned


def loans(n_rows=1_500, seed=0):
    """In the east, income says nothing."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "income": rng.normal(50_000, 12_000, n_rows).round(),
            "plan": rng.choice(["basic", "plus", "pro"], n_rows),
            "region": rng.choice(["east", "north", "west", None], n_rows),
        }
    )
    score = (rows.region != "east") * (50_000 - rows.income) / 8_000 + (rows.plan == "pro") / 2
    return rows.assign(y=1 * (score + rng.logistic(size=n_rows) > 1))


ROWS = loans()
CSV = ROWS.to_csv(index=False)


def by_value(metrics, column):
    return {own["value"]: own for own in metrics["segments"] if own["column"] == column}


def test_a_table_of_odds_ratios_and_tests(model):
    options = {"reference": '{"Plan": "PRO"}', "interactions": '[["income", "plan"]]'}
    version = model.train(CSV, target="y", ignore="region", l2=0, folds=0, **options)
    oracle = smf.logit("y ~ income * C(plan, Treatment('pro'))", ROWS).fit(disp=0)
    assert sorted(filter(None, estimates(version).values())) == pytest.approx(sorted(oracle.params))
    assert (estimates(version)["plan=pro"], version["fit"]["aic"]) == (0, pytest.approx(oracle.aic))
    assert [(own["column"], own["df"]) for own in version["tests"]] == [
        ("income", 3),
        ("plan", 4),
        ("income × plan", 2),
    ]
    report = model.get("report").text
    ratio = np.exp(1e4 * oracle.params["income"])
    assert f'income, per 10,000</th><td data-title="Odds ratio">{ratio:.4g}<' in report
    assert f"AIC is {oracle.aic:.1f}" in report
    copy = ok(model.post("import", model.get("export", format="json").content, "application/json"))
    assert (copy["tests"], copy["importance"]) == (version["tests"], version["importance"])


def test_a_reference_outlasts_an_update_and_must_be_a_level(model):
    model.train(CSV, target="y", folds=0, reference='{"plan": "basic", "region": "(blank)"}')
    updated = ok(model.post("update", loans(200, 1).replace("plus", "app").to_csv(index=False)))
    assert [term for term, own in estimates(updated).items() if not own] == [
        "plan=basic",
        "region=(blank)",
    ]
    for wrong, said in [({"plan": "gold"}, "'basic'"), ({"income": 1}, "`categorical`")]:
        refused = model.post("train", CSV, target="y", reference=json.dumps(wrong))
        assert said in problem(refused, 422, "invalid_option")["detail"]


@pytest.mark.parametrize("target", ["y", "plan"])
def test_importance_is_the_mean_size_of_the_contributions(model, target):
    rows = ROWS.assign(rare=np.where(ROWS.index < 4, np.nan, ROWS.index % 7))
    version = model.train(rows.to_csv(index=False), target=target, folds=0)
    explained = ok(model.post("explain", rows.to_csv(index=False)))["explanations"]
    reasons = pd.DataFrame([own for row in explained for own in row["contributions"]])
    sizes = reasons.contribution.abs().groupby(reasons.column).mean().sort_values(ascending=False)
    assert [own["column"] for own in version["importance"]] == list(sizes.index)
    assert [own["importance"] for own in version["importance"]] == pytest.approx(list(sizes))
    first = {own["column"]: own["value"] for own in explained[0]["contributions"]}
    assert (first["rare"], first["income"], first["region"]) == (
        None,
        *ROWS.loc[0, ["income", "region"]].replace(np.nan, None),
    )
    updated = ok(model.post("update", rows[:3].to_csv(index=False)))
    assert [own["importance"] for own in updated["importance"]] == pytest.approx(
        list(sizes), abs=0.02
    )


def test_segments_have_the_metrics_of_their_rows(model):
    version = model.train(CSV, target="y", ignore="region", segment_by=["region", "plan", "income"])
    segments = by_value(version["metrics"], "region")
    assert list(segments) == ["east", "north", "west", None]
    assert [own["value"] for own in version["metrics"]["segments"] if own["clearly_worse"]] == [
        "east"
    ]
    assert ("weak_segment", "region") in warned(version)
    assert "east (clearly worse)" in model.get("report").text
    ranges = by_value(version["metrics"], "income")
    assert [own["n_rows"] for own in ranges.values()] == [300] * 5
    assert next(iter(ranges)).startswith(f"{ROWS.income.min():.0f} to ")

    new = loans(600, 2)
    scores = model.score(new.to_csv(index=False))
    new = new.assign(p=np.array(scores["probabilities"])[:, 1], flagged=scores["predictions"])
    shouting = new.assign(region=new.region.where(new.index % 9 > 0, new.region.str.upper()))
    posted = by_value(
        ok(model.post("metrics", shouting.to_csv(index=False), segment_by="Region")), "region"
    )
    for value, own in new.groupby("region"):
        found = [
            posted[value][k]
            for k in ("n_rows", "auc", "share_positive", "share_predicted_positive")
        ]
        assert found == pytest.approx(
            [len(own), roc_auc_score(own.y, own.p), own.y.mean(), own.flagged.mean()]
        )
        assert posted[value]["intervals"]["auc"][0] < posted[value]["auc"]


def test_segments_name_no_ones_own_value_and_mark_none_by_chance(model):
    rows = ROWS.assign(email=[f"user{n}@example.com" for n in ROWS.index], shop=ROWS.index % 20)
    version = model.train(rows.to_csv(index=False), target="y", segment_by=["email", "shop"])
    assert list(by_value(version["metrics"], "email")) == ["(other)"]
    assert list(by_value(version["metrics"], "shop")) == list(map(str, range(20)))
    assert not any(own["clearly_worse"] for own in version["metrics"]["segments"])
    problem(model.post("train", CSV, target="y", segment_by="y"), 422, "invalid_option")
    problem(model.post("train", CSV, target="y", segment_by="absent"), 422, "missing_column")


def test_a_source_has_segments_tests_and_clustered_errors(model, source_root):
    (folder := source_root / model.name).mkdir()
    rows = ROWS.assign(branch=ROWS.index % 50)
    for index in range(2):
        rows[index::2].sample(frac=1, random_state=0).to_csv(folder / f"{index}.csv", index=False)
    for options in (
        {"segment_by": "region", "ignore": ["region", "branch"]},
        {"group_by": "branch"},
    ):
        version = ok(model.post("train", b"", source=model.name, target="y", l2=0, **options))
        posted = model.train(rows.to_csv(index=False), target="y", l2=0, **options)
        for pick in (
            lambda v: [own["std_error"] or 0 for own in v["coefficients"]],
            lambda v: [own["statistic"] for own in v["tests"] or ()],
            lambda v: [own["share_positive"] for own in v["metrics"].get("segments", ())],
        ):
            assert pick(version) == pytest.approx(pick(posted), rel=1e-5)
    assert (version["fit"]["n_clusters"], version["coefficients"][1]["p_value"] < 0.01) == (
        50,
        True,
    )


def test_compare_tests_nested_candidates_and_draws_their_boundaries(server):
    candidates = [{"name": "small", "features": ["income"]}, {"name": "<both>"}, {"kind": "lda"}]
    rows = ROWS.drop(columns="region").to_dict("records")
    request = {
        "rows": rows,
        "target": "y",
        "l2": 0,
        "candidates": candidates,
        "segment_by": ["plan"],
        "reference": {"plan": "pro"},
    }
    answer = ok(server.client.post("/compare", json=request))
    small, large = (smf.logit(f, ROWS).fit(disp=0) for f in ("y ~ income", "y ~ income + plan"))
    (test,) = answer["tests"]
    assert (test["smaller"], test["larger"], test["df"]) == ("small", "<both>", 2)
    assert test["p_value"] == pytest.approx(np.exp(small.llf - large.llf))
    assert "'<both>' fits clearly better than 'small'" in answer["verdict"]
    assert [own["aic"] for own in answer["candidates"]] == [
        pytest.approx(small.aic),
        pytest.approx(large.aic),
        None,
    ]
    assert len(answer["candidates"][0]["segments"]) == 3
    assert {"<both>", "lda", "income"} <= set(ElementTree.fromstring(answer["plot"]).itertext())


def test_the_report_leads_with_what_matters_and_marks_what_to_see(model):
    model.train(CSV, target="y", ignore="region", holdout=0.3)
    report = model.get("report", cost_fn=5).text
    places = map(report.index, ["columns that matter", "Decision boundary", "Confusion matrix"])
    assert (list(places := list(places)), report.count("(cheapest)")) == (sorted(places), 1)
    assert ">held out<" in report


def test_a_pairs_importance_does_not_depend_on_where_a_number_starts(model):
    options = {"target": "y", "l2": 0, "folds": 0, "interactions": '[["income", "plan"]]'}
    tables = (ROWS.assign(income=ROWS.income + shift).to_csv(index=False) for shift in (0, 1e6))
    first, second = (pd.DataFrame(model.train(own, **options)["importance"]) for own in tables)
    pd.testing.assert_frame_equal(first, second)
    assert first.column[0] == "income"


def test_few_rows_are_no_stored_segment_and_amounts_go_in_ranges(model):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS.index // 5, "D")
    rows = ROWS.assign(
        name=np.where(ROWS.index < 4, "Lee, Ann", "others"),
        age=np.select(
            [ROWS.index < 9, ROWS.index < 20], ["unknown", "-999"], (ROWS.index % 50).astype(str)
        ),
        day=days.strftime("%d/%m/%Y"),
        late=ROWS.index % 4 - 2,
    ).to_csv(index=False)
    named = ["name", "age", "day", "late"]
    version = model.train(rows, target="y", features="income", segment_by=named, na_values=-999)
    name, age, day, late = (list(by_value(version["metrics"], own)) for own in named)
    assert (name, late) == (["others", "(other)"], ["-2", "-1", "0", "1"])
    assert (age[0][:5], age[5:], day[0]) == ("0 to ", ["unknown", None], "2024-01-01 to 2024-02-29")
    assert "Lee" not in model.get("export", format="json").text
    assert "Lee, Ann" in by_value(ok(model.post("metrics", rows, segment_by="name")), "name")
    assert "segments" not in model.train(CSV, like="live")["metrics"]


def test_a_level_with_no_events_is_marked_and_does_not_lead(model):
    rows = ROWS.assign(shop=np.where((ROWS.y == 0) & (ROWS.index % 25 == 0), "tiny", "main"))
    version = model.train(rows.to_csv(index=False), target="y", l2=0, folds=0)
    assert [own["term"] for own in version["coefficients"] if own.get("separated")] == ["shop=tiny"]
    assert version["importance"][0]["column"] == "income"
    assert 'shop=tiny</th><td data-title="Odds ratio">not finite<' in model.get("report").text


def test_a_products_map_agrees_with_its_contributions(model):
    model.train(CSV, target="y", ignore="region", interactions='[["income", "plan"]]', folds=0)
    (effect,) = ok(model.get("effects"))["effects"]
    row = {axis["column"]: axis["values"][1] for axis in effect["axes"]}
    (explained,) = ok(model.post("explain", {"rows": [row]}))["explanations"]
    (pair,) = (own for own in explained["contributions"] if own["column"] == "income × plan")
    assert (pair["contribution"], pair["value"]) == (
        pytest.approx(effect["values"][1][1]),
        [*row.values()],
    )
