"""The scripts of one tenant and revision."""

import msgspec

from headway.model.clock import Clock
from headway.rules.scripts.overruns import Overruns
from headway.rules.scripts.realm import Realm
from headway.rules.scripts.script import SHORT_LIMIT_S, WORK_MAX, Script
from headway.rules.scripts.source import check_syntax

# Little memory keeps data small, and with it the steps that QuickJS cannot interrupt.
SHORT_MB = 1


class Quarantined(msgspec.Struct, frozen=True):
    name: str
    cause: str
    since_ms: int
    next_trial_ms: int


class Sandbox:
    def __init__(
        self,
        time_limit_ms: int = 500,
        memory_limit_mb: int = 32,
        clock: Clock = Clock(),  # noqa: B008 (frozen)
        overruns: Overruns | None = None,
    ) -> None:
        self.time_limit_ms = time_limit_ms
        self.memory_limit_mb = memory_limit_mb
        self.clock = clock
        self.overruns = overruns or Overruns(clock)
        self.isolated = False
        """Every call goes to a worker."""
        self._scripts: list[Script] = []
        self._realm: Realm | None = None

    def compile(self, source: str, name: str = "") -> Script:
        """Check a function body without running it, or raise `Invalid`.

        `name` stands for it in `quarantined`.
        """
        check_syntax(source)
        script = Script(self, source, name)
        self._scripts.append(script)
        return script

    def set_limits(self, time_limit_ms: int, memory_limit_mb: int) -> None:
        """New limits also give quarantined scripts a new start."""
        if (time_limit_ms, memory_limit_mb) == (self.time_limit_ms, self.memory_limit_mb):
            return
        self.time_limit_ms, self.memory_limit_mb = time_limit_ms, memory_limit_mb
        for script in self._scripts:
            script.quarantine.lift()

    def quarantined(self) -> list[Quarantined]:
        return [
            Quarantined(script.name, held.cause, held.since_ms, held.trial_ms)
            for script in self._scripts
            if (held := script.quarantine).since_ms is not None
        ]

    def realm(self) -> Realm:
        if self._realm is None:
            self._realm = Realm(WORK_MAX)
            self._realm.set_limits(SHORT_LIMIT_S, SHORT_MB)
        return self._realm

    def load_all(self) -> None:
        """Do now what each script's first call would."""
        for script in self._scripts:
            if script.guarded is not None:
                script.load()

    def discard_realm(self) -> None:
        """Free whatever has piled up in the context; the next call makes a new one."""
        self._realm = None
        for script in self._scripts:
            script.loaded = None
