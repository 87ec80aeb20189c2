"""A compiled revision, and the loop that takes a message through it."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from headway.model.message import Continuation, Message
from headway.rules.node import (
    FAILURE,
    Enter,
    Handler,
    Later,
    Leave,
    NodeFailure,
    Outcome,
    Preparer,
    Route,
    Site,
)
from headway.rules.run import Failure, Run

ROOT_CHAIN = "main"
# Splits multiply and a loop may never end, and a run holds its partition to its end.
BRANCHES_MAX = 10_000
BRANCHES_PER_TURN = 200
"""After this many, a run lets the other partitions have their turns."""
HOPS_MAX = 100

_PAUSE = Later(partial(asyncio.sleep, 0), lambda _: None)

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class Step:
    """A node in its place."""

    chain: str
    name: str
    handler: Handler
    next: dict[str, "Step"] = field(default_factory=dict)
    """The relations that lead to one node."""
    fan_out: dict[str, tuple["Step", ...]] = field(default_factory=dict)
    """The relations that lead to several."""
    calls: int = 0
    failures: int = 0


@dataclass(slots=True, eq=False)
class Program:
    """All the chains of one revision."""

    revision: int
    starts: dict[str, Step]
    steps: dict[tuple[str, str], Step]
    """By chain and node name."""
    preparers: list[Preparer] = field(default_factory=list)
    sites: dict[tuple[str, str], Site] = field(default_factory=dict)

    def prepare(self, run: Run, messages: Sequence[Message]) -> None:
        """These run next, and those of the last call are finished."""
        for prepare in self.preparers:
            prepare(run, messages)

    def execute(self, run: Run, step: Step, message: Message) -> None:
        """Run every branch to its end, depth first, or until `run.waiting` is set."""
        branches_run = 0
        while True:
            step.calls += 1
            try:
                outcome = step.handler(run, message)
            except Exception as error:
                outcome = self.fail(run, step, message, error)
            if type(outcome) is str:
                following = step.next.get(outcome)
                if following is not None:
                    step = following
                    continue
                if step.fan_out:
                    self._branch(run, step, outcome, message)
            elif type(outcome) is Route and outcome.relation in step.next:
                step, message = step.next[outcome.relation], outcome.message
                continue
            elif outcome is not None:
                self.follow(run, step, message, outcome)
            if not run.branches or run.waiting:
                return
            branches_run += 1
            if branches_run > BRANCHES_PER_TURN:
                run.waiting = (step, message, _PAUSE)
                return
            step, message, run.callers = run.branches.pop()

    def resume(self, run: Run, at: Continuation, message: Message, error: str | None) -> None:
        """Go on with a suspended run; with `error`, as if its node had failed."""
        step = self.steps[at.chain, at.node]
        run.callers, run.hops = at.callers, at.hops
        if at.hops > HOPS_MAX:
            self._die(run, step, message, f"the run was suspended over {HOPS_MAX} times: a loop?")
        elif error is not None:
            self.proceed(run, step, message, self.fail(run, step, message, NodeFailure(error)))
        elif at.relation is not None:
            self.proceed(run, step, message, at.relation)
        else:
            self.execute(run, step, message)

    def proceed(self, run: Run, step: Step, message: Message, outcome: Outcome) -> None:
        """Go on from an outcome that a step gave outside `execute`."""
        self.follow(run, step, message, outcome)
        if run.branches and not run.waiting:
            step, message, run.callers = run.branches.pop()
            self.execute(run, step, message)

    def follow(self, run: Run, step: Step, message: Message, outcome: Outcome) -> None:
        match outcome:
            case str():
                self._branch(run, step, outcome, message)
            case Route(relation, changed):
                self._branch(run, step, relation, changed)
            case list():
                for relation, changed in reversed(outcome):
                    self._branch(run, step, relation, changed)
            case Later():
                run.waiting = (step, message, outcome)
            case Enter(chain) if self._may_branch(run, step, message, 1):
                callers = (*run.callers, (step.chain, step.name))
                run.branches.append((self.starts[chain], message, callers))
            case Leave(relation) if run.callers:
                caller, run.callers = self.steps[run.callers[-1]], run.callers[:-1]
                self._branch(run, caller, relation, message)

    def fail(self, run: Run, step: Step, message: Message, error: Exception) -> Outcome:
        step.failures += 1
        cause = str(error)
        if not isinstance(error, NodeFailure):
            log.error("node %r of chain %r has a bug", step.name, step.chain, exc_info=error)
            cause = f"{type(error).__name__}: {error}"
        if FAILURE in step.next or FAILURE in step.fan_out:
            return Route(FAILURE, message.with_metadata({"error": cause}))
        self._die(run, step, message, cause)
        return None

    def _branch(self, run: Run, step: Step, relation: str, message: Message) -> None:
        single = step.next.get(relation)
        targets = (single,) if single else step.fan_out.get(relation, ())
        if self._may_branch(run, step, message, len(targets)):
            for target in reversed(targets):
                run.branches.append((target, message, run.callers))

    def _may_branch(self, run: Run, step: Step, message: Message, count: int) -> bool:
        """The first refusal ends the run."""
        if run.branched > BRANCHES_MAX:
            return False
        run.branched += count
        if run.branched > BRANCHES_MAX:
            run.branches.clear()
            self._die(run, step, message, f"the run made over {BRANCHES_MAX} branches")
        return run.branched <= BRANCHES_MAX

    def _die(self, run: Run, step: Step, message: Message, cause: str) -> None:
        at = Continuation(self.revision, step.chain, step.name, None, run.callers, 0, run.derived)
        run.failures.append(Failure(at, message, cause))
