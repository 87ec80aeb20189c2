"""Queries behind the routes for tenants, keys and revisions."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, func, select, update

from headway.model.errors import Conflict, NotFound
from headway.store import registry
from headway.store.interface import insert_into, row_address
from headway.store.listing import fetch, paged
from headway.store.tables import metadata
from headway.store.tables.cluster import cursors, partitions
from headway.store.tables.registry import api_keys, revisions, tenants

KEYS_MAX = 1000

# Without its cursors no engine can commit for a tenant, so they go before what commits write.
TENANT_TABLES = sorted(
    (table for table in metadata.sorted_tables if "tenant" in table.c),
    key=lambda table: (table is not partitions, table is not cursors),
)


class Stale(Exception):
    """The tenant has changed since it was read. Nothing was written."""


def change_tenant(
    connection: Connection, tenant: int, version: int, now_ms: int, **changes: Any
) -> None:
    """Change a tenant that is still at `version`."""
    unchanged = select(tenants.c.id).where(tenants.c.id == tenant, tenants.c.version == version)
    if connection.scalar(unchanged.with_for_update()) is None:
        raise Stale
    registry.touch_tenant(connection, tenant, now_ms, **changes)


def read_tenant_named(connection: Connection, name: str) -> Row[Any] | None:
    return connection.execute(select(tenants).where(tenants.c.name == name)).first()


def read_tenants(
    connection: Connection, after: tuple[str] | None, limit: int
) -> Sequence[Row[Any]]:
    return fetch(connection, paged(select(tenants), [tenants.c.name], after, limit))


def delete_some_rows(connection: Connection, table: Table, tenant: int, limit: int) -> int:
    address = row_address(connection)
    some = select(address).select_from(table).where(table.c.tenant == tenant).limit(limit)
    return connection.execute(delete(table).where(address.in_(some.correlate(None)))).rowcount


def remove_tenant(connection: Connection, tenant: int) -> None:
    """Remove the tenant's row, and whatever was written while its tables were being emptied."""
    connection.execute(delete(tenants).where(tenants.c.id == tenant))
    for table in TENANT_TABLES:
        connection.execute(delete(table).where(table.c.tenant == tenant))


def read_keys(
    connection: Connection, tenant: int, after: tuple[str] | None, limit: int
) -> Sequence[Row[Any]]:
    rows = select(api_keys).where(api_keys.c.tenant == tenant)
    return fetch(connection, paged(rows, [api_keys.c.name], after, limit))


def add_key(
    connection: Connection, tenant: int, name: str, hash: bytes, read_only: bool, now_ms: int
) -> Row[Any]:
    registry.touch_tenant(connection, tenant, now_ms)
    if (
        connection.scalar(select(func.count()).where(api_keys.c.tenant == tenant)) or 0
    ) >= KEYS_MAX:
        raise Conflict(f"a tenant has at most {KEYS_MAX} keys")
    creation = insert_into(connection, api_keys).values(
        tenant=tenant, name=name, hash=hash, read_only=read_only, created=now_ms
    )
    row = connection.execute(creation.on_conflict_do_nothing().returning(api_keys)).first()
    if row is None:
        raise Conflict(f"there is already a key {name!r}; rotate or revoke it")
    return row


def replace_key(
    connection: Connection, tenant: int, name: str, hash: bytes | None, now_ms: int
) -> Row[Any]:
    """Give a key a new hash, or with None remove it."""
    registry.touch_tenant(connection, tenant, now_ms)
    change = update(api_keys).values(hash=hash, created=now_ms) if hash else delete(api_keys)
    named = change.where(api_keys.c.tenant == tenant, api_keys.c.name == name)
    row = connection.execute(named.returning(api_keys)).first()
    if row is None:
        raise NotFound(f"there is no key {name!r}")
    return row


def push_revision(
    connection: Connection,
    tenant: int,
    version: int,
    revision: int,
    chains: Mapping[str, str],
    note: str,
    now_ms: int,
) -> None:
    change_tenant(connection, tenant, version, now_ms, revision=revision)
    registry.add_revision(connection, tenant, revision, chains, note, now_ms)


def read_revisions(
    connection: Connection, tenant: int, before: tuple[int] | None, limit: int
) -> Sequence[Row[Any]]:
    columns = (revisions.c.revision, revisions.c.note, revisions.c.created)
    rows = select(*columns).where(revisions.c.tenant == tenant)
    return fetch(connection, paged(rows, [revisions.c.revision], before, limit, descending=True))
