"""Each node type, imported and run, against what ThingsBoard does with it."""

import json

import pytest

from headway.store.tables.effects import readings
from tests.migration.exports import (
    DETAILS,
    imported,
    node,
    numeric,
    profile,
    retyping,
    rule,
    running,
    script,
    steps,
)
from tests.migration.exports import chain as export
from tests.nodes.probe import T0
from tests.support.world import simulated

VERDICTS = ["True", "False", "Failure"]
OUTCOMES = ["Success", "Failure"]
LANGUAGES = pytest.mark.parametrize("language", [None, "TBEL"])
SAVE = node("TbMsgTimeseriesNode", defaultTTL="0")
SQUARE = "[[0, 0], [0, 10], [10, 10], [10, 0]]"


def math(operation, result, *arguments, **more):
    named = [{"name": name, "type": type, "key": key} for name, type, key in arguments]
    return node("TbMathNode", operation=operation, arguments=named, result=result, **more)


def in_body(key="r", precision=2):
    return {"type": "MESSAGE_BODY", "key": key, "resultValuePrecision": precision}


X, Y = ("x", "MESSAGE_BODY", "a"), ("y", "CONSTANT", "-3")
ROUTED = [
    (node("TbMsgTypeFilterNode", messageTypes=["POST_ATTRIBUTES_REQUEST"]), {}, "False"),
    (node("TbCheckMessageNode", messageNames=["a", "b"], checkAllKeys=False), {"a": 1}, "True"),
    (node("TbCheckMessageNode", metadataNames=["deviceName"], checkAllKeys=True), {}, "True"),
    (node("TbCheckMessageNode", checkAllKeys=False), {}, "False"),
    (node("TbOriginatorTypeFilterNode", originatorTypes=["ENTITY_GROUP"]), {}, "False"),
    (node("TbAssetTypeSwitchNode"), {}, "Failure"),
    (script("TbJsFilterNode", "return msgType === 'POST_TELEMETRY_REQUEST';"), {}, "True"),
    (script("TbJsFilterNode", "return msg.a > 2;", "TBEL"), {"a": 1}, "False"),
    (script("TbJsFilterNode", "return 1;"), {}, "Failure"),
    (script("TbJsSwitchNode", "return [msg.to];"), {"to": "горячо"}, "Горячо"),
    (script("TbJsSwitchNode", "return [msgType];", "TBEL"), {}, "POST_TELEMETRY_REQUEST"),
    (script("TbLogNode", "return msg.a.b.c;", "TBEL"), {}, "Failure"),
    (script("TbTransformMsgNode", "return [];"), {}, "Failure"),
    (node("TbSplitArrayMsgNode"), {}, "Failure"),
    (node("TbJsonPathNode", jsonPath="$.none"), {}, "Failure"),
    (SAVE, {}, "Failure"),
    (SAVE, {"a": None}, "Failure"),
    (node("TbMsgAttributesNode", scope="SERVER_SCOPE"), {"a": 1}, "Failure"),
    (node("TbSendRPCRequestNode", timeoutInSeconds="9"), {"method": "m"}, "Failure"),
    (math("ADD", in_body(), X, Y), {}, "Failure"),
    (node("TbCheckpointNode"), {}, "Success"),
    (node("TbDeviceProfileNode"), {}, "Success"),
    (node("TbGetTelemetryNode", latestTsKeyNames=["a"], endInterval=1), {}, "Failure"),
    (node("TbGetTelemetryNode", latestTsKeyNames=["a"]), {}, "Success"),
    (node("TbCheckRelationNode", checkForSingleEntity=True, entityType="USER"), {}, "False"),
    *(
        (node("TbGpsGeofencingFilterNode", **area), {"latitude": 5, "longitude": east}, label)
        for area in (
            {"perimeterType": "POLYGON", "polygonsDefinition": SQUARE},
            {"perimeterType": "CIRCLE", "centerLatitude": "5", "centerLongitude": 5, "range": 200}
            | {"rangeUnit": "KILOMETER"},
        )
        for east, label in ((6, "True"), (11, "False"), (None, "Failure"))
    ),
]


