"""The outbox's order, retries and bounds, on a fake clock and with the network left out."""

import asyncio
import json
import random
from collections import defaultdict
from typing import NamedTuple

import pytest

from headway.engine.delivery import window
from headway.engine.delivery.failure import AttemptFailed, CallFailed
from headway.engine.delivery.senders import CLIENTS
from headway.model.lanes import REPLAY, Lane
from headway.rules.calls import Answer
from headway.store.tables.outbox import outbox, outbox_troubles, shadow_calls
from tests.outbox.support import chain
from tests.support.world import simulate, simulated, until


class Attempt(NamedTuple):
    host: str
    device: str
    n: int
    key: str
    time: float


class Outside:
    def __init__(self):
        self.attempts, self.delivered = [], []
        self.under_way = self.most_under_way = 0
        self.delay_s = 0.01
        self.failure = lambda attempt: None

    async def send(self, call):
        _, _, host, device = call.texts["url"].split("/")
        n, now = json.loads(call.texts["body"])["n"], asyncio.get_running_loop().time()
        attempt = Attempt(host.partition(".")[0], device, n, call.id, now)
        self.attempts.append(attempt)
        self.under_way += 1
        self.most_under_way = max(self.most_under_way, self.under_way)
        try:
            await asyncio.sleep(self.delay_s)
        finally:
            self.under_way -= 1
        if failure := self.failure(attempt):
            raise failure
        self.delivered.append(attempt)
        return Answer({"answered": attempt.host})

    async def close(self):
        pass

    def numbers(self, **equal):
        return [a.n for a in self.delivered if all(getattr(a, k) == v for k, v in equal.items())]


@pytest.fixture
def outside(monkeypatch):
    outside = Outside()
    monkeypatch.setitem(CLIENTS, "http", lambda guard, settings: outside)
    return outside


def call(host="x", **fields):
    return {"type": "call_http", "url": f"http://{host}.invalid/${{deviceName}}"} | fields


def one_call(**fields):
    return chain(call=call(**{"next": "after"} | fields), after={"type": "work"})


async def send(tenant, numbers, devices=1, priority=0, name="d", **body):
    messages = [tenant.message(f"{name}{n % devices}", {"n": n} | body, priority) for n in numbers]
    await tenant.append(messages)


async def emptied(tenant):
    await tenant.drained()

    async def empty():
        return not await tenant.rows(outbox)

    await until(empty, 300, 1)


def down(attempt):
    return AttemptFailed("it is down")


@simulated
async def test_a_second_calls_retries_repeat_neither_the_first_nor_hold_others(world, outside):
    tenant = await world.tenant(chain(x=call("x", next="y"), y=call("y")))
    outside.failure = lambda a: (
        sum(b.key == a.key for b in outside.attempts) <= 2 and a[:2] == ("y", "d0") and down(a)
    )
    await send(tenant, range(2), devices=2)
    await emptied(tenant)
    assert sorted(a.n for a in outside.attempts if a.host == "x") == [0, 1]
    retried = [a for a in outside.attempts if a[:2] == ("y", "d0")]
    assert len(retried) == 3 and len({a.key for a in retried}) == 1
    assert len({a.key for a in outside.attempts}) == 4
    assert outside.numbers(host="y") == [1, 0]
    assert retried[2].time - retried[1].time > retried[1].time - retried[0].time > 0.7


def test_two_installations_share_no_key(outside):
    async def scenario(world):
        await send(await world.tenant(one_call()), [0])
        await asyncio.sleep(1)

    simulate(scenario)
    simulate(scenario)
    first, second = outside.delivered
    assert first.key != second.key


@simulated
async def test_a_hanging_webhook_delays_no_other_message_and_resumes_by_itself(world, outside):
    route = {"type": "type_switch", "next": {"telemetry": "call", "other": "work"}}
    source = chain(route=route, call=call(), work={"type": "work"})
    caller, neighbour = await world.tenant(source), await world.tenant(source, name="other")
    outside.delay_s = 1e6
    await send(caller, range(100), devices=50)
    for second in range(30):
        if second == 15:
            outside.delay_s, outside.failure = 0.01, lambda _: ConnectionResetError("reset")
        await asyncio.sleep(1)
        await caller.send("d0", {}, priority=8, type="ping")
        await neighbour.send("d0", {}, type="ping")
    outside.failure = lambda _: None
    await emptied(caller)
    assert len(world.ran) == 60 and max(at - m.arrival for _, m, at in world.ran) < 50
    assert sorted(outside.numbers()) == list(range(100)) and outside.most_under_way == 16


