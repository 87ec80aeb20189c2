"""A partition's outbox: nodes write rows in their turn, and delivery starts after the commit."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import msgspec

from headway.engine.delivery.backlog import Answers, Backlog
from headway.engine.delivery.feed import FEED, packed_events
from headway.engine.delivery.hops import HOP_BYTES_MAX, HOPS, Hops
from headway.engine.delivery.relay import Relay, full_reason, share_of_outbox
from headway.engine.delivery.tracing import in_trace_of
from headway.engine.job import KindHandler, Service
from headway.model.errors import Unavailable
from headway.model.lanes import HOP, Lane
from headway.model.message import Message
from headway.rules.calls import Outbox, Request
from headway.rules.node import NodeFailure, Site
from headway.rules.run import Run
from headway.store.batch import Batch
from headway.store.outbox import Entry, read_claimed
from headway.store.state import prune
from headway.store.tables.outbox import outbox, outbox_troubles, shadow_calls

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

QUEUES_MAX = 200
IDLE_S = 60
TICKS_PER_PRUNE = 60
SHADOW_RETENTION_MS = 7 * 86_400_000
SHADOW_ROWS_PER_PRUNE = 2000
DEGRADED, OPEN = "degraded", "open"

_OPENING = "reading the outbox"
_EMPTY = (0, -1)
_encode = msgspec.msgpack.Encoder().encode


class PartitionOutbox(Service, Outbox):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._hub = tenure.actor.plant.hub
        self._counts = self._hub.counts[tenure.tenant.name]
        self._hops = Hops(tenure)
        self._backlogs: dict[tuple[str, Lane], Backlog] = {}
        self._relays: dict[tuple[str, Lane], Relay] = {}
        self._answers = {lane: Answers(self._pump_all) for lane in Lane}
        self._troubles: dict[str, tuple[str, int, str]] = {}
        self._unwritten_troubles: set[str] = set()
        tenure.run.helpers[Outbox] = self
        tenure.actor.hold(_OPENING)
        for name in (HOPS, FEED):
            tenure.actor.release(full_reason(name))

    def kinds(self) -> Mapping[str, KindHandler]:
        return {HOP: self._hops.take}

    async def run(self) -> None:
        try:
            await self._open()
            for tick in count():
                await asyncio.sleep(IDLE_S)
                self._close_idle()
                if self.tenure.actor.number == 0 and not tick % TICKS_PER_PRUNE:
                    await self._prune_shadow_calls()
        finally:
            for key in list(self._backlogs):
                self._close(key)
            for relay in self._relays.values():
                self._hub.relay_closed(relay)

    # For nodes.

    def call(
        self, run: Run, site: Site, message: Message, id: str, destination: str, request: Request
    ) -> None:
        key = destination, run.batch.lane
        if key not in self._backlogs and len(self._backlogs) >= QUEUES_MAX:
            self._close_idle()
            self._close_idle()  # The first pass spares those that were used lately.
            if len(self._backlogs) >= QUEUES_MAX:
                self._counts.refused += 1
                raise NodeFailure(f"calls are waiting for {QUEUES_MAX} other destinations")
        backlog = self._backlogs.get(key) or self._add_backlog(*key, _EMPTY)
        # A backlog drains faster than any server answers, and a dead letter would save no room.
        if backlog.depth >= share_of_outbox(self.tenure) and backlog.destination.is_down():
            self._counts.refused += 1
            raise NodeFailure(f"{full_reason(destination)} (outbox_max)")
        envelope = run.envelopes.encode(run.suspended(message, site, None))
        request = in_trace_of(message, request)
        entry = self._entry(*key, run.entity, id, _encode(request), envelope)
        run.upsert(outbox, entry)
        backlog.depth += 1

    def hop(self, run: Run, message: Message) -> None:
        lane, envelope = run.batch.lane, run.envelopes.encode(message)
        if len(envelope) > HOP_BYTES_MAX:
            raise NodeFailure(f"a message of over {HOP_BYTES_MAX:,} bytes cannot hop")
        run.upsert(outbox, self._entry(HOPS, lane, message.entity, "", b"", envelope))
        self._relay(HOPS, lane).added()

    # For the commit.

    def cutting(self, batch: Batch) -> None:
        tenure = self.tenure
        if tenure.tenant.settings.feed and tenure.context.settings.kafka:
            self._add_feed(batch)
        for relay in self._relays.values():
            if relay.lane is batch.lane:
                relay.cutting(batch)
        while self._unwritten_troubles and batch.lane is Lane.NORMAL:
            key = (*tenure.actor.place, self._unwritten_troubles.pop())
            trouble = self._troubles.get(key[-1])
            batch.rows[outbox_troubles][key] = trouble and (*key, *trouble)

    def committed(self, batch: Batch) -> None:
        added = defaultdict(list)
        for row in batch.rows.get(outbox, {}).values():
            if isinstance(row, Entry):
                added[row.destination, batch.lane].append(row)
        for key, entries in added.items():
            (self._relays.get(key) or self._backlogs[key]).committed(entries)

    async def _open(self) -> None:
        tenure = self.tenure
        queues, marks = await tenure.run.queries.read(read_claimed, tenure.actor.place)
        self._hops.load(marks)
        if queues:
            # The feed's rows are numbered after their commit has noted the sequence.
            newest = max(queue[-1] for queue in queues)
            tenure.run.sequence = count(max(next(tenure.run.sequence), newest + 1))
        for name, lane, *stored in queues:
            add = self._relay if name in (HOPS, FEED) else self._add_backlog
            add(name, Lane(lane), tuple(stored))
            # What the last owner wrote of it is out of date.
            self._unwritten_troubles.add(name)
            tenure.changed(Lane.NORMAL)
        tenure.actor.release(_OPENING)

    def _entry(
        self, name: str, lane: Lane, entity: str, id: str, request: bytes, envelope: bytes
    ) -> Entry:
        run, size = self.tenure.run, len(request) + len(envelope)
        place = (run.tenant, run.partition, name, int(lane), next(run.sequence))
        return Entry(*place, entity, run.now_ms(), size, id, request, envelope)

    def _add_feed(self, batch: Batch) -> None:
        # When both lanes are cut for one commit, the normal one is first and still unsent.
        normal = self.tenure.work.batches[Lane.NORMAL][0]
        cut_with = normal if batch.lane is Lane.HIGH and batch.needs is normal else None
        for events in packed_events(self.tenure.run, batch, cut_with):
            entry = self._entry(FEED, batch.lane, "", "", events, b"")
            batch.rows[outbox][entry.key] = entry
            self._relay(FEED, batch.lane).added()

    async def _send_feed(self, entries: list[Entry]) -> None:
        await self._hub.feed.send(self.tenure.tenant, entries)

    def _relay(self, name: str, lane: Lane, stored: tuple[int, int] = _EMPTY) -> Relay:
        if (name, lane) not in self._relays:
            tenure, changed = self.tenure, partial(self._trouble_changed, name)
            send = self._hops.send if name == HOPS else self._send_feed
            relay = self._relays[name, lane] = Relay(tenure, name, lane, send, changed, stored)
            self._hub.relays[relay] = None
        return self._relays[name, lane]

    def _add_backlog(self, name: str, lane: Lane, stored: tuple[int, int]) -> Backlog:
        destination = self._hub.destination(self.tenure.tenant, name)
        changed = partial(self._trouble_changed, name)
        backlog = self._backlogs[name, lane] = Backlog(
            self.tenure, destination, lane, self._answers[lane], self._counts, changed, stored
        )
        return backlog

    def _close(self, key: tuple[str, Lane]) -> None:
        backlog = self._backlogs.pop(key)
        backlog.close()
        self._hub.left(backlog.destination)

    def _close_idle(self) -> None:
        for key, backlog in list(self._backlogs.items()):
            if not (backlog.depth or backlog.used):
                self._close(key)
            backlog.used = False

    def _pump_all(self) -> None:
        for backlog in self._backlogs.values():
            backlog.destination.pump_soon()

    def _trouble_changed(self, name: str) -> None:
        known, now = self._troubles.get(name), self._trouble_of(name)
        trouble = now and (now[0], known[1] if known else self.tenure.run.now_ms(), now[1])
        if trouble != known and not self.tenure.closed:
            if trouble:
                self._troubles[name] = trouble
            else:
                del self._troubles[name]
            self._unwritten_troubles.add(name)
            self.tenure.changed(Lane.NORMAL)

    def _trouble_of(self, name: str) -> tuple[str, str] | None:
        """Its state and its error."""
        for lane in Lane:
            if (relay := self._relays.get((name, lane))) and relay.error:
                return DEGRADED, relay.error
            if (backlog := self._backlogs.get((name, lane))) and backlog.depth:
                if backlog.destination.breaker.is_open:
                    return OPEN, backlog.destination.error
                if backlog.retrying:
                    return DEGRADED, backlog.destination.error
        return None

    async def _prune_shadow_calls(self) -> None:
        run, write = self.tenure.run, self.tenure.context.store.write
        step = (shadow_calls, "time", run.tenant, run.now_ms() - SHADOW_RETENTION_MS)
        with suppress(Unavailable):
            while await write(prune, *step, SHADOW_ROWS_PER_PRUNE) == SHADOW_ROWS_PER_PRUNE:
                pass
