"""Gives each traced message a span from its turn to its commit, and one for each node within."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from opentelemetry.trace import Span, SpanKind

from headway.actors.mailbox import LEVELS_OF
from headway.engine.job import Job, Service
from headway.engine.spans import Attributes, Tracer, about_lane, carry, end
from headway.model.lanes import Lane
from headway.model.message import NO_EXTRA, Message
from headway.rules.node import Outcome, Route
from headway.rules.observing import Ended
from headway.rules.program import Step
from headway.rules.run import Run
from headway.store.batch import Batch

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

NODE_SPANS_MAX = 100


class Reloaded(Exception):
    """The partition was given up before the commit, so the message will run again."""


@dataclass(slots=True)
class _Traced:
    span: Span
    level: int
    batch: Batch | None = None
    """The one that holds its effects, once that is known."""
    node_spans: int = 0


def _observer(run: Run, step: Step, message: Message) -> Ended | None:
    traceparent = message.extra.traceparent
    return run.helpers[Spans].visit(traceparent, step) if traceparent else None


class Spans(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._tracer = tenure.actor.plant.meters.tracer
        self._open: dict[str, _Traced] = {}
        """By the traceparent that the message now carries."""
        self._not_yet_run: dict[str, _Traced] = {}
        self._watching = False
        tenure.run.helpers[Spans] = self

    async def run(self) -> None:
        if self._tracer is None:
            return
        try:
            await asyncio.Event().wait()
        finally:
            self.tenure.actor.rules.watch(self, None)
            for traced in self._open.values():
                end(traced.span, Reloaded())

    def decoded(self, lane: Lane, messages: list[Message]) -> None:
        if self._tracer is None:
            return
        if messages and self._not_yet_run:
            self._passed(messages[0].priority, self.tenure.run.batch)
        for message in messages or self._jobs_at_head(lane):
            if message.extra is not NO_EXTRA and (parent := message.extra.traceparent):
                self._begin(self._tracer, lane, message, parent)
        self._watch()

    def visit(self, traceparent: str, step: Step) -> Ended | None:
        traced = self._open.get(traceparent)
        if traced is None or self._tracer is None or traced.node_spans >= NODE_SPANS_MAX:
            return None
        traced.node_spans += 1
        traced.batch = self.tenure.run.batch
        about = {"headway.chain": step.chain, "headway.node": step.name}
        return partial(_node_ended, self._tracer.child(traced.span, step.name, about))

    def cutting(self, batch: Batch) -> None:
        if self._not_yet_run:
            for level in LEVELS_OF[batch.lane]:
                if not self.tenure.actor.mailbox.levels[level]:
                    self._passed(level, batch)

    def committed(self, batch: Batch) -> None:
        if self._open:
            for key in [key for key, traced in self._open.items() if traced.batch is batch]:
                self._not_yet_run.pop(key, None)
                end(self._open.pop(key).span)
            self._watch()

    def _begin(self, tracer: Tracer, lane: Lane, message: Message, parent: str) -> None:
        if (known := self._not_yet_run.get(parent)) and known.batch is None:
            return  # a job that was seen from another level's turn
        tenure = self.tenure
        about: Attributes = {
            **about_lane("process", tenure.tenant.name, lane),
            "messaging.destination.partition.id": str(tenure.actor.number),
            "headway.entity": message.entity,
            "headway.message.type": message.type,
            "headway.message.priority": message.priority,
            "headway.revision": tenure.run.revision,
        }
        if span := tracer.follow(parent, f"process {lane.label}", SpanKind.CONSUMER, about):
            key = carry(span, [message])
            self._open[key] = self._not_yet_run[key] = _Traced(span, message.priority)

    def _passed(self, level: int, batch: Batch) -> None:
        """The level's last chunk has run. A duplicate, for one, has visited no node."""
        for key in [key for key, traced in self._not_yet_run.items() if traced.level == level]:
            traced = self._not_yet_run.pop(key)
            traced.batch = traced.batch or batch

    def _watch(self) -> None:
        if self._watching != bool(self._not_yet_run):
            self._watching = not self._watching
            self.tenure.actor.rules.watch(self, _observer if self._watching else None)

    def _jobs_at_head(self, lane: Lane) -> Iterator[Message]:
        """A chunk with no records is one of timers and answers."""
        for level in LEVELS_OF[lane]:
            mail = self.tenure.actor.mailbox.levels[level]
            head = islice(mail, self.tenure.context.settings.throughput)
            yield from (job.message for job in takewhile(lambda item: type(item) is Job, head))


def _node_ended(span: Span, outcome: Outcome | Exception, seconds: float) -> None:
    if isinstance(outcome, Route | str):
        relation = outcome if isinstance(outcome, str) else outcome.relation
        span.set_attribute("headway.relation", relation[:255])
    end(span, outcome if isinstance(outcome, Exception) else None)
