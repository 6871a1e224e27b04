"""The prediction log's tab, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.calls import ok
from tests.datasets import mixed_rows
from tests.files import as_csv, sheets
from tests.service.web.pages import API_WORDS, PHONE

pytestmark = pytest.mark.slow


def file_of(rows):
    return as_csv([list(rows[0]), *(row.values() for row in rows)])


@pytest.fixture
def logged(model):
    """The rows that the model has learnt, and then scored with its log on."""
    rows = [{"client id": f"c{n}"} | row for n, row in enumerate(mixed_rows(0, 200))]
    model.train(file_of(rows), target="y")
    ok(model.log(30))
    model.score(file_of(rows))
    return rows


def test_from_turning_the_log_on_to_training_on_it(new_visit, server, model):
    visit, traffic = new_visit(server.url, PHONE), mixed_rows(1, 150)
    model.train(file_of(mixed_rows(0, 300)), target="y")
    visit.open(model, "log")
    visit.field("Days to keep a prediction").fill("30")
    visit.press("Turn the log on")
    expect(visit.main).to_contain_text("No prediction is logged")
    visit.follow("Try a row")
    expect(visit.main).to_contain_text("likely")
    visit.follow("Score a file")
    visit.choose_file("new.csv", file_of([row | {"age": row["age"] + 30} for row in traffic]))
    header, *lines = visit.download_csv("Download the scores")
    assert header[:2] == ["row", "id"]

    visit.follow("Log")
    expect(visit.main).to_contain_text("Predictions150Outcomes0")
    known = [[line[1], row["y"], ""] for line, row in zip(lines, traffic, strict=True)]
    visit.choose_file("late.csv", as_csv([["id", "truth", "note"], *known[:140], ["x", "no", ""]]))
    visit.press("Join the outcomes")
    expect(visit.alert).to_contain_text("There is no column 'y'")
    visit.field("Column of outcomes").select_option("truth")
    visit.press("Join the outcomes")
    expect(visit.main).to_contain_text("140 outcomes matched a logged prediction, and 1 did not.")
    measured = ok(model.get("performance"))
    assert measured["days"] == 30
    expect(visit.main).to_contain_text(f"Outcomes140AUC{measured['metrics']['auc']:.3f}")
    for name in ("AUC", "Accuracy", "Drift of the score"):
        expect(visit.page.get_by_role("img", name=f"{name} over time")).to_be_visible()
    expect(visit.row("age")).to_contain_text("large")
    with visit.page.expect_response(re.compile(r"/performance\?by=day")):
        visit.field("Period").select_option("By day")
    assert visit.fits_its_window()

    visit.follow("Report")
    expect(visit.report.locator("body")).to_contain_text("On live traffic")
    assert API_WORDS.findall(visit.report.locator("body").inner_text()) == []

    visit.follow("Log")
    assert len(visit.download_csv("Download the log")) == 151
    visit.press("Train again on the log")
    visit.field("Replace its live version").select_option("Not yet")
    visit.press("Train")
    visit.sees_version(2)
    assert ok(model.get(version=2))["n_rows"] == 140
    visit.follow("Log")
    visit.field("Answers").select_option("Version 2 instead")
    expect(visit.main).to_contain_text("This version has learnt 140 rows of these")

    visit.press("Turn the log off")
    visit.press("Erase the log")
    expect(visit.main).to_contain_text("The log is off")
    assert model.get("log").status_code == 409


def test_each_period_is_a_point_and_a_row(visit, model, logged):
    ok(model.post("outcomes", file_of(logged)))
    # Weeks can't pass in a test, so the one period of the real answer is repeated.
    answer = ok(model.get("performance"))
    (period,) = answer["periods"]
    answer["periods"] = [
        period
        | {"start": f"2030-01-{day:02}T00:00:00Z", "metrics": auc and period["metrics"] | auc}
        for day, auc in [(7, {"auc": 0.9}), (14, None), (21, {"auc": 0.6})]
    ]
    by_chance = {"psi": 2.5, "level": "stable", "chance": 3}
    answer["periods"][0]["drift"] = period["drift"] | {"score": by_chance}
    visit.page.route(re.compile(r"/performance\?"), lambda route: route.fulfill(json=answer))
    visit.open(model, "log")
    points = visit.page.get_by_role("img", name="AUC over time").locator("circle")
    expect(points).to_have_text(["Jan 7, 2030: 0.900", "Jan 21, 2030: 0.600"])
    first, last = (point.bounding_box() for point in points.all())
    assert (first["x"] < last["x"], first["y"] < last["y"]) == (True, True)
    expect(visit.page.get_by_role("rowheader", name="2030")).to_contain_text(["21", "14", "7"])
    drifts = visit.page.get_by_role("img", name="Drift of the score").locator("circle")
    expect(drifts).to_have_text([re.compile("Jan 14"), re.compile("Jan 21")])


def test_outcomes_wait_to_be_told_which_predictions_they_are_of(visit, model, logged):
    leavers = [["client id", "y"], *([row["client id"], "yes"] for row in logged[:30])]
    visit.open(model, "log")
    visit.choose_file("left.xlsx", sheets(Notes=[["Made", "by"], ["May", "us"]], Left=leavers))
    expect(visit.main).to_contain_text("It has 30 rows.")
    visit.field("Only predictions made before").fill("2020-01-01")
    visit.press("Join the outcomes")
    expect(visit.main).to_contain_text("0 outcomes matched a logged prediction, and 30 did not.")
    assert ok(model.get("performance"))["n_outcomes"] == 0

    visit.field("Only predictions made before").fill("2999-01-01")
    expect(visit.main).not_to_contain_text("outcomes matched")
    visit.press("Join the outcomes")
    expect(visit.main).to_contain_text("Predictions200Outcomes30")


def test_the_log_is_not_read_as_the_training_file_was(visit, model):
    rows = mixed_rows(0, 120)
    body = "".join(f"{row['age']:.2f};{row['y']}\n" for row in rows).replace(".", ",")
    reading = {"header": False, "delimiter": "semicolon", "decimal": ","}
    first = model.train(body, target="x1", **reading)
    ok(model.log(30))
    ids = model.score(body, **reading)["ids"]
    ok(
        model.post(
            "outcomes",
            {"rows": [{"id": id, "x1": own["y"]} for id, own in zip(ids, rows, strict=True)]},
        )
    )
    visit.open(model, "log")
    visit.press("Train again on the log")
    expect(visit.main).to_contain_text("It has 120 rows and 3 columns.")
    visit.press("Train")
    visit.sees_version(2)
    assert ok(model.get(version=2))["inputs"] == first["inputs"]


def test_figures_stand_only_under_the_version_and_the_period_that_they_are_of(visit, model, logged):
    ok(model.post("outcomes", file_of(logged)))
    model.train(file_of(mixed_rows(1, 200)), target="y", promote=False)
    model.train(file_of(mixed_rows(1, 200, "abc")), target="y", promote=False)
    visit.open(model, "log")
    visit.field("Answers").select_option("Version 2 instead")
    expect(visit.page.get_by_role("rowheader", name="version 2 instead")).to_be_visible()

    release = visit.hold(r"/performance\?")
    visit.field("Period").select_option("By hour")
    expect(visit.page.get_by_role("progressbar")).to_be_visible()
    expect(visit.main).to_contain_text("The week from")
    release()
    expect(visit.main).to_contain_text("The hour from")

    visit.field("Answers").select_option("Version 3 instead")
    expect(visit.alert).to_contain_text("No logged row can be compared")
    expect(visit.main).not_to_contain_text("AUC")
