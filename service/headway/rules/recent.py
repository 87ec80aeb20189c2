"""Devices' readings from some time on, read from the store once and kept up from what is saved."""

from collections.abc import Callable, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from headway.model.envelope import TIME_MAX_MS
from headway.rules.latest import uncommitted_readings
from headway.rules.node import Later, NodeFailure, Outcome
from headway.rules.run import Run
from headway.store import telemetry
from headway.store.batch import Batch, Row
from headway.store.interface import Queries
from headway.store.tables.workflow import keyed_readings
from headway.store.telemetry import Reading, Span

# The partition waits while they are read.
ROWS_MAX = 20_000
# What the retention deletes shows after this long at most.
KEPT_MS = 60_000
ROWS_KEPT_MIN, ROWS_KEPT_MAX = 100, 1000
SERIES_BYTES = 1000
POINT_BYTES = 220

Points = dict[str, dict[int, tuple[int, int, bytes]]]
"""By key and `ts`: the arrival, sequence and JSON of the last write."""

_decode_fields = msgspec.json.Decoder(dict[str, Raw]).decode


@dataclass(slots=True)
class _Series:
    """All that some keys have had since `start`."""

    start: int
    points: Points | None
    """None if that is too much to keep."""
    size: int = SERIES_BYTES
    batches: set[int] = field(default_factory=set)
    """The numbers of the batches that have added to it, while they may be uncommitted."""


