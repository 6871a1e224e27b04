"""The table of logged blocks. It takes none of the registry's locks, connections or threads.

With SQLite, whose lock covers a whole file, it has a file of its own. A quiet model's blocks hold a
row or two, so a small block stays *open*, to be merged with later ones. A closed one only gains
outcomes, or goes.
"""

import math
import secrets
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import orjson
import sqlalchemy as sa

from linserve.prediction_log.blocks import Block, in_runs, outcome_columns
from linserve.registry import dialects
from linserve.registry.database import Outage, disk_full, unavailable
from linserve.registry.entries import Log
from linserve.schema.dates import SECONDS_IN_DAY
from linserve.settings import Settings

_ROWS_TO_CLOSE, _BYTES_TO_CLOSE = 1_000, 2**18
_FEWEST_TO_MERGE, _MOST_TO_MERGE = 8, 500
# A block goes only when its last row has expired, so it may span this share of the log's days.
_LONGEST_SPAN = 1 / 24
_BLOCKS_DELETED_AT_ONCE = 20

BLOCKS = sa.Table(
    "log_blocks",
    sa.MetaData(),
    sa.Column("key", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("log", sa.BigInteger, nullable=False),
    sa.Column("is_open", sa.Boolean, nullable=False),
    sa.Column("first_at", sa.Double, nullable=False),
    sa.Column("last_at", sa.Double, nullable=False),
    sa.Column("labelled_at", sa.Double, nullable=False),
    *(
        sa.Column(name, sa.Integer, nullable=False)
        for name in ("n_rows", "n_outcomes", "n_dropped", "size")
    ),
    sa.Column("answerer", sa.Text, nullable=False),
    sa.Column("outcomes", sa.LargeBinary),
    # The largest last, so that SQLite reads the others without paging through it.
    *(
        sa.Column(name, sa.LargeBinary, nullable=False)
        for name in ("times", "ids", "predicted", "probabilities", "inputs")
    ),
    sa.Index("log_blocks_by_time", "log", "last_at"),
)
_BUT_INPUTS = [column for column in BLOCKS.c if column.name != "inputs"]


class Merged(Exception):
    """A block was merged into another after it had been read."""


@dataclass(frozen=True)
class Span:
    """The rows of one log that were predicted from `since`, and before `until`."""

    log: Log
    since: float = -math.inf
    until: float = math.inf

    @property
    def start(self) -> float:
        """Expired rows are never read, though their block may outlast them a little."""
        return max(self.since, time.time() - self.log.days * SECONDS_IN_DAY)

    @property
    def has_block(self) -> sa.ColumnElement[bool]:
        overlaps = (BLOCKS.c.last_at >= self.start) & (BLOCKS.c.first_at < self.until)
        return (BLOCKS.c.log == self.log.id) & overlaps

    def of(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Those of the blocks' rows that lie within it."""
        start = self.start
        for block in blocks:
            kept = np.flatnonzero((block.times >= start) & (block.times < self.until))
            if len(kept):
                yield block if len(kept) == len(block) else block.take(kept)


@dataclass(frozen=True)
class Totals:
    """Of the blocks that overlap a span, and so a little more than it holds."""

    n_rows: int
    n_outcomes: int
    n_dropped: int
    size: int
    first_at: float
    labelled_at: float


def new_row(log: int, block: Block, n_dropped: int = 0) -> dict[str, Any]:
    """The block as `LogStore.append` takes it, after so many rows that could not be kept."""
    row = block.to_row()
    is_open = len(block) < _ROWS_TO_CLOSE and row["size"] < _BYTES_TO_CLOSE
    own = {"key": secrets.randbits(63), "log": log, "is_open": is_open}
    return row | own | {"n_dropped": n_dropped, "labelled_at": 0}


class LogStore:
    """All models' logs. Its methods block, and any thread or process may call them."""

    def __init__(self, settings: Settings) -> None:
        self._path = None if settings.database_url else settings.data_dir / "log.db"
        if self._path:
            self._engine = dialects.sqlite_engine(self._path, 1, is_remade=True)
            sa.event.listen(self._engine, "connect", _erase_thoroughly)
        else:
            self._engine = dialects.postgres_engine(settings.database_url or "", 1)
        self._has_table, self._outage = False, Outage("The prediction log's database failed.")

    def append(self, row: Mapping[str, Any]) -> None:
        """It is safe to try again, if a connection broke just as the row was saved."""
        with self._connected() as connection:
            if not connection.scalar(sa.select(sa.exists().where(BLOCKS.c.key == row["key"]))):
                connection.execute(sa.insert(BLOCKS), row)

    def totals(self, span: Span) -> Totals:
        sums = [sa.func.sum(BLOCKS.c[own]) for own in ("n_rows", "n_outcomes", "n_dropped", "size")]
        query = sa.select(*sums, sa.func.min(BLOCKS.c.first_at), sa.func.max(BLOCKS.c.labelled_at))
        with self._connected() as connection:
            found = connection.execute(query.where(span.has_block)).one()
        return Totals(*(own or 0 for own in found))

    def latest(self, log: Log, count: int, *, with_outcomes: bool) -> Span:
        """The span of about this many of the latest rows, or of those that have an outcome."""
        counted = BLOCKS.c.n_outcomes if with_outcomes else BLOCKS.c.n_rows
        query = sa.select(BLOCKS.c.first_at, counted).where(Span(log).has_block, counted > 0)
        with self._connected() as connection:
            blocks = connection.execute(query.order_by(BLOCKS.c.last_at.desc()).limit(count)).all()
        for first_at, n_rows in blocks:
            if (count := count - n_rows) <= 0:
                return Span(log, first_at)
        return Span(log)

    def rows(
        self,
        span: Span,
        columns: Sequence[sa.Column[Any]],
        *,
        only_labelled: bool = False,
        is_reversed: bool = False,
    ) -> Iterator[Mapping[str, Any]]:
        """These columns of each block that overlaps the span, by the time of its last row.

        Open blocks come with the list itself, so that a merge can't make one vanish or repeat. The
        rest are read singly, so that a slow reader holds neither memory nor a lock.
        """
        if_open = [sa.case((BLOCKS.c.is_open, own)).label(own.name) for own in columns]
        query = sa.select(BLOCKS.c.key.label("own_key"), BLOCKS.c.is_open.label("came"), *if_open)
        query = query.where(span.has_block, BLOCKS.c.n_outcomes >= int(only_labelled))
        with self._connected() as connection:
            listed = connection.execute(query.order_by(BLOCKS.c.last_at)).mappings().all()
        for row in reversed(listed) if is_reversed else listed:
            if not row["came"]:
                with self._connected() as connection:
                    whole = sa.select(*columns).where(BLOCKS.c.key == row["own_key"])
                    row = connection.execute(whole).mappings().one_or_none()  # type: ignore[assignment]
            if row:
                yield row  # type: ignore[misc]

    def blocks(
        self, span: Span, *, with_inputs: bool, only_labelled: bool = False
    ) -> Iterator[Block]:
        """The span's rows, in blocks, roughly the oldest first."""
        rows = self.rows(
            span, list(BLOCKS.c) if with_inputs else _BUT_INPUTS, only_labelled=only_labelled
        )
        return in_runs(span.of(map(Block.from_row, rows)))

    def label(self, outcomes: Iterable[tuple[int, Iterable[tuple[int, str]]]]) -> None:
        """Gives rows of blocks their outcomes, all or none, by a block's key and a row's index."""
        with self._connected(is_locked=True) as connection:
            for key, labels in outcomes:
                own = BLOCKS.c.key == key
                query = sa.select(BLOCKS.c.n_rows, BLOCKS.c.outcomes).where(own)
                if (found := connection.execute(query).one_or_none()) is None:
                    raise Merged
                known = orjson.loads(found.outcomes) if found.outcomes else [None] * found.n_rows
                for row, label in labels:
                    known[row] = label
                if (changes := outcome_columns(known))["outcomes"] != found.outcomes:
                    update = sa.update(BLOCKS).where(own).values(labelled_at=time.time(), **changes)
                    connection.execute(update)

    def log_ids(self) -> set[int]:
        """Of the logs that have rows. It makes no table where no log was ever on."""
        if self._path and not self._path.exists():
            return set()
        with self._connected(makes_table=False) as connection:
            if not (self._has_table or sa.inspect(connection).has_table(BLOCKS.name)):
                return set()
            return set(connection.scalars(sa.select(BLOCKS.c.log).distinct()))

    def erase(self, log_id: int, before: float = math.inf) -> None:
        """A few blocks at a time, so that writers get their turn."""
        old = sa.select(BLOCKS.c.key).where(BLOCKS.c.log == log_id, BLOCKS.c.last_at < before)
        while True:
            with self._connected() as connection:
                if not (keys := connection.scalars(old.limit(_BLOCKS_DELETED_AT_ONCE)).all()):
                    return
                connection.execute(sa.delete(BLOCKS).where(BLOCKS.c.key.in_(keys)))

    def tidy(self, log: Log) -> None:
        """Deletes what has expired, and merges the open blocks."""
        start, longest = Span(log).start, _LONGEST_SPAN * log.days * SECONDS_IN_DAY
        self.erase(log.id, start)
        # One that was closed when the log kept more days can hold rows that expired long ago.
        is_overdue = (BLOCKS.c.log == log.id) & (BLOCKS.c.first_at < start - longest)
        with self._connected() as connection:
            if connection.scalar(sa.select(sa.exists().where(is_overdue))):
                connection.execute(sa.update(BLOCKS).where(is_overdue).values(is_open=True))
        while self._merge(Span(log), time.time() - longest) == _MOST_TO_MERGE:
            pass

    def close(self) -> None:
        self._engine.dispose()

    def _merge(self, span: Span, oldest_open: float) -> int:
        """Gives how many blocks it took."""
        is_open = (BLOCKS.c.log == span.log.id) & BLOCKS.c.is_open
        with self._connected() as connection:
            query = sa.select(sa.func.count(), sa.func.min(BLOCKS.c.first_at)).where(is_open)
            count, first_at = connection.execute(query).one()
        if not count or (count < _FEWEST_TO_MERGE and first_at > oldest_open):
            return 0
        with self._connected(is_locked=True) as connection:
            oldest = sa.select(BLOCKS).where(is_open).order_by(BLOCKS.c.last_at)
            rows = connection.execute(oldest.limit(_MOST_TO_MERGE)).mappings().all()
            n_dropped = sum(row["n_dropped"] for row in rows)
            labelled_at = max((row["labelled_at"] for row in rows), default=0)
            for block in in_runs(span.of(map(Block.from_row, rows))):
                merged, n_dropped = new_row(span.log.id, block, n_dropped), 0
                merged["is_open"] &= merged["first_at"] > oldest_open and len(rows) < _MOST_TO_MERGE
                connection.execute(sa.insert(BLOCKS), merged | {"labelled_at": labelled_at})
            connection.execute(sa.delete(BLOCKS).where(BLOCKS.c.key.in_([r["key"] for r in rows])))
        return len(rows)

    @contextmanager
    def _connected(
        self, *, is_locked: bool = False, makes_table: bool = True
    ) -> Iterator[sa.Connection]:
        """Whatever rewrites a block does so in one transaction, which holds the logs' lock."""
        try:
            with self._engine.connect() as connection:
                if makes_table and not self._has_table:
                    _make_table(connection)
                    self._has_table = True
                if is_locked:
                    dialects.lock_for_writing(connection, dialects.LOG_LOCK)
                else:
                    dialects.commit_each_statement(connection)
                yield connection
                connection.commit()
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            self._has_table = False
            self._outage.report(error)
            is_full = dialects.is_disk_full(getattr(error, "orig", None))
            raise disk_full() if is_full else unavailable(is_write=is_locked) from None
        self._outage.end()


@cache
def log_store(settings: Settings) -> LogStore:
    """This process's."""
    return LogStore(settings)


def _make_table(connection: sa.Connection) -> None:
    if not sa.inspect(connection).has_table(BLOCKS.name):
        dialects.lock_for_writing(connection, dialects.LOG_LOCK)
        BLOCKS.create(connection, checkfirst=True)
    connection.commit()


def _erase_thoroughly(connection: Any, _: object) -> None:
    """Deleted rows are overwritten, and the file shrinks."""
    connection.execute("PRAGMA secure_delete = ON")
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA page_size = 16384")
        connection.execute("PRAGMA auto_vacuum = FULL")
