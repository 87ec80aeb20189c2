"""Runs messages through a revision again, only to learn which telemetry it stores."""

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from headway.engine.repair.warming import Warming
from headway.model.errors import TryLater
from headway.model.lanes import TELEMETRY, Lane
from headway.model.message import Message
from headway.rules.chain_file import Node
from headway.rules.graph import Graph
from headway.rules.latest import Latest, LatestValues
from headway.rules.lookups import Lookups
from headway.rules.node import MISSING, SUCCESS, Handler, Later, Outcome
from headway.rules.nodes.arithmetic import Math
from headway.rules.nodes.gathering import Deduplicate
from headway.rules.observing import Ended, observe
from headway.rules.program import Program, Step
from headway.rules.relations import Relations
from headway.rules.run import Run
from headway.store import telemetry
from headway.store.batch import Batch

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

Reading = tuple[int, str]
"""A row's `ts` and body."""

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Rerun:
    """It has its own program, state and batches, and nothing that it makes is ever committed."""

    def __init__(self, tenure: "Tenure", program: Program, graph: Graph, start_ms: int) -> None:
        self.entities: dict[str, dict[str, Any]] = {}
        """Each entity's slots."""
        live, limits = tenure.run, tenure.tenant.settings
        shadowed = msgspec.structs.replace(limits, shadow=True, feed=False)
        self._now = 0
        self._run = Run(
            *(live.tenant, live.tenant_name, live.partition, live.devices, live.envelopes),
            *(tenure.context.store, lambda: self._now, lambda: shadowed),
        )
        self._run.revision, self._run.others = program.revision, []
        self._latest = self._run.helpers[LatestValues] = _LatestThen()
        self._run.helpers[Lookups] = live.helpers[Relations]
        self._start_of = tenure.start_of
        self._program = program
        self._obstacle: str | None = None
        nodes = _on_the_way_to_storage(graph)
        self._storing = {(node.place.chain, node.name): node for node in nodes}
        self._unrepeatable = {k for k, n in self._storing.items() if _is_unrepeatable(n, nodes)}
        self.warming = Warming(nodes, start_ms)
        for key, step in self._program.steps.items():
            step.handler = _STAND_INS.get(self._program.sites[key].type, step.handler)
        observe(self._program, [self._visit])

    async def readings(self, message: Message) -> list[Reading] | str:
        """What the revision stores of a message, or why that cannot be known."""
        run, program = self._run, self._program
        run.batch = Batch(Lane.of(message.priority), 0)
        run.batches = {lane: [run.batch] for lane in Lane}
        run.entity, run.slots = message.entity, self.entities[message.entity]
        run.branched, run.callers, run.failures = 0, (), []
        self._now, self._obstacle = message.extra.due or message.arrival, None
        self._latest.time = message.time
        program.execute(run, self._start_of(program, message), message)
        while run.waiting is not None:
            (step, waiting, later), run.waiting = run.waiting, None
            try:
                outcome = later.then(await later.wait())
            except TryLater:
                raise
            except Exception as error:
                outcome = program.fail(run, step, waiting, error)
            program.proceed(run, step, waiting, outcome)
        self._latest.note(run)
        for at, _, _ in run.failures:
            if (at.chain, at.node) in self._storing:
                return f"{at.chain}/{at.node} fails"
        rows = run.batch.readings
        return self._obstacle or [(row[0], row[5]) for row in rows if row[1] == message.arrival]

    def _visit(self, run: Run, step: Step, message: Message) -> Ended | None:
        key = step.chain, step.name
        return partial(self._visited, key, message) if key in self._storing else None

    def _visited(
        self, key: tuple[str, str], message: Message, outcome: Outcome | Exception, _: float
    ) -> None:
        if key in self._unrepeatable or outcome is None:
            self._obstacle = f"what is stored rests on a call, a timer or a hop of {'/'.join(key)}"
        elif outcome != MISSING and self.warming.is_cold(
            self._storing[key], message.entity, message.time, counts=self._obstacle is None
        ):
            self._obstacle = f"{'/'.join(key)} needs readings from before the span"


_STAND_INS: dict[str, Handler] = dict.fromkeys(("delay", "log"), lambda run, message: SUCCESS)


def _on_the_way_to_storage(graph: Graph) -> set[Node]:
    return graph.leading_to(filter(_stores_telemetry, graph.nodes))


def _stores_telemetry(node: Node) -> bool:
    if isinstance(node.config, Math):
        return TELEMETRY in node.config.targets()
    return node.type is not None and TELEMETRY in node.type.stores


def _is_unrepeatable(node: Node, storing: set[Node]) -> bool:
    """Whether it leads to storage by a way that a rerun cannot take."""
    relations = {link.relation for link in node.links if link.target in storing}
    match node.type and node.type.name, node.config:
        case "alarm_rule", _:
            return bool(relations - {SUCCESS})
        case "deduplicate", Deduplicate(keep=keep, wait=wait):
            return keep != "first" or wait
        case "geofence_events", config:
            return any(getattr(config, stay) for stay in ("inside_s", "outside_s"))
        case kind, _:
            return kind in ("call_http", "count")


class _LatestThen(LatestValues):
    """The latest values as they were when the running message came."""

    def __init__(self) -> None:
        self.time = 0
        self._values: dict[str, dict[str, Latest | None]] = {}

    def lacks(self, run: Run, keys: Collection[str]) -> bool:
        return not self.note(run).keys() >= set(keys)

    def load(self, run: Run, keys: Collection[str]) -> Later:
        values = self.note(run)
        windows = {key: (0, self.time - 1) for key in keys if key not in values}
        read = partial(telemetry.read_latest_ranked, run.queries, run.tenant, run.entity, windows)

        def install(stored: dict[str, Any]) -> Outcome:
            values.update(dict.fromkeys(windows))
            for key, (rank, ts, json) in stored.items():
                values[key] = Latest(rank, ts, str(json, "utf-8"))
            return None

        return Later(read, install)

    def get(self, run: Run, keys: Collection[str]) -> dict[str, Latest]:
        values = self.note(run)
        return {key: latest for key in keys if (latest := values.get(key))}

    def note(self, run: Run) -> dict[str, Latest | None]:
        values = self._values.setdefault(run.entity, {})
        for ts, arrival, sequence, _, _, text in run.batch.readings:
            rank = (min(ts, arrival), arrival, sequence)
            for key, json in _decode_fields(text).items():
                if (held := values.get(key)) is None or rank > held.rank:
                    values[key] = Latest(rank, ts, str(json, "utf-8"))
        return values
