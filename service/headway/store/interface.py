"""What the rest of Headway asks of a store.

A query is a plain function of a SQLAlchemy connection, written once for both stores.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from sqlalchemy import Connection, Table, literal_column
from sqlalchemy.dialects import postgresql, sqlite

from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.store.batch import Write

P = ParamSpec("P")
T = TypeVar("T")
Query = Callable[Concatenate[Connection, P], T]


class Fenced(Exception):
    """A cursor's epoch or version is not the writer's. Nothing was written."""


class Rejected(Exception):
    """The store refuses some of the data. Nothing was written."""


class Locked(Unavailable):
    """Another transaction kept a row for too long."""


class Queries(Protocol):
    """Both raise `Unavailable` when the store does not answer."""

    async def read(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...

    async def write(self, query: Query[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run the query in one transaction."""


class Store(Queries, Protocol):
    normal_commit_max: float
    """In messages. It is finite where a high commit must wait for the normal one under way."""

    @property
    def reserved(self) -> Queries:
        """For the engine's short queries, which must not wait behind users' long ones."""

    async def commit(self, write: Write, lane: Lane) -> None:
        """Write all or nothing, on a connection that only this lane uses.

        Raises `Fenced`, `Rejected`, or `Unavailable`, which leaves the outcome unknown.
        """

    async def evict(self, node: str) -> None:
        """End the transactions of a node that no longer owns what it has locked."""

    async def close(self) -> None: ...


def insert_into(connection: Connection, table: Table) -> Any:
    """An insert that offers `on_conflict_do_update` and `on_conflict_do_nothing`."""
    return (postgresql if connection.dialect.name == "postgresql" else sqlite).insert(table)


def row_address(connection: Connection) -> Any:
    """Names a row of any table, also of one that has no key."""
    return literal_column("ctid" if connection.dialect.name == "postgresql" else "rowid")
