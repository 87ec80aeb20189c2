"""Writes the events that no sender waits for, in batches, and tries again after an outage."""

import asyncio
import logging
from collections import deque
from contextlib import suppress
from itertools import chain
from typing import Any

from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.model.errors import HeadwayError, Unavailable
from headway.model.lanes import Lane
from headway.model.signals import Notice, built_in, pack_notices

LINGER_S = 0.02
RETRY_S = 0.5
EVENTS_MAX = 200_000
# Sealing this many takes about two milliseconds.
_EVENTS_PER_SLICE = 64
_SLICES_IN_FLIGHT = 32

Event = tuple[str, str, Any, int]
"""The device, the kind, the body and the time."""

log = logging.getLogger(__name__)


class Courier:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._events: dict[Tenant, deque[Event]] = {}
        self._notices: list[Notice] = []
        self._tasks: dict[Tenant | None, asyncio.Task[None]] = {}

    def post(self, tenant: Tenant, device: str, type: str, body: Any, now_ms: int) -> None:
        """An event may be written twice. In a long outage, the oldest are given up."""
        if tenant not in self._events:
            self._events[tenant] = deque(maxlen=EVENTS_MAX)
            self._tasks[tenant] = asyncio.create_task(self._write(tenant), name="device events")
        self._events[tenant].append((device, type, body, now_ms))

    def announce(self, notice: Notice) -> None:
        if None not in self._tasks:
            self._tasks[None] = asyncio.create_task(self._announce(), name="device notices")
        self._notices.append(notice)

    async def close(self, wait_s: float) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=wait_s)
        for task in self._tasks.values():
            task.cancel()

    async def _announce(self) -> None:
        await asyncio.sleep(LINGER_S)
        while self._notices:
            notices, self._notices = self._notices, []
            with suppress(Unavailable):
                for packed in pack_notices(notices):
                    await self._context.transport.announce(packed)
        del self._tasks[None]

    async def _write(self, tenant: Tenant) -> None:
        events = self._events[tenant]
        await asyncio.sleep(LINGER_S)
        while events and self._context.directory.by_id.get(tenant.id) is tenant:
            taken: list[Event] = []
            try:
                async with asyncio.TaskGroup() as group:
                    while events and len(taken) < _SLICES_IN_FLIGHT * _EVENTS_PER_SLICE:
                        part = [
                            events.popleft() for _ in range(min(len(events), _EVENTS_PER_SLICE))
                        ]
                        taken += part
                        messages = [built_in(*event) for event in part]
                        group.create_task(self._context.append(tenant, Lane.HIGH, messages))
                        await asyncio.sleep(0)
            except* HeadwayError as errors:
                log.warning("%s: device events must wait: %s", tenant.name, errors.exceptions[0])
                events = self._events[tenant] = deque(chain(taken, events), EVENTS_MAX)
                await asyncio.sleep(RETRY_S)
        del self._events[tenant], self._tasks[tenant]
