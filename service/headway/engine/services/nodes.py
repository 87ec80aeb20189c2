"""What stateful rule nodes need of their partition: waking, caches, and the lanes' progress."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import msgspec

from headway.actors.mailbox import LEVELS_OF
from headway.engine.job import Job, KindHandler, Service
from headway.model.lanes import ATTRIBUTES, KINDS, TELEMETRY, WAKE, Lane
from headway.model.message import Continuation, Message
from headway.rules.latest import LatestValues
from headway.rules.lookups import TenantAttributes
from headway.rules.node import Later, Outcome
from headway.rules.recent import Recent
from headway.rules.run import Run
from headway.rules.waking import SETTLE_MS, Horizon, Wake, wake_message
from headway.store.batch import Batch
from headway.transport.interface import Bounds, Stream

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

CACHE_BYTES_PER_ENTITY = 1000
# A partition whose high lane has had no reading for this long is taken not to use it for any.
QUIET_MS = 60_000
_NOT_READINGS = KINDS.keys() - {TELEMETRY, ATTRIBUTES}


class Nodes(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._latest = LatestValues()
        self._recent = Recent(self._cache_bytes)
        self._horizon = _LogHorizon(tenure)
        tenure.run.helpers |= {
            LatestValues: self._latest,
            Recent: self._recent,
            TenantAttributes: TenantAttributes(lambda: tenure.tenant.version),
            Horizon: self._horizon,
        }

    def kinds(self) -> Mapping[str, KindHandler]:
        return {WAKE: self._wake}

    def decoded(self, lane: Lane, messages: list[Message]) -> None:
        if messages:
            self._horizon.next_to_run(lane, messages)

    def committed(self, batch: Batch) -> None:
        run = self.tenure.run
        self._latest.committed(batch, self._cache_bytes(), run.entity)
        self._recent.committed(batch, run.now_ms())

    def _cache_bytes(self) -> int:
        return self.tenure.actor.plant.entities_per_partition() * CACHE_BYTES_PER_ENTITY

    async def run(self) -> None:
        """Start the nodes that take no input, in this revision and in each later one."""
        tenure, pushed, started = self.tenure, asyncio.Event(), None

        def look() -> None:
            if tenure.tenant.revision != started:
                pushed.set()

        tenure.context.directory.listeners.append(look)
        try:
            while True:
                pushed.clear()
                await tenure.actor.rules.attempted()
                program = tenure.actor.rules.program
                if program is None:
                    await asyncio.sleep(1)  # It is being tried again, and tells no listener.
                    continue
                if program.revision != started:
                    started = program.revision
                    self._start_sources(started)
                await pushed.wait()
        finally:
            tenure.context.directory.listeners.remove(look)

    def _start_sources(self, revision: int) -> None:
        tenure, program = self.tenure, self.tenure.actor.rules.compiled(revision)
        for site in program.sites.values() if program else ():
            if (
                site.starts_as
                and tenure.tenant.partition_of(site.starts_as) == tenure.run.partition
            ):
                message = wake_message(site.starts_as, site, site.slot, 0, site.priority)
                tenure.submit(Job(f"start {site.slot} {revision}", message, lambda: True))

    def _wake(self, message: Message) -> Message | None:
        run, wake = self.tenure.run, msgspec.convert(message.body, Wake)
        program = self.tenure.actor.rules.compiled(run.revision)
        sites = program.sites if program else {}
        site = sites.get((wake.chain, wake.node))
        if site is None or site.slot != wake.slot:
            run.put(wake.slot, None)
            return None
        callers = wake.callers if all(caller in sites for caller in wake.callers) else ()
        at = Continuation(run.revision, wake.chain, wake.node, None, callers, derived=True)
        return message.with_extra(continuation=at)


class _LogHorizon(Horizon):
    def __init__(self, tenure: "Tenure") -> None:
        self._tenure = tenure
        self._reached = dict.fromkeys(Lane, 0)
        self._ends: dict[Lane, tuple[int, int]] = {}
        """For each lane, a time and its end at that time, which has yet to be run up to."""
        self._looked_ms = -1
        self._high_ran_ms = -QUIET_MS

    def next_to_run(self, lane: Lane, messages: list[Message]) -> None:
        now = self._tenure.run.now_ms()
        if lane is Lane.NORMAL:  # It has one level, so all that came before has been run.
            before = min(messages[0].arrival, now) - SETTLE_MS
            self._reached[lane] = max(self._reached[lane], before)
        elif any(message.type not in _NOT_READINGS for message in messages):
            self._high_ran_ms = now

    def settled(self, run: Run, priority: int, arrival: int, promoted: bool) -> int:
        high = self.reached(run, Lane.HIGH)
        if priority:
            if Lane.HIGH in self._ends and self._has_run(Lane.HIGH, apart_from=priority):
                # Its own level is in order, however much of it is still to run.
                high = max(high, min(self._ends[Lane.HIGH][0], arrival - 1 + SETTLE_MS))
            return min(high, self.reached(run, Lane.NORMAL)) - SETTLE_MS
        if high - SETTLE_MS >= arrival or (high and not promoted and self._is_quiet(run)):
            return arrival
        return high - SETTLE_MS

    def looking(self, run: Run, since_ms: int, then: Callable[[], Outcome]) -> Outcome:
        if self._looked_ms >= since_ms:
            return then()
        streams = [feed.stream for feed in self._tenure.feeds.values()]
        now = run.now_ms()

        def note(bounds: dict[Stream, Bounds]) -> Outcome:
            self._looked_ms = now
            for stream in streams:
                self.reached(run, stream.lane)
                self._ends.setdefault(stream.lane, (now, bounds[stream].end))
            return then()

        return Later(partial(self._tenure.context.transport.bounds, streams), note)

    def reached(self, run: Run, lane: Lane) -> int:
        if lane in self._ends:
            time = self._ends[lane][0]
            if time <= self._reached[lane] or self._has_run(lane):
                self._reached[lane] = max(self._reached[lane], time)
                del self._ends[lane]
        return self._reached[lane]

    def _has_run(self, lane: Lane, apart_from: int | None = None) -> bool:
        end, feed = self._ends[lane][1], self._tenure.feeds[lane]
        return all(feed.unfinished(at) >= end for at in LEVELS_OF[lane] if at != apart_from)

    def _is_quiet(self, run: Run) -> bool:
        waiting = self._tenure.actor.mailbox.levels
        return run.now_ms() - self._high_ran_ms > QUIET_MS and not (
            self._tenure.actor.mailbox.depth(Lane.HIGH)
            and any(type(item) is tuple for at in LEVELS_OF[Lane.HIGH] for item in waiting[at])
        )
