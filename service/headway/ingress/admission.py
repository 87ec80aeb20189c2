"""The one door to the log, for every protocol."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from msgspec import Raw
from msgspec.structs import replace

from headway.engine.coalesce import Coalesced
from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.engine.spans import Tracer
from headway.ingress.arrivals import Arrivals
from headway.ingress.document import split
from headway.ingress.gate import Gate
from headway.ingress.quotas import Refusal
from headway.ingress.receipts import Receipts, fingerprint
from headway.ingress.sessions import Sessions
from headway.ingress.shared_writes import SharedWrites
from headway.model.device import Device, hash_token
from headway.model.errors import Invalid, Throttled, TooLarge, Unauthorized, Unavailable
from headway.model.lanes import INTERNAL_TYPES, KINDS, REFUSED, Lane
from headway.model.limits import REFUSED_PAYLOAD_BYTES_MAX
from headway.model.message import Message, new_message
from headway.store import registry

SURVEY_EVERY_S = 0.5
TOKEN_REFRESH_GAP_S = 0.1
# A slice is about a millisecond of the event loop.
_SLICE_ITEMS = 128
_SLICE_BYTES = 64 << 10
_LOOKUPS_PER_SLICE = 5000
_DEVICES_PER_WRITE = 250
_INDEXES_SHOWN = 100
_LANES = NORMAL, HIGH = tuple(Lane)

T = TypeVar("T")
ItemReader = Callable[[bytes, int | None, int], Message | None]
"""Makes a message, or none, from an item's JSON, its index if it is in an array, and the time."""


