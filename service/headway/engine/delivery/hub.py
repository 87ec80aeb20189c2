"""What the delivery of all of an engine's partitions shares, and its figures for metrics."""

import asyncio
from collections import defaultdict
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from headway.engine.context import Context
from headway.engine.delivery.destination import Destination
from headway.engine.delivery.feed import FEED, FeedWriter
from headway.engine.delivery.guard import Guard
from headway.engine.directory import Tenant
from headway.engine.spans import Tracer
from headway.model.lanes import Lane

if TYPE_CHECKING:
    from headway.engine.delivery.relay import Relay


@dataclass(slots=True)
class Counts:
    """A tenant's calls since the engine started."""

    delivered: int = 0
    retried: int = 0
    failed: int = 0
    refused: int = 0
    """Because the outbox was full."""


class Gauge(NamedTuple):
    tenant: str
    destination: str
    lane: Lane
    depth: int
    under_way: int
    breaker_open: bool


class Hub:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.guard = Guard(context.settings.allow_destination)
        self.feed = FeedWriter(context)
        self.counts: defaultdict[str, Counts] = defaultdict(Counts)
        """By tenant."""
        self.tracer: Tracer | None = None
        self.relays: dict[Relay, None] = {}
        self._destinations: dict[tuple[Tenant, str], Destination] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def destination(self, tenant: Tenant, name: str) -> Destination:
        if (tenant, name) not in self._destinations:
            self._destinations[tenant, name] = Destination(self, tenant, name)
        return self._destinations[tenant, name]

    def left(self, destination: Destination) -> None:
        """One of its backlogs has closed."""
        if destination.backlogs:
            destination.pump_soon()
        else:
            del self._destinations[destination.tenant, destination.name]
            destination.close()

    def dispose(self, closing: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(closing)
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)

    def relay_closed(self, relay: "Relay") -> None:
        del self.relays[relay]
        if relay.name == FEED and not any(other.name == FEED for other in self.relays):
            self.dispose(self.feed.close())
            self.feed = FeedWriter(self.context)

    def gauges(self) -> Iterator[Gauge]:
        """One for each queue of each partition; add them up by the labels that are wanted."""
        for (tenant, name), destination in list(self._destinations.items()):
            is_open = destination.breaker.is_open
            for each in list(destination.backlogs):
                yield Gauge(tenant.name, name, each.lane, each.depth, each.under_way, is_open)
        for relay in list(self.relays):
            yield Gauge(relay.tenant.name, relay.name, relay.lane, relay.depth, 0, False)
