"""A real Chromium. Every visit also checks what no screen may do."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.service.web.pages import API_WORDS, DESK, Visit

_RECORD_TEXT = """new MutationObserver(() => {
    for (const line of document.querySelector("main")?.innerText.split("\\n") ?? []) {
        if (!window.seen.has(line)) window.seen.add(line) && console.debug(`shown: ${line}`);
    }
}).observe(document, { childList: true, subtree: true, characterData: true });
window.seen = new Set();"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")) and "CI" not in os.environ:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def new_visit(browser):
    """Opens a window of its own on a server, as another person would."""
    contexts, faults = [], []

    def check(line):
        is_shown = line.text.startswith("shown: ")
        if API_WORDS.search(line.text) if is_shown else "Content Security" in line.text:
            faults.append(line.text)

    def new_visit(url, viewport=DESK):
        contexts.append(browser.new_context(viewport=viewport))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.add_init_script(_RECORD_TEXT)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", check)
        page.on("request", lambda own: own.url.startswith(url) or faults.append(own.url))
        return Visit(page, url)

    yield new_visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def visit(new_visit, server):
    return new_visit(server.url)
