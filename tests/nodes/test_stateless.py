import json

import pytest

from headway.model.message import Message
from headway.rules.edits import number_json, with_values
from tests.nodes.probe import Probe, refusal
from tests.support.world import simulated

SQUARE = [[0, 0], [0, 10], [10, 10], [10, 0]]


@simulated
async def test_a_condition_tells_false_from_unknown(world):
    when = {
        "any": [{"key": "t", "above": 8}, {"key": "door", "equals": "Open", "ignore_case": True}]
    }
    probe = await Probe.of(world, "condition", when=when)
    bodies = ({"t": "9"}, {"door": "OPEN"}, {"t": 1, "door": "shut"}, {"t": 1}, {"t": "n/a"}, [])
    assert await probe.relations(*bodies) == ["true", "true", "false", *["missing"] * 3]


@simulated
async def test_a_condition_reads_attributes_and_latest_values(world):
    when = [
        {"key": "t", "above": {"attribute": "limit", "default": 100}},
        {"key": "door", "source": "latest", "equals": {"attribute": "bad", "default": "open"}},
    ]
    probe = await Probe.of(world, "condition", when=when, before={"type": "save_telemetry"})
    assert await probe.relations({"t": 101}, {"t": 50, "door": "open"}) == ["false", "false"]
    await probe.send({"limit": 40}, type="attributes")
    assert await probe.relations({"t": 50}, {"t": 50, "door": "shut"}) == ["true", "false"]


@simulated
async def test_filters_on_type_keys_and_profile(world):
    probe = await Probe.of(world, "type_filter", types=["Order"])
    assert await probe.relations({}, type="ORDER") + await probe.relations({}) == ["true", "false"]
    probe = await Probe.of(world, "has_keys", body=["a", "b"], metadata=["deviceName"])
    assert await probe.relations({"a": None, "b": 1}, {"a": 1}, ["a"]) == ["true", "false", "false"]
    probe = await Probe.of(world, "has_keys", body=["a"], metadata=["m"], match="any")
    assert await probe.relations({}) + await probe.relations({}, metadata={"m": ""}) == [
        "false",
        "true",
    ]
    probe = await Probe.of(world, "profile_switch", relations=["default", "other"])
    assert await probe.relations({}) == ["default"]
    probe = await Probe.of(world, "profile_switch", relations=["pump", "other"])
    assert await probe.relations({}) == ["other"]


@pytest.mark.parametrize(
    ("type", "fields", "text", "metadata"),
    [
        (
            "copy_keys",
            {"keys": ["a"], "matching": ["s.?"]},
            None,
            {"m": "5", "a": "1.10", "s": "007"},
        ),
        (
            "copy_keys",
            {"from": "metadata", "keys": ["m", "deviceName"]},
            '{"a":1.10,"s":"007","sum":[9007199254740993],"deviceName":"d","m":"5"}',
            None,
        ),
        ("delete_keys", {"matching": ["s"]}, '{"a":1.10,"sum":[9007199254740993]}', None),
        ("delete_keys", {"from": "metadata", "keys": ["m"]}, None, {}),
        (
            "rename_keys",
            {"keys": {"a": "s", "s": "a", "no": "sum"}},
            '{"sum":[9007199254740993],"s":1.10,"a":"007"}',
            None,
        ),
        (
            "rename_keys",
            {"in": "metadata", "keys": {"m": "n", "deviceName": "who"}},
            None,
            {"n": "5", "who": "d"},
        ),
        (
            "set_keys",
            {"keys": {"a": "$[sum.0]", "s": "${m}", "sum": {"x": 'a "$[s]"'}}},
            '{"a":9007199254740993,"s":"5","sum":{"x":"a \\"007\\""}}',
            None,
        ),
        ("json_path", {"path": "$.sum[0]"}, "9007199254740993", None),
        ("json_path", {"path": "$..[?@ > 1]"}, "[1.10,9007199254740993]", None),
        ("split", {"key": "sum"}, "9007199254740993", None),
        (
            "math",
            {
                "expression": "-a * 2 ^ 2 + s + max(m, 1)",
                "variables": {"m": {"key": "m", "source": "metadata"}},
                "result": "r",
                "into": "metadata",
                "decimals": 2,
            },
            None,
            {"m": "5", "r": "7.6"},
        ),
    ],
)
@simulated
async def test_an_edit_changes_only_what_it_names(world, type, fields, text, metadata):
    sent = '{"a":1.10,"s":"007","sum":[9007199254740993]}'
    probe = await Probe.of(world, type, **fields)
    left = await probe.one(sent.encode(), metadata={"m": "5"})
    assert (left.by, left.text) == ("success", text or sent)
    assert left.metadata == ({"m": "5"} if metadata is None else metadata)
    assert left.body == json.loads(left.text)


