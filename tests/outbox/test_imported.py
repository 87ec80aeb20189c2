"""What ThingsBoard's call nodes send once they are imported, as real servers receive it."""

import asyncio
import json
from pathlib import Path

import pytest
import yaml
from aiohttp import web

from tests.migration.exports import chain, imported, node, script
from tests.outbox.support import calling, outcome, records_of
from tests.outbox.test_brokers import mosquitto, smtp, topic  # noqa: F401 (fixtures)
from tests.support.harness import ADMIN_TOKEN, TenantClient
from tests.support.waiting import eventually

LOGIN = {"type": "basic", "username": "user", "password": "open sesame"}
AS_TEXT = script("TbTransformMsgNode", "return {msg: msg.text};")


async def push(tenant, *nodes):
    """The nodes in a row, with the secrets that the report asks for, and what `outcome` reads."""
    row = [*nodes, node("TbAckNode", "report")]
    result = imported(chain(row, [(n, "Success", n + 1) for n in range(len(nodes))]))
    for note in result.reports[0].notes:
        if name := note.partition("`headway secret set ")[2].rstrip("`"):
            await tenant.put(f"/secrets/{name}", {"value": "open sesame"})
    main = yaml.safe_load(result.chains["main"])
    ending = json.loads(calling("pass"))["nodes"]
    ending["report"]["script"] = ending["report"]["script"].replace(
        "msgType", "msgType: 'telemetry'"
    )
    main["nodes"] |= {name: ending[name] for name in ("report", "save")}
    await tenant.push(json.dumps(main))


def rest(webhook, path="/", version=None, **fields):
    return node(
        "TbRestApiCallNode", version=version, restEndpointUrlPattern=webhook.url + path, **fields
    )


async def test_the_manuals_script_copies_traffic(embedded_tenant, webhook):
    """The script runs as ThingsBoard's would, and the API gets the requests that come of it."""
    manual = (Path(__file__).parents[2] / "docs/migration.md").read_text("utf-8")
    source = manual.partition("```js\n")[2].partition("```")[0]
    copying = chain([script("TbTransformMsgNode", source), rest(webhook)], [(0, "Success", 1)])
    old = embedded_tenant
    new = await TenantClient.create(old.using(ADMIN_TOKEN, ""))
    await old.push(imported(copying).chains["main"])
    reading = {"device": "hall/7", "body": {"t": 1.5}, "ts": 1_700_000_000_000}
    await old.send(reading, {"device": "hall/7", "type": "attributes", "body": {"model": "m1"}})

    async def copied():
        return len(webhook.received) == 2

    await eventually(copied)
    for request in webhook.received:
        await new.post("/messages", request.text)
    await new.drained()
    assert await new.latest("hall/7") == {"t": {"ts": reading["ts"], "value": 1.5}}
    assert await new.attributes("hall/7") == {"model": "m1"}


async def test_a_rest_call_and_its_answer(embedded_tenant, webhook):
    webhook.replies({"text": '{"ok": 1}', "headers": {"X-Left": "9"}}, {"status": 404})
    headers = {"Content-Type": "application/json", "X-Unit ": "$[u]", "X-Api-Key": "k", "": ""}
    fields = {"requestMethod": "PUT", "headers": headers, "credentials": LOGIN}
    await push(embedded_tenant, rest(webhook, "/my room/${deviceName}?u=$[u]&${none}", **fields))
    result = await outcome(embedded_tenant, {"u": "C"})
    shown = {"body": {"ok": 1}, "status": "OK", "statusCode": "200", "X-Left": "9"}
    assert result.items() >= shown.items()
    (got,) = webhook.received
    assert (got.method, got.target) == ("PUT", "/my%20room/d?u=C&$%7Bnone%7D")
    assert json.loads(got.text) == {"u": "C"}
    assert (got.headers["X-Unit"], got.headers["X-Api-Key"]) == ("C", "open sesame")
    assert got.headers["Authorization"] == "Basic dXNlcjpvcGVuIHNlc2FtZQ=="
    assert "404" in (await outcome(embedded_tenant))["cause"]


