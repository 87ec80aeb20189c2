import json
import random
from fractions import Fraction

import pytest

from headway.model.values import as_number
from tests.support.waiting import eventually

T0 = 1_700_000_000_000


def reading(offset_ms, priority=0, **values):
    return {"device": "d", "ts": T0 + offset_ms, "priority": priority, "body": values}


async def test_values_come_back_as_sent(tenant):
    body = '{"s":"0123","big":9007199254740993,"long":0.1234567890123456789012,"o":{"a":[null]}}'
    await (await tenant.device("d")).post("/telemetry", body)
    await tenant.drained()
    sent = json.loads(body, parse_float=str)
    latest, ranged = [
        json.loads((await tenant.request("GET", f"/devices/d/{route}")).text, parse_float=str)
        for route in ("latest", "telemetry")
    ]
    assert {key: point["value"] for key, point in latest.items()} == sent
    assert {key: point["value"] for key, (point,) in ranged["series"].items()} == sent


async def test_a_range_includes_its_start_but_not_its_end(tenant):
    await tenant.send(*(reading(n, **{"a": n, "b,c": -n}) for n in range(5)))
    await tenant.drained()
    found = await tenant.series("d", keys="a,missing", start=T0 + 1, end=T0 + 3)
    assert found == {"a": [(T0 + 1, 1), (T0 + 2, 2)]}
    assert list(await tenant.latest("d", key="b,c")) == ["b,c"]
    assert (await tenant.get("/devices/d/telemetry", limit=5))["next"] is None


async def test_aggregates_are_exact_and_read_numeric_strings(tenant):
    values = [0.1, "0.2", "off", True, [1]]
    await tenant.send(*(reading(n, x=x, big=2**53 + 1, word="w") for n, x in enumerate(values)))
    await tenant.drained()

    async def total(agg):
        return {key: value for key, [(_, value)] in (await tenant.series("d", agg=agg)).items()}

    assert await total("sum") == {"x": 0.3, "big": 5 * (2**53 + 1)}
    assert await total("avg") == {"x": 0.15, "big": 2**53 + 1}
    assert await total("count") == {"x": 5, "big": 5, "word": 5}


async def test_aggregates_keep_long_numbers_and_take_any_key(tenant):
    long, key = 10**99 + 1, 'a "b".c,\\d{é}'
    await tenant.send(reading(0, **{key: long}), reading(1, **{key: f" +{long + 2} "}))
    await tenant.drained()
    for agg, value in (("sum", 2 * long + 2), ("avg", long + 1), ("max", long + 2)):
        assert await tenant.series("d", key=key, agg=agg) == {key: [(0, value)]}


async def test_aggregates_over_too_many_readings_are_paged_or_refused(tenant, monkeypatch):
    monkeypatch.setattr("headway.store.aggregates.READINGS_MAX", 20)
    monkeypatch.setattr("headway.store.aggregates.SLICE_VALUES", 7)
    await tenant.send(*(reading(n, t=1) for n in range(100)), reading(50, rare=2))
    await tenant.drained()
    for order, step in (("asc", 1), ("desc", -1)):
        query = {"agg": "sum", "start": T0, "order": order}
        assert "shorter interval" in await tenant.refused(
            400, "GET", "/devices/d/telemetry", **query, interval=25
        )
        assert len(await tenant.pages("/devices/d/telemetry", **query, interval=10)) > 2
        assert await tenant.series("d", **query, interval=10) == {
            "t": [(T0 + n, 10) for n in range(0, 100, 10)][::step],
            "rare": [(T0 + 50, 2)],
        }


