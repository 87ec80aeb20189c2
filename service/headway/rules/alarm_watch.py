"""An alarm rule at work: it judges readings, follows their runs, and raises and clears."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from headway.model import lanes
from headway.model.lanes import WAKE, Lane
from headway.model.message import Message
from headway.rules.alarm_messages import SEVERITIES, alarm_message, clear_with
from headway.rules.alarms import CLEARED, UNCHANGED, UPDATED, AlarmType
from headway.rules.conditions import (
    ATTRIBUTES,
    BODY,
    LATEST,
    METADATA,
    Attribute,
    Condition,
    When,
    compile_verdict,
    flatten,
    keys_read,
)
from headway.rules.edits import fingerprint, json_of
from headway.rules.lookups import Lookups
from headway.rules.node import SUCCESS, Handler, Outcome, Route, Site
from headway.rules.run import Run
from headway.rules.streaks import WAITING_MAX, Need, Reading, Track, dequeue, enqueue
from headway.rules.templates import Template
from headway.rules.waking import SETTLE_MS, from_held, held_form, horizon, retry_at, wake_at

ESCALATED = "escalated"

LOOK_EVERY_MS = 1000
CROWD = WAITING_MAX * 9 // 10
# Older readings that arrive this far apart are two uploads, with live ones perhaps between them.
UPLOAD_GAP_MS = 60_000
# The nth reading that waits is kept whole if it has at most an nth of this many characters.
WAITING_CHARACTERS = 32_000


class Level(NamedTuple):
    when: When
    severity: str | None
    """None for the level that clears, which is the last."""
    for_s: float | Attribute
    times: int | Attribute
    applies: Callable[[int], bool] | None
    details: Template | None


class State(msgspec.Struct, array_like=True):
    version: int
    waiting: list[Reading] = []
    live: Track = msgspec.field(default_factory=Track)
    late: Track = msgspec.field(default_factory=Track)
    """For readings that came after newer ones had been judged."""
    due: int | None = None
    silence: int = 0
    """The time at which silence last completed a run."""
    may_raise: bool = False
    """Some reading that waits may meet a raising condition."""


class Watch:
    def __init__(
        self, site: Site, alarm: AlarmType, levels: Sequence[Level], emit: str, urgent: bool
    ) -> None:
        self._site, self._alarm, self._levels = site, alarm, levels
        self._emit, self._urgent = emit, urgent
        self._slot, self._judged = site.slot, f"{site.slot}:judged"
        self._version = fingerprint([(level.when, level.severity) for level in levels])
        self._verdicts = [
            (1 << number, compile_verdict(level.when), level.applies)
            for number, level in enumerate(levels)
        ]
        self._raising = sum(1 << n for n, level in enumerate(levels) if level.severity)
        self._clearing = (1 << len(levels)) - 1 - self._raising
        self._conditions = [each for level in levels for each in flatten(level.when)]
        self._keys = _top_keys(self._conditions, BODY, LATEST)
        self._attribute_keys = _top_keys(self._conditions, ATTRIBUTES)
        self._reads_any = any(
            (each.source == METADATA or each.exists is not None)
            and not (self._keys and _same_for_each_reading(each))
            for each in self._conditions
        )
        self._limits = [
            limit
            for level in levels
            for limit in (level.for_s, level.times)
            if isinstance(limit, Attribute)
        ]
        self._fixed_needs = None if self._limits else self._needs(None)
        self._at_once = bool(self._fixed_needs and all(n.at_once for n in self._fixed_needs))

    def handler(self) -> Handler:
        limits = [Condition(key="limit", above=limit) for limit in self._limits]
        judge = Lookups(keys_read((*self._conditions, *limits))).around(self._judge)
        keys, attribute_keys = self._keys, self._attribute_keys

        def handle(run: Run, message: Message) -> Outcome:
            body = message.body
            if type(body) is dict and (
                not keys.isdisjoint(body)
                or message.type == WAKE
                or (message.type == lanes.ATTRIBUTES and not attribute_keys.isdisjoint(body))
                or (message.type == lanes.TELEMETRY and self._reads_any)
            ):
                return judge(run, message)
            return SUCCESS

        return handle

    def _needs(self, sources: Any) -> list[Need]:
        def number(limit: float | Attribute) -> float:
            given = (limit.number(sources) or 0) if isinstance(limit, Attribute) else limit
            return min(given, 1e9)

        return [
            Need(round(number(level.for_s) * 1000), round(number(level.times)), level.applies)
            for level in self._levels
        ]

    def _judge(self, run: Run, message: Message, sources: Any = None) -> Outcome:
        needs = self._fixed_needs or self._needs(sources)
        if message.type == WAKE:
            return horizon(run).looking(run, message.ts, partial(self._wake, run, needs))
        yes = no = 0
        for bit, verdict, applies in self._verdicts:
            holds = verdict(message.body, sources)
            if holds and (applies is None or applies(message.time)):
                yes |= bit
            elif holds is not None:
                no |= bit
        if self._at_once:
            return self._outcome(self._act(run, message, _first(yes)) if yes else None, message)
        if not yes | no:
            return SUCCESS
        settled = self._settled(run, message)
        if settled < message.arrival + bool(message.priority):
            return self._look_and_follow(run, message, needs, yes, no)
        if (
            yes == self._clearing
            and run.get(self._slot) is None
            and self._alarm.active(run) is None
            and run.advance(self._judged, message)
        ):  # The usual reading: all is well, and was before.
            self._alarm.clear(run, message)
            return SUCCESS
        return self._follow(run, self._load(run), message, needs, yes, no, settled)

    def _settled(self, run: Run, reading: Message | Reading) -> int:
        return horizon(run).settled(run, reading.priority, reading.arrival, self._urgent)

    def _look_and_follow(
        self, run: Run, message: Message, needs: list[Need], yes: int, no: int
    ) -> Outcome:
        state, now = self._load(run), run.now_ms()
        # A burst would fill the room before it had settled. By now its request is in the log.
        crowded = len(state.waiting) >= CROWD

        def follow() -> Outcome:
            settled = self._settled(run, message)
            if crowded:
                settled = min(settled + SETTLE_MS + 1, message.arrival + bool(message.priority))
            return self._follow(run, state, message, needs, yes, no, settled)

        since = min(message.arrival, now) if crowded else now - LOOK_EVERY_MS
        return horizon(run).looking(run, since, follow)

    def _follow(
        self,
        run: Run,
        state: State,
        message: Message,
        needs: list[Need],
        yes: int,
        no: int,
        settled: int,
    ) -> Outcome:
        routes, time = [], message.time
        at_once = yes & self._raising and sum(need.at_once << n for n, need in enumerate(needs))
        at_once &= self._raising
        held = held_form(message)
        if len(message.text) * len(state.waiting) > WAITING_CHARACTERS:
            kept = {key: raw for key, raw in message.raw_fields().items() if key in self._keys}
            held[-2] = json_of(kept) if sum(map(len, kept.values())) < 200 else "{}"
        reading = Reading(time, message.arrival, message.priority, yes, no, time, held)
        is_older = (time, message.arrival) < tuple(run.slots.get(self._judged, ()))
        if not is_older and settled < message.arrival + bool(message.priority) and yes & at_once:
            # What needs no run does not wait for the readings that this one overtook.
            routes += self._act(run, message, _first(yes & at_once))
            reading = replace(reading, yes=yes & ~at_once)
        if is_older:
            routes += self._take_older(run, state, needs, reading, message)
        else:
            enqueue(state.waiting, reading)
            state.may_raise |= bool(yes & self._raising)
        routes += self._take_settled(run, state, needs, settled, time)
        self._save(run, state, needs)
        return self._outcome(routes, message)

    def _wake(self, run: Run, needs: list[Need]) -> Outcome:
        state, routes = self._load(run), []
        state.due = None
        newest_by_lane = {bool(each.priority): each for each in state.waiting}
        for each in newest_by_lane.values():
            routes += self._take_settled(run, state, needs, self._settled(run, each), each.time)
        state.may_raise = any(each.yes & self._raising for each in state.waiting)
        if not state.waiting and (last := state.live.last):
            silent_ms = min(horizon(run).reached(run, lane) for lane in Lane) - last.arrival
            for deadline, number in state.live.pass_time(needs, last.time + silent_ms + 1):
                state.silence = deadline
                routes += self._act(run, _cause(run, last, deadline), number)
        self._save(run, state, needs)
        return routes

    def _take_settled(
        self, run: Run, state: State, needs: list[Need], settled: int, until: int
    ) -> list[Route]:
        routes = []
        for reading in dequeue(state.waiting, settled, until):
            run.advance(self._judged, _cause(run, reading, reading.time))
            routes += self._take(run, state.live, needs, reading, state.silence)
            if state.late.last and reading.arrival - state.late.last.arrival > UPLOAD_GAP_MS:
                state.late = Track()
        return routes

    def _take_older(
        self, run: Run, state: State, needs: list[Need], reading: Reading, message: Message
    ) -> list[Route]:
        run.advance(self._judged, message)  # It fails, and so rests on the newer one's commit.
        reading, last = state.live.amend(reading), state.late.last
        # A high reading that was slower than its own request's normal ones had them as neighbours.
        raced = reading.priority and reading.arrival <= run.slots[self._judged][1]
        if last and (
            raced or reading.time < last.time or reading.arrival - last.arrival > UPLOAD_GAP_MS
        ):
            state.late = Track()
        return self._take(run, state.late, needs, reading, 0)

    def _take(
        self, run: Run, track: Track, needs: list[Need], reading: Reading, not_before: int
    ) -> list[Route]:
        routes = []
        if track.streaks and (last := track.last):
            for deadline, number in track.pass_time(needs, reading.time):
                routes += self._act(run, _cause(run, last, deadline), number)
        first = track.take(needs, reading)
        if first is None and reading.yes & self._clearing and self._alarm.active(run) is None:
            first = len(needs) - 1  # With nothing to clear, it only records the verdict.
        if first is not None:
            routes += self._act(run, _cause(run, reading, not_before), first)
        if self._clearing and self._alarm.active(run) is None:
            track.streaks.pop(len(needs) - 1, None)
        return routes

    def _act(self, run: Run, cause: Message, number: int) -> list[Route]:
        level, alarm_type = self._levels[number], self._alarm
        if level.severity is None:
            if level.details and alarm_type.active(run):
                alarm = clear_with(run, alarm_type, cause, level.details.render(run, cause))
            else:
                alarm = alarm_type.clear(run, cause)
            return [Route(CLEARED, alarm_message(cause, alarm, self._emit))] if alarm else []
        before = alarm_type.active(run)
        severity = min(level.severity, (before or level).severity or "", key=SEVERITIES.index)
        if before and cause.time < before.start_ts:
            severity = level.severity
        details = level.details.render(run, cause) if level.details else cause.text
        relation, alarm = alarm_type.trigger(run, cause, severity, details)
        if before and alarm.id == before.id and severity != before.severity:
            if relation != UPDATED:
                alarm = alarm_type.save(run, alarm._replace(severity=severity))
            relation = ESCALATED
        if relation == UNCHANGED or relation not in self._site.routed:
            return []
        return [Route(relation, alarm_message(cause, alarm, self._emit))]

    def _outcome(self, routes: list[Route] | None, message: Message) -> Outcome:
        return [*routes, Route(SUCCESS, message)] if routes else SUCCESS

    def _load(self, run: Run) -> State:
        held = run.get(self._slot)
        if type(held) is list:
            held = msgspec.convert(held, State, str_keys=True)
        if held is None or held.version != self._version:
            return State(self._version)
        return replace(held, waiting=held.waiting[:], live=held.live.copy(), late=held.late.copy())  # type: ignore[no-any-return]

    def _save(self, run: Run, state: State, needs: list[Need]) -> None:
        due = self._due(run, state, needs)
        if due is None:
            if state.due is not None:
                run.clear_timer(self._slot)
            state.due = None
        else:
            due = due if due > run.now_ms() else retry_at(run, due)
            if state.due is None or due < state.due:
                state.due = due
                # A verdict waits for the normal lane in any case.
                wake_at(run, self._site, due, 0)
        if state.waiting or state.live.streaks or state.late.streaks:
            run.put(self._slot, state)
        elif self._slot in run.slots:
            run.put(self._slot, None)
        run.had_effect = True

    def _due(self, run: Run, state: State, needs: list[Need]) -> int | None:
        """When something will be to do, if no reading comes."""
        live = state.live
        if not state.waiting:
            deadlines = live.deadlines(needs)
            if not (deadlines and live.last):
                return None
            # Silence is counted from the arrival, as the device's clock may be behind.
            return live.last.arrival + max(0, deadlines[0][0] - live.last.time)
        if live.streaks or state.may_raise or self._alarm.active(run):
            return state.waiting[0].arrival + SETTLE_MS + 1
        return None


def _top_keys(conditions: Sequence[Condition], *sources: str) -> frozenset[str]:
    keys = [each.key for each in conditions if each.key and each.source in sources]
    return frozenset([*keys, *(key.partition(".")[0] for key in keys)])


def _same_for_each_reading(condition: Condition) -> bool:
    if condition.source == METADATA:
        return condition.key in ("deviceName", "deviceType")
    return condition.source not in (BODY, LATEST)


def _first(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


def _cause(run: Run, reading: Reading, time: int) -> Message:
    """The reading's message, moved on to a time if that is later."""
    message = from_held(run, reading.message)
    if time > reading.time:
        message.ts, message.arrival = time, reading.arrival + time - reading.time
    return message
