import re
import subprocess
from itertools import product

import pytest

from tests.calls import ok
from tests.servers import TOOLS

NEED_MORE_THAN_ONE_TRAINING = {
    "delete_version",
    "show_job",
    "cancel_job",
    "import_version",
}


@pytest.fixture(scope="module")
def document(server):
    return ok(server.client.get("/openapi.json"))


def fields(node):
    if isinstance(node, dict):
        yield from node.get("properties", {}).items()
        if "operationId" in node:
            yield from ((parameter["name"], parameter) for parameter in node.get("parameters", []))
    for child in (
        node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    ):
        yield from fields(child)


def test_every_field_is_described(document):
    found = list(fields(document))
    assert {"l2", "rows", "auc", "detail", "name"} <= {name for name, _ in found}
    assert [name for name, field in found if not field.get("description")] == []


def test_the_prefilled_examples_succeed_in_the_order_shown(server, document):
    answers = {}
    for tag, (path, operations) in product(document["tags"], document["paths"].items()):
        for method, operation in operations.items():
            if operation["tags"] != [tag["name"]]:
                continue
            if operation["operationId"] in NEED_MORE_THAN_ONE_TRAINING:
                continue
            schemas = {p["name"]: p["schema"] for p in operation.get("parameters", [])}
            name = schemas.pop("name", {}).get("example")
            version = schemas.pop("version")["example"] if "{version}" in path else None
            defaults = {
                key: schema["default"] for key, schema in schemas.items() if "default" in schema
            }
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {})
            response = server.client.request(
                method,
                path.format(name=name, version=version),
                params=defaults,
                json=body.get("example"),
            )
            assert response.is_success, (path, response.text)
            answers[operation["operationId"]] = response
    assert len(answers) + len(NEED_MORE_THAN_ONE_TRAINING) == sum(
        map(len, document["paths"].values())
    )
    for metrics in (
        ok(answers["training_metrics"]),
        ok(answers["posted_metrics"]),
        ok(answers["show_performance"])["metrics"],
    ):
        assert (metrics["n_rows"] > 10, 0.6 < metrics["auc"] < 0.95) == (True, True)


def test_the_pages_need_only_this_server_and_offer_a_key(server, document):
    own = re.findall(r'"(web/[^"]+)"', server.client.get("/").text)
    assert [server.client.get(f"/{link}").status_code for link in own] == [200, 200]
    page = server.client.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    assert all(link.startswith("./") and server.client.get(link[1:]).is_success for link in links)
    assert document["components"]["securitySchemes"]["Key"]["scheme"] == "bearer"


@pytest.mark.slow
def test_schemathesis_finds_no_crash_and_no_undocumented_answer(server, tmp_path):
    # One name throughout, so that the calls after training reach a real model.
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "fuzzed"\n')
    train = {"rows": [[0], [1], [2], [4]], "labels": ["a", "a", "b", "b"], "kind": "lda"}
    ok(server.client.post("/models/fuzzed/train", json=train))
    checks = [
        "not_a_server_error",
        "status_code_conformance",
        "content_type_conformance",
        "response_schema_conformance",
    ]
    command = [TOOLS / "schemathesis", "run", f"{server.url}/openapi.json"]
    command += ["--checks", ",".join(checks), "--phases", "examples,fuzzing"]
    command += ["--seed", "0", "--max-examples", "10", "--exclude-method", "DELETE"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert re.search(r"\d{3} generated", result.stdout), result.stdout
