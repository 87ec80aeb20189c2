"""Sustained messages a second from MQTT to the database, with everything on this machine.

One node takes QoS 1 readings from 10,000 connections and runs the job's chain. The devices send in
rounds, and stay at most two rounds ahead of the commits, so that no backlog flatters the rate.
"""

import asyncio
import time

from bench import mqtt_fleet
from bench.deployment import deploy
from bench.report import Figure, require
from headway.model.lanes import Lane

DEVICES = 10_000
READINGS_PER_ROUND = 2
SECONDS = 40


async def run(rig):
    async with deploy(rig) as deployment:
        tenant = await deployment.add_tenant("fleet")
        tokens = await mqtt_fleet.register(tenant, rig.size(DEVICES))
        devices = await mqtt_fleet.connect_all(deployment, tokens)
        per_round = READINGS_PER_ROUND * len(devices)

        async def send_round():
            await asyncio.gather(*(device.send(READINGS_PER_ROUND, 1) for device in devices))

        await send_round()  # Warms up.
        await tenant.drained()
        await deployment.settle()
        rounds, started_s, cpu_before_s = 0, time.monotonic(), deployment.cpu_s()
        with deployment.profiled("mqtt-stored"):
            while time.monotonic() - started_s < rig.size(SECONDS):
                await tenant.reached(Lane.NORMAL, rounds * per_round)
                await send_round()
                rounds += 1
            await tenant.reached(Lane.NORMAL, (rounds + 1) * per_round)
        seconds, cpu_s = time.monotonic() - started_s, deployment.cpu_s() - cpu_before_s
        mqtt_fleet.cut_off(devices)
        await _check_rows(tenant, len(devices), (rounds + 1) * READINGS_PER_ROUND)
    count = rounds * per_round
    return [
        Figure("MQTT to stored", count / seconds, "messages/s"),
        Figure("The node's CPU time a message", cpu_s / count * 1e6, "µs"),
    ]


async def _check_rows(tenant, devices, each):
    counts = await tenant.deployment.database.fetch(
        "SELECT count(*), count(*) FILTER (WHERE body = $2::jsonb) FROM readings "
        "WHERE tenant = $1 GROUP BY entity",
        tenant.id,
        mqtt_fleet.READING.decode(),
    )
    right = sum(tuple(row) == (each, each) for row in counts)
    require(right == len(counts) == devices, f"{right} of {devices} devices have {each} right rows")
