"""Every node's copy of the tenants, keys and devices.

The store holds the truth. A notice on the control topic makes a node look at once, and a poll
catches the notices that it missed. Lookups need no I/O, so they outlast a database outage.
"""

import asyncio
import logging
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import msgspec

from headway.engine.coalesce import Coalesced
from headway.model.device import NO_DETAILS, Device, DeviceDetails, Profile, login_of
from headway.model.envelope import Envelopes
from headway.model.errors import NotFound, Unavailable
from headway.model.lanes import Lane
from headway.model.orders import Orders
from headway.model.tenant import TenantSettings
from headway.rules.aside import read_aside
from headway.rules.compiler import may_promote
from headway.rules.promotion import Promotion, compile_promotion
from headway.store import presence, registry
from headway.store.interface import Store
from headway.transport.interface import Stream, Transport, partition_of

NOTICE = b"directory"
POLL_S = 1
ANNOUNCE_WAIT_S = 1
DEVICES_PER_READ = 1000

log = logging.getLogger(__name__)


class Key(NamedTuple):
    name: str
    read_only: bool


@dataclass(slots=True, eq=False)
class Tenant:
    """One object for the tenant's whole life; its fields change in place."""

    id: int
    name: str
    envelopes: Envelopes
    settings: TenantSettings = field(default_factory=TenantSettings)
    topic_ids: dict[Lane, str] = field(default_factory=dict)
    revision: int = 0
    chains: dict[str, str] = field(default_factory=dict)
    promotion: Promotion | None = None
    paused: frozenset[Lane] = frozenset()
    orders: Orders = field(default_factory=Orders)
    keys: dict[bytes, Key] = field(default_factory=dict)
    devices: dict[str, Device] = field(default_factory=dict)
    profiles: dict[str, Profile] = field(default_factory=dict)
    own_timeouts: dict[str, int] = field(default_factory=dict)
    """The offline timeout in milliseconds of each device that has one of its own."""
    version: int = -1
    devices_version: int = 0
    log_trouble: str | None = None
    """What this node last found wrong with the tenant's topics."""

    def partition_of(self, entity: str) -> int:
        return partition_of(entity.encode(), self.settings.partitions)

    def streams(self) -> list[Stream]:
        numbers = range(self.settings.partitions)
        return [Stream(self.name, lane, number) for lane in Lane for number in numbers]


async def _promotion_of(
    tenant: Tenant, chains: dict[str, str], levels: dict[str, int]
) -> Promotion | None:
    if not may_promote(chains):
        return None
    try:
        return await read_aside(partial(compile_promotion, chains, levels), chains)
    except Exception as error:  # One tenant's chains must not stop the directory.
        log.warning("tenant %s keeps its last promotion rules: %s", tenant.name, error)
        return tenant.promotion


