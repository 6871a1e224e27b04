"""Calls on one model, and the checks that every answer must pass."""

import json
from dataclasses import dataclass

import httpx

from tests.servers import wait_until


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def ok(response):
    assert response.is_success, response.text
    return json.loads(response.text, parse_constant=_refuse_constant)


def problem(response, status, code):
    body = response.json()
    assert (response.status_code, body.get("code")) == (status, code), response.text
    assert response.headers["content-type"] == "application/problem+json"
    assert body["status"] == status
    assert len(response.content) < 1000
    return body


def job_in(client, job, *statuses):
    """Waits for the job to reach one of them."""
    return wait_until(
        lambda: (now := ok(client.get(f"/jobs/{job['id']}")))["status"] in statuses and now
    )


def warned(body):
    return {(warning["code"], warning["column"]) for warning in body["warnings"]}


def estimates(version):
    return {c["term"]: c["estimate"] for c in version["coefficients"]}


def coefficients(version):
    return {(c["class"], c["term"]): c["estimate"] for c in version["coefficients"]}


def types(version):
    return {column["name"]: column["type"] for column in version["columns"]}


@dataclass
class ModelCalls:
    client: httpx.Client
    name: str

    def post(self, action, body, media_type="text/csv", accept="*/*", **query):
        """A dict goes as JSON; text or bytes go as a file."""
        if isinstance(body, dict):
            body, media_type = json.dumps(body), "application/json"
        headers = {"content-type": media_type, "accept": accept}
        path = f"/models/{self.name}/{action}"
        return self.client.post(path, content=body, headers=headers, params=query)

    def get(self, action="", **query):
        return self.client.get(f"/models/{self.name}/{action}".rstrip("/"), params=query)

    def delete(self, part="", **query):
        return self.client.delete(f"/models/{self.name}/{part}".rstrip("/"), params=query)

    def promote(self, version):
        return self.client.put(f"/models/{self.name}/live", json={"version": version})

    def log(self, days, **options):
        return self.client.put(f"/models/{self.name}/log", json={"days": days} | options)

    def rollback(self):
        return self.client.post(f"/models/{self.name}/rollback")

    def submit(self, body, key=None, *, wait=False):
        headers = {} if wait else {"prefer": "respond-async"}
        headers |= {"idempotency-key": key} if key else {}
        return self.client.post(f"/models/{self.name}/train", json=body, headers=headers)

    def numbers(self):
        return [entry["version"] for entry in ok(self.get("versions"))["versions"]]

    def train(self, body, *media_type, **query):
        return ok(self.post("train", body, *media_type, **query))

    def score(self, body, *media_type, **query):
        return ok(self.post("predict_proba", body, *media_type, **query))
