"""Queries on alarms."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, func, or_, select, union_all

from headway.model.errors import NotFound
from headway.model.lanes import Lane
from headway.store.batch import Progress
from headway.store.listing import fetch, matching, paged
from headway.store.tables.cluster import cursors
from headway.store.tables.devices import alarm_events
from headway.store.tables.effects import alarms
from headway.store.tables.entities import propagated_alarms


def read_alarms(
    connection: Connection,
    tenant: int,
    equal: Mapping[str, Any],
    times: tuple[int | None, int | None],
    before: tuple[int, str] | None,
    limit: int,
) -> Sequence[Any]:
    """Newest first. An entity's alarms include those that were propagated to it."""
    equal, entity = dict(equal), equal.get("entity")
    given = select(propagated_alarms.c.alarm).filter_by(tenant=tenant, entity=entity)
    rows = select(alarms)
    if entity is not None and connection.scalar(given.limit(1)) is not None:
        own = select(alarms.c.id).filter_by(tenant=tenant, entity=equal.pop("entity"))
        rows = rows.where(alarms.c.id.in_(union_all(own.correlate(None), given)))
    elif entity is not None and connection.dialect.name == "sqlite":
        # It has no statistics to tell that this is the narrowest index.
        rows = rows.where(func.unlikely(alarms.c.entity == equal.pop("entity")))
    rows = rows.where(matching(alarms.c.start_ts, tenant, equal, times))
    order = [alarms.c.start_ts, alarms.c.id]
    return fetch(connection, paged(rows, order, before, limit, descending=True))


def read_alarm(connection: Connection, tenant: int, id: str) -> Any:
    row = connection.execute(select(alarms).filter_by(tenant=tenant, id=id)).first()
    if row is None:
        raise NotFound(f"there is no alarm {id!r}")
    return row


def read_history(
    connection: Connection, tenant: int, id: str, after: tuple[int] | None, limit: int
) -> Sequence[Any]:
    rows = select(alarm_events).filter_by(tenant=tenant, alarm=id)
    return fetch(connection, paged(rows, [alarm_events.c.sequence], after, limit))


def read_event_ends(connection: Connection, tenant: int) -> list[int]:
    """By partition and then lane, a sequence above each committed event and below all others."""
    rows = select(cursors.c.progress).filter_by(tenant=tenant)
    texts = connection.scalars(rows.order_by(cursors.c.partition, cursors.c.lane))
    return [msgspec.json.decode(text, type=Progress).sequence - 1 for text in texts]


def read_events(connection: Connection, tenant: int, after: list[int], limit: int) -> Sequence[Any]:
    """Commits of different lanes and partitions pass each other, so each has its own place.

    One statement reads them all, and so never shows a change without those that it rests on.
    """
    events = alarm_events.c
    unseen = (
        (events.tenant == tenant)
        & (events.partition == index // len(Lane))
        & (events.lane == index % len(Lane))
        & (events.sequence > sequence)
        for index, sequence in enumerate(after)
    )
    rows = select(alarm_events).where(or_(*unseen))
    return fetch(connection, rows.order_by(events.partition, events.sequence).limit(limit))
