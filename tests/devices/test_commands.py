"""Commands keep their order, and their states are true."""

import asyncio
import random

from headway.ingress import sweep
from headway.model.lanes import ATTRIBUTES_UPDATED, Lane
from headway.model.signals import built_in
from headway.store.tables.devices import command_states, commands
from headway.store.tables.effects import timers
from tests.devices.door import Device, Ingress, command, register, states
from tests.support.world import simulated, until


async def started(world, chain=None, profile=None, **settings):
    tenant = await world.tenant(chain, **settings)
    await register(tenant, ["d"], **profile or {})
    return tenant, await Ingress.start(world)


@simulated
async def test_commands_wait_for_an_offline_device_across_a_restart(world):
    tenant, ingress = await started(world)
    await command(tenant, "d", "brief", ttl_s=5)
    await command(tenant, "d", "patient", ttl_s=300)
    await asyncio.sleep(1)
    assert await states(tenant) == {"brief": "queued", "patient": "queued"}
    await world.crash()
    await asyncio.sleep(30)
    for _ in range(2):  # The first connection ends before the device acknowledges.
        device = ingress.connect("d")
        (sent,) = await until(lambda: device.commands)  # noqa: B023
        ingress.sessions.command_sent(device.link, sent.id)
        await asyncio.sleep(1)
        assert await states(tenant) == {"brief": "expired", "patient": "sent"}
    ingress.sessions.command_delivered(device.link, sent.id)
    await asyncio.sleep(1)
    assert (await states(tenant))["patient"] == "delivered"
    device = ingress.connect("d")
    await asyncio.sleep(10)
    assert (device.commands, await tenant.rows(timers)) == ([], [])


@simulated
async def test_replies_may_beat_their_acks_and_notices_may_be_lost(world):
    tenant, ingress = await started(world)
    rng, device, transport = (
        random.Random(22),
        ingress.connect("d"),
        world.engines[0].context.transport,
    )
    announce = transport.announce

    async def lossy(notice):
        if rng.random() < 0.5:
            await announce(notice)

    transport.announce = lossy
    for number in range(100):
        await command(tenant, "d", f"c{number}", two_way=True, params=number)
        await command(tenant, "d", f"c{rng.randrange(number + 1)}", params="a retry")
        await asyncio.sleep(rng.choice([0, 0, 0.05]))
    await until(lambda: len(device.commands) >= 100, step_s=0.5)
    assert [bytes(each.params) for each in device.commands] == [b"%d" % n for n in range(100)]
    for each in device.commands:
        ingress.sessions.command_sent(device.link, each.id)
        for answer in (bytes(each.params), b"again")[: rng.randint(1, 2)]:
            await ingress.sessions.command_answered(ingress.tenant, "d", each.id, answer)
        ingress.sessions.command_delivered(device.link, each.id)
    await asyncio.sleep(70)
    rows = await tenant.rows(command_states, command_states.c.number)
    assert [(row.state, row.response) for row in rows] == [("answered", str(n)) for n in range(100)]


@simulated
async def test_a_command_whose_poll_broke_off_is_still_the_next(world):
    tenant, ingress = await started(world)
    for id in ("first", "second"):
        await command(tenant, "d", id)

    async def poll():
        device, sessions = Device(), ingress.sessions
        link = sessions.open_poll(ingress.tenant, ingress.tenant.devices["d"], device)
        sessions.subscribe(link, commands=True)
        taken = (await until(lambda: device.commands))[0]
        sessions.close(link)
        sessions.command_sent(link, taken.id)
        await asyncio.sleep(0.5)
        return taken.key

    assert [await poll(), await poll()] == ["first", "first"]


@simulated
async def test_open_commands_are_bounded_and_qos_0_ends_at_sent(world, monkeypatch):
    monkeypatch.setattr("headway.rules.commands.OPEN_COMMANDS_MAX", 1)
    tenant, ingress = await started(world)
    device = ingress.connect("d")
    for id in ("first", "surplus"):
        await command(tenant, "d", id)
    (sent,) = await until(lambda: device.commands)
    ingress.sessions.command_sent(device.link, sent.id, confirmable=False)
    await asyncio.sleep(1)
    await command(tenant, "d", "third")
    await asyncio.sleep(70)
    assert await states(tenant) == {"first": "sent", "surplus": "withheld", "third": "expired"}


