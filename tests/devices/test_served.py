"""Devices and operators over HTTP, on both set-ups."""

import asyncio
import json
from contextlib import asynccontextmanager

from tests.support.harness import OVERHEAT_CHAIN
from tests.support.waiting import eventually


async def test_a_polling_device_gets_each_command_once_and_answers(tenant):
    device = await tenant.device("d")
    await tenant.pause("normal")
    for number in range(3):
        queued = await tenant.post("/devices/d/commands", {"method": "m", "params": number})
        assert queued["state"] == "queued"
    assert [(await device.get("/rpc"))["params"] for _ in range(3)] == [0, 1, 2]
    await device.refused(408, "GET", "/rpc", timeout=50)
    body = {"method": "ask", "params": 2**53 + 1, "two_way": True, "wait_s": 30, "id": "once"}
    asking = asyncio.create_task(tenant.post("/devices/d/commands", body))
    asked = await device.get("/rpc")
    assert asked == {"id": 4, "method": "ask", "params": 2**53 + 1}
    await device.post("/rpc/4", "not JSON")
    assert ((await asking)["state"], (await asking)["response"]) == ("answered", "not JSON")
    assert await tenant.post("/devices/d/commands", body) == await asking
    listed = await tenant.items("/devices/d/commands", limit=3)
    assert [each["state"] for each in listed] == ["answered", *["delivered"] * 3]
    await tenant.refused(404, "POST", "/devices/nobody/commands", {"method": "m"})


async def test_attributes_and_the_devices_own_rpc(tenant):
    await tenant.push("""
    name: main
    start: route
    nodes:
      route: {type: type_switch, next: {attributes: keep, rpc_request: note}}
      keep: {type: save_attributes}
      note: {type: set_attributes, values: '{"asked": $[method]}', next: forget}
      forget: {type: delete_attributes, keys: [secret], next: reply}
      reply: {type: reply_rpc, body: '{"echo": $[params]}'}
    """)
    device = await tenant.device("d")
    await device.post("/attributes", {"firmware": "1.0"})
    await tenant.patch("/devices/d/attributes/server", {"secret": 1})
    await tenant.patch("/devices/d/attributes/shared", {"rate": "05", "gone": 1})
    await tenant.delete("/devices/d/attributes/shared", key="gone")
    await tenant.drained()
    assert await device.get("/attributes") == {
        "client": {"firmware": "1.0"},
        "shared": {"rate": "05"},
    }
    assert await device.get("/attributes", sharedKeys="rate,secret") == {"shared": {"rate": "05"}}
    assert await device.post("/rpc", {"method": "time", "params": [1]}) == {"echo": [1]}
    assert await tenant.attributes("d", "server") == {"asked": "time"}
    assert "null" in await tenant.refused(400, "PATCH", "/devices/d/attributes/shared", {"a": None})

    polling = asyncio.create_task(device.get("/attributes/updates"))
    while not polling.done():
        await tenant.patch("/devices/d/attributes/shared", {"rate": 7})
    assert await polling == {"rate": 7}
    polling = asyncio.create_task(device.request("GET", "/rpc"))
    await device.get("/attributes")
    await tenant.delete("/devices/d")
    assert (await polling).status == 403


async def test_profiles_choose_a_chain_and_cast_numbers(tenant):
    assert "push it" in await tenant.refused(400, "PUT", "/profiles/p", {"chain": "own"})
    await tenant.push("name: own\nstart: s\nnodes: {s: {type: save_telemetry}}", "own")
    await tenant.put("/profiles/p", {"chain": "own", "cast_numeric_strings": True})
    assert "'p'" in await tenant.refused(409, "DELETE", "/chains/own")
    kept = {"word": "true", "huge": "9" * 19, "fine": "0.30000000000000004", "deep": ["1"]}
    for name, profile in (("cast", "p"), ("plain", "default")):
        device = await tenant.device(name, profile=profile)
        await device.post("/telemetry", {"a": "007", "b": "-4.5"} | kept)
    await tenant.drained()
    for name, values in (("cast", {"a": 7, "b": -4.5}), ("plain", {"a": "007", "b": "-4.5"})):
        assert {key: p["value"] for key, p in (await tenant.latest(name)).items()} == values | kept


async def test_a_silent_device_goes_offline(tenant):
    await tenant.put("/profiles/default", {"offline_timeout_s": 1})
    await (await tenant.device("d")).post("/telemetry", {"t": 1})

    async def offline():
        return (await tenant.get("/devices/d/presence"))["active"] is False

    await eventually(offline, interval_s=0.1)
    await tenant.delete("/profiles/default")


async def test_a_chain_gives_a_device_its_own_timeout(tenant):
    await tenant.push("""
    name: main
    start: route
    nodes:
      route: {type: type_switch, next: {telemetry: watch, inactivity: raise}}
      watch: {type: set_attributes, values: '{"inactivityTimeout": $[every]}'}
      raise: {type: create_alarm, alarm: Offline}
    """)
    await (await tenant.device("d")).post("/telemetry", {"every": 1000})
    (alarm,) = await eventually(tenant.alarms, interval_s=0.1)
    assert alarm["details"]["inactivityTimeout"] == 1000
    await tenant.delete("/devices/d/attributes/server", key="inactivityTimeout")