async def test_a_rare_key_is_found_among_many_readings(tenant, monkeypatch):
    monkeypatch.setattr("headway.store.telemetry.STRIDE_MAX", 20)
    rare = [(T0 + n, n) for n in (0, 16, 17, 38, 130)]
    await tenant.send(
        *(reading(n, rare=n) for _, n in rare), *(reading(n, t=n) for n in range(200))
    )
    await tenant.drained()
    assert await tenant.series("d", keys="rare") == {"rare": rare}
    assert await tenant.series("d", keys="rare", order="desc") == {"rare": rare[::-1]}
    assert (await tenant.latest("d"))["rare"] == {"ts": T0 + 130, "value": 130}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"interval": 10}, "needs agg"),
        ({"agg": "median"}, "agg"),
        ({"start": 5, "end": 4}, "after end"),
        ({"limit": 50_001}, "limit"),
        ({"start": "yesterday"}, "start"),
    ],
)
async def test_a_bad_query_names_its_fault(embedded_tenant, query, cause):
    assert cause in await embedded_tenant.refused(400, "GET", "/devices/d/telemetry", **query)


def aggregate(agg, values):
    numbers = [Fraction(str(value)) for value in values if as_number(value) is not None]
    if agg == "count":
        return len(values)
    if numbers:
        return float(
            sum(numbers) / len(numbers)
            if agg == "avg"
            else {"min": min, "max": max, "sum": sum}[agg](numbers)
        )
    return None


@pytest.mark.parametrize("seed", range(2))
async def test_reads_agree_with_a_plain_model(tenant, seed, monkeypatch):
    monkeypatch.setattr("headway.store.telemetry.PAGE_CHARACTERS", 700)
    monkeypatch.setattr("headway.store.aggregates.SLICE_VALUES", 25)
    chance = random.Random(seed)
    times = [chance.randrange(4 * 3600_000) for _ in range(60)]
    model, messages = {key: {} for key in "abc"}, []
    for _ in range(300):
        offset = chance.choice(times[: chance.choice([2, 60])])
        choices = [chance.randrange(-99, 99), chance.randrange(999) / 10, "7.5", "text"]
        values = {key: chance.choice(choices) for key in chance.sample("abc", chance.randint(1, 2))}
        messages.append(reading(offset, **values))
        for key, value in values.items():
            model[key][T0 + offset] = value
    await tenant.send(*messages)
    await tenant.drained()

    points = {key: sorted(values.items()) for key, values in model.items()}
    assert await tenant.latest("d") == {
        key: {"ts": series[-1][0], "value": series[-1][1]} for key, series in points.items()
    }
    assert await tenant.series("d", limit=7) == points
    assert await tenant.series("d", limit=7, keys="b", order="desc") == {"b": points["b"][::-1]}
    start, interval = T0 + chance.randrange(600_000), chance.randrange(300_000, 900_000)
    buckets = {}
    for ts, value in points["a"]:
        if ts >= start:
            buckets.setdefault(ts - (ts - start) % interval, []).append(value)
    for agg in ("min", "max", "avg", "sum", "count"):
        expected = [(ts, aggregate(agg, values)) for ts, values in buckets.items()]
        expected = [(ts, value) for ts, value in expected if value is not None]
        query = {"keys": "a", "agg": agg, "start": start, "interval": interval, "limit": 4}
        assert await tenant.series("d", **query) == {"a": expected}
        assert await tenant.series("d", **query, order="desc") == {"a": expected[::-1]}


async def test_a_clock_that_runs_ahead_does_not_hold_the_latest_value(server, tenant):
    now_ms = server.context.clock.now_ms
    await tenant.send({"device": "d", "ts": now_ms() + 86_400_000, "body": {"t": 1, "old": 1}})
    sent = now_ms()
    await eventually(lambda: now_ms() > sent)
    await tenant.send({"device": "d", "body": {"t": 2}})
    await tenant.drained()
    latest = await tenant.latest("d")
    assert (latest["t"]["value"], latest["old"]["value"]) == (2, 1)


async def test_a_huge_answer_is_cut_into_pages(tenant, monkeypatch):
    monkeypatch.setattr("headway.api.routes.telemetry.ANSWER_BYTES_MAX", 100)
    await tenant.send(*(reading(n, t=n) for n in range(40)))
    await tenant.drained()
    assert len(await tenant.pages("/devices/d/telemetry")) > 1
    assert await tenant.series("d") == {"t": [(T0 + n, n) for n in range(40)]}
