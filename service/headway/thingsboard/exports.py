"""Finding exports among files, and reading their loosely typed JSON."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from headway.model.errors import Invalid
from headway.model.values import as_number

T = TypeVar("T")

FILE_BYTES_MAX = 32 << 20
NESTING_MAX = 100
SECONDS_IN = {"MILLISECONDS": 0.001, "SECONDS": 1, "MINUTES": 60, "HOURS": 3600, "DAYS": 86400}


class Fields:
    """A JSON object in which a number or a boolean may be text, and null means absent."""

    def __init__(self, values: Any) -> None:
        if values is not None and not isinstance(values, dict):
            raise Invalid(f"expected an object, not {json.dumps(values)[:40]}")
        self.values = {key: each for key, each in (values or {}).items() if each is not None}
        self.nulls = (values or {}).keys() - self.values.keys()
        """Where Java has a default, a null is 0 or false, and only an absent key gets it."""

    def __contains__(self, key: str) -> bool:
        return key in self.values

    def text(self, key: str, default: str = "") -> str:
        return _text(self.values.get(key, ""), key) or default

    def flag(self, key: str, default: bool = False) -> bool:
        text = self.text(key).lower()
        return text in ("true", "1") if text else default

    def number(self, key: str, default: int | float = 0) -> int | float:
        if (number := as_number(self.text(key) or default)) is None:
            raise Invalid(f"{key} must be a number, not {self.text(key)[:40]!r}")
        return number

    def seconds(self, key: str, unit_key: str) -> int | float:
        return self.number(key) * self.choice(unit_key, SECONDS_IN, "MINUTES")

    def choice(self, key: str, choices: Mapping[str, T], default: str = "") -> T:
        if (name := self.text(key, default).upper()) not in choices:
            raise Invalid(f"{key} is {name[:40]!r}, and not one of {', '.join(choices)}")
        return choices[name]

    def word(self, key: str, *words: str) -> str:
        """One of the words; by default the first."""
        return self.choice(key, {word: word for word in words}, words[0])

    def part(self, key: str) -> Self:
        return type(self)(self.values.get(key))

    def parts(self, key: str) -> list[Self]:
        return [type(self)(item) for item in self._list(key)]

    def texts(self, key: str) -> list[str]:
        return [_text(item, key) for item in self._list(key) if item not in (None, "")]

    def pairs(self, key: str) -> dict[str, str]:
        part = self.part(key)
        return {name: part.text(name) for name in part.values}

    def id(self, key: str) -> str:
        """An id is text, or an object that holds it."""
        nested = isinstance(self.values.get(key), dict)
        return (self.part(key).text("id") if nested else self.text(key)).lower()

    def _list(self, key: str) -> list[Any]:
        items = self.values.get(key, [])
        if not isinstance(items, list):
            raise Invalid(f"{key} must be a list")
        return items


def _text(value: Any, key: str) -> str:
    if isinstance(value, dict | list):
        raise Invalid(f"{key} must be a single value")
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


@dataclass(eq=False)
class ChainExport:
    file: Path
    header: Fields
    graph: Fields

    def __post_init__(self) -> None:
        self.title = self.header.text("name", self.file.stem)
        self.is_root = self.header.flag("root")
        self.is_edge = self.header.text("type") == "EDGE"

    @property
    def ids(self) -> set[str]:
        found = {self.header.id("id"), self.header.id("externalId"), self.graph.id("ruleChainId")}
        return (found | {node.id("ruleChainId") for node in self.graph.parts("nodes")}) - {""}

    @cached_property
    def text(self) -> str:
        return json.dumps(self.graph.values)

    def has(self, node_type: str) -> bool:
        return any(
            node.text("type").endswith(f".{node_type}") for node in self.graph.parts("nodes")
        )


@dataclass(eq=False)
class ProfileExport:
    file: Path
    fields: Fields

    @property
    def title(self) -> str:
        return self.fields.text("name", self.file.stem)


def find_files(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    """Each file once, and whether it was named rather than found in a folder."""
    seen = set()
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                file
                for file in sorted(path.rglob("*"))
                if file.suffix.lower() == ".json"
                and file.is_file()
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            ]
        for file in files:
            if file.resolve() not in seen:
                seen.add(file.resolve())
                yield file, file is path


def parse_json(text: str | bytes, what: str) -> Any:
    try:
        document = json.loads(text, strict=False)
        json.dumps(document, ensure_ascii=False).encode()  # Half a surrogate pair is no text.
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{what} is not JSON in UTF-8 or UTF-16: {error}") from None
    level = [document]
    for _ in range(NESTING_MAX):
        groups = (each for each in level if isinstance(each, dict | list))
        level = [v for each in groups for v in (each.values() if isinstance(each, dict) else each)]
    if level:
        raise Invalid(f"{what} is nested more than {NESTING_MAX} deep")
    return document


def read_exports(file: Path) -> list[ChainExport | ProfileExport]:
    """Nothing for JSON of another kind; raises `Invalid` for a file that cannot be read."""
    try:
        if file.stat().st_size > FILE_BYTES_MAX:
            raise Invalid(f"the file is larger than {FILE_BYTES_MAX:,} bytes")
        document = parse_json(file.read_bytes(), "the file")
    except OSError as error:
        raise Invalid(f"the file cannot be read: {error.strerror}") from None
    items = document if isinstance(document, list) else [document]
    return [export for item in items if isinstance(item, dict) for export in _exports(file, item)]


def _exports(file: Path, item: dict[str, Any]) -> Iterator[ChainExport | ProfileExport]:
    top = Fields(item)
    # Version control wraps an export in an envelope.
    entity = top.part("entity") if isinstance(item.get("entity"), dict) else top
    if "profileData" in entity:
        yield ProfileExport(file, entity)
    elif "ruleChains" in top and isinstance(item.get("metadata"), list):
        headers = {header.id("id"): header for header in top.parts("ruleChains")}
        for graph in top.parts("metadata"):
            yield ChainExport(file, headers.get(graph.id("ruleChainId"), Fields({})), graph)
    elif "ruleChain" in top and "metadata" in top:
        yield ChainExport(file, top.part("ruleChain"), top.part("metadata"))
    elif top.text("entityType") == "RULE_CHAIN" and "metaData" in top:
        yield ChainExport(file, entity, top.part("metaData"))
    elif "nodes" in top and "firstNodeIndex" in item:
        yield ChainExport(file, Fields({}), top)
