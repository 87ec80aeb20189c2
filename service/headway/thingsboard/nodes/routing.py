"""Filters, switches and the flow between chains."""

from typing import Any

from headway.rules.fences import METRES_IN
from headway.thingsboard.draft import Draft, Targets, maps
from headway.thingsboard.exports import parse_json
from headway.thingsboard.messages import (
    NATIVE_TYPES,
    TYPE_OF_LABEL,
    as_alarm,
    note_if_never_sent,
    types_meant,
)
from headway.thingsboard.scripts import reading_script
from headway.thingsboard.writing import Script

_COMMAND = "RPC_CALL_FROM_SERVER_TO_DEVICE"
_PARAMS_AS_TEXT = Script("return {msg: {...msg, params: JSON.stringify(msg.params)}};")
# Headway keeps `failure` for nodes that fail.
_FAILURE_OUTPUT = "failure output"


def verdicts(node: Draft) -> dict[str, Targets]:
    return {"true": node.to("True"), "false": node.to("False")}


def only_sends(targets: list[Draft]) -> bool:
    return all(target.type == "TbSendRPCRequestNode" for target in targets)


@maps("TbMsgTypeSwitchNode")
def type_switch(node: Draft) -> None:
    routes: dict[str, Targets] = {}
    for label in [label for label in node.links if label in TYPE_OF_LABEL]:
        name, targets = TYPE_OF_LABEL[label], node.to(label)
        note_if_never_sent(node, name)
        native, *scripted = types_meant(name)
        routes |= dict.fromkeys([native, *scripted], targets)
        if name in ("ALARM_ACK", "ALARM_CLEAR"):
            routes[native] = as_alarm(node, label, targets)
        elif name == _COMMAND and not only_sends(node.links[label]):
            _note_commands(node)
            routes[native] = node.step(
                "transform", {"success": targets}, "params", script=_PARAMS_AS_TEXT
            )
    if other := node.to("Other"):
        # ThingsBoard's Other takes only the types that have no label.
        texts = node.chain.export.text
        for name in TYPE_OF_LABEL.values():
            if name in NATIVE_TYPES or name in texts:
                for each in types_meant(name)[: None if name in texts else 1]:
                    routes.setdefault(each, [])
        routes["other"] = other
    node.step("type_switch", routes)


def _note_commands(node: Draft) -> None:
    node.chain.routes_commands = True
    node.note(
        "commands enter a chain only with `headway profile set NAME --commands-through-chain`"
    )


@maps("TbMsgTypeFilterNode")
def type_filter(node: Draft) -> None:
    names = node.config.texts("messageTypes")
    for name in names:
        note_if_never_sent(node, name)
    if _COMMAND in names:
        _note_commands(node)
    if {_COMMAND, "ALARM_ACK", "ALARM_CLEAR"} & {*names}:
        node.differs("commands and alarm events pass with Headway's bodies; a type switch converts")
    types = [each for name in names for each in types_meant(name)]
    node.step("type_filter", verdicts(node), types=types)


@maps("TbJsFilterNode")
def script_filter(node: Draft) -> None:
    node.step("filter", verdicts(node), script=reading_script(node))


@maps("TbJsSwitchNode")
def script_switch(node: Draft) -> None:
    node.step("switch", node.every_link(), script=reading_script(node))


@maps("TbCheckMessageNode")
def check_message(node: Draft) -> None:
    config = node.config
    if "ts" in config.texts("metadataNames"):
        node.differs("every message has `ts` in its metadata")
    node.step(
        "has_keys",
        verdicts(node),
        body=config.texts("messageNames") or None,
        metadata=config.texts("metadataNames") or None,
        match="all" if config.flag("checkAllKeys") else "any",
    )


@maps("TbOriginatorTypeFilterNode")
def kind_filter(node: Draft) -> None:
    kinds = [kind.lower() for kind in node.config.texts("originatorTypes")]
    routes = dict.fromkeys(kinds, node.to("True")) | {"other": node.to("False")}
    node.step("profile_switch", routes, by="kind")


@maps("TbOriginatorTypeSwitchNode")
def kind_switch(node: Draft) -> None:
    routes = {label.replace(" ", "_"): to for label, to in node.every_link().items()}
    node.step("profile_switch", routes, by="kind")


