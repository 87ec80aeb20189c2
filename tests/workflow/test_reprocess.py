"""Recovering from a chain that was valid but wrong."""

import asyncio
import dataclasses
import random

import msgspec
import pytest

from headway.engine.repair import attempt
from headway.engine.repair.history import require_coverage
from headway.model.errors import Conflict
from headway.model.lanes import Lane
from headway.model.orders import Orders, Repair
from headway.rules.node import NODE_TYPES
from headway.store import repairs
from headway.store.tables.effects import readings, state, timers
from headway.store.tables.outbox import outbox, shadow_calls
from headway.store.tables.workflow import repair_rows
from tests.outbox.support import chain
from tests.support.world import simulate, simulated, until

SAVE = "start: save\nnodes:\n  save: {type: save_telemetry}\n"
# It drops some readings, misnames and misdates the others, and doubles some of those.
WRONG = """\
start: spoil
nodes:
  spoil:
    type: transform
    script: |
      const wrong = {msg: {typo: msg.t, t: -1}, metadata: {ts: String(+metadata.ts + 5000)}}
      return [[], [wrong], [wrong, wrong]][msg.t % 3]
    next: save
  save: {type: save_telemetry}
"""
BUSY = """\
start: change
nodes:
  change: {type: delta, key: t, next: {success: save, older: save}}
  save: {type: save_telemetry, next: [alarm, count, call, command, later]}
  alarm: {type: create_alarm, alarm: Any}
  count: {type: counter}
  call: {type: call_http, url: "https://hook.example.com/"}
  command: {type: send_command, method: stop}
  later: {type: delay, seconds: 3600}
"""


async def order(tenant, since=0, device=None):
    known = tenant.tenant
    repair = Repair(id=known.version, since=since, device=device, revision=known.revision)
    await tenant._change(orders=msgspec.json.encode(Orders(repair=repair)).decode())


async def tally_of(tenant):
    wanted = (tenant.tenant.id, tenant.tenant.orders.repair.id)
    return (await tenant.world.store.read(repairs.read_tallies, *wanted)).get(0, repairs.Tally())


async def finished(tenant):
    async def ended():
        return (tally := await tally_of(tenant)).state != "running" and tally

    tally = await until(ended, step_s=0.05)
    assert tally.error is None
    assert await tenant.rows(repair_rows) == []
    return tally


async def reprocess(tenant, since=0, device=None):
    await tenant.drained()
    await order(tenant, since, device)
    return await finished(tenant)


async def rows_of(tenant):
    return sorted((r.entity, r.ts, r.arrival, r.body) for r in await tenant.rows(readings))


async def test_wrong_rows_and_keys_go_and_a_second_run_changes_nothing(server, tenant, cli_of):
    headway = cli_of(server, tenant)
    await tenant.send({"device": "a", "body": {"t": 99}, "ts": 500})
    await tenant.drained()
    await tenant.push(WRONG)
    since = server.context.clock.now_ms()
    await tenant.send(
        *({"device": d, "body": {"t": t}, "ts": 1000 + t} for t in range(6) for d in "ab")
    )
    await tenant.drained()
    assert "typo" in await tenant.latest("a")
    await tenant.push(SAVE)

    status = await headway.json("reprocess", "--since", since, "--device", "a", "--yes")
    assert (status["state"], status["repaired"], status["rows_removed"]) == ("done", 6, 6)
    assert await tenant.series("a") == {"t": [(500, 99), *((1000 + t, t) for t in range(6))]}
    assert await tenant.latest("a") == {"t": {"ts": 1005, "value": 5}}
    assert "typo" in await tenant.latest("b")

    assert "6 messages repaired, 7 already right" in await headway("reprocess", "--since=1h", "-y")
    assert await tenant.latest("b") == {"t": {"ts": 1005, "value": 5}}
    assert "0 rows removed, 0 written" in await headway("reprocess", "--since=1h", "-y")
    assert "no device 'c'" in await headway.fails("reprocess", "--since=1h", "--device=c", "-y")
    assert "future" in await headway.fails("reprocess", "--since=2999-01-01", "-y")


async def test_one_runs_at_a_time_and_can_be_stopped(embedded_tenant):
    tenant = embedded_tenant
    await tenant.push(WRONG)
    await tenant.send({"device": "a", "body": {"t": 1}})
    await tenant.drained()
    await tenant.push(SAVE)
    await tenant.pause("normal")
    await tenant.post("/reprocess", {"since": 0})
    assert "under way" in await tenant.refused(409, "POST", "/reprocess", {"since": 0})
    await tenant.delete("/reprocess")
    await tenant.refused(404, "GET", "/reprocess")
    await tenant.post("/reprocess", {"since": 0})
    await tenant.resume("normal")

    async def done():
        return (await tenant.get("/reprocess"))["state"] == "done"

    await until(done)
    assert [value for _, value in (await tenant.series("a"))["t"]] == [1]


