"""Alarms."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import read_until
from headway.api.orders import ORDER_STATUSES, order
from headway.api.paging import Page, Paging, Text, Time, page_of, read_cursor, write_cursor
from headway.api.routing import TENANT, Parameters, Routes
from headway.model.device import hash_token
from headway.model.entities import EntityKind
from headway.model.errors import Invalid, Throttled, Unavailable
from headway.model.lanes import ALARM_ACKNOWLEDGED, ALARM_CLEARED, Lane
from headway.model.names import DEVICE, entity_key
from headway.rules.alarm_messages import alarm_body
from headway.rules.alarms import Alarm as StoredAlarm
from headway.store import alarms

EVENTS_POLL_S = 0.2
KEEP_ALIVE_S = 15
# Each one polls the store.
STREAMS_MAX = 100
_EVENTS_PER_READ = 200

routes = Routes("alarms")

Sequence = Annotated[int, Meta(ge=-1, le=2**62)]


class AlarmFilter(Paging, frozen=True, kw_only=True):
    device: str | None = None
    kind: Annotated[EntityKind, Meta(description="Of the entity that `device` names.")] = "device"
    type: str | None = None
    severity: str | None = None
    active: bool | None = None
    late: bool | None = None
    start: Time | None = None
    end: Time | None = None


class Alarm(msgspec.Struct):
    """A `late` alarm records readings that came after a newer verdict; it is never active."""

    id: str
    kind: str
    device: str
    type: str
    severity: str
    active: bool
    late: bool
    backfill: bool
    start_ts: int
    last_ts: int
    end_ts: int | None
    acknowledged_ts: int | None
    details: msgspec.Raw


class AlarmEvent(msgspec.Struct):
    """`alarm` is as it was after the change."""

    change: Literal["created", "late", "severity_changed", "acknowledged", "cleared"]
    time: int
    alarm: Alarm


class Resume(Parameters, frozen=True, kw_only=True):
    after: (
        Annotated[str, Meta(description="An event's id, or `start`; by default, now.")] | None
    ) = None


def _describe_event(row: Any) -> AlarmEvent:
    alarm = StoredAlarm(*msgspec.json.decode(row.snapshot))
    return AlarmEvent(row.change, row.time, _describe(alarm))


def _describe(row: Any) -> Alarm:
    stored = StoredAlarm(*(getattr(row, field) for field in StoredAlarm._fields))
    fields = alarm_body(stored)
    return Alarm(kind=fields.pop("kind", DEVICE), **fields)


@routes.add("GET", TENANT + "/alarms", Access.READ)
async def list_alarms(call: Call, query: AlarmFilter) -> Page[Alarm]:
    """List alarms, newest first. `start` and `end` bound their `start_ts`.

    An entity's alarms include those that were propagated to it.
    """
    if query.device is None and query.kind != "device":
        raise Invalid(f"name the {query.kind} in the parameter `device`")
    equal = {
        "entity": query.device and entity_key(query.kind, query.device),
        "type": query.type,
        "severity": query.severity and query.severity.lower(),
        "active": query.active,
        "late": query.late,
    }
    before = read_cursor(query.cursor, tuple[Time, Text])
    rows = await call.context.store.read(
        alarms.read_alarms, call.tenant.id, equal, (query.start, query.end), before, query.limit + 1
    )
    return page_of([_describe(row) for row in rows], query.limit, lambda a: [a.start_ts, a.id])


@routes.add("GET", TENANT + "/alarms/{id}", Access.READ)
async def get_alarm(call: Call, id: str) -> Alarm:
    """Read an alarm."""
    return _describe(await call.context.store.read(alarms.read_alarm, call.tenant.id, id))


@routes.add("POST", TENANT + "/alarms/{id}/acknowledge", Access.WRITE, statuses=ORDER_STATUSES)
async def acknowledge_alarm(call: Call, id: str) -> Alarm:
    """Acknowledge an alarm, active or not. A 202 means that its engine has yet to do so."""
    return await _change(call, id, ALARM_ACKNOWLEDGED, lambda a: a.acknowledged_ts is not None)


@routes.add("POST", TENANT + "/alarms/{id}/clear", Access.WRITE, statuses=ORDER_STATUSES)
async def clear_alarm(call: Call, id: str) -> Alarm:
    """Clear an alarm. A 202 means that its engine has yet to do so."""
    return await _change(call, id, ALARM_CLEARED, lambda alarm: not alarm.active)


@routes.add("GET", TENANT + "/alarms/{id}/history", Access.READ)
async def get_alarm_history(call: Call, id: str, query: Paging) -> Page[AlarmEvent]:
    """List an alarm's changes, oldest first."""
    await get_alarm(call, id)
    after = read_cursor(query.cursor, tuple[Sequence])
    read = call.context.store.read
    rows = await read(alarms.read_history, call.tenant.id, id, after, query.limit + 1)
    page = page_of(rows, query.limit, lambda row: [row.sequence])
    return Page([_describe_event(row) for row in page.items], page.next)


