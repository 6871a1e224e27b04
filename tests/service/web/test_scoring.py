"""Scoring a row or a file, and pricing the thresholds, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.calls import ModelCalls, ok
from tests.datasets import mixed_rows
from tests.files import as_csv, sheets
from tests.messages import messages
from tests.service.web.pages import CUSTOMERS, PHONE

pytestmark = pytest.mark.slow

HEADER, *ROWS = (line.split(",") for line in CUSTOMERS.splitlines())


@pytest.fixture(scope="module")
def churn(server):
    model = ModelCalls(server.client, "churn-on-the-page")
    model.train(CUSTOMERS, target="Churn")
    return model


def sentence(model, **row):
    share = model.score({"rows": [row]})["probabilities"][0][1]
    return f"Churn{share:.1%} likely to be “Yes”"


def test_a_row_is_scored_as_its_fields_change(visit, churn):
    score = visit.page.get_by_role("status", name="Score")
    visit.open(churn, "try")
    expect(score).to_contain_text("likely")
    release = visit.hold(r"/explain\?")
    with visit.page.expect_request(re.compile("/explain")):
        visit.field("Months").fill("3")
    expect(score).to_have_text("ChurnScoring…")
    expect(visit.main.get_by_text("The model answers")).to_be_hidden()
    visit.field("Plan").select_option("Yearly")
    visit.field("Bill ($)").fill("29,85")
    release()
    expect(score).to_have_text(sentence(churn, Plan="Yearly", Months=3, Bill=29.85))
    assert score.bounding_box()["x"] > visit.field("Plan").bounding_box()["x"]

    visit.field("Bill ($)").fill("1,234")
    expect(visit.alert).to_contain_text("Write 1234 or 1.234")
    expect(score).to_have_text("ChurnCorrect Bill to see the score")
    visit.field("Bill ($)").fill("")
    expect(score).to_have_text(sentence(churn, Plan="Yearly", Months=3, Bill=None))


def test_numbers_are_read_as_they_are_meant_or_not_at_all(visit):
    meant = {"29,85": 29.85, "0,125": 0.125, "1.234": 1.234, "1,234.5": 1234.5, "1.234,5": 1234.5}
    meant |= {
        "1 234,5": 1234.5,
        "1,234,567": 1234567,
        "1.234.567": 1234567,
        "−2e3": -2000,
        " ": None,
    }
    meant |= dict.fromkeys(["1,234", "1,2,3", "12 5", "0x10", "1e999", "-", "3 kg"], "refused")
    visit.open()
    read = visit.page.evaluate(
        """async (texts) => {
            const { parseNumber } = await import("./web/numbers.js");
            return texts.map((text) => {
                try { return parseNumber(text); } catch { return "refused"; }
            });
        }""",
        list(meant),
    )
    assert dict(zip(meant, read, strict=True)) == meant


def test_the_likeliest_classes_are_listed(visit, model):
    version = model.train({"rows": mixed_rows(0, 200, "abcdefg"), "target": "y"}, folds=0)
    row = {own["name"]: own["typical"] for own in version["inputs"]}
    (top,) = model.score({"rows": [row]}, top=5)["top"]
    visit.open(model, "try")
    expect(visit.page.locator(".likeliest tbody tr")).to_have_text(
        [f"{own['class']}{own['probability']:.1%}" for own in top]
    )


def test_dates_text_vectors_and_percentages_have_fields(visit, model):
    rows = [
        {"on": f"2024-01-{n % 28 + 1:02}", "note": text, "v": [n % 3 / 2, n % 5 / 4]}
        | {"off": f"{n % 30}%", "y": label}
        for n, (text, label) in enumerate(zip(*messages(80, n_subjects=2), strict=True))
    ]
    model.train({"rows": rows, "target": "y", "dates": ["on"], "text": ["note"]}, folds=0)
    visit.open(model, "try")
    typed = {"on": "2024-01-09", "note": "my parcel", "v": "0.5, 1", "off (%)": "12,5"}
    for label, text in typed.items():
        visit.field(label).fill(text)
    row = {"on": "2024-01-09", "note": "my parcel", "v": [0.5, 1], "off": "12.5%"}
    share = model.score({"rows": [row]})["probabilities"][0][1]
    expect(visit.main).to_contain_text(f"{share:.1%} likely to be “delivery”")
    expect(visit.row("note")).to_contain_text("parcel")


def test_a_files_scores_are_told_in_full_and_outlive_the_tab(visit, churn):
    rows = [
        [f"C{n}", joined, "Montly" if n < 7 else plan, *rest]
        for n, (_, joined, plan, *rest) in enumerate(ROWS[:40])
    ]
    rows[9][0], rows[10][0] = "@SUM(1)", 'a "b"; 新'
    book = sheets(Notes=[["Made", "by"], ["May", "us"]], May=[HEADER, *rows])
    answer = churn.score(book, "application/octet-stream")
    visit.open(churn, "score")
    visit.choose_file("may.xlsx", book)
    expect(visit.main).to_contain_text("Version 1 scored 40 rows of the sheet “May”")
    visit.follow("Versions")
    visit.follow("Score a file")
    (warning,) = answer["warnings"]
    assert "In 7 rows" in warning["message"]
    expect(visit.main).to_contain_text(warning["message"])
    ranked = sorted(zip(answer["probabilities"], answer["ids"], strict=True))
    expect(visit.page.locator("tbody tr")).to_contain_text([id for _, id in ranked[:10]])
    expected = churn.post("predict", book, "application/octet-stream", accept="text/csv")
    assert visit.download("Download the scores") == expected.content


def test_a_renamed_id_is_asked_for_and_rows_without_one_are_numbered(visit, churn):
    visit.open(churn, "score")
    visit.choose_file("new.csv", as_csv([["Client", *HEADER[1:]], *ROWS[:2], [], *ROWS[2:9]]))
    expect(visit.main).to_contain_text("The file has no column 'CustomerID'")
    firsts = [line[:1] for line in visit.download_csv("Download the scores")]
    assert firsts[:5] == [["row"], ["1"], ["2"], [], ["4"]]
    visit.field("ID column").select_option("Client")
    expect(visit.page.get_by_role("columnheader", name="Client")).to_be_visible()
    header, first, *_ = visit.download_csv("Download the scores")
    assert (header[:2], first[0]) == (["Client", "prediction"], ROWS[0][0])

    ids = [2**60 + 1, 2**60 + 2]
    lines = (f'{{"CustomerID": {id}, "Plan": "Yearly", "Months": 3, "Bill": 9}}\n' for id in ids)
    visit.choose_file("long.jsonl", "".join(lines))
    expect(visit.main).to_contain_text("scored 2 rows")
    assert [int(line[0]) for line in visit.download_csv("Download the scores")[1:]] == ids


def test_the_thresholds_are_priced_in_view_and_the_cheapest_applied(visit, model):
    model.train(CUSTOMERS, target="Churn", ignore="Bill")
    cheapest = ok(model.get("thresholds", cost_fn=5))["cheapest"]
    visit.open(model, "threshold")
    visit.field("Cost of a miss").fill("5")
    verdict = visit.page.get_by_text(f"The cheapest threshold is {cheapest}", exact=True)
    expect(verdict).to_be_in_viewport()
    visit.field("Cost of a false alarm").fill("0")
    expect(visit.alert).to_contain_text("A cost must be above 0")
    expect(verdict).to_be_visible()

    visit.press(f"Score a file with {cheapest}")
    visit.choose_file("rows.csv", CUSTOMERS)
    n_flagged = model.score(CUSTOMERS, threshold=cheapest)["predictions"].count("Yes")
    expect(visit.main).to_contain_text(f"“Yes” for {n_flagged}")

    visit.follow("Threshold")
    visit.press(f"Train again with {cheapest}")
    visit.choose_file("rows.csv", CUSTOMERS)
    visit.press("Train")
    visit.sees_version(2)
    choices = ok(model.get())["choices"]
    assert choices == {"target": "Churn", "ignore": ["Bill"], "threshold": cheapest}


def test_costs_on_the_training_rows_are_said_to_flatter(visit, model):
    model.train(CUSTOMERS, target="Churn", folds=0)
    visit.open(model, "threshold")
    expect(visit.main).to_contain_text("these costs flatter it")


def test_the_rows_numbers_do_not_take_the_name_of_the_id(visit, churn):
    visit.open(churn, "score")
    visit.choose_file("twice.csv", as_csv([["row", *HEADER[1:]], *ROWS[:3], *ROWS[:3]]))
    visit.field("ID column").select_option("row")
    expect(visit.main).to_contain_text("Some rows have no 'row' of their own")
    assert visit.download_csv("Download the scores")[0][:2] == ["row number", "row"]


def test_on_a_phone_a_text_has_the_whole_width_and_a_number_one_line(new_visit, server, model):
    texts, subjects = messages(80, n_subjects=3)
    rows = [
        [text, f"a_very_long_name_for_the_subject_{own}"]
        for text, own in zip(texts, subjects, strict=True)
    ]
    model.train(as_csv([["note", "y"], *rows]), target="y", text="note", folds=0)
    visit = new_visit(server.url, PHONE)
    visit.open(model, "try")
    assert visit.field("note").bounding_box()["width"] > 0.8 * PHONE["width"]
    visit.follow("Score a file")
    visit.choose_file("rows.csv", as_csv([["note", "y"], *[["the", ""]] * 2000, *rows]))
    n_lines = """(own) => {
        const range = new Range();
        range.selectNodeContents(own);
        return range.getClientRects().length;
    }"""
    assert visit.page.get_by_role("rowheader", name="2,0").first.evaluate(n_lines) == 1
