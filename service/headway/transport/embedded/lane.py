"""One lane of the embedded log: group commit, followers and trimming."""

import asyncio
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

from confluent_kafka import murmur2

from headway.model.clock import Clock
from headway.model.errors import Conflict, Unavailable
from headway.transport.delivery import CHUNK_RECORDS_MAX, Follow, log
from headway.transport.embedded.file import (
    Extent,
    LaneFile,
    Place,
    StoredTopic,
    numbered,
    to_batches,
)
from headway.transport.interface import Record, Topic

T = TypeVar("T")
_Pairs = list[tuple[bytes, bytes]]

_COMMIT_RECORDS_MAX = 5000  # Encoding these holds the loop for about a millisecond.
_RETRY_S = 1
# A caller may start its next slice before it hears that an earlier one failed.
_REFUSAL_S = 0.05


class _Append(NamedTuple):
    tenant: str
    by_partition: dict[int, _Pairs]
    size: int
    written: asyncio.Future[None]


class LaneLog:
    """Without a path it is in memory, and uses no thread."""

    def __init__(self, path: Path | None, clock: Clock) -> None:
        self.topics: dict[str, StoredTopic] = {}
        self._path = path
        self._clock = clock
        self._file: LaneFile | None = None
        self._writer: ThreadPoolExecutor | None = None
        self._writing = asyncio.Lock()
        self._appends: deque[_Append] = deque()
        self._refusal: tuple[str, float] | None = None
        """Why the last commit failed, and until when that also holds for new appends."""
        self._committer: asyncio.Task[None] | None = None
        self._follows: dict[Place, list[Follow]] = {}
        self._behind: dict[Follow, Place] = {}
        self._catcher: asyncio.Task[None] | None = None

    async def open(self) -> None:
        if self._file:
            return
        if self._path:
            self._writer = ThreadPoolExecutor(1, f"{self._path.stem}-writer")
        self._file = await self._write(LaneFile, self._path)
        self.topics = await self._write(self._file.load)

    async def close(self) -> None:
        """Finish the appends that have started. A log in memory keeps its records."""
        if self._committer:
            await asyncio.wait([self._committer])
        if self._file and self._writer:
            file, self._file = self._file, None
            await self._write(file.close)
            self._writer.shutdown()

    @property
    def _open_file(self) -> LaneFile:
        if not self._file:
            raise Unavailable("the log is closed")
        return self._file

    async def _write(self, work: Callable[..., T], *arguments: object) -> T:
        with self._reporting_faults():
            if self._writer:
                return await asyncio.wrap_future(self._writer.submit(work, *arguments))
            await asyncio.sleep(0)
            return work(*arguments)

    @contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise Unavailable(f"the log {self._path or 'in memory'} failed: {error}") from error

    def extent(self, place: Place) -> Extent:
        topic = self.topics.get(place.tenant)
        if not topic or not 0 <= place.partition < len(topic.extents):
            raise Unavailable(f"the log has no partition {place.partition} for {place.tenant}")
        return topic.extents[place.partition]

    async def create(self, tenant: str, partitions: int) -> Topic:
        async with self._writing:
            if tenant not in self.topics:
                create = self._open_file.create
                self.topics[tenant] = await self._write(create, tenant, partitions)
        topic = self.topics[tenant].describe()
        if topic.partitions != partitions:
            raise Conflict(f"{tenant}'s log has {topic.partitions} partitions, not {partitions}")
        return topic

    async def delete(self, tenant: str) -> None:
        if topic := self.topics.get(tenant):
            # Trimming goes in steps, so other tenants do not wait for one long delete.
            await self.trim({Place(tenant, n): each.end for n, each in enumerate(topic.extents)})
            async with self._writing:
                await self._write(self._open_file.delete, tenant)
                self.topics.pop(tenant, None)

    def append(
        self, tenant: str, partitions: int, records: Sequence[tuple[bytes, bytes]]
    ) -> asyncio.Future[None]:
        if self._refusal and asyncio.get_running_loop().time() < self._refusal[1]:
            raise Unavailable(self._refusal[0])
        by_partition: dict[int, _Pairs] = {}
        for record in records:
            by_partition.setdefault(murmur2(record[0], partitions), []).append(record)
        written = asyncio.get_running_loop().create_future()
        self._appends.append(_Append(tenant, by_partition, len(records), written))
        if not self._committer or self._committer.done():
            self._committer = asyncio.create_task(self._commit_all(), name="log commits")
        return written

    async def _commit_all(self) -> None:
        while self._appends:
            async with self._writing:
                group, records = self._take_group()
                try:
                    await self._commit(records)
                except Exception as error:
                    # A smaller write might still fit on the disk, and would overtake this one.
                    self._refusal = str(error), asyncio.get_running_loop().time() + _REFUSAL_S
                    for append in (*group, *self._appends):
                        _settle(append, error)
                    self._appends.clear()
                else:
                    for append in group:
                        _settle(append, None)

    def _take_group(self) -> tuple[list[_Append], dict[Place, _Pairs]]:
        group: list[_Append] = []
        records: dict[tuple[str, int], _Pairs] = {}
        size = 0
        while self._appends and size < _COMMIT_RECORDS_MAX:
            append = self._appends.popleft()
            try:
                self.extent(Place(append.tenant, max(append.by_partition)))
            except Unavailable as error:
                _settle(append, error)
                continue
            group.append(append)
            size += append.size
            for partition, pairs in append.by_partition.items():
                records.setdefault((append.tenant, partition), []).extend(pairs)
        return group, {Place(*place): pairs for place, pairs in records.items()}

    async def _commit(self, records: dict[Place, _Pairs]) -> None:
        now_ms = self._clock.now_ms()
        batches = [
            batch
            for place, pairs in records.items()
            for batch in to_batches(place, self.extent(place).end, now_ms, pairs)
        ]
        if batches:
            await self._write(self._open_file.insert, batches)
        for place, pairs in records.items():
            extent = self.extent(place)
            first = extent.end
            extent.end += len(pairs)
            for follow in tuple(self._follows.get(place, ())):
                if follow.offset == first:
                    _advance(follow, numbered(first, pairs[:CHUNK_RECORDS_MAX]))
                if follow.offset != extent.end:
                    self._fall_behind(place, follow)

    def follow(self, place: Place, follow: Follow) -> None:
        self._follows.setdefault(place, []).append(follow)
        self._fall_behind(place, follow)

    def unfollow(self, place: Place, follow: Follow) -> None:
        follow.active = False
        self._follows[place].remove(follow)
        if not self._follows[place]:
            del self._follows[place]

    def _fall_behind(self, place: Place, follow: Follow) -> None:
        self._behind[follow] = place
        if not self._catcher or self._catcher.done():
            self._catcher = asyncio.create_task(self._catch_up(), name="log followers")

    async def _catch_up(self) -> None:
        """Serve the followers that are behind, in turn, a chunk each."""
        while self._behind:
            follow = next(iter(self._behind))
            place = self._behind.pop(follow)
            try:
                self._serve(place, follow)
            except Exception:
                log.exception("reading the log failed")
                self._behind[follow] = place
                await asyncio.sleep(_RETRY_S)
            await asyncio.sleep(0)

    def _serve(self, place: Place, follow: Follow) -> None:
        # As on Kafka, a follower waits for a missing topic.
        if not follow.active or place.tenant not in self.topics:
            return
        extent = self.extent(place)
        if not extent.start <= follow.offset <= extent.end:
            follow.out_of_range()
        elif follow.offset < extent.end:
            _advance(follow, self.read(place, follow.offset, CHUNK_RECORDS_MAX))
            if follow.offset < extent.end:
                self._behind[follow] = place

    def read(self, place: Place, offset: int, limit: int) -> list[Record]:
        extent = self.extent(place)
        offset = max(offset, extent.start)
        stop = min(extent.end, offset + limit)
        if offset >= stop:
            return []
        with self._reporting_faults():
            records = self._open_file.read(place, offset, stop)
        if not records or records[-1][0] != offset + len(records) - 1:
            raise Unavailable(f"the log {self._path} is damaged after offset {offset} of {place}")
        return records

    def offset_at(self, place: Place, time_ms: int) -> int:
        with self._reporting_faults():
            return self._open_file.offset_at(place, self.extent(place), time_ms)

    async def trim(self, before: Mapping[Place, int]) -> None:
        async with self._writing:
            for place, offset in before.items():
                if offset > self.extent(place).end:
                    raise Conflict(f"cannot trim {place.tenant}'s log beyond its end")
            starts = {p: offset for p, offset in before.items() if offset > self.extent(p).start}
            if not starts:
                return
            await self._write(self._open_file.move_starts, starts)
            extents = {place: self.extent(place) for place in starts}
            for place, offset in starts.items():
                extents[place].start = offset
            topics = {place: self.topics[place.tenant] for place in starts}
        for place, offset in starts.items():
            while await self._sweep(topics[place], place, offset):
                pass
        await self._write(self._open_file.shrink)

    async def _sweep(self, topic: StoredTopic, place: Place, offset: int) -> bool:
        async with self._writing:
            if self.topics.get(place.tenant) is not topic:
                return False
            return await self._write(self._open_file.sweep, place, offset)


def _advance(follow: Follow, records: list[Record]) -> None:
    follow.offset += len(records)
    follow.deliver(records, follow.offset)


def _settle(append: _Append, error: Exception | None) -> None:
    if append.written.done():
        return
    if error:
        append.written.set_exception(error)
    else:
        append.written.set_result(None)
