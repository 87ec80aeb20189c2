"""What an engine measures of each tenant, in plain numbers that outlast a partition's reload."""

from bisect import bisect_left

from headway.engine.directory import Tenant
from headway.engine.spans import Tracer
from headway.model.lanes import Lane
from headway.rules.program import Program, Step
from headway.store.node_counts import NodeCount

BOUNDS_S = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0, 300.0, 3600.0)
# A node's mean time follows about this many of its latest timed calls.
TIMINGS_REMEMBERED = 50


class Histogram:
    __slots__ = ("counts", "sum")

    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS_S) + 1)
        self.sum = 0.0

    def add(self, seconds: float, weight: int) -> None:
        self.counts[bisect_left(BOUNDS_S, seconds)] += weight
        self.sum += seconds * weight

    def copy(self) -> "Histogram":
        copy = Histogram()
        copy.counts, copy.sum = self.counts.copy(), self.sum
        return copy


class _StepMeter:
    __slots__ = ("calls", "failures", "mean_s", "timings")

    def __init__(self) -> None:
        self.calls = self.failures = self.timings = 0
        self.mean_s = 0.0


class TenantMeter:
    def __init__(self) -> None:
        self.wait = {lane: Histogram() for lane in Lane}
        self.processing = {lane: Histogram() for lane in Lane}
        self.nodes: dict[tuple[str, str], NodeCount] = {}
        """For each node of the current revision, since the first revision that had it."""
        self.revision = 0
        self.of_revision: dict[tuple[str, str], NodeCount] = {}
        self.unpublished = False
        self.next_timing_s = 0.0
        self.program: Program | None = None
        self._steps: dict[Step, _StepMeter] = {}

    def follow(self, program: Program) -> None:
        self.harvest()
        self.program = program
        self._steps = {step: _StepMeter() for step in program.steps.values()}
        self.nodes = {key: self.nodes.get(key) or NodeCount(*key) for key in program.steps}
        self.next_timing_s = 0
        if program.revision != self.revision:
            self.revision, self.of_revision = program.revision, {}

    def let_go(self) -> None:
        """The tenant has left this engine, so its compiled scripts must not be kept."""
        self.harvest()
        self.program, self._steps = None, {}

    def timed(self, step: Step, seconds: float) -> None:
        if (meter := self._steps.get(step)) is not None:
            meter.timings = min(meter.timings + 1, TIMINGS_REMEMBERED)
            meter.mean_s += (seconds - meter.mean_s) / meter.timings

    def harvest(self) -> None:
        """Bring the nodes' counts up to date with the program's own."""
        for step, seen in self._steps.items():
            calls, failures = step.calls - seen.calls, step.failures - seen.failures
            if calls or failures:
                seen.calls, seen.failures = step.calls, step.failures
                key = step.chain, step.name
                added = NodeCount(*key, calls, failures, calls * seen.mean_s)
                self.nodes[key].add(added)
                self.of_revision.setdefault(key, NodeCount(*key)).add(added)
                self.unpublished = True


class Meters:
    def __init__(self) -> None:
        self.sampling = True
        self.tracer: Tracer | None = None
        self.tenants: dict[Tenant, TenantMeter] = {}
        self.next_timing_s = 0.0

    def tenant(self, tenant: Tenant) -> TenantMeter:
        if tenant not in self.tenants:
            self.tenants[tenant] = TenantMeter()
        return self.tenants[tenant]
