"""The store on SQLite.

Each call into SQLite releases the GIL, and a thread then waits up to a turn to get it back. So
the commit makes few, wide statements, and the engine's short reads run on the event loop.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, cast

from sqlalchemy import Connection, Engine, QueuePool, StaticPool, create_engine, exc

from headway.model.errors import Conflict, Unavailable
from headway.model.lanes import Lane
from headway.store import statements
from headway.store.batch import Cursor, Row, Write
from headway.store.interface import Fenced, P, Query, Rejected, T
from headway.store.schema import migrate
from headway.store.tables.effects import readings

# Times the widest table's columns, this stays under SQLite's 32,766 parameters.
ROWS_PER_STATEMENT = 1024
# The file has one writer, and this many take it some 30 ms. Larger commits drain faster.
NORMAL_COMMIT_MAX = 500


class _Queries:
    def __init__(
        self, engine: Engine, readers: ThreadPoolExecutor | None, writer: ThreadPoolExecutor | None
    ) -> None:
        self._engine = engine
        self._readers = readers
        self._writer = writer

    async def read(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(self._readers, "BEGIN", lambda c: query(c, *args, **kwargs))

    async def write(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(self._writer, "BEGIN IMMEDIATE", lambda c: query(c, *args, **kwargs))

    async def _run(
        self, threads: ThreadPoolExecutor | None, begin: str, query: Callable[[Connection], T]
    ) -> T:
        transact = partial(self._transact, begin, query)
        if threads is not None:
            return await asyncio.get_running_loop().run_in_executor(threads, transact)
        await asyncio.sleep(0)
        return transact()

    def _transact(self, begin: str, query: Callable[[Connection], T]) -> T:
        try:
            with self._engine.begin() as connection:
                _driver(connection).execute(begin)
                return query(connection)
        except (exc.OperationalError, sqlite3.OperationalError) as error:
            cause: Any = getattr(error, "orig", error)
            if cause.sqlite_errorcode == sqlite3.SQLITE_ERROR:
                raise
            raise Unavailable(f"the database is unavailable: {cause}") from error


class SqliteStore(_Queries):
    """With no path, the store is in memory and uses no threads."""

    def __init__(self, path: Path | None) -> None:
        connect = partial(_connect, path)
        if path is None:
            engine = create_engine("sqlite://", creator=connect, poolclass=StaticPool)
            super().__init__(engine, None, None)
        else:
            engine = create_engine("sqlite://", creator=connect, poolclass=QueuePool, pool_size=6)
            super().__init__(
                engine, ThreadPoolExecutor(4, "store-read"), ThreadPoolExecutor(1, "store-write")
            )
        self.reserved = _Queries(engine, None, self._writer)
        self.normal_commit_max = float("inf") if path is None else NORMAL_COMMIT_MAX

    @classmethod
    async def open(cls, path: Path | None) -> "SqliteStore":
        store = cls(path)
        try:
            await store.write(migrate)
        except BaseException as error:
            await store.close()
            if type(cause := getattr(error, "orig", error)) is sqlite3.DatabaseError:
                raise Conflict(f"{path} is damaged ({cause}); restore a backup") from None
            raise
        return store

    async def commit(self, write: Write, lane: Lane) -> None:
        try:
            await self.write(_commit, write)
        except (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, UnicodeError) as error:
            raise Rejected(str(error)) from error

    async def evict(self, node: str) -> None:
        """One process has the file, and it cannot be frozen in part."""

    async def close(self) -> None:
        for threads in (self._readers, self._writer):
            if threads is not None:
                await asyncio.to_thread(threads.shutdown)
        self._engine.dispose()


def _connect(path: Path | None) -> sqlite3.Connection:
    connection = sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000;"
        "PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864;"
    )
    return connection


def _driver(connection: Connection) -> sqlite3.Connection:
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def _commit(connection: Connection, write: Write) -> None:
    execute = _driver(connection).execute
    fields = ", ".join(f'column{n} AS "{name}"' for n, name in enumerate(Cursor._fields, 1))
    advanced = sum(
        execute(statements.advance_cursors(f"(SELECT {fields} FROM ({rows})) known"), flat).rowcount
        for rows, flat in _values(list(write.cursors))
    )
    if advanced != len(write.cursors):
        raise Fenced
    for table, upserted in ((readings, write.readings), *write.upserts.items()):
        for rows, flat in _values(upserted):
            execute(statements.insert(table, rows), flat)
    for table, keys in write.deletes.items():
        # With a list of keys after IN, SQLite would go through all of the tenant's rows.
        name, key = table.name, statements.names(table.primary_key)
        given = ", ".join(f"column{n}" for n in range(1, len(table.primary_key) + 1))
        for rows, flat in _values(keys):
            found = f"SELECT {name}.rowid FROM ({rows}) CROSS JOIN {name} ON ({key}) = ({given})"
            execute(f"DELETE FROM {name} WHERE rowid IN ({found})", flat)


def _values(rows: list[Row]) -> Iterator[tuple[str, list[Any]]]:
    """VALUES clauses and their parameters, in a few sizes so that statements are reused."""
    start = 0
    while start < len(rows):
        size = min(ROWS_PER_STATEMENT, 1 << (len(rows) - start).bit_length() - 1)
        row = "(" + ",".join("?" * len(rows[0])) + ")"
        yield "VALUES " + ",".join([row] * size), list(chain(*rows[start : start + size]))
        start += size
