"""Every mapped node type, in each shape that its configuration has had, imported and run."""

from dataclasses import dataclass, field
from typing import Any
from unittest.mock import ANY

import pytest

from headway.thingsboard.draft import MAPPERS
from tests.migration.exports import (
    DETAILS,
    chain,
    node,
    numeric,
    profile,
    rule,
    running,
    script,
)
from tests.migration.test_entity_nodes import (
    ASSIGN,
    BACK,
    DOWN,
    JOIN,
    KEEP,
    MAKE,
    REGISTER,
    SITE,
    UP,
    WHO,
    change,
    query,
)
from tests.migration.test_nodes import SAVE, SQUARE, in_body, math
from tests.support.world import simulated

# The types whose configuration has versions, with the one that ThingsBoard 4.3 writes.
NEWEST = {
    **dict.fromkeys(
        """CalculateDeltaNode TbAssignToCustomerNode TbCheckRelationNode TbCheckpointNode
        TbCreateRelationNode TbDeleteRelationNode TbDeviceProfileNode TbGetAttributesNode
        TbGetCustomerAttributeNode TbGetCustomerDetailsNode TbGetDeviceAttrNode
        TbGetOriginatorFieldsNode TbGetRelatedAttributeNode TbGetTenantAttributeNode
        TbGetTenantDetailsNode TbGpsGeofencingActionNode TbKafkaNode TbMsgDeduplicationNode
        TbMsgTimeseriesNode TbRuleChainInputNode TbUnassignFromCustomerNode""".split(),  # noqa: SIM905
        1,
    ),
    **dict.fromkeys(("TbCopyKeysNode", "TbDeleteKeysNode", "TbRenameKeysNode"), 2),
    **dict.fromkeys(("TbGetTelemetryNode", "TbMqttNode", "TbMsgGeneratorNode"), 2),
    "TbMsgAttributesNode": 3,
    "TbRestApiCallNode": 4,
}
BODY = {"a": 7, "site": "north"}
LABELS = {"Success", "Failure", "True", "False"}


@dataclass
class Case:
    """`BODY` is sent through `before`, one of the `shapes`, and by its label through `after`."""

    shapes: list
    by: str = "Success"
    body: Any = field(default_factory=lambda: BODY)
    metadata: dict = field(default_factory=dict)
    """None stands for a key that must be absent."""
    before: list = field(default_factory=list)
    after: list = field(default_factory=list)
    others: list = field(default_factory=list)


def shapes(type, *versions, **common):
    """A node for each version from 0 on, given as what it has beside the common fields."""
    return [
        node(type, version=number or None, **common | own)
        for number, own in enumerate(versions or [{}])
    ]


def scripts(type, source, **common):
    """Before there was TBEL, and in each language since."""
    return [
        script(type, source, **common),
        script(type, source, scriptLang="JS", tbelScript="no(", **common),
        script(type, source, "TBEL", **common),
    ]


def alarm_scripts(type, source, **common):
    languages = {"scriptLang": "TBEL", "alarmDetailsBuildTbel": source, "alarmDetailsBuildJs": "("}
    return [node(type, alarmDetailsBuildJs=source, **common), node(type, **languages, **common)]


def sending(body, type="POST_TELEMETRY_REQUEST"):
    return script("TbTransformMsgNode", f"return {{msg: {body}, msgType: '{type}'}};")


def having(**fields):
    class Having:
        def __eq__(self, body):
            return body.items() >= fields.items()

    return Having()


def mapped(type, **common):
    """The nodes that read another entity's `a`."""
    old = {"attrMapping": {"a": "found"}, "telemetry": "false"}
    new = {"dataMapping": {"a": "found"}, "dataToFetch": "ATTRIBUTES", "fetchTo": "METADATA"}
    return shapes(type, old, new, **common)


def relating(type, **common):
    """The direction changed its meaning in version 1."""
    old = {"direction": "FROM", "entityCacheExpiration": 300}
    return shapes(type, old, {"direction": "TO"}, **common)


def from_metadata(type, newest, middle="fromMetadata", **common):
    versions = {"fromMetadata": True}, {middle: "METADATA"}, {newest: "METADATA"}
    return shapes(type, *versions, **common)


