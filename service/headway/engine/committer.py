"""Commits the work of all of a node's partitions in groups, while the next turns go on.

There are three committers, each with a connection: for normal work, for high work in bulk, and for
the few urgent messages that must not wait behind another tenant's high flood.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from typing import Protocol

from headway.actors import Scheduler
from headway.engine.work import Cut
from headway.model.lanes import Lane
from headway.store.batch import Write
from headway.store.interface import Fenced, Rejected, Store

# In messages of ordinary size. It bounds memory, and the wait of a high message that depends on
# normal work.
UNCOMMITTED_MAX = 4000
# Each commit has a fixed cost, which a steady stream of normal work should share.
NORMAL_SPACING_S = 0.04
EXPRESS_MAX = 32
_FULL = "too much is uncommitted"


class Track(Enum):
    NORMAL = auto()
    BULK_HIGH = auto()
    EXPRESS = auto()

    @classmethod
    def of(cls, lane: Lane, cost: float) -> "Track":
        if lane is Lane.NORMAL:
            return cls.NORMAL
        return cls.EXPRESS if cost <= EXPRESS_MAX else cls.BULK_HIGH

    @property
    def lane(self) -> Lane:
        return Lane.NORMAL if self is Track.NORMAL else Lane.HIGH


class Committable(Protocol):
    def is_pending(self, lane: Lane) -> bool: ...

    def cut(self, track: Track) -> Cut | None:
        """None if nothing may be committed yet."""

    def committed(self, cut: Cut) -> None: ...

    def commit_failed(self, cut: Cut, error: Exception) -> None: ...


class Committer:
    def __init__(self, store: Store, scheduler: Scheduler, track: Track) -> None:
        self.after_commit: Callable[[], None] = lambda: None
        self._store = store
        self._scheduler = scheduler
        self._track = track
        self._lane = track.lane
        self._waiting: dict[Committable, None] = {}
        self._cost = 0.0
        self._cost_max = min(UNCOMMITTED_MAX, store.normal_commit_max)
        self._woken = asyncio.Event()
        self._hurried = asyncio.Event()

    def add(self, partition: Committable, cost: float) -> None:
        self._waiting[partition] = None
        self._woken.set()
        self._cost += cost
        # Holding the high lane would hold every tenant's; each partition bounds its own.
        if self._cost >= self._cost_max and self._lane is Lane.NORMAL:
            self._scheduler.hold(self._lane, _FULL)
            self._hurried.set()

    def wake(self) -> None:
        """Something that could not be cut may be ready now."""
        if self._waiting:
            self._woken.set()

    def hurry(self) -> None:
        self._hurried.set()
        self.wake()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._woken.wait()
            self._woken.clear()
            self._hurried.clear()
            started = loop.time()
            cuts = [(p, cut) for p in list(self._waiting) if (cut := p.cut(self._track))]
            self._waiting = {p: None for p in self._waiting if p.is_pending(self._lane)}
            self._cost = 0
            self._scheduler.release(self._lane, _FULL)
            if not cuts:
                continue
            await self._commit(cuts)
            self.after_commit()
            if self._lane is Lane.NORMAL:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(started + NORMAL_SPACING_S):
                        await self._hurried.wait()

    async def _commit(self, cuts: list[tuple[Committable, Cut]]) -> None:
        try:
            await self._store.commit(Write.join([cut.write for _, cut in cuts]), self._lane)
        except Exception as error:
            if isinstance(error, Fenced | Rejected) and len(cuts) > 1:
                # Nothing was written, and the fault is one partition's: spare the others.
                await self._commit(cuts[: len(cuts) // 2])
                await self._commit(cuts[len(cuts) // 2 :])
            else:
                for partition, cut in cuts:
                    partition.commit_failed(cut, error)
        else:
            for partition, cut in cuts:
                partition.committed(cut)
