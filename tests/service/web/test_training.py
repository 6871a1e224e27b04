"""From a file to a version, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.calls import job_in, ok, types
from tests.datasets import ENDLESS, WATERMELON, mixed_rows
from tests.files import NAMES, as_csv, customers, sheets
from tests.servers import wait_until
from tests.service.web.pages import CUSTOMERS

pytestmark = pytest.mark.slow

ROWS = customers()
GRADED = as_csv([[*NAMES, "grade"], *([*row, n % 3 + 1] for n, row in enumerate(ROWS))])
SLIP = as_csv([NAMES, *ROWS, ["many", *ROWS[0][1:]]])


def test_columns_are_shown_and_can_be_changed_or_left_out(visit, model):
    visit.prepare(model, GRADED, "left")
    expect(visit.row("grade")).to_contain_text("1 · 2 · 3")
    expect(visit.field("Type of grade")).to_have_value("number")
    expect(visit.field("Type of plan")).to_have_value("category")
    visit.field("Type of grade").select_option("Category")
    visit.field("Type of spend").select_option("Left out")
    visit.field("Segment by plan").check()
    visit.field("Shape").select_option(index=1)
    visit.field("Judge it by").select_option("A holdout of 30%")
    visit.field("Threshold").select_option("For the least cost")
    visit.field("Cost of a miss").fill("0")
    visit.press("Train")
    expect(visit.field("Cost of a miss")).to_be_focused()
    visit.field("Cost of a miss").fill("2,5")
    visit.press("Train")
    visit.sees_version(1)
    version = ok(model.get())
    assert (types(version)["grade"], types(version)["spend"]) == ("category", "ignored")
    assert (
        version["choices"].items()
        >= {
            "flexible": True,
            "holdout": 0.3,
            "segment_by": ["plan"],
            "threshold": {"cost_fp": 1, "cost_fn": 2.5},
        }.items()
    )


def test_the_sheet_the_header_and_the_encoding_are_offered_when_in_doubt(visit, model):
    visit.prepare(model)
    expect(visit.row("CustomerID")).to_contain_text("It is an ID.")
    expect(visit.field("Encoding")).to_be_hidden()

    visit.choose_file("bare.csv", as_csv(ROWS))
    expect(visit.row("x3")).to_be_visible()
    visit.field("Header").select_option("The first row has the names")
    expect(visit.main).to_contain_text("It has 59 rows")
    visit.field("Header").select_option("Detect")

    greek = as_csv([NAMES, *([*row[:2], "απλό", row[3]] for row in ROWS)])
    visit.choose_file("greek.csv", greek.decode().encode("cp1253"))
    expect(visit.row("plan")).to_be_visible()
    visit.field("Encoding").select_option("Greek")
    expect(visit.row("plan")).to_contain_text("απλό")

    visit.choose_file("book.xlsx", sheets(Old=[NAMES, *ROWS], New=[NAMES, *ROWS[:50]]))
    visit.field("Model name").fill(model.name)
    visit.field("Sheet").select_option("New")
    expect(visit.main).to_contain_text("It has 50 rows")
    visit.field("Column to predict").select_option("left")
    visit.press("Train")
    visit.sees_version(1)
    assert ok(model.get())["input"]["sheet"] == "New"


def test_a_refusal_offers_its_remedies_as_controls(visit, model):
    visit.prepare(model, SLIP, "left")
    visit.press("Train")
    expect(visit.alert).to_contain_text("column 'age' is not a number")
    visit.alert.get_by_label("Also a blank").fill("many")
    visit.press("Try again")
    visit.sees_version(1)
    assert ok(model.get())["choices"]["na_values"] == ["many"]

    visit.follow("Train again")
    visit.field("Also a blank").fill("")
    visit.field("Kind").select_option("LDA")
    visit.field("Shape").select_option(index=1)
    visit.press("Train")
    visit.press("Leave the column out")
    expect(visit.alert).to_contain_text("“Shape” applies to logistic and softmax")
    visit.alert.get_by_label("Shape").select_option(index=0)
    visit.press("Try again")
    visit.sees_version(2)
    assert types(ok(model.get()))["age"] == "ignored"


def test_a_corrected_file_keeps_the_choices(visit, model):
    visit.prepare(model, SLIP, "left")
    visit.field("Type of spend").select_option("Left out")
    visit.field("Kind").select_option("LDA")
    visit.press("Train")
    expect(visit.alert).to_be_visible()
    visit.choose_file("corrected.csv", as_csv([[name.title() for name in NAMES], *ROWS]))
    expect(visit.field("Type of Spend")).to_have_value("ignored")
    visit.press("Train")
    visit.sees_version(1)
    version = ok(model.get())
    assert (version["target"], version["kind"], types(version)["Spend"]) == (
        "Left",
        "lda",
        "ignored",
    )


def test_another_table_starts_afresh_and_may_name_its_own_target(visit, model):
    visit.prepare(model)
    visit.field("Kind").select_option("LDA")
    visit.choose_file("other.csv", as_csv([["a", "b", "c", "Churn"], *ROWS]))
    expect(visit.field("Model name")).to_have_value("other")
    expect(visit.field("Kind")).to_have_value("")
    visit.choose_file("melons.json", json.dumps(WATERMELON))
    expect(visit.field("Column to predict")).to_have_value("ripe")


def test_training_again_starts_from_the_versions_own_choices(visit, model):
    options = {"target": "left", "categorical": "grade", "positive": "no", "l2": 3, "seed": 7}
    first = model.train(GRADED, **options, features=["plan", "grade", "age"], threshold="f1")
    visit.open(model, "train")
    visit.choose_file("next month.csv", GRADED)
    expect(visit.field("Type of grade")).to_have_value("category")
    expect(visit.field("Type of spend")).to_have_value("ignored")
    expect(visit.field("Penalty")).to_have_value("3")
    expect(visit.main).to_contain_text("Random seed: 7")
    visit.press("Train")
    visit.sees_version(2)
    second = ok(model.get())
    for key in ("options", "columns", "coefficients"):
        assert second[key] == first[key]

    visit.follow("Train again")
    visit.press("Undo Random seed")
    visit.press("Train")
    visit.sees_version(3)
    assert ok(model.get())["options"] == first["options"] | {"seed": 0}


def test_a_comparison_holds_for_its_own_target_and_outlives_a_new_name(visit, model):
    rows = mixed_rows(0, 90, ("a", "b", "c"))
    file = as_csv([list(rows[0]), *(row.values() for row in rows)])
    comparison = visit.page.get_by_role("region", name="Comparison")
    visit.open()
    visit.choose_file("other name.csv", file)
    visit.field("Column to predict").select_option("plan")
    release = visit.hold(r"/compare\?")
    visit.press("Compare kinds")
    expect(visit.page.get_by_role("progressbar", name="Comparing")).to_be_visible()
    visit.field("Column to predict").select_option("y")
    release()
    expect(visit.page.get_by_role("progressbar", name="Comparing")).to_be_hidden()
    expect(comparison).to_be_hidden()

    visit.press("Compare kinds")
    compared = ok(model.client.post("/compare?target=y&flexible=false", content=file))
    softmax = compared["candidates"][0]
    figures = f"{softmax['precision']:.1%}{softmax['recall']:.1%}{softmax['f1']:.3f}"
    expect(visit.row("softmax")).to_contain_text(re.compile(re.escape(figures) + r".*\d m?s"))
    visit.field("Model name").fill(model.name)
    visit.press("Train softmax")
    visit.sees_version(1)
    assert (ok(model.get())["kind"], ok(model.get())["target"]) == ("softmax", "y")


def test_a_name_that_was_taken_meanwhile_is_not_replaced_without_asking(visit, model):
    visit.prepare(model)
    model.train(GRADED, target="left")
    visit.press("Train")
    expect(visit.alert).to_contain_text("has been taken since this page was loaded")
    visit.press("Train")
    expect(visit.field("Replace its live version")).to_be_focused()
    assert model.numbers() == [1]
    visit.field("Replace its live version").select_option("In any case")
    visit.press("Train")
    visit.sees_version(2)
    expect(visit.report.locator("body")).to_contain_text("which it replaced, predicted 'left'")


def test_a_network_drop_is_no_failure_and_makes_one_version(visit, model):
    visit.prepare(model)
    # The server gets each request, and the first answers about the training are lost.
    visit.page.evaluate(
        """() => {
            const send = fetch;
            window.drops = { "/train?": 1, "jobs/": 2 };
            window.fetch = async (url, request) => {
                const response = await send(url, request);
                const part = Object.keys(drops).find((own) => url.includes(own) && drops[own]);
                if (part && drops[part]--) throw new TypeError("Failed to fetch");
                return response;
            };
        }"""
    )
    visit.press("Train")
    expect(visit.main).to_contain_text("Trying again")
    visit.sees_version(1)
    assert model.numbers() == [1]


def test_a_running_job_is_shown_after_a_reload(visit, model):
    visit.open()
    job = ok(model.submit(ENDLESS))
    visit.page.reload()
    shown = visit.page.get_by_role("region", name=f"Training of {model.name}")
    expect(shown.get_by_role("progressbar")).to_be_visible()
    visit.press("Cancel")
    expect(shown).to_contain_text("It was cancelled")
    assert job_in(model.client, job, "cancelled")


def test_a_job_that_ends_during_a_reload_is_told_of(visit, model):
    visit.prepare(model)
    visit.page.evaluate(
        """() => {
            const send = fetch;
            window.fetch = (url, own) =>
                url.startsWith("jobs/") ? new Promise(() => {}) : send(url, own);
        }"""
    )
    visit.press("Train")
    expect(visit.button("Cancel")).to_be_visible()
    wait_until(lambda: model.get().is_success)
    visit.page.reload()
    expect(visit.main).to_contain_text("Version 1 is trained, and live.")
    visit.follow("Version 1")
    visit.sees_version(1)


def test_a_model_of_another_column_goes_live_only_if_that_is_chosen(visit, model):
    model.train(CUSTOMERS, target="Churn")
    terms = visit.field("Replace its live version")
    visit.open(model, "train")
    visit.choose_file("rows.csv", CUSTOMERS)
    terms.select_option("In any case")
    visit.field("Column to predict").select_option("Plan")
    expect(visit.main).to_contain_text("Its live version predicts “Churn”.")
    visit.press("Train")
    expect(terms).to_be_focused()
    terms.select_option("Not yet")
    visit.press("Train")
    visit.sees_version(2)

    visit.follow("Train again")
    expect(terms).to_have_value("")
    visit.field("Column to predict").select_option("Churn")
    expect(terms).to_have_value("unless_broken")
    assert (model.numbers(), ok(model.get())["version"]) == ([1, 2], 1)


def test_a_byte_order_mark_is_no_encoding_of_its_own(visit, model):
    visit.prepare(model, CUSTOMERS.encode("utf-8-sig"))
    expect(visit.main).to_contain_text("Read as delimited text, in UTF-8, with names in line 1")
