"""Single posts that come together share a write, and each still gets its own true answer."""

import asyncio

from headway.ingress import shared_writes
from headway.model.errors import Unavailable
from tests.devices.door import Ingress, register
from tests.support.world import simulated


async def posting(world, count, append):
    tenant = await world.tenant()
    await register(tenant, ["d"])
    ingress = await Ingress.start(world)
    write = ingress.context.transport.append
    ingress.context.transport.append = lambda *place: append(lambda: write(*place))
    posts = [asyncio.create_task(ingress.upload("d", {"n": n})) for n in range(count)]
    return tenant, ingress, posts


@simulated
async def test_none_is_answered_before_its_write_and_one_who_leaves_harms_no_other(world):
    allowed, writes = asyncio.Event(), []

    async def slow(write):
        writes.append(write)
        await allowed.wait()
        await write()

    tenant, _, posts = await posting(world, 200, slow)
    await asyncio.sleep(1)
    assert (len(writes), any(post.done() for post in posts)) == (2, False)
    posts[0].cancel()
    allowed.set()
    await asyncio.gather(*posts[1:])
    await tenant.drained()
    assert await tenant.readings() == [{"n": n} for n in range(200)]


@simulated
async def test_all_hear_of_a_failed_write(world):
    async def failing(_):
        raise Unavailable("the log is away")

    *_, posts = await posting(world, 3, failing)
    outcomes = await asyncio.gather(*posts, return_exceptions=True)
    assert [type(outcome) for outcome in outcomes] == [Unavailable] * 3


@simulated
async def test_a_write_that_hangs_holds_up_the_next_only_briefly(world):
    waits = [asyncio.sleep(10), asyncio.sleep(0)]

    async def first_is_slow(write):
        await waits.pop(0)
        await write()

    _, ingress, (first,) = await posting(world, 1, first_is_slow)
    await asyncio.sleep(1)
    await asyncio.wait_for(ingress.upload("d", {"n": 1}), 1)
    assert not first.done()
    await first


@simulated
async def test_an_urgent_post_waits_for_no_normal_one(world, monkeypatch):
    monkeypatch.setattr(shared_writes, "WAIT_S_MAX", 10)
    hanging = []

    async def first_hangs(write):
        hanging.append(write)
        await (asyncio.Future() if len(hanging) == 1 else write())

    _, ingress, _ = await posting(world, 3, first_hangs)
    await asyncio.sleep(0.001)
    waiting = asyncio.create_task(ingress.upload("d", {"n": 3}))
    await asyncio.wait_for(ingress.upload("d", {"values": {"n": 4}, "priority": 9}), 1)
    assert len(hanging) == 2 and not waiting.done()
