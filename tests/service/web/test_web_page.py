"""What holds for the whole page, in Chromium: the key, the keyboard, a phone, and its words."""

import io
import json
import re

import joblib
import onnx
import pytest
from playwright.sync_api import expect

from linserve import requests
from linserve_core.options import option_names
from tests.calls import ok
from tests.datasets import mixed_rows
from tests.servers import running
from tests.service.web.pages import API_WORDS, CUSTOMERS, PHONE

pytestmark = pytest.mark.slow

LABEL = "<img src=x>流失"


def reach(visit, role, name):
    """Reaches it with Tab alone, and presses Enter."""
    control = visit.page.get_by_role(role, name=name, exact=True)
    expect(control).to_be_visible()
    for _ in range(80):
        if control.evaluate("control => control === document.activeElement"):
            return visit.page.keyboard.press("Enter")
        visit.page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}")


def drop(visit, name, text):
    files = visit.page.evaluate_handle(
        """([name, text]) => {
            const files = new DataTransfer();
            files.items.add(new File([text], name));
            return files;
        }""",
        [name, text],
    )
    visit.page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})


def test_a_first_visit_with_a_key_and_by_keyboard(new_visit, tmp_path):
    with running(tmp_path / "data", LINSERVE_ADMIN_KEY="s3cret") as server:
        visit = new_visit(server.url)
        page, dialog = visit.page, visit.page.get_by_role("dialog")
        page.add_init_script("sessionStorage['linserve-key'] ??= 'from before'")
        visit.open()
        expect(visit.field("Key")).to_be_focused()
        expect(dialog).not_to_contain_text(re.compile("wrong|linserve key"))
        page.keyboard.press("Escape")
        reach(visit, "button", "Try again")
        expect(visit.field("Key")).to_be_focused()
        page.keyboard.type("guess\n")
        expect(visit.alert).to_have_text("That key is wrong.")
        expect(visit.field("Key")).to_be_focused()
        page.keyboard.type("s3cret\n")

        reach(visit, "button", "Try the watermelon example")
        expect(visit.report.get_by_role("img", name="Decision boundary")).to_be_visible()
        reach(visit, "link", "Models")
        expect(visit.row("watermelon")).to_contain_text("0.786")

        drop(visit, "churn.csv", CUSTOMERS.replace(",Yes", f",{LABEL}"))
        expect(visit.field("Column to predict")).to_be_focused()
        page.keyboard.type("Churn")
        reach(visit, "button", "Train")
        expect(visit.report.get_by_role("heading", name=LABEL).first).to_be_visible()
        reach(visit, "link", "Try a row")
        expect(visit.main).to_contain_text(f"likely to be “{LABEL}”")
        assert page.locator("img").count() == 0


def test_on_a_phone_nothing_is_out_of_view_or_cut_off(new_visit, server, model):
    visit = new_visit(server.url, PHONE)
    visit.prepare(model, target="Bill")
    release = visit.hold(r"/train\?")
    visit.button("Train").evaluate("own => own.scrollIntoView({block: 'end'})")
    visit.press("Train")
    expect(visit.page.get_by_role("progressbar")).to_be_in_viewport(ratio=1)
    release()
    expect(visit.alert).to_be_in_viewport(ratio=0.9)
    visit.field("Column to predict").select_option("Churn")
    visit.press("Compare kinds")
    expect(visit.button("Train lda")).to_be_visible()
    assert visit.fits_its_window()
    visit.press("Train lda")
    visit.sees_version(1)
    model.train(CUSTOMERS, target="Plan", promote="if_better")
    for tab, last in [
        ("Score a file", "The highest scores"),
        ("Threshold", "False alarms"),
        ("Versions", "held back"),
        ("Try a row", "Likeliest classes"),
    ]:
        visit.follow(tab)
        if tab == "Score a file":
            visit.choose_file("rows.csv", CUSTOMERS)
        expect(visit.main).to_contain_text(last)
        assert visit.fits_its_window(), tab
    visit.page.set_viewport_size(PHONE | {"height": 300})
    visit.field("Bill ($)").fill("3")
    expect(visit.page.get_by_role("status", name="Score")).to_be_in_viewport(ratio=1)
    expect(visit.field("Bill ($)")).to_be_in_viewport(ratio=1)