@simulated
async def test_a_minutes_outage_loses_nothing_and_shows_meanwhile(world, outside):
    tenant = await world.tenant(one_call(), partitions=2)
    outside.failure = down
    for second in range(60):
        await send(tenant, range(second * 10, second * 10 + 10), devices=10)
        await asyncio.sleep(1)
    assert {(r.state, r.error) for r in await tenant.rows(outbox_troubles)} == {
        ("open", "it is down")
    }
    assert len(outside.attempts) < 30
    gauges = list(world.engines[0].actor.plant.hub.gauges())
    assert sum(gauge.depth for gauge in gauges) == 600 and gauges[0].breaker_open
    outside.failure, recovered = lambda _: None, world.loop.time()
    await emptied(tenant)
    assert outside.delivered[-1].time - recovered < 12
    for device in range(10):
        assert outside.numbers(device=f"d{device}") == list(range(device, 600, 10))
    assert len(tenant.ran()) == 600
    assert not await tenant.rows(outbox_troubles) and not await tenant.dead_letters()


@simulated
async def test_retries_end_in_a_dead_letter_whose_replay_calls_again(world, outside):
    tenant = await world.tenant(one_call(attempts=3))
    outside.failure = down
    await send(tenant, [0])
    await emptied(tenant)
    (letter,) = await tenant.dead_letters()
    assert (letter.node, letter.cause) == ("call", "it is down (after 3 attempts)")
    assert len(outside.attempts) == 3 and not tenant.ran()
    outside.failure = lambda _: None
    await tenant.send("d0", {"id": letter.id, "from": "start"}, type=REPLAY)
    await emptied(tenant)
    assert outside.numbers() == [0] and len(tenant.ran()) == 1


@simulated
async def test_calls_behind_a_dead_destination_expire(world, outside):
    tenant = await world.tenant(one_call(expire_after_s=100))
    outside.failure = down
    await send(tenant, range(300), devices=20)
    await emptied(tenant)
    causes = [letter.cause for letter in await tenant.dead_letters()]
    assert causes == ["the call was not delivered within 100 s; last, it is down"] * 300
    assert world.loop.time() < 180


@simulated
async def test_retry_after_holds_the_whole_destination(world, outside):
    tenant = await world.tenant(one_call())
    throttled = AttemptFailed("too many")
    throttled.retry_after_s = 120
    outside.failure = lambda _: len(outside.attempts) == 1 and throttled
    await send(tenant, [0])
    await asyncio.sleep(10)
    await send(tenant, [1], name="other")
    await emptied(tenant)
    first, *others = outside.attempts
    assert len(others) == 2 and all(120 <= a.time - first.time < 121 for a in others)


@simulated
async def test_high_calls_go_first_and_normal_ones_keep_a_share(world, outside):
    tenant = await world.tenant(one_call(concurrency=1), partitions=2)
    outside.delay_s = 1
    await send(tenant, range(100), devices=4)
    await until(lambda: outside.attempts)
    await send(tenant, range(1000, 1040), devices=4, priority=1)
    await send(tenant, [9000], priority=9, name="top")
    await emptied(tenant)
    order = outside.numbers()
    assert order[1] == 9000
    assert sum(n < 100 for n in order[1:41]) in (7, 8)
    assert outside.most_under_way == 1
    assert {m.priority for m in tenant.ran() if 1000 <= m.body["n"] < 9000} == {1}


@simulated
async def test_a_stuck_device_with_many_calls_holds_up_no_other(world, outside):
    tenant = await world.tenant(one_call())
    outside.failure = lambda a: a.device == "stuck0" and down(a)
    await send(tenant, range(window.WINDOW_MAX + 200), name="stuck")
    await asyncio.sleep(100)
    await world.crash()
    await send(tenant, range(50), devices=5)
    await until(lambda: len(outside.delivered) == 50, 10)
    assert [row.state for row in await tenant.rows(outbox_troubles)] == ["degraded"]
    outside.failure = lambda _: None
    await emptied(tenant)
    assert outside.numbers(device="stuck0") == list(range(window.WINDOW_MAX + 200))


@simulated
async def test_a_full_outbox_fails_only_its_own_destination_and_lane(world, outside):
    nodes = {"both": {"type": "work", "next": ["dead", "live"]}, "live": call("live")}
    tenant = await world.tenant(chain(**nodes, dead=call("dead")), outbox_max=5)
    outside.failure = lambda a: a.host == "dead" and down(a)
    for n in range(8):
        await send(tenant, [n])
        await until(lambda n=n: n in outside.numbers(host="live"), 10)
        await asyncio.sleep(1)
        if n == 5:
            await world.crash()
            await asyncio.sleep(1)
    await send(tenant, [8], priority=5)
    await tenant.drained()
    causes = [letter.cause for letter in await tenant.dead_letters()]
    assert causes == ["the outbox of http://dead.invalid:80 is full (outbox_max)"] * 3
    outside.failure = lambda _: None
    await emptied(tenant)
    assert sorted(outside.numbers(host="dead")) == [0, 1, 2, 3, 4, 8]


@simulated
async def test_a_slow_destination_takes_a_whole_backlog_until_it_goes_down(world, outside):
    tenant = await world.tenant(one_call(), outbox_max=5)
    outside.delay_s, outside.failure = 1, lambda a: len(outside.attempts) == 3 and down(a)
    for start in range(0, 50, 5):
        await send(tenant, range(start, start + 5))
        await asyncio.sleep(0.5)
    assert not await tenant.dead_letters()
    outside.failure = down
    await asyncio.sleep(65)
    await send(tenant, [50])
    await tenant.drained()
    (letter,) = await tenant.dead_letters()
    assert "is full" in letter.cause
    outside.failure = lambda _: None
    await emptied(tenant)
    assert outside.numbers() == list(range(50))


