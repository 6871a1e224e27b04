"""The page as a person uses it."""

import csv
import io
import re
from dataclasses import dataclass

from playwright.sync_api import Page, expect

from tests.datasets import ROOT

CUSTOMERS = (ROOT / "examples/customers.csv").read_text()
PHONE, DESK = {"width": 390, "height": 700}, {"width": 1280, "height": 800}
# A backtick, curl, a route, or a name in snake case.
API_WORDS = re.compile(r"`|curl|(GET|POST|PUT|DELETE) [/…]|…/|\b[a-z]+_[a-z]+\b|\bl[12]\b")

expect.set_options(timeout=60_000)


@dataclass
class Visit:
    page: Page
    url: str

    def open(self, model=None, tab="report"):
        self.page.goto(f"{self.url}/#/" + (f"models/{model.name}/{tab}" if model else ""))

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()

    def follow(self, name):
        self.page.get_by_role("link", name=name, exact=True).click()

    def row(self, name):
        header = self.page.get_by_role("rowheader", name=re.compile(rf"^{re.escape(name)}\b"))
        return self.page.get_by_role("row").filter(has=header)

    @property
    def alert(self):
        return self.page.get_by_role("alert")

    @property
    def heading(self):
        return self.page.get_by_role("heading", level=1)

    @property
    def main(self):
        return self.page.get_by_role("main")

    @property
    def report(self):
        return self.page.frame_locator("iframe")

    def choose_file(self, name, content):
        content = content.encode() if isinstance(content, str) else content
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        self.page.locator("input[type=file]").set_input_files(file)

    def prepare(self, model, content=CUSTOMERS, target="Churn", suffix="csv"):
        """Fills in the first page's form as far as the target."""
        self.open()
        self.choose_file(f"{model.name}.{suffix}", content)
        self.field("Column to predict").select_option(target)

    def sees_version(self, number):
        expect(self.heading).to_contain_text(f"version {number}")

    def download(self, button):
        with self.page.expect_download() as download:
            self.press(button)
        return download.value.path().read_bytes()

    def download_csv(self, button):
        return list(csv.reader(io.StringIO(self.download(button).decode("utf-8-sig"))))

    def hold(self, pattern):
        """Keeps such requests from the server, until the function returned is called."""
        held, is_released = [], False

        def release():
            nonlocal is_released
            is_released = True
            for route in held:
                route.continue_()

        self.page.route(
            re.compile(pattern), lambda own: own.continue_() if is_released else held.append(own)
        )
        return release

    def fits_its_window(self):
        return self.page.evaluate(
            """[document.documentElement, ...document.querySelectorAll(".scroll")]
                .every((own) => own.scrollWidth <= own.clientWidth)"""
        )
