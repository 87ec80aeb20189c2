import asyncio
import gc
import sys
import weakref

import pytest

from headway.rules.scripts.realm import Realm
from headway.server.process import LOOK_EVERY_S, collect_cycles
from tests.support.world import simulate, simulated


def test_a_stopped_engine_is_freed():
    async def scenario(world):
        tenant = await world.tenant()
        await tenant.send("d", {"t": 1})
        await tenant.drained()
        return weakref.ref(world.engines[0].actor.plant)

    plant = simulate(scenario)
    gc.collect()
    assert plant() is None


@pytest.fixture
def no_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@simulated
async def test_pushes_leave_no_script_contexts_behind(world, no_collections):
    def realms():
        return sum(type(each) is Realm for each in gc.get_objects())

    tenant, before = await world.tenant(), realms()
    for number in range(20):
        await tenant.push(f"start: f\nnodes: {{f: {{type: filter, script: return {number} > 0}}}}")
        await tenant.send("d", {"t": 1})
        await tenant.drained()
    assert 1 <= realms() - before <= 2


@simulated
async def test_cycles_are_collected_once_memory_has_grown(world, no_collections):
    class Cycle:
        def __init__(self, size):
            self.me, self.load = self, list(range(size))

    collecting = asyncio.create_task(collect_cycles())
    small = weakref.ref(Cycle(1))
    await asyncio.sleep(LOOK_EVERY_S + 1)
    assert small() is not None
    large = weakref.ref(Cycle(sys.getallocatedblocks() // 5))
    await asyncio.sleep(LOOK_EVERY_S)
    assert (small(), large()) == (None, None)
    collecting.cancel()