@simulated
async def test_a_message_leaves_by_thingsboards_label(world):
    for exported, body, label in ROUTED:
        probe = await running(world, exported, list({label, *VERDICTS, "Success"}))
        left = await probe.send(body) or await probe.wait(1)
        assert [each.by for each in left] == [label], exported


CHANGED = [
    (math("DIV", in_body(), X, Y), {"a": 7, "r": -2.33}, {}),
    (math("DIV", in_body(precision=0), X, ("y", "CONSTANT", "4")), {"a": 7, "r": 1}, {}),
    (math("FLOOR_MOD", in_body(), X, Y), {"a": 7, "r": -2}, {}),
    (math("CUSTOM", in_body(), X, Y, customFunction="x + y^2"), {"a": 7, "r": 16}, {}),
    (node("TbGetOriginatorFieldsNode", fieldsMapping={"name": "n", "id": "i"}), None, {"i": "d"}),
    (
        node("TbGetOriginatorFieldsNode", dataMapping={"type": "p"}, fetchTo="DATA"),
        {"a": 7, "p": "default"},
        {},
    ),
    (node("TbGetAttributesNode", serverAttributeNames=["limit"]), None, {"ss_limit": "5"}),
    (
        node("TbGetAttributesNode", serverAttributeNames=["limit", "none"], fetchToData=True),
        {"a": 7, "ss_limit": 5},
        {},
    ),
    (script("TbTransformMsgNode", "return {msg: {b: msgType}, extra: 1};"), "type", {}),
    (script("TbTransformMsgNode", "return {msg: {b: msgType}};", "TBEL"), "type", {}),
    (script("TbTransformMsgNode", "metadata.ts = 'x'; return {metadata: metadata};"), None, {}),
    (script("TbTransformMsgNode", "return msg;"), None, {}),
]


@simulated
async def test_a_message_is_changed_as_in_thingsboard(world):
    for exported, body, metadata in CHANGED:
        probe = await running(world, exported, OUTCOMES)
        await probe.send({"limit": 5}, type="setup")
        left = await probe.one({"a": 7}, metadata={"m": "1"})
        body = {"b": "POST_TELEMETRY_REQUEST"} if body == "type" else body
        assert (left.by, left.message.type) == ("Success", "telemetry"), (exported, left)
        assert left.body == ({"a": 7} if body is None else body), exported
        assert left.metadata.items() >= metadata.items(), exported


@LANGUAGES
@simulated
async def test_a_type_that_a_script_gives_is_routed(world, language):
    labels = ["Post attributes", "RPC Request to Device", "Attributes Updated", "Other"]
    for type, label in zip(
        ["POST_ATTRIBUTES_REQUEST", "RPC_CALL_FROM_SERVER_TO_DEVICE", "ATTRIBUTES_UPDATED", "own"],
        labels,
        strict=True,
    ):
        probe = await running(
            world, [retyping(type, language), node("TbMsgTypeSwitchNode")], labels
        )
        assert await probe.relations({}) == [label]


@simulated
async def test_other_takes_no_type_that_has_a_label(world):
    probe = await running(world, node("TbMsgTypeSwitchNode"), ["Other"])
    assert await probe.relations({}) == []
    assert await probe.relations({}, type="own") == ["Other"]


@simulated
async def test_every_form_of_upload_is_saved_with_its_strings_cast(world):
    probe = await running(world, SAVE, OUTCOMES)
    await probe.send({"a": "007", "b": "on"}, at_s=1)
    await probe.send([{"ts": 5, "values": {"a": 2}}, {"ts": "6", "values": {"a": "2.5"}}])
    rows = await probe.tenant.rows(readings, readings.c.ts)
    assert [(row.ts, json.loads(row.body)) for row in rows] == [
        *((5, {"a": 2}), (6, {"a": 2.5}), (T0 + 1000, {"a": 7, "b": "on"}))
    ]
    new = node("TbMsgTimeseriesNode", version=1, useServerTs=True, processingSettings={})
    probe = await running(world, new, OUTCOMES)
    await probe.send({"a": 1}, at_s=1)
    assert [row.ts == row.arrival for row in await probe.tenant.rows(readings)] == [True]


