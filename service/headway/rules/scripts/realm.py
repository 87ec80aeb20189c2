"""One QuickJS context, frozen, with the scripts that have been loaded into it."""

import re
from collections.abc import Callable
from importlib import resources
from typing import NamedTuple

import msgspec
import quickjs

from headway.rules.scripts.source import as_functions, line_in

RESULT_LENGTH_MAX = 1_000_000
GARBAGE_MAX_BYTES = 256 << 10
FAILED = "!"
# A failure with no room left for an error object throws null.
_OUT_OF_MEMORY = re.compile("(Internal|Syntax)Error: (out of memory|string too long)|null$")

_METER, _CALLS, _HARDEN = (
    resources.files(__package__).joinpath(f"{name}.js").read_text()
    for name in ("meter", "calls", "harden")
)

Interrupted: type[Exception] = quickjs.JSException
"""Raised by a call that ran out of time, or of the memory to report anything."""


class Loaded(NamedTuple):
    """A script's entry points in calls.js. Both answer "" where the work was too much."""

    one: Callable[[str, str, str, str], str]
    many: Callable[[str, str, str], str]


class Fault(msgspec.Struct, frozen=True):
    cause: str
    line: int | None = None
    out_of_memory: bool = False

    def __str__(self) -> str:
        return self.cause if self.line is None else f"line {self.line}: {self.cause}"


class Realm:
    def __init__(self, work_max: int | None = None) -> None:
        """`work_max` bounds the elements that built-in functions may touch in one call."""
        self._context = context = quickjs.Context()
        meter = context.eval(_METER)(work_max or float("inf"))
        self._wrap = context.eval(_CALLS)(RESULT_LENGTH_MAX, meter)
        context.eval(_HARDEN)
        # All code has the same file name, so scripts are told apart by starting further down.
        self._lines_before = max(text.count("\n") for text in (_METER, _CALLS, _HARDEN)) + 1
        self._loaded: dict[str, Loaded] = {}
        self._own_bytes = self._used_bytes()
        self._time_s, self._memory_bytes = -1.0, 0

    def set_limits(self, time_s: float, memory_mb: int) -> None:
        self._time_s, self._memory_bytes = time_s, memory_mb << 20
        self._apply_limits()

    def load(self, source: str) -> Loaded:
        """`source` must have passed `check_syntax`."""
        if source not in self._loaded:
            self._context.set_time_limit(-1)
            self._context.set_memory_limit(-1)
            before = self._used_bytes()
            pick = self._wrap(self._context.eval("\n" * self._lines_before + as_functions(source)))
            self._loaded[source] = Loaded(pick(False), pick(True))
            # Its code must not count against other scripts. A collection may have run meanwhile.
            self._own_bytes += max(self._used_bytes() - before, 0)
            self._apply_limits()
        return self._loaded[source]

    def is_cluttered(self) -> bool:
        """Whether calls have left much behind: cycles, or promise jobs, which never run."""
        return self._used_bytes() - self._own_bytes > GARBAGE_MAX_BYTES

    def fault_in(self, answer: str) -> Fault:
        """Read an answer that starts with `FAILED`."""
        return self.fault(*msgspec.json.decode(answer[1:]))

    def fault(self, cause: str, stack: str) -> Fault:
        return Fault(cause, line_in(stack, self._lines_before), bool(_OUT_OF_MEMORY.match(cause)))

    def _used_bytes(self) -> int:
        return int(self._context.memory()["malloc_size"])

    def _apply_limits(self) -> None:
        self._context.set_time_limit(self._time_s)
        self._context.set_memory_limit(self._own_bytes + self._memory_bytes)
