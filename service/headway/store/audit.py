"""Queries on the audit log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, delete, insert, select

from headway.store.listing import fetch, paged
from headway.store.tables.audit import audit_log


class Change(NamedTuple):
    time: int
    actor: str
    action: str
    target: str
    detail: str


def record(connection: Connection, tenant: int, change: Change) -> None:
    connection.execute(insert(audit_log).values(tenant=tenant, **change._asdict()))


def prune(connection: Connection, before_ms: int, limit: int) -> int:
    """Ids follow time, so only the first rows need a look, however many there are."""
    first = select(audit_log.c.id).order_by(audit_log.c.id).limit(limit).correlate(None)
    old = delete(audit_log).where(audit_log.c.id.in_(first), audit_log.c.time < before_ms)
    return connection.execute(old).rowcount


def read_changes(
    connection: Connection, tenant: int, before: tuple[int] | None, limit: int
) -> Sequence[Row[Any]]:
    rows = select(audit_log).where(audit_log.c.tenant == tenant)
    return fetch(connection, paged(rows, [audit_log.c.id], before, limit, descending=True))
