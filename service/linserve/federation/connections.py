"""A coordinator's calls: one signed message to all of a job's sites, and their signed answers."""

import asyncio
import ssl
from typing import NoReturn

import httpx
import orjson

from linserve.federation import protocol
from linserve.federation.members import Membership
from linserve_core.errors import LinserveError, quote

_SECONDS_TO_CONNECT = 5
_LONGEST_REFUSAL, _LONGEST_REASON = 10_000, 300


class Connections:
    """The first site that fails ends the wait for the others."""

    def __init__(self, membership: Membership, sites: list[str]) -> None:
        self._identity = membership.identity
        self._sites = {name: membership.federation.sites[name] for name in sites}
        self._loop = asyncio.new_event_loop()
        self._client = httpx.AsyncClient(
            # The system's certificates. No proxy is taken from the environment.
            verify=ssl.create_default_context(),
            trust_env=False,
            headers={"accept-encoding": "identity", "content-type": "application/octet-stream"},
            timeout=httpx.Timeout(None, connect=_SECONDS_TO_CONNECT),
            # A site may close an idle connection just as it is used, and no request is sent twice.
            limits=httpx.Limits(keepalive_expiry=1),
        )
        self.bytes_sent = self.bytes_received = 0

    def call(self, content: bytes, answer_bytes: int, seconds: float) -> dict[str, bytes]:
        """Each site's answer of that size, with its signature checked and still before it."""

        async def call_all() -> dict[str, bytes]:
            async with asyncio.TaskGroup() as group:
                calls = (self._call(name, content, answer_bytes, seconds) for name in self._sites)
                tasks = list(map(group.create_task, calls))
            return {name: task.result() for name, task in zip(self._sites, tasks, strict=True)}

        try:
            return self._loop.run_until_complete(call_all())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    def close(self, last_message: bytes, seconds: float) -> None:
        """Tells those that can still be reached."""

        async def tell_all() -> None:
            calls = [self._call(name, last_message, 0, seconds) for name in self._sites]
            await asyncio.gather(*calls, return_exceptions=True)
            await self._client.aclose()

        self._loop.run_until_complete(tell_all())
        self._loop.close()

    async def _call(self, name: str, content: bytes, answer_bytes: int, seconds: float) -> bytes:
        site, size = self._sites[name], protocol.SIGNATURE_BYTES + answer_bytes
        request, body = protocol.signed(self._identity, f"request to {name}", content), bytearray()
        url = f"{str(site.url).rstrip('/')}/federation"
        try:
            async with (
                asyncio.timeout(seconds),
                self._client.stream("POST", url, content=request) as response,
            ):
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > max(size, _LONGEST_REFUSAL):
                        break
        except TimeoutError:
            _fail(name, f"did not answer within the timeout of {seconds:g} seconds.")
        except httpx.HTTPError as error:
            is_untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            what = "has no trusted certificate" if is_untrusted else "can't be reached, or hung up"
            _fail(name, f"{what} ({type(error).__name__}).")
        self.bytes_sent += len(request)
        self.bytes_received += len(body)
        if response.status_code != 200:
            _fail_with_reason(name, response.status_code, bytes(body))
        purpose = f"answer to {protocol.digest(content)}"
        if len(body) != size or protocol.verified(site.public_key, purpose, bytes(body)) is None:
            fault = "gave an answer that is not signed by the key that the federation's file pins."
            _fail(name, fault, "site_refused")
        return bytes(body)


def _fail_with_reason(name: str, status: int, body: bytes) -> NoReturn:
    try:
        # It is another server's text.
        reason = "".join(filter(str.isprintable, orjson.loads(body)["detail"][:_LONGEST_REASON]))
    except (ValueError, LookupError, TypeError):
        _fail(name, f"answered with the status {status}, and not as linserve does.")
    if status == 404:
        _fail(name, f"has no federation at its url. {reason}", "site_refused")
    if status >= 500 or status == 429:
        _fail(name, f"failed. {reason}")
    _fail(name, f"refused. {reason}", "site_refused")


def _fail(name: str, what: str, code: str = "site_unavailable") -> NoReturn:
    raise LinserveError(code, f"The site {quote(name)} {what}")