def from_body(type, newest, middle="fromMetadata", **common):
    return shapes(type, {"fromMetadata": "false"}, {middle: "DATA"}, {newest: "DATA"}, **common)


TO_BODY = {"fetchToData": True}, {"fetchTo": "DATA"}
DETAILS_TO_BODY = {"addToMetadata": False}, {"fetchTo": "DATA"}
EVERY = {"processingSettings": {"type": "ON_EVERY_MESSAGE"}}
READ = node("TbGetAttributesNode", serverAttributeNames=["a", "active"], latestTsKeyNames=["a"])
IS_INSIDE = node("TbCheckRelationNode", version=1, direction="TO", relationType="Contains")
CREATE = node("TbCreateAlarmNode", alarmType="Hot", **DETAILS)
AT_5_5 = [sending("{latitude: 5, longitude: 5}")]
PLACE = {"latitude": 5, "longitude": 5}
MAIL = {"from": "a@example.org", "to": "b@example.org", "subject": "s", "body": "b"}
SHADOW = {"shadow": ANY}
OUTPUT = node("TbRuleChainOutputNode", "Done")

CASES = [
    Case(shapes("TbMsgTypeSwitchNode"), "Post telemetry"),
    Case(shapes("TbMsgTypeFilterNode", messageTypes=["POST_TELEMETRY_REQUEST"]), "True"),
    Case(shapes("TbCheckMessageNode", messageNames=["a", "b"], checkAllKeys="true"), "False"),
    Case(shapes("TbOriginatorTypeFilterNode", originatorTypes=["DEVICE"]), "True"),
    Case(shapes("TbOriginatorTypeSwitchNode"), "Device"),
    Case(shapes("TbDeviceTypeSwitchNode"), "default"),
    Case(shapes("TbAssetTypeSwitchNode"), "plant", before=[JOIN, UP]),
    Case(scripts("TbJsFilterNode", "return msg.a > 2 && metadata.m == '1';"), "True"),
    Case(scripts("TbJsSwitchNode", "return [msg.site];"), "North"),
    Case(scripts("TbTransformMsgNode", "return {msg: {b: msg.a + 1}};"), body={"b": 8}),
    Case(scripts("TbLogNode", "return 'a is ' + msg.a;")),
    Case(
        shapes("TbMsgTimeseriesNode", {"skipLatestPersistence": False}, EVERY, defaultTTL=0),
        after=[READ],
        metadata={"a": "7"},
    ),
    Case(
        shapes(
            "TbMsgAttributesNode",
            {"notifyDevice": None},
            {"notifyDevice": "false", "updateAttributesOnlyOnValueChange": "true"},
            {"notifyDevice": False, "sendAttributesUpdatedNotification": False},
            EVERY,
            scope="SERVER_SCOPE",
        ),
        before=KEEP[:1],
        after=[READ],
        metadata={"ss_a": "7"},
    ),
    Case(
        shapes("TbMsgDeleteAttributesNode", scope="SERVER_SCOPE", keys=["a"]),
        before=KEEP,
        after=[READ],
        metadata={"ss_a": None},
    ),
    Case(
        shapes("TbDeviceStateNode", event="ACTIVITY_EVENT"),
        after=[READ],
        metadata={"ss_active": "true"},
    ),
    Case(
        alarm_scripts("TbCreateAlarmNode", "return {a: msg.a};", alarmType="Hot", severity="MINOR"),
        "Created",
        having(type="Hot", severity="MINOR", details={"a": 7}),
        {"isNewAlarm": "true"},
    ),
    *(
        Case(
            shapes(
                "TbCreateAlarmNode",
                useMessageAlarmData=True,
                alarmDetailsBuildJs="return {from: 'script'};",
                **overwrite,
            ),
            "Created",
            having(type="Leak", details={"from": source}),
            before=[sending("{type: 'Leak', severity: 'MINOR', details: {from: 'body'}}")],
        )
        for overwrite, source in (({}, "script"), ({"overwriteAlarmDetails": False}, "body"))
    ),
    Case(
        alarm_scripts("TbClearAlarmNode", "return {was: msg.severity};", alarmType="Hot"),
        "Cleared",
        having(status="CLEARED_UNACK", details={"was": "CRITICAL"}),
        {"isClearedAlarm": "true"},
        before=[CREATE],
    ),
    Case(
        shapes("TbCheckAlarmStatusNode", alarmStatusList=["ACTIVE_UNACK"]),
        "True",
        having(type="Hot"),
        before=[CREATE],
    ),
    Case(
        shapes(
            "TbDeviceProfileNode",
            {},
            {"persistAlarmRulesState": False, "fetchAlarmRulesStateOnStart": False},
        ),
        "Alarm Created",
        having(type="Hot", severity="MAJOR"),
        after=[node("TbAckNode")],
        others=[profile(createRules={"MAJOR": rule(numeric("GREATER", 5, "a"))})],
    ),
    Case(
        shapes("TbGetAttributesNode", *TO_BODY, serverAttributeNames=["a", "none"]),
        body=BODY | {"ss_a": 7},
        before=KEEP,
    ),
    Case(
        shapes(
            "TbGetDeviceAttrNode",
            *TO_BODY,
            serverAttributeNames=["a"],
            deviceRelationsQuery={"direction": "FROM", "deviceTypes": ["default"]},
        ),
        body=BODY | {"ss_a": 7},
        before=[*KEEP, JOIN, UP],
    ),
    Case(
        shapes(
            "TbGetOriginatorFieldsNode",
            {"fieldsMapping": {"name": "n", "type": "p"}},
            {"dataMapping": {"name": "n", "type": "p"}, "fetchTo": "METADATA"},
        ),
        metadata={"n": "d", "p": "default"},
    ),
    Case(
        mapped("TbGetRelatedAttributeNode", relationsQuery=query("TO")),
        metadata={"found": "7"},
        before=[JOIN, UP, *KEEP, DOWN],
    ),
    Case(
        mapped("TbGetCustomerAttributeNode"),
        metadata={"found": "7"},
        before=[ASSIGN, change("CUSTOMER"), *KEEP, REGISTER, BACK],
    ),
    Case(
        mapped("TbGetTenantAttributeNode"),
        metadata={"found": "7"},
        before=[change("TENANT"), *KEEP, REGISTER, BACK],
    ),
    Case(
        shapes("TbGetCustomerDetailsNode", *DETAILS_TO_BODY, detailsList=["TITLE", "EMAIL"]),
        body=BODY | {"customer_title": "c"},
        before=[ASSIGN],
    ),
    Case(
        shapes("TbGetTenantDetailsNode", *DETAILS_TO_BODY, detailsList=["TITLE"]),
        body=BODY | {"tenant_title": ANY},
    ),
    Case(
        shapes(
            "TbGetTelemetryNode",
            {"fetchMode": "LATEST", "orderBy": "", "aggregation": None},
            {"fetchMode": "LAST", "orderBy": "DESC", "aggregation": "NONE", "limit": None},
            {"fetchMode": "LAST", "orderBy": "DESC", "aggregation": "NONE", "limit": 1000},
            latestTsKeyNames=["a"],
            startInterval=1,
            startIntervalTimeUnit="HOURS",
            endInterval=0,
        ),
        metadata={"a": '"7"'},
        before=[SAVE],
    ),
    Case([UP], after=[WHO], metadata={"who": "north", "deviceName": "d"}, before=[JOIN]),
    Case(relating("TbCheckRelationNode", relationType="Contains"), "True", before=[JOIN]),
    Case(relating("TbCreateRelationNode", **MAKE), after=[UP, WHO], metadata={"who": "north"}),
    Case(
        relating("TbDeleteRelationNode", deleteForSingleEntity=True, **SITE),
        before=[JOIN],
        after=[IS_INSIDE],
        metadata={"by": "False"},
    ),
    Case(
        shapes(
            "TbAssignToCustomerNode",
            {"customerCacheExpiration": 300},
            {},
            customerNamePattern="$[site]",
            createCustomerIfNotExists=True,
        ),
        after=[change("CUSTOMER"), WHO],
        metadata={"who": "north"},
    ),
    Case(
        shapes("TbUnassignFromCustomerNode", {"customerCacheExpiration": 300}, {}),
        before=[ASSIGN],
        after=[change("CUSTOMER")],
        metadata={"by": "Failure"},
    ),
    Case(
        shapes(
            "CalculateDeltaNode",
            {},
            {"excludeZeroDeltas": False},
            inputValueKey="a",
            outputValueKey="delta",
            useCache=True,
            round=None,
        ),
        body=BODY | {"delta": 0},
    ),
    Case([math("SQRT", in_body(), ("x", "MESSAGE_BODY", "a"))], body=BODY | {"r": 2.65}),
    Case(from_metadata("TbCopyKeysNode", "copyFrom", keys=["[m]"]), body=BODY | {"m": "1"}),
    Case(from_body("TbCopyKeysNode", "copyFrom", keys=["a.*"]), metadata={"a": "7"}),
    Case(
        from_metadata("TbRenameKeysNode", "renameIn", renameKeysMapping={"m": "n", "a": "z"}),
        metadata={"m": None, "n": "1"},
    ),
    Case(
        from_body("TbRenameKeysNode", "renameIn", renameKeysMapping={"m": "n", "a": "z"}),
        body={"z": 7, "site": "north"},
        metadata={"m": "1"},
    ),
    Case(
        from_metadata("TbDeleteKeysNode", "deleteFrom", "dataToFetch", keys=["a|m"]),
        metadata={"m": None},
    ),
    Case(
        from_body("TbDeleteKeysNode", "deleteFrom", "dataToFetch", keys=["a|m"]),
        body={"site": "north"},
        metadata={"m": "1"},
    ),
    Case(shapes("TbJsonPathNode", jsonPath="$.a"), body=7),
    Case(shapes("TbSplitArrayMsgNode"), before=[sending("[msg]")]),
    Case(shapes("TbMsgDelayNode", periodInSeconds="2", maxPendingMsgs=1000)),
    Case(
        shapes(
            "TbMsgDeduplicationNode",
            {"queueName": "Main"},
            {},
            interval=2,
            strategy="ALL",
            outMsgType="POST_TELEMETRY_REQUEST",
        ),
        body=[{"msg": BODY, "metadata": ANY}],
    ),
    Case(
        shapes(
            "TbMsgGeneratorNode",
            {"queueName": "Main", "originatorType": None, "originatorId": None},
            {"originatorType": "DEVICE", "originatorId": ""},
            {"originatorType": "RULE_NODE", "originatorId": None, "scriptLang": "JS"},
            msgCount=1,
            periodInSeconds=1,
            jsScript="return {msg: {n: 1}, metadata: {data: 40}, msgType: 'own'};",
        ),
        body={"n": 1},
        after=[node("TbOriginatorTypeFilterNode", originatorTypes=["RULE_NODE"])],
        metadata={"data": "40", "by": "True"},
    ),
    Case(shapes("TbMsgCountNode", interval=2, telemetryPrefix="n"), body={"n_headway": 1}),
    Case(
        shapes("TbGpsGeofencingFilterNode", perimeterType="POLYGON", polygonsDefinition=SQUARE),
        "True",
        PLACE,
        before=AT_5_5,
    ),
    Case(
        shapes(
            "TbGpsGeofencingActionNode",
            {"minInsideDuration": 1, "minInsideDurationTimeUnit": "MINUTES"},
            {"reportPresenceStatusOnEachMessage": True},
            perimeterType="POLYGON",
            polygonsDefinition=SQUARE,
        ),
        "Entered",
        PLACE,
        before=AT_5_5,
    ),
    Case(
        [
            each | {"name": "sub"}
            for each in shapes(
                "TbRuleChainInputNode", {}, {"forwardMsgToDefaultRuleChain": False}, ruleChainId="1"
            )
        ],
        "Done",
        {"called": True},
        others=[chain([sending("{called: true}"), OUTPUT], [(0, "Success", 1)], name="sub")],
    ),
    Case([node("TbCheckpointNode", queueName="HighPriority")]),
    Case([node("TbCheckpointNode", version=1) | {"queueName": "HighPriority"}]),
    *(
        Case(shapes(type))
        for type in (
            *("TbAckNode", "TbMsgPushToCloudNode"),
            *("TbSynchronizationBeginNode", "TbSynchronizationEndNode"),
        )
    ),
    # A device's answers are in test_served.py, and what calls send in tests/outbox.
    Case(
        shapes("TbSendRPCRequestNode", timeoutInSeconds=2),
        "Failure",
        {"error": "expired"},
        before=[sending("{method: 'm', params: {}}")],
    ),
    Case(shapes("TbSendRPCReplyNode", requestIdMetaDataAttribute="requestId"), "Failure"),
    Case(
        shapes("TbMsgToEmailNode", toTemplate="$[site]@example.org", subjectTemplate="${m}"),
        body=having(to="north@example.org", subject="1", cc=None, html=False),
    ),
    Case(
        shapes("TbSendEmailNode", useSystemSmtpSettings=True),
        body=MAIL,
        metadata=SHADOW,
        before=[sending(MAIL, "SEND_EMAIL")],
    ),
    Case(
        shapes("TbSendEmailNode", useSystemSmtpSettings=True),
        "Failure",
        MAIL,
        before=[sending(MAIL)],
    ),
    Case(
        shapes(
            "TbRestApiCallNode",
            {"trimDoubleQuotes": False, "useSimpleClientHttpFactory": False},
            {
                "parseToPlainText": False,
                "useRedisQueueForMsgPersistence": False,
                "trimQueue": False,
            },
            {"parseToPlainText": False, "credentials": {"type": "anonymous"}},
            {"maxInMemoryBufferSizeInKb": 256},
            {"requestBodyTemplate": None, "queryParams": []},
            restEndpointUrlPattern="http://localhost/a",
        ),
        body=ANY,
        metadata=SHADOW,
    ),
    Case(
        shapes(
            "TbMqttNode",
            {},
            {"parseToPlainText": False},
            {"protocolVersion": "MQTT_3_1_1"},
            host="localhost",
            topicPattern="t",
        ),
        metadata=SHADOW,
    ),
    Case(
        shapes(
            "TbKafkaNode",
            {"keySerializer": "org.apache.kafka.common.serialization.StringSerializer"},
            {"kafkaHeadersCharset": "UTF-8"},
            bootstrapServers="localhost:1",
            topicPattern="t",
        ),
        metadata=SHADOW,
    ),
    Case(shapes("TbNotificationNode", targets=["id"], templateId={"id": "id"}), metadata=SHADOW),
]


