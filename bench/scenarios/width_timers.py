"""100,000 and a million pending timers: setting them, starting with them, and firing them.

They are delayed readings that are due at once. No timer fires while a cancel may be on its way, so
a paused high lane with mail keeps them pending.
"""

import asyncio
import time
from dataclasses import replace

from bench import stored, workload
from bench.deployment import deploy, until_none
from bench.growth import HARDLY, Cost, at_two_sizes
from bench.latency import now_ms
from bench.report import require
from headway.model.envelope import Envelopes
from headway.model.lanes import Lane

TIMERS = 1_000_000
IN_EVERY_PARTITION = [{"device": name, "body": workload.COOL} for name in workload.DEVICES[:50]]


async def run(rig):
    return await at_two_sizes(rig, TIMERS, "timers", measure)


async def measure(rig, size):
    backlog = workload.backlog(size)
    async with deploy(rig) as deployment:
        tenant = await deployment.add_tenant("fleet")
        await tenant.add_devices()
        for lane in Lane:
            await tenant.request("POST", f"/lanes/{lane.label}/pause")
        await tenant.post([each | {"priority": workload.URGENT} for each in IN_EVERY_PARTITION])
        end = await tenant.finished(Lane.NORMAL) + size
        workload.produce(rig.kafka, tenant.topic(Lane.NORMAL), delayed(backlog))

        async def pending():
            return (await tenant.lanes())["normal"]["delayed"]

        started = time.monotonic()
        with deployment.profiled(f"timers-set-{size}"):
            await tenant.resume(Lane.NORMAL)
            await tenant.reached(Lane.NORMAL, end)
        setting_s, setting_mb = time.monotonic() - started, deployment.peak_memory_mb()

        await asyncio.to_thread(deployment.server.terminate)
        started = time.monotonic()
        await asyncio.to_thread(deployment.server.start)
        await tenant.post(IN_EVERY_PARTITION)
        await tenant.reached(Lane.NORMAL, end + len(IN_EVERY_PARTITION))
        starting_s = time.monotonic() - started
        require(await pending() == size, "not every timer is pending")

        cpu_before_s, started_ms = deployment.cpu_s(), now_ms()
        with deployment.profiled(f"timers-fire-{size}"):
            await tenant.resume(Lane.HIGH)
            await until_none(pending, "timers")
        cpu_s = deployment.cpu_s() - cpu_before_s
        await tenant.drained()
        fired = await stored.check_backlog(tenant, backlog, started_ms)
        return {
            "Setting them": Cost(setting_s, "s"),
            "From a new process to service": Cost(starting_s, "s", HARDLY),
            "Firing them": Cost(fired.seconds, "s"),
            "Firing them, server CPU": Cost(cpu_s, "s"),
            "Peak memory": Cost(max(setting_mb, deployment.peak_memory_mb()), "MB", HARDLY),
        }


def delayed(backlog):
    """An envelope ends with its extra fields, or with one byte that says there are none."""
    envelopes, first = Envelopes(secret=b""), backlog.values[0]
    message = envelopes.decode(backlog.keys[0], first).with_extra(due=int(now_ms()))
    extra = envelopes.encode(message)[len(first) - 1 :]
    return replace(backlog, values=[value[:-1] + extra for value in backlog.values])
