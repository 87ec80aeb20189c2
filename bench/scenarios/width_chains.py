"""Long chains, fanned-out chains and large pushes, each at one size and at ten times that size.

During a push, a client asks for `/healthz` without a pause. Its longest wait is the longest stall
of the server's event loop, which every tenant's urgent messages would feel.
"""

import asyncio
import time
from itertools import cycle, islice
from statistics import median

from bench import workload
from bench.chains import BODY, Trial, chain_text, in_a_row
from bench.deployment import deploy
from bench.report import Figure, require

NODE_CALLS = 1_000_000
PUSHES = 10
WARM = {"key": "temperature", "above": 0}
FILTER = {"type": "filter", "script": "return msg.temperature > 0"}
MIXED = (
    {"type": "condition", "when": WARM},
    {"type": "math", "expression": "temperature * 1.8 + 32", "result": "fahrenheit"},
    FILTER,
    {"type": "set_keys", "in": "metadata", "keys": {"unit": "F"}},
    {"type": "transform", "script": "msg.rounded = Math.round(msg.fahrenheit); return {msg}"},
)


def mixed(count):
    return in_a_row(list(islice(cycle(MIXED), count)))


def filters(count):
    scripts = (f"return msg.temperature > -{number}" for number in range(count))
    return in_a_row([FILTER | {"script": script} for script in scripts])


def fanned_out(count):
    check = {"type": "condition", "when": WARM, "next": "end"}
    branches = {f"branch{number}": check for number in range(count)}
    return {"fan": {"type": "pass", "next": list(branches)}} | branches


async def run(rig):
    figures = []
    async with deploy(rig) as deployment:
        trial = await Trial.start(deployment)
        await trial.cpu_us("warming up", mixed(10), rig.size(10_000))
        for name, shape in (
            ("Mixed nodes in a row", mixed),
            ("Filters in a row", filters),
            ("Branches", fanned_out),
        ):
            costs = {}
            for count in (10, 100):
                size, ends = rig.size(NODE_CALLS) // count, count if shape is fanned_out else 1
                costs[count] = await trial.cpu_us(f"{name} {count}", shape(count), size, ends=ends)
            figures += compared(f"{name}, CPU per message", costs, "µs")
        memory_mb = deployment.peak_memory_mb()
        pushes = {count: await push_often(rig, trial.tenant, count) for count in (50, 500)}
        for index, name in enumerate(("time until live", "server CPU", "longest stall")):
            figures += compared(f"Push, {name}", {n: of[index] for n, of in pushes.items()}, "ms")
        figures.append(Figure("Peak memory before the pushes", memory_mb, "MB"))
        figures.append(Figure("Peak memory after them", deployment.peak_memory_mb(), "MB"))
    return figures


def compared(name, by_size, unit):
    small, large = by_size.values()
    figures = [Figure(f"{name}, {size} nodes", value, unit) for size, value in by_size.items()]
    return [*figures, Figure(f"{name}, growth", large / small, "x", at_most=10)]


async def push_often(rig, tenant, count):
    """The medians of the time until live, of the CPU time and of the longest stall."""
    samples = [await push(tenant, count, number) for number in range(max(3, rig.size(PUSHES)))]
    return [median(column) * 1000 for column in zip(*samples, strict=True)]


async def push(tenant, count, number):
    """A push and the first message after it, which must go through the whole new chain."""
    deployment, mark = tenant.deployment, f"push-{count}-{number}"
    nodes = mixed(count - 2)
    for name, node in nodes.items():
        if "script" in node:  # No two are alike, so that no cache of scripts helps.
            node["script"] += f" // {mark} {name}"
    nodes["end"] = {"type": "set_keys", "keys": {"mark": mark}, "next": "save"}
    chain = chain_text(nodes | {"save": {"type": "save_telemetry"}})
    cpu_before_s = deployment.cpu_s()
    await push_and_send(tenant, chain)
    cpu_s = deployment.cpu_s() - cpu_before_s
    waits = []  # Asking costs CPU time, so it goes with a second push.
    watching = asyncio.create_task(keep_asking(deployment, waits))
    try:
        live_s = await push_and_send(tenant, chain.replace(" // ", " /// "))
    finally:
        watching.cancel()
    marked = "SELECT count(*) FROM readings WHERE body ->> 'mark' = $1"
    stored = await deployment.database.fetchval(marked, mark)
    require(stored == 2, f"{stored} of 2 messages went through the chains of {mark}")
    return live_s, cpu_s, max(waits)


async def push_and_send(tenant, chain):
    started = time.perf_counter()
    answer = await tenant.request("PUT", "/chains/main", data=chain)
    live_s = time.perf_counter() - started
    require(answer.status == 200, "some partition had not switched after 2 s")
    await tenant.post([{"device": workload.DEVICES[0], "body": BODY}])
    await tenant.drained()
    return live_s


async def keep_asking(deployment, waits):
    while True:
        started = time.perf_counter()
        await deployment.request("GET", "/healthz")
        waits.append(time.perf_counter() - started)
