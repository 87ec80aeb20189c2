"""What `GET /v1/cluster` says of an engine that has stopped working."""

from headway.engine.lanes import survey
from headway.engine.topics import inspect_topics
from headway.model.clock import Clock
from headway.model.errors import Unavailable
from tests.cluster.ledger import chain
from tests.support.harness import TenantClient, admin_of, running, settings_for_tests
from tests.support.waiting import eventually
from tests.support.world import simulated


async def test_a_wedged_engine_shows_as_lagging_and_then_as_stalled(tmp_path):
    ahead_ms = 0
    clock = Clock(lambda: Clock().now_ms() + ahead_ms)
    settings = settings_for_tests(data_dir=str(tmp_path), drain_timeout_s=1)
    async with running(settings, clock) as server, admin_of(server) as admin:
        tenant = await TenantClient.create(admin, partitions=1)

        async def problems():
            found = (await admin.get("/v1/cluster"))["problems"]
            return [(each["revision"], each["lagging"], each["stalled"]) for each in found]

        async def all_is_well():
            return not await problems()

        await eventually(all_is_well)
        server.engine.stop()
        assert (await tenant.request("PUT", "/chains/main", chain())).status == 202
        await tenant.send({"device": "d", "body": {"t": 1}})
        assert await problems() == [(1, True, [])]
        ahead_ms = 31_000
        assert await problems() == [(1, True, ["normal"])]
        assert not (await tenant.get("/status"))["healthy"]


@simulated
async def test_a_tenant_without_topics_hides_no_other_tenants_lanes(world):
    await world.kill_engines()
    tenants = [await world.tenant(name=f"t{n}") for n in range(30)]
    for count, tenant in enumerate(tenants):
        await tenant.send("d", {"t": 1}, count=count)
    await world.transport.delete_topics("t0")
    await inspect_topics(world.context)
    surveys = await survey(world.context, [tenant.tenant for tenant in tenants])
    assert isinstance(surveys.pop(tenants[0].tenant), Unavailable)
    depths = {t.name: sum(at.depth for at in found.values()) for t, found in surveys.items()}
    assert depths == {f"t{n}": n for n in range(1, 30)}
