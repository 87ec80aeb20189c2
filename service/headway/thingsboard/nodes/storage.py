"""Nodes that store, log, or speak to a device."""

from typing import Any

from headway.thingsboard.draft import Draft, kept, maps
from headway.thingsboard.nodes.routing import only_sends
from headway.thingsboard.scripts import reading_script
from headway.thingsboard.writing import Script

SCOPES = {"CLIENT_SCOPE": "client", "SHARED_SCOPE": "shared", "SERVER_SCOPE": "server"}

_PARAMS_AS_JSON = Script("""\
// ThingsBoard reads params that are text as JSON.
if (msg.params === undefined) throw new Error("the message has no params");
try {
  if (typeof msg.params === "string") msg.params = JSON.parse(msg.params);
} catch {}
return {msg};
""")


def _save(node: Draft, type: str, **fields: Any) -> None:
    processing = node.config.part("processingSettings").text("type", "ON_EVERY_MESSAGE")
    if processing != "ON_EVERY_MESSAGE":
        node.differs(f"every message is stored; the processing {processing} does not apply")
    node.step(type, {"success": node.to("Success"), "other": node.to("Failure")}, **fields)


@maps("TbMsgTimeseriesNode")
def save_timeseries(node: Draft) -> None:
    config = node.config
    if ttl := config.number("defaultTTL"):
        node.differs(f"the tenant's retention applies, and not its TTL of {ttl} s")
    if config.flag("skipLatestPersistence"):
        node.differs("what it stores also counts as the latest value")
    _save(node, "save_upload", time="arrival" if config.flag("useServerTs") else None)


def _scope(node: Draft, event_flag: str) -> dict[str, Any]:
    scope = node.config.choice("scope", SCOPES, "SERVER_SCOPE")
    if node.config.flag(event_flag) and scope != "client":
        node.differs("a change that a chain makes raises no attributes event")
    if scope == "shared":
        node.differs("the device is told of each changed value, whatever notifyDevice says")
    return {"scope": scope, "scope_from": "scope"}


@maps("TbMsgAttributesNode")
def save_attributes(node: Draft) -> None:
    scope = _scope(node, "sendAttributesUpdatedNotification")
    _save(node, "save_attributes", **scope, cast_numeric_strings=True)


@maps("TbMsgDeleteAttributesNode")
def delete_attributes(node: Draft) -> None:
    keys = node.config.texts("keys")
    if kept(*keys):
        node.differs("a pattern with no value fails the message")
    node.step("delete_attributes", keys=keys, **_scope(node, "sendAttributesDeletedNotification"))


@maps("TbDeviceStateNode")
def device_state(node: Draft) -> None:
    values = {
        "CONNECT_EVENT": '{"lastConnectTime": ${ts}}',
        "DISCONNECT_EVENT": '{"lastDisconnectTime": ${ts}}',
        "ACTIVITY_EVENT": '{"active": true, "lastActivityTime": ${ts}}',
        "INACTIVITY_EVENT": '{"active": false, "inactivityAlarmTime": ${ts}}',
    }
    node.differs("it sets the server attributes, but raises no event and resets no offline timeout")
    node.step("set_attributes", scope="server", values=node.config.choice("event", values))


@maps("TbLogNode")
def log(node: Draft) -> None:
    node.step("log", script=reading_script(node))


@maps("TbSendRPCRequestNode")
def send_rpc(node: Draft) -> None:
    answered, failed = node.to("Success"), node.to("Failure")
    if answered or failed:
        node.differs(
            "an answer has the type command_answered, and a one-way command gives none; "
            'a timeout has the type command_expired and the body {"error": "expired"}'
        )
    routes = {"answered": answered, "expired": failed}
    ttl_s = node.config.number("timeoutInSeconds") or 60
    inputs = [(each.type, label, only_sends(each.links[label])) for each, label in node.inputs()]
    if inputs == [("TbMsgTypeSwitchNode", "rpc request to device", True)]:
        node.step("send_command", routes, ttl_s=ttl_s)
    else:
        send = node.step("send_command", routes, "send", ttl_s=ttl_s)
        node.step("transform", {"success": send}, script=_PARAMS_AS_JSON)


@maps("TbSendRPCReplyNode")
def reply_rpc(node: Draft) -> None:
    if node.config.text("requestIdMetaDataAttribute", "requestId") != "requestId":
        node.differs("it answers the request that the message stems from, whatever its metadata")
    node.step("reply_rpc", {"success": node.to("Success"), "other": node.to("Failure")})