async def test_provisioning(tenant):
    made = await tenant.put("/provisioning-keys/new", {"profile": "pump"})
    known = await tenant.put("/provisioning-keys/known", {"creates": False})
    await tenant.post("/devices", [{"name": "waiting"}])

    def ask(key, name, **more):
        body = {"provisionDeviceKey": key["key"], "provisionDeviceSecret": key["secret"]}
        return tenant.using(None, "/api/v1").post("/provision", body | {"deviceName": name} | more)

    token = (await ask(made, "p1", gateway=True))["credentialsValue"]
    await tenant.using(None, f"/api/v1/{token}").post("/telemetry", {"t": 1})
    device = await tenant.get("/devices/p1")
    assert (device["profile"], device["gateway"]) == ("pump", False)
    assert (await ask(made | {"secret": "wrong"}, "p2"))["status"] == "NOT_FOUND"
    for key, name in ((made, "p1"), (made, "waiting"), (known, "p1"), (known, "stranger")):
        assert (await ask(key, name))["status"] == "FAILURE"
    assert (await ask(known, "waiting"))["status"] == "SUCCESS"
    assert [each["name"] for each in await tenant.items("/devices")] == ["p1", "waiting"]


async def test_basic_credentials_and_imported_tokens(tenant):
    user, token = f"user-{tenant.name}", f"token-{tenant.name}"
    basic = {"user_name": user, "password": "pw"}
    devices = [{"name": "a", "basic": basic}, {"name": "b", "token": token, "label": "B"}]
    assert await tenant.post("/devices", devices) == {"created": 2, "changed": 0}
    assert await tenant.post("/devices", [{"name": "b", "gateway": True}]) == {
        "created": 0,
        "changed": 1,
    }
    assert (await tenant.get("/devices/b"))["label"] == "B"
    await tenant.using(None, f"/api/v1/{token}").post("/telemetry", {"t": 1})
    clash = [{"name": "c"}, {"name": "d", "token": token}]
    assert "'d'" in await tenant.refused(409, "POST", "/devices", clash)
    await tenant.refused(404, "GET", "/devices/c")
    await tenant.using(None, f"/api/v1/{user}").refused(401, "GET", "/attributes")


@asynccontextmanager
async def events(tenant, after=None):
    headers = {"Authorization": f"Bearer {tenant.token}"} | (
        {"Last-Event-ID": after} if after else {}
    )
    async with tenant.session.get(
        f"{tenant.url}{tenant.base}/alarm-events", headers=headers
    ) as got:

        async def take():
            while event := await got.content.readuntil(b"\n\n"):
                lines = event.decode().strip().split("\n")
                fields = dict(line.split(": ", 1) for line in lines)
                if "data" in fields:
                    return fields["id"], json.loads(fields["data"])
            return None

        yield take


async def test_many_triggers_make_one_alarm_whose_changes_can_be_followed(tenant):
    await tenant.push(OVERHEAT_CHAIN)
    device = await tenant.device("d")
    async with events(tenant) as take:
        hot = '{"temperature":\n 120}'
        await asyncio.gather(*(device.post("/telemetry", hot, priority=n % 2) for n in range(100)))
        await tenant.drained()
        (alarm,) = await tenant.alarms(active=True)
        while (event := await take())[1]["change"] == "late":
            pass
    assert (event[1]["change"], event[1]["alarm"]["id"]) == ("created", alarm["id"])
    path = f"/alarms/{alarm['id']}"
    assert (await tenant.post(path + "/acknowledge"))["acknowledged_ts"]
    cleared = await tenant.post(path + "/clear")
    assert await tenant.post(path + "/clear") == cleared
    assert await tenant.alarms(active=True) == []
    history = await tenant.items(path + "/history", limit=2)
    assert [each["change"] for each in history] == ["created", "acknowledged", "cleared"]
    async with events(tenant, event[0]) as take:
        resumed = []
        while len(resumed) < 2:
            if (change := (await take())[1])["change"] != "late":
                resumed.append(change)
    assert resumed == history[1:]


async def test_what_an_operator_does_to_an_alarm_enters_the_chain(embedded_tenant):
    tenant = embedded_tenant
    await tenant.push("""
    name: main
    start: route
    nodes:
      route:
        type: type_switch
        next: {telemetry: raise, alarm_acknowledged: seen, alarm_cleared: gone}
      raise: {type: create_alarm, alarm: Hot}
      seen: {type: set_attributes, values: '{"seen": $[acknowledged_ts]}'}
      gone: {type: set_attributes, values: '{"gone": $[id]}'}
    """)
    await tenant.send({"device": "d", "body": {"t": 1}})
    (alarm,) = await eventually(tenant.alarms)
    await tenant.pause("normal")
    seen = (await tenant.post(f"/alarms/{alarm['id']}/acknowledge"))["acknowledged_ts"]
    assert await tenant.attributes("d", "server") == {"seen": seen}
    await tenant.post(f"/alarms/{alarm['id']}/clear")
    assert await tenant.attributes("d", "server") == {"seen": seen, "gone": alarm["id"]}


async def test_the_event_stream_ends_when_its_key_is_revoked(embedded_tenant):
    tenant = embedded_tenant
    await tenant.push(OVERHEAT_CHAIN)
    key = (await tenant.post("/keys", {"name": "wall"}))["api_key"]
    async with events(tenant.using(key)) as revoked, events(tenant) as kept:
        await tenant.delete("/keys/wall")
        assert await asyncio.wait_for(revoked(), 20) is None
        await tenant.send({"device": "d", "body": {"temperature": 120}})
        assert (await kept())[1]["change"] == "created"
