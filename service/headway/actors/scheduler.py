"""Who takes the next turn.

Control messages go first. Then the share that has used the least time for its weight picks its
highest level, except that lower levels and the normal lane earn time while they are passed over.
"""

import asyncio
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING

from headway.actors.mailbox import LANE_OF, LEVELS, LEVELS_OF
from headway.model.lanes import Lane

if TYPE_CHECKING:
    from headway.actors.actor import Actor

TURN_S = 0.002
# How far high mail may run ahead of its share's fair time. It lets a busy share's urgent message
# pass the other shares' normal work, and is all that a flood can gain.
HIGH_CREDIT_S = 0.05
LOWER_LEVELS_SHARE = 0.2
# Of the normal lane's time, however many pushes come.
MAKE_WAY_SHARE_MAX = 0.1
_MAKING_WAY = "making way"
_SHORTEST_TURN_S = 1e-6
_QUIET_ROUND_S = 20e-6
_TURNS_PER_ROUND_MAX = 16
_NORMAL_OVERDUE_S = 4 * TURN_S

_used = attrgetter("used")


class Share:
    """The actors that share one account of processing time."""

    def __init__(self, weight: float = 1, normal_share: float = 0.2) -> None:
        self.weight = weight
        self.normal_share = normal_share
        self.busy_s = dict.fromkeys(Lane, 0.0)
        self.used = 0.0
        """Time divided by weight."""
        self.ready: tuple[dict[Actor, None], ...] = tuple({} for _ in LEVELS)
        """For each level, the actors with mail, in the order in which they go."""
        self._owed_normal_s = 0.0
        self._owed_lower_s = 0.0
        self._last_lower = 0

    def has_high(self) -> bool:
        return any(self.ready[1:])

    def pick_level(self, high: bool, normal: bool) -> int:
        if not high or (normal and self._owed_normal_s >= TURN_S):
            return 0
        *lower, top = (level for level in LEVELS[1:] if self.ready[level])
        if not lower or self._owed_lower_s < TURN_S:
            return top
        self._last_lower = max((n for n in lower if n < self._last_lower), default=lower[-1])
        return self._last_lower

    def charge(self, level: int, elapsed_s: float) -> None:
        self.used += elapsed_s / self.weight
        self.busy_s[LANE_OF[level]] += elapsed_s
        if level == 0:
            contested = self.has_high()
            self._owed_normal_s = self._owed_normal_s - elapsed_s if contested else 0.0
            return
        if self.ready[0]:
            self._owed_normal_s += elapsed_s * self.normal_share / (1 - self.normal_share)
        if any(self.ready[level + 1 :]):
            self._owed_lower_s -= elapsed_s
        elif any(self.ready[1:level]):
            self._owed_lower_s += elapsed_s * LOWER_LEVELS_SHARE / (1 - LOWER_LEVELS_SHARE)
        else:
            self._owed_lower_s = 0.0


