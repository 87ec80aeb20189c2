"""Keeps a tenant whose scripts have held up the event loop from doing so again."""

import time

from headway.model.clock import Clock

# Over three times the short limit, so only what QuickJS could not interrupt gets here.
STALL_S = 0.01
# Of the time, which keeps a tenant's stalls out of the others' 99th percentile.
STALLED_SHARE_MAX = 0.001
FORGIVEN_S = 0.03
# A shorter call costs no more than other nodes do.
COUNTED_FROM_S = 0.0001
# Reading the CPU time costs half as much as a call does, so a reading serves for this long.
READING_KEPT_S = 0.0005


class Overruns:
    """One tenant's account. It outlives revisions, so a new script brings no new chance."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._paid_ms = 0.0
        self._task: object = None
        self._task_s = 0.0
        self._read_at_s = self._cpu_s = 0.0

    def start(self) -> float:
        """Call before a script runs. Returns `time.perf_counter()`."""
        now_s = time.perf_counter()
        if now_s - self._read_at_s > READING_KEPT_S:
            self._read_at_s, self._cpu_s = now_s, time.thread_time()
        return now_s

    def cpu_of(self, wall_s: float) -> float:
        """How much of the time since `start` was this thread's doing, and not other processes'."""
        return min(wall_s, time.thread_time() - self._cpu_s)

    def add(self, cpu_s: float, task: object = None) -> None:
        """The calls for one task count together, as nothing else runs between them."""
        if task is None or task != self._task:
            self._task, self._task_s = task, 0
        self._task_s += cpu_s
        if self._task_s > STALL_S:
            owed_ms, self._task_s = self._task_s / STALLED_SHARE_MAX * 1000, 0
            self._paid_ms = max(self._paid_ms, self._clock.now_ms()) + owed_ms

    def is_barred(self) -> bool:
        """Whether the tenant's scripts must run in workers for now."""
        allowed_ms = FORGIVEN_S / STALLED_SHARE_MAX * 1000
        return self._paid_ms > 0 and self._paid_ms - self._clock.now_ms() > allowed_ms
