import gc
import weakref

from tests.support.world import simulate


def test_a_stopped_engine_is_freed():
    async def scenario(world):
        tenant = await world.tenant()
        await tenant.send("d", {"t": 1})
        await tenant.drained()
        return weakref.ref(world.engines[0].actor.plant)

    plant = simulate(scenario)
    gc.collect()
    assert plant() is None
