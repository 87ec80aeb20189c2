"""From a set of exports to chain files, profile settings and a report on each."""

import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

from headway.model.errors import Invalid
from headway.model.names import check_name
from headway.rules.compiler import DEFAULT_CHAINS, check_push
from headway.rules.program import ROOT_CHAIN
from headway.thingsboard.chains import CALL, PACKAGE, back_edges, read_nodes, write_chain
from headway.thingsboard.draft import Bundle, ChainDraft, Draft
from headway.thingsboard.exports import (
    ChainExport,
    Fields,
    ProfileExport,
    find_files,
    read_exports,
)
from headway.thingsboard.report import DIFFERS, UNSUPPORTED, Report
from headway.thingsboard.writing import Names, slug

PROFILES_FILE = "profiles.sh"
_PROFILE_NODE = "TbDeviceProfileNode"
_CASTING = 'ThingsBoard turns an uploaded "42" into 42'


@dataclass
class Imported:
    reports: list[Report] = field(default_factory=list)
    chains: dict[str, str] = field(default_factory=dict)
    profiles: dict[str, list[str]] = field(default_factory=dict)
    """The options of `headway profile set`, by name."""
    skipped: list[Path] = field(default_factory=list)
    """JSON of other kinds that was found in a folder."""
    unread: list[Path] = field(default_factory=list)
    refusal: str | None = None
    """Why the chains cannot be pushed together, such as that they are too many."""

    def files(self) -> dict[str, str]:
        files = {f"{name}.yaml": text for name, text in self.chains.items()}
        commands = [
            shlex.join(["headway", "profile", "set", *options, "--", name])
            for name, options in self.profiles.items()
        ]
        if commands:
            files[PROFILES_FILE] = "\n".join(
                ["# Run this after the push.", "set -e", *commands, ""]
            )
        return files


def import_exports(
    paths: Iterable[Path], mapping: Mapping[str, str] | None = None, root: str | None = None
) -> Imported:
    """`mapping` gives ids the name of a chain, its file or an entity; `root` names the root so."""
    imported = Imported()
    bundle = Bundle({id.lower(): name for id, name in (mapping or {}).items()})
    for file, named in find_files(paths):
        _read(imported, bundle, file, named)
    calls = [node for chain in bundle.chains for node in chain.nodes if node.type == CALL]
    _resolve(bundle, calls)
    names, main = Names(ROOT_CHAIN, separator="_"), _root(bundle, root, calls)
    for chain in bundle.chains:
        chain.name = ROOT_CHAIN if chain is main else names.take(slug(chain.export.title, "chain"))
        chain.report.chain = chain.name
        if chain is main:
            chain.report.add(f"it is the root chain, so a push replaces {ROOT_CHAIN!r}")
        elif not any(node.calls is chain for node in calls):
            chain.report.add(
                "no supplied chain runs it: make it the root with --root, "
                f"or use `headway profile set NAME --chain {chain.name}`"
            )
        if not bundle.profiles and chain is main:
            chain.report.add(
                f"{_CASTING}; use `headway profile set default --cast-numeric-strings`"
            )
    _mark_cycles([*filter(None, [main]), *bundle.chains])
    starts = {profile: _start_of(bundle, profile, main, names) for profile in bundle.profiles}
    imported.chains = {chain.name: write_chain(chain) for chain in bundle.chains}
    for profile, start in starts.items():
        imported.profiles[profile.title] = _settings(bundle, profile, start)
    try:
        check_push(DEFAULT_CHAINS | imported.chains, {}, {})
    except Invalid as error:
        imported.refusal = str(error)
    return imported


def _read(imported: Imported, bundle: Bundle, file: Path, named: bool) -> None:
    try:
        if not (exports := read_exports(file)):
            if named:
                raise Invalid("it is not an export of a rule chain or a device profile")
            imported.skipped.append(file)
        for export in exports:
            report = Report(str(file))
            if isinstance(export, ProfileExport):
                _add_profile(bundle, export, report)
            else:
                _add_chain(bundle, export, report)
            imported.reports.append(report)
    except Invalid as error:
        imported.unread.append(file)
        imported.reports.append(Report(str(file), UNSUPPORTED, [f"not imported: {error}"]))


def _add_chain(bundle: Bundle, export: ChainExport, report: Report) -> ChainDraft:
    chain = ChainDraft(bundle, export, report, name=export.title, ids=export.ids)
    read_nodes(chain)
    bundle.chains.append(chain)
    return chain


def _add_profile(bundle: Bundle, profile: ProfileExport, report: Report) -> None:
    check_name(profile.title, "a profile's name")
    if twin := next((each for each in bundle.profiles if each.title == profile.title), None):
        raise Invalid(f"{twin.file} also holds the profile {profile.title!r}")
    fields, data = profile.fields, profile.fields.part("profileData")
    for alarm in data.parts("alarms"):
        alarm.text("alarmType")  # A damaged list is refused here, where it has a file's name.
    transport = data.part("transportConfiguration")
    payload = transport.part("transportPayloadTypeConfiguration").text(
        "transportPayloadType", "JSON"
    )
    topics = [
        transport.text(f"device{each}Topic", "v1/devices/me/")
        for each in ("Telemetry", "Attributes")
    ]
    if fields.text("transportType", "DEFAULT") not in ("DEFAULT", "MQTT") or payload != "JSON":
        report.add("devices must send JSON over HTTP or MQTT", DIFFERS)
    if not all(topic.startswith("v1/devices/me/") for topic in topics):
        report.add("its own MQTT topics are not served", DIFFERS)
    if fields.text("provisionType", "DISABLED") != "DISABLED":
        report.add("its provisioning key is not imported: see `headway provisioning`", DIFFERS)
    if fields.text("defaultQueueName", "Main") != "Main":
        report.add(
            "its queue does not apply; a promotion rule gives its messages priority", DIFFERS
        )
    if "calculatedFields" in fields and fields.parts("calculatedFields"):
        report.add("its calculated fields, and alarm rules among them, are not imported", DIFFERS)
    fields.id("defaultRuleChainId")
    bundle.profiles[profile] = report


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, normalize("NFC", name).casefold())) or name