def test_it_keeps_to_a_proxys_prefix(new_visit, server, model):
    """A visit fails on any request outside its own address."""
    visit = new_visit(f"{server.url}/ml")
    visit.page.route(
        "**/ml/**", lambda route: route.continue_(url=route.request.url.replace("/ml/", "/", 1))
    )
    visit.prepare(model)
    visit.press("Train")
    expect(visit.report.locator("body")).to_contain_text("This model tells")


def test_every_download_works(visit, model):
    model.train(CUSTOMERS, target="Churn")
    visit.open(model)

    def download(title):
        visit.field("What to download").select_option(title)
        return visit.download("Download")

    expect(visit.field("What to download").locator("option")).to_have_count(5)
    assert download("Report").startswith(b"<!doctype html>")
    assert json.loads(download("Model as JSON")) == ok(model.get("export", format="json"))
    assert "model" in joblib.load(io.BytesIO(download("Model as joblib")))
    onnx.checker.check_model(onnx.load_from_string(download("Model as ONNX")))
    assert download("Model as SQL") == model.get("export", format="sql").content
    visit.field("Database").select_option("MySQL")
    visit.field("Table").fill("sales.clients")
    expected = model.get("export", format="sql", dialect="mysql", table="sales.clients")
    assert visit.download("Download") == expected.content
    dialects = requests.ExportChoices.model_json_schema()["properties"]["dialect"]["anyOf"][0]
    expect(visit.field("Database").locator("option")).to_have_count(len(dialects["enum"]))


def test_the_report_is_in_the_pages_own_words(visit, model):
    options = {"class_weight": "balanced", "threshold": '{"min_recall": 0.9}', "ignore": "Bill"}
    model.train(CUSTOMERS, target="Churn", group_by="CustomerID", **options)
    visit.open(model)
    body = visit.report.locator("body")
    expect(body).to_contain_text("Use “Train again” to read them as chances.")
    expect(body).to_contain_text("“Least recall” 0.9")
    expect(body).to_contain_text("Give your own prices in the Threshold tab.")
    assert API_WORDS.findall(body.inner_text()) == []

    visit.follow("Train again")
    visit.choose_file("rows.csv", CUSTOMERS)
    visit.press("Read them as chances")
    expect(visit.field("Calibration")).to_have_value("platt")


def test_every_option_has_a_title_and_users_text_is_not_reworded(visit):
    worded = {
        "If so, set `promote` to true.": "If so, set “Replace its live version” to “In any case”.",
        "It can't be. With curl, send --data-binary: -d is wrong.": "It can't be.",
        "It has none. Post to …/metrics. Or not.": "It has none. Or not.",
        "'`l2`. With curl, GET /x' is in `ignore`.": "'`l2`. With curl, GET /x' is in “Left out”.",
        "The rows' `group_by` isn't 1.5.": "The rows' “Keep groups together” isn't 1.5.",
    }
    visit.open()
    titled, sentences = visit.page.evaluate(
        """async (sentences) => [
            Object.keys((await import("./web/titles.js")).TITLES),
            sentences.map((await import("./web/wording.js")).plain),
        ]""",
        list(worded),
    )
    assert sentences == list(worded.values())
    assert set(option_names(requests.TrainOptions)) - set(titled) == set()


@pytest.mark.parametrize("classes", ["ny", "abcde"])
def test_on_a_phone_the_report_shows_every_figure(new_visit, server, model, classes):
    rows = [row | {"part": "AB"[n % 2]} for n, row in enumerate(mixed_rows(0, 300, classes))]
    model.train({"rows": rows, "target": "y", "segment_by": ["part"], "l2": 0})
    visit = new_visit(server.url, PHONE)
    visit.open(model)
    cells = visit.report.locator("tbody td")
    expect(cells.first).to_be_visible()
    assert (
        cells.evaluate_all(
            """(cells) => cells.filter((own) => {
            const { width, right } = own.getBoundingClientRect();
            return own.textContent && !(width > 0 && right <= own.ownerDocument.body.clientWidth);
        }).map((own) => own.outerHTML)"""
        )
        == []
    )
    title = "(own) => getComputedStyle(own, '::before').content"
    assert visit.report.locator(".cards td").first.evaluate(title) == '"Rows"'
