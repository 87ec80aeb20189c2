"""One ThingsBoard node on its way to becoming Headway nodes, and the registry of such mappings."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from headway.model.errors import Invalid
from headway.thingsboard.exports import ChainExport, Fields, ProfileExport
from headway.thingsboard.report import DIFFERS, Report
from headway.thingsboard.writing import Names, slug

Targets = list[str]


class AlwaysFails(Invalid):
    """No message can pass a node, as when it looks for a dashboard, which Headway does not have."""


@dataclass(eq=False)
class Bundle:
    """Everything that is imported together."""

    mapping: Mapping[str, str]
    """The names that the user gave for ids."""
    profiles: dict[ProfileExport, Report] = field(default_factory=dict)
    chains: list["ChainDraft"] = field(default_factory=list)
    secrets: Names = field(default_factory=lambda: Names(separator="_"))

    @cached_property
    def acts_as_tenant(self) -> bool:
        """Whether some message may have the tenant as its originator."""
        movers = ("TbChangeOriginatorNode", "TbCreateRelationNode", "TbMsgGeneratorNode")
        return any(
            node.type == "TbMsgCountNode"
            or (node.type in movers and '"TENANT"' in json.dumps(node.source.values))
            for chain in self.chains
            for node in chain.nodes
        )


@dataclass(eq=False)
class ChainDraft:
    bundle: Bundle
    export: ChainExport
    report: Report
    name: str = ""
    names: Names = field(default_factory=Names)
    nodes: list["Draft"] = field(default_factory=list)
    start: "Draft | None" = None
    ids: set[str] = field(default_factory=set)
    routes_commands: bool = False
    only_profile: ProfileExport | None = None
    """The profile for whose rules the chain was made, if no export stands behind it."""


@dataclass(eq=False)
class Draft:
    chain: ChainDraft
    source: Fields
    type: str
    name: str
    links: dict[str, list["Draft"]] = field(default_factory=dict)
    """By label, in lower case."""
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The Headway nodes. The one with this draft's name comes first."""
    used: set[str] = field(default_factory=set)
    calls: ChainDraft | None = None
    closes_cycle: bool = False

    @property
    def config(self) -> Fields:
        return self.source.part("configuration")

    @property
    def version(self) -> float:
        return self.source.number("configurationVersion")

    def to(self, label: str) -> Targets:
        """Where the links with this label lead."""
        self.used.add(label.lower())
        return [target.name for target in self.links.get(label.lower(), ())]

    def inputs(self) -> list[tuple["Draft", str]]:
        """The nodes that lead here, each with the label of its link."""
        nodes = self.chain.nodes
        return [(each, label) for each in nodes for label, to in each.links.items() if self in to]

    def every_link(self) -> dict[str, Targets]:
        return {label: self.to(label) for label in self.links}

    def step(
        self, type: str, routes: Mapping[str, Targets] | None = None, part: str = "", **fields: Any
    ) -> Targets:
        """Add the node that messages enter by, or with `part` a further one.

        Without `routes`, success leads where it did. Failure always does. None omits a field.
        """
        routes = {"success": self.to("Success")} if routes is None else dict(routes)
        if type not in ("type_switch", "profile_switch"):  # There, a dead end keeps from `other`.
            routes = {relation: targets for relation, targets in routes.items() if targets}
        if failure := routes.get("failure") or self.to("Failure"):
            routes["failure"] = failure
        name = self.chain.names.take(f"{self.name} ({part})") if part else self.name
        given = {key.rstrip("_"): value for key, value in fields.items() if value is not None}
        step = {name: {"type": type, **given, "next": routes}}
        self.steps = step | self.steps
        return [name]

    def stand_in(self, cause: str) -> None:
        """Become a node that dead-letters, and keeps its links for whatever replaces it."""
        routes = {label: to for label, to in self.every_link().items() if label != "failure"}
        self.steps = {self.name: {"type": "fail", "cause": cause, "next": routes}}

    def note(self, text: str, status: str = "exact") -> None:
        self.chain.report.add(f"node {self.name!r}: {text}", status)

    def differs(self, text: str) -> None:
        self.note(text, DIFFERS)

    def secret(self, what: str) -> str:
        """A reference in place of a value, which is written nowhere."""
        wanted = f"{self.chain.name} {self.name} {what}".encode("ascii", "ignore").decode()
        name = self.chain.bundle.secrets.take(slug(wanted, "secret"))
        self.note(f"set its {what} with `headway secret set {name}`")
        return f"${{secret:{name}}}"

    def named(self, id: str) -> str | None:
        return self.chain.bundle.mapping.get(id)


Mapper = Callable[[Draft], object]
MAPPERS: dict[str, Mapper] = {}


def maps(*class_names: str) -> Callable[[Mapper], Mapper]:
    """Register a function that adds a draft's steps, or raises `Invalid` with why it cannot."""

    def register(mapper: Mapper) -> Mapper:
        MAPPERS.update(dict.fromkeys(class_names, mapper))
        return mapper

    return register


def kept(*texts: str) -> str | None:
    """The value of `unresolved`: in ThingsBoard, a pattern with no value stays as typed."""
    return "keep" if any("${" in text or "$[" in text for text in texts) else None
