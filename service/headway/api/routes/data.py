"""Reading a whole tenant's data: latest values, a CSV file, and a role for SQL."""

import codecs
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta, Raw

from headway.api.access import Access
from headway.api.call import Call
from headway.api.paging import Cursor, Limit, Page, Time, page_of
from headway.api.routes.entities import EntityFilter, read_entities
from headway.api.routes.telemetry import END_OF_TIME, KeyFilter, Point
from headway.api.routing import TENANT, Routes
from headway.model.entities import EntityKind
from headway.model.errors import HeadwayError, Invalid, NotFound
from headway.model.names import check_name, entity_key, split_entity_key
from headway.model.spreadsheet import as_text, csv_lines
from headway.store import devices, fleet, reporting, telemetry
from headway.store.telemetry import Span

ENTITIES_PER_READ = 100
ROWS_PER_WRITE = 500
_HEADER = ("kind", "device", "key", "ts", "time", "value")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

routes = Routes("telemetry")
log = logging.getLogger(__name__)


class Fleet(KeyFilter, frozen=True, kw_only=True):
    kind: EntityKind = "device"
    prefix: Annotated[str, Meta(description="How the name starts.")] | None = None
    profile: str | None = None
    customer: str | None = None
    limit: Limit = 100
    cursor: Cursor | None = None


class FleetLatest(msgspec.Struct):
    device: str
    latest: dict[str, Point]


class Export(KeyFilter, frozen=True, kw_only=True):
    device: str | None = None
    kind: EntityKind | None = None
    start: Time = 0
    end: Time = END_OF_TIME

    def __post_init__(self) -> None:
        if self.start > self.end:
            raise Invalid(f"start ({self.start}) is after end ({self.end})")


class SqlReader(msgspec.Struct):
    database: str
    user: str
    password: str


@routes.add("GET", TENANT + "/latest", Access.READ)
async def get_fleet_latest(call: Call, query: Fleet) -> Page[FleetLatest]:
    """The latest readings of all devices, or of the entities of another kind, by name."""
    store, tenant = call.context.store, call.tenant
    which = msgspec.convert(query, EntityFilter, from_attributes=True)
    rows = await store.read(read_entities, tenant.id, query.kind, which)
    page, items = page_of([row.name for row in rows], query.limit, lambda key: [key]), []
    for start in range(0, len(page.items), ENTITIES_PER_READ):
        some = {k: tenant.partition_of(k) for k in page.items[start : start + ENTITIES_PER_READ]}
        for key, found in (await fleet.read_latest(store, tenant.id, some, query.wanted())).items():
            latest = {name: Point(*found[name]) for name in sorted(found)}
            items.append(FleetLatest(split_entity_key(key)[1], latest))
    return Page(items, page.next)


@routes.add("GET", TENANT + "/telemetry.csv", Access.READ)
async def export_telemetry(call: Call, query: Export) -> Annotated[web.StreamResponse, "text/csv"]:
    """Telemetry with `start` <= ts < `end` as CSV: a row for each value, by entity and time."""
    tenant, one = call.tenant, None
    if query.device is not None:
        one = entity_key(query.kind or "device", check_name(query.device, "device"))
        await call.context.store.read(devices.read_device, tenant.id, one)
    response = web.StreamResponse(
        headers={
            "Content-Type": "text/csv; charset=utf-8",
            "Content-Disposition": f'attachment; filename="{tenant.name}-telemetry.csv"',
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
        }
    )
    await response.prepare(call.request)
    try:
        # Without the mark, Excel takes the file for the system's code page.
        await response.write(codecs.BOM_UTF8 + csv_lines([_HEADER]))
        async for entity in _entities(call, one, query.kind):
            await _export_entity(call, response, entity, query)
    except (HeadwayError, ConnectionError) as error:
        log.info("an export for %s broke off: %s", tenant.name, error)
        # The status has been sent, so only a broken connection can say that the file is short.
        if call.request.transport is not None:
            call.request.transport.abort()
    return response


async def _entities(call: Call, one: str | None, kind: str | None) -> AsyncGenerator[str, None]:
    if one is not None:
        yield one
        return
    read, after = call.context.store.read, ""
    while keys := await read(fleet.read_reporters, call.tenant.id, after, ENTITIES_PER_READ):
        after = keys[-1]
        for key in keys:
            if kind in (None, split_entity_key(key)[0]):
                yield key


async def _export_entity(call: Call, out: web.StreamResponse, entity: str, query: Export) -> None:
    span, wanted = Span(call.tenant.id, entity, query.start, query.end), query.wanted()
    kind, name = split_entity_key(entity)
    device, rows = as_text(name), list[Any]()
    pages = telemetry.moments(call.context.store, span, telemetry.decode_verbatim, wanted)
    async with aclosing(pages):
        async for page in pages:
            for ts, values in page.items():
                time = (_EPOCH + timedelta(milliseconds=ts)).isoformat("T", "milliseconds")[
                    :-6
                ] + "Z"
                for key in sorted(values.keys() & wanted if wanted else values):
                    rows.append((kind, device, as_text(key), ts, time, _cell(values[key])))
                if len(rows) >= ROWS_PER_WRITE:
                    await out.write(csv_lines(rows))
                    await call.services.admission.give_way()
                    rows = []
    if rows:
        await out.write(csv_lines(rows))


def _cell(value: Raw) -> str:
    json = str(value, "utf-8")
    return as_text(msgspec.json.decode(value)) if json[0] == '"' else json


@routes.add("POST", TENANT + "/sql-reader", Access.ADMIN)
async def create_sql_reader(call: Call) -> SqlReader:
    """Make the PostgreSQL role that reads this tenant's views, or give it a new password."""
    tenant = call.tenant.id
    made = await call.change("sql-reader.put", "", lambda c: reporting.replace_reader(c, tenant))
    return SqlReader(*made)


@routes.add("DELETE", TENANT + "/sql-reader", Access.ADMIN)
async def delete_sql_reader(call: Call) -> None:
    """Remove that role."""
    tenant = call.tenant.id
    if not await call.change("sql-reader.delete", "", lambda c: reporting.remove_reader(c, tenant)):
        raise NotFound("the tenant has no SQL reader")
