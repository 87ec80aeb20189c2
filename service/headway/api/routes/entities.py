"""Assets and customers beside devices, their relations, and loading all of it in bulk."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw
from sqlalchemy import Connection

from headway.api.access import Access
from headway.api.call import Call
from headway.api.orders import ORDER_STATUSES
from headway.api.paging import Cursor, Limit, Page, Paging, Text, page_of, read_cursor
from headway.api.routes import attributes, telemetry
from headway.api.routes.messages import Accepted
from headway.api.routing import JSON, TENANT, Parameters, Routes, decode_json
from headway.ingress.loading import ITEMS_MAX, Item, Load
from headway.model.entities import (
    CUSTOMER,
    Entity,
    EntityChange,
    EntityKind,
    Relation,
    Scope,
    check_kind,
)
from headway.model.errors import Invalid, TooLarge
from headway.model.names import entity_key, split_entity_key
from headway.store import devices, links

ENTITY = TENANT + "/entities/{kind}/{entity}"

routes = Routes("entities")


class EntityFilter(Paging, frozen=True, kw_only=True):
    prefix: Annotated[str, Meta(description="How the name starts.")] | None = None
    profile: str | None = None
    customer: str | None = None


class EntityInfo(msgspec.Struct):
    kind: EntityKind
    name: str
    profile: str
    label: str
    details: dict[str, str]
    customer: str | None
    created: int


class Ends(Parameters, frozen=True, kw_only=True):
    source: str | None = msgspec.field(default=None, name="from")
    from_kind: EntityKind = "device"
    type: str | None = None
    to: str | None = None
    to_kind: EntityKind = "device"


class RelationFilter(Ends, frozen=True, kw_only=True):
    limit: Limit = 100
    cursor: Cursor | None = None


def read_entities(
    connection: Connection, tenant: int, kind: str, query: EntityFilter
) -> Sequence[Any]:
    """One row more than a page."""
    after = read_cursor(query.cursor, tuple[Text])
    customer = query.customer and entity_key(CUSTOMER, query.customer)
    return devices.read_devices(
        connection, tenant, query.prefix, query.profile, after, query.limit + 1, kind, customer
    )


def _describe(connection: Connection, tenant: int, rows: Sequence[Any]) -> list[EntityInfo]:
    customers = links.read_customers(connection, tenant, [row.name for row in rows])
    described = []
    for row in rows:
        who, details = Entity.of(row.name), devices.details_of(row)
        customer = split_entity_key(customers[row.name])[1] if row.name in customers else None
        fields = (row.profile, details.label, details.more, customer, row.created)
        described.append(EntityInfo(who.kind, who.name, *fields))
    return described


def _read_entity(connection: Connection, tenant: int, key: str) -> EntityInfo:
    return _describe(connection, tenant, [devices.read_device(connection, tenant, key)])[0]


@routes.add("GET", TENANT + "/entities/{kind}", Access.READ)
async def list_entities(call: Call, kind: EntityKind, query: EntityFilter) -> Page[EntityInfo]:
    """List the entities of a kind by name."""
    tenant = call.tenant.id
    found = await call.context.store.read(
        lambda c: _describe(c, tenant, read_entities(c, tenant, kind, query))
    )
    return page_of(found, query.limit, lambda item: [entity_key(kind, item.name)])


@routes.add("GET", ENTITY, Access.READ)
async def get_entity(call: Call, kind: EntityKind, entity: str) -> EntityInfo:
    """Read an entity."""
    return await call.context.store.read(_read_entity, call.tenant.id, entity_key(kind, entity))


@routes.add("PUT", ENTITY, Access.WRITE, statuses=(200, 201))
async def put_entity(call: Call, kind: EntityKind, entity: str, body: EntityChange) -> EntityInfo:
    """Create or change an entity, or assign it to a customer. A device made here has no token."""
    tenant, now_ms = call.tenant.id, call.now_ms()
    key = check_kind(entity_key(kind, entity), call.tenant.name)

    def put(connection: Connection) -> EntityInfo:
        created = devices.import_devices(connection, tenant, {key: body.columns()}, now_ms)
        call.status = 201 if created else 200
        if body.customer is not UNSET:
            customer = body.customer and entity_key(CUSTOMER, body.customer)
            links.assign(connection, tenant, {key: customer}, now_ms)
        return _read_entity(connection, tenant, key)

    return await call.change(f"{kind}.put", entity, put)


@routes.add("DELETE", ENTITY, Access.WRITE)
async def delete_entity(call: Call, kind: EntityKind, entity: str) -> None:
    """Remove an entity with its relations and assignments. What it has stored stays."""
    tenant, key, now_ms = call.tenant.id, entity_key(kind, entity), call.now_ms()
    await call.change(
        f"{kind}.delete",
        entity,
        lambda c: devices.change_device(c, tenant, key, now_ms, token_hash=None, deleted=True),
    )


@routes.add("GET", ENTITY + "/latest", Access.READ)
async def get_entity_latest(
    call: Call, kind: EntityKind, entity: str, query: telemetry.KeyFilter
) -> dict[str, telemetry.Point]:
    """Each key's latest reading."""
    return await telemetry.get_latest(call, entity_key(kind, entity), query)


