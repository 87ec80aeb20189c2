"""The actor that keeps a tenant's chains compiled."""

import asyncio
from collections.abc import Callable

from headway.actors import Actor
from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.rules.aside import is_large, read_aside
from headway.rules.compiler import compile_revision
from headway.rules.observing import Observer, observe
from headway.rules.program import Program
from headway.rules.scripts import Overruns, Sandbox
from headway.store import registry

SWITCH_S = 0.03
EARLIER_REVISIONS_KEPT = 8


class RulesActor(Actor):
    """If the current revision cannot start, `program` is None and mail waits in the log."""

    def __init__(
        self, parent: Actor, context: Context, tenant: Tenant, switched: Callable[[], None]
    ) -> None:
        super().__init__("rules", parent)
        self.program: Program | None = None
        self.sandboxes: dict[int, Sandbox] = {}
        self._context = context
        self._tenant = tenant
        self._switched = switched
        self._wanted = tenant.revision, tenant.chains
        self._overruns = Overruns(context.clock)
        self._programs: dict[int, Program] = {}
        self._attempted = asyncio.Event()
        self._observers: dict[object, Observer] = {}

    def configure(self) -> None:
        tenant = self._tenant
        for sandbox in self.sandboxes.values():
            self._limit(sandbox)
        revision, chains = self._wanted
        # Chains that cannot start keep their backoff, whatever their revision's number.
        if chains != tenant.chains or (revision != tenant.revision and not self.trouble):
            if tenant.revision <= max(self._programs, default=0):
                # The store was rewound, and will give these numbers to other revisions.
                self.program = None
                self._programs.clear()
                self.sandboxes.clear()
            self._wanted = tenant.revision, tenant.chains
            self._attempted.clear()
            self.scheduler.make_way(SWITCH_S)
            self.restart()

    async def attempted(self) -> None:
        """Wait until the revision that the directory knows has been tried."""
        self.configure()
        await self._attempted.wait()

    async def start(self) -> None:
        """The revision before goes on until this one is ready, or has failed."""
        self._wanted = self._tenant.revision, self._tenant.chains
        try:
            self.program = await self._install(*self._wanted)
        except Exception:
            self.program = None
            raise
        self.trouble = None
        self.configure()  # Its number may have changed meanwhile.

    def status_changed(self) -> None:
        self._attempted.set()
        self._switched()

    def watch(self, owner: object, observer: Observer | None) -> None:
        """Set an owner's observer of every revision. One that owners share is called once."""
        before = self._watching()
        if observer is None:
            self._observers.pop(owner, None)
        else:
            self._observers[owner] = observer
        if self._watching() != before:
            for program in self._programs.values():
                observe(program, self._watching())

    def _watching(self) -> list[Observer]:
        return list(dict.fromkeys(self._observers.values()))

    def compiled(self, revision: int) -> Program | None:
        return self._programs.get(revision)

    async def load(self, revision: int) -> Program:
        """An earlier revision, for a run that was suspended on it."""
        store = self._context.store.reserved
        chains = await store.read(registry.read_chains, self._tenant.id, revision)
        return self.compiled(revision) or await self._install(revision, chains)

    async def compile(self, revision: int, chains: dict[str, str]) -> tuple[Program, Sandbox]:
        """A program of the caller's own."""
        sandbox = Sandbox(clock=self._context.clock, overruns=self._overruns)

        def work() -> Program:
            program = compile_revision(revision, chains, sandbox)
            if is_large(chains):  # Or its first message would load every script in one turn.
                sandbox.load_all()
            return program

        program = await read_aside(work, chains)
        self._limit(sandbox)
        return program, sandbox

    def _limit(self, sandbox: Sandbox) -> None:
        settings = self._tenant.settings
        sandbox.set_limits(settings.script_time_limit_ms, settings.script_memory_limit_mb)
        sandbox.isolated = settings.isolate_scripts

    async def _install(self, revision: int, chains: dict[str, str]) -> Program:
        program, sandbox = await self.compile(revision, chains)
        if meanwhile := self.compiled(revision):
            return meanwhile
        observe(program, self._watching())
        self._programs[revision], self.sandboxes[revision] = program, sandbox
        earlier = [n for n in self._programs if n not in (revision, self._tenant.revision)]
        if revision == self._tenant.revision:
            for number in earlier[:-1]:  # A run that still needs one makes it again.
                self.sandboxes[number].discard_realm()
        for number in earlier[:-EARLIER_REVISIONS_KEPT]:
            del self._programs[number]
            self.sandboxes.pop(number).discard_realm()  # The collector cannot see its size.
        return program
