"""Running a job at two sizes, one ten times the other, to see how its costs grow."""

import time
from statistics import median
from typing import NamedTuple

from bench.report import Figure, note

# The most that a cost may grow, with room for noise.
WITH_THE_JOB = 12
HARDLY = 3
REPEAT_FOR_S = 0.5
REPEATS_MAX = 15


class Cost(NamedTuple):
    value: float
    unit: str
    growth_max: float = WITH_THE_JOB


async def at_two_sizes(rig, large, counted, measure):
    """`measure(rig, size)` gives costs by name; `counted` says what the size counts."""
    sizes, runs = (rig.size(large) // 10, rig.size(large)), []
    for size in sizes:
        note(f"{size:,} {counted}")
        runs.append(await measure(rig, size))
    figures = []
    for name, small in runs[0].items():
        for size, costs in zip(sizes, runs, strict=True):
            figures.append(Figure(f"{name}, {size:,} {counted}", costs[name].value, small.unit))
        growth = runs[1][name].value / small.value
        figures.append(Figure(f"{name}: growth", growth, "x", at_most=small.growth_max))
    return figures


async def timed_get(tenant, path, **query):
    """The answer, and the median of its time in milliseconds. A slow one is asked for once."""
    times_s = []
    while len(times_s) < REPEATS_MAX and sum(times_s) < REPEAT_FOR_S:
        started = time.perf_counter()
        response = await tenant.request("GET", path, params=query)
        times_s.append(time.perf_counter() - started)
    return await response.json(), median(times_s) * 1000


async def bulk_insert(database, table, statement, *values):
    """Fill a table faster than its indexes allow, and leave it as autovacuum would."""
    indexes = await database.fetch(
        "SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index "
        "WHERE indrelid = $1::text::regclass AND NOT indisprimary",
        table,
    )
    async with database.transaction():
        await database.execute("SET LOCAL maintenance_work_mem = '1GB'")
        for name, _ in indexes:
            await database.execute(f"DROP INDEX {name}")
        await database.execute(statement, *values)
        for _, definition in indexes:
            await database.execute(definition)
    await database.execute(f"VACUUM ANALYZE {table}")
