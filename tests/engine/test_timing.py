"""Delay, cancel, expiry and idempotency, on a fake clock."""

import asyncio

import pytest

from headway.engine.services.timers import PAGE
from headway.model.lanes import Lane
from headway.store.tables.effects import message_ids, timers
from tests.support.world import simulated, until

CHAIN = """
name: main
start: work
nodes:
  work: {type: work, next: save}
  save: {type: save_telemetry}
"""


@pytest.mark.parametrize("priority", [0, 5])
@simulated
async def test_a_delayed_message_runs_when_due_and_never_early(world, priority):
    tenant = await world.tenant(CHAIN)
    due = world.now() + 30_000
    await tenant.send("d", {"n": 1}, priority, due=due)
    await asyncio.sleep(29.9)
    lane = (await tenant.lanes())[Lane.of(priority)]
    assert (lane.delayed, lane.done, lane.accepted, world.ran) == (1, 0, 1, [])
    await asyncio.sleep(0.2)
    lane = (await tenant.lanes())[Lane.of(priority)]
    assert (lane.delayed, lane.done, lane.accepted) == (0, 1, 1)
    assert due <= world.ran[0][2] <= due + 5


@simulated
async def test_timers_survive_a_crash_and_fire_in_order_a_page_at_a_time(world):
    tenant = await world.tenant(CHAIN, partitions=1)
    due, count = world.now() + 30_000, 2 * PAGE + 200
    await tenant.append([tenant.message("d", {"n": n}, due=due) for n in range(count)])
    await asyncio.sleep(15)
    await world.crash()
    await asyncio.sleep(1)
    [partition] = world.engines[0].actor.plant.partitions.values()
    assert partition.mailbox.depth(Lane.NORMAL) == 0
    await asyncio.sleep(15)
    assert await tenant.readings() == [{"n": n} for n in range(count)]
    assert min(time for _, _, time in world.ran) >= due
    assert await tenant.rows(timers) == []


@simulated
async def test_an_earlier_timer_set_later_is_not_held_up(world):
    tenant = await world.tenant(CHAIN)
    await tenant.send("d", {"n": "late"}, due=world.now() + 9000)
    await asyncio.sleep(1)
    await tenant.send("d", {"n": "soon"}, due=world.now() + 1000)
    await asyncio.sleep(1.1)
    assert await tenant.readings() == [{"n": "soon"}]


@simulated
async def test_a_cancel_removes_a_delayed_message(world):
    tenant = await world.tenant(CHAIN)
    await tenant.send("d", {"n": 1}, id="order-1", due=world.now() + 5000)
    await tenant.send("d", {"n": 2}, id="order-2", due=world.now() + 5000)
    await asyncio.sleep(1)
    await tenant.cancel("d", "order-1")
    await tenant.cancel("d", "order-1")
    await asyncio.sleep(10)
    lane = (await tenant.lanes())[Lane.NORMAL]
    assert (lane.cancelled, lane.done, lane.delayed, lane.accepted) == (1, 1, 0, 2)
    assert await tenant.readings() == [{"n": 2}]


@pytest.mark.parametrize("delay_ms", [None, 1000])
@simulated
async def test_a_cancel_that_overtakes_its_message_wins_even_after_the_window(world, delay_ms):
    tenant = await world.tenant(CHAIN, idempotency_window_s=10)
    await tenant.pause(Lane.NORMAL)
    await tenant.send("d", {"n": 1}, id="x", due=delay_ms and world.now() + delay_ms)
    await tenant.cancel("d", "x")
    await asyncio.sleep(130)
    await world.crash()
    await tenant.resume(Lane.NORMAL)
    await asyncio.sleep(5)
    assert ((await tenant.lanes())[Lane.NORMAL].cancelled, world.ran) == (1, [])


@simulated
async def test_a_cancel_accepted_in_time_wins_across_a_restart_and_a_high_backlog(world):
    tenant = await world.tenant(CHAIN.replace("type: work", "type: work, ms: 1"))
    await tenant.send("d", {"n": 1}, id="x", due=world.now() + 5000)
    await asyncio.sleep(1)
    await world.kill_engines()
    await tenant.send("other", {}, 9, count=6000)
    await tenant.cancel("d", "x")
    await asyncio.sleep(60)
    await world.start_engine()
    lanes = await tenant.drained()
    await asyncio.sleep(1)
    assert (lanes[Lane.NORMAL].cancelled, await tenant.readings()) == (1, [])


