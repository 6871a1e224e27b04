"""The whole walk through the page, in a real Chromium: by keyboard, on a phone, with a key."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.calls import ModelCalls, ok
from tests.datasets import ROOT
from tests.servers import running

CHROMIUM = shutil.which("chromium")
LABEL = "<img src=x>流失"
CUSTOMERS = (ROOT / "examples/customers.csv").read_text().replace(",Yes", f",{LABEL}")

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM and "CI" not in os.environ, reason="needs Chromium"),
]
expect.set_options(timeout=60_000)


@pytest.fixture
def own_server(tmp_path):
    with running(tmp_path / "data", LINSERVE_ADMIN_KEY="s3cret") as server:
        server.client.headers["authorization"] = "Bearer s3cret"
        yield server


@pytest.fixture
def page(own_server):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        page, faults = browser.new_page(viewport={"width": 375, "height": 700}), []
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line))
        page.on("request", lambda r: r.url.startswith(own_server.url) or faults.append(r.url))
        yield page
        assert faults == []


def press(page, role, name):
    """Reaches it with Tab alone."""
    control = page.get_by_role(role, name=name, exact=True)
    expect(control).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    pytest.fail(f"Tab never reaches {name}")


def drop(page, name, text):
    files = page.evaluate_handle(
        """([name, text]) => {
            const files = new DataTransfer();
            files.items.add(new File([text], name));
            return files;
        }""",
        [name, text],
    )
    page.locator(".drop").dispatch_event("drop", {"dataTransfer": files})


def test_the_whole_walk(page, own_server):
    model, report = ModelCalls(own_server.client, "churn"), page.frame_locator("iframe")
    page.goto(own_server.url)
    for key in ("wrong", "s3cret"):
        expect(page.get_by_label("Key", exact=True)).to_be_focused()
        page.keyboard.type(f"{key}\n")
        if key == "wrong":
            expect(page.get_by_role("alert")).to_have_text("That key is wrong.")

    press(page, "button", "Try the watermelon example")
    expect(report.get_by_role("img", name="Decision boundary")).to_be_visible()
    press(page, "link", "Models")
    expect(page.get_by_role("row", name="watermelon")).to_contain_text("0.786")

    drop(page, "churn.csv", CUSTOMERS)
    expect(page.get_by_label("Column to predict")).to_be_focused()
    page.keyboard.type("Bill")
    press(page, "button", "Train")
    expect(page.get_by_role("alert")).to_contain_text("measurements")
    page.get_by_label("Column to predict").select_option("Churn")
    press(page, "button", "Compare kinds")
    expect(page.get_by_role("columnheader", name="lda")).to_be_visible()
    press(page, "button", "Train logistic")
    expect(report.get_by_role("heading", name=LABEL).first).to_be_visible()
    assert ok(model.get())["positive"] == LABEL
    with page.expect_download() as download:
        press(page, "button", "Download")
    assert download.value.path().read_text().startswith("<!doctype html>")
    expect(page.get_by_label("What to download").locator("option")).to_have_text(
        ["Report", "Model as JSON", "Model as ONNX", "Model as SQL", "Model as joblib"]
    )

    press(page, "link", "Try a row")
    expect(page.locator(".answer")).to_be_visible()
    page.get_by_label("Plan").select_option("Yearly")
    page.get_by_label("Months").fill("3")
    page.get_by_label("Bill").fill("")
    press(page, "button", "Score this row")
    scored = model.score({"rows": [{"Plan": "Yearly", "Months": 3, "Bill": None}]})
    share = scored["probabilities"][0][scored["classes"].index(LABEL)]
    expect(page.locator(".answer")).to_have_text(f"{share:.1%} likely to be “{LABEL}”")
    expect(page.get_by_role("row", name="Months")).to_contain_text(re.compile(r"3\+\d"))

    press(page, "link", "Score a file")
    expect(page.locator(".drop")).to_be_visible()
    with page.expect_download() as download:
        drop(page, "new.csv", CUSTOMERS)
    expected = model.post("predict", CUSTOMERS, accept="text/csv").content
    assert download.value.path().read_bytes() == expected

    model.train(CUSTOMERS, target="Churn", kind="lda", promote=False)
    press(page, "link", "Versions")
    for control, live in (("Make 2 live", 2), ("Roll back", 1)):
        press(page, "button", control)
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"version {live}")
        assert ok(model.get())["version"] == live
    assert page.locator("img").count() == 0


def test_a_remedy_is_worded_with_the_pages_own_controls(page, own_server):
    page.add_init_script("sessionStorage.setItem('linserve-key', 's3cret')")
    page.goto(own_server.url)
    rows = "".join(f"{n % 17},{n % 5},{'ab'[n % 2]}\n" for n in range(60))
    drop(page, "slip.csv", f"Age,Visits,Group\n{rows}many,1,a\n")
    page.get_by_label("Column to predict").select_option("Group")
    press(page, "button", "Train")
    expect(page.get_by_role("alert")).to_contain_text(
        "Correct the cell or leave it blank. To leave the column out, use “Columns to leave out”, "
        "under “More options”. To read such cells as blanks, or to learn the column as a "
        "category, use the command line."
    )
    page.get_by_text("More options", exact=True).click()
    page.get_by_label("Columns to leave out").select_option("Age")
    press(page, "button", "Train")
    press(page, "link", "Versions")
    press(page, "button", "Roll back")
    expect(page.get_by_role("alert")).to_have_text(
        "'slip' has no version left that was live before."
    )