@simulated
async def test_it_has_no_effect_but_on_telemetry_and_nodes_start_warm(world):
    tenant = await world.tenant(SAVE)
    await tenant.send("a", {"t": 10})
    await asyncio.sleep(1)
    since = world.now()
    await tenant.send("a", {"t": 13})
    await tenant.drained()
    await tenant.push(BUSY)
    await reprocess(tenant, since)
    assert await tenant.readings() == [{"t": 10}, {"t": 13, "delta": 3}]
    assert await tenant.alarms() == []
    for table in (outbox, shadow_calls, timers):
        assert await tenant.rows(table) == []
    assert {row.slot for row in await tenant.rows(state)} == {"keys:normal"}


@pytest.mark.parametrize(
    ("node", "left"),
    [
        ("type: delta, key: t, next: save", 1),
        ("type: window, key: t, last: 3, next: save", 2),
        ("type: window, key: t, last_s: 7000, next: save", 3),
        ("type: counter, next: number", 3),
        ("type: counter, next: save", 0),
        ("type: create_alarm, alarm: Any, next: {updated: save}", 3),
    ],
)
@simulated
async def test_what_rests_on_readings_before_the_warm_up_stays(world, node, left, monkeypatch):
    monkeypatch.setattr(attempt, "WARM_UP_MS", 1000)
    number = "  number: {type: set_keys, keys: {n: '${first}'}, next: save}\n"
    source = SAVE.replace("start: save", "start: first") + f"  first: {{{node}}}\n"
    tenant = await world.tenant(source + number * ("number" in node))
    await tenant.send("a", {"t": 10}, count=2)
    await asyncio.sleep(3)
    since = world.now()
    for t in (13, 17, 22):
        await tenant.send("a", {"t": t})
        await tenant.drained()
    right = await tenant.readings()
    tally = await reprocess(tenant, since)
    assert await tenant.readings() == right
    assert (sum(tally.left.values()), tally.unchanged) == (left, 3 - left)


@simulated
async def test_messages_that_never_ran_are_not_stored(world):
    tenant = await world.tenant("start: n\nnodes:\n  n: {type: counter}")
    await tenant.pause(Lane.NORMAL)
    hour = world.now() + 3_600_000
    for name, extra in {
        "first": {"id": "x"},
        "repeat": {"id": "x"},
        "cancelled": {"id": "y"},
        "expired": {"expiry": world.now() + 1},
        "not due": {"due": hour},
    }.items():
        await tenant.send("a", {"n": name}, **extra)
        await asyncio.sleep(0.1)
    await tenant.cancel("a", "y")
    await tenant.resume(Lane.NORMAL)
    await tenant.drained()
    await tenant.push(SAVE)
    tally = await reprocess(tenant)
    assert await tenant.readings() == [{"n": "first"}]
    assert sum(tally.left.values()) == 3


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        ("type: call_http, url: 'https://hook.example.com/'", "a timer or a hop of main/first"),
        ("type: deduplicate, interval_s: 60, wait: true", "a timer or a hop of main/first"),
        ("type: filter, script: return msg.a.b", "main/first fails"),
    ],
)
@simulated
async def test_rows_that_a_rerun_cannot_make_again_stay(world, node, reason):
    tenant = await world.tenant(SAVE)
    await tenant.send("a", {"t": 1})
    await tenant.drained()
    await tenant.push(
        SAVE.replace("start: save", "start: first") + f"  first: {{{node}, next: save}}"
    )
    (left,) = (await reprocess(tenant)).left
    assert reason in left
    assert await tenant.readings() == [{"t": 1}]


@pytest.mark.parametrize("into", ["telemetry", "[body, telemetry]"])
@simulated
async def test_a_row_stays_if_the_math_node_that_would_store_one_fails(world, into):
    tenant = await world.tenant(SAVE)
    await tenant.send("a", {"t": 0})
    await tenant.drained()
    node = f"{{type: math, expression: 1 / t, result: t, into: {into}}}"
    await tenant.push(f"start: first\nnodes:\n  first: {node}")
    assert list((await reprocess(tenant)).left) == ["main/first fails"]
    assert await tenant.readings() == [{"t": 0}]


@pytest.mark.parametrize("source", ["hop", "emit", "generator"])
@simulated
async def test_rows_of_another_source_in_the_same_millisecond_stay(world, source, monkeypatch):
    def emitter(config, site):
        return lambda run, message: site.emit(run, "telemetry", {"other": 1})

    emitting = dataclasses.replace(NODE_TYPES["pass"], name="emitter", build=emitter)
    monkeypatch.setitem(NODE_TYPES, "emitter", emitting)
    other = {
        "hop": {"type": "change_originator", "entity": "named", "kind": "device", "name": "a"},
        "emit": {"type": "emitter"},
        "generator": {"type": "generator", "device": "a", "every_s": 1, "body": {"other": 1}},
    }[source]
    route = {"type": "type_switch", "next": {} if source == "generator" else {"telemetry": "other"}}
    later, save = {"type": "delay", "seconds": 1, "next": "save"}, {"type": "save_telemetry"}
    tenant = await world.tenant(
        chain(route=route, other=other | {"next": "later"}, later=later, save=save)
    )
    await tenant.send("a", {}, type="hello")
    await tenant.drained()
    await tenant.pause(Lane.NORMAL)
    await tenant.send("b", {"cause": 1})
    await asyncio.sleep(0.1)
    await tenant.resume(Lane.NORMAL)
    (row,) = await until(lambda: tenant.rows(readings))
    await tenant.push(SAVE)
    await tenant.append(
        [msgspec.structs.replace(tenant.message(row.entity, {"t": 1}), arrival=row.arrival)]
    )
    await reprocess(tenant, device=row.entity)
    stored = await rows_of(tenant)
    assert (row.entity, row.ts, row.arrival, row.body) in stored
    assert sum(body == '{"t":1}' for *_, body in stored) == 1


