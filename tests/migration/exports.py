"""Exports in ThingsBoard's format, and one of its nodes running as it is imported."""

import json
import tempfile
from pathlib import Path

import yaml

from headway.thingsboard.draft import MAPPERS
from headway.thingsboard.importer import import_exports
from tests.nodes.probe import Probe

DETAILS = {"alarmDetailsBuildJs": "return {seen: msg.t, before: metadata.prevAlarmDetails};"}


def node(type, name=None, version=None, **configuration):
    made = {"type": f"org.thingsboard.rule.engine.x.{type}", "name": name or type}
    versioned = {} if version is None else {"configurationVersion": version}
    return made | versioned | {"configuration": configuration}


def script(type, source, language=None, **configuration):
    if language == "TBEL":
        return node(type, scriptLang=language, tbelScript=source, jsScript="no(", **configuration)
    return node(type, jsScript=source, **configuration)


def retyping(type, language=None):
    source = f"return {{msg: msg, metadata: metadata, msgType: '{type}'}};"
    return script("TbTransformMsgNode", source, language)


def chain(nodes, links=(), name="Root Rule Chain", first=0, **metadata):
    connections = [{"fromIndex": a, "toIndex": b, "type": label} for a, label, b in links]
    graph = {"firstNodeIndex": first, "nodes": nodes, "connections": connections or None}
    return {"ruleChain": {"name": name, "root": False}, "metadata": graph | metadata}


def stock_root(*more_nodes, more_links=()):
    log = "return 'Incoming: ' + JSON.stringify(msg);"
    nodes = [
        node("TbDeviceProfileNode", persistAlarmRulesState=False),
        node("TbMsgTypeSwitchNode", "Message Type Switch"),
        node("TbMsgTimeseriesNode", "Save Timeseries", defaultTTL=0),
        node("TbMsgAttributesNode", "Save Client Attributes", scope="CLIENT_SCOPE"),
        script("TbLogNode", log, "TBEL"),
        node("TbSendRPCRequestNode", "RPC Call Request", timeoutInSeconds=60),
    ]
    links = [
        *((0, "Success", 1), (1, "Post telemetry", 2), (1, "Post attributes", 3), (1, "Other", 4)),
        *((1, "RPC Request from Device", 4), (1, "RPC Request to Device", 5)),
    ]
    return chain([*nodes, *more_nodes], [*links, *more_links])


def numeric(operation, limit, key="t", **value):
    predicate = {
        "type": "NUMERIC",
        "operation": operation,
        "value": {"defaultValue": limit} | value,
    }
    return {"key": {"type": "TIME_SERIES", "key": key}, "predicate": predicate}


def rule(*filters, spec=None, **fields):
    return {"condition": {"condition": list(filters), "spec": spec or {"type": "SIMPLE"}}} | fields


def profile(name="default", **alarm):
    return {"name": name, "profileData": {"alarms": [{"alarmType": "Hot"} | alarm] * bool(alarm)}}


def save(folder, *exports):
    for number, export in enumerate(exports):
        (folder / f"{number}.json").write_text(json.dumps(export))
    return folder


def imported(*exports, **options):
    with tempfile.TemporaryDirectory() as folder:
        result = import_exports([save(Path(folder), *exports)], **options)
    assert result.refusal is None
    return result


def steps(*exports, **options):
    return yaml.safe_load(imported(*exports, **options).chains["main"])["nodes"]


async def running(world, nodes, labels, links=(), others=(), mapping=None, **settings):
    """A probe on the last node's labels. Messages of type `setup` are saved, and do not reach it.

    The first node takes the messages; with no `links`, each leads to the next by Success.
    """
    nodes = nodes if isinstance(nodes, list) else [nodes]
    last = len(nodes) - 1
    links = list(links) or [(n, "Success", n + 1) for n in range(last)]
    ends = [node("TbAckNode", f"by {label}") for label in labels]
    links += [(last, label, last + 1 + n) for n, label in enumerate(labels)]
    result = imported(chain([*nodes, *ends], links), *others, mapping=mapping)
    assert all(report.status != "unsupported" for report in result.reports), result.reports
    assert {each["type"].rpartition(".")[2] for each in nodes} <= MAPPERS.keys()
    main = yaml.safe_load(result.chains["main"])
    for label in labels:
        mark = {"type": "set_keys", "in": "metadata", "keys": {"by": label}, "next": "seen"}
        main["nodes"][f"by {label}"] = mark
    main["nodes"] |= {
        "seen": {"type": "work"},
        "entry": {"type": "type_switch", "next": {"setup": "setup", "other": main["start"]}},
        "setup": {"type": "set_attributes", "values": "$[*]"},
    }
    chains = result.chains | {"main": json.dumps(main | {"start": "entry"})}
    name = f"t{len(world.context.directory.tenants)}"
    probe = Probe(await world.tenant(chains, name=name, **settings))
    probe.report = result.reports[0]
    return probe
