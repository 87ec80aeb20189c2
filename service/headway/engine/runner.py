"""Takes a partition's messages through the chain, one at a time, and gives each its outcome."""

from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from headway.actors.mailbox import LANE_OF, LEVELS
from headway.engine.intake import Chunk, Intake, Item
from headway.engine.job import Job, KindHandler
from headway.engine.letters import write_letter
from headway.engine.suspects import Blame
from headway.model.errors import Invalid, NotFound, TryLater
from headway.model.lanes import (
    ATTRIBUTES,
    CANCEL,
    INTERNAL_TYPES,
    REFUSED,
    REPLAY,
    TELEMETRY,
    Lane,
)
from headway.model.message import NO_EXTRA, Message
from headway.rules.node import Later
from headway.rules.program import ROOT_CHAIN, Program, Step
from headway.transport.interface import Record

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

SUSPENDED = "a run is waiting"
DONE = "done"
# Far longer than a turn, so no message that is this far from expiry can reach it within one.
EXPIRY_MARGIN_MS = 1000


class Runner:
    def __init__(self, tenure: "Tenure") -> None:
        self.kinds: dict[str, KindHandler] = {CANCEL: tenure.gate.cancel}
        self.suspended = False
        """A run is half done, so the partition takes no mail and nothing may be cut."""
        self._tenure = tenure
        self._run = tenure.run
        self._intake = Intake(tenure)
        self._blame = Blame(tenure.run)
        self._chunks = [Chunk() for _ in LEVELS]
        # Of the message that is running:
        self._arrived: Message
        self._outcome = DONE
        self._level = 0
        self._revision = 0

    def take_turn(
        self, program: Program, level: int, mail: deque[Any], limit: int, deadline_s: float
    ) -> int:
        """Returns how many messages it took."""
        run, lane = self._run, LANE_OF[level]
        run.batch = run.batches[lane][-1]
        run.others = [b for b in run.batches[Lane(1 - lane)] if b.state or b.marks or b.rows]
        run.revision = self._revision = program.revision
        self._level = level
        stopwatch_s = self._tenure.context.clock.stopwatch_s
        left_s = deadline_s - stopwatch_s()
        chunk = self._next_chunk(program, level, mail)
        # A chunk left for a later turn has gone from the CPU's cache, and takes twice as long.
        deadline_s = stopwatch_s() + left_s
        limit, plain = min(limit, len(chunk.items)), self._lane_is_plain(lane, chunk)
        taken = 0
        while True:
            with self._blame:
                count = plain and self._take_plain(program, chunk, mail, limit - taken, deadline_s)
            count = count or self._take(program, chunk, mail)
            taken += count
            if not count or taken == limit or self.suspended or stopwatch_s() >= deadline_s:
                break
        if taken:
            run.batch.messages += taken
            run.batch.last = run.position
            if not (chunk.items or self.suspended):
                program.prepare(run, ())  # frees the chunk while it is in the CPU's cache
        return taken

    def _take_plain(
        self, program: Program, chunk: Chunk, mail: deque[Any], limit: int, deadline_s: float
    ) -> int:
        """Run messages that have no extra fields and whose state is in memory: the usual case."""
        tenure, run = self._tenure, self._run
        slots_of, stopwatch_s = tenure.state.entities.get, tenure.context.clock.stopwatch_s
        execute, root = program.execute, program.starts[ROOT_CHAIN]
        by_profile = any(profile.chain for profile in tenure.tenant.profiles.values())
        take_record = mail.popleft
        taken = unusual = 0
        for message in islice(chunk.items, limit):
            if type(message) is not Message or message.extra is not NO_EXTRA:
                break
            if (slots := slots_of(message.entity)) is None:
                break
            taken += 1
            run.position = take_record()[0]
            run.entity = message.entity
            run.slots = slots
            run.had_effect = False
            execute(run, tenure.start_of(program, message) if by_profile else root, message)
            if run.branched or run.failures or run.waiting or not run.had_effect:
                unusual += 1
                self._arrived, self._outcome = message, DONE
                self._settle(program)
                if self.suspended:
                    break
            if stopwatch_s() >= deadline_s:
                break
        if taken:
            del chunk.items[:taken]
            tenure.feeds[run.batch.lane].finished += taken
            tenure.count(run.batch.lane, DONE, taken - unusual)
        return taken

    def _next_chunk(self, program: Program, level: int, mail: deque[Any]) -> Chunk:
        chunk = self._chunks[level]
        if chunk.revision != program.revision:
            chunk.revision, chunk.memo = program.revision, {}
        self._run.memo = chunk.memo
        if not chunk.items:
            chunk.items = self._intake.decode(level, mail, self._tenure.context.settings.throughput)
            messages = [item for item in chunk.items if type(item) is Message]
            program.prepare(self._run, messages)
            for service in self._tenure.services:
                service.decoded(LANE_OF[level], messages)
        return chunk

    def _lane_is_plain(self, lane: Lane, chunk: Chunk) -> bool:
        """Whether a message with no extra fields can be run with no further question."""
        tenure, feed = self._tenure, self._tenure.feeds[lane]
        if (ttl_s := tenure.tenant.settings.lane(lane).ttl_s) is not None:
            safe_from = self._run.now_ms() - ttl_s * 1000 + EXPIRY_MARGIN_MS
            if any(type(item) is Message and item.arrival < safe_from for item in chunk.items):
                return False
        dropping = feed.drop_before and feed.drop_before > feed.unfinished(self._level)
        return not (dropping or tenure.actor.suspects.culprits)

    def _take(self, program: Program, chunk: Chunk, mail: deque[Any]) -> bool:
        """Handle the first item, whatever it is. False if it must wait for a load."""
        run, item = self._run, chunk.items[0]
        if not isinstance(item, Invalid):
            try:
                if not self._point_at(item, chunk):
                    return False
            except Invalid as error:
                item = error
        del chunk.items[0]
        record = mail.popleft()
        run.had_effect = False
        with self._blame:
            if isinstance(item, Job):
                run.position = item.name
                self._take_job(program, item)
            else:
                run.position = record[0]
                self._tenure.feeds[run.batch.lane].finished += 1
                self._take_record(program, item, record)
        return True

    def _point_at(self, item: Message | Job, chunk: Chunk) -> bool:
        entity = (item.message if isinstance(item, Job) else item).entity
        slots = self._tenure.state.entities.get(entity)
        if slots is None and (slots := self._intake.slots(entity, self._level)) is None:
            return False
        self._run.entity, self._run.slots = entity, slots
        return isinstance(item, Job) or self._intake.id_is_loaded(item, self._level, chunk)

    def _take_record(self, program: Program, item: Item, record: Record) -> None:
        run, tenure, lane = self._run, self._tenure, self._run.batch.lane
        if not isinstance(item, Message):
            run.entity = (record[1] or b"").decode(errors="replace")[:255]
            self._refuse("undecodable", str(item), record[2] or b"")
        elif item.type == REFUSED:
            self._refuse("refused", str(item.body.get("cause")), item)
        elif item.type == REPLAY:
            self._begin(program, item, "replayed")
        elif item.extra.continuation is not None:
            self._begin(program, item, "continued")
        elif item.type in INTERNAL_TYPES:
            self._begin(program, item, DONE)
        elif record[0] < tenure.feeds[lane].drop_before:
            tenure.count(lane, "dropped")
        elif self._is_culprit(item):
            tenure.count(lane, "dead")
        elif outcome := tenure.gate.stop_early(item):
            tenure.count(lane, outcome)
        else:
            self._begin_unless_expired(program, item)

    def _take_job(self, program: Program, job: Job) -> None:
        if not job.begin():
            return
        if job.accepted:
            self._begin_unless_expired(program, job.message)
        else:
            self._begin(program, job.message, "continued", job.error)

    def _refuse(self, reason: str, cause: str, arrived: bytes | Message) -> None:
        write_letter(self._run, reason, cause, arrived)
        self._tenure.count(self._run.batch.lane, "dead")

    def _is_culprit(self, message: Message) -> bool:
        run = self._run
        cause = self._tenure.actor.suspects.charge(run.batch, run.position)
        if cause is not None and message.type != REPLAY:  # whose letter is still there
            write_letter(run, "rejected", cause, message)
        return cause is not None

    def _begin_unless_expired(self, program: Program, message: Message) -> None:
        if cause := self._tenure.gate.expired(message):
            write_letter(self._run, "expired", cause, message)
            self._tenure.count(self._run.batch.lane, "expired")
        else:
            self._begin(program, message, DONE)

    def _begin(
        self, program: Program, message: Message, outcome: str, error: str | None = None
    ) -> None:
        self._arrived, self._outcome = message, outcome
        handler = self.kinds.get(message.type)
        if self._is_culprit(message):
            self._tenure.count(self._run.batch.lane, "dead" if outcome == DONE else outcome)
        elif handler is not None and message.extra.continuation is None:
            self._after_handler(program, handler(message))
        else:
            self._enter(program, message, error)

    def _after_handler(self, program: Program, result: Message | Later | None) -> None:
        if isinstance(result, Later):
            then: Callable[[Any], Any] = result.then
            self._suspend(result, lambda answer: self._after_handler(program, then(answer())))
        elif result is None:
            self._settle(program)
        else:
            self._arrived = result
            self._enter(program, result, None)

    def _enter(self, program: Program, message: Message, error: str | None) -> None:
        run, at = self._run, message.extra.continuation
        run.revision = program.revision
        run.derived = message.type in INTERNAL_TYPES if at is None else at.derived
        if at is None:
            program.execute(run, self._tenure.start_of(program, message), message)
        elif at.revision == program.revision and (at.chain, at.node) not in program.steps:
            self._lose(at.revision, _LOST)
        elif at.revision == program.revision:
            program.resume(run, at, message.with_extra(continuation=None), error)
        else:
            rules = self._tenure.actor.rules
            if (earlier := rules.compiled(at.revision)) is not None:
                self._enter(earlier, message, error)
            else:
                loading = Later(partial(rules.load, at.revision), lambda _: None)
                self._suspend(loading, partial(self._enter_loaded, program, message, error))
            return
        self._settle(program)

    def _enter_loaded(
        self, current: Program, message: Message, error: str | None, answer: Callable[[], Program]
    ) -> None:
        try:
            program = answer()
        except TryLater:
            raise
        except Exception as fault:  # No push can mend an old revision, so waiting is of no use.
            assert message.extra.continuation is not None
            why = _LOST if isinstance(fault, NotFound) else f"cannot start: {fault}"
            self._lose(message.extra.continuation.revision, why)
            self._settle(current)
        else:
            self._enter(program, message, error)

    def _lose(self, revision: int, why: str) -> None:
        cause = f"it was suspended on revision {revision}, which {why}"
        write_letter(self._run, "failed", cause, self._arrived)

    def _settle(self, program: Program) -> None:
        """The run has stopped: wait with it, or count it."""
        run, lane = self._run, self._run.batch.lane
        if run.waiting is not None:
            (step, message, later), run.waiting = run.waiting, None
            self._suspend(later, partial(self._go_on, program, step, message, later))
            return
        for failure in run.failures:
            write_letter(run, "failed", failure.cause, self._arrived, failure)
        self._tenure.count(
            lane, "dead" if run.failures and self._outcome == DONE else self._outcome
        )
        if not run.had_effect and self._outcome == DONE and self._arrived.type in _STORED_TYPES:
            self._tenure.count(lane, "unhandled")
        run.failures.clear()
        run.branched, run.callers, run.hops, run.revision = 0, (), 0, self._revision
        run.derived = False

    def _go_on(
        self,
        program: Program,
        step: Step,
        message: Message,
        later: Later,
        answer: Callable[[], Any],
    ) -> None:
        try:
            outcome = later.then(answer())
        except TryLater:
            raise  # an outage is never the message's fault
        except Exception as error:
            outcome = program.fail(self._run, step, message, error)
        program.proceed(self._run, step, message, outcome)
        self._settle(program)

    def _suspend(self, later: Later, resume: Callable[[Callable[[], Any]], None]) -> None:
        self.suspended = True
        self._tenure.actor.hold(SUSPENDED)
        self._tenure.actor.run_task(self._wait(later, resume))

    async def _wait(self, later: Later, resume: Callable[[Callable[[], Any]], None]) -> None:
        try:
            answer = partial(_identity, await later.wait())
        except Exception as error:
            answer = partial(_raise, error)
        tenure = self._tenure
        started = tenure.context.clock.stopwatch_s()
        self.suspended = False
        with self._blame:
            resume(answer)
        tenure.actor.share.charge(self._level, tenure.context.clock.stopwatch_s() - started)
        if not self.suspended:
            tenure.run_resumed()


# The log can hold a run from before the store was rewound.
_LOST = "the store has lost"
_STORED_TYPES = (TELEMETRY, ATTRIBUTES)


def _identity(value: Any) -> Any:
    return value


def _raise(error: Exception) -> Any:
    raise error
