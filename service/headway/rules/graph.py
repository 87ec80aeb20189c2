"""All the chains of a revision as one graph: how they link, and what reaches where."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from headway.rules.chain_file import Chain, Link, Node, parse_chain
from headway.rules.node import FAILURE, OTHER
from headway.rules.nodes.loop import LoopConfig
from headway.rules.nodes.routing import ChainConfig, OutputConfig, TypeSwitchConfig
from headway.rules.problems import PROBLEMS_MAX, ChainError, Place, Problem, closest, shown
from headway.rules.program import ROOT_CHAIN

CHAINS_MAX = 200
REVISION_NODES_MAX = 10_000
REVISION_CHARACTERS_MAX = 8 << 20
_CYCLE_NODES_SHOWN = 12


class Graph:
    """Reads and links the chains. What is wrong is in `problems` until `check` raises it."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self.problems: list[Problem] = []
        self.chains: dict[str, Chain] = {}
        self.nodes: list[Node] = []
        self._parse(sources)
        self._outputs = {name: _outputs(chain) for name, chain in self.chains.items()}
        self._entered: dict[Node, Node] = {}
        self._returns: dict[tuple[str, str], list[Node]] = {}
        for node in self.nodes:
            if isinstance(node.config, ChainConfig):
                self._link_call(node, node.config.chain)
        self._find_cycles()

    def check(self) -> None:
        if self.problems:
            raise ChainError(self.problems)

    def reachable(self) -> set[Node]:
        """The nodes to which a path leads from the root's start, or from a generator."""
        return _walk([*self._root(), *self._sources()], self._following)

    def unreachable(self) -> list[Node]:
        """The nodes to which no path leads from their own chain's start."""
        starts = [chain.start for chain in self.chains.values() if chain.start]
        reached = _walk([*starts, *self._sources()], self._following)
        return [node for node in self.nodes if node not in reached]

    def reached_unchanged(self) -> set[Node]:
        """The nodes that see every message as it arrived."""
        reachable = self.reachable()
        first_changed = [
            link.target
            for node in reachable
            for link in node.links
            if link.relation == FAILURE or not (node.type and node.type.keeps_message)
        ]
        return reachable - _walk(first_changed, self._following_and_returning)

    def leading_to(self, wanted: Iterable[Node]) -> set[Node]:
        """These nodes, and those from which a path leads to one of them."""
        before: dict[Node, list[Node]] = {}
        for node in self.nodes:
            for target in self._following_and_returning(node):
                before.setdefault(target, []).append(node)
        return _walk(wanted, lambda node: before.get(node, ()))

    def stores(self, message_type: str) -> bool:
        """Whether some path takes a message of this type to a node that stores it."""
        reached = _walk(
            self._root(), lambda node: self._following(node, _links_for(node, message_type))
        )
        return any(node.type and message_type in node.type.stores for node in reached)

    def _parse(self, sources: Mapping[str, str]) -> None:
        whole = Place(self.problems, "")
        if len(sources) > CHAINS_MAX:
            whole.refuse(None, f"a tenant has at most {CHAINS_MAX} chains, not {len(sources)}")
        if sum(map(len, sources.values())) > REVISION_CHARACTERS_MAX:
            whole.refuse(None, f"the chains hold over {REVISION_CHARACTERS_MAX:,} characters")
        if ROOT_CHAIN not in sources:
            whole.report(None, f"there is no root chain, {ROOT_CHAIN!r}")
        for name, source in sources.items():
            chain = self.chains[name] = parse_chain(source, Place(self.problems, name))
            self.nodes += chain.nodes.values()
            if len(self.nodes) > REVISION_NODES_MAX:
                whole.refuse(None, f"the chains hold over {REVISION_NODES_MAX:,} nodes")
            if len(self.problems) >= PROBLEMS_MAX:
                self.check()

    def _link_call(self, node: Node, name: str) -> None:
        called = self.chains.get(name)
        if called is None:
            cause, line = f"there is no chain {shown(name)}", node.tree.lines["chain"]
            node.place.at_field("chain").report(line, cause, closest(name, self.chains))
            return
        if called.start:
            self._entered[node] = called.start
        for link in node.links:
            self._returns.setdefault((name, link.relation), []).append(link.target)
        outputs = self._outputs[name]
        for relation, line in node.relations.items():
            if outputs is not None and relation not in outputs and relation != FAILURE:
                cause = f"chain {shown(name)} has no output node for {shown(relation)}"
                node.place.at_field("next").report(line, cause, closest(relation, outputs))

    def _find_cycles(self) -> None:
        finished: set[Node] = set()
        starts = [chain.start for chain in self.chains.values() if chain.start]
        for first in (*starts, *self.nodes):
            path = {} if first in finished else {first: self._surely_following(first)}
            while path:
                node = next(reversed(path))
                target = next(path[node], None)
                if target is None:
                    finished.add(path.popitem()[0])
                elif target in path:
                    nodes = list(path)
                    self._report_cycle(nodes[nodes.index(target) :])
                elif target not in finished:
                    path[target] = self._surely_following(target)

    def _surely_following(self, node: Node) -> Iterator[Node]:
        """A loop node and a reentrant call are stopped when they run."""
        if isinstance(node.config, LoopConfig):
            return iter(())
        if isinstance(node.config, ChainConfig) and node.config.reentrant:
            return iter(dict.fromkeys(link.target for link in node.links))
        return self._following(node)

    def _report_cycle(self, cycle: list[Node]) -> None:
        first, last = cycle[0], cycle[-1]
        across = any(node.place.chain != last.place.chain for node in cycle)
        names = [f"{node.place.chain}/{node.name}" if across else node.name for node in cycle]
        if len(names) > _CYCLE_NODES_SHOWN:
            names[_CYCLE_NODES_SHOWN // 2 : -_CYCLE_NODES_SHOWN // 2] = ["..."]
        lines = [link.line for link in last.links if link.target is first]
        field, line = ("next", lines[0]) if lines else ("chain", last.tree.lines["chain"])
        last.place.at_field(field).report(line, f"makes a cycle: {' -> '.join([*names, names[0]])}")

    def _root(self) -> list[Node]:
        root = self.chains.get(ROOT_CHAIN)
        return [root.start] if root and root.start else []

    def _sources(self) -> list[Node]:
        return [node for node in self.nodes if node.type and not node.type.takes_input]

    def _following(self, node: Node, links: list[Link] | None = None) -> Iterator[Node]:
        if node in self._entered:
            yield self._entered[node]
        yield from dict.fromkeys(link.target for link in (node.links if links is None else links))

    def _following_and_returning(self, node: Node) -> Iterable[Node]:
        if isinstance(node.config, OutputConfig):
            return self._returns.get((node.place.chain, node.config.relation.lower()), ())
        return self._following(node)


def _outputs(chain: Chain) -> set[str] | None:
    """The relations by which a message leaves a chain; None if its problems hide them."""
    configs = [node.config for node in chain.nodes.values()]
    if not configs or None in configs:
        return None
    return {config.relation.lower() for config in configs if isinstance(config, OutputConfig)}


def _links_for(node: Node, message_type: str) -> list[Link]:
    """The links that a message of this type can take when nothing fails."""
    if isinstance(node.config, TypeSwitchConfig):
        relation = message_type if message_type in node.relations else OTHER
    elif node.type and node.type.stores and message_type not in node.type.stores:
        relation = OTHER
    else:
        return [link for link in node.links if link.relation != FAILURE]
    return [link for link in node.links if link.relation == relation]


def _walk(starts: Iterable[Node], following: Callable[[Node], Iterable[Node]]) -> set[Node]:
    reached = set(starts)
    pending = list(reached)
    while pending:
        for target in following(pending.pop()):
            if target not in reached:
                reached.add(target)
                pending.append(target)
    return reached