@simulated
async def test_an_ack_in_time_counts_though_the_engine_was_away(world):
    tenant, ingress = await started(world)
    device = ingress.connect("d")
    await command(tenant, "d", "c", ttl_s=5)
    (sent,) = await until(lambda: device.commands)
    await world.kill_engines()
    ingress.sessions.command_delivered(device.link, sent.id)
    await asyncio.sleep(20)
    await world.start_engine()
    await asyncio.sleep(5)
    assert await states(tenant) == {"c": "delivered"}


@simulated
async def test_commands_are_deleted_some_time_after_their_expiry(world, monkeypatch):
    monkeypatch.setattr(sweep, "COMMANDS_KEPT_MS", 20_000)
    monkeypatch.setattr(sweep, "_ROWS_PER_WRITE", 2)
    tenant, _ = await started(world)
    old = [f"old-{number}" for number in range(5)]
    for id, ttl_s in (dict.fromkeys(old, 5) | {"recent": 20, "open": 300}).items():
        await command(tenant, "d", id, ttl_s)
    await asyncio.sleep(24)
    assert len(await states(tenant)) == 7
    await asyncio.sleep(11)
    assert await states(tenant) == {"recent": "expired", "open": "queued"}
    assert {row.id for row in await tenant.rows(commands)} == {"recent", "open"}


@simulated
async def test_a_chain_sends_a_command_and_goes_on_with_its_end(world):
    chain = """
    name: main
    start: hot
    nodes:
      hot: {type: type_switch, next: {telemetry: close}}
      close:
        type: send_command
        method: close
        params: '{"at": $[t]}'
        ttl_s: 5
        next: {answered: saw, expired: saw}
      saw: {type: work}
    """
    tenant, ingress = await started(world, chain)
    device = ingress.connect("d")
    await tenant.send("d", {"t": 120}, count=2)
    await until(lambda: len(device.commands) == 2)
    assert bytes(device.commands[0].params) == b'{"at": 120}'
    await world.crash()
    await ingress.sessions.command_answered(ingress.tenant, "d", 1, b'{"ok": true}')
    await asyncio.sleep(8)
    assert [(message.type, message.body) for message in tenant.ran()] == [
        ("command_answered", {"ok": True}),
        ("command_expired", {"error": "expired"}),
    ]


@simulated
async def test_a_profile_lets_the_chain_decide(world):
    chain = """
    name: main
    start: safe
    nodes:
      safe: {type: filter, script: "return msg.params < 10", next: {true: send}}
      send: {type: send_command}
    """
    tenant, ingress = await started(world, chain, {"commands_through_chain": True})
    device = ingress.connect("d")
    await command(tenant, "d", "rash", params=50)
    await command(tenant, "d", "mild", params=5)
    await asyncio.sleep(1)
    assert await states(tenant) == {"rash": "withheld", "mild": "queued"}
    assert [each.key for each in device.commands] == ["mild"]


@simulated
async def test_shadow_mode_tells_devices_nothing(world):
    tenant, ingress = await started(world, shadow=True)
    device = ingress.connect("d")
    await command(tenant, "d", "c")
    await share(tenant, {"a": 1})
    await asyncio.sleep(10)
    assert (await states(tenant), device.commands, device.attributes) == ({"c": "withheld"}, [], [])


@simulated
async def test_shared_changes_arrive_once_though_long_or_unannounced(world):
    tenant, ingress = await started(world)
    device = ingress.connect("d")
    await tenant.pause(Lane.NORMAL)
    for values in ({"a": 1}, {"long": "x" * 5000}):
        await share(tenant, values)
        await asyncio.sleep(0.5)
        assert device.attributes[-1] == values
    world.engines[0].context.transport.announce = lambda _: asyncio.sleep(0)
    await share(tenant, {"a": 2})
    await asyncio.sleep(45)
    assert device.attributes[2:] == [{"a": 2}]


async def share(tenant, values):
    body = {"scope": "shared", "values": values}
    await tenant.append([built_in("d", ATTRIBUTES_UPDATED, body, tenant.world.now())])