class Recent:
    """One partition's cache. A series is for one node and its keys."""

    def __init__(self, bytes_max: Callable[[], int]) -> None:
        self._bytes_max = bytes_max
        self._entities: dict[str, dict[tuple[str, ...], _Series]] = {}
        self._rows_seen: dict[int, int] = {}
        self._size = 0
        self._cleared_ms = 0

    def read(
        self,
        run: Run,
        asker: str,
        span: Span,
        keys: list[str],
        limit: int,
        then: Callable[[Points], Outcome],
    ) -> Outcome:
        """As `read_points`, but the points may also reach past the span."""
        now_ms, question = run.now_ms(), (asker, *keys)
        if now_ms - self._cleared_ms > KEPT_MS:
            self._entities, self._size, self._cleared_ms = {}, 0, now_ms
        series = self._entities.get(run.entity, {}).get(question)
        if series is None:
            if self._size < self._bytes_max():
                again = partial(self.read, run, asker, span, keys, limit, then)
                return self._load(run, question, span, limit, again)
        elif series.points is not None and series.start <= span.start:
            self._catch_up(batch for batches in run.batches.values() for batch in batches)
            if series.points is not None:
                _depend(run, series)
                self._trim(series, span)
                return then(series.points)
        return read_points(run, span, keys, limit, then)

    def committed(self, batch: Batch, now_ms: int) -> None:
        has_deleted = batch.rows.get(keyed_readings)  # as a repair does
        if self._entities and (has_deleted or now_ms - self._cleared_ms > KEPT_MS):
            self._entities, self._size = {}, 0
        if self._entities:
            self._catch_up([batch])
        self._rows_seen.pop(batch.number, None)

    def _load(
        self,
        run: Run,
        question: tuple[str, ...],
        span: Span,
        limit: int,
        then: Callable[[], Outcome],
    ) -> Later:
        unstored = list(uncommitted_readings(run))
        # A reading that is a little older than this one is served too.
        start = max(0, span.start - (span.end - span.start) // 8)
        onward = span._replace(start=start, end=TIME_MAX_MS + 1, descending=False)

        def install(points: Points | None) -> Outcome:
            series = _Series(start, points)
            series.size += sum(map(_size_of, (points or {}).values()))
            self._entities.setdefault(run.entity, {})[question] = series
            self._size += series.size
            for batch, row in unstored:
                self._note(series, batch, row)
            return then()

        # For a short list, a query is cheaper than keeping a long range.
        rows_max = min(max(limit, ROWS_KEPT_MIN), ROWS_KEPT_MAX)
        return Later(partial(_scan, run.queries, onward, question[1:], None, rows_max), install)

    def _catch_up(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            seen = self._rows_seen.get(batch.number, 0)
            if seen < len(batch.readings):
                self._rows_seen[batch.number] = len(batch.readings)
                for row in batch.readings[seen:]:
                    for series in self._entities.get(row[4], {}).values():
                        self._note(series, batch, row)

    def _note(self, series: _Series, batch: Batch, row: Row) -> None:
        if series.points is None or row[0] < series.start:
            return
        series.batches.add(batch.number)
        self._grow(series, _add(series.points, _reading(row)))
        is_long = any(len(points) > 2 * ROWS_KEPT_MAX for points in series.points.values())
        if is_long or self._size > 2 * self._bytes_max():
            series.points = None
            self._grow(series, SERIES_BYTES - series.size)

    def _trim(self, series: _Series, span: Span) -> None:
        """Forget what the spans have left behind, once that is as long as one of them."""
        length = span.end - span.start
        if series.points and span.start - series.start > length > 0:
            series.start = span.start - length // 8
            for key, points in series.points.items():
                kept = series.points[key] = {t: p for t, p in points.items() if t >= series.start}
                self._grow(series, _size_of(kept) - _size_of(points))

    def _grow(self, series: _Series, size: int) -> None:
        series.size += size
        self._size += size


def read_points(
    run: Run, span: Span, keys: list[str], limit: int, then: Callable[[Points], Outcome]
) -> Later:
    """Call `then` with the keys' points in a span, or at least the first `limit` of each."""
    unstored = []
    for batch, row in uncommitted_readings(run):
        if span.start <= row[0] < span.end:
            unstored.append(_reading(row))
            if batch.lane is not run.batch.lane:
                run.batch.depend_on(batch)

    def finish(points: Points | None) -> Outcome:
        if points is None:
            raise NodeFailure(f"the range holds over {ROWS_MAX:,} readings")
        for reading in unstored:
            _add(points, reading)
        return then(points)

    enough = limit if limit < ROWS_MAX else None
    return Later(partial(_scan, run.queries, span, keys, enough, ROWS_MAX), finish)


async def _scan(
    store: Queries, span: Span, keys: Iterable[str], enough: int | None, rows_max: int
) -> Points | None:
    """None if it takes more than `rows_max` rows."""
    points: Points = {key: {} for key in keys}
    async with aclosing(telemetry.scan(store, span, telemetry.decode_verbatim)) as pages:
        async for page in pages:
            for reading in page:
                _add(points, reading)
            # One more than is wanted, as the next page may hold a later write for the last `ts`.
            if enough and all(len(found) > enough for found in points.values()):
                break
            if (rows_max := rows_max - len(page)) < 0:
                return None
    return points


def _reading(row: Row) -> Reading[Any]:
    return Reading(row[0], row[1], row[2], _decode_fields(row[5]))


def _add(points: Points, reading: Reading[Any]) -> int:
    """Returns how many bytes the points have grown by."""
    grown = 0
    for key, known in points.items():
        if (raw := reading.body.get(key)) is not None:
            held = known.get(reading.ts)
            if held is None or held[:2] < (reading.arrival, reading.sequence):
                known[reading.ts] = (reading.arrival, reading.sequence, bytes(raw))
                grown += len(raw) + (-len(held[2]) if held else POINT_BYTES)
    return grown


def _size_of(points: dict[int, tuple[int, int, bytes]]) -> int:
    return sum([POINT_BYTES + len(json) for _, _, json in points.values()])


def _depend(run: Run, series: _Series) -> None:
    uncommitted = set()
    for batches in run.batches.values():
        for batch in batches:
            if batch.number in series.batches:
                uncommitted.add(batch.number)
                if batch.lane is not run.batch.lane:
                    run.batch.depend_on(batch)
    series.batches = uncommitted