class Scheduler:
    def __init__(self, stopwatch_s: Callable[[], float], throughput: int) -> None:
        self.stopwatch_s = stopwatch_s
        self.throughput = throughput
        """The most messages in one turn."""
        self._loop = asyncio.get_running_loop()
        self._controlled: dict[Actor, None] = {}
        self._shares: dict[Lane, dict[Share, None]] = {lane: {} for lane in Lane}
        """Those that have mail on each lane."""
        self._holds: dict[Lane, set[str]] = {lane: set() for lane in Lane}
        self._fair_time = 0.0
        self._planned = False
        self._urgent = self._in_turn = False
        self._way_again_at = 0.0
        self._seen_at = self._normal_at = self._aside_until = 0.0

    def hold(self, lane: Lane, reason: str) -> None:
        """Give no actor a turn on this lane until `release`."""
        self._holds[lane].add(reason)

    def release(self, lane: Lane, reason: str) -> None:
        if reason in self._holds[lane]:
            self._holds[lane].remove(reason)
            self._plan()

    def make_way(self, longest_s: float) -> Callable[[], None]:
        """Stop normal work for a change of many round trips, each of which would wait out a turn.

        Returns what ends the stop sooner.
        """
        if self._loop.time() < self._way_again_at:
            return lambda: None
        self._way_again_at = self._loop.time() + longest_s / MAKE_WAY_SHARE_MAX
        self.hold(Lane.NORMAL, _MAKING_WAY)
        self._loop.call_later(longest_s, self.release, Lane.NORMAL, _MAKING_WAY)
        until = self._loop.time() + longest_s

        def end() -> None:
            if self._loop.time() < until:
                self.release(Lane.NORMAL, _MAKING_WAY)

        return end

    def offer_control(self, actor: "Actor") -> None:
        self._controlled[actor] = None
        self._urgent = True
        self._plan()

    def offer(self, actor: "Actor", level: int) -> None:
        share = actor.share
        # The next turn of a flood is not news.
        self._urgent |= level > 0 and not (self._in_turn or share.has_high())
        share.ready[level][actor] = None
        self._shares[LANE_OF[level]][share] = None
        share.used = max(share.used, self._fair_time)  # Idle time is not saved up.
        self._plan()

    def withdraw(self, actor: "Actor", lane: Lane) -> None:
        for level in LEVELS_OF[lane]:
            actor.share.ready[level].pop(actor, None)
        self._forget_if_idle(actor.share, lane)

    def _forget_if_idle(self, share: Share, lane: Lane) -> None:
        if not (share.has_high() if lane is Lane.HIGH else share.ready[0]):
            self._shares[lane].pop(share, None)

    def _plan(self) -> None:
        if not self._planned:
            self._planned = True
            self._loop.call_soon(self._run)

    def _run(self) -> None:
        """Work for about one turn, and then go back to the event loop for more mail."""
        self._planned = False
        if self._loop_is_busy():
            self._plan()
            return
        while self._controlled:
            actor = next(iter(self._controlled))
            del self._controlled[actor]
            actor.read_control()
        until = self._seen_at + TURN_S
        for _ in range(_TURNS_PER_ROUND_MAX):
            if not (choice := self._pick()):
                return
            self._give_turn(*choice)
            self._plan()
            if choice[1] == 0 or self._seen_at >= until or self._controlled:
                return
            # A slow loop brings a little high mail in every round. Normal work earns no time by
            # that, and would never have a round to itself.
            overdue = self._seen_at - self._normal_at > _NORMAL_OVERDUE_S
            if not (overdue or self._shares[Lane.HIGH]):
                return

    def _loop_is_busy(self) -> bool:
        """Whether to stand aside for the loop's other work, which gets as long as a turn.

        A request or a query takes many rounds of the loop. With a long turn in every round, it
        would take that many milliseconds.
        """
        now = self.stopwatch_s()
        round_s, self._seen_at = now - self._seen_at, now
        if self._urgent or round_s < _QUIET_ROUND_S or now >= self._aside_until:
            self._urgent = False
            return False
        return True

    def _pick(self) -> tuple[Share, int] | None:
        high_open, normal_open = not self._holds[Lane.HIGH], not self._holds[Lane.NORMAL]
        high = min(self._shares[Lane.HIGH], key=_used, default=None)
        normal = min(self._shares[Lane.NORMAL], key=_used, default=None)
        share = normal if normal_open else None
        if high and high_open and not (share and share.used < high.used - HIGH_CREDIT_S):
            share = high
        if share is None:
            return None
        self._fair_time = max(self._fair_time, min(each.used for each in (high, normal) if each))
        has_normal = normal_open and bool(share.ready[0])
        return share, share.pick_level(high_open and share.has_high(), has_normal)

    def _give_turn(self, share: Share, level: int) -> None:
        ready = share.ready[level]
        actor = next(iter(ready))
        del ready[actor]
        started = self.stopwatch_s()
        self._in_turn = True
        actor.read_mail(level, self.throughput, started + TURN_S)
        self._in_turn = False
        self._forget_if_idle(share, LANE_OF[level])
        ended = self._seen_at = self.stopwatch_s()
        self._aside_until = ended + min(ended - started, TURN_S)
        if level == 0:
            self._normal_at = ended
        share.charge(level, max(ended - started, _SHORTEST_TURN_S))
