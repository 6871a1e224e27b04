import asyncio
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa

from linserve.registry import catalog
from linserve.registry.catalog import Catalog
from linserve_core.errors import LinserveError
from tests.databases import Storage
from tests.datasets import B

PATIENCE = 1


@pytest.fixture
def watched(server):
    """The shared server's database, and every statement that is sent to it from here."""
    with closing(Storage(server.data_dir, None).database()) as database:
        statements = []
        sa.event.listen(
            database.engine, "before_cursor_execute", lambda *a: statements.append(a[2])
        )
        yield database, statements


def test_within_a_lease_a_loaded_model_costs_no_query(model, watched, monkeypatch):
    model.train(B)
    database, statements = watched
    monkeypatch.setattr(catalog, "LEASE", 1000)

    async def check():
        known = Catalog(database, 1)
        await asyncio.gather(*(known.get(model.name, None) for _ in range(10)))
        assert sum("artifact" in statement for statement in statements) == 1
        statements.clear()
        for version in (None, 1) * 50:
            await known.get(model.name, version)
        assert statements == []
        monkeypatch.setattr(catalog, "LEASE", 0)
        await known.get(model.name, None)
        assert len(statements) == 1

    asyncio.run(check())


def test_the_cache_drops_what_was_used_longest_ago_but_spares_the_live_version(model, watched):
    for promote in (False, False, False, True):
        model.train(B, promote=promote)
    database, statements = watched

    async def check():
        size = (await Catalog(database, 1).get(model.name, 1)).size_in_memory
        room_for_two = Catalog(database, 2.5 * size / (1 - catalog._LIVE_SHARE) / 2**20)
        loads = []
        for version in (4, 1, 2, 1, 3, 1, 2, 4):
            statements.clear()
            assert (await room_for_two.get(model.name, version)).identity.version == version
            loads.append(any("artifact" in statement for statement in statements))
        assert loads == [True, True, True, False, True, False, True, False]

    asyncio.run(check())


def test_a_loaded_version_is_not_loaded_again_when_it_goes_live_or_ceases_to_be(model, watched):
    model.train(B)
    model.train(B)
    database, statements = watched

    async def check():
        known = Catalog(database, 1)
        for version in (1, 2):
            await known.get(model.name, version)
        statements.clear()
        model.rollback()
        assert [(await known.get(model.name, n)).identity.live for n in (1, 2)] == [True, False]
        assert not any("artifact" in statement for statement in statements)

    asyncio.run(check())


def test_a_version_that_is_replaced_and_deleted_before_it_loads_fails_no_request(
    model, watched, monkeypatch
):
    model.train(B)
    monkeypatch.setattr(catalog, "LEASE", 1000)

    async def check():
        known = Catalog(watched[0], 1)
        assert await known.is_reachable()
        model.train(B)
        model.delete("versions/1")
        assert (await known.get(model.name, None)).identity.version == 2

    asyncio.run(check())


class Replica:
    """A catalog of a model with two versions, whose every poll first calls `on_poll`."""

    def __init__(self, model, database):
        self.model, self.catalog = model, Catalog(database, 1)
        self.on_poll = lambda: None
        self.is_held, self.is_released = threading.Event(), threading.Event()

    async def live(self):
        return (await self.catalog.get(self.model.name, None)).identity.version

    async def held_request(self, then=lambda: None):
        """One whose poll hangs until it is released. Later polls are only slow."""

        def once():
            self.on_poll = slow
            self.hang()
            return then()

        self.on_poll = once
        await asyncio.sleep(catalog.LEASE)
        request = asyncio.create_task(self.live())
        await asyncio.to_thread(self.is_held.wait)
        return request

    def hang(self):
        self.is_held.set()
        self.is_released.wait()
        slow()

    def roll_back(self):
        self.model.rollback().raise_for_status()


def slow():
    time.sleep(0.15)


def fail():
    raise sa.exc.OperationalError(None, None, OSError("timed out"))


def stall():
    time.sleep(1.1 * PATIENCE)


@pytest.fixture
def replica(model, watched, monkeypatch):
    model.train(B)
    model.train(B)
    made, update = Replica(model, watched[0]), catalog._update
    monkeypatch.setattr(catalog, "_PATIENCE", PATIENCE)
    monkeypatch.setattr(catalog, "_update", lambda *given: made.on_poll() or update(*given))
    yield made
    made.is_released.set()


@pytest.mark.slow
@pytest.mark.parametrize("ending", [lambda: None, fail], ids=["answers", "times out"])
@pytest.mark.parametrize("is_fresh", [True, False])
def test_a_stall_during_a_poll_excuses_no_old_answer(replica, is_fresh, ending):
    async def check():
        assert await replica.live() == 2
        if is_fresh:
            replica.roll_back()
        request = await replica.held_request(ending)
        stall()
        if not is_fresh:
            replica.roll_back()
            request = replica.live()
        replica.is_released.set()
        assert await request == 1

    asyncio.run(check())


def test_an_earlier_failure_excuses_no_old_answer(replica):
    async def check():
        assert await replica.live() == 2
        replica.on_poll = fail
        replica.roll_back()
        assert (await replica.live(), await replica.catalog.is_reachable()) == (2, False)
        replica.on_poll = slow
        await asyncio.sleep(catalog.LEASE)
        assert await replica.live() == 1

    asyncio.run(check())


@pytest.mark.slow
def test_one_hung_connection_excuses_no_old_answer(replica):
    async def check():
        assert await replica.live() == 2
        replica.roll_back()
        assert await (await replica.held_request()) == 1

    asyncio.run(check())


def test_a_poll_that_was_overtaken_undoes_nothing(replica):
    async def check():
        assert await replica.live() == 2
        old = replica.catalog._models
        # As if it had asked before the rollback, and heard only afterwards.
        overtaken = await replica.held_request(lambda: old)
        replica.roll_back()
        assert await replica.live() == await overtaken == 1
        replica.is_released.set()
        await asyncio.sleep(0.3)
        live = {i.model: i.version for i in replica.catalog.live_identities()}
        assert live[replica.model.name] == 1

    asyncio.run(check())


@pytest.mark.slow
def test_a_hung_database_excuses_old_answers_but_not_across_a_stall(replica):
    async def check():
        assert await replica.live() == 2
        replica.on_poll = replica.hang
        replica.roll_back()
        assert [await replica.live() for _ in range(3)] == [2] * 3
        assert not await replica.catalog.is_reachable()
        stall()
        replica.is_released.set()
        assert await replica.live() == 1

    asyncio.run(check())


@pytest.mark.slow
def test_the_databases_timeout_passes_over_a_stall(replica, watched, monkeypatch):
    monkeypatch.setattr("linserve.registry.database._SECONDS_TO_ANSWER", PATIENCE)

    async def check():
        with pytest.raises(LinserveError, match="can't be used"):
            await watched[0].read(lambda _: replica.hang())
        reading = asyncio.create_task(watched[0].read(lambda _: replica.hang() or "answered"))
        await asyncio.sleep(0.01)
        stall()
        replica.is_released.set()
        assert await reading == "answered"

    asyncio.run(check())