@routes.add("GET", ENTITY + "/telemetry", Access.READ)
async def get_entity_telemetry(
    call: Call, kind: EntityKind, entity: str, query: telemetry.Range
) -> telemetry.Series:
    """Readings with `start` <= ts < `end`, or their aggregates, as for a device."""
    return await telemetry.get_telemetry(call, entity_key(kind, entity), query)


@routes.add("GET", ENTITY + "/attributes", Access.READ)
async def get_entity_attributes(
    call: Call, kind: EntityKind, entity: str
) -> dict[str, dict[str, telemetry.Point]]:
    """An entity's attributes, by scope."""
    return await telemetry.get_attributes(call, entity_key(kind, entity))


@routes.add(
    "PATCH",
    ENTITY + "/attributes/{scope}",
    Access.WRITE,
    statuses=ORDER_STATUSES,
    body_types={JSON: dict[str, Any]},
)
async def set_entity_attributes(
    call: Call, kind: EntityKind, entity: str, scope: Scope, body: bytes
) -> attributes.Changed:
    """Set some attributes. The answer is 202 if the engine has yet to make the change."""
    return await attributes.set_attributes(call, entity_key(kind, entity), scope, body)


@routes.add("DELETE", ENTITY + "/attributes/{scope}", Access.WRITE, statuses=ORDER_STATUSES)
async def delete_entity_attributes(
    call: Call, kind: EntityKind, entity: str, scope: Scope, query: attributes.Keys
) -> attributes.Changed:
    """Delete some attributes."""
    return await attributes.delete_attributes(call, entity_key(kind, entity), scope, query)


@routes.add("GET", TENANT + "/relations", Access.READ)
async def list_relations(call: Call, query: RelationFilter) -> Page[Relation]:
    """List relations: all, or those with this type or these ends."""
    equal = {
        "source": query.source and entity_key(query.from_kind, query.source),
        "type": query.type,
        "target": query.to and entity_key(query.to_kind, query.to),
    }
    after = read_cursor(query.cursor, tuple[Text, Text, Text])
    rows = await call.context.store.read(
        links.read_relations, call.tenant.id, equal, after, query.limit + 1
    )
    return page_of([Relation.of(*row) for row in rows], query.limit, Relation.link)


@routes.add("PUT", TENANT + "/relations", Access.WRITE)
async def put_relation(call: Call, body: Relation) -> Relation:
    """Relate two entities that exist."""
    tenant, link, now_ms = call.tenant.id, body.link(), call.now_ms()
    await call.change(
        "relation.put", _title(body), lambda c: links.relate(c, tenant, [link], now_ms)
    )
    return body


@routes.add("DELETE", TENANT + "/relations", Access.WRITE)
async def delete_relation(call: Call, query: Ends) -> None:
    """Remove the relation with this `from`, `type` and `to`."""
    if not (query.source and query.type and query.to):
        raise Invalid("name the relation with from, type and to")
    source = Entity(kind=query.from_kind, name=query.source)
    relation = Relation(source, query.type, Entity(kind=query.to_kind, name=query.to))
    tenant, link, now_ms = call.tenant.id, relation.link(), call.now_ms()
    await call.change(
        "relation.delete", _title(relation), lambda c: links.unrelate(c, tenant, link, now_ms)
    )


def _title(relation: Relation) -> str:
    source, target = relation.source, relation.target
    return f"{source.kind}:{source.name} {relation.type} {target.kind}:{target.name}"


@routes.add(
    "POST",
    TENANT + "/load",
    Access.WRITE,
    body_bytes_max=2 << 20,
    body_types={JSON: list[Item]},
)
async def load(call: Call, body: bytes) -> Accepted:
    """Store entities, relations, attributes and past telemetry without running a chain.

    Entities that do not exist are created. Values are durable at once, and show when the normal
    lane has got to them. A request is safe to repeat.
    """
    items, admission = decode_json(body, list[Raw]), call.services.admission
    if len(items) > ITEMS_MAX:
        raise TooLarge(f"a request may load {ITEMS_MAX:,} items, not {len(items):,}")
    loading = Load(call.tenant, admission.now())
    await loading.read(admission, items)
    if loading.changes_registry():
        await call.change("load", "", loading.register, f"{len(items)} items")
    else:
        await call.audit("load", "", f"{len(items)} items")
    await loading.append(admission)
    return Accepted(len(items))
