"""Tenants and their settings."""

import logging
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import Connection, Row

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import check_chains, edit
from headway.api.paging import Page, Paging, Text, page_of, read_cursor
from headway.api.routes.keys import new_key
from headway.api.routing import JSON, TENANT, Routes
from headway.model.device import hash_token
from headway.model.errors import Conflict, Forbidden, Invalid, NotFound
from headway.model.lanes import Lane
from headway.model.names import check_name, check_tenant_name
from headway.model.tenant import TenantSettings
from headway.rules.compiler import DEFAULT_CHAINS
from headway.rules.problems import ChainError
from headway.store import admin, audit, registry, reporting
from headway.transport.interface import Stream

FIRST_KEY = "default"
ROWS_PER_DELETE = 5000
# What one tenant takes of a shared node is for the operator to say.
ADMIN_SETTINGS = (
    *("weight", "script_time_limit_ms", "script_memory_limit_mb", "isolate_scripts"),
    *("high.backlog_max", "high.tenant_rate_per_s"),
    *("normal.backlog_max", "normal.tenant_rate_per_s"),
)

routes = Routes("tenants")
log = logging.getLogger(__name__)


class TenantInfo(msgspec.Struct, omit_defaults=True):
    """`api_key` is shown once, by the call that creates the tenant."""

    name: str
    settings: TenantSettings
    revision: int
    created: int
    deleting: bool
    api_key: str | None = None


def _describe(row: Row[Any]) -> TenantInfo:
    settings = msgspec.json.decode(row.settings, type=TenantSettings)
    return TenantInfo(row.name, settings, row.revision, row.created, row.deleting)


@routes.add("GET", "/v1/tenants", Access.READ)
async def list_tenants(call: Call, query: Paging) -> Page[TenantInfo]:
    """List the tenants by name. A key sees only its own."""
    if call.key is not None:
        return Page([await get_tenant(call, call.tenant.name)])
    after = read_cursor(query.cursor, tuple[Text])
    rows = await call.context.store.read(admin.read_tenants, after, query.limit + 1)
    return page_of([_describe(row) for row in rows], query.limit, lambda item: [item.name])


@routes.add("GET", TENANT, Access.READ)
async def get_tenant(call: Call, tenant: str) -> TenantInfo:
    """Read a tenant's settings."""
    row = await call.context.store.read(admin.read_tenant_named, tenant)
    if row is None:
        raise NotFound(f"there is no tenant {tenant!r}")
    return _describe(row)


@routes.add("PUT", TENANT, Access.ADMIN, statuses=(200, 201), body_types={JSON: TenantSettings})
async def put_tenant(call: Call, tenant: str, body: dict[str, Any]) -> TenantInfo:
    """Create a tenant, or replace its settings.

    What is left out takes its default, except `partitions`, which is fixed at creation.
    """
    check_tenant_name(tenant)
    if api_key := await _create(call, tenant, _read_settings(call, body)):
        call.status = 201
    else:
        call.found = await call.context.directory.find(tenant)
        await _change_settings(call, lambda old: {"partitions": old.partitions} | body)
    return msgspec.structs.replace(await get_tenant(call, tenant), api_key=api_key)


@routes.add("PATCH", TENANT, Access.WRITE, body_types={JSON: TenantSettings})
async def patch_tenant(call: Call, tenant: str, body: dict[str, Any]) -> TenantInfo:
    """Change some settings, as a JSON merge patch: null restores a default.

    The weight, the script limits, `backlog_max` and `tenant_rate_per_s` need the admin token.
    """
    await _change_settings(
        call, lambda old: {"partitions": old.partitions} | _merge(msgspec.to_builtins(old), body)
    )
    return await get_tenant(call, tenant)


