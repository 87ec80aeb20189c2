"""A tenant's own attributes, which chains read for limits and settings that devices share."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import await_owners
from headway.api.routes.telemetry import Point
from headway.api.routing import TENANT, Routes
from headway.ingress.values import read_value
from headway.model.errors import NotFound
from headway.model.names import check_name
from headway.store import tenant_attributes

routes = Routes("tenants")


@routes.add("GET", TENANT + "/attributes", Access.READ)
async def get_tenant_attributes(call: Call) -> dict[str, Point]:
    """The tenant's attributes."""
    found = await call.context.store.read(tenant_attributes.read_all, call.tenant.id)
    return {key: Point(time, Raw(text)) for key, (time, text) in found.items()}


@routes.add("POST", TENANT + "/attributes", Access.WRITE, statuses=(200, 202))
async def set_tenant_attributes(call: Call, body: dict[str, Raw]) -> dict[str, Point]:
    """Set some of the tenant's attributes; null deletes one. 202: not every owner knows yet."""
    read_value(msgspec.json.encode(body))
    texts = {check_name(key, "an attribute's key"): str(raw, "utf-8") for key, raw in body.items()}
    await _change(call, "set", {k: None if text == "null" else text for k, text in texts.items()})
    return await get_tenant_attributes(call)


@routes.add("DELETE", TENANT + "/attributes/{key}", Access.WRITE, statuses=(204, 202))
async def delete_tenant_attribute(call: Call, key: str) -> None:
    """Delete one of the tenant's attributes."""
    if not await _change(call, "delete", {check_name(key, "an attribute's key"): None}):
        raise NotFound(f"the tenant has no attribute {key!r}")


async def _change(call: Call, verb: str, values: Mapping[str, str | None]) -> int:
    tenant = call.tenant
    replaced = await call.change(
        f"attributes.{verb}",
        ", ".join(values)[:1000],
        lambda connection: tenant_attributes.change(connection, tenant.id, values, call.now_ms()),
    )
    await await_owners(call, "tenant_version", tenant.version)
    return replaced