@simulated
async def test_a_list_is_split_in_order(world):
    probe = await Probe.of(world, "split")
    assert [each.body for each in await probe.send([{"a": 1}, 2, [3]])] == [{"a": 1}, 2, [3]]
    assert await probe.relations([], {}, [0] * 1001) == ["failure", "failure"]


@simulated
async def test_a_copied_ts_becomes_the_readings_time(world):
    probe = await Probe.of(world, "copy_keys", keys=["ts"])
    assert (await probe.one({"ts": 1234})).message.ts == 1234
    assert "whole Unix milliseconds" in (await probe.one({"ts": "noon"})).metadata["error"]


@pytest.mark.parametrize(
    ("type", "fields", "body", "cause"),
    [
        ("json_path", {"path": "$.a.b"}, {"a": 1}, "nothing at $.a.b"),
        (
            "json_path",
            {"path": "$" + "[0,0,0,0,0,0]" * 12 + ".x"},
            json.loads("[" * 14 + "]" * 14),
            "visits over",
        ),
        ("json_path", {"path": "$[?$[?$[?@ == 1]]]"}, [0] * 500, "visits over"),
        ("math", {"expression": "1 / a", "result": "r"}, {"a": 0}, "has no result"),
        ("math", {"expression": "a ^ a ^ a", "result": "r"}, {"a": 99}, "has no result"),
        ("math", {"expression": "a * a", "result": "r"}, {"a": 1e200}, "too large"),
        ("math", {"expression": "a", "result": "r"}, {"a": "warm"}, 'a is not a number: "warm"'),
        ("geofence", {"polygon": SQUARE}, {"latitude": 91, "longitude": 0}, "from -90 to 90"),
        ("geofence", {"attribute": "yard"}, {"latitude": 1, "longitude": 0}, "'yard' has no value"),
        ("delay", {"seconds": "$[s]"}, {"s": -1}, "must be a number from 0"),
        ("create_alarm", {"alarm": "$[a]"}, {"a": "x\ny"}, "control character"),
    ],
)
@simulated
async def test_bad_input_fails_with_its_cause(world, type, fields, body, cause):
    left = await (await Probe.of(world, type, **fields)).one(body)
    assert left.by == "failure" and cause in left.metadata["error"]


