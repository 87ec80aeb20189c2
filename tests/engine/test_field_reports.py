"""Overload that users of other systems have reported, each at a size that runs in seconds."""

import asyncio
from collections import Counter

import pytest

from headway.engine.committer import UNCOMMITTED_MAX
from headway.engine.feed import READ_AHEAD_MAX
from headway.ingress.admission import Admission
from headway.model.errors import Throttled
from headway.model.lanes import Lane
from headway.store import ownership
from tests.engine.test_fairness import chain, wait_of
from tests.engine.test_faults import SlowNormalCommits
from tests.outbox.support import Webhook, tenant_allowed
from tests.outbox.support import chain as chain_of
from tests.support.harness import TenantClient
from tests.support.waiting import eventually
from tests.support.world import simulated, until


def waits(world, name, priority):
    ran = world.ran
    return [at - m.arrival for who, m, at in ran if who == name and m.priority == priority]


@simulated
async def test_report_1_every_node_takes_a_push_while_the_backlog_is_there(world):
    await world.start_engine()
    tenant = await world.tenant(chain(1), partitions=4)

    async def two_owners_on(revision):
        rows = await world.store.read(ownership.read_partitions)
        on_it = all(row.revision == revision for row in rows)
        return on_it and len({row.owner for row in rows}) == 2

    await until(lambda: two_owners_on(1))
    await tenant.append([tenant.message(f"d{n}", {}) for n in range(20)] * 1000)
    await asyncio.sleep(0.2)
    await tenant.push(chain(2))
    await until(lambda: two_owners_on(2), timeout_s=1)
    assert (await tenant.lanes())[Lane.NORMAL].depth > 18_000


@simulated
async def test_report_2_alarms_pass_three_times_the_load_that_can_be_run(world):
    tenant = await world.tenant(chain(5), partitions=2)
    start = world.loop.time()
    for tenth in range(1, 51):
        await tenant.append([tenant.message(f"d{n}", {}) for n in range(60)])
        await tenant.send("d0", {}, 5)
        await asyncio.sleep(start + tenth / 10 - world.loop.time())
    backlog = (await tenant.lanes())[Lane.NORMAL]
    assert backlog.depth > 1500 and backlog.oldest_age_ms > 2500
    lanes = await tenant.drained()
    assert (lanes[Lane.NORMAL].done, lanes[Lane.HIGH].done) == (3000, 50)
    assert max(waits(world, tenant.name, 5)) < 250


@simulated
async def test_report_3_behind_a_slow_store_the_backlog_stays_in_the_log(world):
    await world.kill_engines()
    await world.start_engine(store=SlowNormalCommits(world.store))
    tenant = await world.tenant(chain(0))
    for sent in range(1, 5):
        await tenant.send("d0", {}, count=10_000)
        await asyncio.sleep(3)
        await tenant.send("d0", {}, 5)
        await asyncio.sleep(0.1)
        [partition] = world.engines[0].actor.plant.partitions.values()
        assert partition.tenure.feeds[Lane.NORMAL].depth() < READ_AHEAD_MAX[Lane.NORMAL] + 2000
        uncommitted = sum(batch.messages for batch in partition.tenure.work.uncommitted())
        assert uncommitted <= 2 * UNCOMMITTED_MAX
        lanes = await tenant.lanes()
        assert lanes[Lane.HIGH].done == sent
    assert lanes[Lane.NORMAL].depth > 35_000


async def test_report_4_a_webhook_that_hangs_and_resets_stops_nothing_else(tmp_path):
    async with Webhook() as hook, tenant_allowed(tmp_path, f"127.0.0.1:{hook.port}") as caller:
        neighbour = await TenantClient.create(caller.using(caller.admin.token, ""), partitions=1)
        call = {"type": "call_http", "url": hook.url, "backoff_s": 0.01, "next": "count"}
        route = {"type": "type_switch", "next": {"order": "call", "telemetry": "save"}}
        nodes = {"call": call, "count": {"type": "counter"}, "save": {"type": "save_telemetry"}}
        await caller.push(chain_of(route=route, **nodes))
        recovering = asyncio.Event()

        async def hang_then_reset(request):
            await recovering.wait()
            return await hook.reset(request)

        hook.answer = hang_then_reset
        await caller.send(*[{"device": "d", "type": "order", "body": {}}] * 3)
        await eventually(lambda: hook.received)
        for tenant, priority in ((caller, 8), (neighbour, 0)):
            await tenant.send({"device": "d", "body": {"t": 1}, "priority": priority})
            await tenant.drained()
            assert list(await tenant.latest("d")) == ["t"]
        hook.answer = hook.accept
        recovering.set()

        async def all_answered():
            return await caller.counters("d") == {"count": 3}

        await eventually(all_answered, 60)
        assert await caller.dead_letters() == []


@simulated
async def test_report_5_a_backlog_and_a_high_flood_starve_nobody(world):
    busy, quiet = await world.tenant(chain(1), "busy"), await world.tenant(chain(1), "quiet")
    await busy.append([busy.message("d0", {}, priority) for priority in (0, 9)] * 20_000)
    for _ in range(20):
        await quiet.send("d0", {})
        await asyncio.sleep(0.1)
    assert len(quiet.ran()) == 20 and max(waits(world, "quiet", 0)) < 250
    priorities = Counter(message.priority for message in busy.ran())
    assert priorities[0] / priorities.total() == pytest.approx(0.2, abs=0.05)


@simulated
async def test_report_6_an_urgent_message_waits_only_for_the_jobs_under_way(world):
    tenant = await world.tenant(chain(10))
    await tenant.send("d0", {}, count=20_000)
    await asyncio.sleep(1)
    assert await wait_of(world, tenant, 1) <= 30
    assert (await tenant.lanes())[Lane.NORMAL].depth > 19_000


@simulated
async def test_report_7_both_bounds_hold_over_all_levels_and_refusals_are_counted(world):
    bounds = {"normal": {"backlog_max": 10}, "high": {"backlog_max": 12}}
    tenant, admission = await world.tenant(chain(0), **bounds), Admission(world.context)
    for lane in Lane:
        await tenant.pause(lane)
    throttled = Counter()
    for priority in [0] * 30 + [1, 5, 9] * 10:
        try:
            await admission.admit(tenant.tenant, tenant.message("d0", {}, priority))
        except Throttled:
            throttled[Lane.of(priority)] += 1
    assert [lane.depth for lane in (await tenant.lanes()).values()] == [10, 12]
    counted = {lane: count for (_, lane, _), count in admission.refused().items()}
    assert counted == throttled == {Lane.NORMAL: 20, Lane.HIGH: 18}
    for lane in Lane:
        await tenant.resume(lane)
    assert [lane.done for lane in (await tenant.drained()).values()] == [10, 12]
