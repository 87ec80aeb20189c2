"""An actor: its mail, its place in the hierarchy, and its life under supervision."""

import asyncio
import logging
from collections import deque
from collections.abc import Coroutine
from typing import Any, TypeVar

from headway.actors.backoff import Backoff
from headway.actors.mailbox import LANE_OF, LEVELS_OF, Mailbox
from headway.actors.scheduler import Scheduler, Share
from headway.model.errors import HeadwayError, TryLater
from headway.model.lanes import Lane

A = TypeVar("A", bound="Actor")

_NOT_RUNNING = "not running"
# An actor that ran this long before failing starts its backoff afresh.
HEALTHY_AFTER_S = 10

log = logging.getLogger(__name__)


class Actor:
    """Data, not a task: the scheduler calls it when it has mail.

    An exception from `start`, from a turn or from one of its tasks stops the actor, and it is
    started again after a backoff. Meanwhile its mail waits and `trouble` names the cause.
    """

    backoff = Backoff()
    outage_backoff = Backoff(longest_s=1)

    def __init__(
        self,
        name: str,
        parent: "Actor | Scheduler",
        *,
        share: Share | None = None,
        capacity: int = 1024,
    ) -> None:
        self.parent = parent if isinstance(parent, Actor) else None
        self.scheduler: Scheduler = parent.scheduler if isinstance(parent, Actor) else parent
        self.share: Share = share or (self.parent.share if self.parent else Share())
        self.name = name
        self.path: str = f"{self.parent.path}/{name}" if self.parent else name
        self.children: dict[str, Actor] = {}
        self.mailbox = Mailbox(capacity)
        self.trouble: str | None = None
        self.restarts = 0
        self.alive = False
        self._failures = 0
        self._running_since: float | None = None
        self._holds: dict[Lane, set[str]] = {lane: {_NOT_RUNNING} for lane in Lane}
        self._tasks: dict[asyncio.Task[None], None] = {}

    # What a subclass supplies.

    async def start(self) -> None:
        """Get ready for mail."""

    def receive(self, message: Any) -> None:
        raise NotImplementedError

    def take_turn(self, level: int, mail: deque[Any], limit: int, deadline_s: float) -> None:
        """Take mail from the left. Override it to handle mail in bulk."""
        for _ in range(min(limit, len(mail))):
            self.receive(mail.popleft())
            if self._holds[LANE_OF[level]] or self.scheduler.stopwatch_s() >= deadline_s:
                return

    def stopped(self) -> None:
        """Let go of whatever `start` set up, even if it did not finish."""

    def status_changed(self) -> None:
        """The actor has started or failed."""

    # Mail.

    def tell_all(self, level: int, messages: list[Any]) -> None:
        """Raises `MailboxFull`, and then adds none of them."""
        self.mailbox.add(level, messages)
        self._offer(level)

    def tell_control(self, message: Any) -> None:
        """On the high lane above every level, and read even while the actor is held."""
        self.mailbox.control.append(message)
        self.scheduler.offer_control(self)

    def hold(self, reason: str, *lanes: Lane) -> None:
        """Take no mail from these lanes (both, if none is named) until `release`."""
        for lane in lanes or Lane:
            self._holds[lane].add(reason)
            self.scheduler.withdraw(self, lane)

    def release(self, reason: str, *lanes: Lane) -> None:
        for lane in lanes or Lane:
            if reason in self._holds[lane]:
                self._holds[lane].remove(reason)
                for level in LEVELS_OF[lane]:
                    self._offer(level)

    def read_control(self) -> None:
        while self.mailbox.control and self.alive:
            try:
                self.receive(self.mailbox.control.popleft())
            except Exception as error:
                self.fail(error)

    def read_mail(self, level: int, limit: int, deadline_s: float) -> None:
        try:
            self.take_turn(level, self.mailbox.levels[level], limit, deadline_s)
        except Exception as error:
            self.fail(error)
        self._offer(level)

    def _offer(self, level: int) -> None:
        if self.mailbox.levels[level] and not self._holds[LANE_OF[level]]:
            self.scheduler.offer(self, level)

    # Life.

    @property
    def running(self) -> bool:
        return self._running_since is not None

    def launch(self: A) -> A:
        self.alive = True
        if self.parent is not None:
            self.parent.children[self.name] = self
        self.run_task(self._start_after(0))
        return self

    def run_task(self, work: Coroutine[Any, Any, None]) -> None:
        """Run a coroutine that ends when the actor stops."""
        task = asyncio.create_task(work, name=self.path)
        self._tasks[task] = None
        task.add_done_callback(self._task_done)

    def restart(self) -> None:
        """Start afresh at once, as after a change that may have cured a failure."""
        self._failures = 0
        self._halt()
        if self.alive:
            self.run_task(self._start_after(0))

    def fail(self, error: BaseException) -> None:
        if not self.alive:
            return
        since = self._running_since
        if since is not None and asyncio.get_running_loop().time() - since >= HEALTHY_AFTER_S:
            self._failures = 0
        self._failures += 1
        self.restarts += 1
        expected = isinstance(error, HeadwayError)
        trouble = str(error) if expected else f"{type(error).__name__}: {error}"
        if trouble != self.trouble:
            level = logging.WARNING if isinstance(error, TryLater) else logging.ERROR
            log.log(level, "%s: %s", self.path, trouble, exc_info=None if expected else error)
        self.trouble = trouble
        self._halt()
        backoff = self.outage_backoff if isinstance(error, TryLater) else self.backoff
        self.run_task(self._start_after(backoff.delay_s(self._failures)))
        self.status_changed()

    def stop(self) -> None:
        """End the actor for good, children first."""
        for child in list(self.children.values()):
            child.stop()
        self.alive = False
        self._halt()
        if self.parent is not None and self.parent.children.get(self.name) is self:
            del self.parent.children[self.name]

    async def _start_after(self, delay_s: float) -> None:
        if delay_s:
            await asyncio.sleep(delay_s)
        await self.start()
        if asyncio.current_task() in self._tasks:
            self._running_since = asyncio.get_running_loop().time()
            self.trouble = None
            self.release(_NOT_RUNNING)
            self.status_changed()

    def _halt(self) -> None:
        self._running_since = None
        self.hold(_NOT_RUNNING)
        tasks, self._tasks = self._tasks, {}
        for task in tasks:
            task.cancel()
        self.stopped()

    def _task_done(self, task: "asyncio.Task[None]") -> None:
        error = None if task.cancelled() else task.exception()
        if task in self._tasks:
            del self._tasks[task]
            if error is not None:
                self.fail(error)
