"""All that a partition holds in memory from one claim to the next. A reload discards it whole."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from math import ceil
from typing import TYPE_CHECKING, Any

from headway.engine.committer import UNCOMMITTED_MAX, Track
from headway.engine.feed import Feed
from headway.engine.gate import Gate
from headway.engine.intake import LOADING
from headway.engine.job import Job
from headway.engine.runner import SUSPENDED, Runner
from headway.engine.services import SERVICES
from headway.engine.state import StateCache
from headway.engine.topics import truncation
from headway.engine.work import Cut, Work
from headway.model.errors import Conflict
from headway.model.lanes import Lane
from headway.model.message import Message
from headway.rules.program import ROOT_CHAIN, Program, Step
from headway.rules.run import Run
from headway.store import ownership
from headway.store.batch import Batch
from headway.store.interface import Fenced, Rejected
from headway.store.ownership import Claim
from headway.transport.interface import Stream

if TYPE_CHECKING:
    from headway.engine.partition import PartitionActor

# A message of this size counts as two towards the bound on uncommitted work.
COST_BYTES = 2000
_AWAITING_COMMIT = "awaiting a commit"
_COUNTER_PREFIXES = {lane: f"{lane.label}." for lane in Lane}

log = logging.getLogger(__name__)


class Tenure:
    def __init__(self, actor: "PartitionActor", claim: Claim, state: StateCache) -> None:
        self.actor = actor
        self.context = context = actor.plant.context
        self.tenant = tenant = actor.tenant
        self.state = state
        self.work = Work(actor.place, claim)
        self.closed = False
        self.run = Run(
            tenant.id,
            tenant.name,
            actor.number,
            tenant.devices,
            tenant.envelopes,
            context.store.reserved,
            context.clock.now_ms,
            lambda: tenant.settings,
        )
        self.run.batches = self.work.batches
        self.run.generation = claim.generation
        self.run.sequence = count(max(progress.sequence for progress in claim.progress.values()))
        self.feeds = {lane: self._feed(lane, claim) for lane in Lane}
        self.gate = Gate(self)
        self.runner = Runner(self)
        self.services = [service(self) for service in SERVICES]
        self._cost = dict.fromkeys(Lane, 0.0)
        self._cut_wanted = False
        self._folded_into = -1
        self._idle = asyncio.Event()

    def open(self) -> None:
        for service in self.services:
            self.runner.kinds.update(service.kinds())
            self.actor.run_task(service.run())
        self.actor.run_task(self.state.load_recovered())
        for feed in self.feeds.values():
            feed.follow()

    def close(self) -> None:
        self.closed = True
        for feed in self.feeds.values():
            feed.close()
        self.actor.mailbox.clear()
        for reason in (_AWAITING_COMMIT, LOADING, SUSPENDED):
            self.actor.release(reason)

    # For the runner and the services.

    def submit(self, job: Job) -> None:
        """Keep the jobs that wait to a few thousand: the mailbox is bounded."""
        self.actor.tell_all(job.message.priority, [job])

    def count(self, lane: Lane, outcome: str, amount: int = 1) -> None:
        self.run.batch.counts[_COUNTER_PREFIXES[lane] + outcome] += amount

    def start_of(self, program: Program, message: Message) -> Step:
        profile = self.tenant.profiles.get(self.run.profile_of(message.entity))
        chain = profile.chain if profile and profile.chain in program.starts else None
        return program.starts[chain or ROOT_CHAIN]

    def hold_while(self, reason: str, work: Callable[[], Awaitable[None]], lane: Lane) -> None:
        async def hold() -> None:
            await work()
            self.actor.release(reason, lane)

        self.actor.hold(reason, lane)
        self.actor.run_task(hold())

    def take_turn(
        self, program: Program, level: int, mail: deque[Any], limit: int, deadline_s: float
    ) -> None:
        lane = Lane.of(level)
        if (room := self.actor.suspects.room(lane, self.work)) is not None:
            limit = min(limit, room)
        sharers = len(self.actor.plant.feeds_with_mail[lane]) if lane is Lane.HIGH else 1
        limit = min(limit, ceil(UNCOMMITTED_MAX / max(sharers, 1) - self._cost[lane]))
        if limit <= 0:
            self.actor.hold(_AWAITING_COMMIT, lane)
            return
        feed = self.feeds[lane]
        if not feed.turn_begins():
            return
        if taken := self.runner.take_turn(program, level, mail, limit, deadline_s):
            self.changed(lane, taken * (1 + feed.record_bytes / COST_BYTES))
            if not self.runner.suspended:
                feed.turn_ended()

    def run_resumed(self) -> None:
        """A run that had to wait has ended."""
        self.feeds[self.run.batch.lane].turn_ended()
        if self._cut_wanted:
            # The next run may wait too, so the commit gets its chance first.
            self.actor.hold(_AWAITING_COMMIT, Lane.NORMAL, *self.work.pending)
            self.actor.plant.hurry_commits()
        self.actor.release(SUSPENDED)

    def changed(self, lane: Lane, cost: float = 0) -> None:
        """The lane's open batch has something to commit."""
        self.work.pending.add(lane)
        self._cost[lane] += cost
        self.actor.plant.committers[Track.of(lane, self._cost[lane])].add(self, cost)

    async def settled(self) -> None:
        """Wait until all that has run is committed."""
        while not self.work.is_idle():
            self._idle.clear()
            self.actor.plant.hurry_commits()
            await self._idle.wait()

    # For the committer.

    def is_pending(self, lane: Lane) -> bool:
        return not self.closed and lane in self.work.pending

    def cut(self, track: Track) -> Cut | None:
        lanes = () if self.closed else self.work.lanes_to_cut(track.lane)
        if not lanes:
            return None
        if (proper := Track.of(track.lane, sum(self._cost[lane] for lane in lanes))) is not track:
            self.actor.plant.committers[proper].add(self, 0)
            return None
        self._cut_wanted = self.runner.suspended
        if self._cut_wanted:
            return None
        batches = [self.work.batches[lane][0] for lane in lanes]
        try:
            return self._cut(lanes)
        except Exception as error:
            self._search(batches, "its effects cannot be written", error)
            return None

    def _cut(self, lanes: tuple[Lane, ...]) -> Cut:
        progress = {each: self.feeds[each].cut() for each in lanes}
        for each, reached in progress.items():
            reached.sequence, reached.time = next(self.run.sequence), self.run.now_ms()
            self._cost[each] = 0
            for service in self.services:
                service.cutting(self.work.batches[each][0])
        self.actor.release(_AWAITING_COMMIT)
        return self.work.cut(progress)

    def committed(self, cut: Cut) -> None:
        if self.closed:
            return
        try:
            self._committed(cut)
        except Exception as error:
            self.actor.fail(error)

    def commit_failed(self, cut: Cut, error: Exception) -> None:
        """Whatever happened, the store knows: reload from it."""
        if self.closed:
            return
        if isinstance(error, Fenced):
            log.warning("%s: the store refused a commit as stale; reloading", self.actor.path)
            self.actor.restart()
        elif isinstance(error, Rejected):
            self._search(cut.batches, "the store rejected its effects", error)
        else:
            self.actor.fail(error)

    def _search(self, batches: list[Batch], complaint: str, error: Exception) -> None:
        if self.actor.suspects.rejected(batches, f"{complaint}: {error}"):
            self.actor.restart()
        else:
            self.actor.fail(error)

    def _committed(self, cut: Cut) -> None:
        for batch in cut.batches:
            if batch.marks:
                self.state.journalled(self.work.journal_key(batch.lane), batch.marks)
        self.work.committed(cut)
        self.actor.suspects.committed(cut.batches)
        self.actor.release(_AWAITING_COMMIT)
        for batch in cut.batches:
            for service in self.services:
                service.committed(batch)
        self._tidy_state()
        self.gate.ids.trim()
        self._idle.set()

    def _tidy_state(self) -> None:
        limit = self.actor.plant.entities_per_partition()
        normal = self.work.batches[Lane.NORMAL][-1]
        folding_allowed = not (self.actor.leaving or normal.number == self._folded_into)
        if folding_allowed and self.state.fold(normal, limit):
            self._folded_into = normal.number
            # The marks in memory include the high lane's uncommitted ones.
            for high in self.work.batches[Lane.HIGH]:
                if high.marks:
                    normal.depend_on(high)
            self.changed(Lane.NORMAL)
        self.state.evict(limit, self.work.uncommitted(), self.run.entity)

    # The log.

    def _feed(self, lane: Lane, claim: Claim) -> Feed:
        return Feed(
            self.actor,
            self.context.transport,
            Stream(self.tenant.name, lane, self.actor.number),
            claim.progress[lane],
            self.actor.plant.feeds_with_mail[lane],
            on_gap=partial(self.changed, lane),
            on_out_of_range=lambda: self.actor.run_task(self._recover_range(lane)),
        )

    async def _recover_range(self, lane: Lane) -> None:
        feed = self.feeds[lane]
        start, end = (await self.context.transport.bounds([feed.stream]))[feed.stream]
        if feed.fetched > end:
            short = (self.actor.place, lane, self.work.epochs[lane], end)
            await self.context.store.reserved.write(ownership.mark_truncated, *short)
            raise Conflict(truncation(self.tenant, lane))
        if (lost := start - feed.fetched) > 0:
            log.error(
                "%s: %d records of the %s lane, from offset %d, were deleted before they were read",
                *(self.actor.path, lost, lane.label, feed.fetched),
            )
            self.work.batches[lane][-1].counts[_COUNTER_PREFIXES[lane] + "lost"] += lost
            feed.deliver([], start)
            self.changed(lane)
        feed.follow()
