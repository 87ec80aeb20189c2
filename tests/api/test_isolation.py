"""Credentials stay out of all that a server writes, and users' text stays text in it."""

import asyncio
import base64
import json
import re
import secrets
from pathlib import Path

import aiohttp
import pytest
from paho.mqtt.client import MQTTv5

from headway.model.errors import Invalid
from headway.model.settings import Settings
from headway.server.setup import check_settings, embedded_admin_token
from tests.monitoring.test_otlp import SAMPLED, outside  # noqa: F401
from tests.mqtt.clients import paho_client
from tests.support.harness import Client, TenantClient, segment
from tests.support.process import ServerProcess
from tests.support.waiting import eventually

CHAIN = """
name: main
start: say
nodes:
  say: {type: log, script: return msg.text, next: [save, fail]}
  save: {type: save_telemetry}
  fail: {type: filter, script: throw new Error(msg.text)}
"""
FORGED = "2027-01-01T00:00:00.000+00:00 ERROR   headway: forged"
HOSTILE = "x'); DROP TABLE devices; -- \" %s %(a)s :a $1 ? \\"


async def use_every_credential(admin, mqtt_port):
    """Rightly and wrongly. Returns them all, and what the tenant can read afterwards."""
    tenant = await TenantClient.create(admin, partitions=1)
    await tenant.push(CHAIN)
    given = {name: secrets.token_hex(12) for name in ("token", "password", "secret", "wrong")}
    made = await tenant.put("/devices/d", {})
    trace = (await tenant.post("/traces", {"device": "d"}))["trace"]["id"]
    rotated = await tenant.post("/devices/d/token/rotate")
    await tenant.put("/devices/own", {"token": given["token"]})
    await tenant.refused(409, "PUT", "/devices/clash", {"token": given["token"]})
    await tenant.put("/devices/b", {"basic": {"user_name": "u", "password": given["password"]}})
    await tenant.put("/secrets/s", {"value": given["secret"]})
    keys = [await tenant.post("/keys", {"name": "k"}), await tenant.post("/keys/k/rotate")]
    factory = await tenant.put("/provisioning-keys/p", {})
    asking = {"provisionDeviceKey": factory["key"], "provisionDeviceSecret": factory["secret"]}
    provisioned = await admin.post("/api/v1/provision", asking | {"deviceName": "new"})
    credentials = [admin.token, tenant.token, made["token"], rotated["token"], *given.values()]
    credentials += [*(key["api_key"] for key in keys), *asking.values()]
    credentials.append(provisioned["credentialsValue"])

    reading, answers = {"text": f"one\n{FORGED}\r\x1b[2J"}, []
    for shown in credentials:
        for path, body in (("telemetry", reading), ("telemetry", "{"), ("nowhere", reading)):
            path, traced = f"/api/v1/{shown}/{path}", {"traceparent": SAMPLED}
            answers.append((await admin.using(None).request("POST", path, body, traced)).text)
        answers.append((await tenant.using(shown).request("GET", "/lanes")).text)
    for login in ((rotated["token"],), ("u", given["password"])):
        async with paho_client(mqtt_port, MQTTv5, *login) as device:
            await device.publish("v1/devices/me/telemetry", reading)
    for login in ((made["token"],), ("u", given["wrong"])):
        with pytest.raises(AssertionError):
            async with paho_client(mqtt_port, MQTTv5, *login):
                pass
    await tenant.drained()
    assert await eventually(lambda: tenant.items(f"/traces/{trace}/runs"))
    listings = ("audit", "devices", "keys", "provisioning-keys", "secrets", "dead-letters")
    for path in (*listings, f"traces/{trace}/runs"):
        answers.append(json.dumps(await tenant.items(f"/{path}")))
    return credentials, "".join(answers)


async def test_no_credential_is_in_anything_that_a_server_writes(tmp_path, outside):  # noqa: F811
    traced = {"OTEL_EXPORTER_OTLP_ENDPOINT": outside.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    traced |= {"OTEL_TRACES_SAMPLER": "always_on", "OTEL_METRIC_EXPORT_INTERVAL": "500"}
    with ServerProcess(tmp_path, environment=traced, log_level="debug") as server:
        async with aiohttp.ClientSession() as session:
            admin = Client(session, server.url, server.admin_token)
            credentials, answers = await use_every_credential(admin, server.settings["mqtt_port"])
            metrics = (await Client(session, server.metrics_url).request("GET")).text
        await eventually(lambda: outside.spans and outside.metrics)
        assert await asyncio.to_thread(server.terminate) == 0
    written = {path.name: path.read_bytes() for path in Path(tmp_path).rglob("*.*")}
    assert {"server.log", "store.sqlite", "log-normal.sqlite"} <= written.keys()
    assert "headway_" in metrics and FORGED in server.log
    written |= {"answers": answers.encode(), "metrics": metrics.encode(), "otlp": outside.bytes}
    for credential in map(str.encode, credentials):
        spellings = (credential, credential.hex().encode(), base64.b64encode(credential)[:-4])
        assert not [name for name, data in written.items() if any(s in data for s in spellings)]
    assert not re.search(f"^{re.escape(FORGED)}|[\r\x1b]", written["server.log"].decode(), re.M)


def test_there_is_no_default_password(tmp_path):
    with pytest.raises(Invalid, match="there is no default"):
        check_settings(Settings(kafka="kafka", database="database"))
    folders = [tmp_path / "one", tmp_path / "other"]
    for folder in folders:
        folder.mkdir()
    made = {embedded_admin_token(Settings(data_dir=str(folder))) for folder in folders}
    assert len(made) == 2 and min(map(len, made)) >= 32


async def test_names_and_filters_stay_text_in_queries(tenant):
    name = segment(HOSTILE)
    await tenant.put(f"/profiles/{name}", {})
    await tenant.put(f"/devices/{name}", {"profile": HOSTILE, "label": HOSTILE})
    await tenant.post("/keys", {"name": HOSTILE})
    await tenant.send(
        *({"device": d, "id": HOSTILE, "ts": 5, "body": {HOSTILE: HOSTILE}} for d in (HOSTILE, "x"))
    )
    await tenant.drained()
    assert await tenant.latest(HOSTILE, keys=HOSTILE) == {HOSTILE: {"ts": 5, "value": HOSTILE}}
    assert await tenant.series(HOSTILE, keys=HOSTILE) == {HOSTILE: [(5, HOSTILE)]}
    counted = await tenant.series(HOSTILE, keys=HOSTILE, agg="count", interval=10, start=0, end=10)
    assert [value for _, value in counted[HOSTILE]] == [1]
    for filter in ({"prefix": HOSTILE[:3]}, {"profile": HOSTILE}):
        assert [each["name"] for each in await tenant.items("/devices", **filter)] == [HOSTILE]
    for wildcard in ("%", "_", "' OR ''='"):
        assert await tenant.items("/devices", prefix=wildcard) == []
        assert await tenant.latest("x", keys=wildcard) == {}
    assert HOSTILE in [entry["target"] for entry in await tenant.items("/audit")]