@simulated
async def test_attributes_are_saved_read_and_deleted_by_scope(world):
    get = node(
        "TbGetAttributesNode",
        version=1,
        clientAttributeNames=["a"],
        sharedAttributeNames=["${which}"],
        tellFailureIfAbsent=True,
        fetchTo="DATA",
    )
    keep = node("TbMsgAttributesNode", scope="CLIENT_SCOPE", notifyDevice="false")
    probe = await running(world, [retyping("POST_ATTRIBUTES_REQUEST"), keep, get], OUTCOMES)
    left = await probe.one({"a": "1"}, metadata={"which": "b"})
    assert (left.by, left.body) == ("Failure", {"a": "1", "cs_a": 1})
    left = await probe.one({"b": 2}, metadata={"which": "b", "scope": "SHARED_SCOPE"})
    assert (left.by, left.body) == ("Success", {"b": 2, "cs_a": 1, "shared_b": 2})

    delete = node("TbMsgDeleteAttributesNode", scope="SERVER_SCOPE", keys=["$[key]"])
    state = node("TbDeviceStateNode", event="INACTIVITY_EVENT")
    get = node("TbGetAttributesNode", serverAttributeNames=["a", "b", "active"])
    probe = await running(world, [delete, state, get], OUTCOMES)
    await probe.send({"a": 1, "b": 2}, type="setup")
    assert (await probe.one({"key": "a"})).metadata == {"ss_b": "2", "ss_active": "false"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"fetchMode": "FIRST"}, '"1"'),
        ({"fetchMode": "LAST"}, '"3"'),
        ({"fetchMode": "ALL", "orderBy": "DESC", "limit": "2"}, [3, 2]),
        ({"fetchMode": "ALL", "aggregation": "SUM"}, [6]),
    ],
)
@simulated
async def test_past_telemetry(world, fields, expected):
    span = {"startInterval": "1", "startIntervalTimeUnit": "HOURS", "endInterval": 0}
    get = node("TbGetTelemetryNode", latestTsKeyNames=["a"], **span, **fields)
    probe = await running(world, [SAVE, get], OUTCOMES)
    for number in (1, 2, 3):
        found = (await probe.one({"a": number}, at_s=number)).metadata
    is_text = isinstance(expected, str)
    assert list(found) == ["a"]
    assert (found["a"] if is_text else [p["value"] for p in json.loads(found["a"])]) == expected


@simulated
async def test_an_alarm_has_thingsboards_body_through_its_life(world):
    hot = script("TbJsFilterNode", "return msg.t > 9;")
    create = node("TbCreateAlarmNode", alarmType="Hot ${deviceName}", severity="MAJOR", **DETAILS)
    probe = await running(world, create, ["Created", "Updated"])
    created, updated = await probe.one({"t": 10}, at_s=1), await probe.one({"t": 11}, at_s=2)
    assert (created.by, created.metadata["isNewAlarm"]) == ("Created", "true")
    shown = {"type": "Hot d", "severity": "MAJOR", "status": "ACTIVE_UNACK", "startTs": T0 + 1000}
    assert created.body.items() >= (shown | {"details": {"seen": 10}}).items()
    assert (updated.by, updated.metadata["isExistingAlarm"]) == ("Updated", "true")
    assert updated.body["details"] == {"seen": 11, "before": '{"seen":10}'}

    details = {"scriptLang": "TBEL", "alarmDetailsBuildTbel": "return {last: msg.t};"}
    clear = node("TbClearAlarmNode", alarmType="Hot d", **details)
    links = [(0, "True", 1), (0, "False", 2)]
    probe = await running(world, [hot, create, clear], ["Cleared", "False"], links)
    assert await probe.relations({"t": 1}, {"t": 10}) == ["False"]
    cleared = await probe.one({"t": 2})
    assert (cleared.body["status"], cleared.body["details"]) == ("CLEARED_UNACK", {"last": 2})
    assert cleared.metadata["isClearedAlarm"] == "true"

    for status, label in (("ACTIVE_UNACK", "True"), ("CLEARED_ACK", "False")):
        check = node("TbCheckAlarmStatusNode", alarmStatusList=[status])
        probe = await running(world, [create, check], VERDICTS, [(0, "Created", 1)])
        assert await probe.relations({"t": 10}) == [label]


