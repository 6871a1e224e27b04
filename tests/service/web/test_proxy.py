"""The two pages and other sites' pages, in Chromium, with a real nginx in front."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import httpx
import pytest
from playwright.sync_api import expect

from tests.calls import ok
from tests.datasets import B
from tests.servers import free_port, running, wait_until
from tests.service.web.pages import DESK, Visit

pytestmark = pytest.mark.slow

KEY = {"authorization": "Bearer s3cret"}
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off;
    %(folders)s
    proxy_set_header Host $host;
    server { listen 127.0.0.1:%(stripping)d; location /ml/scoring/ { proxy_pass %(url)s/; } }
    server { listen 127.0.0.1:%(keeping)d; location /ml/scoring { proxy_pass %(url)s; } }
    server { listen 127.0.0.1:%(site)d; default_type text/html; return 200 "Another site"; }
}
"""
FETCH = """async ([url, options]) => {
    try {
        const answer = await fetch(url, options);
        return [answer.status, answer.headers.get("location")];
    } catch {
        return "blocked";
    }
}"""


@pytest.fixture(scope="module")
def ports(tmp_path_factory):
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")
    if not nginx and "CI" not in os.environ:
        pytest.skip("needs nginx")
    folder = tmp_path_factory.mktemp("proxied")
    ports = {name: free_port() for name in ("stripping", "keeping", "site")}
    settings = {
        "LINSERVE_ADMIN_KEY": "s3cret",
        "LINSERVE_ROOT_PATH": "/ml/scoring/",
        "LINSERVE_ALLOWED_ORIGINS": f"https://a.example, http://App.test:{ports['site']}/",
    }
    with running(folder / "data", **settings) as server, ExitStack() as stack:
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        folders = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        (folder / "nginx.conf").write_text(
            NGINX % (ports | {"url": server.url, "folders": folders})
        )
        proxy = stack.enter_context(
            subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"])
        )
        stack.callback(proxy.terminate)
        wait_until((folder / "nginx.pid").exists)
        yield ports


@pytest.fixture
def page(browser):
    """Its names all mean this machine. They aren't localhost, so it sends no Sec-Fetch-Site."""
    own = browser.browser_type.launch(
        executable_path=shutil.which("chromium"),
        args=["--host-resolver-rules=MAP *.test 127.0.0.1"],
    )
    yield own.new_page(viewport=DESK)
    own.close()


@pytest.mark.parametrize("proxy", ["stripping", "keeping"])
def test_both_pages_work_under_a_prefix_and_a_host_with_no_port(ports, page, proxy):
    root = f"http://linserve.test:{ports[proxy]}/ml/scoring"
    page.goto(f"{root}/docs")
    page.get_by_role("button", name="Authorize").first.click()
    page.get_by_label("auth-bearer-value").fill("s3cret")
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close").last.click()
    operation = page.locator("#operations-Train-train")
    operation.locator(".opblock-summary-control").click()
    execute = operation.get_by_role("button", name="Execute")
    assert execute.bounding_box()["y"] - operation.bounding_box()["y"] < DESK["height"]
    execute.click()
    expect(operation.locator(".live-responses-table")).to_contain_text(
        "location: /ml/scoring/models/docs-example?version="
    )

    visit = Visit(page, root)
    page.goto(root)
    page.locator("input[type=password]").fill("s3cret")
    page.keyboard.press("Enter")
    visit.follow("docs-example")
    expect(visit.report.get_by_role("heading", name="Confusion matrix")).to_be_visible()

    direct = root.replace("linserve.test", "127.0.0.1")
    with httpx.Client(headers=KEY, trust_env=False, follow_redirects=True) as client:
        job = client.post(f"{direct}/models/m/train", json=B, headers={"prefer": "respond-async"})
        assert ok(client.get(job.url.join(job.headers["location"])))["id"] == job.json()["id"]
        assert ok(client.get(f"{direct}/models/"))["models"]


def test_only_an_allowed_origins_page_may_call(ports, page):
    url = f"http://linserve.test:{ports['stripping']}/ml/scoring/models/called/train"
    body = httpx.Request("POST", url, json=B).content.decode()
    keyed = {"method": "POST", "body": body, "headers": KEY | {"content-type": "application/json"}}
    page.goto(f"http://app.test:{ports['site']}")
    assert page.evaluate(FETCH, [url, keyed]) == [201, "/ml/scoring/models/called?version=1"]
    assert page.evaluate(FETCH, [url, keyed | {"headers": {}}]) == [401, None]
    # The last has the server's own name, and differs only by the port that nginx drops.
    for host in ("other.test", "linserve.test"):
        page.goto(f"http://{host}:{ports['site']}")
        for options in (keyed, keyed | {"headers": {}}):
            assert page.evaluate(FETCH, [url, options]) == "blocked"
    page.goto(f"http://app.test:{ports['site']}")
    assert page.evaluate(FETCH, [url, keyed])[1].endswith("version=2")
