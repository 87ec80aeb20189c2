"""Ends the connections that their nodes have not ended, and deletes old commands and audits."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from headway.engine.context import Context
from headway.ingress.sessions import Sessions
from headway.model.errors import Unavailable
from headway.model.signals import Connection
from headway.store import audit, downlink, presence

EVERY_S = 10
NODE_SILENCE_MS = 15_000
COMMANDS_KEPT_MS = 30 * 86_400_000
_CONNECTIONS_PER_ROUND = 5000
_ROWS_PER_WRITE = 500
_WRITES_PER_ROUND = 50


async def sweep(context: Context, sessions: Sessions) -> None:
    """Every node does this; an engine ignores a second end to the same connection."""
    store, suspects = context.store, set[str]()

    def end(rows: Iterable[Any]) -> None:
        for row in rows:
            if tenant := context.directory.by_id.get(row.tenant):
                sessions.end(tenant, row.entity, Connection(row.opened, row.node, row.serial))

    while True:
        await asyncio.sleep(EVERY_S)
        now_ms, before, suspects = context.clock.now_ms(), suspects, set()
        with suppress(Unavailable):
            # The notice of a takeover may have been lost.
            end(await store.read(presence.read_replaced_at, context.node, _CONNECTIONS_PER_ROUND))
            # After an outage of the store every node looks dead, but only once.
            suspects = await store.read(presence.read_lost_nodes, now_ms - NODE_SILENCE_MS)
            for node in (suspects & before) - {context.node}:
                end(await store.read(presence.read_connections_at, node, _CONNECTIONS_PER_ROUND))
            await _prune(context, downlink.prune_commands, now_ms - COMMANDS_KEPT_MS)
            audited_ms = round(context.settings.audit_retention_s * 1000)
            await _prune(context, audit.prune, now_ms - audited_ms)


async def _prune(context: Context, query: Callable[..., int], before_ms: int) -> None:
    for _ in range(_WRITES_PER_ROUND):
        count = await context.store.write(query, before_ms, _ROWS_PER_WRITE)
        if count < _ROWS_PER_WRITE:
            return
