"""A connected device: its uploads and requests, and what is sent to it."""

import asyncio
import re
from collections.abc import Iterator
from functools import partial

import msgspec

from headway.engine.directory import Tenant
from headway.ingress.document import split
from headway.ingress.faults import shown
from headway.ingress.links import Command, Drop, Link
from headway.ingress.mqtt import topics
from headway.ingress.mqtt.connection import Connection
from headway.ingress.mqtt.decode import Properties
from headway.ingress.mqtt.downlink import Outgoing
from headway.ingress.mqtt.payloads import SMALL_BYTES, read_object, read_options, read_slices
from headway.ingress.mqtt.session import Session
from headway.ingress.mqtt.topics import Family, Numbered
from headway.ingress.mqtt.window import RECEIVE_MAXIMUM, Ticket
from headway.ingress.mqtt.wire import Reason
from headway.ingress.rpc import TOO_MANY_CALLS
from headway.ingress.uploads import Upload
from headway.model.device import Device
from headway.model.errors import (
    Forbidden,
    HeadwayError,
    Invalid,
    NotFound,
    TooLarge,
    TryLater,
    Unavailable,
)
from headway.model.message import Message

DROPS = {
    Drop.TAKEN_OVER: (Reason.TAKEN_OVER, "the device has connected again"),
    Drop.REVOKED: (Reason.ADMINISTRATIVE_ACTION, "the device was deleted or changed"),
}
_NUMBER = re.compile(r"-?[0-9]{1,18}")
# Clients size their batches by this. They are given no rates: a tenant's limits slow them instead.
_NO_RATES = dict.fromkeys(("messages", "telemetryMessages", "telemetryDataPoints"))
_SESSION_LIMITS = msgspec.json.encode(
    {
        "maxPayloadSize": 64 << 10,
        "maxInflightMessages": RECEIVE_MAXIMUM,
        "rateLimits": _NO_RATES,
        "gatewayRateLimits": _NO_RATES,
    }
)


class _AttributesRequest(msgspec.Struct, rename="camel"):
    client_keys: str | None = None
    shared_keys: str | None = None


class _Call(msgspec.Struct):
    method: str


