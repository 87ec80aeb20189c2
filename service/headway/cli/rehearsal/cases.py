"""A file of chain tests."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from headway.cli.parameters import duration_ms, moment
from headway.cli.rehearsal.setting import Answer, Device, Setting
from headway.model.device import Profile
from headway.model.entities import Scope
from headway.model.errors import Invalid
from headway.model.names import check_name
from headway.model.tenant import TenantSettings
from headway.rules.chain_text import read_chain_file
from headway.rules.document import Entries, Items, Tree, is_null, read_document
from headway.rules.fields import read_struct
from headway.rules.problems import ChainError, Place, closest, shown

DEFAULT_DEVICE = "device"

Listed = list[dict[str, Any]] | None


class Expectation(Struct, frozen=True, kw_only=True):
    """A map may name just some keys; a list names every item."""

    # As things stand:
    latest: dict[str, Any] | None = None
    attributes: dict[Scope, dict[str, Any]] | None = None
    counters: dict[str, int] | None = None
    alarms: Listed = None
    # Since the step that last expected something:
    stored: Listed = None
    calls: Listed = None
    commands: Listed = None
    dead_letters: Listed = None
    reached: list[str] | None = None
    not_reached: list[str] | None = None
    # Of the last message:
    priority: int | str | None = None


class Step(Struct, frozen=True, kw_only=True):
    """Its parts happen in the order in which they stand here."""

    device: str | None = None
    answers: dict[str, Answer] = {}
    send: Any = UNSET
    type: str | None = None
    priority: int | str | None = None
    id: str | None = None
    metadata: dict[str, str] | None = None
    age: str | None = None
    delay: str | None = None
    repeat: Annotated[int, Meta(ge=1, le=10_000)] = 1
    every: str = "1s"
    cancel: str | None = None
    wait: str | None = None
    expect: Expectation | None = None

    def __post_init__(self) -> None:
        for name in ("age", "delay", "every", "wait"):
            try:
                self.span_ms(name)
            except ValueError as error:
                raise Invalid(f"{name}: {error}") from None
        if isinstance(self.send, UnsetType):
            plain = ("type", "priority", "id", "metadata", "age", "delay", "repeat", "every")
            for field in msgspec.structs.fields(self):
                if field.name in plain and getattr(self, field.name) != field.default:
                    raise Invalid(f"{field.name}: goes with a `send` in the same step")

    def span_ms(self, name: str) -> int:
        text = getattr(self, name)
        return 0 if text is None else duration_ms(text)


class _File(Struct, frozen=True, kw_only=True):
    start: str = "2030-01-07T12:00Z"  # a Monday
    settings: TenantSettings = TenantSettings()
    profiles: dict[str, Profile] = {}
    devices: dict[str, Device] = {}
    tenant_attributes: dict[str, Any] = {}
    answers: dict[str, Answer] = {}
    tests: dict[str, list[Step]]

    def __post_init__(self) -> None:
        try:
            moment(self.start)
        except ValueError as error:
            raise Invalid(f"start: {error}") from None
        for name in self.devices:
            check_name(name, "devices: a name")


@dataclass(frozen=True)
class Case:
    path: Path
    name: str
    line: int
    setting: Setting
    answers: dict[str, Answer]
    steps: list[tuple[Step, Entries]]

    @property
    def device(self) -> str:
        return next(iter(self.setting.devices), DEFAULT_DEVICE)


def read_cases(path: Path, nodes: dict[str, bool]) -> list[Case]:
    """`nodes` says of each node's label whether it calls out. Raises `ChainError`."""
    place = Place([], str(path))
    tree = read_document(read_chain_file(path.read_bytes(), str(path))[1], place)
    file, cases = read_struct(tree, _File, place), []
    if file is not None and isinstance(tree, Entries):
        setting = Setting(
            start_ms=moment(file.start),
            settings=file.settings,
            profiles=file.profiles,
            devices=file.devices,
            tenant_attributes=file.tenant_attributes,
        )
        _check_answers(tree, nodes, place)
        tests: Any = tree.values["tests"]
        for name, steps in file.tests.items():
            located = list(zip(steps, tests.values[name].values, strict=True))
            cases.append(Case(path, name, tests.lines[name], setting, file.answers, located))
            _check_case(cases[-1], nodes, place)
        if not cases:
            place.report(tests.line, "there is no test")
    if place.problems:
        raise ChainError(place.problems)
    return cases


def _check_case(case: Case, nodes: dict[str, bool], place: Place) -> None:
    """Refuse what would pass by a slip of the pen."""
    devices = {case.device, *case.setting.devices}
    for step, tree in case.steps:
        _check_answers(tree, nodes, place)
        if step.device and (step.send is not UNSET or step.cancel):
            devices.add(step.device)
        if step.device and step.device not in devices:
            cause = f"the device {shown(step.device)} is not declared, and has sent nothing"
            place.report(tree.lines["device"], cause, closest(step.device, devices))
        for name, value in _entries(tree, "expect"):
            if is_null(value):
                place.report(value.line, f"{name} is empty; to expect none, write []")
            for item in value.values if "reached" in name and isinstance(value, Items) else ():
                if (label := getattr(item, "text", "")) not in nodes:
                    cause = f"there is no node {shown(label)}"
                    place.report(item.line, cause, closest(label, nodes))
    if all(step.expect in (None, Expectation()) for step, _ in case.steps):
        place.report(case.line, f"the test {shown(case.name)} expects nothing")


def _check_answers(tree: Entries, nodes: dict[str, bool], place: Place) -> None:
    callers = [label for label, calls in nodes.items() if calls]
    for label, value in _entries(tree, "answers"):
        if label not in callers:
            place.report(value.line, f"no node {shown(label)} calls out", closest(label, callers))


def _entries(tree: Entries, key: str) -> Iterator[tuple[str, Tree]]:
    if isinstance(found := tree.values.get(key), Entries):
        yield from found.values.items()
