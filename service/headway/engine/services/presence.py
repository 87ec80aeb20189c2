"""Turns connections and verdicts into a device's server attributes and its chain's events."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from headway.engine.job import KindHandler, Service
from headway.engine.presence import timeout_ms_of
from headway.engine.presence.watch import Watch
from headway.model.device import TIMEOUT_ATTRIBUTE
from headway.model.lanes import ACTIVITY, ARRIVALS, CONNECT, DISCONNECT, INACTIVITY, Lane
from headway.model.message import Message
from headway.model.signals import Connection
from headway.model.slots import SERVER
from headway.rules.attributes import attribute_value, set_attribute
from headway.rules.node import Later
from headway.store.batch import Batch
from headway.store.tables.devices import connections

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

# Holds the newest connection's fields, and whether it is still open.
_CONNECTION = "connection"
_TIMES = {
    "lastConnectTime": "lastConnectTime",
    "lastActivityTime": "lastActivityTime",
    "lastDisconnectTime": "lastDisconnectTime",
    "lastInactivityAlarmTime": "inactivityAlarmTime",
}
"""The attribute behind each time in an event's body."""

_decode_connection = msgspec.json.Decoder(Connection).decode


class Presence(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._watch = Watch(tenure)

    def kinds(self) -> Mapping[str, KindHandler]:
        return {
            CONNECT: self._connected,
            DISCONNECT: self._disconnected,
            ACTIVITY: self._judged,
            INACTIVITY: self._judged,
            ARRIVALS: self._reported,
        }

    def decoded(self, lane: Lane, messages: list[Message]) -> None:
        tenant = self.tenure.tenant
        profiles = tenant.profiles.values()
        if tenant.own_timeouts or (profiles and any(each.offline_timeout_s for each in profiles)):
            self._watch.decoded(lane, messages)

    def cutting(self, batch: Batch) -> None:
        self._watch.cutting(batch)

    def _reported(self, message: Message) -> Later | None:
        return self._watch.reported(message)

    def _connected(self, message: Message) -> Message | None:
        run, fields = self.tenure.run, _fields_of(message)
        held, is_open = run.get(_CONNECTION) or ([], False)
        if held == fields:
            return None
        if is_open:
            run.upsert(connections, (run.tenant, run.entity, *min(held, fields), True))
            if held > fields:
                return None
        run.put(_CONNECTION, [fields, True])
        run.upsert(connections, (run.tenant, run.entity, *fields, False))
        return self._event(message, lastConnectTime=message.ts)

    def _disconnected(self, message: Message) -> Message | None:
        """The end of a connection that a newer one has replaced is no event."""
        run, fields = self.tenure.run, _fields_of(message)
        run.delete(connections, (run.tenant, run.entity, *fields))
        if run.get(_CONNECTION) != [fields, True]:
            return None
        run.put(_CONNECTION, [fields, False])
        return self._event(message, lastDisconnectTime=message.ts)

    def _judged(self, message: Message) -> Message:
        changes: dict[str, Any] = {"active": message.type == ACTIVITY}
        if heard := message.body["heard"]:
            changes["lastActivityTime"] = heard
        if message.type == INACTIVITY:
            changes["inactivityAlarmTime"] = message.ts
        return self._event(message, **changes)

    def _event(self, message: Message, **changes: Any) -> Message:
        run = self.tenure.run
        for key, value in changes.items():
            set_attribute(run, SERVER, key, msgspec.json.encode(value).decode(), message)
        body = {name: attribute_value(run, SERVER, key) or 0 for name, key in _TIMES.items()}
        body[TIMEOUT_ATTRIBUTE] = timeout_ms_of(self.tenure.tenant, run.entity)
        if message.type != CONNECT:
            body["active"] = bool(attribute_value(run, SERVER, "active"))
        return message.with_body(body)


def _fields_of(message: Message) -> list[Any]:
    return list(msgspec.structs.astuple(_decode_connection(message.text)))
