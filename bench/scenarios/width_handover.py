"""The gap in urgent service while partitions change hands, with 10,000 and 100,000 devices.

Every device has state, and has reported lately, so the new owner finds a journal to read.
"""

import asyncio
import time
from contextlib import ExitStack

from bench import workload
from bench.deployment import PATIENCE_S, deploy
from bench.growth import Cost, at_two_sizes
from bench.report import require
from bench.scenarios.handover import LONGEST_GAP, PARTITIONS, SETTLED, URGENT, send_steadily
from tests.support.waiting import eventually

DEVICES = 100_000
ROUNDS = 3
PER_POST = 5000
SERVED = (
    "SELECT count(DISTINCT entity) FROM readings WHERE tenant = $1 AND entity = ANY($2) AND ts > $3"
)
URGENT_GAP = LONGEST_GAP.replace("WHERE tenant = $1", "WHERE tenant = $1 AND entity = ANY($3)")
URGENT_DEVICES = [message["device"] for message in URGENT]


async def run(rig):
    return await at_two_sizes(rig, DEVICES, "devices", measure)


async def measure(rig, size):
    async with deploy(rig, roles="ingress") as deployment:
        database = deployment.database

        async def report(body):
            for first in range(0, size, PER_POST):
                numbers = range(first, min(first + PER_POST, size))
                await tenant.post([{"device": f"unit-{n}", "body": body} for n in numbers])
            await tenant.drained()

        async def served_since(time_ms):
            return await database.fetchval(SERVED, tenant.id, URGENT_DEVICES, time_ms) == PARTITIONS

        async def gap_s(since_s, engines):
            await eventually(lambda: database.fetchval(SETTLED, tenant.id, engines), PATIENCE_S)
            settled_ms = int(time.time() * 1000)
            await eventually(lambda: served_since(settled_ms), PATIENCE_S, 0.05)
            await asyncio.sleep(2)  # State goes on loading beside the mail.
            require(not sending.done(), "the urgent messages have stopped")
            return await database.fetchval(URGENT_GAP, tenant.id, since_s, URGENT_DEVICES)

        with ExitStack() as running:
            first = running.enter_context(deployment.beside("engine"))
            tenant = await deployment.add_tenant("fleet", partitions=PARTITIONS)
            for _ in range(ROUNDS):
                await report(workload.COOL)
            await deployment.settle()
            sending = asyncio.create_task(send_steadily(tenant))
            try:
                await gap_s(time.time(), 1)
                started = time.time()
                second = await asyncio.to_thread(running.enter_context, deployment.beside("engine"))
                starting_s, joining_s = time.time() - started, await gap_s(started, 2)
                started = time.time()
                await asyncio.to_thread(first.server.terminate)
                leaving_s = await gap_s(started, 1)
            finally:
                sending.cancel()
            started = time.monotonic()
            await report(workload.COOL)
            round_s = time.monotonic() - started
            stored = await database.fetchval(
                "SELECT count(*) FROM readings WHERE entity LIKE 'unit-%'"
            )
            require(stored == size * (ROUNDS + 1), f"{stored} readings are stored")
            second.check_health()
            return {
                "A new engine is ready": Cost(starting_s, "s"),
                "Longest urgent gap as it joins": Cost(joining_s, "s"),
                "Longest urgent gap as the other leaves": Cost(leaving_s, "s"),
                "Then a reading from every device": Cost(round_s, "s"),
                "The new engine's peak memory": Cost(second.peak_memory_mb(), "MB"),
            }
