"""Latest, range and aggregate reads, with 2 and 20 million stored messages.

One reading in twenty is the busy device's, which reports ten times a second. It has sent the key
`rare` once, most of an hour before its last reading.
"""

import asyncio
import json
import time
from decimal import Decimal

from bench import workload
from bench.deployment import deploy
from bench.draining import urgent_traffic
from bench.growth import HARDLY, Cost, at_two_sizes, bulk_insert, timed_get
from bench.latency import probing
from bench.report import percentile, require

STORED = 20_000_000
BUSY, BUSY_SHARE, BUSY_INTERVAL_MS = "busy", 20, 100
END_MS = workload.BACKLOG_START_MS
RARE_MS = END_MS - 3_000_001
HOUR_MS = 3_600_000
BODIES = 1000
LATENCY_S = 10

# Devices' rows are interleaved, as they arrive. The busy one's temperature counts up in tenths.
FILL = f"""
    INSERT INTO readings (ts, arrival, sequence, tenant, entity, body)
    SELECT ts, ts, n, $1, entity, body FROM (SELECT generate_series(0, $2 - 1) AS n) numbers,
    LATERAL (SELECT
        $3::bigint + n / {BUSY_SHARE} * {BUSY_INTERVAL_MS} AS ts,
        CASE WHEN n % {BUSY_SHARE} = 0 THEN '{BUSY}'
            ELSE 'device-' || lpad((n % 9973)::text, 5, '0') END AS entity,
        CASE WHEN n % {BUSY_SHARE} = 0
            THEN $4::jsonb || jsonb_build_object('temperature', n / {BUSY_SHARE} % {BODIES} * 0.1)
            ELSE $4 END AS body
    ) reading
"""


async def run(rig):
    return await at_two_sizes(rig, STORED, "stored", measure)


async def measure(rig, size):
    count = size // BUSY_SHARE
    start_ms = END_MS - count * BUSY_INTERVAL_MS
    async with deploy(rig) as deployment:
        tenant = await deployment.add_tenant("fleet")
        values = (tenant.id, size, start_ms, json.dumps(workload.COOL))
        await bulk_insert(deployment.database, "readings", FILL, *values)
        # Only what passes through the chain is known to `latest`.
        last = {"ts": END_MS, "body": workload.COOL}
        rare = {"ts": RARE_MS, "body": {"rare": 7}, "priority": workload.URGENT}  # warms that lane
        await tenant.post([rare | {"device": BUSY}])
        await tenant.post([last | {"device": name} for name in (BUSY, *workload.DEVICES)])
        await tenant.drained()
        await deployment.settle()
        costs = await latest_costs(tenant) | await range_costs(tenant, start_ms, count)
        costs |= await aggregate_costs(tenant, start_ms, count)
        costs["Peak memory"] = Cost(deployment.peak_memory_mb(), "MB", HARDLY)
        return costs | await urgent_costs(tenant, rig.size(LATENCY_S))


async def latest_costs(tenant):
    newest = {key: {"ts": END_MS, "value": value} for key, value in workload.COOL.items()}
    one, one_ms = await timed_get(tenant, f"/devices/{workload.DEVICES[1]}/latest")
    require(one == newest, f"a device's latest values are {one}")
    busy, busy_ms = await timed_get(tenant, f"/devices/{BUSY}/latest")
    require(busy == newest | {"rare": {"ts": RARE_MS, "value": 7}}, f"the busy one's are {busy}")
    fleet, fleet_ms = await timed_get(tenant, "/latest", prefix="device-", limit=1000)
    require([item["latest"] for item in fleet["items"]] == [newest] * 1000, "the fleet's differ")
    return {
        "Latest of a device": Cost(one_ms, "ms", HARDLY),
        "Latest with a rare key": Cost(busy_ms, "ms", HARDLY),
        "Latest of 1,000 devices": Cost(fleet_ms, "ms", HARDLY),
    }


async def range_costs(tenant, start_ms, count):
    costs = {}
    for limit in (1000, 50_000):
        points, took_ms = await busy_points(tenant, "temperature", limit=limit, end=END_MS)
        stored = range(min(limit, count))
        expected = [(start_ms + n * BUSY_INTERVAL_MS, n % BODIES / 10) for n in stored]
        require(points == expected, f"a range of {limit} differs from what is stored")
        costs[f"Range of {limit:,} points"] = Cost(took_ms, "ms", HARDLY)
    points, took_ms = await busy_points(tenant, "rare")
    require(points == [(RARE_MS, 7)], f"the rare key has {points}")
    return costs | {"Whole range of a rare key": Cost(took_ms, "ms")}


async def aggregate_costs(tenant, start_ms, count):
    def total(numbers):
        return float(Decimal(sum(n % BODIES for n in numbers)) / 10)

    whole, per_hour = {"agg": "sum", "start": start_ms, "end": END_MS}, HOUR_MS // BUSY_INTERVAL_MS
    cpu_before_s, started = tenant.deployment.cpu_s(), time.perf_counter()
    every = await (await tenant.request("GET", f"/devices/{BUSY}/telemetry", params=whole)).json()
    every_ms = (time.perf_counter() - started) * 1000
    cpu_ms = (tenant.deployment.cpu_s() - cpu_before_s) * 1000
    sums = {key: point["value"] for key, (point,) in every["series"].items()}
    expected = {"battery": 80 * count, "humidity": 40 * count, "temperature": total(range(count))}
    rare = {"rare": 7} if start_ms <= RARE_MS else {}
    require(sums == expected | rare, f"the sums are {sums}")
    hourly, hourly_ms = await busy_points(tenant, "temperature", **whole, interval=HOUR_MS)
    hours = [total(range(n, min(n + per_hour, count))) for n in range(0, count, per_hour)]
    require([value for _, value in hourly] == hours, f"the hourly sums are {hourly}")
    return {
        "Busy device: sum of every key": Cost(every_ms, "ms"),
        "The same, server CPU": Cost(cpu_ms, "ms"),
        "Busy device: hourly sums of one key": Cost(hourly_ms, "ms"),
    }


async def busy_points(tenant, key, **query):
    page, took_ms = await timed_get(tenant, f"/devices/{BUSY}/telemetry", keys=key, **query)
    return [(point["ts"], point["value"]) for point in page["series"][key]], took_ms


async def urgent_costs(tenant, seconds):
    """One client asks for aggregates and another for large pages, with no pause."""
    urgent, until_s = urgent_traffic(tenant), asyncio.get_running_loop().time() + seconds

    async def keep_reading(**query):
        while asyncio.get_running_loop().time() < until_s:
            await tenant.request("GET", f"/devices/{BUSY}/telemetry", params=query)

    async with probing(tenant.deployment.database_url) as probe, urgent.flowing():
        await asyncio.gather(keep_reading(agg="avg"), keep_reading(limit=50_000))
    await tenant.drained()
    waits = [sample.total_ms for sample in await urgent.samples(probe)]
    return {
        f"Urgent p{percent} beside heavy reads": Cost(percentile(waits, percent), "ms", HARDLY)
        for percent in (50, 99)
    }
