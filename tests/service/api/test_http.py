"""Ways of speaking HTTP that httpx doesn't have, on real sockets."""

import json
import re

import pytest

from tests.calls import ModelCalls
from tests.datasets import B
from tests.servers import connect

BODY = b'{"rows": [[1], [2], [3]]}'
OFFER = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
LAST = b"GET /health HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n"


@pytest.mark.parametrize(
    "framing",
    [
        b"Content-Length: %d\r\n\r\n%s" % (len(BODY), BODY),
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY),
    ],
    ids=["length", "chunks"],
)
def test_a_request_that_offers_http2_keeps_its_body(server, framing):
    model = ModelCalls(server.client, "offered")
    model.train(B)
    request = b"POST /models/offered/predict HTTP/1.1\r\nHost: localhost\r\n" + OFFER + framing
    with connect(server, 2 * request + LAST) as caller:
        answers = caller.makefile("rb").read()
    assert answers.count(b"HTTP/1.1 200") == 3
    expected = model.score(json.loads(BODY))["predictions"]
    found = re.findall(rb'"predictions":(\[.*?\])', answers)
    assert list(map(json.loads, found)) == [expected, expected]


@pytest.mark.parametrize("head", [b"CONNECT localhost:1 HTTP/1.1", b"not HTTP at all"])
def test_what_is_no_request_for_linserve_is_refused(server, head):
    with connect(server, head + b"\r\n\r\n") as caller:
        assert caller.recv(12) == b"HTTP/1.1 400"
