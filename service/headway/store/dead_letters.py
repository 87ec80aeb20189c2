"""Queries on dead letters."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, delete, func, select

from headway.model.errors import NotFound
from headway.store.interface import Queries
from headway.store.listing import fetch, matching, paged
from headway.store.tables.effects import dead_letters

LETTERS_PER_PURGE = 2000

_ORDER = [dead_letters.c.time, dead_letters.c.id]


class Selection(NamedTuple):
    tenant: int
    equal: Mapping[str, Any]
    times: tuple[int | None, int | None] = (None, None)

    def condition(self) -> ColumnElement[bool]:
        return matching(dead_letters.c.time, *self)


def read_letters(
    connection: Connection,
    selection: Selection,
    after: tuple[int, str] | None,
    limit: int,
    descending: bool,
    record_bytes_max: int,
) -> Sequence[Any]:
    """Rows without `at_node`, and with None for an `arrived` that is larger than asked."""
    arrived = dead_letters.c.arrived
    small = case((func.length(arrived) <= record_bytes_max, arrived)).label(arrived.name)
    plain = (column for column in dead_letters.c if column.name not in ("arrived", "at_node"))
    rows = select(*plain, small).where(selection.condition())
    return fetch(connection, paged(rows, _ORDER, after, limit, descending))


def read_letter(connection: Connection, tenant: int, id: str) -> Any:
    row = connection.execute(select(dead_letters).filter_by(tenant=tenant, id=id)).first()
    if row is None:
        raise NotFound(f"there is no dead letter {id!r}")
    return row


async def purge(store: Queries, selection: Selection) -> int:
    """Oldest first, and in steps that each go on where the last one ended."""
    purged, end = 0, selection.times[1]
    while (last := await store.read(_end_of_step, selection)) is not None:
        purged += await store.write(
            _delete, selection._replace(times=(selection.times[0], last + 1))
        )
        selection = selection._replace(times=(last + 1, end))
    return purged


def _end_of_step(connection: Connection, selection: Selection) -> int | None:
    times = select(dead_letters.c.time).where(selection.condition())
    oldest = times.order_by(dead_letters.c.time).limit(LETTERS_PER_PURGE).subquery()
    last: int | None = connection.scalar(select(func.max(oldest.c.time)))
    return last


def _delete(connection: Connection, selection: Selection) -> int:
    return connection.execute(delete(dead_letters).where(selection.condition())).rowcount
