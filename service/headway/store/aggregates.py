"""Aggregates of telemetry, in decimal: 0.1 + 0.2 is 0.3, and large integers keep their digits.

A range is totalled a slice at a time. PostgreSQL does that itself. SQLite has only binary floats,
so its rows are totalled here.
"""

from collections.abc import AsyncGenerator, Callable, Set
from contextlib import aclosing
from decimal import Context, Decimal
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import msgspec
from sqlalchemy import Connection, TextClause, text

from headway.model.errors import Invalid
from headway.model.values import NUMERIC_TEXT, as_number
from headway.store import telemetry
from headway.store.interface import Queries
from headway.store.telemetry import Decode, Moments, Reading, Span, Values

Aggregate = Literal["min", "max", "avg", "sum", "count"]
Number = int | Decimal
Totals = dict[tuple[int, str], tuple[Number, int]]
"""By an interval's start and a key: the running result, and how many values are in it."""

# For one request. They take PostgreSQL some seconds.
READINGS_MAX = 5_000_000
# A slice keeps a connection for some tens of milliseconds, and the event loop for one or two.
SLICE_VALUES = 20_000
SLICE_TOTALS = 400
AVERAGE_DIGITS = 20

# Room for the longest number that is accepted, at any exponent.
_EXACT = Context(prec=4000, traps=[])
_decode: Decode = msgspec.json.Decoder(list[Reading[Any]], float_hook=_EXACT.create_decimal).decode
_decode_totals = msgspec.json.Decoder(list[tuple[int, str, Decimal, int]]).decode
_COMBINE: dict[Aggregate, Callable[[Number, Number], Number]] = {
    "min": min,
    "max": max,
    "avg": _EXACT.add,
    "sum": _EXACT.add,
    "count": max,
}
_SOME_FIELDS = """LATERAL (
    SELECT key, body -> key AS value FROM unnest(CAST(:keys AS text[])) key WHERE body ? key
)"""
_AS_NUMBER = """CASE jsonb_typeof(value)
    WHEN 'number' THEN value::numeric
    WHEN 'string' THEN CASE WHEN value #>> '{}' ~ :numeric_text COLLATE "C"
        THEN (value #>> '{}')::numeric END
END"""


class Question(NamedTuple):
    """With no `keys`, all are taken. `count` takes every value, and the others the numeric ones."""

    keys: Set[str]
    aggregate: Aggregate
    origin: int
    interval: int

    def start_of(self, ts: int) -> int:
        return ts - (ts - self.origin) % self.interval


class Unfinished(Exception):
    """The request has had its share of readings. Another can go on from the interval at `start`."""

    def __init__(self, start: int) -> None:
        self.start = start


async def buckets(store: Queries, span: Span, question: Question) -> AsyncGenerator[Moments, None]:
    """Pages of each interval's start, and for each key its aggregate as JSON."""
    await store.read(_check_first_interval, span, question)
    has_decimals = await store.read(lambda connection: connection.dialect.name == "postgresql")
    total = _total_in_store if has_decimals else _total_here
    combine, rows, taken = _COMBINE[question.aggregate], telemetry.FIRST_PAGE_ROWS, 0
    running: Totals = {}
    while span.start < span.end:
        edge = await store.read(telemetry.read_edge, span, rows - 1)
        part, span = span.split(span.last if edge is None else edge)
        totals = await total(store, part, question)
        taken, rows = taken + rows, _rows_to_take(rows, totals)
        for place, (result, count) in totals.items():
            if not count:
                continue
            if known := running.get(place):
                running[place] = combine(known[0], result), known[1] + count
            else:
                running[place] = result, count
        unfinished = question.start_of(span.first) if span.start < span.end else None
        yield _take_finished(running, unfinished, question.aggregate, span.descending)
        if taken > READINGS_MAX and unfinished is not None:
            raise Unfinished(unfinished)


