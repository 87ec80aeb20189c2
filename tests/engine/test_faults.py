"""Bad records, rejected effects, broken nodes and commits that must go together."""

import asyncio

from sqlalchemy import text

from headway.model.envelope import Envelopes
from headway.model.lanes import CANCEL, Lane
from headway.model.message import Continuation
from headway.rules.node import SUCCESS, Later, NodeConfig
from headway.store import ownership
from headway.transport.interface import Stream
from tests.support.world import simulated, until

COUNTING = """
name: main
start: count
nodes:
  count: {type: counter, next: save}
  save: {type: save_telemetry}
"""


def with_custom(note=""):
    custom = f"next: custom}}\n  custom: {{type: custom, next: save}} # {note}"
    return COUNTING.replace("next: save}", custom)


@simulated
async def test_bad_records_from_outside_are_dead_lettered_and_block_nothing(world):
    tenant = await world.tenant(COUNTING, partitions=2)
    ours, forger = tenant.tenant.envelopes, Envelopes(b"guess")
    here, elsewhere = (
        next(f"d{n}" for n in range(9) if tenant.tenant.partition_of(f"d{n}") == p) for p in (0, 1)
    )
    good = tenant.message(here, {"n": 1})
    jump = good.with_extra(continuation=Continuation(1, "main", "save"))
    bad = {
        "header": (here, b"{}"),
        "not an envelope": (here, ours.encode(good)[:-5]),
        "belongs in 1": (elsewhere, ours.encode(good)),
        "control character": ("a\x00b", ours.encode(good)),
        "not for the normal topic": (here, ours.encode(tenant.message(here, {}, 3))),
        "a continuation": (here, forger.encode(jump)),
        "the type 'cancel'": (here, forger.encode(tenant.message(here, {}, type=CANCEL))),
        "message's id": (here, ours.encode(good.with_extra(id="\x00"))),
    }
    records = [(key.encode(), value) for key, value in (*bad.values(), (here, ours.encode(good)))]
    await world.transport.append(tenant.name, Lane.NORMAL, 1, records)
    lane = (await tenant.drained())[Lane.NORMAL]
    assert (lane.dead, lane.done) == (len(bad), 1)
    for expected, letter in zip(bad, await tenant.dead_letters(), strict=True):
        assert expected in letter.cause


async def refuse_bad_readings(world):
    refusal = (
        "CREATE TRIGGER refuse BEFORE INSERT ON readings WHEN NEW.body LIKE '%bad%' "
        "BEGIN SELECT RAISE(ABORT, 'no bad values'); END"
    )
    await world.store.write(lambda connection: connection.execute(text(refusal)))


@simulated
async def test_a_value_that_the_store_rejects_costs_only_its_own_message(world):
    await refuse_bad_readings(world)
    tenant = await world.tenant(COUNTING, partitions=2)
    bodies = [{"n": "bad" if n in (77, 78, 200) else n} for n in range(300)]
    await tenant.append([tenant.message(f"d{n % 5}", b, n % 2) for n, b in enumerate(bodies)])
    lanes = await tenant.drained()
    assert [(lanes[lane].done, lanes[lane].dead) for lane in Lane] == [(148, 2), (149, 1)]
    assert sum((await tenant.slots("counter:count")).values()) == 297
    assert len(await tenant.readings()) == 297
    assert all("no bad values" in letter.cause for letter in await tenant.dead_letters())


class SlowNormalCommits:
    def __init__(self, store):
        self._store = store

    def __getattr__(self, name):
        return getattr(self._store, name)

    async def commit(self, write, lane):
        await asyncio.sleep(10 if lane is Lane.NORMAL else 0)
        await self._store.commit(write, lane)


@simulated
async def test_a_high_commit_waits_only_for_normal_work_that_it_has_seen(world):
    await world.kill_engines()
    await world.start_engine(store=SlowNormalCommits(world.store))
    tenant = await world.tenant(COUNTING)
    await tenant.send("busy", {"n": 1})
    await asyncio.sleep(1)
    await tenant.send("other", {"n": 2}, 1)
    await asyncio.sleep(1)
    assert await tenant.slots("counter:count") == {"other": 1}
    await tenant.send("busy", {"n": 3}, 1)
    await asyncio.sleep(1)
    assert await tenant.slots("counter:count") == {"other": 1}
    await world.crash()
    await tenant.drained()
    assert await tenant.slots("counter:count") == {"other": 1, "busy": 2}


