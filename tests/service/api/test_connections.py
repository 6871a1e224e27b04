"""Callers that say nothing, or stop reading, on real sockets."""

import resource
import socket
import time
from contextlib import ExitStack

import psutil
import pytest

from tests import servers
from tests.calls import ModelCalls
from tests.datasets import B
from tests.servers import connect, posting, running

pytestmark = pytest.mark.slow

HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_silent_connections_are_closed_and_one_that_is_kept_alive_is_not(server):
    with (
        connect(server) as silent,
        connect(server, HEALTH[:20]) as halting,
        connect(server, HEALTH) as kept,
    ):
        assert is_closed(silent)
        assert is_closed(halting)
        assert b"200 OK" in kept.recv(1000)
        kept.sendall(HEALTH)
        assert b"200 OK" in kept.recv(1000)


def test_a_probe_that_has_shut_its_own_side_gets_its_answer(server):
    for _ in range(20):
        with connect(server, HEALTH) as caller:
            caller.shutdown(socket.SHUT_WR)
            assert caller.recv(12) == b"HTTP/1.1 200"


def test_a_connection_is_kept_alive_for_as_long_as_is_set(tmp_path):
    with (
        running(tmp_path / "data", LINSERVE_KEEP_ALIVE_SECONDS="1") as server,
        connect(server, HEALTH * 2) as idle,
    ):
        assert idle.makefile("rb").read().count(b"200 OK") == 2


def test_a_body_that_stalls_is_given_up_and_one_that_trickles_is_not(server):
    ModelCalls(server.client, "slow").train(B)
    rows, path = [b"x0\n", *[b"1\n"] * 9], "/models/slow/predict"
    size = len(b"".join(rows))
    with (
        posting(server, path, size, rows[0]) as stalled,
        posting(server, path, size, rows[0]) as trickling,
    ):
        for row in rows[1:]:
            time.sleep(3)
            trickling.sendall(row)
        assert trickling.recv(12) == b"HTTP/1.1 200"
        refusal = stalled.makefile("rb").read()
        assert refusal.startswith(b"HTTP/1.1 408")
        assert b"body_stalled" in refusal


def test_silent_connections_cannot_use_up_the_descriptors(tmp_path, monkeypatch):
    limited = servers.script(tmp_path, f'ulimit -n 300; exec "{servers.LINSERVE}"')
    monkeypatch.setattr(servers, "LINSERVE", limited)
    with running(tmp_path / "data") as server, ExitStack() as stack:
        assert psutil.Process(server.process.pid).rlimit(resource.RLIMIT_NOFILE) == (300, 300)
        silent = [stack.enter_context(connect(server)) for _ in range(400)]
        assert ModelCalls(server.client, "m").train(B)["version"] == 1
        silent[-1].sendall(HEALTH)
        assert b"200 OK" in silent[-1].recv(1000)


def test_sigterm_does_not_wait_for_ever_on_a_caller_that_has_stopped_reading(tmp_path):
    with running(tmp_path / "data") as server, ExitStack() as stack:
        ModelCalls(server.client, "m").train(B)
        # One is written whole from a thread, and one in pieces from a process.
        for action, n_rows in (("explain", 60_000), ("predict_proba", 1_000_000)):
            body = b"x0\n" + b"1\n" * n_rows
            caller = stack.enter_context(posting(server, f"/models/m/{action}", len(body), body))
            assert caller.recv(12) == b"HTTP/1.1 200"
        server.process.terminate()
        server.process.wait(40)
