"""What the alarm nodes share: severities, last details, and the message that tells of an alarm."""

from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta

from headway.model.message import Message
from headway.model.names import DEVICE, split_entity_key
from headway.rules.alarms import Alarm, AlarmType, with_alarm
from headway.rules.run import Run

Severity = Literal["critical", "major", "minor", "warning", "indeterminate"]
SEVERITIES: tuple[str, ...] = get_args(Severity)
Emit = Annotated[
    Literal["reading", "alarm"],
    Meta(
        description="What goes on: the reading, or a message of type `alarm` with it as its body."
    ),
]


def alarm_message(cause: Message, alarm: Alarm, emit: str) -> Message:
    message = with_alarm(cause, alarm)
    if emit == "reading":
        return message
    return msgspec.structs.replace(message, type="alarm").with_body(alarm_body(alarm))


def alarm_body(alarm: Alarm) -> dict[str, Any]:
    body: dict[str, Any] = alarm._asdict() | {"details": msgspec.Raw(alarm.details)}
    kind, body["device"] = split_entity_key(body.pop("entity"))
    if kind != DEVICE:
        body["kind"] = kind
    return body


def clear_with(run: Run, alarm_type: AlarmType, cause: Message, details: str) -> Alarm | None:
    """The details go in first, so that the record of the clearing has them."""
    if (active := alarm_type.active(run)) is None:
        return alarm_type.clear(run, cause)
    alarm_type.save(run, active._replace(details=details))
    if (cleared := alarm_type.clear(run, cause)) is None:
        alarm_type.save(run, active)
    return cleared
