"""The engine's reads of its own tables."""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, func, select, text

from headway.model.lanes import Lane
from headway.store.listing import delete_first
from headway.store.ownership import Place, at
from headway.store.tables.effects import dead_letters, journal, message_ids, state, timers

_SLOTS = select(state.c.entity, state.c.slot, state.c.value).where(
    state.c.tenant == bindparam("tenant"), state.c.partition == bindparam("partition")
)
_SLOTS_OF = _SLOTS.where(state.c.entity.in_(bindparam("entities", expanding=True)))
# One step into the index for each pair. Left to plan a join, either store may go through all of
# the tenant's rows.
_MESSAGE_IDS = {
    "postgresql": text(
        "SELECT found.* FROM jsonb_array_elements(CAST(:keys AS jsonb)) pair, LATERAL ("
        "SELECT * FROM message_ids "
        "WHERE tenant = :tenant AND entity = pair ->> 0 AND id = pair ->> 1 LIMIT 1) found"
    ),
    "sqlite": text(
        "SELECT found.* FROM json_each(:keys) pair CROSS JOIN message_ids found "
        "ON tenant = :tenant AND entity = json_extract(pair.value, '$[0]') "
        "AND found.id = json_extract(pair.value, '$[1]')"
    ),
}


def read_some_state(connection: Connection, place: Place, limit: int) -> Sequence[Any]:
    return connection.execute(
        _SLOTS.limit(limit), {"tenant": place[0], "partition": place[1]}
    ).all()


def read_state(connection: Connection, place: Place, entities: list[str]) -> Sequence[Any]:
    wanted = {"tenant": place[0], "partition": place[1], "entities": entities}
    return connection.execute(_SLOTS_OF, wanted).all()


def read_journal(connection: Connection, place: Place) -> Sequence[Any]:
    return connection.execute(select(journal).where(at(journal, place))).all()


def read_message_ids(
    connection: Connection, tenant: int, keys: list[tuple[str, str]]
) -> Sequence[Any]:
    wanted = {"tenant": tenant, "keys": msgspec.json.encode(keys).decode()}
    return connection.execute(_MESSAGE_IDS[connection.dialect.name], wanted).all()


def read_due_timers(
    connection: Connection, place: Place, lane: Lane, now_ms: int, limit: int
) -> tuple[Sequence[Any], int | None]:
    """The timers due by now, in order, and when the first of the later ones is due."""
    ours = at(timers, place) & (timers.c.lane == int(lane))
    due = select(timers).where(ours, timers.c.due <= now_ms)
    rows = connection.execute(due.order_by(timers.c.due, timers.c.sequence).limit(limit)).all()
    following = connection.scalar(select(func.min(timers.c.due)).where(ours, timers.c.due > now_ms))
    return rows, following


def read_dead_letter(connection: Connection, tenant: int, id: str) -> Any | None:
    wanted = select(dead_letters).where(dead_letters.c.tenant == tenant, dead_letters.c.id == id)
    return connection.execute(wanted).first()


def prune(
    connection: Connection, table: Table, column: str, tenant: int, before_ms: int, limit: int
) -> int:
    """Delete some of a tenant's rows whose `column` is older than a time."""
    old = (table.c.tenant == tenant, table.c[column] < before_ms)
    return delete_first(connection, old, [table.c[column]], limit)


def has_old_ids(connection: Connection, tenant: int, before_ms: int) -> bool:
    old = (message_ids.c.tenant == tenant) & (message_ids.c.keep_from < before_ms)
    return connection.scalar(select(message_ids.c.id).where(old).limit(1)) is not None
