"""One export's nodes and links, and the chain file that they become."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import headway.thingsboard.nodes  # noqa: F401 (registers the mappings)
from headway.model.errors import Invalid
from headway.rules.chain_file import NODES_MAX
from headway.rules.program import BRANCHES_MAX, HOPS_MAX
from headway.thingsboard.draft import MAPPERS, AlwaysFails, ChainDraft, Draft
from headway.thingsboard.exports import Fields
from headway.thingsboard.report import UNSUPPORTED
from headway.thingsboard.writing import Block, chain_text, check_node, printable

T = TypeVar("T")
CALL = "TbRuleChainInputNode"
PACKAGE = "org.thingsboard.rule.engine."


def read_nodes(chain: ChainDraft) -> None:
    graph = chain.export.graph
    sources, old_calls = graph.parts("nodes"), graph.parts("ruleChainConnections")
    if (count := len(sources) + len(old_calls)) > NODES_MAX:
        raise Invalid(f"a chain has at most {NODES_MAX:,} nodes, not {count:,}")
    exported = dict(enumerate([add_node(chain, source) for source in sources]))

    def at(fields: Fields, key: str) -> Draft | None:
        return exported.get(int(fields.number(key, -1)))

    def link(fields: Fields, target: Draft | None) -> None:
        source, label = at(fields, "fromIndex"), fields.text("type").lower()
        if source is None or target is None or not label or label != printable(label)[:255]:
            chain.report.add(
                f"a link {label[:40]!r} lacks an end or a usable label, and is left out"
            )
        elif target not in source.links.setdefault(label, []):
            source.links[label].append(target)

    for fields in graph.parts("connections"):
        link(fields, at(fields, "toIndex"))
    for fields in old_calls:
        id = fields.id("targetRuleChainId")
        call = {
            "type": PACKAGE + CALL,
            "name": f"chain {id[:8]}",
            "configuration": {"ruleChainId": id},
        }
        link(fields, add_node(chain, Fields(call)))
    chain.start = at(graph, "firstNodeIndex")


def add_node(chain: ChainDraft, source: Fields) -> Draft:
    type = source.text("type").rpartition(".")[2]
    name = chain.names.take(source.text("name").strip() or type)
    chain.nodes.append(Draft(chain, source, type, name))
    return chain.nodes[-1]


def back_edges(items: Iterable[T], following: Callable[[T], Iterable[T]]) -> Iterator[tuple[T, T]]:
    """Links without which there is no cycle."""
    finished: set[T] = set()
    for first in items:
        path = {} if first in finished else {first: iter(list(following(first)))}
        while path:
            last = next(reversed(path))
            if (target := next(path[last], None)) is None:
                finished.add(path.popitem()[0])
            elif target in path:
                yield last, target
            elif target not in finished:
                path[target] = iter(list(following(target)))


def write_chain(chain: ChainDraft) -> str:
    _close_loops(chain)
    nodes: dict[str, Any] = {}
    if chain.start is None:
        chain.report.add("it has no first node, so a message that enters it ends at once")
        start = chain.names.take("start")
        nodes[start] = {"type": "pass"}
    else:
        start = chain.start.name
    for node in _in_reading_order(chain):
        if not node.steps:
            _convert(node)
        nodes |= {name: _tidy(step) for name, step in node.steps.items()}
    title = printable(chain.export.title)
    description = f"Imported from ThingsBoard's {title!r}."
    return chain_text(
        {"name": chain.name, "description": description, "start": start, "nodes": nodes}
    )


def _targets(node: Draft) -> list[Draft]:
    return list(dict.fromkeys(target for targets in node.links.values() for target in targets))


def _in_reading_order(chain: ChainDraft) -> list[Draft]:
    ordered: dict[Draft, None] = {}
    pending = [*reversed(chain.nodes), *filter(None, [chain.start])]
    while pending:
        if (node := pending.pop()) not in ordered:
            ordered[node] = None
            pending += reversed(_targets(node))
    return list(ordered)


def _close_loops(chain: ChainDraft) -> None:
    """ThingsBoard let a link lead back until version 3.2."""
    for node, target in list(back_edges(_in_reading_order(chain), _targets)):
        back = add_node(chain, Fields({"name": f"back to {target.name}"}))
        back.links["success"] = [target]
        back.step("loop")
        node.differs(
            f"a message that keeps taking the link back to {target.name!r} becomes a dead letter, "
            f"after {HOPS_MAX} calls, delays or hops, or {BRANCHES_MAX:,} branches without one"
        )
        for targets in node.links.values():
            targets[:] = [back if each is target else each for each in targets]


def _map(node: Draft) -> None:
    try:
        MAPPERS[node.type](node)
    except AlwaysFails as error:
        node.differs(f"{error}, so it always fails")
        node.steps.clear()
        node.step("fail", node.every_link(), cause=printable(str(error)))


def _convert(node: Draft) -> None:
    report = node.chain.report
    before = report.status, list(report.notes)
    try:
        if node.type not in MAPPERS or not node.source.text("type").startswith("org.thingsboard."):
            raise Invalid("Headway has no such node")
        _map(node)
        for step in node.steps.values():
            check_node(step)
        if description := node.source.part("additionalInfo").text("description"):
            lines = "\n".join(map(printable, description.splitlines()))
            first = node.steps[node.name]
            node.steps[node.name] = {"type": first["type"], "description": lines} | first
    except Invalid as error:
        report.status, report.notes = before
        cause = printable(f"{node.type}: {error}")
        node.note(f"{cause}; what reaches it becomes a dead letter", UNSUPPORTED)
        node.stand_in(f"not imported: {cause}")
    if unused := sorted(node.links.keys() - node.used):
        node.note(f"it never takes {', '.join(map(repr, unused))}, so that is left out")


def _tidy(step: dict[str, Any]) -> dict[str, Any]:
    routes: Any = {key: to[0] if len(to) == 1 else to for key, to in step["next"].items()}
    if routes.keys() == {"success"} and step["type"] not in ("fail", "switch", "profile_switch"):
        routes = routes["success"]
    fields = {key: value for key, value in step.items() if key != "next"}
    if isinstance(routes, dict) and len(str(routes)) > 80:
        routes = Block(routes)
    return Block(fields | {"next": routes} if routes else fields)
