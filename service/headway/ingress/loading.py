"""Bulk loading: entities, relations, attributes and past telemetry, with no chain run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Raw, UnsetType
from sqlalchemy import Connection

from headway.engine.directory import Tenant
from headway.ingress.admission import Admission
from headway.ingress.faults import check_no_nul, explain
from headway.ingress.fields import read_ts
from headway.ingress.values import as_readings, read_value
from headway.model.entities import (
    CUSTOMER,
    TENANT,
    EntityChange,
    EntityKind,
    Link,
    Relation,
    check_kind,
)
from headway.model.errors import Invalid, Throttled, TooLarge
from headway.model.lanes import LOAD, Lane
from headway.model.message import Message
from headway.model.names import check_name, entity_key
from headway.model.slots import SCOPES, SERVER
from headway.store import devices, links, registry, tenant_attributes

ITEMS_MAX = 5000
ITEMS_PER_SLICE = 100
# A record is stored in one turn, so it holds about a millisecond's work.
RECORD_BYTES = 8 << 10


class Item(EntityChange, frozen=True, kw_only=True):
    """An entity with any of its fields, its attributes by scope and one reading; or a relation."""

    kind: EntityKind = "device"
    name: str = ""
    ts: Annotated[int | None, Meta(description="Unix milliseconds; telemetry needs it.")] = None
    telemetry: Raw = msgspec.field(default_factory=Raw)
    client: Raw = msgspec.field(default_factory=Raw)
    shared: Raw = msgspec.field(default_factory=Raw)
    server: Raw = msgspec.field(default_factory=Raw)
    relation: Relation | UnsetType = UNSET


_decode_item = msgspec.json.Decoder(Item).decode


@dataclass(slots=True)
class Load:
    """A request's items, checked and sorted by where they go."""

    tenant: Tenant
    now_ms: int
    named: dict[str, None] = field(default_factory=dict)
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)
    customers: dict[str, str | None] = field(default_factory=dict)
    relations: dict[Link, None] = field(default_factory=dict)
    values: defaultdict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    """By entity, each as the JSON of a `Loaded`."""
    of_tenant: dict[str, tuple[int, str]] = field(default_factory=dict)
    """The tenant's server attributes, which are also stored where `enrich` and conditions look."""

    async def read(self, admission: Admission, items: Sequence[Raw]) -> None:
        for index, text in enumerate(items):
            if index and not index % ITEMS_PER_SLICE:
                await admission.give_way()
            try:
                check_no_nul(bytes(text))
                self._add(_decode_item(text))
            except (Invalid, TooLarge) as error:
                raise type(error)(f"item {index}: {error}") from None
            except msgspec.ValidationError as error:
                raise Invalid(f"item {index}: {str(error)[:300]}") from None
            except (ValueError, RecursionError) as error:
                raise Invalid(f"item {index}: {explain(bytes(text), error)}") from None

    def changes_registry(self) -> bool:
        return any((self._unknown(), self.changes, self.customers, self.relations, self.of_tenant))

    def register(self, connection: Connection) -> None:
        tenant, now_ms = self.tenant.id, self.now_ms
        if unknown := self._unknown():
            registry.register_devices(connection, tenant, unknown, now_ms)
        if self.changes:
            devices.import_devices(connection, tenant, self.changes, now_ms)
        links.assign(connection, tenant, self.customers, now_ms)
        if self.relations:
            links.relate(connection, tenant, self.relations, now_ms)
        if self.of_tenant:
            tenant_attributes.load(connection, tenant, self.of_tenant, now_ms)

    async def append(self, admission: Admission) -> None:
        """Values go through the log, since the partition that owns an entity holds its state."""
        gate, records = admission.gate(self.tenant), list(self._records())
        if gate.bounded[Lane.NORMAL]:
            await gate.know_backlog()
        if refusal := admission.take(gate, Lane.NORMAL, records):
            raise Throttled(f"{refusal.cause}; no values were written", refusal.retry_after_s)
        await admission.write(gate, [], records)

    def _unknown(self) -> list[str]:
        return [key for key in self.named if key not in self.tenant.devices]

    def _name(self, key: str) -> str:
        if key not in self.named:
            self.named[check_kind(key, self.tenant.name)] = None
        return key

    def _add(self, item: Item) -> None:
        if item.relation is not UNSET:
            if item != Item(relation=item.relation):
                raise Invalid("a relation needs an item to itself")
            link = item.relation.link()
            self.relations[Link(self._name(link.source), link.type, self._name(link.target))] = None
            return
        key = self._name(entity_key(item.kind, check_name(item.name, "name")))
        if item.profile or item.label is not None or item.details is not None:
            before, change = self.changes.get(key, {"details": {}}), item.columns()
            self.changes[key] = before | change | {"details": before["details"] | change["details"]}
        if item.customer is not UNSET:
            self.customers[key] = item.customer and self._name(entity_key(CUSTOMER, item.customer))
        if item.telemetry and item.ts is None:
            raise Invalid("telemetry needs its ts")
        ts = read_ts(item.ts, self.now_ms)
        for part in ("telemetry", *SCOPES):
            if raw := getattr(item, part):
                text = as_readings(bytes(raw), read_value(bytes(raw)), part)[0]
                scope = b'"%b"' % part.encode() if part in SCOPES else b"null"
                self.values[key].append(b"[%d,%b,%b]" % (ts, scope, text))
                if item.kind == TENANT and part == SERVER:
                    self._add_of_tenant(min(ts, self.now_ms), text)

    def _add_of_tenant(self, time: int, text: bytes) -> None:
        for key, value in msgspec.json.decode(text, type=dict[str, Raw]).items():
            if key not in self.of_tenant or self.of_tenant[key][0] <= time:
                self.of_tenant[key] = (time, str(value, "utf-8"))

    def _records(self) -> Iterator[Message]:
        for entity, items in self.values.items():
            start, size = 0, 0
            for end, item in enumerate(items, 1):
                size += len(item)
                if end == len(items) or size + len(items[end]) > RECORD_BYTES:
                    text = f"[{b','.join(items[start:end]).decode()}]"
                    yield Message(entity, LOAD, self.now_ms, self.now_ms, 0, text, None)
                    start, size = end, 0
