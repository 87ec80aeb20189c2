import asyncio
import random

import pytest

from headway.model.lanes import Lane
from headway.rules import program
from headway.store.tables.effects import state, timers
from tests.nodes.probe import T0, Probe
from tests.nodes.test_stateless import SQUARE
from tests.outbox.support import chain
from tests.support.world import simulated, until

HIGH = 5


@simulated
async def test_deltas_add_up_although_a_reading_overtakes(world):
    probe = await Probe.of(world, "delta", key="kwh", period="ms", negative="reset")
    assert (await probe.one({"kwh": 0.1}, at_s=0)).body == {"kwh": 0.1, "delta": 0, "ms": 0}
    await world.crash()
    left = await probe.one({"kwh": "0.3"}, at_s=20, priority=HIGH)
    assert left.body == {"kwh": "0.3", "delta": 0.2, "ms": 20_000}
    assert await probe.relations({"kwh": 0.2}, {}, {"kwh": "x"}, at_s=10) == [
        "older",
        "missing",
        "failure",
    ]
    assert (await probe.one({"kwh": 0.05}, at_s=30)).body["delta"] == 0.05


@simulated
async def test_a_first_delta_can_be_from_the_stored_value(world):
    tenant = await world.tenant()
    await tenant.send("d", {"n": 2**53})
    await tenant.drained()
    await tenant.push(
        "start: d\nnodes:\n  d: {type: delta, key: n, from_stored: true, negative: fail, next: s}\n"
        "  s: {type: save_telemetry}"
    )
    await tenant.append([tenant.message("d", {"n": n}) for n in (2**53 + 1, 5, 7)])
    await tenant.drained()
    assert [body.get("delta") for body in await tenant.readings()] == [None, 1, 2]
    assert "fell from" in (await tenant.dead_letters())[0].cause


@pytest.mark.parametrize("size", [{"last_s": 10}, {"last": 5}])
@simulated
async def test_a_backlog_gets_exact_windows_behind_promoted_readings(world, size):
    chance = random.Random(3)
    probe = await Probe.of(world, "window", key="t", results=["min", "max", "sum", "count"], **size)
    series = [(s * 1500, chance.randrange(100), HIGH * (chance.random() < 0.2)) for s in range(100)]
    await probe.tenant.pause(Lane.NORMAL)
    await probe.tenant.append(
        [probe.tenant.message("d", {"t": t}, p, T0 + ms) for ms, t, p in series]
    )
    await probe.tenant.drained(Lane.HIGH)
    await world.crash()
    await probe.tenant.resume(Lane.NORMAL)
    normal = [left for left in await probe.wait() if not left.message.priority]
    assert len(normal) > 60
    for left in normal:
        seen = [t for ms, t, _ in series if T0 + ms <= left.message.ts][-size.get("last", 7) :]
        expected = {
            "t_min": min(seen),
            "t_max": max(seen),
            "t_sum": sum(seen),
            "t_count": len(seen),
        }
        assert left.body == {"t": seen[-1]} | expected


@simulated
async def test_a_crowded_window_stays_small_and_close(world):
    probe = await Probe.of(world, "window", key="t", last_s=64, results={"count": "n", "mean": "m"})
    await probe.tenant.append(
        [probe.tenant.message("d", {"t": 3}, ts=T0 + n * 50) for n in range(3000)]
    )
    last = (await probe.wait())[-1].body
    assert 1280 <= last["n"] <= 1300 and last["m"] == 3
    assert max(len(row.value) for row in await probe.tenant.rows(state)) < 10_000
    assert await probe.relations({"t": 1}, at_s=1) == ["older"]


@simulated
async def test_crossings_are_told_once_and_overtaken_ones_late(world):
    probe = await Probe.of(world, "geofence_events", polygon=SQUARE, inside_s=10)

    async def told(at_s, longitude, priority=0):
        left = await probe.one(
            {"latitude": 5, "longitude": longitude}, at_s=at_s, priority=priority
        )
        return left.metadata.get("crossing", "") + left.by

    assert [await told(0, 20), await told(1, 5), await told(5, 5)] == [
        "outside",
        "entered",
        "unchanged",
    ]
    await world.crash()
    assert [await told(11, 5), await told(12, 5)] == ["inside", "unchanged"]
    assert await told(50, 5, HIGH) == "unchanged"
    assert [await told(20, 20), await told(21, 20), await told(30, 5)] == [
        "leftlate",
        "unchanged",
        "enteredlate",
    ]
    assert await told(60, 20) == "left"