@routes.add(
    "GET",
    TENANT + "/alarm-events",
    Access.READ,
    headers={"Last-Event-ID": "Go on after this event; it outranks `after`."},
)
async def stream_alarm_events(call: Call, query: Resume) -> web.StreamResponse:
    """Follow every alarm's changes as server-sent events, whose data is an `AlarmEvent`."""
    streams, tenant = call.services.streams, call.tenant.id
    if streams[tenant] >= STREAMS_MAX:
        raise Throttled(f"the tenant has {STREAMS_MAX} event streams open on this node", 5)
    streams[tenant] += 1
    try:
        return await _stream(call, query)
    finally:
        streams[tenant] -= 1


async def _stream(call: Call, query: Resume) -> web.StreamResponse:
    tenant, read = call.tenant, call.context.store.read
    place = await _place(call, call.request.headers.get("Last-Event-ID") or query.after)
    headers = {"Content-Type": "text/event-stream", "Cache-Control": "no-store"}
    response = web.StreamResponse(headers=headers | {"X-Accel-Buffering": "no"})
    await response.prepare(call.request)
    loop, quiet_until = asyncio.get_running_loop(), 0.0
    with suppress(ConnectionError):
        while _may_go_on(call):
            # An id with no data also moves a client's place, so it can resume before any event.
            if loop.time() >= quiet_until:
                quiet_until = loop.time() + KEEP_ALIVE_S
                await response.write(f"id: {write_cursor(place)}\n\n".encode())
            rows: Any = ()
            with suppress(Unavailable):
                rows = await read(alarms.read_events, tenant.id, place, _EVENTS_PER_READ)
            for row in rows:
                place[row.partition * len(Lane) + row.lane] = row.sequence
                data = msgspec.json.format(msgspec.json.encode(_describe_event(row)), indent=-1)
                await response.write(b"id: %b\ndata: %b\n\n" % (write_cursor(place).encode(), data))
            if len(rows) < _EVENTS_PER_READ:
                await asyncio.sleep(EVENTS_POLL_S)
    return response


async def _place(call: Call, after: str | None) -> list[int]:
    ends = await call.context.store.read(alarms.read_event_ends, call.tenant.id)
    if after is None or after == "start":
        return [-1] * len(ends) if after else ends
    place: list[int] = read_cursor(after, list[Sequence])
    if len(place) != len(ends):
        raise Invalid("the event's id is not one that this tenant's stream gave")
    # A restored database gives its sequences out again.
    return list(map(min, place, ends))


def _may_go_on(call: Call) -> bool:
    tenant, token = call.tenant, call.request.headers["Authorization"].partition(" ")[2].strip()
    return (
        call.services.is_ready()
        and call.request.transport is not None
        and call.context.directory.by_id.get(tenant.id) is tenant
        and (call.key is None or hash_token(token) in tenant.keys)
    )


async def _change(call: Call, id: str, type: str, done: Callable[[Alarm], bool]) -> Alarm:
    alarm = await get_alarm(call, id)
    if done(alarm):
        return alarm
    await order(call, entity_key(alarm.kind, alarm.device), type, {"id": id})
    await call.audit(type.replace("_", "."), id, f"{alarm.type} of {alarm.device}")
    return await read_until(call, lambda: get_alarm(call, id), done)
