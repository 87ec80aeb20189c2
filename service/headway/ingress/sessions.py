"""All that a device can do besides uploading, for every protocol.

A plain method never waits: what it must tell other nodes is batched.
"""

import asyncio
from collections.abc import Awaitable, Collection, Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Raw

from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.ingress.bulk import Bulk
from headway.ingress.courier import Courier
from headway.ingress.downlink import Downlink, Reached
from headway.ingress.links import Drop, Link, Peer, Roster
from headway.ingress.provisioning import Provisioning
from headway.ingress.rpc import Calls, read_answer, read_request
from headway.model import signals
from headway.model.device import DEFAULT_PROFILE, Device, hash_basic, hash_token, login_of
from headway.model.errors import Forbidden, Unauthorized
from headway.model.lanes import COMMAND_PROGRESS, CONNECT, DISCONNECT, RPC_REQUEST
from headway.model.message import Extra
from headway.model.names import check_name
from headway.model.signals import CommandProgress, Connection, Step, built_in
from headway.model.slots import CLIENT, SHARED
from headway.store import downlink, registry

if TYPE_CHECKING:
    from headway.ingress.admission import Admission

RECHECK_GAP_S = 0.2
COMMAND_POLL_S = 0.5
_LINKS_PER_SLICE = 2000

Attributes = dict[str, dict[str, Raw]]
"""By scope and key."""


