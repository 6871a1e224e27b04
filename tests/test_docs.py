"""Runs the docs' `sh` and `python` blocks. A `json` block is part of the answer before it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from itertools import pairwise

import pytest

from tests.datasets import ROOT
from tests.servers import TOOLS, environment, free_port, running

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = [*ROOT.glob("service/**/*.py"), *ROOT.glob("models/**/*.py")]


@contextmanager
def ending(folder):
    """Stops the servers that an example has started, if a later one fails before it does."""
    try:
        yield
    finally:
        for file in folder.glob("*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGTERM)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with running(folder / "data", LINSERVE_SOURCE_ROOT=str(folder)) as server:
        yield server


def run_examples(page, server, folder):
    """In a folder with only `examples/`, as a reader who opens this page first would."""
    shutil.copytree(ROOT / "examples", folder / "examples")
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert {language for language, _ in blocks} <= {"text", "sh", "json", "python"}
    printed, path = "", f"{TOOLS}{os.pathsep}{os.environ['PATH']}"
    ports = {port: str(free_port()) for port in ("8001", "8002", "8003")}
    ports["8000"] = server.url.rpartition(":")[2]
    variables = environment(server.data_dir, PATH=path, LINSERVE_URL=server.url)
    for (language, code), (_, following) in pairwise([*blocks, ("", "")]):
        code = re.sub(r"\b800[0-3]\b", lambda port: ports[port[0]], code)
        if language == "json":
            shown, answer = json.loads(code), json.loads(printed)
            for key, value in shown.items():
                assert answer[key] == pytest.approx(value, abs=5e-4), (page.name, key)
        elif language != "text":
            if '"status": 4' not in following:
                code = code.replace("curl ", "curl --fail ")
            command = ["sh", "-ec"] if language == "sh" else [sys.executable, "-c"]
            printed = subprocess.check_output([*command, code], cwd=folder, env=variables)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("curl") and "CI" not in os.environ, reason="needs curl")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run_by_themselves_and_give_what_is_shown(page, server, tmp_path):
    for model in server.client.get("/models").json()["models"]:
        server.client.delete(f"/models/{model['model']}").raise_for_status()
    with ending(tmp_path):
        run_examples(page, server, tmp_path)


def test_the_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]:
        for path, anchor in re.findall(r"]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.stat().st_size, (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", own.lower()).replace(" ", "-") for own in headings
                ]
                assert anchor in anchors, (page.name, path, anchor)


def test_the_pages_that_the_code_names_exist():
    files = [*ROOT.glob("deploy/*"), *ROOT.glob("examples/*.py"), *SOURCES]
    for file in files:
        for name in re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8")):
            assert (ROOT / name).exists(), (file.name, name)


def test_every_warning_and_error_code_is_documented():
    pattern = r'(?:LinserveError\(|notices_for\(|\.refuse\(|code=)\s*"(\w+)"'
    used = {code for path in SOURCES for code in re.findall(pattern, path.read_text("utf-8"))}
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text("utf-8")))
    not_from_a_request = {"invalid_setting", "no_key", "internal_error"}
    assert used - documented == not_from_a_request
