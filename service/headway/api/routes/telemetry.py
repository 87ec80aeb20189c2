"""What a device has reported: telemetry, attributes and counters."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Set
from contextlib import aclosing
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from headway.api.access import Access
from headway.api.call import Call
from headway.api.paging import Cursor, Time, read_cursor, write_cursor
from headway.api.routing import DEVICE, TENANT, Parameters, Routes
from headway.model.envelope import TIME_MAX_MS
from headway.model.errors import Invalid
from headway.model.lanes import Lane
from headway.model.slots import KEY_WINDOWS, SCOPES, attribute_slot, counter_slot
from headway.store import aggregates, devices, fleet, telemetry
from headway.store.telemetry import Moments, Span

# A page ends early at this size, however many keys each reading has.
ANSWER_BYTES_MAX = 32 * 1024 * 1024
END_OF_TIME = TIME_MAX_MS + 1
WINDOW_SLOTS = KEY_WINDOWS[Lane.NORMAL].removesuffix(Lane.NORMAL.label)

routes = Routes("telemetry")


class KeyFilter(Parameters, frozen=True, kw_only=True):
    keys: Annotated[str, Meta(description="Keys, separated by commas; all if left out.")] = ""
    key: list[str] = msgspec.field(default_factory=list)
    """One key, taken as it is; it may be repeated."""

    def wanted(self) -> set[str]:
        listed = [key for key in self.keys.split(",") if key]
        return {*listed, *(key.strip() for key in listed), *self.key}


class Range(KeyFilter, frozen=True, kw_only=True):
    start: Time = 0
    end: Time = END_OF_TIME
    limit: Annotated[int, Meta(ge=1, le=50_000, description="The most points of a key.")] = 1000
    agg: aggregates.Aggregate | None = None
    interval: Annotated[int, Meta(ge=1, le=END_OF_TIME, description="Milliseconds.")] | None = None
    order: Literal["asc", "desc"] = "asc"
    cursor: Cursor | None = None

    def __post_init__(self) -> None:
        if self.start > self.end:
            raise Invalid(f"start ({self.start}) is after end ({self.end})")
        if self.interval and not self.agg:
            raise Invalid("interval needs agg: min, max, avg, sum or count")


class Point(msgspec.Struct):
    ts: int
    value: Raw


class Series(msgspec.Struct):
    series: dict[str, list[Point]]
    next: str | None


@routes.add("GET", DEVICE + "/latest", Access.READ)
async def get_latest(call: Call, device: str, query: KeyFilter) -> dict[str, Point]:
    """Each key's latest reading."""
    slots = await _read_slots(call, device, WINDOW_SLOTS)
    windows = fleet.join_windows(slots.values(), query.wanted())
    latest = await telemetry.read_latest(call.context.store, call.tenant.id, device, windows)
    return {key: Point(ts, value) for key, (ts, value) in latest.items()}


@routes.add("GET", DEVICE + "/telemetry", Access.READ)
async def get_telemetry(call: Call, device: str, query: Range) -> Series:
    """Readings with `start` <= ts < `end`, or their aggregates, oldest first.

    Intervals count from `start`; with no `interval`, the whole range is one.
    """
    store, wanted, step = call.context.store, query.wanted(), 1
    span = Span(call.tenant.id, device, query.start, query.end, query.order == "desc")
    if query.agg:
        step = query.interval or END_OF_TIME
    if (resume := read_cursor(query.cursor, Time)) is not None:
        if span.descending:
            span = span._replace(end=min(span.end, resume + step))
        else:
            span = span._replace(start=max(span.start, resume))
    if query.agg:
        question = aggregates.Question(wanted, query.agg, query.start, step)
        pages = aggregates.buckets(store, span, question)
    else:
        pages = telemetry.moments(store, span, telemetry.decode_verbatim, wanted)
    answer = await _collect(pages, wanted, query.limit)
    if not answer.series:
        await _read_slots(call, device, WINDOW_SLOTS)
    return answer


async def _collect(pages: AsyncGenerator[Moments, None], wanted: Set[str], limit: int) -> Series:
    """Encode the points as they come: 50,000 at once would hold up the event loop."""
    encoded: defaultdict[str, bytearray] = defaultdict(bytearray)
    resume, room = None, limit
    async with aclosing(pages):
        while resume is None:
            try:
                page = await anext(pages)
            except StopAsyncIteration:
                break
            except aggregates.Unfinished as cut:
                resume = write_cursor(cut.start)
                break
            if sum(map(len, encoded.values())) > ANSWER_BYTES_MAX:
                room = 0
            for ts, values in page.items():
                if not (keys := values.keys() & wanted if wanted else values):
                    continue
                if not room:
                    resume = write_cursor(ts)
                    break
                room -= 1
                for key in keys:
                    encoded[key] += b',{"ts":%d,"value":%b}' % (ts, values[key])
    series: dict[str, Any] = {key: Raw(b"[" + encoded[key][1:] + b"]") for key in sorted(encoded)}
    return Series(series, resume)


@routes.add("GET", DEVICE + "/attributes", Access.READ)
async def get_attributes(call: Call, device: str) -> dict[str, dict[str, Point]]:
    """A device's attributes, by scope."""
    return {scope: await _read_attributes(call, device, scope) for scope in SCOPES}


@routes.add("GET", DEVICE + "/attributes/{scope}", Access.READ)
async def get_attributes_in_scope(
    call: Call, device: str, scope: Literal["client", "shared", "server"], query: KeyFilter
) -> dict[str, Point]:
    """A device's attributes in one scope."""
    found, wanted = await _read_attributes(call, device, scope), query.wanted()
    return {key: point for key, point in found.items() if not wanted or key in wanted}


@routes.add("GET", DEVICE + "/counters", Access.READ)
async def get_counters(call: Call, device: str) -> dict[str, int]:
    """What the chain's `counter` nodes have counted for a device."""
    slots = await _read_slots(call, device, counter_slot())
    return {name: int(value) for name, value in slots.items()}


@routes.add("GET", TENANT + "/counters", Access.READ)
async def get_counter_totals(call: Call) -> dict[str, int]:
    """Each counter, summed over the devices."""
    return await call.context.store.read(devices.sum_slots, call.tenant.id, counter_slot())


async def _read_attributes(call: Call, device: str, scope: str) -> dict[str, Point]:
    found = {}
    for key, slot in (await _read_slots(call, device, attribute_slot(scope))).items():
        text, time, _ = msgspec.json.decode(slot)
        if text is not None:
            found[key] = Point(time, Raw(text))
    return found


async def _read_slots(call: Call, device: str, prefix: str) -> dict[str, str]:
    """Raises `NotFound` for a device that is not registered and has left nothing behind."""
    store, tenant = call.context.store, call.tenant
    place = (tenant.id, tenant.partition_of(device), device)
    slots = await store.read(devices.read_slots, *place, prefix)
    if not (slots or device in tenant.devices or await store.read(devices.read_slots, *place, "")):
        await store.read(devices.read_device, tenant.id, device)
    return slots
