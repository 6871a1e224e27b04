"""Which versions there are and which are live, known without a query for each request.

What a process has read holds for a short lease, counted from before its query began. A write that
could make any of that wrong answers only when a lease has passed since its commit. So a request
that starts after the answer finds the old lease expired, in whichever process it lands.

Two things renew a lease without an answer, so that loaded models outlast the database: a poll
that fails promptly, and a silence that this process was running to hear.
"""

import asyncio
import math
import time
from dataclasses import dataclass, field, replace

import sqlalchemy as sa
from cachetools import LRUCache

from linserve.registry import store
from linserve.registry.database import WATCHERS, Database, unavailable
from linserve.registry.entries import Identity, Log
from linserve.registry.schema import models, versions
from linserve.registry.store import Stored
from linserve_core.errors import NAME_VERSION, LinserveError, Remedy, quote

LEASE = 0.1

# Covers timers that fire early, and clocks that run at slightly different rates.
_MARGIN = 0.02
# How long the database must be silent before requests are answered from what is loaded, and how
# much of that is left for any new poll. No timeout of a driver's is shorter than the first.
_PATIENCE, _LEAST_PATIENCE = 2.0, 0.25
_TICK = LEASE / 4
_SECONDS_BETWEEN_WARMINGS = 1
_NAMES_PER_QUERY = 500
_RETRIES = 3
_LIVE_SHARE = 7 / 8
_SHARE_WARMED = 0.7

_Key = tuple[str, int, str]


@dataclass(frozen=True)
class _Listed:
    identity: Identity
    key: _Key
    """With the checksum, since a database restored from a backup may use a number again."""
    log: Log | None


@dataclass
class _Model:
    stamp: int
    log: Log | None
    versions: dict[int | None, _Listed] = field(default_factory=dict)
    """The live one is also under None."""


@dataclass(frozen=True)
class _Poll:
    began_at: float
    task: asyncio.Task[None]


