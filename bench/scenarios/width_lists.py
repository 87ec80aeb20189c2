"""Lists of alarms and dead letters, with 100,000 and a million of each.

Each filter asks for what only the oldest rows have: the worst case for a newest-first list.
"""

import time

from bench import workload
from bench.deployment import deploy
from bench.growth import HARDLY, WITH_THE_JOB, Cost, at_two_sizes, bulk_insert, timed_get
from bench.report import require

ROWS = 1_000_000
RARE = 50
PAGE = 1000
START_MS = workload.BACKLOG_START_MS
_ROWS = f"""
    FROM generate_series(0, $2 - 1) n, LATERAL (SELECT
        n < {RARE} AS rare, {START_MS}::bigint + n AS at, lpad(to_hex(n), 32, '0') AS id,
        CASE WHEN n < {RARE} THEN 'odd' ELSE 'device-' || n % 10000 END AS entity
    ) each
"""
FILL_ALARMS = f"""
    INSERT INTO alarm_records
        (tenant, id, entity, type, severity, active, late, backfill, start_ts, last_ts, details)
    SELECT $1, id, entity, CASE WHEN rare THEN 'Leak' ELSE 'Overheat' END,
        CASE WHEN rare THEN 'minor' ELSE 'critical' END, rare, rare, false, at, at, '{{}}' {_ROWS}
"""
FILL_LETTERS = f"""
    INSERT INTO dead_letters
        (tenant, id, time, lane, entity, reason, cause, revision, chain, node, arrived)
    SELECT $1, id, at, rare::int, entity, CASE WHEN rare THEN 'expired' ELSE 'failed' END,
        'TypeError: cannot read property of undefined', 1,
        CASE WHEN rare THEN 'side' ELSE 'main' END, CASE WHEN rare THEN 'cold' ELSE 'hot' END, $3
    {_ROWS}
"""
FILTERS = {
    "alarms": {
        "device": "odd",
        "type": "Leak",
        "severity": "minor",
        "active": "true",
        "late": "true",
        "end": START_MS + RARE,
    },
    "dead-letters": {
        "device": "odd",
        "reason": "expired",
        "chain": "side",
        "node": "cold",
        "lane": "high",
        "end": START_MS + RARE,
    },
}
# Of dead letters, whose floods would pay for each further index.
UNINDEXED = ("reason", "chain", "node", "lane")


async def run(rig):
    return await at_two_sizes(rig, ROWS, "rows", measure)


async def measure(rig, size):
    record = workload.backlog(1).values[0]
    async with deploy(rig) as deployment:
        tenant, costs = await deployment.add_tenant("fleet"), {}
        await bulk_insert(deployment.database, "alarm_records", FILL_ALARMS, tenant.id, size)
        await bulk_insert(
            deployment.database, "dead_letters", FILL_LETTERS, tenant.id, size, record
        )
        await deployment.settle()
        for route, filters in FILTERS.items():
            newest = range(size - PAGE, size)
            costs[f"{route}: a page of {PAGE:,}"] = await listing(tenant, route, newest, limit=PAGE)
            for name, value in filters.items():
                found = await listing(tenant, route, range(RARE), **{name: value})
                if name in UNINDEXED:
                    found = found._replace(growth_max=WITH_THE_JOB)
                costs[f"{route}: by {name}"] = found
        started = time.perf_counter()
        response = await tenant.request("DELETE", "/dead-letters", params={"reason": "failed"})
        costs["Purging the dead letters"] = Cost(time.perf_counter() - started, "s")
        require(await response.json() == {"purged": size - RARE}, await response.text())
        await listing(tenant, "dead-letters", range(RARE))
        return costs | {"Peak memory": Cost(deployment.peak_memory_mb(), "MB", HARDLY)}


async def listing(tenant, route, expected, **query):
    page, took_ms = await timed_get(tenant, f"/{route}", **query)
    listed = [int(item["id"], 16) for item in page["items"]]
    require(listed == [*reversed(expected)], f"{route} by {query} are {listed[:5]} and so on")
    return Cost(took_ms, "ms", HARDLY)
