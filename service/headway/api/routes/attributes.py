"""Changing a device's attributes, and reading whether it is there."""

from typing import Any

import msgspec
from msgspec import Raw

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import read_until
from headway.api.orders import ORDER_STATUSES, order, require_device
from headway.api.routing import DEVICE, JSON, Parameters, Routes, decode_json
from headway.ingress.values import as_readings, read_value
from headway.model.entities import Scope
from headway.model.errors import Invalid
from headway.model.lanes import ATTRIBUTES_DELETED, ATTRIBUTES_UPDATED
from headway.model.names import check_name
from headway.model.signals import AttributesRemoval, AttributesUpdate
from headway.model.slots import SERVER, attribute_slot
from headway.store import devices, presence

routes = Routes("devices")


class Keys(Parameters, frozen=True, kw_only=True):
    """Repeat `key` for several."""

    key: list[str]


class Changed(msgspec.Struct):
    keys: list[str]


class Presence(msgspec.Struct):
    """`active` is null until there is a verdict, which needs an offline timeout."""

    active: bool | None
    connected: bool
    node: str | None
    connected_ts: int | None
    disconnected_ts: int | None
    inactive_ts: int | None


@routes.add(
    "PATCH",
    DEVICE + "/attributes/{scope}",
    Access.WRITE,
    statuses=ORDER_STATUSES,
    body_types={JSON: dict[str, Any]},
)
async def set_attributes(call: Call, device: str, scope: Scope, body: bytes) -> Changed:
    """Set some attributes; a subscribed device is told of shared ones.

    The answer is 202 if the change is durable but its engine has yet to make it.
    """
    values = decode_json(body, dict[str, Raw])
    text = msgspec.json.encode(values)
    if nulls := values.keys() - as_readings(text, read_value(text), "attributes")[1].keys():
        raise Invalid(f"{min(nulls)!r} is null; to remove an attribute, use DELETE")
    update = AttributesUpdate(scope, values)
    return await _change(call, device, scope, list(values), ATTRIBUTES_UPDATED, update)


@routes.add("DELETE", DEVICE + "/attributes/{scope}", Access.WRITE, statuses=ORDER_STATUSES)
async def delete_attributes(call: Call, device: str, scope: Scope, query: Keys) -> Changed:
    """Delete some attributes; a subscribed device is told of shared ones."""
    keys = [check_name(key, "key") for key in query.key]
    return await _change(
        call, device, scope, keys, ATTRIBUTES_DELETED, AttributesRemoval(scope, keys)
    )


@routes.add("GET", DEVICE + "/presence", Access.READ)
async def get_presence(call: Call, device: str) -> Presence:
    """Whether a device is connected, and whether it is active."""
    await require_device(call, device)
    held = await _read_scope(call, device, SERVER)
    connection = await call.context.store.read(presence.read_connection, call.tenant.id, device)
    active, *times = (
        msgspec.json.decode(held.get(key, [None])[0] or "null")
        for key in ("active", "lastConnectTime", "lastDisconnectTime", "inactivityAlarmTime")
    )
    return Presence(active, connection is not None, connection and connection.node, *times)


async def _change(
    call: Call, device: str, scope: str, keys: list[str], type: str, body: Any
) -> Changed:
    await require_device(call, device)
    before = await _read_scope(call, device, scope)
    await order(call, device, type, body)
    await call.audit(type.replace("_", "."), device, f"{scope}: {', '.join(keys)}"[:1000])
    await read_until(
        call,
        lambda: _read_scope(call, device, scope),
        lambda held: all(held.get(key) != before.get(key) for key in keys),
    )
    return Changed(keys)


async def _read_scope(call: Call, device: str, scope: str) -> dict[str, list[Any]]:
    place = (call.tenant.id, call.tenant.partition_of(device), device)
    slots = await call.context.store.read(devices.read_slots, *place, attribute_slot(scope))
    return {key: msgspec.json.decode(slot) for key, slot in slots.items()}