class Admission:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._gates: dict[Tenant, Gate] = {}
        self._receipts = Receipts(context)
        self._singles = SharedWrites(lambda gate, some: self._append_slices(gate, [], some))
        self._arrival = 0
        self._bulk_turn = asyncio.Lock()
        self.look_for_tokens = Coalesced(self._refresh_after_gap)
        self._next_refresh_s = 0.0
        self.tracer: Tracer | None = None
        self.arrivals = Arrivals(context, self.now)
        self.sessions = Sessions(context, self)

    async def watch(self) -> None:
        """Keep up with the backlogs of the tenants that bound them."""
        while True:
            await self.survey()
            await asyncio.sleep(SURVEY_EVERY_S)

    async def survey(self) -> None:
        for tenant in list(self._gates):
            if self._context.directory.by_id.get(tenant.id) is not tenant:
                self._gates.pop(tenant, None)
            elif any((gate := self.gate(tenant)).bounded):
                await gate.survey()

    def accepted(self) -> dict[tuple[str, Lane], int]:
        """Messages written by this node, by tenant and lane."""
        gates = self._gates.values()
        return {(gate.tenant.name, lane): gate.accepted[lane] for gate in gates for lane in Lane}

    def refused(self) -> dict[tuple[str, Lane | None, str], int]:
        """By tenant, lane and reason. A payload that cannot be read counts once, with no lane."""
        return {
            (gate.tenant.name, lane, reason): count
            for gate in self._gates.values()
            for (lane, reason), count in gate.refused.items()
        }

    async def authenticate(self, token: str) -> tuple[Tenant, Device]:
        by_token, digest = self._context.directory.by_token, hash_token(token)
        if found := by_token.get(digest):
            return found
        await self.look_for_tokens()
        if found := by_token.get(digest):
            return found
        raise Unauthorized("no device has this access token")

    async def accept(self, tenant: Tenant, payload: bytes, read_item: ItemReader) -> int:
        """Write a payload's messages durably and count them; if one is invalid, write none.

        A payload that must follow another is given only when that one's call has ended.
        """
        gate = self.gate(tenant)
        try:
            items, is_array = split(payload)
            if is_array:
                messages, indexes = await self._read_array(gate, items, read_item)
            else:
                message = read_item(bytes(items[0]), None, self.now())
                messages, indexes = [message] if message else [], [0]
                gate.promote(messages)
        except (Invalid, TooLarge) as error:
            self.count_unreadable(tenant, error)
            raise
        if len(messages) == 1:
            await self._admit_one(gate, messages[0])
        elif messages:
            await self._admit_many(gate, payload, messages, indexes)
        return len(messages)

    def count_unreadable(self, tenant: Tenant, error: Invalid | TooLarge) -> None:
        reason = "too_large" if isinstance(error, TooLarge) else "invalid"
        self.gate(tenant).count_refused(None, reason, 1)

    async def record_refused(self, tenant: Tenant, device: str, cause: str, payload: bytes) -> None:
        """Keep a payload as a dead letter where its sender cannot be told. Lane limits apply."""
        text = payload[:REFUSED_PAYLOAD_BYTES_MAX].decode(errors="backslashreplace")
        body = {"cause": _storable(cause[:2000]), "payload": _storable(text)}
        message = new_message(device, REFUSED, body, self.now(), KINDS[REFUSED].priority or 0)
        await self.admit(tenant, message)

    async def admit(self, tenant: Tenant, message: Message) -> None:
        """Write one message durably, within its lane's limits."""
        await self._admit_one(self.gate(tenant), message)

    def gate(self, tenant: Tenant) -> Gate:
        gate = self._gates.get(tenant)
        if gate is None:
            gate = self._gates[tenant] = Gate(self._context, tenant)
        gate.update()
        return gate

    def now(self) -> int:
        if (now_ms := self._context.clock.now_ms()) > self._arrival:
            self._arrival = now_ms
        return self._arrival

    async def _refresh_after_gap(self) -> None:
        loop = asyncio.get_running_loop()
        await asyncio.sleep(self._next_refresh_s - loop.time())
        try:
            await self._context.directory.refresh()
        finally:
            self._next_refresh_s = loop.time() + TOKEN_REFRESH_GAP_S

    async def give_way(self) -> None:
        """However many large requests there are, a round of the loop holds one slice of them."""
        async with self._bulk_turn:
            await asyncio.sleep(0)

    async def _read_array(
        self, gate: Gate, items: Sequence[Raw], read_item: ItemReader
    ) -> tuple[list[Message], list[int]]:
        messages: list[Message] = []
        indexes: list[int] = []
        now_ms, index = self.now(), 0
        for part in _slices(items, len):
            if index:
                await self.give_way()
            first = len(messages)
            try:
                for item in part:
                    if message := read_item(bytes(item), index, now_ms):
                        messages.append(message)
                        indexes.append(index)
                    index += 1
            except (Invalid, TooLarge) as error:
                raise type(error)(f"item {index}: {error}") from None
            gate.promote(messages[first:])
            for message in messages[first:]:
                message.body = None  # Only promotion reads it, and it is most of the memory.
        return messages, indexes

    async def _admit_one(self, gate: Gate, message: Message) -> None:
        lane, messages = HIGH if message.priority else NORMAL, (message,)
        if gate.bounded[lane]:
            await gate.know_backlog()
        if refusal := self.take(gate, lane, messages):
            raise Throttled(f"{refusal.cause}; nothing was written", refusal.retry_after_s)
        try:
            if message.entity not in gate.tenant.devices and message.type not in INTERNAL_TYPES:
                await self._register(gate.tenant, [message.entity])
            if lane is HIGH:
                await self._append(gate, lane, messages)
            else:
                await self._singles.add(gate, message)
        finally:
            gate.quotas[lane].settled += 1

    async def _admit_many(
        self, gate: Gate, payload: bytes, messages: list[Message], indexes: list[int]
    ) -> None:
        first = messages[0]
        request = fingerprint(gate.tenant, payload, first) if self._receipts else None
        earlier = self._receipts.written(request) if request else ()
        if earlier:
            skipped = set(earlier)
            messages = [m for m, i in zip(messages, indexes, strict=True) if i not in skipped]
            indexes = [index for index in indexes if index not in skipped]
        high = [message for message in messages if message.priority]
        normal = [message for message in messages if not message.priority] if high else messages
        if (high and gate.bounded[HIGH]) or (normal and gate.bounded[NORMAL]):
            await gate.know_backlog()
        written = earlier
        if refusal := self.take(gate, HIGH, high):
            if normal:
                self._refuse(gate, NORMAL, refusal, normal)
        elif refusal := self.take(gate, NORMAL, normal):
            await self.write(gate, high, [])
            if high:
                urgent = [i for m, i in zip(messages, indexes, strict=True) if m.priority]
                written = sorted([*earlier, *urgent])
        else:
            await self.write(gate, high, normal)
            written = ()
        if written or earlier:
            request = request or fingerprint(gate.tenant, payload, first)
            await self._receipts.record(request, written)
        if refusal:
            raise Throttled(f"{refusal.cause}; {_outcome(written)}", refusal.retry_after_s)

    def take(self, gate: Gate, lane: Lane, messages: Sequence[Message]) -> Refusal | None:
        """Claim room in a lane. Whoever gets it adds to `settled` once the write has ended."""
        quota = gate.quotas[lane]
        if not (gate.limited and messages):
            quota.taken += len(messages)
            return None
        limits, now_ms = gate.limits[lane], self.now()
        if refusal := quota.refusal(limits, messages, now_ms):
            self._refuse(gate, lane, refusal, messages)
        else:
            quota.take(limits, messages, now_ms)
        return refusal

    def _refuse(
        self, gate: Gate, lane: Lane, refusal: Refusal, messages: Sequence[Message]
    ) -> None:
        """A device that a limit turns away is not silent."""
        gate.count_refused(lane, refusal.reason, len(messages))
        known = gate.tenant.devices
        self.arrivals.note_messages(gate.tenant, [m for m in messages if m.entity in known])

    async def write(self, gate: Gate, high: list[Message], normal: list[Message]) -> None:
        """For messages that `take` has let in."""
        try:
            if unknown := await self._unknown_devices(gate.tenant, high + normal):
                await self._register(gate.tenant, unknown)
            await self._append_slices(gate, high, normal)
        finally:
            gate.quotas[HIGH].settled += len(high)
            gate.quotas[NORMAL].settled += len(normal)

    async def _append_slices(self, gate: Gate, high: list[Message], normal: list[Message]) -> None:
        """A slice does not wait for the one before it, but none is started after a failure."""
        appends: list[asyncio.Task[None]] = []
        try:
            async with asyncio.TaskGroup() as group:
                for lane, messages in ((HIGH, high), (NORMAL, normal)):
                    for part in _slices(messages, _text_length):
                        if appends:
                            await self.give_way()
                        appends.append(group.create_task(self._append(gate, lane, part)))
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None

    async def _unknown_devices(self, tenant: Tenant, messages: list[Message]) -> list[str]:
        unknown: set[str] = set()
        for start in range(0, len(messages), _LOOKUPS_PER_SLICE):
            if start:
                await self.give_way()
            names = {message.entity for message in messages[start : start + _LOOKUPS_PER_SLICE]}
            unknown |= names.difference(tenant.devices)
        return list(unknown)

    async def _register(self, tenant: Tenant, names: list[str]) -> None:
        context = self._context
        for start in range(0, len(names), _DEVICES_PER_WRITE):
            part = names[start : start + _DEVICES_PER_WRITE]
            await context.store.write(registry.register_devices, tenant.id, part, self.now())
        await context.directory.changed()

    async def _append(self, gate: Gate, lane: Lane, messages: Sequence[Message]) -> None:
        # Stamped as they enter the log, so that its order is the order of arrival.
        arrival = self.now()
        for message in messages:
            if late_ms := arrival - message.arrival:
                message.arrival, extra = arrival, message.extra
                if extra.due or extra.expiry:
                    message.extra = replace(
                        extra,
                        due=extra.due and extra.due + late_ms,
                        expiry=extra.expiry and extra.expiry + late_ms,
                    )
        self.arrivals.note_messages(gate.tenant, messages)
        try:
            if self.tracer is None:
                await self._context.append(gate.tenant, lane, messages)
            else:
                with self.tracer.sending(gate.tenant.name, lane, messages):
                    await self._context.append(gate.tenant, lane, messages)
        except Unavailable:
            gate.count_refused(lane, "unavailable", len(messages))
            raise
        gate.accepted[lane] += len(messages)


def _slices(items: Sequence[T], size_of: Callable[[T], int]) -> Iterator[Sequence[T]]:
    start = 0
    while part := items[start : start + _SLICE_ITEMS]:
        while len(part) > 1 and sum(map(size_of, part)) > _SLICE_BYTES:
            part = part[: len(part) // 2]
        yield part
        start += len(part)


def _text_length(message: Message) -> int:
    return len(message.text)


def _storable(text: str) -> str:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def _outcome(written: Sequence[int]) -> str:
    if not written:
        return "nothing was written"
    listed = ", ".join(map(str, written[:_INDEXES_SHOWN]))
    more = f" and {len(written) - _INDEXES_SHOWN:,} more" if len(written) > _INDEXES_SHOWN else ""
    return (
        f"only the urgent items were written ({listed}{more}). "
        "Send the same request again, unchanged: they will not be written twice"
    )
