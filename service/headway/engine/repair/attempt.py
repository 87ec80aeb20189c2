"""One partition's pass over its log. It keeps no place: the next owner starts again."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import msgspec

from headway.actors.mailbox import LEVELS_OF
from headway.engine.directory import Tenant
from headway.engine.plant import Plant
from headway.engine.repair.doubts import Doubts
from headway.engine.repair.history import History, by_arrival, is_senders
from headway.engine.repair.mending import Group, Mender, Stored
from headway.engine.repair.rerun import Rerun
from headway.model.errors import Conflict
from headway.model.lanes import CANCEL, LOAD, Lane
from headway.model.message import Message
from headway.model.names import DEVICE, split_entity_key
from headway.model.orders import Repair
from headway.rules.aside import read_aside
from headway.rules.graph import Graph
from headway.rules.nodes.storage import is_derived
from headway.store import registry, repairs
from headway.store.repairs import Tally
from headway.store.tables.workflow import repairs as tallies

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

# Nodes such as `delta` first see this much of what came before, so that they start as they stood.
WARM_UP_MS = 3_600_000
PAGE_MESSAGES = 400
PAGE_CHARACTERS = 1 << 20
# A page grows by up to this factor to end with a whole group.
PAGE_STRETCH = 8
SLICE_S = 0.001
REASONS_MAX = 20

_next_slices = WeakKeyDictionary[Plant, float]()


def partitions_of(tenant: Tenant, repair: Repair) -> list[int]:
    if repair.device is None:
        return list(range(tenant.settings.partitions))
    return [tenant.partition_of(repair.device)]


class Attempt:
    def __init__(
        self, tenure: "Tenure", repair: Repair, tally: Tally, is_withdrawn: Callable[[], bool]
    ) -> None:
        self._is_withdrawn = is_withdrawn
        self.mender = Mender(tenure)
        self._tenure = tenure
        self._store = tenure.context.store
        self._repair = repair
        self._tally = tally
        self._doubts = Doubts(tenure)
        self._slice_began = tenure.context.clock.stopwatch_s()
        # What has run by now has its rows below this sequence, and nothing else has.
        self._sequence = next(tenure.run.sequence)
        self._start_ms = max(0, repair.since - WARM_UP_MS)
        self._histories = [self._history(lane) for lane in Lane]

    async def run(self) -> None:
        await self.report()
        await self.drop_index()
        tenant, revision = self._tenure.tenant, self._repair.revision
        chains = await self._store.read(registry.read_chains, tenant.id, revision)
        program, _ = await self._tenure.actor.rules.compile(revision, chains)
        graph = await read_aside(partial(Graph, chains), chains)
        rerun = Rerun(self._tenure, program, graph, self._start_ms)
        async for message in by_arrival([self._histories[Lane.HIGH]]):
            if self._is_wanted(message):
                self._doubts.note_cancel(message)
            await self._give_way()
        page: list[Message] = []
        fill = 0.0
        async for message in by_arrival(self._histories):
            await self._give_way()
            if message.type == CANCEL or not self._is_wanted(message):
                continue
            if fill >= PAGE_STRETCH or (fill >= 1 and message.arrival != page[-1].arrival):
                await self._repair_page(rerun, page)
                page, fill = [], 0
            page.append(message)
            fill += max(1 / PAGE_MESSAGES, len(message.text) / PAGE_CHARACTERS)
        await self._repair_page(rerun, page)
        await self.mender.drop_vanished_keys()

    async def report(self) -> None:
        """Commit the tally, and all that it counts."""
        place, text = self._tenure.actor.place, msgspec.json.encode(self._tally).decode()
        batch = self._tenure.work.batches[Lane.NORMAL][-1]
        batch.rows[tallies][place] = (*place, self._repair.id, text)
        await self.mender.flush()
        self._slice_began = self._tenure.context.clock.stopwatch_s()

    async def drop_index(self) -> None:
        while await self._store.write(repairs.drop_some_indexed, self._tenure.actor.place):
            pass

    def _history(self, lane: Lane) -> History:
        tenure, feed = self._tenure, self._tenure.feeds[lane]
        ends = {level: feed.unfinished(level) for level in LEVELS_OF[lane]}
        return History(tenure.context, tenure.tenant, feed.stream, self._start_ms, ends)

    def _is_wanted(self, message: Message) -> bool:
        entity, tenant = message.entity, self._tenure.tenant
        return (
            self._repair.device in (None, entity)
            and (entity in tenant.devices or split_entity_key(entity)[0] != DEVICE)
            and tenant.partition_of(entity) == self._tenure.actor.number
        )

    async def _repair_page(self, rerun: Rerun, page: list[Message]) -> None:
        since, doubts = self._repair.since, self._doubts
        await self._meet(rerun, list({m.entity for m in page} - rerun.entities.keys()))
        groups: defaultdict[tuple[str, int], Group] = defaultdict(Group)
        for start in range(0, len(page), PAGE_MESSAGES):
            part = page[start : start + PAGE_MESSAGES]
            await doubts.load(part)
            await self._find_rows(
                groups, {(m.entity, m.arrival) for m in part if m.arrival >= since}
            )
            for message in part:
                await self._give_way()
                group = groups[message.entity, message.arrival]
                if not is_senders(message):
                    if message.type == LOAD and group.stored:
                        group.left = "their rows may be those of a load in the same millisecond"
                elif not doubts.is_repeat(message):
                    await self._add(rerun, message, group)
        for (entity, arrival), group in groups.items():
            await self._give_way()
            if arrival >= since and group.messages:
                self._settle(entity, arrival, group)
        await self.report()

    async def _meet(self, rerun: Rerun, entities: list[str]) -> None:
        place = self._tenure.actor.place
        if entities:
            rerun.entities |= await self._store.read(repairs.read_attributes, place, entities)
        if entities and rerun.warming.needs:
            asked = (place[0], entities, self._start_ms)
            rerun.warming.with_past |= await self._store.read(repairs.with_rows_before, *asked)
        for entity in entities:
            ts: int | None = 0
            while ts is not None:
                step = (place, entity, ts, self._repair.since, self._sequence)
                ts = await self._store.write(repairs.index_some, *step)
                await self._give_way()

    async def _find_rows(
        self, groups: defaultdict[tuple[str, int], Group], wanted: set[tuple[str, int]]
    ) -> None:
        if wanted := wanted - groups.keys():
            place = self._tenure.actor.place
            for row in await self._store.read(repairs.read_indexed, place, wanted):
                if not is_derived(row.sequence):
                    groups[row[0], row[1]].stored.append(Stored(*row))

    async def _add(self, rerun: Rerun, message: Message, group: Group) -> None:
        group.messages += 1
        if (result := self._doubts.objection(message) or await rerun.readings(message)) == []:
            return
        if isinstance(result, str):
            group.left = result
        elif self._doubts.needs_proof(message) and not group.stored:
            group.left = "they left no row, and may have expired or been dropped"
        else:
            group.wanted += result

    def _settle(self, entity: str, arrival: int, group: Group) -> None:
        tally = self._tally
        if group.left is not None:
            known = group.left in tally.left or len(tally.left) < REASONS_MAX
            reason = group.left if known else "other reasons"
            tally.left[reason] = tally.left.get(reason, 0) + group.messages
            self.mender.release(group)
        elif group.is_right():
            tally.unchanged += group.messages
            self.mender.release(group)
        else:
            tally.repaired += group.messages
            tally.rows_removed += len(group.stored)
            tally.rows_written += len(group.wanted)
            self.mender.replace(entity, arrival, group)

    async def _give_way(self) -> None:
        """A node's repairs get half of its time at most, and none while urgent mail waits."""
        actor, stopwatch_s = self._tenure.actor, self._tenure.context.clock.stopwatch_s
        if self._is_withdrawn():
            raise Conflict("it was stopped")
        if stopwatch_s() - self._slice_began < SLICE_S:
            return
        actor.share.charge(0, SLICE_S)
        while True:
            turn = max(_next_slices.get(actor.plant, 0), stopwatch_s() + SLICE_S)
            _next_slices[actor.plant] = turn + 2 * SLICE_S
            await asyncio.sleep(turn - stopwatch_s())
            if not actor.share.has_high():
                break
        self._slice_began = stopwatch_s()
