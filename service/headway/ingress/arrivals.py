"""Tells the engines who has been heard, ahead of the backlog that holds what they said.

Only tenants with an offline timeout are reported on.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import count

from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.engine.presence import STALL_MS, timeout_ms_of
from headway.model.errors import HeadwayError
from headway.model.lanes import ARRIVALS, INTERNAL_TYPES, Lane
from headway.model.message import Message
from headway.model.names import entity_key
from headway.model.signals import ArrivalReport, built_in
from headway.transport.interface import partition_of

QUICK_EVERY_S, SLOW_EVERY_S = 0.25, 1.0
QUICK_UP_TO_TIMEOUT_MS = 60_000
# With the longest names, a report stays under the log's largest record.
_DEVICES_PER_REPORT = 800
_FAREWELL_S = 2


class _Reporter:
    def __init__(self, context: Context, tenant: Tenant, now: Callable[[], int]) -> None:
        self.heard: dict[str, int] = {}
        self.every_s = QUICK_EVERY_S
        self.tried = asyncio.Event()
        self._context = context
        self._tenant = tenant
        self._now = now
        self._since = self._watermark = 0
        self._failed = False
        # A node that is only an engine joins in if something reaches it all the same.
        self._speaks = context.settings.has_role("ingress")
        self.task = asyncio.create_task(self._run(), name="arrival reports")

    async def leave(self) -> None:
        self.task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_S):
                await self._report(leaving=True)

    async def _run(self) -> None:
        while True:
            await self._report()
            self.tried.set()
            await asyncio.sleep(self.every_s)

    async def _report(self, leaving: bool = False) -> None:
        self._speaks = self._speaks or bool(self.heard)
        if not self._speaks:
            return
        now_ms, heard, self.heard = self._now(), self.heard, {}
        if self._failed or now_ms - self._watermark > STALL_MS:
            self._since = self._watermark = now_ms
        self._failed = True
        try:
            reports = await self._reports(heard, now_ms, leaving)
            await self._context.append(self._tenant, Lane.HIGH, reports)
            self._failed, self._watermark = False, now_ms
        except HeadwayError:
            pass
        finally:
            if self._failed:
                self.heard = heard | self.heard

    async def _reports(self, heard: dict[str, int], now_ms: int, leaving: bool) -> list[Message]:
        tenant, node, since = self._tenant, self._context.node, self._since
        keys = _keys(tenant.settings.partitions)
        parts: list[dict[str, int]] = [{} for _ in keys]
        reports = []
        for done, (device, time) in enumerate(heard.items(), 1):
            if done % 2000 == 0:
                await asyncio.sleep(0)
            if timeout_ms_of(tenant, device):
                part = parts[number := tenant.partition_of(device)]
                part[device] = time
                if len(part) == _DEVICES_PER_REPORT:
                    incomplete = ArrivalReport(node, since, self._watermark, part)
                    reports.append(built_in(keys[number], ARRIVALS, incomplete, now_ms))
                    parts[number] = {}
        for key, part in zip(keys, parts, strict=True):
            report = ArrivalReport(node, since, now_ms, part, leaving)
            reports.append(built_in(key, ARRIVALS, report, now_ms))
        return reports


class Arrivals:
    def __init__(self, context: Context, now: Callable[[], int]) -> None:
        self._context = context
        self._now = now
        self._reporters: dict[Tenant, _Reporter] = {}

    async def start(self) -> None:
        """Be known to the engines before any device is let in, so that a crash is noticed."""
        self._context.directory.listeners.append(self._follow_timeouts)
        self._follow_timeouts()
        for reporter in list(self._reporters.values()):
            await reporter.tried.wait()

    async def stop(self) -> None:
        self._context.directory.listeners.remove(self._follow_timeouts)
        reporters, self._reporters = self._reporters, {}
        await asyncio.gather(*(reporter.leave() for reporter in reporters.values()))

    def note(self, tenant: Tenant, device: str) -> None:
        if reporter := self._reporters.get(tenant):
            reporter.heard[device] = self._now()

    def note_all(self, tenant: Tenant, devices: Iterable[str]) -> None:
        if reporter := self._reporters.get(tenant):
            reporter.heard |= dict.fromkeys(devices, self._now())

    def note_messages(self, tenant: Tenant, messages: Sequence[Message]) -> None:
        if reporter := self._reporters.get(tenant):
            for message in messages:
                if message.type not in INTERNAL_TYPES:
                    reporter.heard[message.entity] = message.arrival

    def _follow_timeouts(self) -> None:
        before, self._reporters = self._reporters, {}
        for tenant in self._context.directory.by_id.values():
            shared = (profile.offline_timeout_s for profile in tenant.profiles.values())
            if timeouts_ms := [*(s * 1000 for s in shared if s), *tenant.own_timeouts.values()]:
                reporter = before.pop(tenant, None) or _Reporter(self._context, tenant, self._now)
                quick = min(timeouts_ms) <= QUICK_UP_TO_TIMEOUT_MS
                reporter.every_s = QUICK_EVERY_S if quick else SLOW_EVERY_S
                self._reporters[tenant] = reporter
        for reporter in before.values():
            reporter.task.cancel()
            reporter.tried.set()


@cache
def _keys(partitions: int) -> list[str]:
    """For each partition, an entity that is no device and whose messages land there."""
    keys: dict[int, str] = {}
    names = (entity_key("presence", str(number)) for number in count())
    while len(keys) < partitions:
        key = next(names)
        keys.setdefault(partition_of(key.encode(), partitions), key)
    return [keys[number] for number in range(partitions)]