@maps("TbDeviceTypeSwitchNode", "TbAssetTypeSwitchNode")
def profile_switch(node: Draft) -> None:
    kind = "asset" if "Asset" in node.type else "device"
    if "other" in node.links:
        node.differs("the link 'Other' also takes every profile that has no link")
    routes = {
        kind: node.step("profile_switch", node.every_link(), "profile"),
        "other": node.step("fail", {}, "wrong kind", cause=f"the originator is no {kind}"),
    }
    node.step("profile_switch", routes, by="kind")


def output_relation(node: Draft) -> str:
    name = node.source.text("name", "success").lower()
    return _FAILURE_OUTPUT if name == "failure" else name


@maps("TbRuleChainOutputNode")
def output(node: Draft) -> None:
    node.steps[node.name] = {"type": "output", "relation": output_relation(node), "next": {}}


@maps("TbRuleChainInputNode")
def call_chain(node: Draft) -> None:
    id = node.config.id("ruleChainId")
    if node.config.flag("forwardMsgToDefaultRuleChain"):
        node.differs("it runs the chain that it names, never that of the originator's profile")
    if node.calls is None:
        node.note(
            f"the chain {id} was not supplied, so its messages become dead letters; "
            f"import both together, with `--map {id}=NAME`"
        )
        node.stand_in(f"the ThingsBoard chain {id} was not imported")
    elif node.calls is node.chain:
        node.step("fail", {}, cause="a chain cannot run itself")
    else:
        outputs = [each for each in node.calls.nodes if each.type == "TbRuleChainOutputNode"]
        routes = {output_relation(each): node.to(each.source.text("name")) for each in outputs}
        node.step("chain", routes, chain=node.calls.name, reentrant=node.closes_cycle or None)


@maps("TbCheckpointNode", "TbAckNode", "TbSynchronizationBeginNode", "TbSynchronizationEndNode")
def checkpoint(node: Draft) -> None:
    queue = node.source.text("queueName") or node.config.text("queueName")
    if node.type == "TbCheckpointNode" and queue == "HighPriority":
        node.step("set_priority", priority=5)
    else:
        node.note(
            "it does nothing here: a device's messages run in order, and each has effect once"
        )
        node.step("pass")


@maps("TbMsgPushToCloudNode")
def push_to_cloud(node: Draft) -> None:
    node.differs("nothing is pushed, as Headway has no edges; to forward, put a call node here")
    node.step("pass")


def _area(node: Draft) -> dict[str, Any]:
    config = node.config
    keys = {
        "latitude": config.text("latitudeKeyName", "latitude"),
        "longitude": config.text("longitudeKeyName", "longitude"),
    }
    if config.flag("fetchPerimeterInfoFromMessageMetadata"):
        if not config.text("perimeterKeyName"):
            node.differs("the area is read from the metadata `perimeter`, and from no other key")
        return keys | {"metadata": config.text("perimeterKeyName", "perimeter")}
    if config.text("perimeterType") == "CIRCLE":
        metres = config.choice("rangeUnit", {k.upper(): v for k, v in METRES_IN.items()}, "METER")
        circle = {
            "latitude": config.number("centerLatitude"),
            "longitude": config.number("centerLongitude"),
            "radius_m": config.number("range") * metres,
        }
        return keys | {"circle": circle}
    return keys | {"polygon": parse_json(config.text("polygonsDefinition"), "its polygon")}


def failing(node: Draft, cause: str) -> Targets:
    """Where a message goes that ThingsBoard fails, and Headway's node only sets aside."""
    return node.to("Failure") or node.step("fail", {}, "failure", cause=cause)


@maps("TbGpsGeofencingFilterNode")
def geofence(node: Draft) -> None:
    missing = failing(node, "the message has no position")
    routes = {"inside": node.to("True"), "outside": node.to("False"), "missing": missing}
    node.step("geofence", routes, **_area(node))


@maps("TbGpsGeofencingActionNode")
def geofence_events(node: Draft) -> None:
    routes = {each: node.to(each) for each in ("entered", "left", "inside", "outside")}
    routes["unchanged"] = node.to("Success")
    routes["missing"] = failing(node, "the message has no position")
    stays: dict[str, Any] = {}
    if not node.config.flag("reportPresenceStatusOnEachMessage"):
        for side in ("Inside", "Outside"):
            seconds = node.config.seconds(f"min{side}Duration", f"min{side}DurationTimeUnit")
            stays[f"{side.lower()}_s"] = seconds or 0.001
    node.differs("its state is its own, and no server attribute; a stay is timed by the readings")
    node.step("geofence_events", routes, first="report", **stays, **_area(node))
