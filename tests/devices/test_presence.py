"""Offline verdicts are neither late nor false."""

import asyncio
import random
from contextlib import suppress

import pytest

from headway.engine.presence.sightings import LOG, UNHEARD, Sighting, Sightings
from headway.ingress.links import Drop
from headway.model.errors import Throttled
from headway.model.lanes import ATTRIBUTES_DELETED, ATTRIBUTES_UPDATED, Lane
from headway.model.signals import built_in
from headway.store import presence
from headway.store.devices import change_device
from headway.store.tables.devices import connections, sightings
from tests.devices.door import Ingress, register
from tests.support.world import simulated, until

CHAIN = """
name: main
start: route
nodes:
  route:
    type: type_switch
    next: {inactivity: raise, activity: clear, connect: saw, disconnect: saw}
  raise: {type: create_alarm, alarm: Offline}
  clear: {type: clear_alarm, alarm: Offline}
  saw: {type: work}
"""
FLEET = [f"d{number}" for number in range(12)]
SILENT, LIVING = FLEET[:3], FLEET[3:]


async def watched(world, **profile):
    tenant = await world.tenant(CHAIN, partitions=2)
    await register(tenant, FLEET, offline_timeout_s=5, **profile)
    return tenant, await Ingress.start(world)


async def publish(send, devices, seconds, every_s=2):
    for _ in range(seconds // every_s):
        await asyncio.gather(*(send(device, {"t": 1}) for device in devices))
        await asyncio.sleep(every_s)


async def alarmed(tenant):
    return sorted(alarm.entity for alarm in await tenant.alarms())


@pytest.mark.parametrize("trouble", ["backlog", "crash"])
@simulated
async def test_only_silent_devices_go_offline_and_on_time(world, trouble):
    tenant, ingress = await watched(world)
    await publish(ingress.upload, FLEET, 4)
    if trouble == "backlog":
        await tenant.pause(Lane.NORMAL)
    await publish(ingress.upload, FLEET, 2)
    deadline = world.now() - 2000 + 5000
    if trouble == "crash":
        await world.crash()
    await publish(ingress.upload, LIVING, 14)
    assert await alarmed(tenant) == SILENT
    assert all(0 <= alarm.start_ts - deadline <= 1500 for alarm in await tenant.alarms())
    assert len(await tenant.rows(sightings)) <= 8


@simulated
async def test_engines_that_were_away_raise_no_false_alarm(world):
    tenant, ingress = await watched(world)
    await publish(ingress.upload, FLEET, 4)
    await world.kill_engines()
    await publish(ingress.upload, LIVING, 16)
    await world.start_engine()
    await publish(ingress.upload, LIVING, 2)
    assert await alarmed(tenant) == SILENT


@simulated
async def test_time_when_no_node_could_be_reached_is_not_silence(world):
    tenant, ingress = await watched(world)
    await publish(ingress.upload, FLEET, 4)
    await ingress.kill()
    await asyncio.sleep(20)
    ingress = await Ingress.start(world, "ingress-2")
    await asyncio.sleep(4)
    assert await alarmed(tenant) == []
    await publish(ingress.upload, LIVING, 8)
    assert await alarmed(tenant) == SILENT


@simulated
async def test_what_a_dead_ingress_never_reported_is_awaited_in_the_backlog(world):
    tenant, ingress = await watched(world)
    other = await Ingress.start(world, "ingress-2")
    await tenant.pause(Lane.NORMAL)
    await publish(other.upload, FLEET, 4, every_s=4)
    await asyncio.gather(*(ingress.upload(device, {"t": 1}) for device in LIVING))
    await ingress.kill()
    await asyncio.sleep(4.8)
    await publish(other.upload, LIVING, 8)
    assert await alarmed(tenant) == []
    await tenant.resume(Lane.NORMAL)
    await publish(other.upload, LIVING, 4)
    assert await alarmed(tenant) == SILENT


@simulated
async def test_an_outside_producers_devices_wait_for_the_normal_lane(world):
    tenant, _ = await watched(world)
    await publish(tenant.send, FLEET, 4)
    await tenant.pause(Lane.NORMAL)
    await publish(tenant.send, LIVING, 10)
    await world.crash()
    await publish(tenant.send, LIVING, 4)
    assert await alarmed(tenant) == []
    await tenant.resume(Lane.NORMAL)
    await publish(tenant.send, LIVING, 4)
    assert await alarmed(tenant) == SILENT


@pytest.mark.parametrize("timeout_s", [5, 30])
@simulated
async def test_a_backlog_that_came_after_a_nodes_death_delays_no_verdict(world, timeout_s):
    """The short timeout's devices were last heard after the death, and the long one's before."""
    tenant = await world.tenant(CHAIN)
    await register(tenant, FLEET, offline_timeout_s=timeout_s)
    ingress, other = await Ingress.start(world), await Ingress.start(world, "ingress-2")
    await publish(ingress.upload, FLEET, 2)
    await other.kill()
    await publish(ingress.upload, FLEET if timeout_s == 5 else LIVING, 8)
    await tenant.pause(Lane.NORMAL)
    await publish(ingress.upload, LIVING, 2)
    if timeout_s == 5:
        await world.crash()
    await publish(ingress.upload, LIVING, timeout_s)
    assert await alarmed(tenant) == SILENT


@pytest.mark.parametrize("declared", [False, True])
@simulated
async def test_a_device_that_is_also_fed_from_outside_waits_for_the_normal_lane(world, declared):
    tenant, ingress = await watched(world, outside_producer=declared)
    await publish(ingress.upload, FLEET, 4)
    if not declared:
        await publish(tenant.send, LIVING, 2)
    await tenant.pause(Lane.NORMAL)
    await publish(ingress.upload, FLEET, 2)
    await world.crash()
    await publish(tenant.send, LIVING, 10)
    assert await alarmed(tenant) == ([] if declared else SILENT)
    await tenant.resume(Lane.NORMAL)
    await publish(tenant.send, LIVING, 4)
    assert await alarmed(tenant) == SILENT


@simulated
async def test_a_message_that_a_limit_refuses_is_life(world):
    tenant, ingress = await watched(world)
    await tenant.configure(normal={"device_rate_per_s": 0.01})

    async def try_upload(device, values):
        with suppress(Throttled):
            await ingress.upload(device, values)

    await publish(try_upload, LIVING, 12)
    assert await alarmed(tenant) == SILENT


@simulated
async def test_pings_are_life_and_a_disconnect_is_not(world):
    tenant, ingress = await watched(world)
    device = ingress.connect("d0")
    for _ in range(3):
        await asyncio.sleep(4)
        ingress.sessions.heard(device.link)
    assert await alarmed(tenant) == sorted(FLEET[1:])
    await asyncio.sleep(6)
    ingress.sessions.close(device.link)
    await asyncio.sleep(7)
    assert [alarm.active for alarm in await tenant.alarms() if alarm.entity == "d0"] == [True]
    await ingress.upload("d0", {"t": 1})
    await asyncio.sleep(1)
    assert [alarm.entity for alarm in await tenant.alarms() if not alarm.active] == ["d0"]


@simulated
async def test_a_device_has_one_connection_which_ends_with_its_node(world):
    tenant = await world.tenant(CHAIN)
    await register(tenant, ["d"])
    one, two = await Ingress.start(world), await Ingress.start(world, "ingress-2")
    first = one.connect("d")
    await asyncio.sleep(1)
    second = two.connect("d")
    await asyncio.sleep(30)
    assert (first.dropped, second.dropped) == (Drop.TAKEN_OVER, None)
    assert [message.type for message in tenant.ran()] == ["connect", "connect"]
    assert (await tenant.lanes())[Lane.HIGH].done == 3  # With no timeout, nothing is reported.
    await two.kill()
    await until(lambda: tenant.ran()[-1].type == "disconnect", step_s=1)
    await tenant.drained()
    assert await tenant.rows(connections) == []


@pytest.mark.parametrize("engine_away", [False, True])
@simulated
async def test_a_takeover_whose_notice_is_lost_still_ends_the_older(world, engine_away):
    tenant = await world.tenant(CHAIN)
    await register(tenant, ["d"])
    one, two = await Ingress.start(world), await Ingress.start(world, "ingress-2")
    two.context.transport.announce = lambda _: asyncio.sleep(0)
    first = one.connect("d")
    await asyncio.sleep(1)
    if engine_away:
        await world.kill_engines()
    second = two.connect("d")
    if engine_away:
        await asyncio.sleep(60)
        await world.start_engine()
    await asyncio.sleep(15)
    assert (first.dropped, second.dropped) == (Drop.TAKEN_OVER, None)
    assert [message.type for message in tenant.ran()] == ["connect", "connect"]
    assert [row.node for row in await tenant.rows(connections)] == ["ingress-2"]


async def set_timeout(tenant, device, value):
    body = {"scope": "server", "values": {"inactivityTimeout": value}}
    await tenant.append([built_in(device, ATTRIBUTES_UPDATED, body, tenant.world.now())])


@simulated
async def test_a_devices_own_timeout_outranks_its_profiles(world):
    tenant, ingress = await watched(world)
    own = {"d0": 2000, "d1": "9000", "d2": 1, "d3": 0, "d4": -1, "d5": "soon", "d6": 9000}
    for device, value in own.items():
        await set_timeout(tenant, device, value)
    removal = {"scope": "server", "keys": ["inactivityTimeout"]}
    await tenant.append([built_in("d6", ATTRIBUTES_DELETED, removal, world.now())])
    await asyncio.sleep(0.5)
    heard = world.now()
    await publish(ingress.upload, FLEET, 12, every_s=12)
    silence_s = {a.entity: (a.start_ts - heard) // 1000 for a in await tenant.alarms() if a.active}
    assert silence_s == dict.fromkeys(FLEET, 5) | {"d0": 2, "d1": 9, "d2": 1}


@simulated
async def test_an_own_timeout_needs_no_profile_and_outlasts_a_crash(world, monkeypatch):
    tenant = await world.tenant(CHAIN)
    await register(tenant, ["lively", "silent", "unwatched"])
    ingress = await Ingress.start(world)
    with monkeypatch.context() as patch:
        patch.setattr(presence, "has_unpublished_timeouts", lambda *_: False)
        for device in ("lively", "silent"):
            await set_timeout(tenant, device, 5000)
        await tenant.drained()
    await world.crash()
    await tenant.pause(Lane.NORMAL)
    await publish(ingress.upload, ["lively", "silent"], 4)
    await publish(ingress.upload, ["lively"], 10)
    assert await alarmed(tenant) == ["silent"]


def test_sightings_add_up_alike_in_any_order():
    rng = random.Random(5)
    for _ in range(200):
        rows = [(rng.choice([LOG, "node"]), rng.randrange(4)) for _ in range(4)]
        latest = max(time for _, time in rows)
        known = Sightings()
        for number, (via, time) in enumerate(rng.sample([*rows, (UNHEARD, 0)], 5)):
            known.add(Sighting(number, via, {"d": time}))
        if latest:
            via = "node" if ("node", latest) in rows else LOG
            assert (known.times["d"], known.via("d")) == (latest, via)
        assert sum(len(sighting.heard) for sighting in known.all.values()) == 1


@simulated
async def test_a_deleted_device_is_not_missed(world):
    tenant, ingress = await watched(world)
    await publish(ingress.upload, FLEET[1:], 2)
    for name in FLEET[:2]:
        await world.store.write(change_device, tenant.tenant.id, name, world.now(), deleted=True)
    await publish(ingress.upload, LIVING, 8)
    assert await alarmed(tenant) == SILENT[2:]
