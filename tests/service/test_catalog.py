import asyncio
from contextlib import closing

import pytest
import sqlalchemy as sa

from linserve.registry import catalog
from linserve.registry.catalog import Catalog
from tests.databases import Storage
from tests.datasets import B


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
        size = (await Catalog(database, 1).get(model.name, 1)).size
        room_for_two = Catalog(database, 4 * 2.5 * size * catalog._GROWTH_IN_MEMORY / 2**20)
        loads = []
        for version in (4, 1, 2, 1, 3, 1, 2, 4):
            statements.clear()
            assert (await room_for_two.get(model.name, version)).identity.version == version
            loads.append(any("artifact" in statement for statement in statements))
        assert loads == [True, True, True, False, True, False, True, False]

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
