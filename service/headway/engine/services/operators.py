"""Carries out what people do to alarms and attributes, and then shows it to the chain."""

from collections.abc import Mapping
from functools import partial

import msgspec

from headway.engine.current import with_row
from headway.engine.job import KindHandler, Service
from headway.model import lanes
from headway.model.message import Message
from headway.model.signals import AttributesRemoval, AttributesUpdate
from headway.rules.alarm_messages import alarm_body
from headway.rules.alarms import Alarm, AlarmType, with_alarm
from headway.rules.attributes import set_attribute
from headway.rules.node import Later
from headway.store.batch import Row
from headway.store.tables.effects import alarms


class Operators(Service):
    def kinds(self) -> Mapping[str, KindHandler]:
        return {
            lanes.ALARM_ACKNOWLEDGED: self._find_alarm,
            lanes.ALARM_CLEARED: self._find_alarm,
            lanes.ATTRIBUTES_UPDATED: self._update_attributes,
            lanes.ATTRIBUTES_DELETED: self._delete_attributes,
        }

    def _find_alarm(self, request: Message) -> Message | Later | None:
        run = self.tenure.run
        key = (run.tenant, request.body["id"])
        return with_row(run, alarms, key, partial(self._change_alarm, request))

    def _change_alarm(self, request: Message, row: Row | None) -> Message | None:
        if row is None:
            return None
        run, stored = self.tenure.run, Alarm(*row[1:])
        if request.type == lanes.ALARM_CLEARED:
            alarm = AlarmType(stored.type).clear_by_hand(run, stored, request)
        else:
            alarm = AlarmType(stored.type).acknowledge(run, stored, request.time)
        return alarm and with_alarm(request.with_body(alarm_body(alarm)), alarm)

    def _update_attributes(self, request: Message) -> Message:
        update = msgspec.json.decode(request.text, type=AttributesUpdate)
        for key, value in update.values.items():
            set_attribute(self.tenure.run, update.scope, key, bytes(value).decode(), request, True)
        return request.with_body(update.values).with_metadata({"scope": update.scope})

    def _delete_attributes(self, request: Message) -> Message:
        removal = msgspec.json.decode(request.text, type=AttributesRemoval)
        for key in removal.keys:
            set_attribute(self.tenure.run, removal.scope, key, None, request)
        body = {"attributes": removal.keys}
        return request.with_body(body).with_metadata({"scope": removal.scope})
