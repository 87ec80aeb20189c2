"""Nodes that change, make, hold or count messages."""

import re
from typing import Any

from headway.model.errors import Invalid
from headway.thingsboard.draft import Draft, kept, maps
from headway.thingsboard.exports import Fields
from headway.thingsboard.messages import written_type
from headway.thingsboard.nodes.routing import failing
from headway.thingsboard.nodes.storage import SCOPES
from headway.thingsboard.scripts import generator_script, transform_script

PARTS = {"DATA": "body", "METADATA": "metadata"}

_FORMULAS = {
    "ADD": "x + y",
    "SUB": "x - y",
    "MULT": "x * y",
    "DIV": "x / y",
    "SIGNUM": "sign(x)",
    "RAD": "radians(x)",
    "DEG": "degrees(x)",
    "FLOOR_DIV": "trunc(x) // trunc(y)",
    "FLOOR_MOD": "trunc(x) - trunc(x) // trunc(y) * trunc(y)",
    "GET_EXP": "floor(log2(abs(x)))",
    **{name: f"{name.lower()}(x, y)" for name in ("ATAN2", "HYPOT", "MIN", "MAX", "POW")},
    **{
        name: f"{name.lower()}(x)"
        for name in (
            *("SIN", "SINH", "COS", "COSH", "TAN", "TANH", "ACOS", "ASIN", "ATAN", "EXP", "EXPM1"),
            *("SQRT", "CBRT", "LOG", "LOG10", "LOG1P", "CEIL", "FLOOR", "ABS"),
        )
    },
}


@maps("TbTransformMsgNode")
def transform(node: Draft) -> None:
    node.step("transform", script=transform_script(node))


def _part(config: Fields, key: str) -> str:
    """Version 0 has the flag `fromMetadata`. Version 1 names the part there or in `dataToFetch`."""
    key = next((each for each in (key, "dataToFetch") if each in config), "fromMetadata")
    return config.choice(key, PARTS | {"TRUE": "metadata", "FALSE": "body"}, "DATA")


@maps("TbCopyKeysNode")
def copy_keys(node: Draft) -> None:
    config = node.config
    node.step("copy_keys", from_=_part(config, "copyFrom"), matching=config.texts("keys"))


@maps("TbDeleteKeysNode")
def delete_keys(node: Draft) -> None:
    part = _part(node.config, "deleteFrom")
    if part == "metadata":
        node.differs("deviceName, deviceType and ts cannot be deleted")
    node.step("delete_keys", from_=part, matching=node.config.texts("keys"))


@maps("TbRenameKeysNode")
def rename_keys(node: Draft) -> None:
    keys, part = node.config.pairs("renameKeysMapping"), _part(node.config, "renameIn")
    if keys.keys() & keys.values():
        node.differs("the keys are renamed at once, not one after another")
    if part == "metadata" and keys.keys() & {"deviceName", "deviceType", "ts"}:
        node.differs("deviceName, deviceType and ts also keep their names")
    node.step("rename_keys", in_=part, keys=keys)


@maps("TbJsonPathNode")
def json_path(node: Draft) -> None:
    path = node.config.text("jsonPath", "$")
    if "?" in path:
        node.differs("its filter follows RFC 9535, which compares only values of one type")
    node.step("json_path", path=path)


@maps("TbSplitArrayMsgNode")
def split(node: Draft) -> None:
    node.step("split")


@maps("CalculateDeltaNode")
def delta(node: Draft) -> None:
    config, other = node.config, node.to("Other")
    if not config.flag("useCache"):
        node.differs("the previous value is the last that it saw, not the last that was stored")
    node.differs("a reading that is older than the last one passes with no delta")
    period = config.text("periodValueKey") if config.flag("addPeriodBetweenMsgs") else None
    step = node.step(
        "delta",
        {"success": node.to("Success"), "missing": other, "older": node.to("Success")},
        "delta",
        key=config.text("inputValueKey"),
        result=config.text("outputValueKey"),
        period=period,
        decimals=config.number("round") if config.text("round") else None,
        negative="fail" if config.flag("tellFailureIfDeltaIsNegative") else None,
        zero="omit" if config.flag("excludeZeroDeltas") else None,
        from_stored=True,
    )
    node.step("type_switch", {"telemetry": step, "other": other})