def _check_first_interval(connection: Connection, span: Span, question: Question) -> None:
    """A request must be able to finish one interval."""
    if (first := telemetry.read_edge(connection, span, 0)) is not None:
        start = question.start_of(first)
        interval, _ = span.split(start if span.descending else start + question.interval - 1)
        if telemetry.read_edge(connection, interval, READINGS_MAX) is not None:
            raise Invalid(
                f"the interval from {start} holds over {READINGS_MAX:,} readings; "
                "give a shorter interval or range"
            )


def _rows_to_take(rows: int, totals: Totals) -> int:
    """For the next slice, going by the last."""
    keys = len({key for _, key in totals}) or 1
    fitting = min(SLICE_VALUES // keys, rows * SLICE_TOTALS // (len(totals) or 1))
    if len(totals) <= 2 * keys:  # fewer rows would give no fewer totals
        fitting = SLICE_VALUES // keys
    return max(1, min(rows * telemetry.PAGE_GROWTH_MAX, fitting))


def _take_finished(
    running: Totals, unfinished: int | None, aggregate: Aggregate, descending: bool
) -> Moments:
    page: dict[int, Values] = {}
    for start, key in sorted(running, reverse=descending):
        if start != unfinished:
            result, count = running.pop((start, key))
            if aggregate == "avg":
                result = _dividing(Decimal(result).adjusted() + 1).divide(result, count)
            page.setdefault(start, {})[key] = str(
                count if aggregate == "count" else result
            ).encode()
    return page


@lru_cache
def _dividing(whole_digits: int) -> Context:
    return Context(prec=max(AVERAGE_DIGITS, whole_digits), traps=[])


async def _total_here(store: Queries, span: Span, question: Question) -> Totals:
    keys, totals = question.keys, Totals()
    combine, counting = _COMBINE[question.aggregate], question.aggregate == "count"
    async with aclosing(telemetry.moments(store, span, _decode, keys)) as pages:
        async for page in pages:
            for ts, values in page.items():
                start = question.start_of(ts)
                for key in values.keys() & keys if keys else values:
                    number = 0 if counting else values[key]
                    if type(number) is not Decimal and type(number) is not int:
                        if as_number(number) is None:
                            continue
                        number = Decimal(number)
                    if known := totals.get((start, key)):
                        totals[start, key] = combine(known[0], number), known[1] + 1
                    else:
                        totals[start, key] = number, 1
    return totals


async def _total_in_store(store: Queries, span: Span, question: Question) -> Totals:
    statement = _totals_statement(question.aggregate, bool(question.keys))
    values = span._asdict() | question._asdict()
    values.update(keys=[*question.keys], numeric_text=NUMERIC_TEXT)
    found = await store.read(lambda connection: connection.scalar(statement, values))
    return {(row[0], row[1]): row[2:] for row in _decode_totals(found or "[]")}


@cache
def _totals_statement(aggregate: Aggregate, some_keys: bool) -> TextClause:
    """The slice is set apart, or the planner would start parallel workers for so little."""
    fields = _SOME_FIELDS if some_keys else "jsonb_each(body)"
    number = "0" if aggregate == "count" else _AS_NUMBER
    function = aggregate if aggregate in ("min", "max") else "sum"
    return text(f"""
        WITH slice AS MATERIALIZED (
            SELECT ts, arrival, sequence, body FROM readings
            WHERE tenant = :tenant AND entity = :entity AND ts >= :start AND ts < :end
        ), last_written AS (
            SELECT DISTINCT ON (ts, key) ts, key COLLATE "C" AS key, {number} AS number
            FROM slice, {fields} field
            ORDER BY ts, key, arrival DESC, sequence DESC
        ), totals AS (
            SELECT ts - (ts - :origin) % :interval AS start, key,
                coalesce({function}(number), 0)::text AS result, count(number)
            FROM last_written GROUP BY start, key
        )
        SELECT json_agg(json_build_array(start, key, result, count))::text FROM totals
    """)
