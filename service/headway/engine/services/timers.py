"""Fires a partition's timers. They stay in the store; only a page of due ones is in memory."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from headway.engine.gate import DELAY_TIMER
from headway.engine.job import Job, Service
from headway.model.envelope import TIME_MAX_MS
from headway.model.lanes import CANCEL, KINDS, Lane
from headway.model.message import Message
from headway.store import state as queries
from headway.store.batch import Batch, Row
from headway.store.tables.effects import timers

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

PAGE = 500
# About a millisecond of the event loop.
DECODED_AT_ONCE = 64
# The wall clock may be set while a sleep is under way.
SLEEP_MAX_S = 10
_LANE, _DUE = 4, 5
_CANCEL_LEVEL = KINDS[CANCEL].priority or 0


class Timers(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._lanes = [_LaneTimers(tenure, lane) for lane in Lane]

    async def run(self) -> None:
        for lane in self._lanes:
            self.tenure.actor.run_task(lane.run())

    def committed(self, batch: Batch) -> None:
        changes = batch.rows.get(timers, {})
        for lane in self._lanes:
            lane.committed(batch, changes)


class _LaneTimers:
    def __init__(self, tenure: "Tenure", lane: Lane) -> None:
        self._tenure = tenure
        self._lane = lane
        self._next_due = 0
        self._woken = asyncio.Event()
        self._changed: set[Row] | None = None
        """While a page is being read, the timers committed since it was asked for."""
        self._standing: set[Row] = set()
        """The timers of the page that is out which no commit has changed since."""
        self._unfired = 0
        self._fired_in: Batch | None = None

    def committed(self, batch: Batch, changes: dict[Row, Row | None]) -> None:
        if self._changed is not None:
            self._changed.update(changes)
        self._standing.difference_update(changes)
        due = [row[_DUE] for row in changes.values() if row and row[_LANE] == self._lane]
        if due and min(due) < self._next_due:
            self._next_due = min(due)
            self._woken.set()
        elif batch is self._fired_in:
            self._woken.set()

    async def run(self) -> None:
        now_ms = self._tenure.run.now_ms
        while True:
            self._woken.clear()
            if now_ms() >= self._next_due:
                await self._fire_page(now_ms())
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(min((self._next_due - now_ms()) / 1000, SLEEP_MAX_S)):
                    await self._woken.wait()

    async def _fire_page(self, now_ms: int) -> None:
        tenure = self._tenure
        self._next_due, self._changed = TIME_MAX_MS, set()
        rows, following = await tenure.run.queries.read(
            queries.read_due_timers, tenure.actor.place, self._lane, now_ms, PAGE
        )
        self._standing, self._changed = {row[:3] for row in rows} - self._changed, None
        self._next_due = min(
            self._next_due, now_ms if len(rows) == PAGE else following or TIME_MAX_MS
        )
        if rows:
            await self._let_cancels_in()
            await tenure.state.load(list({r.entity for r in rows} - tenure.state.entities.keys()))
            self._unfired, self._fired_in = len(rows), None
            for start in range(0, len(rows), DECODED_AT_ONCE):
                self._submit(rows[start : start + DECODED_AT_ONCE])
                await asyncio.sleep(0)
            while self._unfired or not (self._fired_in and self._fired_in.committed):
                self._woken.clear()
                await self._woken.wait()
        self._fired_in = None

    async def _let_cancels_in(self) -> None:
        """Wait until every cancel that was accepted before now has run."""
        feed = self._tenure.feeds[Lane.HIGH]
        bounds = await self._tenure.context.transport.bounds([feed.stream])
        await feed.passed(_CANCEL_LEVEL, bounds[feed.stream].end)

    def _submit(self, rows: Sequence[Any]) -> None:
        keys, values = [row.entity.encode() for row in rows], [row.envelope for row in rows]
        messages = self._tenure.tenant.envelopes.decode_all(keys, values)
        for row, message in zip(rows, messages, strict=True):
            delayed = row.name.startswith(DELAY_TIMER)
            begin = partial(self._begin, row[:3], message if delayed else None)
            self._tenure.submit(Job(f"timer {row.sequence}", message, begin, accepted=delayed))

    def _begin(self, key: Row, delayed: Message | None) -> bool:
        tenure = self._tenure
        self._unfired -= 1
        self._fired_in = tenure.run.batch
        uncommitted = (batch.rows.get(timers, ()) for batch in tenure.work.uncommitted())
        if key not in self._standing or any(key in changes for changes in uncommitted):
            return False
        tenure.run.delete(timers, key)
        if delayed is not None:
            tenure.gate.delay_ended(delayed)
        return True
