import anyio
import httpx
import pytest

from linserve.app import create_app
from linserve.settings import Settings
from tests.calls import problem

LOCAL, REMOTE = "127.0.0.1", "203.0.113.9"


@pytest.fixture
def call(tmp_path):
    """In process, where the client's address can be anything without a packet being sent."""

    def call(method, path="/models", *, peer=LOCAL, headers=None, content=None, **settings):
        async def send():
            app = create_app(Settings(data_dir=tmp_path, **settings))
            transport = httpx.ASGITransport(app, client=(peer, 1))
            async with (
                app.router.lifespan_context(app),
                httpx.AsyncClient(transport=transport, base_url="http://localhost:8000") as client,
            ):
                return await client.request(method, path, headers=headers, content=content)

        return anyio.run(send)

    return call


@pytest.mark.parametrize("peer", [LOCAL, "::1", "::ffff:127.0.0.1"])
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8000", "[::1]:8000"])
def test_without_a_key_loopback_is_served(call, peer, host):
    assert call("GET", peer=peer, headers={"host": host}).status_code == 200


@pytest.mark.parametrize(
    ("peer", "host"),
    [
        (REMOTE, "localhost"),
        (LOCAL, "rebound.example"),
        (LOCAL, "localhost.example"),
        (LOCAL, "127.0.0.1.example"),
        (LOCAL, "["),
        (LOCAL, ""),
    ],
)
def test_without_a_key_no_one_else_is(call, peer, host):
    problem(call("GET", peer=peer, headers={"host": host}), 403, "not_local")


def test_without_a_key_a_proxy_on_this_machine_is_served_only_for_callers_on_it(call):
    def forwarded(*lines):
        return call("GET", peer="::1", headers=[("x-forwarded-for", line) for line in lines])

    assert forwarded(f"{LOCAL}:5555, ::1", "[::1]:5", "").status_code == 200
    for lines in [[REMOTE], [f"{LOCAL}, {REMOTE}"], [LOCAL, REMOTE], ["", REMOTE]]:
        problem(forwarded(*lines), 403, "not_local")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.example"},
        {"origin": "http://localhost:3000"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
    ],
)
def test_a_cross_site_write_is_refused(call, headers):
    problem(call("POST", "/models/m/train", headers=headers), 403, "cross_site")
    problem(call("DELETE", "/models/m", headers=headers), 403, "cross_site")


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://localhost:8000"},
        {"origin": "https://proxy.example", "sec-fetch-site": "same-origin"},
    ],
)
def test_the_services_own_page_may_write(call, headers):
    problem(call("DELETE", "/models/m", headers=headers), 404, "model_not_found")


@pytest.mark.parametrize(
    "sent", [b"", b"Bearer wrong", b"Bearer s3cre", b"Basic s3cret", b"Bearer \xff"]
)
def test_with_a_key_even_loopback_needs_it(call, sent):
    response = call("GET", headers={b"authorization": sent}, admin_key="s3cret")
    problem(response, 401, "unauthorized")
    assert response.headers["www-authenticate"] == "Bearer"


def test_with_a_key_anyone_who_has_it_is_served_and_probes_need_none(call):
    remote = {"peer": REMOTE, "admin_key": "s3cret"}
    headers = {"authorization": "Bearer s3cret", "host": "scores.example"}
    assert call("GET", headers=headers, **remote).status_code == 200
    for path in [
        "/",
        "/web/api.js",
        "/health",
        "/ready",
        "/docs",
        "/openapi.json",
        "/static/swagger-ui.css",
    ]:
        assert call("GET", path, **remote).status_code == 200


def test_each_key_opens_only_its_own_routes(tmp_path):
    keys = {"admin_key": "a", "predict_key": "p", "metrics_key": "m"}
    app = create_app(Settings(data_dir=tmp_path, **keys))

    async def opened_by(key):
        client = httpx.AsyncClient(
            transport=httpx.ASGITransport(app), headers={"authorization": f"Bearer {key}"}
        )
        statuses = {
            operation["operationId"]: (await client.request(method, f"http://x{path}")).status_code
            for path, operations in app.openapi()["paths"].items()
            for method, operation in operations.items()
        }
        refusal = 401 if key == "wrong" else 403
        opened = {name for name, status in statuses.items() if status != refusal}
        return opened - {"health", "ready", "v2_live", "v2_ready"}

    async def check():
        scoring = {"predict", "predict_proba", "explain", "transform"}
        async with app.router.lifespan_context(app):
            assert await opened_by("wrong") == set()
            assert {name for name in await opened_by("p") if not name.startswith("v2_")} == scoring
            assert {"v2_infer", "v2_metadata"} < await opened_by("p")
            assert await opened_by("m") == {"prometheus"}
            assert {"predict", "prometheus", "train", "rollback"} < await opened_by("a")

    anyio.run(check)


def test_a_body_is_read_no_further_than_needed_to_refuse_it(call):
    read = []

    async def endless():
        while True:
            read.append(1)
            yield b"x" * 2**18

    def post(**rest):
        return call("POST", "/models/m/train", content=endless(), max_body_mb=1, **rest)

    problem(post(admin_key="s3cret"), 401, "unauthorized")
    problem(post(predict_key="p", headers={"authorization": "Bearer p"}), 403, "forbidden")
    problem(post(headers={"content-length": str(2**21)}), 413, "body_too_large")
    assert not read
    assert "1 MB" in problem(post(), 413, "body_too_large")["detail"]
    assert len(read) == 5


def test_a_previous_key_opens_what_its_successor_does(call):
    keys = {"admin_key": "new", "admin_key_previous": "old", "predict_key_previous": "scorer"}
    for key, status in {"new": 200, "old": 200, "scorer": 403, "older": 401}.items():
        assert call("GET", headers={"authorization": f"Bearer {key}"}, **keys).status_code == status