ALARM_LABELS = ["Alarm Created", "Alarm Updated", "Alarm Severity Updated", "Alarm Cleared"]


async def profiled(world, **alarm):
    return await running(
        world, node("TbDeviceProfileNode"), ALARM_LABELS, others=[profile(**alarm)]
    )


@simulated
async def test_a_profiles_alarm_rises_and_clears(world):
    limit = {"sourceType": "CURRENT_DEVICE", "sourceAttribute": "limit"}
    probe = await profiled(
        world,
        createRules={
            "MINOR": rule(numeric("GREATER", "10", dynamicValue=limit), alarmDetails="at ${t}"),
            "CRITICAL": rule(numeric("GREATER", 50)),
        },
        clearRule=rule(numeric("LESS", 5)),
    )
    assert (await probe.one({"t": 11})).body["details"] == {"data": "at 11"}
    readings = ({"t": 12}, {"t": 51}, {"t": 7}, {"other": 1}, {"t": 4})
    assert await probe.relations(*readings) == ALARM_LABELS[1:]
    await probe.send({"limit": 20}, type="setup")
    assert await probe.relations({"t": 11}, {"t": 21}) == ["Alarm Created"]


@simulated
async def test_a_profiles_counts_durations_texts_and_schedules(world):
    hot = numeric("GREATER", 10)
    thrice = {"type": "REPEATING", "predicate": {"defaultValue": 3}}
    probe = await profiled(world, createRules={"MAJOR": rule(hot, spec=thrice)})
    assert await probe.relations({"t": 11}, {"t": 11}) + await probe.wait(2) == []
    assert len(await probe.send({"t": 11}) + await probe.wait(2)) == 1

    old_minute = {"type": "DURATION", "unit": "MINUTES", "value": 1}
    probe = await profiled(world, createRules={"MAJOR": rule(hot, spec=old_minute)})
    assert await probe.send({"t": 11}) + await probe.wait(50) == []
    assert [each.by for each in await probe.wait(20)] == ["Alarm Created"]

    texts = [
        {"type": "STRING", "operation": name, "value": {"defaultValue": text}, "ignoreCase": True}
        for name, text in (("NOT_CONTAINS", "ok"), ("IN", "a ok, 1e3"))
    ]
    either = {"type": "COMPLEX", "operation": "OR", "predicates": texts}
    probe = await profiled(world, createRules={"MAJOR": rule(hot | {"predicate": either})})
    assert await probe.relations({"t": "all OK"}, {"t": "A OK"}) == ["Alarm Created"]

    for day, expected in ((5, ["Alarm Created"]), (6, [])):  # The clock starts on a Friday at 8.
        hours = {"type": "SPECIFIC_TIME", "timezone": "UTC", "daysOfWeek": [day], "startsOn": 0}
        probe = await profiled(world, createRules={"MAJOR": rule(hot, schedule=hours)})
        assert await probe.relations({"t": 11}) == expected


