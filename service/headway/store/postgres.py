"""The store on PostgreSQL."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, count
from typing import Any

import asyncpg
from sqlalchemy import BigInteger, Column, Connection, Table, exc, func, select, text
from sqlalchemy.dialects import postgresql
from sqlalchemy.ext.asyncio import create_async_engine

from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.store import statements
from headway.store.batch import Cursor, Write
from headway.store.interface import Fenced, Locked, P, Query, Rejected, T
from headway.store.schema import migrate
from headway.store.tables.cluster import cursors
from headway.store.tables.effects import readings

# Above this, COPY repays the round trips that it adds.
COPY_FROM_ROWS = 500
CONNECT_TIMEOUT_S = 5
STATEMENT_TIMEOUT_S = 60
CLAIM_LOCK_TIMEOUT_MS = 500
# A frozen node must not keep a row from the others for long.
IDLE_TRANSACTION_TIMEOUT_MS = 10_000
_MIGRATION_LOCK = 0x68656164776179

Connect = Callable[..., Awaitable[Any]]
_DATA_ERRORS = (
    asyncpg.DataError,
    asyncpg.IntegrityConstraintViolationError,
    asyncpg.ProgramLimitExceededError,
    UnicodeError,
)
_DRIVER_ERRORS = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)


def application_name(node: str) -> str:
    # PostgreSQL keeps 63 bytes, and the end of a node's id is what makes it unique.
    return f"headway {node[-55:]}"


@contextmanager
def _translated_errors() -> Iterator[None]:
    try:
        yield
    except exc.IntegrityError:
        raise
    except (exc.DBAPIError, exc.TimeoutError, OSError, *_DRIVER_ERRORS) as error:
        cause = getattr(error, "orig", None) or error
        state = getattr(cause, "sqlstate", None) or ""
        if state == asyncpg.LockNotAvailableError.sqlstate:
            raise Locked("another transaction holds a row that is needed") from error
        # Bad data and bad SQL do not mend by waiting; a missing privilege (42501) may.
        if state.startswith(("22", "42")) and state != "42501":
            raise
        raise Unavailable(f"the database is unavailable: {cause!r}") from error


class _Pool:
    def __init__(self, connect: Connect, size: int) -> None:
        self.engine = create_async_engine(
            "postgresql+asyncpg://", async_creator=connect, pool_size=size, max_overflow=0
        )
        self._reader = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    async def read(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _translated_errors():
            async with self._reader.connect() as connection:
                return await connection.run_sync(query, *args, **kwargs)

    async def write(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        with _translated_errors():
            async with self.engine.begin() as connection:
                return await connection.run_sync(query, *args, **kwargs)


class PostgresStore(_Pool):
    normal_commit_max = float("inf")

    def __init__(self, url: str, node: str) -> None:
        async def connect(**settings: str) -> Any:
            settings["application_name"] = application_name(node)
            settings["idle_in_transaction_session_timeout"] = str(IDLE_TRANSACTION_TIMEOUT_MS)
            settings["jit"] = "off"
            # A plan made while a table was empty would scan it for each key, all through a flood.
            settings["plan_cache_mode"] = "force_custom_plan"
            return await asyncpg.connect(
                url,
                timeout=CONNECT_TIMEOUT_S,
                command_timeout=STATEMENT_TIMEOUT_S,
                server_settings=settings,
            )

        super().__init__(connect, size=6)
        self.reserved = _Pool(partial(connect, lock_timeout=str(CLAIM_LOCK_TIMEOUT_MS)), size=4)
        self._connect = connect
        self._idle: dict[Lane, list[Any]] = {lane: [] for lane in Lane}

    @classmethod
    async def open(cls, url: str, node: str) -> "PostgresStore":
        store = cls(url, node)
        try:
            await store.write(_migrate_alone)
        except BaseException:
            await store.close()
            raise
        return store

    async def commit(self, write: Write, lane: Lane) -> None:
        with _translated_errors():
            connection = self._idle[lane].pop() if self._idle[lane] else None
            if connection is None or connection.is_closed():
                connection = await self._connect()
            try:
                await _commit(connection, write)
            except asyncpg.DivisionByZeroError:
                raise Fenced from None
            except _DATA_ERRORS as error:
                raise Rejected(str(error)) from error
            except BaseException:
                connection.terminate()
                raise
            finally:
                self._idle[lane].append(connection)

    async def evict(self, node: str) -> None:
        terminate = text(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE application_name = :name AND datname = current_database() "
            "AND xact_start IS NOT NULL AND pid <> pg_backend_pid()"
        )
        await self.reserved.read(
            lambda connection: connection.execute(terminate, {"name": application_name(node)})
        )

    async def close(self) -> None:
        for connection in chain(*self._idle.values()):
            connection.terminate()
        await asyncio.gather(self.engine.dispose(), self.reserved.engine.dispose())


def _migrate_alone(connection: Connection) -> None:
    connection.execute(select(func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
    migrate(connection)


async def _commit(connection: Any, write: Write) -> None:
    copied = len(write.readings) >= COPY_FROM_ROWS
    upserts = dict(write.upserts)
    if write.readings and not copied:
        upserts[readings] = write.readings
    statement = _commit_statement(tuple(upserts), tuple(write.deletes))
    columns: list[Any] = [
        column
        for rows in (list[Any](write.cursors), *upserts.values(), *write.deletes.values())
        for column in zip(*rows, strict=True)
    ]
    if not copied:
        await connection.execute(statement, *columns)
        return
    # COPY goes first because it locks no row: a node frozen in it holds up no successor.
    async with connection.transaction():
        await connection.copy_records_to_table(readings.name, records=write.readings)
        await connection.execute(statement, *columns)


@lru_cache(maxsize=512)
def _commit_statement(upserts: tuple[Table, ...], deletes: tuple[Table, ...]) -> str:
    """The fence, the effects and the offsets in one statement, and so in one round trip."""
    numbers = count(1)
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]

    def unnest(columns: Iterable[Column[Any]]) -> str:
        types = (column.type.compile(dialect).split()[0] for column in columns)
        return "unnest(" + ", ".join(f"${next(numbers)}::{type}[]" for type in types) + ")"

    fields: list[Column[Any]] = [
        cursors.c.get(name, Column(name, BigInteger)) for name in Cursor._fields
    ]
    known = f"{unnest(fields)} AS known ({statements.names(fields)})"
    parts = [
        f"advanced AS ({statements.advance_cursors(known)} RETURNING 1)",
        # Plain SQL has no other way to fail: a missed cursor divides by zero.
        "fence AS (SELECT 1 / (count(*) = cardinality($1))::int = 1 AS held FROM advanced)",
    ]
    held = "(SELECT held FROM fence)"
    for table in upserts:
        source = f"SELECT * FROM {unnest(table.columns)} WHERE {held}"
        parts.append(f"into_{table.name} AS ({statements.insert(table, source)})")
    for table in deletes:
        keys = f"({statements.names(table.primary_key)})"
        doomed = f"{keys} IN (SELECT * FROM {unnest(table.primary_key)})"
        parts.append(f"from_{table.name} AS (DELETE FROM {table.name} WHERE {doomed} AND {held})")
    return f"WITH {', '.join(parts)} SELECT held FROM fence"
