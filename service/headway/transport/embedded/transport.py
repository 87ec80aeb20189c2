"""`Transport` on the embedded log."""

import asyncio
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from headway.model.clock import Clock
from headway.model.lanes import Lane
from headway.transport.delivery import (
    CHUNK_RECORDS_MAX,
    READ_BYTES_MAX,
    Follow,
    check_sizes,
    shorten_gil_waits,
)
from headway.transport.embedded.file import Place
from headway.transport.embedded.lane import LaneLog
from headway.transport.interface import Bounds, Finding, Membership, Record, Sink, Stream, Topic

_FREE_BYTES_LOW = 1 << 30


class _Shared:
    """What the nodes on one log have in common."""

    def __init__(self, directory: Path | None, clock: Clock) -> None:
        self.directory = directory
        self.lanes = {
            lane: LaneLog(directory / f"log-{lane.label}.sqlite" if directory else None, clock)
            for lane in Lane
        }
        self.started: list[EmbeddedTransport] = []
        self.memberships: list[_Membership] = []

    async def open(self) -> None:
        if self.directory:
            shorten_gil_waits()
        for lane in self.lanes.values():
            await lane.open()

    async def close(self) -> None:
        for lane in self.lanes.values():
            await lane.close()


class _Membership:
    def __init__(self, node: str, group: list["_Membership"]) -> None:
        self.node = node
        self._group = group
        group.append(self)

    async def members(self) -> frozenset[str]:
        return frozenset(member.node for member in self._group)

    async def leave(self) -> None:
        if self in self._group:
            self._group.remove(self)


class EmbeddedTransport:
    """Without a directory the log is in memory, and runs on the event loop alone."""

    def __init__(self, directory: Path | None, clock: Clock) -> None:
        self._clock = clock
        self._shared = _Shared(directory, clock)
        self._follows: dict[Stream, Follow] = {}
        self._listeners: list[Callable[[bytes], None]] = []
        self._memberships: list[_Membership] = []

    def for_node(self) -> "EmbeddedTransport":
        """Another node's transport on the same log, with its own follows and listeners."""
        other = EmbeddedTransport(None, self._clock)
        other._shared = self._shared
        return other

    async def start(self) -> None:
        try:
            await self._shared.open()
        except BaseException:
            await self.close()
            raise
        if self not in self._shared.started:
            self._shared.started.append(self)

    async def close(self) -> None:
        for stream in list(self._follows):
            self.unfollow(stream)
        self._listeners.clear()
        while self._memberships:
            await self._memberships.pop().leave()
        if self in self._shared.started:
            self._shared.started.remove(self)
        if not self._shared.started:
            await self._shared.close()

    # Changes are shielded: a write goes on in its thread, and memory must still learn of it.

    async def create_topics(self, tenant: str, partitions: int) -> dict[Lane, Topic]:
        return {
            lane: await asyncio.shield(log.create(tenant, partitions))
            for lane, log in self._shared.lanes.items()
        }

    async def describe_topics(self, tenants: Sequence[str]) -> dict[tuple[str, Lane], Topic]:
        return {
            (tenant, lane): log.topics[tenant].describe()
            for tenant in tenants
            for lane, log in self._shared.lanes.items()
            if tenant in log.topics
        }

    async def delete_topics(self, tenant: str) -> None:
        for log in self._shared.lanes.values():
            await asyncio.shield(log.delete(tenant))

    async def append(
        self, tenant: str, lane: Lane, partitions: int, records: Sequence[tuple[bytes, bytes]]
    ) -> None:
        if records:
            check_sizes(records)
            await self._shared.lanes[lane].append(tenant, partitions, records)

    def follow(self, stream: Stream, offset: int, sink: Sink) -> None:
        self.unfollow(stream)
        self._follows[stream] = follow = Follow(offset, sink)
        self._log(stream).follow(_place(stream), follow)

    def unfollow(self, stream: Stream) -> None:
        if follow := self._follows.pop(stream, None):
            self._log(stream).unfollow(_place(stream), follow)

    async def read(self, stream: Stream, offset: int, limit: int) -> list[Record]:
        records: list[Record] = []
        size = 0
        while len(records) < limit and size < READ_BYTES_MAX:
            await asyncio.sleep(0)  # The loop itself reads, so a long read goes in chunks.
            wanted = min(limit - len(records), CHUNK_RECORDS_MAX)
            chunk = self._log(stream).read(_place(stream), offset, wanted)
            if not chunk:
                break
            records += chunk
            size += sum(len(value or b"") for _, _, value in chunk)
            offset = chunk[-1][0] + 1
        return records

    async def bounds(self, streams: Sequence[Stream]) -> dict[Stream, Bounds]:
        extents = {stream: self._log(stream).extent(_place(stream)) for stream in streams}
        return {stream: Bounds(extent.start, extent.end) for stream, extent in extents.items()}

    async def offset_at(self, stream: Stream, time_ms: int) -> int:
        return self._log(stream).offset_at(_place(stream), time_ms)

    async def trim(self, before: Mapping[Stream, int]) -> None:
        for lane, log in self._shared.lanes.items():
            if offsets := {_place(s): offset for s, offset in before.items() if s.lane == lane}:
                await asyncio.shield(log.trim(offsets))

    async def mirror(self, offsets: Mapping[Stream, int]) -> None:
        """The embedded log has no lag tools to show them to."""

    async def announce(self, notice: bytes) -> None:
        loop = asyncio.get_running_loop()
        for node in self._shared.started:
            for listener in node._listeners:
                loop.call_soon(node._tell, listener, notice)

    def _tell(self, listener: Callable[[bytes], None], notice: bytes) -> None:
        if listener in self._listeners:
            listener(notice)

    def listen(self, listener: Callable[[bytes], None]) -> None:
        self._listeners.append(listener)

    async def join(self, node: str) -> Membership:
        membership = _Membership(node, self._shared.memberships)
        self._memberships.append(membership)
        return membership

    async def refuse_unsafe(self, tenants: Sequence[str]) -> dict[str, str]:
        """The embedded log has no retention."""
        return {}

    async def list_tenants(self) -> set[str]:
        return {tenant for log in self._shared.lanes.values() for tenant in log.topics}

    async def check(self, tenants: Sequence[str]) -> list[Finding]:
        found = await self.describe_topics(tenants)
        missing = [f"{t}.{lane.label}" for t in tenants for lane in Lane if (t, lane) not in found]
        findings = [
            Finding("topics", "error", f"the log lacks {', '.join(missing)}")
            if missing
            else Finding("topics", "ok", "every tenant has both lanes")
        ]
        if directory := self._shared.directory:
            free = shutil.disk_usage(directory).free
            detail = f"{free >> 20} MiB are free in {directory}"
            findings.append(Finding("disk", "warning" if free < _FREE_BYTES_LOW else "ok", detail))
        return findings

    def _log(self, stream: Stream) -> LaneLog:
        return self._shared.lanes[stream.lane]


def _place(stream: Stream) -> Place:
    return Place(stream.tenant, stream.partition)