class Catalog:
    """One process's cache of the registry: the versions that exist, and those it has opened."""

    def __init__(self, database: Database, cache_mb: float) -> None:
        self._database = database
        self._models: dict[str, _Model] = {}
        self._answered_at = self._leased_at = self._listened_at = -math.inf
        # Those in hand, the oldest first.
        self._polls: list[_Poll] = []
        self._listening: asyncio.Task[None] | None = None
        self._patience = _PATIENCE
        self._news = asyncio.Event()
        # Apart, so that looking through old versions can't push the live ones out.
        self._loaded = {
            True: _cache(cache_mb * _LIVE_SHARE),
            False: _cache(cache_mb * (1 - _LIVE_SHARE)),
        }
        self._loading: dict[_Key, asyncio.Task[Stored]] = {}

    async def get(self, name: str, version: int | None) -> Stored:
        """That version of the model, or with None, its live one. It is loaded if need be."""
        arrived = time.monotonic()
        if arrived - self._leased_at > LEASE / 2:
            # Renewed early, so that under steady load no request waits for it.
            self._ask(arrived - LEASE)
            await self._know_as_of(arrived - LEASE)
        listed = self._find(name, version) or await self._find_afresh(name, version)
        for _ in range(_RETRIES):
            try:
                return await self._open(listed)
            except LinserveError as error:
                if not error.code.endswith("not_found"):
                    raise
            # It was replaced and deleted before it could be loaded.
            listed = await self._find_afresh(name, version)
        return await self._open(listed)

    @property
    def has_been_read(self) -> bool:
        return self._answered_at > -math.inf

    async def is_reachable(self) -> bool:
        """Whether the database answers a poll that begins now."""
        return await self._know_as_of(time.monotonic())

    async def check_reachable(self) -> None:
        """Raises `storage_unavailable` unless the database answers."""
        if not await self.is_reachable():
            raise unavailable()

    def numbers_of(self, name: str) -> list[int]:
        """A model's version numbers, as last polled."""
        model = self._models.get(name)
        return sorted(filter(None, model.versions)) if model else []

    async def logs(self) -> dict[str, Log]:
        """Those that are on, by their model's name."""
        await self._know_as_of(time.monotonic() - LEASE)
        return {name: model.log for name, model in self._models.items() if model.log}

    async def live_or_latest(self, name: str) -> Stored:
        await self._know_as_of(time.monotonic() - LEASE)
        latest = None if self._find(name, None) else max(self.numbers_of(name), default=None)
        return await self.get(name, latest)

    def live_identities(self) -> list[Identity]:
        """Each model's live version, as last polled."""
        return [listed.identity for listed in self._live()]

    async def keep_warm(self) -> None:
        """Loads the live versions that there is room for, so that they outlast the database."""
        broken, cache = set[_Key](), self._loaded[True]
        while True:
            for listed in self._live() if await self._know_as_of(time.monotonic() - LEASE) else ():
                is_wanted = listed.key not in cache and listed.key not in broken
                if is_wanted and cache.currsize < _SHARE_WARMED * cache.maxsize:
                    try:
                        await self._open(listed)
                    except LinserveError as error:
                        broken |= {listed.key} if error.code == "damaged_artifact" else set()
            await asyncio.sleep(_SECONDS_BETWEEN_WARMINGS)

    def _live(self) -> list[_Listed]:
        return [model.versions[None] for model in self._models.values() if None in model.versions]

    def _find(self, name: str, version: int | None) -> _Listed | None:
        model = self._models.get(name)
        return model.versions.get(version) if model else None

    async def _find_afresh(self, name: str, version: int | None) -> _Listed:
        """An absence is never taken on trust, so a write that only adds needn't wait."""
        await self.check_reachable()
        if listed := self._find(name, version):
            return listed
        if name not in self._models or not self._models[name].versions:
            store.no_model(name)
        if version is not None:
            store.no_version(name, version)
        raise LinserveError(
            "no_live_version",
            f"No version of {quote(name)} is live yet.",
            remedies=[NAME_VERSION, Remedy(goal="make one live", request="PUT …/live")],
        )

    async def _open(self, listed: _Listed) -> Stored:
        cache = self._loaded[listed.identity.live]
        stored = cache.get(listed.key)
        if stored is None:
            if listed.key not in self._loading:
                self._loading[listed.key] = asyncio.create_task(self._load(listed.key))
            stored = await asyncio.shield(self._loading[listed.key])
        if stored.identity is not listed.identity:
            stored = cache[listed.key] = replace(stored, identity=listed.identity, log=listed.log)
        return stored

    async def _load(self, key: _Key) -> Stored:
        try:
            return await self._database.read(store.open_version, key[0], key[1])
        finally:
            del self._loading[key]

    async def _know_as_of(self, moment: float) -> bool:
        """Waits for a lease begun no earlier, and tells whether the database gave it."""
        while self._leased_at < moment:
            poll = self._ask(moment).task
            await self._news.wait()
            if poll.done() and not poll.cancelled():
                poll.result()
        return self._answered_at >= moment

    def _ask(self, moment: float) -> _Poll:
        """A poll begun no earlier, or if every connection is taken, the latest."""
        polls = self._polls
        if not polls or (polls[-1].began_at < moment and len(polls) < WATCHERS):
            now = time.monotonic()
            polls.append(_Poll(now, asyncio.create_task(self._poll(now))))
            self._patience = max(self._patience, _LEAST_PATIENCE)
            if self._listening is None or self._listening.done():
                self._listening = asyncio.create_task(self._listen())
        return polls[-1]

    async def _poll(self, began_at: float) -> None:
        known = self._models
        try:
            found = await self._database.watch(lambda connection: _update(connection, known))
        except LinserveError:
            # If the database was down, no write got through. But a late failure may be a timeout
            # that ran out while this process stalled.
            if time.monotonic() - began_at < _PATIENCE:
                self._leased_at = max(self._leased_at, began_at)
        else:
            self._answered_at = self._leased_at = began_at
            self._patience = _PATIENCE
            # An earlier poll could now bring only older news.
            while self._polls[0].began_at < began_at:
                self._polls.pop(0).task.cancel()
            if found is not self._models:
                self._models = found
                self._sort_loaded()
        finally:
            self._polls = [poll for poll in self._polls if poll.task is not asyncio.current_task()]
            self._announce()

    async def _listen(self) -> None:
        """Spends patience while a poll goes unanswered, and with none left, renews the lease."""
        while self._polls:
            since = time.monotonic()
            self._ask(since - _PATIENCE / 2)
            await asyncio.sleep(_TICK)
            if self._polls and self._polls[0].began_at <= since:
                # Time spent stalled, or not asking, is given back: the database may have returned.
                now = time.monotonic()
                missed = max(now - self._listened_at - _TICK, 0)
                self._patience = min(max(self._patience - _TICK + missed, 0), _PATIENCE)
                self._listened_at = now
                if not self._patience:
                    self._leased_at = max(self._leased_at, since)
                    self._announce()

    def _announce(self) -> None:
        self._news.set()
        self._news.clear()

    def _sort_loaded(self) -> None:
        """Drops the versions that were deleted, and moves those that went live or ceased to be."""
        for was_live, cache in self._loaded.items():
            for key in list(cache):
                listed = self._find(key[0], key[1])
                if listed is None or listed.key != key:
                    del cache[key]
                elif listed.identity.live != was_live:
                    self._loaded[not was_live][key] = cache.pop(key)


async def outlast_leases() -> None:
    """After a commit, waits until no process can still trust what it read before."""
    await asyncio.sleep(LEASE + _MARGIN)


def _cache(megabytes: float) -> LRUCache[_Key, Stored]:
    room = megabytes * 2**20
    return LRUCache(room, getsizeof=lambda stored: min(stored.size_in_memory, room))


def _update(connection: sa.Connection, known: dict[str, _Model]) -> dict[str, _Model]:
    total = connection.scalar(sa.select(sa.func.sum(models.c.stamp)))
    if (total or 0) == sum(model.stamp for model in known.values()):
        return known
    stamps = connection.execute(sa.select(models.c.name, models.c.stamp, models.c.log)).all()
    changed = {
        name: _Model(stamp, Log.parsed(log))
        for name, stamp, log in stamps
        if name not in known or known[name].stamp != stamp
    }
    names = list(changed)
    for start in range(0, len(names), _NAMES_PER_QUERY):
        some = versions.c.model.in_(names[start : start + _NAMES_PER_QUERY])
        query = store.IDENTITIES.add_columns(versions.c.sha256).where(some)
        for name, number, live, created_at, sha256 in connection.execute(query):
            identity = Identity(model=name, version=number, live=live, created_at=created_at)
            listed = _Listed(identity, (name, number, sha256), changed[name].log)
            changed[name].versions |= dict.fromkeys([number, None] if live else [number], listed)
    return {name: changed.get(name) or known[name] for name, *_ in stamps}
