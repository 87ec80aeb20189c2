"""Who is let in, and how connections end."""

import asyncio
import socket
import ssl

import pytest
import trustme
from msgspec.structs import replace
from paho.mqtt.packettypes import PacketTypes

from headway.ingress.mqtt import connection, endpoint
from headway.model.errors import Conflict, Invalid, Unavailable
from headway.server.parts import mqtt
from tests.mqtt.device import PINGREQ, connect_packet, token_of
from tests.support.harness import TenantClient, admin_of, running, setup_settings
from tests.support.waiting import eventually


@pytest.fixture
def settings(request):
    with setup_settings("embedded", request) as settings:
        yield settings


@pytest.mark.parametrize(
    ("user", "client_id", "codes"),
    [("wrong", "", (5, 0x86)), (None, "unknown", (2, 0x85)), (None, "", (5, 0x87))],
)
async def test_refusals_have_thingsboards_codes(dial, user, client_id, codes):
    for version, code in zip((4, 5), codes, strict=True):
        device = await dial(version)
        assert await device.connect(user, client_id=client_id) == code
        await device.hung_up()


@pytest.mark.parametrize(
    "first",
    [PINGREQ, b"GET / HTTP/1.1\r\n\r\n" * 9, b"\x10\xff\xff\xff\x7f", connect_packet(6, "t")],
)
async def test_what_is_no_connect_is_hung_up_on_at_once(dial, first):
    device = await dial()
    device.writer.write(first)
    await device.hung_up()