def type_of(exported):
    return exported["type"].rpartition(".")[2]


def test_every_mapped_type_has_a_case_in_each_version():
    tried = [OUTPUT, *(shape for case in CASES for shape in case.shapes)]
    assert {(type_of(each), each.get("configurationVersion", 0)) for each in tried} >= {
        (type, version) for type in MAPPERS for version in range(NEWEST.get(type, 0) + 1)
    }


@pytest.mark.parametrize("case", CASES, ids=lambda case: type_of(case.shapes[0]))
@simulated
async def test_each_shape_gives_thingsboards_output_by_its_relation(world, case):
    for shape in case.shapes:
        nodes = [*case.before, shape, *case.after]
        labels = [case.by if each is shape else "Success" for each in nodes]
        labels = ["Created" if each is CREATE else by for each, by in zip(nodes, labels)]  # noqa: B905
        links = [(number, by, number + 1) for number, by in enumerate(labels[:-1])]
        shadow = "shadow" in case.metadata
        ends = list(LABELS | {labels[-1]})
        probe = await running(world, nodes, ends, links, case.others, shadow=shadow)
        (left,) = await probe.send(BODY, metadata={"m": "1"}) + await probe.wait(4)
        metadata, wanted = left.metadata | {"by": left.by}, {"by": labels[-1]} | case.metadata
        assert {key: metadata.get(key) for key in wanted} == wanted, (shape, left)
        assert shadow == ("shadow" in metadata)
        assert case.body == left.body, (shape, left)
