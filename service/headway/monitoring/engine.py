"""The metrics of what runs on this engine, read from the plain numbers that it keeps."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from weakref import WeakKeyDictionary

from headway.actors import Actor
from headway.actors.mailbox import LEVELS_OF
from headway.engine.meters import TenantMeter
from headway.engine.node import NodeActor
from headway.engine.tenant import TenantActor
from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.monitoring import catalog
from headway.monitoring.catalog import OVERFLOW, Metric, Point
from headway.store import node_counts
from headway.store.node_counts import NodeCount

# Each is shared equally by an engine's tenants.
ACTORS_MAX = 500
NODES_MAX = 1000
PUBLISH_S = 2
PUBLISHES_PER_PRUNE = 1800
GONE_ENGINES_KEPT_MS = 30 * 86_400_000
TENANTS_PER_STEP = 10  # About a millisecond of the event loop.

Reading = tuple[Metric, Point]


class EngineMetrics:
    def __init__(self, engine: NodeActor) -> None:
        self._engine = engine
        self._context = engine.plant.context
        self._meters = engine.plant.meters
        self._hub = engine.plant.hub
        self._restarts = Counter[str]()
        self._restarts_seen = WeakKeyDictionary[Actor, int]()

    def parts(self) -> Iterator[Iterator[Reading]]:
        """Each is quick, and may be read in another round of the event loop."""
        yield self._own()
        yield self._outbox()
        tenants = self._engine.tenants()
        for actor in tenants:
            yield self._tenant(actor, len(tenants))

    async def keep_publishing(self) -> None:
        for tick in count(1):
            await asyncio.sleep(PUBLISH_S)
            with suppress(Unavailable):
                await self.publish()
                if not tick % PUBLISHES_PER_PRUNE:
                    before_ms = self._context.clock.now_ms() - GONE_ENGINES_KEPT_MS
                    await self._context.store.write(node_counts.forget_gone_engines, before_ms)

    async def publish(self) -> None:
        """Write the rule nodes' counts that have changed, for any node to add up."""
        context, rows, written = self._context, {}, []
        for number, (tenant, meter) in enumerate(list(self._meters.tenants.items()), 1):
            if not number % TENANTS_PER_STEP:
                await asyncio.sleep(0)
            if context.directory.by_id.get(tenant.id) is not tenant:
                self._meters.tenants.pop(tenant, None)
                continue
            if tenant.name in self._engine.children:
                meter.harvest()
            else:
                meter.let_go()
            if meter.unpublished:
                counts, meter.unpublished = meter.of_revision.values(), False
                rows[tenant.id] = node_counts.row_of(meter.revision, counts, context.clock.now_ms())
                written.append(meter)
        try:
            if rows:
                await context.store.write(node_counts.write, context.node, rows)
        except Unavailable:
            for meter in written:
                meter.unpublished = True
            raise

    def _own(self) -> Iterator[Reading]:
        engine = self._engine
        yield catalog.PARTITIONS_OWNED, ((), len(engine.plant.partitions))
        yield catalog.HANDOVERS, ((), engine.handovers)
        yield from self._health("", [engine])

    def _outbox(self) -> Iterator[Reading]:
        names = [actor.name for actor in self._engine.tenants()]
        depths, active = Counter[tuple[str, Lane]](), Counter[tuple[str, Lane]]()
        down = set()
        for queue in self._hub.gauges():
            depths[queue.tenant, queue.lane] += queue.depth
            active[queue.tenant, queue.lane] += queue.under_way
            if queue.breaker_open:
                down.add((queue.tenant, queue.destination))
        breakers = Counter(tenant for tenant, _ in down)
        for name in names:
            yield catalog.OUTBOX_BREAKERS, ((name,), breakers[name])
            for lane in Lane:
                yield catalog.OUTBOX_DEPTH, ((name, lane.label), depths[name, lane])
                yield catalog.OUTBOX_ACTIVE, ((name, lane.label), active[name, lane])

    def _tenant(self, actor: TenantActor, tenants: int) -> Iterator[Reading]:
        name, meter, rules = actor.name, self._meters.tenant(actor.tenant), actor.rules
        partitions = sorted(actor.partitions(), key=lambda partition: partition.number)
        shown = ACTORS_MAX // tenants
        for lane in Lane:
            labels = (name, lane.label)
            depths = [each.tenure.feeds[lane].depth() if each.tenure else 0 for each in partitions]
            yield catalog.BUSY, (labels, actor.share.busy_s[lane])
            yield catalog.WAIT, (labels, meter.wait[lane].copy())
            yield catalog.PROCESSING, (labels, meter.processing[lane].copy())
            yield catalog.MAILBOX, (labels, sum(depths))
            for partition, depth in zip(partitions[:shown], depths, strict=False):
                yield catalog.ACTOR_MAILBOX, ((name, partition.name, lane.label), depth)
            if len(depths) > shown:
                yield catalog.ACTOR_MAILBOX, ((name, OVERFLOW, lane.label), sum(depths[shown:]))
        for level in LEVELS_OF[Lane.HIGH]:
            if depth := sum(len(partition.mailbox.levels[level]) for partition in partitions):
                yield catalog.LEVEL, ((name, str(level)), depth)
        sandbox = rules.sandboxes.get(rules.program.revision) if rules.program else None
        yield catalog.QUARANTINED, ((name,), len(sandbox.quarantined()) if sandbox else 0)
        for outcome, calls in asdict(self._hub.counts[name]).items():
            yield catalog.OUTBOX_CALLS, ((name, outcome), calls)
        yield from self._health(name, [actor, *actor.children.values()])
        yield from _nodes(name, meter, NODES_MAX // tenants)

    def _health(self, tenant: str, actors: list[Actor]) -> Iterator[Reading]:
        for actor in actors:  # Its own count goes with it, and a counter must not fall.
            self._restarts[tenant] += actor.restarts - self._restarts_seen.get(actor, 0)
            self._restarts_seen[actor] = actor.restarts
        yield catalog.RESTARTS, ((tenant,), self._restarts[tenant])
        yield catalog.ACTORS_FAILING, ((tenant,), sum(bool(actor.trouble) for actor in actors))


def _nodes(tenant: str, meter: TenantMeter, shown: int) -> Iterator[Reading]:
    meter.harvest()
    nodes = list(meter.nodes.values())
    if len(nodes) > shown:
        rest = NodeCount(OVERFLOW, OVERFLOW)
        for node in nodes[shown:]:
            rest.add(node)
        nodes[shown:] = [rest]
    for node in nodes:
        labels = (tenant, node.chain, node.node)
        yield catalog.NODE_CALLS, (labels, node.calls)
        yield catalog.NODE_FAILURES, (labels, node.failures)
        yield catalog.NODE_BUSY, (labels, node.seconds)
