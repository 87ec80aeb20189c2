"""Queries on which devices are connected and active."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select, update

from headway.store import registry
from headway.store.listing import fetch, paged
from headway.store.ownership import Place, at
from headway.store.tables.cluster import nodes
from headway.store.tables.devices import connections, own_timeouts, sightings, verdicts


def read_watch(connection: Connection, place: Place) -> tuple[Sequence[Any], Sequence[Any]]:
    heard = select(sightings.c.number, sightings.c.via, sightings.c.heard)
    judged = select(verdicts.c.entity, verdicts.c.active, verdicts.c.heard, verdicts.c.outside)
    return (
        fetch(connection, heard.where(at(sightings, place))),
        fetch(connection, judged.where(at(verdicts, place))),
    )


def read_connection(connection: Connection, tenant: int, entity: str) -> Any | None:
    newest = select(connections).filter_by(tenant=tenant, entity=entity, replaced=False)
    return connection.execute(newest).first()


def read_lost_nodes(connection: Connection, seen_before_ms: int) -> set[str]:
    """The nodes that hold connections, and have given no sign of life since a time."""
    holders = set(connection.scalars(select(connections.c.node).distinct()))
    living = select(nodes.c.id).where(nodes.c.seen >= seen_before_ms)
    return holders - set(connection.scalars(living)) if holders else set()


def read_connections_at(connection: Connection, node: str, limit: int) -> Sequence[Any]:
    return fetch(connection, select(connections).filter_by(node=node).limit(limit))


def read_replaced_at(connection: Connection, node: str, limit: int) -> Sequence[Any]:
    return fetch(connection, select(connections).filter_by(node=node, replaced=True).limit(limit))


def read_changed_timeouts(
    connection: Connection, tenant: int, after: tuple[int, str], limit: int
) -> Sequence[Any]:
    rows, columns = select(own_timeouts).filter_by(tenant=tenant), own_timeouts.c
    return fetch(connection, paged(rows, [columns.version, columns.entity], after, limit))


def has_unpublished_timeouts(connection: Connection, tenant: int) -> bool:
    rows = select(own_timeouts).filter_by(tenant=tenant, version=0)
    return connection.execute(rows.limit(1)).first() is not None


def publish_timeouts(connection: Connection, tenant: int, now_ms: int, limit: int) -> None:
    version = registry.next_devices_version(connection, tenant, now_ms)
    # A commit takes its rows in another order, so waiting for one could end in a deadlock.
    unpublished = select(own_timeouts.c.entity).filter_by(tenant=tenant, version=0).limit(limit)
    names = connection.scalars(unpublished.with_for_update(skip_locked=True)).all()
    rows = update(own_timeouts).filter_by(tenant=tenant).where(own_timeouts.c.entity.in_(names))
    connection.execute(rows.values(version=version))
