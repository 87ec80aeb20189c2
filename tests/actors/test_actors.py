import asyncio
from collections import Counter

import pytest

from headway.actors import Actor, MailboxFull, Scheduler, Share
from headway.model.errors import Invalid
from headway.model.lanes import Lane
from headway.model.virtual_time import VirtualLoop


def on_fake_clock(test):
    def run():
        async def main():
            loop = asyncio.get_running_loop()
            await test(Scheduler(loop.time, throughput=5))

        with asyncio.Runner(loop_factory=lambda: VirtualLoop(0)) as runner:
            runner.run(main())

    return run


class Worker(Actor):
    """Each message costs `cost_s` of the fake clock."""

    def __init__(self, name, parent, seen, cost_s=0.0001, **options):
        super().__init__(name, parent, **{"capacity": 100_000} | options)
        self.seen, self.cost_s = seen, cost_s
        self.launch()

    def tell(self, message, level=0):
        self.tell_all(level, [message])

    def receive(self, message):
        if message == "poison":
            raise Invalid("poisoned")
        self.seen.append(message)
        asyncio.get_running_loop().elapsed_s += self.cost_s


@on_fake_clock
async def test_control_then_levels_then_normal(scheduler):
    seen = []
    actor = Worker("a", scheduler, seen)
    await asyncio.sleep(1)
    actor.tell("normal")
    actor.tell("low", level=1)
    actor.tell("top", level=9)
    actor.tell_control("control")
    await asyncio.sleep(1)
    assert seen == ["control", "top", "low", "normal"]


@on_fake_clock
async def test_actors_alternate_by_throughput(scheduler):
    seen = []
    root = Actor("root", scheduler).launch()
    for name in "ab":
        Worker(name, root, seen).tell_all(0, [name] * 10)
    await asyncio.sleep(1)
    assert "".join(seen) == "aaaaabbbbbaaaaabbbbb"


@on_fake_clock
async def test_a_high_message_waits_for_at_most_the_running_job(scheduler):
    seen = []
    actor = Worker("a", scheduler, seen, cost_s=0.01)
    actor.tell_all(0, ["bulk"] * 1000)
    await asyncio.sleep(0.1)
    before = len(seen)
    actor.tell("urgent", level=9)
    await asyncio.sleep(0.1)
    assert 0 < before <= seen.index("urgent") <= before + 1


@on_fake_clock
async def test_a_full_lane_refuses_only_its_own_mail(scheduler):
    actor = Worker("a", scheduler, [], capacity=2)
    actor.tell_all(0, [1, 2])
    with pytest.raises(MailboxFull):
        actor.tell(3)
    actor.tell(4, level=1)
    actor.tell(5, level=9)
    with pytest.raises(MailboxFull):
        actor.tell(6, level=5)
    assert [actor.mailbox.depth(lane) for lane in Lane] == [2, 2]


@on_fake_clock
async def test_the_normal_lane_keeps_its_share_of_time(scheduler):
    seen = []
    root = Actor("root", scheduler, share=Share(normal_share=0.3)).launch()
    Worker("cheap", root, seen, cost_s=0.0001).tell_all(0, ["normal"] * 50_000)
    Worker("costly", root, seen, cost_s=0.004).tell_all(5, ["high"] * 50_000)
    await asyncio.sleep(2)
    assert Counter(seen)["normal"] * 0.0001 == pytest.approx(0.6, rel=0.03)


@on_fake_clock
async def test_no_level_starves(scheduler):
    seen = []
    actor = Worker("a", scheduler, seen)
    for level in range(1, 10):
        actor.tell_all(level, [level] * 10_000)
    await asyncio.sleep(1)
    counts = Counter(seen)
    assert counts[9] / len(seen) == pytest.approx(0.8, abs=0.02)
    assert all(counts[level] / len(seen) > 0.02 for level in range(1, 9))


@on_fake_clock
async def test_shares_get_time_by_weight_on_either_lane(scheduler):
    seen = []
    Worker("a", scheduler, seen, 0.01, share=Share(weight=1)).tell_all(9, ["a"] * 10_000)
    Worker("b", scheduler, seen, 0.001, share=Share(weight=3)).tell_all(0, ["b"] * 10_000)
    await asyncio.sleep(10)
    assert Counter(seen)["a"] * 0.01 == pytest.approx(2.5, rel=0.03)


@on_fake_clock
async def test_idle_time_is_not_saved_up(scheduler):
    seen = []
    Worker("a", scheduler, seen, 0.001).tell_all(0, ["a"] * 10_000)
    late = Worker("b", scheduler, seen, 0.001)
    await asyncio.sleep(5)
    seen.clear()
    late.tell_all(0, ["b"] * 10_000)
    await asyncio.sleep(1)
    assert Counter(seen)["a"] == pytest.approx(500, abs=10)


@on_fake_clock
async def test_an_actor_that_cannot_start_backs_off_and_keeps_its_mail(scheduler):
    attempts, seen = [], []

    class Slow(Worker):
        async def start(self):
            attempts.append(round(asyncio.get_running_loop().time(), 1))
            if len(attempts) < 5:
                raise Invalid("no licence")

    actor = Slow("a", scheduler, seen)
    actor.tell("kept")
    await asyncio.sleep(1)
    assert (actor.trouble, seen) == ("no licence", [])
    await asyncio.sleep(1)
    assert (actor.trouble, seen, attempts) == (None, ["kept"], [0, 0.1, 0.3, 0.7, 1.5])


@on_fake_clock
async def test_a_failure_stays_in_its_actor(scheduler):
    seen = []
    root = Actor("root", scheduler).launch()
    broken, sound = Worker("a", root, seen), Worker("b", root, seen)
    broken.tell_all(0, ["poison", "after"])
    sound.tell("unharmed")
    await asyncio.sleep(1)
    assert (seen, broken.restarts, sound.restarts) == (["unharmed", "after"], 1, 0)


@on_fake_clock
async def test_stopping_a_parent_stops_its_children(scheduler):
    seen = []
    root = Actor("root", scheduler).launch()
    child = Worker("child", root, seen)
    await asyncio.sleep(1)
    root.stop()
    child.tell("too late")
    await asyncio.sleep(1)
    assert (seen, root.children, child.alive, child.path) == ([], {}, False, "root/child")


@on_fake_clock
async def test_a_trickle_of_high_mail_on_a_slow_loop_leaves_room_for_normal_work(scheduler):
    seen = []
    root = Actor("root", scheduler).launch()
    urgent = Worker("urgent", root, seen, cost_s=0.00001)
    Worker("bulk", root, seen).tell_all(0, ["normal"] * 10_000)
    for _ in range(100):
        urgent.tell("high", level=9)
        asyncio.get_running_loop().elapsed_s += 0.01
        await asyncio.sleep(0)
    assert seen.count("high") > 95
    assert seen.count("normal") > 400