@simulated
async def test_the_first_of_equal_messages_passes_at_once(world):
    probe = await Probe.of(world, "deduplicate", interval_s=10, by="$[*]")
    assert await probe.relations({"a": 1}, {"a": 2}, {"a": 1}) == [
        "success",
        "success",
        "duplicate",
    ]
    assert await probe.relations({"a": 1}, priority=HIGH) == ["success"]
    await world.crash()
    assert await probe.relations({"a": 2}) == ["duplicate"]
    assert await probe.wait(12) == []
    assert not [row for row in await probe.tenant.rows(state) if "deduplicate" in row.slot]


@pytest.mark.parametrize(
    ("node", "stored"),
    [
        ("type: deduplicate, keep: last", [{"n": 2}, {"n": 5}, {"n": 6}]),
        ("type: deduplicate, wait: true", [{"n": 0}, {"n": 3}, {"n": 6}]),
        ("type: count", [{"count": 3}, {"count": 3}, {"count": 1}]),
    ],
)
@simulated
async def test_what_is_gathered_outlasts_a_backlog_a_crash_and_a_push(world, node, stored):
    chain = (
        f"start: n\nnodes:\n  n: {{{node}, interval_s: 12, next: s}}\n  s: {{type: save_telemetry}}"
    )
    tenant = await world.tenant(chain)
    for n in range(7):
        await tenant.send("d", {"n": n})
        await asyncio.sleep(4)
        if n == 0:
            await tenant.pause(Lane.NORMAL)
    await world.crash()
    await tenant.resume(Lane.NORMAL)
    await tenant.drained()
    await tenant.push("start: s\nnodes:\n  s: {type: save_attributes}")
    await world.crash()
    await asyncio.sleep(15)
    assert await tenant.readings() == stored
    assert await tenant.rows(timers) == []


@simulated
async def test_all_of_an_interval_become_one_message(world):
    probe = await Probe.of(
        world, "deduplicate", interval_s=5, keep="all", limit=2, message_type="batch"
    )
    assert await probe.relations({"n": 0}, {"n": 1}) == []
    (full,), (rest,) = await probe.send({"n": 2}), await probe.wait(6)
    assert [[item["msg"]["n"] for item in each.body] for each in (full, rest)] == [[0, 1], [2]]
    assert (rest.message.type, rest.body[0]["metadata"]["deviceName"]) == ("batch", "d")


@simulated
async def test_a_thousand_delayed_messages_outlive_a_kill_and_none_is_early(world):
    chain = (
        "start: d\nnodes:\n  d: {type: delay, seconds: 30, next: [w, s]}\n"
        "  w: {type: work}\n  s: {type: save_telemetry}"
    )
    tenant, sent = await world.tenant(chain), world.now()
    await tenant.append([tenant.message(f"d{n % 10}", {"n": n}) for n in range(1000)])
    await asyncio.sleep(15)
    await world.crash()
    await tenant.push("start: s\nnodes:\n  s: {type: save_attributes}")
    await asyncio.sleep(17)
    assert await tenant.readings() == [{"n": n} for n in range(1000)]
    assert min(time for _, _, time in world.ran) >= sent + 30_000


@pytest.mark.parametrize("crash_after", [1, 150, 420])
@simulated
async def test_the_rest_of_a_run_moves_to_another_lane_exactly_once(world, crash_after):
    chain = (
        "start: p\nnodes:\n  p: {type: set_priority, priority: bulk, next: [w, s]}\n"
        "  w: {type: work, ms: 1}\n  s: {type: save_telemetry}"
    )
    tenant = await world.tenant(chain, levels={"bulk": 0})
    await tenant.pause(Lane.NORMAL)
    await tenant.append([tenant.message("d", {"n": n}, HIGH) for n in range(600)])
    await tenant.drained(Lane.HIGH)
    await asyncio.sleep(1)
    assert tenant.ran() == []
    await tenant.resume(Lane.NORMAL)
    await until(lambda: len(tenant.ran()) >= crash_after, step_s=0.001)
    await world.crash()
    await asyncio.sleep(5)
    assert await tenant.readings() == [{"n": n} for n in range(600)]
    assert {message.priority for message in tenant.ran()} == {0}


