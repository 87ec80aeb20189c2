"""Commands to devices."""

import secrets
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from headway.api.access import Access
from headway.api.call import Call
from headway.api.edits import SWITCH_WAIT_S
from headway.api.orders import ORDER_STATUSES, order, require_device
from headway.api.paging import Page, Paging, Text, Time, page_of, read_cursor
from headway.api.routing import DEVICE, Parameters, Routes
from headway.ingress.values import read_value
from headway.model.errors import NotFound
from headway.model.lanes import COMMAND
from headway.model.limits import COMMAND_TTL_S, RPC_BYTES_MAX
from headway.model.names import check_name
from headway.model.signals import NULL, CommandRequest, CommandState
from headway.model.tenant import Seconds
from headway.store import downlink

routes = Routes("commands")


class NewCommand(Parameters, frozen=True, kw_only=True):
    method: str
    params: Raw = msgspec.field(default_factory=lambda: NULL)
    two_way: Annotated[bool, Meta(description="The device is to answer.")] = False
    ttl_s: Annotated[Seconds, Meta(description="How long it may take.")] = COMMAND_TTL_S
    id: Annotated[str, Meta(description="Makes a retry safe: an id is used once.")] | None = None
    wait_s: Annotated[
        float, Meta(ge=0, le=100, description="Wait this long for the command's last state.")
    ] = 0


class CommandInfo(msgspec.Struct):
    """`open` says that the state may still change. `number` is the id that the device sees."""

    id: str
    device: str
    method: str
    params: Raw
    two_way: bool
    expiry: int
    created: int
    state: CommandState = "queued"
    open: bool = True
    number: int | None = None
    sent_ts: int | None = None
    delivered_ts: int | None = None
    answered_ts: int | None = None
    response: Raw = msgspec.field(default_factory=lambda: NULL)
    reason: str | None = None


class CommandFilter(Paging, frozen=True, kw_only=True):
    state: CommandState | None = None


def _describe(row: Any) -> CommandInfo:
    return CommandInfo(
        *(row.id, row.entity, row.method, Raw(row.params), row.two_way, row.expiry, row.created),
        *(row.state, row.open, row.number or None, row.sent_ts, row.delivered_ts, row.answered_ts),
        *(Raw(row.response or "null"), row.reason),
    )


@routes.add(
    "POST",
    DEVICE + "/commands",
    Access.WRITE,
    statuses=ORDER_STATUSES,
    body_bytes_max=RPC_BYTES_MAX,
)
async def send_command(call: Call, device: str, body: NewCommand) -> CommandInfo:
    """Send a command to a device.

    The answer is 202 if the command is durable but its engine has yet to take it up.
    """
    await require_device(call, device)
    read_value(bytes(body.params))
    id = secrets.token_hex(16) if body.id is None else check_name(body.id, "id")
    method, now_ms = check_name(body.method, "method"), call.now_ms()
    fields = (method, body.params, body.two_way, now_ms + round(body.ttl_s * 1000))

    async def place() -> None:
        await order(
            call, device, COMMAND, CommandRequest(id, *fields, may_repeat=body.id is not None)
        )
        await call.audit("command.send", device, f"{method}, with the id {id}")

    row = await call.services.admission.sessions.await_command(
        call.tenant,
        device,
        id,
        lambda state, open: not (open and body.wait_s),
        body.wait_s or SWITCH_WAIT_S,
        place(),
    )
    if row is not None:
        return _describe(row)
    call.status = 202
    return CommandInfo(id, device, *fields, now_ms)


@routes.add("GET", DEVICE + "/commands", Access.READ)
async def list_commands(call: Call, device: str, query: CommandFilter) -> Page[CommandInfo]:
    """List a device's commands, newest first."""
    before = read_cursor(query.cursor, tuple[Time, Time, Text])
    rows = await call.context.store.read(
        downlink.read_commands, call.tenant.id, device, query.state, before, query.limit + 1
    )
    if not rows:
        await require_device(call, device)
    items = [_describe(row) for row in rows]
    return page_of(items, query.limit, lambda item: [item.created, item.number or 0, item.id])


@routes.add("GET", DEVICE + "/commands/{id}", Access.READ)
async def get_command(call: Call, device: str, id: str) -> CommandInfo:
    """Read a command's state."""
    row = await call.context.store.read(downlink.read_command, call.tenant.id, device, id)
    if row is None:
        raise NotFound(f"the device has no command {id!r}")
    return _describe(row)