@simulated
async def test_a_high_commit_waits_for_the_normal_reading_that_was_its_latest_value(world):
    tenant = await world.tenant(
        "name: main\nstart: save\nnodes:\n  save: {type: save_telemetry, next: look}\n"
        "  look: {type: enrich, latest: [t]}"
    )
    await tenant.send("d", {"t": 1})  # so that the next one changes no state
    await tenant.drained()
    await world.kill_engines()
    await world.start_engine(store=SlowNormalCommits(world.store))
    await tenant.send("d", {"t": 2})
    await asyncio.sleep(1)
    await tenant.send("d", {"u": 3}, 1)
    await asyncio.sleep(1)
    assert await tenant.readings() == [{"t": 1}]
    await world.crash()
    await tenant.drained()
    assert len(await tenant.readings()) == 3


@simulated
async def test_waiting_runs_are_committed_whole_and_hold_only_their_partition(world, declare):
    @declare
    def slow(config: NodeConfig, site):
        return lambda run, message: Later(lambda: asyncio.sleep(1), lambda _: SUCCESS)

    tenant, neighbour = await world.tenant(with_custom()), await world.tenant(name="neighbour")
    await tenant.send("d", {"n": 1}, count=10)
    await asyncio.sleep(3.5)
    await neighbour.send("d", {"n": 1})
    await asyncio.sleep(0.1)
    assert await neighbour.readings() == [{"n": 1}]
    await world.kill_engines()
    assert (await tenant.slots("counter:count"))["d"] == len(await tenant.readings()) >= 2
    await world.start_engine()
    await tenant.drained()
    assert (await tenant.slots("counter:count"))["d"] == len(await tenant.readings()) == 10


@simulated
async def test_a_node_that_cannot_start_is_retried_while_its_mail_waits(world, declare):
    attempts, broken = [], True

    @declare
    def needy(config: NodeConfig, site):
        attempts.append(world.now())
        if broken:
            raise OSError("the model file is missing")
        return lambda run, message: SUCCESS

    tenant = await world.tenant(with_custom())
    await tenant.send("d", {"n": 1})
    await asyncio.sleep(100)
    [row] = await world.store.read(ownership.read_partitions)
    assert "the model file is missing" in row.trouble
    assert (await tenant.lanes())[Lane.NORMAL].depth == 1
    tried = len(attempts)
    assert 5 < tried < 15
    await tenant.configure(weight=2)
    await tenant.push(with_custom())
    assert len(attempts) == tried
    await tenant.push(with_custom("changed"))
    assert len(attempts) == tried + 1
    broken = False
    assert (await tenant.drained())[Lane.NORMAL].done == 1


@simulated
async def test_records_deleted_before_their_turn_are_counted_as_lost(world, caplog):
    tenant = await world.tenant(COUNTING)
    await world.kill_engines()
    await tenant.send("d", {"n": 1}, count=10)
    await world.transport.trim({Stream(tenant.name, Lane.NORMAL, 0): 10})
    await tenant.send("d", {"n": 2})
    await world.start_engine()
    lane = (await tenant.drained())[Lane.NORMAL]
    assert (lane.lost, lane.done) == (10, 1)
    assert "10 records of the normal lane" in caplog.text


@simulated
async def test_the_log_is_trimmed_only_of_what_was_committed_a_grace_period_ago(world):
    world.settings = type(world.settings)(trim_grace_s=48)
    await world.crash()
    tenant = await world.tenant(COUNTING)
    stream = Stream(tenant.name, Lane.NORMAL, 0)

    async def log_start():
        return (await world.transport.bounds([stream]))[stream].start

    await tenant.send("d", {"n": 1}, count=5)
    await tenant.drained()
    await tenant.pause(Lane.NORMAL)
    await tenant.send("d", {"n": 2}, count=3)
    await asyncio.sleep(47)
    assert await log_start() == 0
    await until(log_start, timeout_s=6, step_s=1)
    await asyncio.sleep(60)
    assert await log_start() == 5


class SlowBigCommits(SlowNormalCommits):
    async def commit(self, write, lane):
        await asyncio.sleep(len(write.readings) / 100)
        await self._store.commit(write, lane)


@simulated
async def test_an_urgent_commit_does_not_wait_for_the_commits_of_a_high_flood(world):
    await world.kill_engines()
    await world.start_engine(store=SlowBigCommits(world.store))
    flood, quiet = await world.tenant(name="flood"), await world.tenant(name="quiet")
    await flood.send("d", {"n": 1}, 9, count=10_000)
    await asyncio.sleep(3)
    await quiet.send("d", {"n": 2}, 1)
    await asyncio.sleep(0.05)
    assert await quiet.readings() == [{"n": 2}]
    assert (await flood.lanes())[Lane.HIGH].depth > 9000
