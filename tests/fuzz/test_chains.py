"""Generated and damaged chains are refused at the push, or run any message to an outcome."""

import json
from itertools import islice
from pathlib import Path

import msgspec
import pytest

from headway.rules.catalog import built_in_types
from headway.rules.chain_text import read_chain_file
from headway.rules.compiler import check_push
from headway.rules.problems import ChainError
from tests.fuzz.seeds import AWKWARD_NUMBERS, AWKWARD_TEXTS, SCALE, damaged
from tests.support.harness import SETUPS, TenantClient
from tests.support.waiting import eventually

EXAMPLES = sorted(Path(__file__).parents[2].glob("examples/*/main.yaml"))
TEXTS = ["a", "a", "b", "n.a", "main", "$[a]", "${m}", "$[*]", "x$[n.0]", "$..*", "5", "a + 1"]
USUAL = {
    "script": ["return msg.a", "return {msg}", "return {msg: msg.a}", "return [msg.a, msg.b]"],
    "url": ["http://h.invalid/$[a]", "$[a]"],
    "expression": ["a + b", "a ^ b", "round(a) * b", "a // b", "max(a, b) % a"],
}
SAVE = {"save": {"type": "save_telemetry"}}
VALUES = [1, 20.5, "7", "text", True, None, [1, {"a": 2}], {"a": 1}, {}, [], 10**400, 1e308, -1e308]
VALUES += ["", "x" * 300, "a\nb", "9" * 99 + "e99", 2**63]


def generated(schema, definitions, chance, name="", depth=0):
    """A value that mostly fits `schema`."""

    def below(part, name=name):
        return generated(part, definitions, chance, name, depth + 1)

    if "$ref" in schema:
        return below(definitions[schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        return below(chance.choice(schema["anyOf"]))
    if "enum" in schema:
        return chance.choice(schema["enum"])
    is_awkward = chance.random() < 0.15
    match schema.get("type"):
        case "object" if "properties" in schema:
            fields = [key for key in schema["properties"] if key not in ("next", "description")]
            some = chance.sample(fields, min(len(fields), chance.randint(0, 3) * (depth < 12)))
            return {k: below(schema["properties"][k], k) for k in schema["required"] + some}
        case "object":
            return {below({"type": "string"}): below(schema.get("additionalProperties", {}))}
        case "array":
            items = schema.get("prefixItems") or [schema.get("items", {})] * chance.randint(1, 3)
            return list(map(below, items))
        case "string":
            return chance.choice(AWKWARD_TEXTS if is_awkward else USUAL.get(name, TEXTS))
        case "integer" | "number":
            return chance.choice(AWKWARD_NUMBERS if is_awkward else [1, 2, 10, 60])
        case "boolean":
            return chance.random() < 0.5
    return chance.choice(VALUES) if "type" not in schema else None


def accepted(source):
    try:
        check_push({"main": source}, {}, {})
    except ChainError:
        return False
    return True


def accepted_nodes(node_type, definitions, chance):
    schema = definitions[node_type.config.__name__]
    for _ in range(12):
        node = generated(schema, definitions, chance) | {"type": node_type.name}
        node["next"] = "save" if node_type.default else None
        if accepted(json.dumps({"start": "n", "nodes": {"n": node} | SAVE})):
            yield node


def generated_chain(chance):
    """Every message meets a few nodes of each type, and what they make of it is stored."""
    types = built_in_types()
    _, definitions = msgspec.json.schema_components([each.config for each in types])
    nodes = {
        f"{each.name}{index}": node
        for each in types
        for index, node in enumerate(islice(accepted_nodes(each, definitions, chance), 3))
    }
    assert len({node["type"] for node in nodes.values()}) > 0.6 * len(types)
    nodes["all"] = {"type": "pass", "next": list(nodes)}
    return json.dumps({"start": "all", "nodes": nodes | SAVE})


def generated_messages(chance):
    for _ in range(20):
        readings = {key: chance.choice(VALUES) for key in chance.sample("abn", 2)}
        type = chance.choice(["telemetry", "telemetry", "attributes", "custom"])
        body = chance.choice(VALUES) if type == "custom" else readings
        metadata = {"m": str(chance.choice(VALUES))}
        yield {"device": "d", "body": body, "type": type, "metadata": metadata}


@pytest.mark.parametrize("server", SETUPS if SCALE > 1 else ["kafka"], indirect=True)
async def test_generated_nodes_settle_every_message(admin, chance):
    for _ in range(SCALE):
        tenant = await TenantClient.create(admin, partitions=1, shadow=True)
        await tenant.push(generated_chain(chance))
        await tenant.send(*generated_messages(chance))

        async def has_run_all(tenant=tenant):
            lane = (await tenant.lanes())["normal"]
            return lane["done"] + lane["dead"] >= 20

        await eventually(has_run_all, 120)
        assert {letter["cause"] for letter in await tenant.dead_letters(reason="rejected")} == set()
        await tenant.admin.delete()


def test_a_damaged_example_is_refused_with_its_problems_or_accepted(chance):
    pieces = [bytes([each]) for each in b"{}[]:,-&*!|>'\"#%@`\n\r\t ?\0\xff"]
    pieces += [b"<<: ", b"&a ", b"*a", b"\\0", b"1e999", b"\n---\n", b"!!binary ", b"\xe2\x80\xa8"]
    verdicts = set()
    for _ in range(150 * SCALE):
        data = damaged(chance.choice(EXAMPLES).read_bytes(), pieces, chance)
        try:
            verdicts.add(accepted(read_chain_file(data, fallback="main")[1]))
        except ChainError:
            verdicts.add(False)
    assert verdicts == {True, False}