class Sessions:
    def __init__(self, context: Context, admission: "Admission") -> None:
        self.roster = Roster()
        self.courier = Courier(context)
        self.downlink = Downlink(context, self.roster)
        self.calls = Calls()
        self.provision = Provisioning(context).answer
        self._context = context
        self._admission = admission
        self._note = admission.arrivals.note
        self._serials = count(1)
        self._attributes = Bulk(self._read_attributes)
        self._newcomers = Bulk(self._register)
        self._directory_changed = asyncio.Event()
        context.transport.listen(self._hear)
        context.directory.listeners.append(self._directory_changed.set)

    # Who it is.

    def find(self, client_id: str, user: str, password: str) -> tuple[Tenant, Device] | None:
        """The fullest match decides, so another tenant's token cannot stand for a user name.

        As in ThingsBoard, a password is ignored only where the credentials have none.
        """
        directory = self._context.directory
        known, by_token = directory.by_token.get, directory.by_token.get(hash_token(user))
        for id in (client_id, "") if client_id else ("",):
            if by_token and not (id or password):
                break  # Nobody can shut a token out by taking it as a user name.
            if login_of(credential := hash_basic(id, user, password)) in directory.logins:
                return known(credential) or known(hash_basic(id, user, ""))
        return by_token

    async def authenticate(self, client_id: str, user: str, password: str) -> tuple[Tenant, Device]:
        """Also finds a device that another node made a moment ago."""
        if not self.find(client_id, user, password):
            await self._admission.look_for_tokens()
        if found := self.find(client_id, user, password):
            return found
        raise Unauthorized("no device has these credentials")

    # Links.

    def open(self, tenant: Tenant, device: Device, peer: Peer) -> Link:
        """The device's only connection: an older one is dropped, on whichever node."""
        link = Link(tenant, device.name, peer, device.token_hash, self._admission.now())
        if device.details.gateway:
            link.children = {}
        return self._connect(link)

    def open_poll(self, tenant: Tenant, device: Device, peer: Peer) -> Link:
        link = Link(tenant, device.name, peer, device.token_hash, self._admission.now())
        self.roster.add(link)
        return link

    async def open_children(
        self, gateway: Link, names: Iterable[str], profile: str = DEFAULT_PROFILE
    ) -> None:
        """Connect devices through a gateway, making those that are unknown."""
        tenant, children = gateway.tenant, gateway.children
        if children is None:
            raise Forbidden(f"the device {gateway.device!r} is not a gateway")
        names = [check_name(name, "device") for name in names]
        group = (tenant.id, check_name(profile, "type"))
        await asyncio.gather(
            *(self._newcomers.ask(group, name) for name in names if name not in tenant.devices)
        )
        for name in names:
            if gateway.closed or name in children:
                continue
            child = Link(tenant, name, gateway.peer, None, self._admission.now())
            child.gateway, children[name] = gateway, child
            if name == gateway.device:
                self.roster.add(child)  # It must not take over from itself.
            else:
                self._connect(child)

    def close(self, link: Link) -> None:
        if link.closed:
            return
        link.closed, link.wants_commands, link.attributes_since = True, False, None
        for child in list((link.children or {}).values()):
            self.close(child)
        if link.gateway and link.gateway.children:
            del link.gateway.children[link.device]
        self.roster.remove(link)
        if link.serial:
            self._post(link, DISCONNECT, self._identity(link))

    def end(self, tenant: Tenant, device: str, connection: Connection) -> None:
        """End a connection that has been replaced, or whose node is lost."""
        link = self.roster.connection(tenant.id, device)
        if link and self._identity(link) == connection:
            self._drop(link, Drop.TAKEN_OVER)
        else:
            self.courier.post(tenant, device, DISCONNECT, connection, self._admission.now())

    def heard(self, link: Link) -> None:
        self._note(link.tenant, link.device)

    def held(self, link: Link) -> None:
        """This node is not reading from the link, so its silence says nothing."""
        self._admission.arrivals.note_all(link.tenant, (link.device, *(link.children or ())))

    def subscribe(
        self, link: Link, commands: bool | None = None, attributes: bool | None = None
    ) -> None:
        if link.closed:
            return
        if commands is not None:
            if commands and not link.wants_commands:
                self.downlink.catch_up(link.tenant.id, link.device)
            link.wants_commands = commands
        if attributes is not None:
            since = link.attributes_since or self._admission.now()
            link.attributes_since = since if attributes else None

    # Commands.

    def command_sent(self, link: Link, id: int, confirmable: bool = True) -> None:
        step: Step = "sent" if confirmable else "sent_unconfirmable"
        self._post(link, COMMAND_PROGRESS, CommandProgress(id, step))

    def command_delivered(self, link: Link, id: int) -> None:
        self._post(link, COMMAND_PROGRESS, CommandProgress(id, "delivered"))

    async def command_answered(self, tenant: Tenant, device: str, id: int, payload: bytes) -> None:
        progress = CommandProgress(id, "answered", read_answer(payload))
        message = built_in(device, COMMAND_PROGRESS, progress, self._admission.now())
        await self._admission.admit(tenant, message)

    async def await_command(
        self,
        tenant: Tenant,
        device: str,
        id: str,
        reached: Reached,
        wait_s: float,
        cause: Awaitable[None],
    ) -> Any | None:
        """Await `cause`, then the command's row: once it has come far enough, or at the timeout."""
        loop, read = asyncio.get_running_loop(), self._context.store.reserved.read
        with self.downlink.watching(tenant.id, device, id, reached) as noticed:
            await cause
            deadline = loop.time() + wait_s
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(min(deadline, loop.time() + COMMAND_POLL_S)):
                        await noticed.wait()
                noticed.clear()
                row = await read(downlink.read_command, tenant.id, device, id)
                if (row and reached(row.state, row.open)) or loop.time() >= deadline:
                    return row

    # The device's own requests.

    async def read_attributes(
        self,
        tenant: Tenant,
        device: str,
        client_keys: Collection[str] | None,
        shared_keys: Collection[str] | None,
    ) -> Attributes:
        """With neither list, everything. A scope in which nothing is found is left out."""
        stored = await self._attributes.ask(tenant, device) or {}
        if client_keys is None and shared_keys is None:
            return stored
        found = {
            scope: {key: stored[scope][key] for key in keys or () if key in stored.get(scope, ())}
            for scope, keys in ((CLIENT, client_keys), (SHARED, shared_keys))
        }
        return {scope: values for scope, values in found.items() if values}

    async def call(
        self,
        tenant: Tenant,
        device: str,
        payload: bytes,
        request_id: str = "",
        timeout_s: float = 60,
    ) -> "asyncio.Future[bytes | None]":
        """Returns once the request is durable. The future is the chain's reply, or None."""
        request = read_request(payload)
        reply_to, reply = self.calls.open(tenant.id, device, timeout_s)
        extra = Extra(metadata={"requestId": str(request_id), signals.REPLY_TO: reply_to})
        try:
            message = built_in(device, RPC_REQUEST, request, self._admission.now(), extra)
            await self._admission.admit(tenant, message)
        except BaseException:
            reply.cancel()
            raise
        return reply

    # Upkeep.

    async def drop_revoked(self) -> None:
        """Runs for the node's life."""
        checked: dict[int, int] = {}
        while True:
            await self._directory_changed.wait()
            self._directory_changed.clear()
            before, checked = checked, {}
            for id in list(self.roster.tenants):
                tenant = self._context.directory.by_id.get(id)
                checked[id] = tenant.devices_version if tenant else -1
                if checked[id] != before.get(id):
                    await self._recheck(id)
            await asyncio.sleep(RECHECK_GAP_S)

    async def _recheck(self, tenant: int) -> None:
        for done, links in enumerate(list(self.roster.tenants.get(tenant, {}).values()), 1):
            for link in links:
                if not (link.closed or _is_allowed(link)):
                    self._drop(link, Drop.REVOKED)
            if done % _LINKS_PER_SLICE == 0:
                await asyncio.sleep(0)

    def _connect(self, link: Link) -> Link:
        tenant, node = link.tenant.id, self._context.node
        older = self.roster.connection(tenant, link.device)
        link.serial = next(self._serials)
        self._post(link, CONNECT, self._identity(link))
        if older is not None:
            self._drop(older, Drop.TAKEN_OVER)
        self.roster.add(link)
        self.courier.announce(signals.Connected(tenant, link.device, link.opened, node))
        self.heard(link)
        return link

    def _identity(self, link: Link) -> Connection:
        return Connection(link.opened, self._context.node, link.serial)

    def _drop(self, link: Link, reason: Drop) -> None:
        self.close(link)
        link.peer.drop(link, reason)

    def _post(self, link: Link, type: str, body: Any) -> None:
        self.courier.post(link.tenant, link.device, type, body, self._admission.now())

    def _hear(self, packed: bytes) -> None:
        changes, node = [], self._context.node
        for notice in signals.unpack_notices(packed):
            match notice:
                case signals.Connected() if notice.node != node:
                    link = self.roster.connection(notice.tenant, notice.device)
                    if link and (link.opened, node) < (notice.opened, notice.node):
                        self._drop(link, Drop.TAKEN_OVER)
                case signals.CommandQueued():
                    self.downlink.command_queued(notice)
                case signals.CommandChanged():
                    self.downlink.command_changed(notice)
                case signals.SharedChanged():
                    changes.append(notice)
                case signals.SharedUnread() if self.roster.of(notice.tenant, notice.device):
                    self.downlink.poll_soon()
                case signals.Reply():
                    self.calls.replied(notice)
        self.downlink.shared_changed(changes)

    async def _register(self, group: tuple[int, str], names: list[str]) -> Mapping[str, None]:
        context, (tenant, profile) = self._context, group
        now_ms = context.clock.now_ms()
        await context.store.write(registry.register_devices, tenant, names, now_ms, profile)
        await context.directory.changed()
        return {}

    async def _read_attributes(self, tenant: Tenant, names: list[str]) -> Mapping[str, Attributes]:
        partitions = {name: tenant.partition_of(name) for name in names}
        rows = await self._context.store.read(
            downlink.read_visible_attributes, tenant.id, partitions
        )
        found: dict[str, Attributes] = {}
        for device, slot, value in rows:
            if (text := msgspec.json.decode(value)[0]) is not None:
                _, scope, key = slot.split(":", 2)
                found.setdefault(device, {}).setdefault(scope, {})[key] = Raw(text)
        return found


def _is_allowed(link: Link) -> bool:
    device = link.tenant.devices.get(link.device)
    if device is None or link.gateway is not None:
        return device is not None
    # A connection is a gateway's or not from its start, so a change needs a new one.
    is_gateway = link.children is not None if link.serial else device.details.gateway
    return device.token_hash == link.credential and device.details.gateway == is_gateway
