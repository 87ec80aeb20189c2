"""Who goes first through the whole engine, with work that takes fake time."""

import asyncio
from collections import Counter

import pytest

from headway.actors.scheduler import TURN_S
from headway.engine.feed import READ_AHEAD_MAX
from headway.model.lanes import Lane
from tests.support.world import simulated, until


def chain(ms):
    return f"name: main\nstart: work\nnodes:\n  work: {{type: work, ms: {ms}}}"


async def wait_of(world, tenant, priority):
    """How many fake milliseconds a new message waits."""
    sent, before = world.now(), len(world.ran)
    await tenant.send("d0", {}, priority, type="probe")

    def started():
        return next((time for _, m, time in world.ran[before:] if m.type == "probe"), None)

    return await until(started) - sent


@simulated
async def test_a_push_overtakes_both_backlogs(world):
    tenant = await world.tenant(chain(1))
    await tenant.send("d0", {}, 0, count=20_000)
    await tenant.send("d0", {}, 9, count=20_000)
    await asyncio.sleep(0.5)
    await tenant.push("name: main\nstart: c\nnodes:\n  c: {type: counter}")
    on_old_revision = len(world.ran)
    await tenant.drained()
    assert on_old_revision < 600
    assert (await tenant.slots("counter:c"))["d0"] == 40_000 - len(world.ran) > 39_000


@pytest.mark.parametrize("share", [0.2, 0.5])
@simulated
async def test_the_normal_lane_keeps_its_share_under_a_high_flood(world, share):
    tenant = await world.tenant(chain(0.5), partitions=2)
    await tenant.configure(normal_share=share)
    await tenant.append([tenant.message(f"d{n % 8}", {}, n // 8 % 2) for n in range(16_000)])
    await asyncio.sleep(3)
    priorities = Counter(message.priority for message in tenant.ran())
    assert priorities[0] / priorities.total() == pytest.approx(share, abs=0.02)


@simulated
async def test_tenants_share_by_time_and_weight(world):
    costly = await world.tenant(chain(5), name="costly")
    cheap = await world.tenant(chain(0.5), name="cheap", weight=3)
    await asyncio.sleep(1)
    await costly.send("d0", {}, 9, count=5000)
    await cheap.send("d0", {}, 0, count=10_000)
    await asyncio.sleep(4)
    assert len(costly.ran()) * 5 == pytest.approx(1000, rel=0.1)
    assert len(cheap.ran()) * 0.5 == pytest.approx(3000, rel=0.1)


@simulated
async def test_a_quiet_tenant_is_served_at_once_beside_floods(world):
    quiet = await world.tenant(chain(0), name="quiet")
    await wait_of(world, quiet, 0)
    for priority in (0, 9):
        noisy = await world.tenant(chain(1), name=f"noisy-{priority}")
        await noisy.send("d0", {}, priority, count=30_000)
    await asyncio.sleep(1)
    assert await wait_of(world, quiet, 1) <= 3 * TURN_S * 1000
    assert await wait_of(world, quiet, 0) <= 3 * TURN_S * 1000


@simulated
async def test_levels_overtake_and_each_runs_once_across_a_crash(world):
    counted = chain(1).replace("}", ", next: save}\n  save: {type: save_telemetry}")
    tenant = await world.tenant(counted)
    await tenant.pause(Lane.HIGH)
    await tenant.append([tenant.message("d0", {"n": n}, 1 + n % 3 * 4) for n in range(900)])
    await tenant.resume(Lane.HIGH)
    await asyncio.sleep(0.3)
    assert Counter(message.priority for message in tenant.ran()).most_common(1)[0][0] == 9
    await world.kill_engines()
    lane = (await tenant.lanes())[Lane.HIGH]
    assert 0 < lane.done == len(await tenant.readings()) == 900 - lane.depth
    await world.start_engine()
    await tenant.drained()
    numbers = [body["n"] for body in await tenant.readings()]
    for remainder in range(3):
        assert [n for n in numbers if n % 3 == remainder] == list(range(remainder, 900, 3))


@simulated
async def test_the_backlog_stays_in_the_log(world):
    tenant = await world.tenant(chain(1))
    await tenant.append([tenant.message("d0", {}, n % 2) for n in range(2)] * 30_000)
    await asyncio.sleep(1)
    [partition] = world.engines[0].actor.plant.partitions.values()
    for lane in Lane:
        assert 0 < partition.tenure.feeds[lane].depth() < READ_AHEAD_MAX[lane] + 1000


@simulated
async def test_a_run_of_many_branches_lets_other_tenants_through(world):
    splitting = chain(1).replace("start: work", "start: split")
    wide = await world.tenant(splitting + "\n  split: {type: split, next: work}", name="wide")
    quiet = await world.tenant(chain(0), name="quiet")
    await asyncio.sleep(1)
    await wide.send("d0", list(range(1000)), type="list")
    await quiet.send("d0", {}, count=1)
    await wide.drained()
    assert [message.body for message in wide.ran()] == list(range(1000))
    assert 0 < [name for name, *_ in world.ran].index("quiet") < 900
