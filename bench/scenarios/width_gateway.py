"""An MQTT gateway's batches: a reading from each of 1,000 and of 10,000 devices in one publish."""

import asyncio
import time

import msgspec

from bench import mqtt_fleet, workload
from bench.deployment import deploy
from bench.growth import Cost, at_two_sizes
from bench.report import require
from tests.mqtt.device import connect_packet, publish_packet

DEVICES = 10_000  # They nearly fill a packet.
BATCHES = 10
TOKEN = "gateway-token"
STORED = "SELECT count(*), count(DISTINCT (entity, ts)) FROM readings WHERE tenant = $1"


async def run(rig):
    return await at_two_sizes(rig, DEVICES, "devices", measure)


async def measure(rig, size):
    async with deploy(rig) as deployment, mqtt_fleet.ingress_beside(deployment) as ingress:
        tenant = await deployment.add_tenant("fleet")
        await tenant.request("PUT", "/devices/gateway", json={"token": TOKEN, "gateway": True})
        port = ingress.server.settings["mqtt_port"]
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        try:
            writer.write(connect_packet(4, TOKEN, keepalive=300))
            require(await reader.readexactly(4) == b"\x20\2\0\0", "the gateway was refused")

            async def publish(number):
                """Seconds until the PUBACK."""
                entry = [{"ts": workload.BACKLOG_START_MS + number, "values": workload.COOL}]
                batch = msgspec.json.encode({f"child-{n}": entry for n in range(size)})
                started = time.perf_counter()
                writer.write(publish_packet(4, "v1/gateway/telemetry", batch, 1, 1))
                require(await reader.readexactly(4) == b"\x40\2\0\1", "there was no PUBACK")
                return time.perf_counter() - started

            with ingress.profiled(f"gateway-first-{size}"):
                first_s = await publish(0)
            await tenant.drained()
            cpu_before_s = ingress.cpu_s()
            with ingress.profiled(f"gateway-{size}"):
                later_s = sum([await publish(number) for number in range(1, BATCHES + 1)])
            cpu_s = ingress.cpu_s() - cpu_before_s
            await tenant.drained()
        finally:
            writer.transport.abort()
        found = tuple(await deployment.database.fetchrow(STORED, tenant.id))
        require(found == (size * (BATCHES + 1),) * 2, f"rows and distinct readings: {found}")
        ingress.check_health()
        return {
            "First batch, which creates the devices": Cost(first_s * 1000, "ms"),
            "A later batch": Cost(later_s / BATCHES * 1000, "ms"),
            "A later batch, ingress CPU": Cost(cpu_s / BATCHES * 1000, "ms"),
            "Ingress's peak memory": Cost(ingress.peak_memory_mb(), "MB"),
        }
