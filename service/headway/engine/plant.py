"""What all the partitions on a node share."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from headway.actors import Scheduler
from headway.engine.committer import Committer, Track
from headway.engine.context import Context
from headway.engine.delivery.hub import Hub
from headway.engine.feed import Feed
from headway.engine.meters import Meters
from headway.engine.strangers import Strangers
from headway.engine.topics import TopicChecks
from headway.model.lanes import Lane
from headway.store.ownership import Place

if TYPE_CHECKING:
    from headway.engine.partition import PartitionActor


class Plant:
    def __init__(self, context: Context, status_changed: Callable[[int], None]) -> None:
        self.context = context
        self.status_changed = status_changed
        self.scheduler = Scheduler(context.clock.stopwatch_s, context.settings.throughput)
        self.partitions: dict[Place, PartitionActor] = {}
        self.feeds_with_mail: dict[Lane, set[Feed]] = {lane: set() for lane in Lane}
        self.topic_checks = TopicChecks(context.transport)
        self.strangers = Strangers(context)
        self.hub = Hub(context)
        self.meters = Meters()
        self.committers = {each: Committer(context.store, self.scheduler, each) for each in Track}
        for committer in self.committers.values():
            committer.after_commit = self._wake_committers

    def entities_per_partition(self) -> int:
        return max(1, self.context.settings.cached_entities // max(1, len(self.partitions)))

    def hurry_commits(self) -> None:
        for committer in self.committers.values():
            committer.hurry()

    def _wake_committers(self) -> None:
        for committer in self.committers.values():
            committer.wake()
