"""From the text of a tenant's chains to a program, and the checks of a push."""

import re
from collections.abc import Iterator, Mapping

from headway.model.errors import Invalid
from headway.model.lanes import ATTRIBUTES, TELEMETRY
from headway.rules.chain_file import Node
from headway.rules.fields import report_invalid
from headway.rules.graph import Graph
from headway.rules.node import NODE_TYPES, Handler, Site
from headway.rules.nodes.routing import TypeSwitchConfig
from headway.rules.nodes.timing import SetPriority
from headway.rules.preparing import joined
from headway.rules.problems import ChainError, Problem, closest
from headway.rules.program import ROOT_CHAIN, Program, Step
from headway.rules.promotion import ranked_rules
from headway.rules.scripts import Sandbox

DEFAULT_CHAINS = {
    ROOT_CHAIN: """\
name: main
description: Stores telemetry and attributes.
start: route
nodes:
  route: {type: type_switch, next: {telemetry: save, attributes: keep}}
  save: {type: save_telemetry}
  keep: {type: save_attributes}
"""
}

_STORED_TYPES = (TELEMETRY, ATTRIBUTES)


def compile_revision(revision: int, sources: Mapping[str, str], sandbox: Sandbox) -> Program:
    """Raises `ChainError`, or whatever else a node's `build` raises, with a note that names it."""
    graph = Graph(sources)
    built = _build_nodes(graph, sandbox)
    graph.check()
    steps = {node: Step(site.chain, site.name, handler) for node, (site, handler) in built.items()}
    for node, step in steps.items():
        routes: dict[str, list[Step]] = {}
        for link in node.links:
            routes.setdefault(link.relation, []).append(steps[link.target])
        step.next = {relation: to[0] for relation, to in routes.items() if len(to) == 1}
        step.fan_out = {relation: tuple(to) for relation, to in routes.items() if len(to) > 1}
    unchanged = graph.reached_unchanged()
    preparers = [
        site.prepare for node, (site, _) in built.items() if site.prepare and node in unchanged
    ]
    starts = {name: steps[chain.start] for name, chain in graph.chains.items() if chain.start}
    return Program(
        revision,
        starts,
        {(step.chain, step.name): step for step in steps.values()},
        sites={(site.chain, site.name): site for site, _ in built.values()},
        preparers=joined(preparers, starts[ROOT_CHAIN]),
    )


def check_push(
    sources: Mapping[str, str], previous_sources: Mapping[str, str], levels: Mapping[str, int]
) -> list[str]:
    """The warnings about a push. Raises as `compile_revision` does for one that is broken."""
    graph = Graph(sources)
    ranked_rules(graph, levels)
    _check_levels(graph, levels)
    _build_nodes(graph, Sandbox())
    graph.check()
    warnings = [*_lost_storage(graph, previous_sources), *_unused(graph), *_misspelt_types(graph)]
    return [str(warning) for warning in warnings]


def may_promote(sources: Mapping[str, str]) -> bool:
    """False spares a parse in search of promotion rules. An escape could spell one of the words."""
    words = ["promote", *(name for name, kind in NODE_TYPES.items() if kind.promotes)]
    signs = re.compile("|".join([*map(re.escape, words), r"\\[uUx\r\n]"]))
    return any(map(signs.search, sources.values()))


def _build_nodes(graph: Graph, sandbox: Sandbox) -> dict[Node, tuple[Site, Handler]]:
    built = {}
    for node in graph.nodes:
        if node.type is None or node.config is None:
            continue
        site = Site(node.place.chain, node.name, sandbox, routed=frozenset(node.relations))
        site.type, site.priority = node.type.name, node.type.priority
        try:
            built[node] = site, node.type.build(node.config, site)
        except Invalid as error:
            report_invalid(error, node.tree, node.type.config, node.place)
        except Exception as error:
            graph.check()  # a retry cannot mend a broken file, so that is told first
            error.add_note(f"in node {site.name!r} of chain {site.chain!r}")
            raise
    return built


def _check_levels(graph: Graph, levels: Mapping[str, int]) -> None:
    for node in graph.nodes:
        if isinstance(node.config, SetPriority):
            try:
                node.config.level(levels)
            except Invalid as error:
                report_invalid(error, node.tree, SetPriority, node.place)


def _lost_storage(graph: Graph, previous_sources: Mapping[str, str]) -> Iterator[Problem]:
    lost = [message_type for message_type in _STORED_TYPES if not graph.stores(message_type)]
    if lost:
        try:
            previous = Graph(previous_sources)
            previous.check()
        except ChainError:
            pass  # there is nothing to compare with, so all that is not stored is told
        else:
            lost = [message_type for message_type in lost if previous.stores(message_type)]
    for message_type in lost:
        cause = f"{message_type} will not be stored: no path leads there to save_{message_type}"
        yield Problem(chain=ROOT_CHAIN, cause=cause)


def _unused(graph: Graph) -> Iterator[Problem]:
    for node in graph.unreachable():
        yield node.place.describe(node.tree.line, "is unreachable: no path leads here from start")
    reachable = graph.reachable()
    for chain in graph.chains.values():
        if chain.start not in reachable:
            cause = f"is unreachable: no path from {ROOT_CHAIN!r} enters it"
            yield Problem(chain=chain.name, cause=cause)


def _misspelt_types(graph: Graph) -> Iterator[Problem]:
    """Any name may be a message type, so a near miss is no error."""
    for node in graph.nodes:
        if isinstance(node.config, TypeSwitchConfig):
            unrouted = [name for name in _STORED_TYPES if name not in node.relations]
            for relation, line in node.relations.items():
                if meant := closest(relation, unrouted, likeness=0.8):
                    place = node.place.at_field("next").at_field(relation)
                    yield place.describe(line, "is not a built-in message type", meant)