@pytest.mark.parametrize(
    ("type", "fields", "said"),
    [
        ("math", {"expression": "__import__('os')", "result": "r"}, "no function"),
        ("math", {"expression": "a.b().c", "result": "r"}, "is not arithmetic"),
        ("math", {"expression": "sqr(a)", "result": "r"}, "try 'sqrt'"),
        ("math", {"expression": "a +", "result": "r"}, "field 'expression'"),
        ("math", {"expression": "-" * 499 + "a(", "result": "r"}, "field 'expression'"),
        ("json_path", {"path": "$[?match(@, 'a')]"}, "field 'path'"),
        ("delete_keys", {"matching": ["(a"]}, "not a regular expression"),
        ("geofence", {"polygon": [[0, 0], [1, 1]]}, "field 'polygon'"),
        ("geofence", {}, "exactly one of"),
        ("delay", {"seconds": "soon"}, "field 'seconds'"),
        ("set_priority", {"priority": "vip"}, "one of the tenant's levels"),
        ("set_keys", {"keys": {"a": "${secret:K}"}}, "a secret cannot be used here"),
        ("enrich", {"device": ["token"]}, "'token' is not one of"),
        ("generator", {"every_s": 1, "message_type": "cancel"}, "only Headway"),
        (
            "alarm_rule",
            {"alarm": "A", "when": {"key": "t", "above": {"attribute": "x"}}, "urgent": True},
            "promotion sees only the body",
        ),
        (
            "alarm_rule",
            {"alarm": "A", "when": {"key": "t", "above": 1}, "schedule": {"timezone": "Oslo"}},
            "like Europe/Oslo",
        ),
    ],
)
def test_a_push_refuses_a_node_that_cannot_work(type, fields, said):
    assert said in refusal(type, **fields)


@pytest.mark.parametrize(
    ("number", "decimals", "text"),
    [
        (2.675, 2, "2.68"),
        (-0.5, 0, "-1"),
        (2.5e-7, 7, "3e-07"),
        (1.004, 2, "1"),
        (1e300, 2, "1e+300"),
    ],
)
def test_halves_round_away_from_zero(number, decimals, text):
    assert number_json(number, decimals) == text


@simulated
async def test_math_stores_its_result(world):
    variables = {"total": {"key": "total", "source": "client", "default": 0}}
    fields = {"expression": "total + gps.km", "result": "total", "into": ["client", "telemetry"]}
    probe = await Probe.of(world, "math", variables=variables, **fields)
    sent = ({"gps": {"km": 2}}, {}, {"gps": {"km": "1.5"}})
    assert await probe.relations(*sent) == ["success", "missing", "success"]
    assert await probe.tenant.readings() == [{"total": 2}, {"total": 3.5}]


@pytest.mark.parametrize(
    ("area", "inside", "outside"),
    [
        ({"polygon": SQUARE}, (5, 5), (5, 11)),
        ({"polygon": [SQUARE, [[4, 4], [4, 6], [6, 6], [6, 4]]]}, (1, 1), (5, 5)),
        ({"polygon": [[-5, 170], [-5, -170], [5, -170], [5, 170]]}, (0, -175), (0, 0)),
        # A degree of longitude at 60 degrees north is 55.6 km.
        ({"circle": {"latitude": 60, "longitude": 10, "radius_m": 56_000}}, (60, 11), (60, 11.02)),
        ({"attribute": "yard"}, (60, 11), (60, 11.02)),
    ],
)
@simulated
async def test_a_position_is_inside_or_outside(world, area, inside, outside):
    probe = await Probe.of(world, "geofence", **area)
    yard = {"latitude": "60", "longitude": 10, "radius": 56, "radiusUnit": "KILOMETER"}
    await probe.send({"yard": json.dumps(yard)}, type="attributes")
    bodies = [{"latitude": y, "longitude": str(x)} for y, x in (inside, outside)]
    assert await probe.relations(*bodies, {"latitude": 1}) == ["inside", "outside", "missing"]


@pytest.mark.parametrize("text", ["{}", ' { "a" : 1.50 }\n', '{"a": {"b": "}"}}', '{"new": 1}'])
def test_an_added_key_leaves_the_text_and_the_body_in_agreement(text):
    sent = Message("d", "telemetry", 0, 0, 0, text, json.loads(text))
    made = with_values(sent, "body", {"new": "9007199254740993", 'q"': '"é"'})
    assert json.loads(made.text) == made.body == sent.body | {"new": 2**53 + 1, 'q"': "é"}
    assert made.text.count('"new"') == 1
    assert sent.body == json.loads(text)