@simulated
async def test_a_raised_run_overtakes_the_backlog(world):
    chain = """
start: c
nodes:
  c: {type: condition, when: {key: n, equals: 0}, next: {true: p, false: w}}
  p: {type: set_priority, priority: 7, next: w}
  w: {type: work, ms: 1}
"""
    tenant = await world.tenant(chain)
    await tenant.append([tenant.message("d", {"n": n}) for n in range(3000)])
    await tenant.drained()
    (place,) = [place for place, message in enumerate(tenant.ran()) if message.priority == 7]
    assert place < 1000


def generating(fields=""):
    return f"""
start: s
nodes:
  g:
    type: generator
    every_s: 10
    body: {{n: 0}}
    script: "return {{msg: {{n: msg.n + 1}}}}"
    next: s
    {fields}
  s: {{type: save_telemetry}}
"""


@simulated
async def test_a_generator_runs_once_per_tenant_until_a_push_drops_it(world):
    tenant = await world.tenant(generating(), partitions=4)
    await asyncio.sleep(25)
    await world.start_engine()
    await asyncio.sleep(10)
    await world.engines.pop(0).stop()
    await asyncio.sleep(10)
    await world.crash()
    await tenant.push(generating() + "  other: {type: work}")
    await asyncio.sleep(10)
    assert await tenant.readings() == [{"n": n} for n in range(1, 6)]
    await tenant.push("start: s\nnodes:\n  s: {type: save_telemetry}")
    await asyncio.sleep(30)
    assert len(await tenant.readings()) == 5
    assert await tenant.rows(timers) == []


@simulated
async def test_a_changed_generator_starts_afresh_and_stops_at_its_count(world):
    tenant = await world.tenant(generating())
    await asyncio.sleep(15)
    await tenant.push(generating("device: clock\n    count: 2"))
    await asyncio.sleep(40)
    await world.crash()
    await asyncio.sleep(20)
    assert [body["n"] for body in await tenant.readings()] == [1, 1, 2]


@simulated
async def test_a_run_that_is_suspended_too_often_becomes_a_dead_letter(world, monkeypatch):
    monkeypatch.setattr(program, "HOPS_MAX", 2)
    pauses = {f"n{n}": {"type": "delay", "seconds": 0, "next": f"n{n + 1}"} for n in range(3)}
    tenant = await world.tenant(chain(**pauses, n3={"type": "work"}))
    await tenant.send("d", {})
    (letter,) = await until(tenant.dead_letters)
    assert letter.node == "n2" and "a loop?" in letter.cause and not tenant.ran()


@simulated
async def test_a_run_that_fans_out_too_far_becomes_a_dead_letter(world):
    split = {"type": "split"}
    nodes = chain(a=split | {"next": "b"}, b=split | {"next": "c"}, c={"type": "work"})
    tenant = await world.tenant(nodes)
    await tenant.send("d", [[0] * 1000] * 20, type="lists")
    (letter,) = await until(tenant.dead_letters)
    assert "over 10000 branches" in letter.cause and len(tenant.ran()) <= 10_000


@pytest.mark.parametrize("lead_in", range(3))
@simulated
async def test_an_endless_loop_dies_whichever_branch_is_one_too_many(world, lead_in):
    """A round is three branches: the loop, the way into the chain, and the way out."""
    enter = {"type": "chain", "chain": "inner"}
    nodes = {f"n{n}": {"type": "loop", "next": f"n{n + 1}"} for n in range(lead_in + 1)}
    main = chain(**nodes, **{f"n{lead_in + 1}": enter | {"next": f"n{lead_in}"}})
    inner = "start: out\nnodes: {out: {type: output}}"
    tenant = await world.tenant({"main": main, "inner": inner})
    await tenant.send("d", {})
    assert (await tenant.drained())[Lane.NORMAL].dead == 1
    (letter,) = await tenant.dead_letters()
    assert "over 10000 branches" in letter.cause