async def test_a_client_that_never_finishes_its_connect_is_closed(dial, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_WAIT_S", 0.05)
    device = await dial()
    device.writer.write(connect_packet(5, "token")[:-1])
    await device.hung_up()


async def test_silence_past_the_keepalive_ends_a_connection_and_pings_prevent_it(connect):
    lively, silent = await connect("a", keepalive=1), await connect("b", keepalive=1)

    async def only_one_is_left():
        await lively.ping()
        return silent.reading.done()

    await eventually(only_one_is_left, interval_s=0.1)
    assert await silent.hung_up() == 0x8D
    await lively.ping()


async def test_a_second_connection_takes_over_and_a_new_token_ends_it(connect, dial, tenant):
    older, newer = await connect(), await dial()
    assert await newer.connect(older.token) == 0
    assert await older.hung_up() == 0x8E
    await newer.publish({"n": 1})
    await tenant.post("/devices/d/token/rotate")
    assert await newer.hung_up() == 0x98


@pytest.mark.parametrize(("version", "refused"), [(4, 0x80), (5, 0x8F)])
async def test_it_is_no_broker(connect, version, refused):
    device = await connect(version=version)
    filters = ["#", "v1/devices/me/telemetry", "v1/devices/me/rpc/request/+"]
    assert await device.subscribe(*filters, qos=2) == [refused, refused, 1]


async def test_a_provisioning_client_can_do_nothing_else(dial):
    device = await dial()
    assert await device.connect("provision") == 0
    assert await device.subscribe("v1/devices/me/attributes", "/provision/response") == [0x8F, 1]
    device.send({"n": 1})
    assert await device.hung_up() == 0x87


async def test_a_token_captures_no_other_client_by_its_user_name(dial, tenant):
    await tenant.put("/devices/squatter", {"token": "provision"})
    newcomer = await dial()
    assert await newcomer.connect("provision") == 0
    assert await newcomer.subscribe("v1/devices/me/attributes", "/provision/response") == [0x8F, 1]

    await tenant.put("/devices/squatter", {"token": "meters"})
    await tenant.put("/devices/meter", {"basic": {"client_id": "m-7", "user_name": "meters"}})
    meter = await dial()
    assert await meter.connect("meters", client_id="m-7") == 0
    await meter.publish({"n": 1})
    await tenant.drained()
    assert [list(await tenant.latest(name)) for name in ("meter", "squatter")] == [["n"], []]


async def test_a_wrong_password_is_refused_though_the_user_name_is_a_token(dial, tenant):
    user = f"user-{tenant.name}"

    async def code(password, client_id=""):
        return await (await dial()).connect(user, password, client_id)

    await tenant.put("/devices/squatter", {"token": user})
    assert await code("a token needs none") == 0
    for name, client_id in (("one", "m-1"), ("any", "")):
        basic = {"client_id": client_id, "user_name": user, "password": name}
        await tenant.put(f"/devices/{name}", {"basic": basic})
    assert [await code(password, "m-1") for password in ("one", "any", None)] == [0, 0x86, 0x86]
    assert [await code(password, "m-2") for password in ("any", "one", None)] == [0, 0x86, 0]
    await tenant.put("/devices/one", {"basic": {"client_id": "m-1", "user_name": user}})
    await tenant.delete("/devices/any")
    assert [await code("needless", client_id) for client_id in ("m-1", "m-2")] == [0, 0]


async def test_a_change_of_the_gateway_flag_ends_the_connection(connect, dial, tenant):
    async def child_is_connected():
        return (await tenant.get("/devices/child/presence"))["connected"]

    async def child_is_gone():
        return not await child_is_connected()

    gateway, child = await connect(fields={"gateway": True}), {"device": "child"}
    await gateway.publish(child, "v1/gateway/connect")
    await eventually(child_is_connected)
    await tenant.put("/devices/d", {"gateway": False})
    assert await gateway.hung_up() == 0x98
    await eventually(child_is_gone)
    plain = await dial()
    assert await plain.connect(gateway.token) == 0
    assert (await plain.publish(child, "v1/gateway/connect")).reason == 0x87
    await tenant.put("/devices/d", {"gateway": True})
    assert await plain.hung_up() == 0x98


async def test_an_ack_follows_the_write_also_when_the_server_stops(settings, dial, monkeypatch):
    async with running(settings) as server, admin_of(server) as admin:
        tenant = await TenantClient.create(admin)
        failing, waiting = [await dial(to=server.addresses["mqtt"]) for _ in range(2)]
        await failing.connect(await token_of(tenant, "failing"))
        await waiting.connect(await token_of(tenant, "waiting"))
        append, asked, allowed = server.context.transport.append, asyncio.Event(), asyncio.Event()

        async def slow_append(name, lane, partitions, records):
            if not lane and records[0][0] == b"failing":
                raise Unavailable("the log is away")
            if not lane:
                asked.set()
                await allowed.wait()
            await append(name, lane, partitions, records)

        monkeypatch.setattr(server.context.transport, "append", slow_append)
        failing.send({"n": 1})
        assert await failing.hung_up() == 0x88
        assert failing.queues[PacketTypes.PUBACK].get_nowait() is None

        waiting.send({"n": 1})
        await asked.wait()
        await waiting.ping()
        assert not waiting.has(PacketTypes.PUBACK)
        asyncio.get_running_loop().call_later(0.2, allowed.set)
    assert await waiting.acknowledged(1) == [1]
    assert await waiting.hung_up() == 0x8B


async def test_tls_and_the_limit_on_connections(settings, dial, tmp_path, monkeypatch):
    monkeypatch.setattr(mqtt, "CONNECTIONS_MAX", 1)
    authority, pem, trust = trustme.CA(), tmp_path / "both.pem", ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trust)
    secure = replace(settings, tls_certificate=str(pem))
    async with running(secure) as server, admin_of(server) as admin:
        tenant = await TenantClient.create(admin)
        device = await dial(to=server.addresses["mqtts"], ssl=trust)
        assert await device.connect(await token_of(tenant, "d")) == 0
        await device.publish({"n": 1})
        assert (await tenant.drained())["normal"]["done"] == 1
        one_more = await dial(to=server.addresses["mqtt"])
        assert await one_more.connect(await token_of(tenant, "e")) == 0x89
        monkeypatch.setattr(endpoint, "SURPLUS_MAX", 0)
        await (await dial(to=server.addresses["mqtt"])).hung_up()


async def test_a_start_that_cannot_listen_says_why(settings):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for changes, error, cause in [
            ({"mqtt_port": taken.getsockname()[1]}, Conflict, "HEADWAY_MQTT_PORT"),
            ({"tls_certificate": "missing.pem"}, Invalid, "missing.pem"),
            ({"tls_key": "key.pem"}, Invalid, "HEADWAY_TLS_CERTIFICATE"),
        ]:
            with pytest.raises(error, match=cause):
                async with running(replace(settings, **changes)):
                    pass