def _place(argument: Fields, series: str) -> str:
    scope = argument.choice("attributeScope", SCOPES, "SERVER_SCOPE")
    places = {"MESSAGE_BODY": "body", "MESSAGE_METADATA": "metadata"}
    return argument.choice("type", places | {"ATTRIBUTE": scope, "TIME_SERIES": series})


@maps("TbMathNode")
def math(node: Draft) -> None:
    config, result = node.config, node.config.part("result")
    arguments = {each.text("name"): each for each in config.parts("arguments")}
    if config.text("operation") == "CUSTOM":
        formula = config.text("customFunction").replace("signum", "sign")
    else:
        formula = config.choice("operation", _FORMULAS)
        arguments = dict(zip("xy", config.parts("arguments"), strict=False))
    variables: dict[str, Any] = {}

    def operand(name: re.Match[str]) -> str:
        if (argument := arguments.get(name[0])) is None:
            return name[0]
        if argument.text("type") == "CONSTANT":
            return f"({argument.number('key')})"
        if kept(argument.text("key")):
            raise Invalid("an argument's key cannot be a pattern")
        variables[name[0]] = {"key": argument.text("key"), "source": _place(argument, "latest")}
        if argument.text("defaultValue"):
            variables[name[0]]["default"] = argument.number("defaultValue")
        return name[0]

    formula = re.sub(r"\b[A-Za-z_]\w*", operand, formula)
    into = [_place(result, "telemetry")]
    if into[0] not in PARTS.values():
        node.differs("the stored result is rounded, and has the message's time")
        into += [part for part in ("body", "metadata") if result.flag(f"addTo{part.title()}")]
    decimals = result.number("resultValuePrecision")
    node.step(
        "math",
        {"success": node.to("Success"), "missing": failing(node, "an argument has no value")},
        expression=formula if decimals else f"trunc({formula})",
        variables=variables or None,
        result=result.text("key"),
        unresolved=kept(result.text("key")),
        into=into,
        decimals=min(decimals, 15) or None,
    )


@maps("TbMsgDelayNode")
def delay(node: Draft) -> None:
    config = node.config
    node.note("it holds any number of messages, also through a restart")
    if config.flag("useMetadataPeriodInSecondsPatterns"):
        node.step("delay", seconds=config.text("periodInSecondsPattern"))
    else:
        node.step("delay", seconds=config.number("periodInSeconds"))


@maps("TbMsgDeduplicationNode")
def deduplicate(node: Draft) -> None:
    config = node.config
    keep = config.text("strategy", "FIRST").lower()
    node.differs(
        "a full interval ends early instead of failing messages, and each lane has its own"
    )
    node.step(
        "deduplicate",
        interval_s=config.number("interval"),
        keep=keep,
        wait=True if keep == "first" else None,
        limit=min(config.number("maxPendingMsgs") or 100, 1000) if keep == "all" else None,
        message_type=written_type(config.text("outMsgType")) or None if keep == "all" else None,
    )


@maps("TbMsgGeneratorNode")
def generator(node: Draft) -> None:
    config = node.config
    id, kind = config.id("originatorId"), config.text("originatorType", "RULE_NODE").lower()
    if not id and node.version < 2:
        kind = "rule_node"
    name, following = node.named(id), node.to("Success")
    if kind == "tenant":
        kind, name = "rule_node", None
        following = node.step("change_originator", part="tenant", entity="tenant")
    elif name is None and id and kind != "rule_node":
        node.differs(f"its originator is named after the node; name it with `--map {id}=NAME`")
    if config.number("msgCount"):
        node.differs("its count of messages does not start again with a restart")
    node.step(
        "generator",
        {"success": following},
        every_s=config.number("periodInSeconds"),
        count=config.number("msgCount") or None,
        kind=None if kind == "device" else kind,
        device=name,
        script=generator_script(node),
    )
