"""Samples waits and times. One message stands for its chunk, so the others pay nothing."""

from collections import defaultdict
from functools import partial
from random import Random
from typing import TYPE_CHECKING

from headway.engine.job import Service
from headway.engine.meters import TenantMeter
from headway.engine.rules import RulesActor
from headway.model.lanes import Lane
from headway.model.message import Message
from headway.rules.node import Outcome
from headway.rules.observing import Ended
from headway.rules.program import Step
from headway.rules.run import Run
from headway.store.batch import Batch

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

# A timed call costs some 3 µs, so timing takes at most a thousandth of an engine's time.
CALLS_PER_TIMING = 32
TENANT_TIMING_GAP_S = 1
ENGINE_TIMING_GAP_S = 0.1

_random = Random(0).random


class Metering(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._meters = tenure.actor.plant.meters
        self._meter = self._meters.tenant(tenure.tenant)
        self._clock = tenure.context.clock
        self._begun: defaultdict[Batch, list[tuple[float, int]]] = defaultdict(list)

    def decoded(self, lane: Lane, messages: list[Message]) -> None:
        meter, meters, rules = self._meter, self._meters, self.tenure.actor.rules
        if rules.program is not meter.program and rules.program is not None:
            meter.follow(rules.program)
        if not meters.sampling:
            return
        now_s = self._clock.stopwatch_s()
        if now_s >= meter.next_timing_s and (
            now_s >= meters.next_timing_s or not meter.next_timing_s
        ):
            meter.next_timing_s = now_s + TENANT_TIMING_GAP_S
            meters.next_timing_s = now_s + ENGINE_TIMING_GAP_S
            rules.watch(meter, _Timing(rules, meter).visit)
        if weight := len(messages):
            self._begun[self.tenure.run.batch].append((now_s, weight))
            message = messages[int(_random() * weight)]
            if message.extra.continuation is None:  # its arrival is that of the run's start
                meter.wait[lane].add(max(0, self._clock.now_ms() - message.arrival) / 1000, weight)

    def committed(self, batch: Batch) -> None:
        if begun := self._begun.pop(batch, None):
            now_s, histogram = self._clock.stopwatch_s(), self._meter.processing[batch.lane]
            for started_s, weight in begun:
                histogram.add(now_s - started_s, weight)


class _Timing:
    """Times a tenant's next few calls of nodes, and then stops watching."""

    def __init__(self, rules: RulesActor, meter: TenantMeter) -> None:
        self._rules, self._meter = rules, meter
        self._left = CALLS_PER_TIMING
        self._run: object = None

    def visit(self, run: Run, step: Step, message: Message) -> Ended | None:
        # Ending between runs gives the last nodes of a long chain their timings too.
        if self._left <= 0 and self._run != (run, run.position):
            self._rules.watch(self._meter, None)
            return None
        self._left, self._run = self._left - 1, (run, run.position)
        return partial(self._ended, step)

    def _ended(self, step: Step, outcome: Outcome | Exception, seconds: float) -> None:
        self._meter.timed(step, seconds)
