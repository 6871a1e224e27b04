"""Requests to one server, with every failure as one of the client's errors."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from linserve.client.errors import Error, ServerError, Unreachable

DEFAULT_URL = "http://localhost:8000"
Progress = Callable[[float], object]

_SECONDS_TO_CONNECT = 10
_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5
# A job outlives a restart of the proxy or the database, and so should the wait for it.
_SECONDS_TO_RETRY = 15


class Connection:
    def __init__(self, url: str, key: str | None, timeout: float | None) -> None:
        key = (key or "").strip()
        if not key.isprintable():
            raise Error("The key has characters that no key has. Check that it was copied whole.")
        self._http = httpx.Client(
            base_url=parsed_url(url),
            headers={b"Authorization": f"Bearer {key}".encode()} if key else None,
            timeout=httpx.Timeout(timeout, connect=_SECONDS_TO_CONNECT),
        )
        self._shown_url = str(self._http.base_url.copy_with(userinfo=b"")).rstrip("/")

    def close(self) -> None:
        self._http.close()

    def send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """A busy server has done nothing with the request, so it is sent again when that says."""
        deadline = time.monotonic() + _SECONDS_TO_RETRY
        while (response := self._send_once(method, path, **request)).status_code == 429:
            seconds = response.headers.get("Retry-After", "")
            if not seconds.isdecimal() or time.monotonic() + int(seconds) > deadline:
                break
            time.sleep(max(int(seconds), _LONGEST_PAUSE))
        if response.is_success:
            return response
        if response.headers.get("content-type") == "application/problem+json":
            raise _server_error(parse_json(response))
        raise _not_linserve(response)

    def _send_once(self, method: str, path: str, **request: Any) -> httpx.Response:
        try:
            return self._http.request(method, path, **request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Unreachable(
                f"No server answers at {self._shown_url} ({error}). Start one with "
                "`linserve serve`, or check the URL."
            ) from error
        except httpx.RequestError as error:
            raise Unreachable(f"The call to {self._shown_url} broke off: {error!r}.") from error

    def send_for_json(self, method: str, path: str, **request: Any) -> Any:
        return parse_json(self.send(method, path, **request))

    def run_job(self, path: str, progress: Progress | None, **request: Any) -> Any:
        """Posts work as a job, which no proxy's timeout cuts off, and waits. Ctrl-C cancels it."""
        headers = request.pop("headers", {}) | {"Prefer": "respond-async"}
        job = self.send_for_json("POST", path, headers=headers, **request)
        try:
            job = self._poll(job, progress or (lambda _: None))
        except KeyboardInterrupt:
            with suppress(Error):
                self.send("DELETE", f"/jobs/{job['id']}")
            raise
        if job["status"] == "cancelled":
            raise ServerError(409, "job_cancelled", "The job was cancelled. Nothing was stored.")
        if job["error"]:
            raise _server_error(job["error"])
        return job["result"]

    def _poll(self, job: Any, progress: Progress) -> Any:
        pause, last_answer = _FIRST_PAUSE, time.monotonic()
        while job["status"] in ("queued", "running"):
            progress(job["progress"])
            time.sleep(pause := min(1.3 * pause, _LONGEST_PAUSE))
            try:
                job, last_answer = self.send_for_json("GET", f"/jobs/{job['id']}"), time.monotonic()
            except Error as error:
                is_transient = not isinstance(error, ServerError) or error.status >= 500
                if not is_transient or time.monotonic() - last_answer > _SECONDS_TO_RETRY:
                    raise
        progress(job["progress"])
        return job


def parse_json(response: httpx.Response) -> Any:
    try:
        return orjson.loads(response.content)
    except orjson.JSONDecodeError:
        raise _not_linserve(response) from None


def parsed_url(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(url if "://" in url else f"http://{url}")
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise Error("The URL must look like http://localhost:8000.")


def model_path(name: str, *parts: object) -> str:
    # These would lead to another route.
    if "/" in name or not name.strip("."):
        raise Error(f"{name!r} is not a model's name. Use letters, digits, '-', '_' and '.'.")
    return "/".join(["/models", quote(name, errors="replace"), *map(str, parts)])


def _not_linserve(response: httpx.Response) -> ServerError:
    detail = (
        f"{response.url.netloc.decode()} answered {response.status_code} {response.reason_phrase}, "
        "but not as linserve does. Check the URL, and any proxy on the way."
    )
    return ServerError(response.status_code, "unexpected_answer", detail)


def _server_error(problem: dict[str, Any]) -> ServerError:
    known = problem.keys() & ServerError.__dataclass_fields__
    return ServerError(**{name: problem[name] for name in known})