@pytest.mark.parametrize(
    ("version", "fields", "sent"),
    [
        (None, {"trimDoubleQuotes": True}, 'a "b"'),
        (None, {"trimDoubleQuotes": False}, r'"a \"b\""'),
        (1, {"parseToPlainText": True}, 'a "b"'),
        (1, {"parseToPlainText": False, "trimDoubleQuotes": True}, r'"a \"b\""'),
        (3, {"ignoreRequestBody": True}, ""),
        (3, {"requestMethod": "GET"}, ""),
        (4, {"requestBodyTemplate": '{"v": "${v}"}'}, r'{"v": "\""}'),
        (4, {"requestBodyTemplate": '{"v": "${v}"}', "parseToPlainText": True}, '{"v": """}'),
    ],
)
async def test_a_rest_calls_body(embedded_tenant, webhook, version, fields, sent):
    making = script("TbTransformMsgNode", "return {msg: msg.text, metadata: {v: '\"'}};")
    await push(embedded_tenant, making, rest(webhook, version=version, **fields))
    assert (await outcome(embedded_tenant, {"text": 'a "b"'}))["body"] == {}
    assert [got.text for got in webhook.received] == [sent]


async def test_no_more_requests_are_under_way_than_the_node_allows(embedded_tenant, webhook):
    waiting, most, go = set(), 0, asyncio.Event()

    async def answer(request):
        nonlocal most
        waiting.add(id(request))
        most = max(most, len(waiting))
        await go.wait()
        waiting.remove(id(request))
        return web.Response()

    webhook.answer = answer
    await push(embedded_tenant, rest(webhook, maxParallelRequestsCount="2"))
    await embedded_tenant.send(*({"device": f"d{n}", "body": {"t": n}} for n in range(8)))
    await embedded_tenant.drained()
    await eventually(lambda: len(waiting) >= 2)
    await embedded_tenant.items("/outbox")  # Time for a third to arrive.
    go.set()
    await eventually(lambda: len(webhook.received) == 8)
    assert most == 2


@pytest.mark.parametrize(
    ("version", "fields", "payload"),
    [(None, {}, b'"on"'), (2, {"protocolVersion": "MQTT_5", "parseToPlainText": True}, b"on")],
)
async def test_mqtt(embedded_tenant, mosquitto, version, fields, payload):  # noqa: F811
    server = {"host": "127.0.0.1", "port": str(mosquitto.port), "credentials": LOGIN}
    fields |= {"topicPattern": "out/${deviceName}", "retainedMessage": True}
    await push(embedded_tenant, AS_TEXT, node("TbMqttNode", version=version, **server, **fields))
    assert (await outcome(embedded_tenant, {"text": "on"}, "a/b"))["body"] == "on"
    assert (await mosquitto.retained("out/a/b")).payload == payload


async def test_kafka(embedded_tenant, kafka, topic):  # noqa: F811
    fields = {"bootstrapServers": kafka, "topicPattern": "$[to]"}
    new = {"keyPattern": "${deviceName}", "addMetadataKeyValuesAsKafkaHeaders": True}
    for exported in (
        node("TbKafkaNode", **fields),
        node("TbKafkaNode", version=1, **fields, **new),
    ):
        await push(embedded_tenant, exported)
        result = await outcome(embedded_tenant, {"to": topic})
        assert (result["body"], result["topic"]) == ({"to": topic}, topic)
    records = await records_of(kafka, topic, 2)
    assert [json.loads(record.value()) for record in records] == [{"to": topic}] * 2
    assert {
        (record.key(), dict(record.headers()).get("tb_msg_md_deviceType")) for record in records
    } == {(None, None), (b"d", b"default")}


@pytest.mark.parametrize(
    ("kind", "content_type"),
    [
        ({}, "text/plain"),
        ({"mailBodyType": "true"}, "text/html"),
        ({"mailBodyType": "dynamic", "isHtmlTemplate": "$[html]"}, "text/html"),
    ],
)
async def test_mail(embedded_tenant, smtp, kind, content_type):  # noqa: F811
    mailbox, server = await smtp("none")
    made = node(
        "TbMsgToEmailNode",
        fromTemplate="iot@example.org",
        toTemplate="$[to], boss@example.org",
        ccTemplate="",
        subjectTemplate="${deviceName} is hot",
        bodyTemplate="<b>$[t]</b>",
        **kind,
    )
    send = node("TbSendEmailNode", smtpHost="127.0.0.1", smtpPort=str(server["port"]))
    await push(embedded_tenant, made, send)
    result = await outcome(embedded_tenant, {"to": "a@example.org", "t": "<9", "html": True})
    assert "cause" not in result
    ((recipients, mail),) = mailbox.mails
    assert (recipients, mail["From"]) == (["a@example.org", "boss@example.org"], "iot@example.org")
    assert mail["Subject"] == "d is hot"
    assert (mail.get_content_type(), mail.get_content().strip()) == (content_type, "<b><9</b>")
