"""What an ingress does in the background: its events' queue, and the sweep."""

import asyncio
from unittest.mock import patch

from headway.ingress import courier, sweep
from headway.model.errors import Unavailable
from headway.model.lanes import CONNECT
from headway.model.signals import Connection
from headway.store import audit
from headway.store.tables.audit import audit_log
from headway.store.tables.devices import connections
from tests.devices.door import Ingress, register
from tests.support.world import simulated


@simulated
async def test_a_full_queue_gives_up_its_oldest_events_on_a_retry(world, monkeypatch):
    monkeypatch.setattr(courier, "EVENTS_MAX", 3)
    tenant, ingress = await world.tenant(), await Ingress.start(world)

    def post(devices):
        for device in devices:
            body = Connection(world.now(), "ingress-1", 1)
            ingress.sessions.courier.post(ingress.tenant, device, CONNECT, body, world.now())

    async def fail_once(*_):
        outage.stop()
        post("cd")
        raise Unavailable("the log is away")

    (outage := patch.object(ingress.context.transport, "append", fail_once)).start()
    post("ab")
    await asyncio.sleep(5)
    assert {row.entity for row in await tenant.rows(connections)} == set("bcd")


@simulated
async def test_a_node_whose_heartbeat_is_late_keeps_its_own_connections(world):
    tenant = await world.tenant()
    await register(tenant, ["d"])
    ingress = await Ingress.start(world)
    device = ingress.connect("d")
    ingress.heartbeat.cancel()
    await asyncio.sleep(60)
    assert device.dropped is None and len(await tenant.rows(connections)) == 1
    await Ingress.start(world, "ingress-2")
    await asyncio.sleep(30)
    assert not await tenant.rows(connections)


@simulated
async def test_the_audit_log_keeps_ninety_days(world, monkeypatch):
    monkeypatch.setattr(sweep, "_ROWS_PER_WRITE", 2)
    tenant = await world.tenant()
    for days in (95, 94, 93, 92, 91, 89, 0):
        change = audit.Change(world.now() - days * 86_400_000, "admin", "test", str(days), "")
        await world.store.write(audit.record, tenant.tenant.id, change)
    await Ingress.start(world)
    await asyncio.sleep(sweep.EVERY_S + 1)
    assert {row.target for row in await tenant.rows(audit_log)} == {"89", "0"}


async def test_old_audit_entries_are_deleted_on_both_stores(server, tenant):
    store = server.context.store
    assert await server.run(store.write(audit.prune, 1, 1)) == 0
    assert await server.run(store.write(audit.prune, 2**62, 1)) == 1
