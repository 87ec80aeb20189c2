"""Fills one lane of a partition's mailbox from the log, and knows how far that lane has come."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from headway.actors import Actor
from headway.actors.mailbox import LEVELS_OF
from headway.model.envelope import peek_priority
from headway.model.lanes import Lane
from headway.store.batch import Progress
from headway.transport.interface import Record, Stream, Transport

# Stopping a stream throws its prefetch away, so the marks are wide. The high lane's read-ahead is
# also the window within which higher levels overtake.
READ_AHEAD_MAX = {Lane.NORMAL: 16_000, Lane.HIGH: 4_000}
READ_AHEAD_MIN = 16
READ_AHEAD_BYTES = 32 * 2**20
"""For each lane, shared by the partitions that have mail."""
RECORD_OVERHEAD_BYTES = 220
UNPACKED_MAX = 32
"""So few records go straight to the mailbox."""
PARCEL_RECORDS = 250
HIGH_PARCELS_PER_TURN = 4
MAILBOX_CAPACITY = 64_000

_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(list[Record]).decode


class _Parcel(NamedTuple):
    """Records that wait for the mailbox, packed into a third of their memory.

    Every partition with a backlog holds at least one fetch, however many there are.
    """

    first: int
    records: int
    packed: bytes


class Feed:
    def __init__(
        self,
        actor: Actor,
        transport: Transport,
        stream: Stream,
        progress: Progress,
        with_mail: set["Feed"],
        on_gap: Callable[[], None],
        on_out_of_range: Callable[[], None],
    ) -> None:
        self.stream = stream
        self.fetched = progress.offset
        self.finished = 0
        """Records finished since the last cut."""
        self.record_bytes = 100.0
        self.drop_before = 0
        self._actor = actor
        self._transport = transport
        self._reached = progress
        self._with_mail = with_mail
        self._on_gap = on_gap
        self._on_out_of_range = on_out_of_range
        self._following = False
        self._parcels: deque[_Parcel] = deque()
        self._packed = 0
        self._watchers: list[asyncio.Future[None]] = []

    def follow(self) -> None:
        self._following = True
        self._transport.follow(self.stream, self.fetched, self)

    def close(self) -> None:
        self._with_mail.discard(self)
        self._unfollow()

    def deliver(self, records: list[Record], next_offset: int) -> None:
        moved, self.fetched = next_offset != self.fetched, next_offset
        if records:
            self._with_mail.add(self)
            size = self._take(records) / len(records)
            self.record_bytes = max(size, (size + 3 * self.record_bytes) / 4)
        depth = self.depth()
        if depth >= self._high_water():
            self._unfollow()
        elif moved and not depth:
            self._on_gap()
        self._wake_watchers()

    def out_of_range(self) -> None:
        self._following = False
        self._on_out_of_range()

    def turn_begins(self) -> bool:
        """False if the turn has gone on finding levels, of which a higher one may go first."""
        lane, mailbox = self.stream.lane, self._actor.mailbox
        if self._parcels and lane is Lane.HIGH:
            for _ in range(min(HIGH_PARCELS_PER_TURN, len(self._parcels))):
                self._post(self._open_parcel())
            self._wake_watchers()
            return False
        if self._parcels and mailbox.depth(lane) < UNPACKED_MAX:
            mailbox.add(0, self._open_parcel())  # Telling would ask for a second turn.
        return True

    def turn_ended(self) -> None:
        self._open_parcels_due()
        depth = self.depth()
        if not depth:
            self._with_mail.discard(self)
        if not self._following and depth <= self._high_water() // 2:
            self.follow()
        self._wake_watchers()

    def depth(self) -> int:
        """What has been read and waits for its turn."""
        return self._actor.mailbox.depth(self.stream.lane) + self._packed

    def unfinished(self, level: int) -> int:
        """The offset below which a level is finished."""
        mail = self._actor.mailbox.levels[level]
        unread = self._parcels[0].first if self._parcels else self.fetched
        first = next((item[0] for item in mail if type(item) is tuple), unread)
        return max(first, self._reached.levels.get(level, 0))

    async def passed(self, level: int, offset: int) -> None:
        while self.unfinished(level) < offset:
            if self._parcels:  # A paused lane has no turns that would open them.
                self._post(self._open_parcel())
                await asyncio.sleep(0)
                continue
            self._watchers.append(asyncio.get_running_loop().create_future())
            await self._watchers[-1]

    def keys_ahead(self, level: int, limit: int) -> set[bytes]:
        mail: Any = islice(self._actor.mailbox.levels[level], limit)
        return {item[1] for item in mail if type(item) is tuple and item[1]}

    def cut(self) -> Progress:
        """Call between runs: a record that has left the mailbox counts as finished."""
        heads = {level: self.unfinished(level) for level in LEVELS_OF[self.stream.lane]}
        before, offset = self._reached, min(heads.values())
        levels = {level: head for level, head in heads.items() if head > offset}
        ahead = max(0, before.ahead + self.finished - (offset - before.offset)) if levels else 0
        self.finished = 0
        self._reached = Progress(offset, levels, ahead)
        return self._reached

    def _take(self, records: list[Record]) -> int:
        """Returns their size in bytes."""
        if len(records) <= UNPACKED_MAX and not self._parcels:
            self._post(records)
            return sum([len(record[2] or b"") for record in records])
        size = 0
        for start in range(0, len(records), PARCEL_RECORDS):
            some = records[start : start + PARCEL_RECORDS]
            if self.stream.lane is Lane.NORMAL and len(some) > UNPACKED_MAX:
                # One record earns the partition its turn, and the rest stay packed until then.
                size += self._add_parcel(some[:1]) + self._add_parcel(some[1:])
            else:
                size += self._add_parcel(some)
        self._open_parcels_due()
        return size

    def _add_parcel(self, records: list[Record]) -> int:
        packed = memoryview(_pack(records)).tobytes()  # without the encoder's spare room
        self._parcels.append(_Parcel(records[0][0], len(records), packed))
        self._packed += len(records)
        return len(packed)

    def _open_parcels_due(self) -> None:
        """Those that are small, and one more if the partition's next turn needs it."""
        while self._parcels and (self._parcels[0].records <= UNPACKED_MAX or self._lacks_records()):
            self._post(self._open_parcel())

    def _lacks_records(self) -> bool:
        # Behind a job, so that a flood of timers cannot keep the log's records out.
        levels = (self._actor.mailbox.levels[level] for level in LEVELS_OF[self.stream.lane])
        return not any(mail and type(mail[-1]) is tuple for mail in levels)

    def _open_parcel(self) -> list[Record]:
        parcel = self._parcels.popleft()
        self._packed -= parcel.records
        return _unpack(parcel.packed)

    def _post(self, records: list[Record]) -> None:
        if self.stream.lane is Lane.NORMAL:
            self._actor.tell_all(0, records)
            return
        by_level = defaultdict(list)
        finished_below = self._reached.levels
        for record in records:
            # A record that does not belong here is dead-lettered in its turn, at the lowest level.
            level = peek_priority(record[2]) or 1
            if record[0] >= finished_below.get(level, 0):
                by_level[level].append(record)
        for level, some in by_level.items():
            self._actor.tell_all(level, some)

    def _high_water(self) -> int:
        budget = READ_AHEAD_BYTES / max(1, len(self._with_mail))
        fitting = int(budget / (self.record_bytes + RECORD_OVERHEAD_BYTES))
        return min(max(fitting, READ_AHEAD_MIN), READ_AHEAD_MAX[self.stream.lane])

    def _unfollow(self) -> None:
        if self._following:
            self._following = False
            self._transport.unfollow(self.stream)

    def _wake_watchers(self) -> None:
        while self._watchers:
            if not (watcher := self._watchers.pop()).done():
                watcher.set_result(None)