@simulated
async def test_a_profiles_booleans_are_also_numbers_and_text(world):
    def door(operation, value):
        predicate = {"type": "BOOLEAN", "operation": operation, "value": {"defaultValue": value}}
        return rule(numeric("", 0) | {"predicate": predicate})

    for raising in (door("EQUAL", True), door("NOT_EQUAL", False)):
        probe = await profiled(
            world, createRules={"MAJOR": raising}, clearRule=door("EQUAL", False)
        )
        for opened, shut in ((True, False), (1, 0), ("TRUE", "off")):
            left = await probe.relations({"t": opened}, {"other": 1}, {"t": shut})
            assert left == ["Alarm Created", "Alarm Cleared"]


@simulated
async def test_a_rule_is_judged_only_when_one_of_its_keys_comes(world):
    def text(operation, value):
        return {"type": "STRING", "operation": operation, "value": {"defaultValue": value}}

    named = {"key": {"type": "ENTITY_FIELD", "key": "name"}, "predicate": text("EQUAL", "d")}
    not_ok = numeric("", 0) | {"predicate": text("NOT_CONTAINS", "ok")}
    others = [profile(createRules={"MAJOR": rule(named, not_ok)})]
    probe = await running(world, [SAVE, node("TbDeviceProfileNode")], ALARM_LABELS, others=others)
    assert await probe.relations({"u": 1}, {"t": "bad"}, {"u": 1}) == ["Alarm Created"]


@simulated
async def test_delta(world):
    keys = {"inputValueKey": "n", "outputValueKey": "d", "useCache": True, "round": "1"}
    delta = node("CalculateDeltaNode", **keys, tellFailureIfDeltaIsNegative=True)
    probe = await running(world, delta, [*OUTCOMES, "Other"])
    assert [(await probe.one({"n": n})).body["d"] for n in (5, 7.25)] == [0, 2.3]
    assert await probe.relations({"n": 1}, {"m": 1}) == ["Failure", "Other"]
    assert await probe.relations({"n": 9}, type="attributes") == ["Other"]


@simulated
async def test_messages_are_split_held_and_gathered(world):
    probe = await running(world, node("TbSplitArrayMsgNode"), OUTCOMES)
    assert [each.body for each in await probe.send([{"a": 1}, {"a": 2}])] == [{"a": 1}, {"a": 2}]

    pattern = {"useMetadataPeriodInSecondsPatterns": True, "periodInSecondsPattern": "$[s]"}
    for fields in ({"periodInSeconds": "5"}, pattern):
        probe = await running(world, node("TbMsgDelayNode", **fields), OUTCOMES)
        assert await probe.send({"s": 5}) + await probe.wait(3) == []
        assert len(await probe.wait(3)) == 1

    for strategy, kept in (("FIRST", 1), ("LAST", 2)):
        once = node("TbMsgDeduplicationNode", interval=5, strategy=strategy)
        probe = await running(world, once, OUTCOMES)
        assert await probe.relations({"a": 1}, {"a": 2}) == []
        assert [each.body for each in await probe.wait(7)] == [{"a": kept}]

    probe = await running(world, node("TbMsgCountNode", interval=5, telemetryPrefix="n"), OUTCOMES)
    assert await probe.send({}, device="a") + await probe.send({}, device="b") == []
    assert [each.body for each in await probe.wait(7)] == [{"n_headway": 2}]


@LANGUAGES
@simulated
async def test_a_generator_sees_its_last_message(world, language):
    source = """var msg = {n: (prevMsg.n == null ? 1 : prevMsg.n + 1)};
        var metadata = {data: 40};
        var msgType = "POST_TELEMETRY_REQUEST";
        return {msg: msg, metadata: metadata, msgType: msgType};"""
    fields = {"originatorType": "DEVICE", "originatorId": "ID-1", "periodInSeconds": "1"}
    generator = script("TbMsgGeneratorNode", source, language, msgCount=2, **fields)
    probe = await running(world, generator, OUTCOMES, mapping={"id-1": "silo"})
    made = [(e.message.entity, e.message.type, e.body, e.metadata) for e in await probe.wait(9)]
    assert made == [("silo", "telemetry", {"n": n}, {"data": "40"}) for n in (1, 2)]