@simulated
async def test_a_cancel_after_the_run_changes_nothing(world):
    tenant = await world.tenant(CHAIN)
    await tenant.send("d", {"n": 1}, id="x")
    await tenant.drained()
    await tenant.cancel("d", "x")
    lane = (await tenant.drained())[Lane.NORMAL]
    assert (lane.done, lane.cancelled) == (1, 0)


@simulated
async def test_a_repeated_id_has_no_effect_within_the_window(world):
    tenant = await world.tenant(CHAIN, idempotency_window_s=100)
    await tenant.send("d", {"n": 1}, id="x", count=2)
    await tenant.send("other", {"n": 2}, id="x")
    await tenant.drained()
    await world.crash()
    await tenant.send("d", {"n": 3}, 4, id="x")
    await asyncio.sleep(101)
    await tenant.send("d", {"n": 4}, id="x")
    lanes = await tenant.drained()
    assert await tenant.readings() == [{"n": 1}, {"n": 2}, {"n": 4}]
    assert [lanes[lane].duplicate for lane in Lane] == [1, 1]
    await asyncio.sleep(170)
    assert await tenant.rows(message_ids) == []


@simulated
async def test_an_expired_message_never_runs_and_is_kept(world):
    tenant = await world.tenant(CHAIN, normal={"ttl_s": 20})
    await tenant.pause(Lane.NORMAL)
    await tenant.send("d", {"n": "lane"})
    await asyncio.sleep(15)
    await tenant.send("d", {"n": "own"}, expiry=world.now() + 1000)
    await tenant.send("d", {"n": "fresh"})
    await tenant.send("d", {"n": "delayed"}, due=world.now() + 60_000)
    await asyncio.sleep(10)
    await tenant.resume(Lane.NORMAL)
    await asyncio.sleep(60)
    lane = (await tenant.lanes())[Lane.NORMAL]
    assert (lane.expired, lane.done, lane.dead) == (2, 2, 0)
    assert [message.body["n"] for message in tenant.ran()] == ["fresh", "delayed"]
    first, second = await tenant.dead_letters()
    assert (first.reason, second.reason) == ("expired", "expired")
    assert "ttl_s is 20" in first.cause


@simulated
async def test_drop_oldest_keeps_the_newest_and_counts_the_rest(world):
    bound = {"backlog_max": 100, "when_full": "drop_oldest"}
    tenant = await world.tenant(CHAIN, normal=bound)
    await tenant.pause(Lane.NORMAL)
    await tenant.append([tenant.message("d", {"n": n}) for n in range(1000)])
    await tenant.send("d", {"n": "urgent"}, 1, count=200)
    await asyncio.sleep(1)
    await tenant.resume(Lane.NORMAL)
    lanes = await tenant.drained()
    assert [(lanes[lane].dropped, lanes[lane].done) for lane in Lane] == [(900, 100), (0, 200)]
    assert (await tenant.readings())[200:] == [{"n": n} for n in range(900, 1000)]


@simulated
async def test_a_cancel_overtakes_all_the_high_mail_that_is_read_ahead(world):
    tenant = await world.tenant("start: work\nnodes: {work: {type: work}}")
    await tenant.pause(Lane.HIGH)
    await tenant.send("d", {}, 1, id="first")
    await tenant.send("d", {}, 1, count=1500)
    await tenant.cancel("d", "first")
    await asyncio.sleep(1)
    await tenant.resume(Lane.HIGH)
    assert (await tenant.drained())[Lane.HIGH].cancelled == 1


@simulated
async def test_a_paused_high_backlog_does_not_hold_normal_timers(world):
    tenant = await world.tenant("start: work\nnodes: {work: {type: work}}")
    await tenant.pause(Lane.HIGH)
    await tenant.send("d", {}, 1, count=600)
    await tenant.send("d", {}, due=world.now() + 1000)
    await until(tenant.ran, timeout_s=5)
