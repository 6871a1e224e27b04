"""Curves, pairs, dates and text through the service: trained, explained, drawn and exported."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import linserve
from tests.calls import ModelCalls, estimates, ok, problem, types, warned
from tests.messages import messages
from tests.onnx_runs import run_onnx


def orders(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    at = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700 * 24, n_rows), "h")
    frame = pd.DataFrame(
        {
            "Age": rng.integers(18, 80, n_rows),
            "spend": rng.lognormal(3, 0.6, n_rows).round(2),
            "plan": rng.choice(["basic", "plus", "pro"], n_rows),
            "at": at,
        }
    )
    score = ((frame["Age"] - 48) / 16) ** 2 - 1.5 + 1.5 * (at.day_of_week > 4)
    score += 2 * (np.log(frame["spend"]) - 3) * np.where(frame["plan"] == "pro", 1, -0.5)
    frame.loc[::23, "spend"] = np.nan
    return frame.assign(y=np.where(score + rng.logistic(size=n_rows) > 0, "yes", "no"))


def csv(frame, dates="%d/%m/%Y %H:%M"):
    return frame.to_csv(index=False, date_format=dates)


def records(frame):
    return {"rows": json.loads(frame.to_json(orient="records", date_format="iso"))}


def of_messages(n_rows, seed=0, n_subjects=4):
    texts, labels = messages(n_rows, seed, n_subjects)
    return pd.DataFrame({"ticket_id": range(n_rows), "body": texts, "y": labels})


ROWS, NEW = orders(2_000), orders(300, 1)


@pytest.fixture(scope="module")
def flexible(server):
    model = ModelCalls(server.client, "flexible")
    return model, model.train(csv(ROWS), target="y", flexible=True, folds=2)


@pytest.fixture(scope="module")
def triage(server):
    model = ModelCalls(server.client, "triage")
    return model, model.train(csv(of_messages(400)), target="y", folds=2)


def test_a_plain_training_says_that_flexible_would_help_and_it_does(model, flexible):
    plain = model.train(csv(ROWS), target="y")
    assert ("flexible_would_help", None) in warned(plain)
    assert flexible[1]["metrics"]["auc"] > plain["metrics"]["auc"] + 0.1
    assert types(flexible[1]) == {
        "Age": "number",
        "spend": "number",
        "plan": "category",
        "at": "date",
    }
    straight = ROWS.assign(y=ROWS["Age"] / 10 + np.random.default_rng(0).logistic(size=2_000) > 5)
    assert ("flexible_would_help", None) not in warned(model.train(csv(straight), target="y"))


def test_shuffled_labels_score_as_chance(model):
    rows = ROWS[:600].assign(y=ROWS["y"].to_numpy()[600:1_200], note=messages(600)[0])
    low, high = model.train(csv(rows), target="y", flexible=True)["metrics"]["intervals"]["auc"]
    assert low < 0.5 < high


def test_dates_score_as_training_wrote_them_or_in_iso(flexible):
    model, _ = flexible
    expected = model.score(csv(NEW))["probabilities"]
    zoned = NEW.assign(at=NEW["at"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for body in [csv(NEW, None), records(NEW), csv(zoned, None), NEW.to_parquet()]:
        assert model.score(body)["probabilities"] == expected
    lone = {"Age": 40, "spend": 20, "plan": "pro"}
    saturday = [model.score({"rows": [lone | {"at": at}]}) for at in ("03/02/2024", "2024-02-03")]
    assert saturday[0] == saturday[1]
    assert model.score({"rows": [lone | {"at": "2031-02-01"}]})["warnings"] == []
    problem(model.post("predict", {"rows": [lone | {"at": "soon"}]}), 422, "invalid_date")


@pytest.mark.parametrize(("unit", "start"), [("s", 0), ("ms", 0), ("D", 25_569)])
def test_dates_may_be_numbers(model, unit, start):
    rows = ROWS[:500].assign(at=ROWS["at"].dt.floor("D"))
    expected = estimates(model.train(csv(rows), target="y", dates="at", folds=0))
    numbers = rows.assign(at=(rows["at"] - pd.Timestamp(0)) // pd.Timedelta(1, unit) + start)
    assert estimates(model.train(csv(numbers), target="y", dates="at", folds=0)) == expected
    assert (
        model.score(csv(numbers))["probabilities"] == model.score(csv(rows, None))["probabilities"]
    )


def test_a_date_in_another_unit_is_refused(model):
    rows = ROWS[:200].assign(at=(ROWS["at"] - pd.Timestamp(0)) // pd.Timedelta(1, "ms"))
    model.train(csv(rows), target="y", dates="at", folds=0)
    problem(model.post("predict", csv(rows.assign(at=rows["at"] // 1_000))), 422, "invalid_date")


def test_ambiguous_dates_are_refused_if_named_and_otherwise_left_out(model):
    rows = ROWS[ROWS["at"].dt.day < 13][:300]
    problem(model.post("train", csv(rows), target="y", dates="at"), 422, "ambiguous_date")
    assert types(model.train(csv(rows), target="y", flexible=True, folds=0))["at"] == "ignored"
    version = model.train(csv(rows), target="y", flexible=True, folds=0, day_first=True)
    assert types(version)["at"] == "date"


def test_explanations_add_up_and_agree_with_the_effects(flexible):
    model, _ = flexible
    effects = {own["name"]: own for own in ok(model.get("effects"))["effects"]}
    assert {"Age", "at (weekday)", "spend × plan"} <= effects.keys()
    explanations = ok(model.post("explain", csv(NEW)))["explanations"]
    scores = [
        own["baseline"] + sum(c["contribution"] for c in own["contributions"])
        for own in explanations
    ]
    assert_allclose(scores, logit(model.score(csv(NEW))["probabilities"])[:, 1], atol=1e-9)
    parts = pd.DataFrame(
        {c["column"]: c["contribution"] for c in own["contributions"]} for own in explanations
    )
    age, pair = effects["Age"], effects["spend × plan"]
    assert_allclose(
        parts["Age"], np.interp(NEW["Age"], age["axes"][0]["values"], age["values"]), atol=1e-9
    )
    is_pro = (NEW["plan"] == "pro") & NEW["spend"].notna()
    of_pro = np.array(pair["values"])[:, pair["axes"][1]["values"].index("pro")]
    drawn = np.interp(NEW["spend"][is_pro], pair["axes"][0]["values"], of_pro)
    assert_allclose(parts["spend × plan"][is_pro], drawn, atol=1e-9)
    assert (
        min(effects["at (weekday)"]["values"][5:]) > max(effects["at (weekday)"]["values"][:5]) + 1
    )


@pytest.mark.parametrize(
    "options",
    [
        {"flexible": True},
        {"flexible": True, "target": "plan", "interactions": '["Age", "spend"]'},
        {"interactions": '[["age", "spend"], ["plan", "spend"]]', "dates": "at"},
        {
            "splines": "age",
            "monotone": '{"spend": "increasing"}',
            "interactions": '["spend", "plan"]',
        },
    ],
    ids=["flexible", "three classes", "products", "monotone"],
)
def test_the_exports_and_the_report(model, options):
    model.train(csv(ROWS), **{"target": "y", "folds": 0} | options)
    rows = NEW.assign(Age=NEW["Age"] * 1.3, plan=NEW["plan"].where(NEW.index % 9 > 0, "new"))
    expected = model.score(csv(rows))["probabilities"]
    in_days = rows.assign(at=(rows["at"] - pd.Timestamp(0)) / pd.Timedelta(1, "D"))
    graph = model.get("export", format="onnx").content
    assert_allclose(run_onnx(graph, in_days.to_dict("records"))[2], expected, atol=1e-9)
    export = ok(model.get("export", format="json"))
    assert ok(model.post("import", export, promote=True))["version"] == export["format"] == 2
    assert model.score(csv(rows))["probabilities"] == expected
    assert "Curves, pairs and words" in model.get("report").text
    assert len(ok(model.post("drift", csv(rows)))["columns"]) == len(
        export["layout"]["sent_order"]
    ) - ("splines" in options)


def test_an_import_with_a_broken_curve_is_refused(flexible):
    for change in [{"index": 7}, {"knots": [2, 1, 3]}, {"cycle": "hour", "levels": ["a"]}]:
        export = ok(flexible[0].get("export", format="json"))
        export["model"]["encoder"]["smooths"][0]["axes"][0] |= change
        problem(flexible[0].post("import", export), 422, "invalid_export")


def test_an_update_is_refused_with_its_reason(flexible, triage):
    for model, rows, option in [
        (flexible[0], NEW, "flexible"),
        (triage[0], of_messages(9), "text"),
    ]:
        assert (
            f"`{option}`"
            in problem(model.post("update", csv(rows)), 422, "cannot_update")["detail"]
        )


def test_a_source_gives_the_posted_model(model, source_root):
    rows = ROWS.assign(note=messages(2_000)[0])
    (source_root / "orders.csv").write_text(csv(rows))
    new = csv(NEW.assign(note=messages(300, 1)[0]))
    model.train(csv(rows), target="y", flexible=True, folds=0)
    expected = model.score(new)["probabilities"]
    version = model.train({"source": "orders.csv", "target": "y", "flexible": True, "folds": 2})
    assert (types(version)["at"], types(version)["note"]) == ("date", "text")
    assert_allclose(model.score(new)["probabilities"], expected, atol=0.03)


def test_a_comparison_has_a_flexible_candidate(server):
    found = ok(server.client.post("/compare?target=y&folds=2", content=csv(ROWS)))
    assert [own["name"] for own in found["candidates"]] == ["logistic", "lda", "flexible"]
    assert found["best"] == "flexible"


def test_a_table_of_text_learns_it_by_default(triage):
    model, version = triage
    assert types(version) == {"ticket_id": "ignored", "body": "text"}
    metrics = ok(model.post("metrics", csv(new := of_messages(200, 1))))
    scores = model.score(records(new.drop(columns="y")), top=3)
    assert metrics["accuracy"] > 0.85
    is_in_top = [
        y in [own["class"] for own in top] for y, top in zip(new["y"], scores["top"], strict=True)
    ]
    assert metrics["top_3_accuracy"] == pytest.approx(np.mean(is_in_top))
    assert model.post("predict", csv(new), accept="text/csv", top=2).text.startswith(
        "ticket_id,prediction,top_1,top_2,"
    )
    assert [top[0]["class"] for top in scores["top"]] == scores["predictions"]
    assert scores["probabilities"] == model.score(csv(new))["probabilities"]
    assert (metrics["n_seen"], ok(model.post("metrics", csv(of_messages(400))))["n_seen"]) == (
        0,
        400,
    )
    assert len(model.score({"rows": [[None], [""], [7], ["🙂"]]})["predictions"]) == 4


def test_a_texts_own_words_are_its_reasons(triage):
    model, _ = triage
    body = {"rows": [["Hello, my parcel is delayed"], [""]]}
    full, empty = ok(model.post("explain", body, **{"class": "delivery"}))["explanations"]
    words = {own["word"]: own["contribution"] for own in full["contributions"][0]["words"]}
    assert set(list(words)[:2]) == {"parcel", "delayed"}
    assert sum(words.values()) == pytest.approx(full["score"] - empty["score"])
    effects = {own["class"]: own["words"] for own in ok(model.get("effects"))["effects"]}
    assert "password" in [own["word"] for own in effects["login"][:7]]
    assert "password" in model.get("report").text
    problem(model.get("export", format="onnx"), 422, "cannot_export")
    ok(model.post("import", ok(model.get("export", format="json")), promote=False))


def test_text_beside_other_columns_is_learnt_when_asked(server, model):
    rows = of_messages(300, n_subjects=2).assign(n=np.arange(300) % 7)
    plain = model.train(csv(rows), target="y", folds=0)
    assert (types(plain)["body"], "`text`" in str(plain["warnings"])) == ("ignored", True)
    with linserve.Client(str(server.client.base_url)) as client:
        version = client.train(model.name, rows, target="y", text="body", interactions=[], folds=2)
        assert version["metrics"]["auc"] > 0.9
        assert client.effects(model.name)["effects"][0]["type"] == "text"
    assert types(model.train(csv(rows), like="live", folds=0))["body"] == "text"
    refused = model.post("train", csv(of_messages(300)), target="y", kind="lda")
    assert "`text`" in problem(refused, 422, "invalid_option")["detail"]


def test_copies_of_a_text_do_not_flatter(model):
    rows = of_messages(200).assign(y=np.random.default_rng(1).random(200) < 0.5)
    version = model.train(csv(pd.concat([rows, rows]).drop(columns="ticket_id")), target="y")
    assert (version["metrics"]["auc"] < 0.6, ("repeated_rows", None) in warned(version)) == (
        True,
        True,
    )


def test_rows_of_one_group_are_not_each_evidence(model):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc")).assign(
        patient_id=range(60)
    )
    people["y"] = 2 * people["a"] + rng.logistic(size=60) > 0
    visits = pd.concat([people] * 20).assign(d=rng.normal(size=1_200))
    assert ("flexible_would_help", None) not in warned(model.train(csv(visits), target="y"))
    assert ("stayed_plain", None) in warned(
        model.train(csv(visits), target="y", flexible=True, folds=0)
    )


def test_like_keeps_the_order_of_dates_and_lets_flexible_learn_more(model):
    model.train(csv(ROWS[:400]), target="y", splines="spend", folds=0)
    assert types(model.train(csv(ROWS[:400]), like=1, flexible=True))["at"] == "date"
    ambiguous = csv(ROWS[ROWS["at"].dt.day < 13][:300])
    version = model.train(ambiguous, like=2, ignore="spend")
    assert (types(version)["at"], types(version)["spend"]) == ("date", "ignored")