@pytest.mark.parametrize(("each_time", "third"), [(None, "Success"), (True, "Inside")])
@simulated
async def test_geofence_events(world, each_time, third):
    stays = {"minInsideDuration": 1, "minOutsideDuration": 1}
    fence = node(
        "TbGpsGeofencingActionNode",
        fetchPerimeterInfoFromMessageMetadata=True,
        perimeterKeyName="ss_area",
        reportPresenceStatusOnEachMessage=each_time,
        **stays,
    )
    probe = await running(world, fence, ["Entered", "Left", "Inside", "Outside", "Success"])
    places = [{"latitude": 5, "longitude": east} for east in (20, 5, 6)]
    left = await probe.relations(*places, metadata={"ss_area": SQUARE})
    assert left == ["Left", "Entered", third]


@simulated
async def test_a_mail_is_made_from_patterns(world):
    templates = {"fromTemplate": "a@example.org", "toTemplate": "${to}", "mailBodyType": "true"}
    mail = node("TbMsgToEmailNode", subjectTemplate="$[a.b] ${none} 100%", **templates)
    left = await (await running(world, mail, OUTCOMES)).one({"a": {"b": 1}}, metadata={"to": "b"})
    assert left.message.type == "SEND_EMAIL"
    assert left.body == dict.fromkeys(("cc", "bcc", "body")) | {
        "from": "a@example.org",
        "to": "b",
        "subject": "1 ${none} 100%",
        "html": True,
    }


BASIC = {"type": "basic", "username": "u", "password": "hunter2"}
CALLS = [
    (
        node(
            "TbRestApiCallNode", restEndpointUrlPattern="http://u:hunter2@localhost/a?key=hunter2"
        ),
        {"type": "call_http", "method": "POST", "username": "u"},
    ),
    (
        node(
            "TbRestApiCallNode",
            version=3,
            restEndpointUrlPattern="http://localhost/bot1234567890:hunter2hunter2/send?a=${ts}",
            requestMethod="PUT",
            headers={"Authorization": "Bearer hunter2"},
            credentials=BASIC,
            ignoreRequestBody=True,
            readTimeoutMs="2500",
        ),
        {"method": "PUT", "body": "", "timeout_s": 2.5},
    ),
    (
        node(
            "TbMqttNode", host="localhost", port="1884", topicPattern="a/$[to]", credentials=BASIC
        ),
        {"type": "publish_mqtt", "port": 1884, "version": "3.1", "topic": "a/$[to]"},
    ),
    (
        node("TbMqttNode", host="localhost", topicPattern="a", protocolVersion="MQTT_5", ssl=True),
        {"version": "5", "tls": True},
    ),
    (
        node(
            "TbKafkaNode",
            bootstrapServers="localhost:1",
            topicPattern="t",
            addMetadataKeyValuesAsKafkaHeaders=True,
            otherProperties={
                "security.protocol": "SASL_SSL",
                "sasl.jaas.config": 'x required username="u" password="hunter2";',
            },
        ),
        {"type": "publish_kafka", "key": "", "metadata_prefix": "tb_msg_md_", "username": "u"},
    ),
    (
        node("TbSendEmailNode", smtpHost="localhost", username="u", password="hunter2"),
        {"type": "send_email", "tls": "none", "to": "$[to]", "html": True},
    ),
    (node("TbSendEmailNode", useSystemSmtpSettings=True), {"host": "${secret:smtp_host}"}),
    (node("TbNotificationNode", targets=["x"]), {"url": "${secret:notification_url}"}),
]


def test_calls_keep_their_settings_and_lose_their_passwords():
    for exported, fields in CALLS:
        made = steps(export([exported]))
        assert any(step.items() >= fields.items() for step in made.values()), made
        assert "hunter2" not in json.dumps(made)
        assert "hunter2" not in str(imported(export([exported])).reports)