class DeviceSession(Session):
    __slots__ = ("endpoint", "link")
    filters = topics.DEVICE_FILTERS

    def __init__(self, connection: Connection, tenant: Tenant, device: Device) -> None:
        super().__init__(connection)
        self.endpoint = connection.endpoint
        self.link: Link = self.endpoint.sessions.open(tenant, device, self)

    def heard(self) -> None:
        self.endpoint.sessions.heard(self.link)

    def held(self) -> None:
        self.endpoint.sessions.held(self.link)

    def end(self) -> None:
        self.endpoint.sessions.close(self.link)

    def subscriptions_changed(self) -> None:
        self.endpoint.sessions.subscribe(
            self.link,
            commands=not topics.COMMAND_FILTERS.isdisjoint(self.subscriptions),
            attributes=not topics.ATTRIBUTE_FILTERS.isdisjoint(self.subscriptions),
        )

    def send_command(self, link: Link, command: Command) -> None:
        if filter := self._newest(topics.COMMAND_FILTERS):
            topic, qos = f"{filter[:-1]}{command.id}", self.subscriptions[filter]
            payload = msgspec.json.encode({"method": command.method, "params": command.params})
            self.connection.downlink.send(Outgoing(topic, payload, qos, (link, command)))

    def send_attributes(self, link: Link, payload: bytes) -> None:
        if topic := self._newest(topics.ATTRIBUTE_FILTERS):
            self.answer(topic, payload)

    def drop(self, link: Link, reason: Drop) -> None:
        self.connection.hang_up(*DROPS[reason])

    def publish(
        self, ticket: Ticket, topic: bytes, properties: Properties | None, payload: bytes
    ) -> None:
        try:
            if not (type := topics.UPLOADS.get(topic)):
                self.route(ticket, topic.decode(errors="replace"), properties, payload)
                return
            upload = Upload(self.link.tenant, self.link.device, type)
            if properties:
                read_options(properties, upload)
            if len(payload) <= SMALL_BYTES:
                self.submit(ticket, list(self.slices(upload, payload)))
            else:
                self.start(ticket, payload, self._upload(ticket, upload, payload), alone=True)
        except HeadwayError as error:
            self.refuse(ticket, error, payload)

    def route(
        self, ticket: Ticket, topic: str, properties: Properties | None, payload: bytes
    ) -> None:
        """Handle a publish that is not the device's own upload."""
        if topic.startswith(topics.GATEWAY):
            raise Forbidden(f"only a device that is marked as a gateway may use {shown(topic)}")
        prefix, _, number = topic.rpartition("/")
        if prefix not in topics.NUMBERED:
            raise NotFound(f"the topic {shown(topic)} is not served")
        if not _NUMBER.fullmatch(number):
            raise NotFound(f"the topic {shown(topic)} must end in a whole number")
        kind, family = topics.NUMBERED[prefix]
        if kind is Numbered.RPC_RESPONSE:
            self.start(ticket, payload, self.answer_command(self.link.device, int(number), payload))
        elif kind is Numbered.ATTRIBUTES_REQUEST:
            request = read_object(payload or b"{}", _AttributesRequest)
            self.start(ticket, payload, self._send_attributes(ticket, family, number, request))
        elif read_object(payload, _Call).method == "getSessionLimits":
            self.answer(family.rpc_response, _SESSION_LIMITS, number)
        else:
            self.start(ticket, payload, self._call(family, number, payload))

    def refuse(self, ticket: Ticket, error: HeadwayError, payload: bytes) -> None:
        if self.tell(ticket, error):
            self._count(error)
        else:
            self.start(ticket, payload, self.record(self.link.device, error, payload))

    async def record(self, device: str, error: HeadwayError, payload: bytes) -> None:
        """Keep what cannot be used as a dead letter."""
        self._count(error)
        record = self.endpoint.admission.record_refused
        try:
            await self.patiently(partial(record, self.link.tenant, device, str(error), payload))
        except HeadwayError as failure:
            # Refusing it once more would only lead back here.
            raise Unavailable(str(failure)) from None

    def slices(self, upload: Upload, payload: bytes) -> Iterator[list[Message]]:
        admission = self.endpoint.admission
        return read_slices(admission.gate(upload.tenant), upload, *split(payload), admission.now())

    def submit(self, ticket: Ticket, slices: list[list[Message]]) -> None:
        for messages in slices:
            self.endpoint.writers.submit(self.link.tenant, self.connection, ticket, messages)

    async def answer_command(self, device: str, id: int, payload: bytes) -> None:
        answered = self.endpoint.sessions.command_answered
        await self.patiently(partial(answered, self.link.tenant, device, id, payload), TryLater)

    async def read_attributes(
        self, ticket: Ticket, device: str, client: list[str] | None, shared: list[str] | None
    ) -> dict[str, dict[str, msgspec.Raw]] | None:
        """None while the store is away: hanging up would stop uploads, which do not need it."""
        try:
            sessions = self.endpoint.sessions
            return await sessions.read_attributes(self.link.tenant, device, client, shared)
        except TryLater as error:
            self.tell(ticket, error)
            return None

    def _count(self, error: HeadwayError) -> None:
        counted = error if isinstance(error, TooLarge) else Invalid()
        self.endpoint.admission.count_unreadable(self.link.tenant, counted)

    def _newest(self, filters: frozenset[str]) -> str | None:
        return next((each for each in reversed(self.subscriptions) if each in filters), None)

    async def _upload(self, ticket: Ticket, upload: Upload, payload: bytes) -> None:
        slices: list[list[Message]] = []
        for messages in self.slices(upload, payload):
            slices.append(messages)
            await self.endpoint.admission.give_way()
        self.submit(ticket, slices)

    async def _send_attributes(
        self, ticket: Ticket, family: Family, number: str, request: _AttributesRequest
    ) -> None:
        client, shared = _keys(request.client_keys), _keys(request.shared_keys)
        found = await self.read_attributes(ticket, self.link.device, client, shared)
        if found is not None:
            self.answer(family.attributes_response, msgspec.json.encode(found), number)

    async def _call(self, family: Family, number: str, payload: bytes) -> None:
        link, sessions = self.link, self.endpoint.sessions
        # Waiting for room would hold back the acknowledgements of the uploads behind it.
        if sessions.calls.is_full(link.tenant.id, link.device):
            self.answer(family.rpc_response, msgspec.json.encode({"error": TOO_MANY_CALLS}), number)
            return
        call = partial(sessions.call, link.tenant, link.device, payload, number)
        reply = await self.patiently(call)
        reply.add_done_callback(partial(self._send_reply, family, number))

    def _send_reply(
        self, family: Family, number: str, reply: "asyncio.Future[bytes | None]"
    ) -> None:
        if not reply.cancelled():
            self.answer(family.rpc_response, reply.result() or b'{"error":"timeout"}', number)


def _keys(listed: str | None) -> list[str] | None:
    return [key for part in (listed or "").split(",") if (key := part.strip())] or None