@simulated
async def test_a_message_s_own_row_is_replaced_also_if_it_was_written_after_a_delay(world):
    delayed = "start: first\nnodes:\n  first: {type: delay, seconds: 1, next: spoil}\n"
    tenant = await world.tenant(delayed + WRONG.partition("nodes:\n")[2])
    await tenant.send("a", {"t": 1})
    await until(tenant.readings)
    await tenant.push(SAVE)
    await reprocess(tenant)
    assert await tenant.readings() == [{"t": 1}]


@simulated
async def test_latest_values_are_those_of_the_message_s_time(world):
    tenant = await world.tenant(SAVE)
    for body in ({"mode": "eco"}, {"t": 1}, {"mode": "boost"}):
        await tenant.send("a", body)
        await asyncio.sleep(1)
    await tenant.drained()
    enrich = "  first: {type: enrich, latest: [mode], into: body, prefix: was_, next: save}"
    await tenant.push(SAVE.replace("start: save", "start: first") + enrich)
    await reprocess(tenant)
    assert {"t": 1, "was_mode": "eco"} in await tenant.readings()


@pytest.mark.parametrize("seed", range(4))
def test_through_crashes_and_live_traffic_it_ends_as_if_the_chain_had_been_right(seed, monkeypatch):
    monkeypatch.setattr(attempt, "PAGE_MESSAGES", 4)
    monkeypatch.setattr(attempt, "PAGE_STRETCH", 2)
    monkeypatch.setattr(repairs, "ROWS_PER_STEP", 7)
    chance = random.Random(seed)

    async def scenario(world):
        spoilt, right = await world.tenant(WRONG), await world.tenant(SAVE, name="right")

        async def traffic(uploads):
            for _ in range(uploads):
                messages = [
                    spoilt.message(
                        chance.choice("ab"),
                        {"t": chance.randrange(99)},
                        chance.choice([0, 0, 3, 7]),
                        ts=world.now() - chance.choice([0, 0, 86_400_000]),
                    )
                    for _ in range(chance.choice([1, 1, 2, 20]))
                ]
                await spoilt.append(messages)
                await right.append(messages)
                await asyncio.sleep(chance.choice([0, 0.02]))

        await traffic(25)
        await spoilt.drained()
        await spoilt.push(SAVE)
        await order(spoilt)
        for _ in range(2):
            await traffic(4)
            await asyncio.sleep(chance.uniform(0, 0.3))
            await world.crash()
            await spoilt.drained()
        await finished(spoilt)
        await right.drained()
        assert await rows_of(spoilt) == await rows_of(right)

    simulate(scenario)


@simulated
async def test_an_urgent_message_does_not_wait_for_it(world):
    tenant = await world.tenant(SAVE)
    for n in range(400):
        await tenant.append([msgspec.structs.replace(tenant.message("a", {"t": n}), arrival=n)])
    await tenant.drained()
    await tenant.push(
        SAVE.replace("start: save", "start: w") + "  w: {type: work, ms: 2, next: save}"
    )
    await order(tenant)
    await until(lambda: len(tenant.ran()) > 50)
    sent = world.now()
    await tenant.send("a", {"urgent": True}, 5)
    assert (await finished(tenant)).unchanged == 400
    (ran_at,) = (time for _, message, time in world.ran if message.priority)
    assert ran_at - sent <= 10
    assert not tenant.ran()[-1].priority


def test_a_time_that_the_log_no_longer_covers_is_refused():
    async def scenario(world):
        tenant, began = await world.tenant(), world.now()
        await tenant.send("a", {"t": 1})
        await tenant.drained()
        await require_coverage(world.context, tenant.tenant, 0)
        await asyncio.sleep(15)
        with pytest.raises(Conflict, match="no longer goes back"):
            await require_coverage(world.context, tenant.tenant, began)
        await require_coverage(world.context, tenant.tenant, world.now() - 9000)

    simulate(scenario, trim_grace_s=10)


@simulated
async def test_a_limit_that_may_be_the_customers_does_not_stop_a_repair(world):
    tenant = await world.tenant({"main": WRONG})
    await tenant.send("d", {"t": 3})
    await tenant.drained()
    when = "{key: t, below: {attribute: limit, of: [customer], default: 9}}"
    check = f"  check: {{type: condition, when: {when}, next: {{true: save}}}}\n"
    await tenant.push({"main": SAVE.replace("start: save", "start: check") + check})
    await reprocess(tenant)
    assert await tenant.readings() == [{"t": 3}]
