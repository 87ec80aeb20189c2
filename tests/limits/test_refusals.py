"""Input past each limit, sent to a server whose memory and processor time are capped."""

import asyncio
import json
import re
import resource
import zlib
from contextlib import AsyncExitStack
from functools import cache
from pathlib import Path

import aiohttp
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import VariableByteIntegers

from tests.mqtt.device import TELEMETRY, Device, publish_packet
from tests.support.harness import TenantClient, admin_of
from tests.support.process import ServerProcess
from tests.support.waiting import eventually

MIB = 1 << 20
SPARE_MEMORY_BYTES = 300 * MIB
PROCESSOR_S = 60
FILES = 200
GZIP = {"Content-Encoding": "gzip"}

if not hasattr(resource, "prlimit"):
    pytest.skip("capping another process needs Linux", allow_module_level=True)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ServerProcess(tmp_path_factory.mktemp("capped")) as server:
        used_kib = re.search(r"VmData:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1]
        for kind, most in {
            resource.RLIMIT_DATA: int(used_kib) * 1024 + SPARE_MEMORY_BYTES,
            resource.RLIMIT_CPU: PROCESSOR_S,
            resource.RLIMIT_NOFILE: FILES,
        }.items():
            resource.prlimit(server.pid, kind, (most, most))
        yield server
        assert server.is_ready() and "Traceback" not in server.log, server.log


@pytest.fixture
async def tenant(server):
    async with admin_of(server) as admin:
        await admin.put("/v1/tenants/acme", {"partitions": 1})
        tenant = TenantClient(admin, "acme", admin.token)
        await tenant.put("/devices/d", {"token": "token"})
        yield tenant


@cache
def bomb():
    """A gigabyte of spaces in a megabyte. After a full flush, a block can be repeated."""
    packer = zlib.compressobj(wbits=31)
    first, block = (packer.compress(b" " * MIB) + packer.flush(zlib.Z_FULL_FLUSH) for _ in "12")
    return first + block * 1000


def keyed(count, value=1):
    return {f"k{n}": value for n in range(count)}


def nested(depth):
    return "[" * depth + "]" * depth


def message(**fields):
    return [{"device": "d", "body": {"t": 1}} | fields]


def chain(count=1, **fields):
    return {"start": "k0", "nodes": keyed(count, {"type": "pass"} | fields)}


def laughs():
    return "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(25))


UPLOAD, SEND, PUSH = "POST /api/v1/token/telemetry", "POST /messages", "PUT /chains/main"
READ = "GET /devices/d/telemetry?"
PAST = {
    "body": (UPLOAD, lambda: " " * (4 * MIB + 1), 413, "4,194,304 bytes"),
    "items": (UPLOAD, lambda: f"[{'{},' * MIB}{{}}]", 413, "50,000 items"),
    "message": (UPLOAD, lambda: {"t": "x" * MIB}, 413, "983,040 bytes"),
    "relaxed": (UPLOAD, lambda: "{" + "a:1," * 500_000 + "}", 400, "16,384 bytes"),
    "keys": (UPLOAD, lambda: keyed(60_000), 400, "1,000 keys"),
    "nesting": (UPLOAD, lambda: f'{{"t":{nested(32)}}}', 400, "32 levels"),
    "endless nesting": (UPLOAD, lambda: nested(MIB), 400, "32 levels"),
    "key": (UPLOAD, lambda: {"k" * 256: 1}, 400, "255 characters"),
    "digits": (UPLOAD, lambda: f'{{"t":{"9" * 900_000}}}', 400, "1,000 digits"),
    "exponent": (UPLOAD, lambda: '{"t":1e-999999999}', 400, "out of range"),
    "device": (SEND, lambda: message(device="d" * MIB), 400, "255 characters"),
    "type": (SEND, lambda: message(type="t" * 256), 400, "255 characters"),
    "id": (SEND, lambda: message(id="i" * 256), 400, "255 characters"),
    "metadata": (SEND, lambda: message(metadata=keyed(1000, "v")), 413, "8,192 bytes"),
    "delay": (SEND, lambda: message(delay_s=1e300), 400, "ten years"),
    "ts": (SEND, lambda: message(ts=10**13), 400, "366 days"),
    "nesting in a batch": (SEND, lambda: f'[{{"body":{nested(MIB)}}}]', 400, "32 levels"),
    "device's RPC": ("POST /api/v1/token/rpc", lambda: " " * 65537, 413, "65,536 bytes"),
    "provisioning": ("POST /api/v1/provision", lambda: " " * 8193, 413, "8,192 bytes"),
    "command": ("POST /devices/d/commands", lambda: " " * 65537, 413, "65,536 bytes"),
    "wait": ("POST /devices/d/commands", lambda: {"method": "m", "wait_s": 101}, 400, "100"),
    "name in a path": (f"PUT /devices/{'d' * 256}", dict, 400, "255 characters"),
    "API body": ("PUT /devices/d", lambda: " " * 65537, 413, "65,536 bytes"),
    "details": ("PUT /entities/asset/a", lambda: {"details": {"k": "v" * 2000}}, 400, "2,000"),
    "secret": ("PUT /secrets/s", lambda: {"value": "v" * 16_385}, 400, "16,?384"),
    "partitions": ("PATCH ", lambda: {"partitions": 257}, 400, "256"),
    "settings' nesting": ("PATCH ", lambda: f'{{"high":{nested(30_000)}}}', 400, "32 levels"),
    "attributes": ("POST /attributes", lambda: keyed(1001), 413, "1,000 attributes"),
    "attribute's nesting": ("POST /attributes", lambda: f'{{"a":{nested(99)}}}', 400, "32 levels"),
    "devices": ("POST /devices", lambda: [{"name": "d"}] * 1001, 400, "1000"),
    "load": ("POST /load", lambda: [{}] * 500_000, 413, "5,000 items"),
    "chain file": (PUSH, lambda: "#" * (MIB + 1), 400, "1,048,576 bytes"),
    "aliases": (PUSH, laughs, 400, "50,000 keys and values"),
    "long aliases": (PUSH, lambda: f"- &a {'x' * 500_000}" + "\n- *a" * 40_000, 400, "4,194,304"),
    "chain's nesting": (PUSH, lambda: nested(500_000), 400, "32 deep"),
    "nodes": (PUSH, lambda: chain(2001), 400, "2,000 nodes"),
    "script": (PUSH, lambda: chain(type="filter", script=";" * 100_001), 400, "100,?000"),
    "expression": (PUSH, lambda: chain(type="math", result="r", expression="-" * 501), 400, "500"),
    "promotion": (PUSH, lambda: chain() | {"promote": [{}] * 101}, 400, "100 rules"),
    "chains": ("PUT /chains", lambda: {"chains": keyed(201, chain())}, 400, "200 chains"),
    "tiny chains": ("PUT /chains", lambda: {"chains": keyed(200_000, "")}, 400, "200 chains"),
    "all nodes": ("PUT /chains", lambda: {"chains": keyed(6, chain(2000))}, 400, "10,000 nodes"),
    "all text": ("PUT /chains", lambda: {"chains": keyed(9, "#" * MIB)}, 400, "8,388,608"),
    "push": ("PUT /chains", lambda: " " * (16 * MIB + 1), 413, "16,777,216 bytes"),
    "page": ("GET /devices?limit=1001", None, 400, "1000"),
    "points": (READ + "limit=50001", None, 400, "50000"),
    "range": (READ + f"end={10**30}", None, 400, "end"),
    "backward range": (READ + "start=2&end=1", None, 400, "after end"),
    "senders": ("GET /senders?limit=101", None, 400, "100"),
    "dry run": ("GET /recent-messages?limit=1001", None, 400, "1000"),
}


async def ask(tenant, route, body=None, headers=None):
    method, path = route.split(" ")
    client = tenant.using(None, "") if path.startswith("/api") else tenant
    if body is not None:
        text = body if isinstance(body, str | bytes) else json.dumps(body, separators=",:")
        body = text if isinstance(text, bytes) else text.encode()
    return await client.request(method, path, body, headers)


@pytest.mark.filterwarnings("ignore:Sending a large body")
@pytest.mark.parametrize("limit", PAST)
async def test_the_refusal_is_short_and_names_the_limit(tenant, limit):
    route, body, status, cause = PAST[limit]
    reply = await ask(tenant, route, body and body())
    assert reply.status == status, reply.text[:500]
    assert re.search(cause, reply.json["detail"]), reply.text[:500]
    assert len(reply.json["detail"]) < 2000


@pytest.mark.parametrize("route", [UPLOAD, SEND, "PUT /chains", "POST /api/v1/provision"])
async def test_a_body_is_measured_after_decompression(tenant, route):
    reply = await ask(tenant, route, bomb()[: 8000 if "provision" in route else MIB], GZIP)
    assert reply.status == 413 and "after decompression" in reply.json["detail"]


async def test_a_body_that_nobody_reads_is_not_decompressed(tenant):
    """Inflating these 100 GB would use up the server's processor time."""
    for _ in range(100):
        assert (await ask(tenant, "POST /api/v1/wrong/rpc/x/y", bomb()[:MIB], GZIP)).status == 404


async def test_the_widest_range_in_the_shortest_intervals_costs_only_its_data(tenant):
    await tenant.send({"device": "wide", "body": {"t": 1}, "ts": 5}, *message(device="wide"))
    await tenant.drained()
    assert len((await tenant.series("wide", agg="avg", interval=1, limit=50_000))["t"]) == 2


@pytest.mark.parametrize("headers", [{"A": "x" * 8200}, keyed(129, "v")], ids=["long", "many"])
async def test_headers_are_bounded(tenant, headers):
    assert (await ask(tenant, "GET /lanes", None, headers)).status == 400


async def test_an_mqtt_packet_is_skipped_and_not_held(server, tenant):
    address, size = ("127.0.0.1", server.settings["mqtt_port"]), 250 * MIB
    start = publish_packet(5, TELEMETRY, b"", 1, 7)[2:]
    head = b"\x32" + bytes(VariableByteIntegers.encode(len(start) + size)) + start
    stranger, device = await Device.open(address), await Device.open(address)
    stranger.writer.write(b"\x10\xff\xff\xff\x7f")
    await stranger.hung_up()
    assert await device.connect("token") == 0
    device.writer.write(head)
    for _ in range(size // MIB):
        device.writer.write(bytes(MIB))
        await device.writer.drain()
    assert b"1,048,576" in (await device.next(PacketTypes.PUBACK)).body
    assert (await device.publish({"t": 1})).reason == 0
    stranger.close()
    device.close()


async def test_connections_leave_files_for_the_store(server, tenant):
    async with AsyncExitStack() as opened:
        for _ in range(FILES):
            reader, writer = await asyncio.open_connection("127.0.0.1", server.settings["port"])
            opened.callback(writer.close)
        answer = await reader.read()
        assert answer.startswith(b"HTTP/1.1 503") and b"as many connections" in answer
        assert len(list(Path(f"/proc/{server.pid}/fd").iterdir())) < FILES * 0.9
        await tenant.send(*message())  # on a connection that was open before
        for url in (f"{server.url}/healthz", server.metrics_url):
            async with aiohttp.request("GET", url) as reply:
                assert reply.status == 200
    await eventually(lambda: asyncio.to_thread(server.is_ready))