class Directory:
    def __init__(self, store: Store, transport: Transport) -> None:
        self.tenants: dict[str, Tenant] = {}
        self.by_id: dict[int, Tenant] = {}
        self.by_token: dict[bytes, tuple[Tenant, Device]] = {}
        self.logins: Counter[bytes] = Counter()
        """How many basic credentials have each client id and user name, by `login_of`."""
        self.listeners: list[Callable[[], None]] = []
        """Called after anything has changed."""
        self.refresh = Coalesced(self._read)
        """Await `refresh()` to see every change made before the call."""
        self._store = store
        self._transport = transport
        self._noticed = asyncio.Event()
        self._lost_store = False
        self._server: object = None
        transport.listen(self._hear)

    async def find(self, name: str) -> Tenant:
        """Also finds a tenant that another node made a moment ago."""
        if name not in self.tenants:
            await self.refresh()
        if name not in self.tenants:
            raise NotFound(f"there is no tenant {name!r}")
        return self.tenants[name]

    async def changed(self) -> None:
        """Call after changing the registry: this node then knows, and the others are told."""
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(ANNOUNCE_WAIT_S):
                await self._transport.announce(NOTICE)
        await self.refresh()

    async def watch(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_S):
                    await self._noticed.wait()
            self._noticed.clear()
            with suppress(Unavailable):
                await self.refresh()

    def _hear(self, notice: bytes) -> None:
        if notice == NOTICE:
            self._noticed.set()

    async def _read(self) -> None:
        try:
            changed = await self._read_changes()
        except Unavailable as error:
            if not self._lost_store:
                log.warning("going on with the tenants and devices last known: %s", error)
            self._lost_store = True
            raise
        self._lost_store = False
        if changed:
            for listener in self.listeners:
                listener()

    async def _read_changes(self) -> bool:
        versions = await self._store.reserved.read(registry.read_versions)
        gone = self.by_id.keys() - {row.id for row in versions}
        for id in gone:
            self._forget(id)
        changed = bool(gone)
        server = versions[0][-1] if versions else self._server
        # A store that was away may have come back rewound, so nothing known is trusted.
        distrust = self._lost_store or server != self._server
        for id, version, devices_version, _ in versions:
            tenant = self.by_id.get(id)
            if tenant is None or tenant.version != version:
                tenant, changed = await self._read_tenant(id), True
            if tenant is not None and (distrust or tenant.devices_version != devices_version):
                whole = distrust or devices_version < tenant.devices_version
                await self._read_devices(tenant, whole)
                await self._read_timeouts(tenant, whole)
                tenant.devices_version, changed = devices_version, True
        self._server = server
        return changed

    async def _read_tenant(self, id: int) -> Tenant | None:
        try:
            found = await self._store.reserved.read(registry.read_tenant, id)
        except NotFound:  # it is being deleted
            found = None
        if found is None:
            self._forget(id)
            return None
        row, keys, profiles, chains = found
        topic_ids = msgspec.json.decode(row.topics, type=dict[Lane, str])
        tenant = self.by_id.get(id)
        # After a rewind, the same id can be given to another tenant.
        if tenant is None or not tenant.envelopes.seals_with(row.secret):
            self._forget(id)
            tenant = Tenant(id, row.name, Envelopes(row.secret))
        settings = msgspec.json.decode(row.settings, type=TenantSettings)
        if (chains, settings.levels) != (tenant.chains, tenant.settings.levels):
            tenant.promotion = await _promotion_of(tenant, chains, settings.levels)
        tenant.settings = settings
        tenant.topic_ids = topic_ids
        tenant.orders = msgspec.json.decode(row.orders, type=Orders)
        tenant.revision, tenant.chains, tenant.version = row.revision, chains, row.version
        tenant.paused = frozenset(lane for lane in Lane if getattr(row, f"{lane.label}_paused"))
        tenant.keys = {key.hash: Key(key.name, key.read_only) for key in keys}
        tenant.profiles = {p.name: msgspec.json.decode(p.settings, type=Profile) for p in profiles}
        self.tenants[tenant.name] = self.by_id[id] = tenant
        return tenant

    async def _read_devices(self, tenant: Tenant, whole: bool) -> None:
        unconfirmed = set(tenant.devices) if whole else set()
        async for rows in self._changed_rows(registry.read_changed_devices, tenant, whole):
            for row in rows:
                self._apply_device(tenant, *row[1:])
                unconfirmed.discard(row[1])
        for name in unconfirmed:
            self._forget_device(tenant, name)

    async def _read_timeouts(self, tenant: Tenant, whole: bool) -> None:
        timeouts = {} if whole else tenant.own_timeouts
        async for rows in self._changed_rows(presence.read_changed_timeouts, tenant, whole):
            for _, name, timeout_ms, _ in rows:
                if timeout_ms:
                    timeouts[name] = timeout_ms
                else:
                    timeouts.pop(name, None)
        tenant.own_timeouts = timeouts

    async def _changed_rows(self, query: Any, tenant: Tenant, whole: bool) -> AsyncIterator[Any]:
        """Pages of rows that begin with the tenant and a device's name."""
        after = (0 if whole else tenant.devices_version + 1, "")
        while rows := await self._store.reserved.read(query, tenant.id, after, DEVICES_PER_READ):
            yield rows
            after = (rows[-1].version, rows[-1][1])
            if len(rows) < DEVICES_PER_READ:
                break

    def _apply_device(self, tenant: Tenant, name: str, *columns: Any) -> None:
        token_hash, profile, text, created, _, deleted = columns
        self._forget_device(tenant, name)
        if deleted:
            return
        details = NO_DETAILS if text == "{}" else msgspec.json.decode(text, type=DeviceDetails)
        device = Device(name, sys.intern(profile), token_hash, details, created)
        tenant.devices[name] = device
        if token_hash is not None:
            self.by_token[token_hash] = (tenant, device)
            if login := login_of(token_hash):
                self.logins[login] += 1

    def _forget_device(self, tenant: Tenant, name: str) -> None:
        device = tenant.devices.pop(name, None)
        if device is None or device.token_hash is None:
            return
        # The token may already belong to another device.
        if device in self.by_token.get(device.token_hash, ()):
            del self.by_token[device.token_hash]
        if login := login_of(device.token_hash):
            self.logins[login] -= 1
            if not self.logins[login]:
                del self.logins[login]

    def _forget(self, id: int) -> None:
        if tenant := self.by_id.pop(id, None):
            for name in list(tenant.devices):
                self._forget_device(tenant, name)
            if self.tenants.get(tenant.name) is tenant:
                del self.tenants[tenant.name]