@routes.add("DELETE", TENANT, Access.ADMIN)
async def delete_tenant(call: Call, tenant: str) -> None:
    """Delete a tenant, its topics and all its data. If the call fails midway, repeat it."""
    context = call.context
    row = await context.store.read(admin.read_tenant_named, tenant)
    if row is None:
        return
    try:
        await context.store.write(
            lambda c: registry.touch_tenant(c, row.id, call.now_ms(), deleting=True)
        )
    except NotFound:  # another call has finished the job
        return
    await context.directory.changed()
    await context.transport.delete_topics(tenant)
    await context.store.write(reporting.remove_reader, row.id)
    for table in admin.TENANT_TABLES:
        while await context.store.write(admin.delete_some_rows, table, row.id, ROWS_PER_DELETE):
            pass
    await context.store.write(admin.remove_tenant, row.id)
    await context.directory.changed()
    log.info("the admin deleted the tenant %s", tenant)


async def _create(call: Call, name: str, settings: TenantSettings) -> str | None:
    """The new tenant's key, or None if the tenant exists."""
    context, api_key, now_ms = call.context, new_key(), call.now_ms()
    if row := await context.store.read(admin.read_tenant_named, name):
        if row.deleting:
            raise Conflict(f"the tenant {name!r} is being deleted; DELETE it again to finish that")
        return None
    topics = await context.transport.create_topics(name, settings.partitions)
    topic_ids = {lane: topic.id for lane, topic in topics.items()}
    streams = [Stream(name, lane, n) for lane in Lane for n in range(settings.partitions)]
    # Topics that an operator keeps may have had an earlier tenant.
    bounds = await context.transport.bounds(streams)
    starts = {(stream.partition, stream.lane): bounds[stream].start for stream in streams}

    def create(connection: Connection) -> bool:
        id = registry.create_tenant(
            connection, name, settings, topic_ids, DEFAULT_CHAINS, now_ms, starts
        )
        if id is not None:
            admin.add_key(connection, id, FIRST_KEY, hash_token(api_key), False, now_ms)
            audit.record(connection, id, call.audit_entry("tenant.create", name))
        return id is not None

    created = await context.store.write(create)
    await context.directory.changed()
    return api_key if created else None


async def _change_settings(call: Call, revise: Callable[[TenantSettings], Any]) -> None:
    tenant = call.tenant

    async def attempt() -> None:
        old, version = tenant.settings, tenant.version
        new = _read_settings(call, revise(old))
        if new == old:
            return
        await _check_change(call, old, new)
        text = msgspec.json.encode(new).decode()
        await call.change(
            "tenant.settings",
            tenant.name,
            lambda c: admin.change_tenant(c, tenant.id, version, call.now_ms(), settings=text),
            detail=text,
        )

    await edit(call, attempt)


async def _check_change(call: Call, old: TenantSettings, new: TenantSettings) -> None:
    if new.partitions != old.partitions:
        raise Conflict(f"partitions is fixed at creation; this tenant has {old.partitions}")
    for name in ADMIN_SETTINGS:
        if call.key is not None and attrgetter(name)(new) != attrgetter(name)(old):
            raise Forbidden(f"changing {name} needs the admin token")
    if new.levels != old.levels:
        try:
            await check_chains(call.tenant.chains, {}, new.levels)
        except ChainError as error:
            raise Conflict(f"the chains need the levels as they are: {error}") from None


def _read_settings(call: Call, fields: Any) -> TenantSettings:
    try:
        settings = msgspec.convert(fields, TenantSettings)
    except msgspec.ValidationError as error:
        raise Invalid(f"the settings: {error}") from None
    if settings.feed and not call.context.settings.kafka:
        raise Invalid("feed needs Kafka; the embedded set-up has no topic to write to")
    for level in settings.levels:
        if check_name(level, "a level's name").strip().lstrip("+-").isdigit():
            raise Invalid(f"the level's name {level!r} would be read as a priority")
    return settings


def _merge(target: Any, patch: Any) -> Any:
    """RFC 7386, as deep as the target goes."""
    if not (isinstance(target, dict) and isinstance(patch, dict)):
        return patch
    merged = target | {name: _merge(target.get(name), value) for name, value in patch.items()}
    return {name: value for name, value in merged.items() if value is not None}
