"""What a store cannot hold is refused at every door, and what is accepted comes back."""

import json
from decimal import Decimal
from functools import partial

TS = 1_700_000_000_000
DOORS = {
    "POST /api/v1/{token}/telemetry": b'{"odd":%b}',
    "POST /api/v1/{token}/attributes": b'{"odd":%b}',
    "POST /api/v1/{token}/rpc?timeout=1": b'{"method":"m","params":{"odd":%b}}',
    "POST /messages": b'[{"device":"d","type":"custom","body":{"odd":%b}}]',
    "POST /load": b'[{"name":"d","ts":5,"telemetry":{"odd":%b}}]',
    "POST /attributes": b'{"odd":%b}',
    "PATCH /devices/d/attributes/shared": b'{"odd":%b}',
    "POST /devices/d/commands": b'{"method":"m","params":{"odd":%b}}',
}
TEXT_DOORS = {
    "POST /messages": b'[{"device":"d","body":{},"metadata":{"odd":%b}}]',
    "POST /load": b'[{"name":"d","details":{"odd":%b}}]',
    "PUT /entities/asset/a": b'{"details":{"odd":%b}}',
}
TEXTS = {b'"a\\u0000"': "NUL", b'"\\ud800"': "lone surrogate", b'"\xb0C"': "not UTF-8"}
NUMBERS = {b"NaN": "NaN", b"-Infinity": "NaN", b"1e999": "out of range", b"9" * 5000: "digits"}


async def test_every_door_names_the_field_and_the_cause(tenant):
    token, wrong = (await tenant.put("/devices/d", {}))["token"], []
    for doors, values in ((DOORS, TEXTS | NUMBERS), (TEXT_DOORS, TEXTS)):
        for door, body in doors.items():
            method, path = door.format(token=token).split()
            client = tenant.using(None, "") if token in path else tenant
            for value, cause in values.items():
                reply = await client.request(method, path, body % value)
                if not (reply.status == 400 and "odd" in reply.text and cause in reply.text):
                    wrong.append((door, value[:20], reply.status, reply.text[-150:]))
    assert not wrong, "\n".join(map(str, wrong))
    assert (await tenant.drained())["normal"]["accepted"] == 0


async def test_a_time_in_another_unit_is_refused_at_every_door(tenant):
    device = await tenant.device("d")
    causes = {TS // 1000: "seconds", TS * 1000: "microseconds", TS * 10**6: "nanoseconds"}
    for ts, cause in (causes | {TS * 10: "future", 10**30: "future", -1: "milliseconds"}).items():
        for client, path, item in (
            (device, "/telemetry", {"values": {"t": 1}}),
            (tenant, "/messages", {"device": "d", "body": {"t": 1}}),
            (tenant, "/load", {"name": "d", "telemetry": {"t": 1}}),
        ):
            detail = await client.refused(400, "POST", path, [item | {"ts": ts}])
            assert detail.startswith("item 0: ts") and cause in detail


async def test_values_at_the_edge_are_stored_and_read_back(tenant):
    device = await tenant.device("d")
    values = ["1.7e308", "1e-999", "-0.0", "9" * 1000, '"NaN"', '"\\\\u0000"', '"\\ud83d\\ude00"']
    items = ",".join(f'{{"ts":{ts},"values":{{"v":{v}}}}}' for ts, v in enumerate(values * 2))
    await device.post("/telemetry", f"[{items}]")
    assert (await tenant.drained())["normal"]["done"] == 2 * len(values)
    exact = partial(json.loads, parse_float=Decimal)
    points = exact((await tenant.request("GET", "/devices/d/telemetry")).text)["series"]["v"]
    assert [point["value"] for point in points] == list(map(exact, values * 2))
    for agg in ("min", "max", "avg", "sum", "count"):
        assert (await tenant.series("d", agg=agg))["v"]