def _called(bundle: Bundle, name: str) -> list[ChainDraft]:
    return [
        chain
        for chain in bundle.chains
        if _letters(name) == _letters(chain.export.title)
        or name in (str(chain.export.file), chain.export.file.name, chain.export.file.stem)
    ]


def _the_one(bundle: Bundle, name: str, option: str) -> ChainDraft:
    if len(found := _called(bundle, name)) != 1:
        raise Invalid(f"{option}: {len(found) or 'no'} supplied chains are called {name!r}")
    return found[0]


def _by_id(bundle: Bundle, id: str) -> ChainDraft | None:
    if id in bundle.mapping:
        return _the_one(bundle, bundle.mapping[id], f"--map {id}")
    return next((chain for chain in bundle.chains if id in chain.ids), None)


def _target_id(node: Draft) -> str:
    with suppress(Invalid):  # The node's own mapping reports it.
        return node.config.id("ruleChainId")
    return ""


def _resolve(bundle: Bundle, calls: list[Draft]) -> None:
    """An export seldom has its own id, but a node is mostly named after the chain that it runs."""
    for node in calls:
        if not (id := _target_id(node)) or _by_id(bundle, id):
            continue
        found = [
            each for each in _called(bundle, node.source.text("name")) if each is not node.chain
        ]
        near = [each for each in found if each.export.file.parent == node.chain.export.file.parent]
        if len(near or found) == 1:
            (called,) = near or found
            called.ids.add(id)
            node.note(f"it was linked by its name to {called.export.file}")
    for node in calls:
        node.calls = _by_id(bundle, _target_id(node))


def _root(bundle: Bundle, name: str | None, calls: list[Draft]) -> ChainDraft | None:
    """Many roots are exported with `root: false`, so the name and the nodes count too."""
    if name is not None:
        return _the_one(bundle, name, "--root")
    core = [chain for chain in bundle.chains if not chain.export.is_edge]
    chains, called = core or bundle.chains, {node.calls for node in calls}
    candidates = (
        [each for each in chains if each.export.is_root]
        or [each for each in chains if "root" in slug(each.export.title, "").split("_")]
        or [
            each
            for each in chains
            if each not in called
            and each.export.has("TbMsgTypeSwitchNode")
            and each.export.has("TbMsgTimeseriesNode")
        ]
    )
    return candidates[0] if len(candidates) == 1 else None


def _mark_cycles(chains: list[ChainDraft]) -> None:
    edges = back_edges(chains, lambda chain: [node.calls for node in chain.nodes if node.calls])
    for chain, called in edges:
        for node in chain.nodes:
            node.closes_cycle |= node.calls is called


def _start_of(
    bundle: Bundle, profile: ProfileExport, main: ChainDraft | None, names: Names
) -> ChainDraft | None:
    """The chain in which a profile's messages start, made here if its rules would have no place."""
    report, id = bundle.profiles[profile], profile.fields.id("defaultRuleChainId")
    start = _by_id(bundle, id) if id else None
    if id and start is None:
        report.add(f"its chain {id} was not supplied; import both together, with `--map {id}=NAME`")
    start = start or main
    if not profile.fields.part("profileData").parts("alarms"):
        return start
    if start is None:
        start = _add_chain(bundle, _chain_for(profile), report)
        start.name = report.chain = names.take(slug(profile.title, "profile"))
        start.only_profile = profile
        report.add(
            f"its devices start in {start.name!r}, which has its rules and stores their data"
        )
    elif not any(
        chain.export.has(_PROFILE_NODE) for chain in bundle.chains if not chain.only_profile
    ):
        report.add("no supplied chain has a device profile node, so its rules run nowhere", DIFFERS)
    return start


def _chain_for(profile: ProfileExport) -> ChainExport:
    nodes = [
        (_PROFILE_NODE, "alarm rules", {}),
        ("TbMsgTypeSwitchNode", "route", {}),
        ("TbMsgTimeseriesNode", "save", {}),
        ("TbMsgAttributesNode", "keep", {"scope": "CLIENT_SCOPE"}),
    ]
    links = [(0, 1, "Success"), (1, 2, "Post telemetry"), (1, 3, "Post attributes")]
    graph = {
        "firstNodeIndex": 0,
        "nodes": [{"type": PACKAGE + t, "name": n, "configuration": c} for t, n, c in nodes],
        "connections": [{"fromIndex": a, "toIndex": b, "type": label} for a, b, label in links],
    }
    return ChainExport(profile.file, Fields({"name": profile.title}), Fields(graph))


def _reached(start: ChainDraft) -> list[ChainDraft]:
    chains = [start]
    for chain in chains:
        chains += {node.calls for node in chain.nodes if node.calls} - {*chains}
    return chains


def _settings(bundle: Bundle, profile: ProfileExport, start: ChainDraft | None) -> list[str]:
    bundle.profiles[profile].add(
        f"{_CASTING}, and so does this profile once {PROFILES_FILE} is run"
    )
    options = ["--cast-numeric-strings"]
    if start and start.name != ROOT_CHAIN:
        options += ["--chain", start.name]
    if start and any(chain.routes_commands for chain in _reached(start)):
        options.append("--commands-through-chain")
    return options
