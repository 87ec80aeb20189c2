"""ThingsBoard's message types and alarm bodies."""

from headway.model import lanes
from headway.thingsboard.draft import Draft, Targets
from headway.thingsboard.writing import Script

NATIVE_TYPES = {
    "POST_TELEMETRY_REQUEST": lanes.TELEMETRY,
    "POST_ATTRIBUTES_REQUEST": lanes.ATTRIBUTES,
    "TO_SERVER_RPC_REQUEST": lanes.RPC_REQUEST,
    "RPC_CALL_FROM_SERVER_TO_DEVICE": lanes.COMMAND,
    "CONNECT_EVENT": lanes.CONNECT,
    "DISCONNECT_EVENT": lanes.DISCONNECT,
    "ACTIVITY_EVENT": lanes.ACTIVITY,
    "INACTIVITY_EVENT": lanes.INACTIVITY,
    "ATTRIBUTES_UPDATED": lanes.ATTRIBUTES_UPDATED,
    "ATTRIBUTES_DELETED": lanes.ATTRIBUTES_DELETED,
    "ALARM": "alarm",
    "ALARM_ACK": lanes.ALARM_ACKNOWLEDGED,
    "ALARM_CLEAR": lanes.ALARM_CLEARED,
}

_PLAINLY_LABELLED = """
    ACTIVITY_EVENT INACTIVITY_EVENT CONNECT_EVENT DISCONNECT_EVENT ENTITY_CREATED ENTITY_UPDATED
    ENTITY_DELETED ENTITY_ASSIGNED ENTITY_UNASSIGNED ENTITY_ASSIGNED_FROM_TENANT
    ENTITY_ASSIGNED_TO_TENANT ATTRIBUTES_UPDATED ATTRIBUTES_DELETED TIMESERIES_UPDATED
    TIMESERIES_DELETED ALARM ALARM_CREATED ALARM_UPDATED ALARM_SEVERITY_UPDATED ALARM_ASSIGNED
    ALARM_UNASSIGNED COMMENT_CREATED COMMENT_UPDATED RPC_QUEUED RPC_SENT RPC_DELIVERED
    RPC_SUCCESSFUL RPC_TIMEOUT RPC_EXPIRED RPC_FAILED RPC_DELETED RELATION_DELETED REST_API_REQUEST
"""
TYPE_OF_LABEL = {name.lower().replace("_", " "): name for name in _PLAINLY_LABELLED.split()} | {
    "post telemetry": "POST_TELEMETRY_REQUEST",
    "post attributes": "POST_ATTRIBUTES_REQUEST",
    "rpc request from device": "TO_SERVER_RPC_REQUEST",
    "rpc request": "TO_SERVER_RPC_REQUEST",
    "rpc request to device": "RPC_CALL_FROM_SERVER_TO_DEVICE",
    "alarm acknowledged": "ALARM_ACK",
    "alarm cleared": "ALARM_CLEAR",
    "relation added or updated": "RELATION_ADD_OR_UPDATE",
    "generate report": "generateReport",
    "added to group": "ADDED_TO_ENTITY_GROUP",
    "removed from group": "REMOVED_FROM_ENTITY_GROUP",
    "owner changed": "OWNER_CHANGED",
    "all relations deleted": "RELATIONS_DELETED",
}


def written_type(name: str) -> str:
    """The type of a message that a chain makes. Only Headway may write most of its own."""
    native = NATIVE_TYPES.get(name, name)
    return name if native in lanes.INTERNAL_TYPES else native


def types_meant(name: str) -> list[str]:
    """The types that stand for one of ThingsBoard's: as Headway writes it, and as a chain does."""
    return list(dict.fromkeys([NATIVE_TYPES.get(name, name).lower(), written_type(name).lower()]))


def note_if_never_sent(node: Draft, name: str) -> None:
    """Say how a type on which the node routes is raised otherwise than in ThingsBoard."""
    if name in ("ACTIVITY_EVENT", "INACTIVITY_EVENT"):
        node.differs(
            "activity events need the attribute inactivityTimeout, or else "
            "`headway profile set NAME --offline-timeout 10m`, as there is no default"
        )
    elif name == "ALARM_CLEAR":
        node.differs(
            "ALARM_CLEAR comes only when an operator clears an alarm, not when a node does"
        )
    elif name not in NATIVE_TYPES and name in TYPE_OF_LABEL.values():
        node.differs(f"Headway raises no {name}, so only a script's message can have that type")


_ALARM = """\
// The alarm as ThingsBoard shows it.
const acknowledged = msg.acknowledged_ts !== null;
const alarm = {
  id: {entityType: "ALARM", id: msg.id}, createdTime: msg.start_ts, type: msg.type, name: msg.type,
  originator: {entityType: (msg.kind ?? "device").toUpperCase(), id: msg.device},
  originatorName: msg.device, severity: msg.severity.toUpperCase(),
  status: (msg.active ? "ACTIVE" : "CLEARED") + (acknowledged ? "_ACK" : "_UNACK"),
  acknowledged, cleared: !msg.active, startTs: msg.start_ts, endTs: msg.last_ts,
  ackTs: msg.acknowledged_ts ?? 0, clearTs: msg.end_ts ?? 0, details: msg.details,
};
return {msg: alarm, metadata: {%s}};
"""


def as_alarm(node: Draft, part: str, targets: Targets, *flags: str) -> Targets:
    """A way to `targets` on which an alarm takes ThingsBoard's shape, if there are any."""
    metadata = ", ".join(["...metadata", *(f"{flag}: true" for flag in flags)])
    script = Script(_ALARM % metadata)
    return targets and node.step("transform", {"success": targets}, part, script=script)