@simulated
async def test_an_answer_goes_on_in_the_revision_that_called(world, outside):
    tenant = await world.tenant(one_call())
    outside.delay_s = 5
    await send(tenant, [0])
    await until(lambda: outside.attempts)
    await tenant.push(chain(save={"type": "save_telemetry"}))
    await world.crash()
    await emptied(tenant)
    assert [message.metadata for message in tenant.ran()] == [{"answered": "x"}]
    assert len(outside.attempts) == 2 and len(outside.delivered) == 1


@simulated
async def test_a_refusal_takes_the_failure_route_at_once(world, outside):
    tenant = await world.tenant(one_call(next={"failure": "after"}))
    outside.failure = lambda _: CallFailed("no", {"statusCode": "400"})
    await send(tenant, [0])
    await emptied(tenant)
    assert [message.metadata for message in tenant.ran()] == [{"statusCode": "400", "error": "no"}]
    assert len(outside.attempts) == 1


@simulated
async def test_a_long_outbox_is_not_held_in_memory(world, outside):
    tenant = await world.tenant(one_call())
    outside.failure = down
    await send(tenant, range(200), devices=200, padding="x" * 100_000)
    await tenant.drained()
    await world.crash()
    await asyncio.sleep(20)
    (destination,) = world.engines[0].actor.plant.hub._destinations.values()
    (backlog,) = destination.backlogs
    assert backlog.depth == 200 and 0 < len(backlog.ready) < 25
    outside.failure = lambda _: None
    await emptied(tenant)
    assert sorted(outside.numbers()) == list(range(200))


@simulated
async def test_shadow_mode_records_and_goes_on(world, outside):
    tenant = await world.tenant(one_call(headers={"X-Key": "${secret:k}"}), shadow=True)
    await send(tenant, [7])
    await tenant.drained()
    (row,) = await tenant.rows(shadow_calls)
    request = json.loads(row.request)
    assert (request["url"], request["body"]) == ("http://x.invalid/d0", '{"n":7}')
    assert request["headers"]["X-Key"] == "${secret:k}"
    assert tenant.ran()[0].metadata["shadow"] == "true"
    assert not outside.attempts and not await tenant.rows(outbox)


MAIL = {"type": "send_email", "host": "h.invalid", "from": "a@h.invalid", "subject": "s"}
KAFKA = {"type": "publish_kafka", "topic": "t"}


@pytest.mark.parametrize(
    ("node", "good", "bad"),
    [
        (MAIL | {"to": "ops+$[v]@h.invalid"}, "north", "x@other.invalid, y"),
        (KAFKA | {"servers": "$[v].h.invalid:9092"}, "north", "other.invalid:9092,y"),
    ],
)
@simulated
async def test_a_part_of_an_address_cannot_name_another(world, node, good, bad):
    tenant = await world.tenant(chain(call=node), shadow=True)
    for value in (good, bad):
        await tenant.send("d", {"v": value})
    await tenant.drained()
    requests = [json.loads(row.request) for row in await tenant.rows(shadow_calls)]
    assert len(requests) == 1 and good in requests[0].get("to", requests[0].get("servers"))
    assert len(await tenant.dead_letters()) == 1


@pytest.mark.parametrize("seed", range(3))
def test_crashes_handovers_and_failures_keep_order_keys_and_effects(outside, monkeypatch, seed):
    for name, size in (("WINDOW_MAX", 24), ("LINE_MAX", 4), ("HEADINGS_PER_READ", 8)):
        monkeypatch.setattr(window, name, size)
    dice = random.Random(seed)

    async def scenario(world):
        nodes = chain(call=call(next="save", attempts=1000), save={"type": "save_telemetry"})
        tenant, sent = await world.tenant(nodes, partitions=2), defaultdict(list)
        outside.failure = lambda a: dice.random() < 0.2 and down(a)
        for start in range(0, 300, 25):
            batch = [
                tenant.message(f"d{min(dice.randrange(20), 12)}", {"n": n}, dice.choice((0, 0, 3)))
                for n in range(start, start + 25)
            ]
            for message in batch:
                sent[message.entity, Lane.of(message.priority)].append(message.body["n"])
            await tenant.append(batch)
            await asyncio.sleep(dice.choice((0.001, 0.03, 2)))
            if dice.random() < 0.4:
                await (world.crash() if dice.random() < 0.6 else world.start_engine())
        await emptied(tenant)
        stored = [reading["n"] for reading in await tenant.readings()]
        assert sorted(stored) == list(range(300))
        for numbers in sent.values():
            assert [n for n in dict.fromkeys(outside.numbers()) if n in numbers] == numbers
            assert [n for n in stored if n in numbers] == numbers
        assert len({(a.n, a.key) for a in outside.attempts}) == 300
        assert len({a.key for a in outside.attempts}) == 300

    simulate(scenario)
