"""The server's CPU time per message for each kind of node.

A figure covers the whole way from the log to the commit; the one for `pass` is that way alone. A
condition after the node checks what it made of each message. For calls to the outside and for
commands, see the scenarios `webhook` and `commands`.
"""

from typing import NamedTuple

from bench.chains import BODY, Trial, body_of
from bench.deployment import deploy
from bench.report import Figure

MESSAGES = 20_000
HOT = "return msg.temperature > 100"
OSLO = {"circle": {"latitude": 59.9, "longitude": 10.7, "radius_m": 9000}}
SITE = {"relation": "in", "kind": "asset", "name": "site"}
OF_TEMPERATURE = {"key": "temperature"}
SAVE = {"type": "save_telemetry"}


class Case(NamedTuple):
    fields: dict | None = None
    relation: str = "success"
    gives: dict | None = None
    """A condition that holds afterwards."""
    after: dict | None = None
    """A node that goes before it."""
    body: dict = BODY


def has(key, value, source="body"):
    return {"key": key, "equals": value, "source": source}


CASES = {
    "pass": Case(),
    "type_switch": Case(relation="telemetry"),
    "type_filter": Case({"types": ["telemetry"]}, "true"),
    "profile_switch": Case(relation="default"),
    "has_keys": Case({"body": ["temperature"]}, "true"),
    "condition": Case({"when": {"key": "temperature", "above": 100}}, "false"),
    "filter": Case({"script": HOT}, "false"),
    "switch": Case({"script": "return msg.temperature > 100 ? 'hot' : 'cool'"}, "cool"),
    "transform": Case({"script": "msg.f = msg.temperature * 2; return {msg}"}, gives=has("f", 41)),
    "log": Case({"level": "debug"}),
    "math": Case({"expression": "temperature * 2", "result": "f"}, gives=has("f", 41)),
    "set_keys": Case({"keys": {"t": "$[temperature]"}}, gives=has("t", 20.5)),
    "copy_keys": Case({"keys": ["temperature"]}, gives=has("temperature", 20.5, "metadata")),
    "rename_keys": Case({"keys": {"temperature": "t"}}, gives=has("t", 20.5)),
    "delete_keys": Case({"keys": ["temperature"]}, gives=OF_TEMPERATURE | {"exists": False}),
    "json_path": Case({"path": "$.data"}, gives=has("temperature", 20.5), body={"data": BODY}),
    "split": Case({"key": "data"}, gives=has("temperature", 20.5), body={"data": [BODY]}),
    "save_telemetry": Case(),
    "save_upload": Case(),
    "set_attributes": Case({"values": '{"t": $[temperature]}'}, gives=has("t", 20.5, "attributes")),
    "enrich": Case(
        {"attributes": ["firmware"], "latest": ["temperature"], "required": True},
        gives=has("temperature", 20.5, "metadata"),
    ),
    "history": Case(
        {"keys": {"temperature": "t"}, "take": "avg", "from_s": 10},
        gives=has("t", 20.5, "metadata"),
        after=SAVE,
    ),
    "counter": Case({"name": "n"}, gives={"key": "n", "source": "metadata", "above": 0}),
    "delta": Case(OF_TEMPERATURE, gives=has("delta", 0)),
    "window": Case(OF_TEMPERATURE | {"last_s": 60}, gives=has("temperature_mean", 20.5)),
    "deduplicate": Case({"interval_s": 1}),
    "count": Case({"interval_s": 1}, gives=has("count", 1)),
    "delay": Case({"seconds": 0.001}),
    "set_priority": Case({"priority": 5}),
    "geofence": Case(OSLO, "inside"),
    "geofence_events": Case(OSLO, "inside"),
    "clear_alarm": Case({"alarm": "Hot"}, "unchanged"),
    "alarm_status": Case({"alarm": "Hot"}, "false"),
    "alarm_rule": Case({"alarm": "Hot", "when": {"key": "temperature", "above": 100}}),
    "create_alarm": Case(
        {"alarm": "Warm"}, "created updated", has("alarmType", "Warm", "metadata")
    ),
    "create_relation": Case(SITE | {"create": True}),
    "check_relation": Case(SITE, "true"),
    "enrich_related": Case({"fields": ["name"]}, gives=has("name", "site", "metadata")),
    "assign": Case({"customer": "acme", "create": True}),
}
ALSO_WIDE = ("save_telemetry", "filter", "transform", "math")


def nodes_of(kind, case):
    following = "check" if case.gives else "end"
    routes = dict.fromkeys(case.relation.split(), following)
    nodes = {"before": case.after | {"next": "node"}} if case.after else {}
    nodes["node"] = {"type": kind, "next": routes} | (case.fields or {})
    if case.gives:
        nodes["check"] = {"type": "condition", "when": case.gives, "next": "end"}
    return nodes


async def run(rig):
    size, figures = rig.size(MESSAGES), []
    async with deploy(rig) as deployment:
        trial = await Trial.start(deployment)
        await trial.cpu_us("warming up", nodes_of("filter", CASES["filter"]), size)
        for kind, case in CASES.items():
            cost = await trial.cpu_us(kind, nodes_of(kind, case), size, case.body)
            figures.append(Figure(f"{kind}, after a save" if case.after else kind, cost, "µs"))
        for kind in ALSO_WIDE:
            costs = {}
            for keys in (10, 100):
                name, nodes = f"{kind}, {keys} keys", nodes_of(kind, CASES[kind])
                costs[keys] = await trial.cpu_us(name, nodes, size, body_of(keys))
                figures.append(Figure(name, costs[keys], "µs"))
            figures.append(
                Figure(f"{kind}, 100 / 10 keys", costs[100] / costs[10], "x", at_most=10)
            )
    return figures
