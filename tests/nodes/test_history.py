"""`history` keeps short ranges in memory, which must never show in its answers."""

import asyncio
import json
import random

import pytest

from headway.store import telemetry
from tests.nodes.probe import T0, Probe
from tests.support.world import simulated

SAVE = {"type": "save_telemetry"}


@pytest.fixture
def scans(monkeypatch):
    made, scan = [], telemetry.scan
    monkeypatch.setattr(telemetry, "scan", lambda *given: made.append(given) or scan(*given))
    return made


@pytest.mark.parametrize("seed", range(3))
@simulated
async def test_each_answer_holds_what_was_saved_before_it(world, seed):
    draw = random.Random(seed)
    probe = await Probe.of(world, "history", before=SAVE, keys=["t"], from_s=10, into="body")
    tenant, saved, at_s = probe.tenant, {"a": {}, "b": {}}, 0
    for _ in range(15):
        messages, expected, priority = [], [], draw.choice((0, 0, 5))
        for _ in range(draw.randrange(1, 20)):
            at_s += draw.choice((0, 1))
            device, ts = draw.choice("ab"), T0 + (at_s - draw.choice((0, 0, 0, 1, 30))) * 1000
            value = saved[device][ts] = draw.randrange(1000)
            messages.append(tenant.message(device, {"t": value}, priority, ts))
            points = sorted(saved[device].items())
            expected.append([{"ts": t, "value": v} for t, v in points if ts - 10_000 <= t <= ts])
        await tenant.append(messages)
        assert [left.body["t"] for left in await probe.wait()] == expected
        if draw.random() < 0.2:
            await draw.choice((world.crash, lambda: asyncio.sleep(61)))()


@pytest.mark.parametrize(("cached_entities", "queries"), [(1000, range(1, 3)), (1, range(40, 53))])
@simulated
async def test_a_backlog_costs_one_query_where_there_is_room(
    world, scans, cached_entities, queries
):
    engine = world.engines[0]
    engine.actor.plant.entities_per_partition = lambda: cached_entities
    probe = await Probe.of(world, "history", before=SAVE, keys=["t"], from_s=9, take="sum")
    tenant = probe.tenant
    await tenant.append([tenant.message("d", {"t": 1}, ts=T0 + s * 1000) for s in range(50)])
    sums = [json.loads(left.metadata["t"]) for left in await probe.wait()]
    assert sums == [*range(1, 10), *[10] * 41]
    assert len(scans) in queries
