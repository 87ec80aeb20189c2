"""YAML or JSON as a tree that keeps each value's line and each scalar as it was typed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import yaml

from headway.rules.problems import Place, shown

SOURCE_BYTES_MAX = 1 << 20
NESTING_MAX = 32
# Both count an alias as a copy of what it names, which bounds all later work.
VALUES_MAX = 50_000
CHARACTERS_MAX = 4 << 20

_TOO_DEEP = f"lists and maps are nested over {NESTING_MAX} deep"
_MERGE_KEY = "<<"
_STRING_TAGS = ("!", "tag:yaml.org,2002:str")
_NULLS = frozenset(("", "~", "null", "Null", "NULL"))
_BOOLEANS = {
    spell(word): word == "true"
    for word in ("true", "false")
    for spell in (str.lower, str.title, str.upper)
}
_DECIMAL = re.compile(r"[-+]?[0-9]{1,400}")
_OCTAL_OR_HEX = re.compile(r"0o[0-7]{1,400}|0x[0-9a-fA-F]{1,400}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_SLASH_COMMENT = re.compile(r"^[ \t]*//", re.MULTILINE)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{}\n]|[^][{}\s,:"]+')


@dataclass(slots=True)
class Scalar:
    line: int
    text: str
    plain: bool
    """Typed without quotes, so it may be a number, a boolean or null."""

    @property
    def is_null(self) -> bool:
        return self.plain and self.text in _NULLS

    def resolve(self) -> str | int | float | bool | None:
        """The value under YAML 1.2's core schema, where `no` is a word and `010` is ten."""
        text = self.text
        if not self.plain:
            return text
        if text in _NULLS:
            return None
        if _DECIMAL.fullmatch(text):
            return int(text)
        if _OCTAL_OR_HEX.fullmatch(text):
            return int(text, 0)
        if _FLOAT.fullmatch(text):
            return float(text)
        if _NOT_FINITE.fullmatch(text):
            return float(text.replace(".", ""))
        return _BOOLEANS.get(text, text)


@dataclass(slots=True)
class Items:
    line: int
    values: list["Tree"] = field(default_factory=list)


@dataclass(slots=True)
class Entries:
    line: int
    values: dict[str, "Tree"] = field(default_factory=dict)
    lines: dict[str, int] = field(default_factory=dict)
    """The line of each key."""


Tree = Scalar | Items | Entries


def is_null(tree: Tree) -> bool:
    return isinstance(tree, Scalar) and tree.is_null


def read_document(source: str, place: Place) -> Tree:
    """Reports repeated keys, and raises `ChainError` for what leaves no tree."""
    source = source.removeprefix("\ufeff")
    try:
        encoded = source[: SOURCE_BYTES_MAX + 1].encode()
        if len(encoded) > SOURCE_BYTES_MAX:
            place.refuse(None, f"the file is larger than {SOURCE_BYTES_MAX:,} bytes")
        events = _json_events(source) if _is_json(encoded) else _yaml_events(source)
        return _Composer(events, place).document()
    except yaml.MarkedYAMLError as error:
        place.refuse(*_explain(error, source))
    except yaml.reader.ReaderError as error:
        line = encoded.count(b"\n", 0, error.position) + 1
        place.refuse(line, f"the control character U+{error.character:04X} is not allowed")
    except (UnicodeError, msgspec.DecodeError) as error:
        place.refuse(None, f"the file holds text that is not Unicode: {error}")


def _explain(error: yaml.MarkedYAMLError, source: str) -> tuple[int, str]:
    line = error.problem_mark.line if error.problem_mark else 0
    if "nesting depth" in str(error.problem):  # libyaml reads ahead, and can get there first
        return line + 1, _TOO_DEEP
    cause = f"not valid YAML or JSON: {error.problem}"
    if error.context and error.context_mark:
        cause += f" {error.context} that starts on line {error.context_mark.line + 1}"
    text = "".join(source.splitlines()[line : line + 1])
    if text.lstrip(" ").startswith("\t"):
        cause += "; YAML is indented with spaces, not tabs"
    elif text.startswith("```"):
        cause += "; remove the lines of the Markdown fence"
    elif source.lstrip().startswith(("{", "//")) and (comment := _SLASH_COMMENT.search(source)):
        commented = source.count("\n", 0, comment.end()) + 1
        cause += f"; line {commented} starts with //, but a comment starts with #"
    elif "\N{NO-BREAK SPACE}" in source:
        pasted = source.count("\n", 0, source.index("\N{NO-BREAK SPACE}")) + 1
        cause += f"; line {pasted} holds a no-break space, which is no space to YAML"
    elif "mapping values are not allowed" in cause:
        cause += "; check the indentation, and put a value that holds ': ' in quotes or under '|'"
    return line + 1, cause


def _is_json(encoded: bytes) -> bool:
    try:
        msgspec.json.decode(encoded, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


_Events = Iterator[tuple[int, Any]]


def _yaml_events(source: str) -> _Events:
    framing = (yaml.StreamStartEvent, yaml.DocumentStartEvent, yaml.DocumentEndEvent)
    for event in yaml.parse(source, yaml.CSafeLoader):
        if not isinstance(event, framing):
            yield event.start_mark.line + 1 if event.start_mark else 1, event


def _json_events(source: str) -> _Events:
    """The events of valid JSON, as libyaml refuses some: escaped emoji, a leading tab."""
    brackets = {
        "{": yaml.MappingStartEvent(None, None, True),
        "}": yaml.MappingEndEvent(),
        "[": yaml.SequenceStartEvent(None, None, True),
        "]": yaml.SequenceEndEvent(),
    }
    line = 1
    for match in _JSON_TOKEN.finditer(source):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in brackets:
            yield line, brackets[token]
        else:
            quoted = token[0] == '"'
            text = msgspec.json.decode(token) if quoted else token
            yield line, yaml.ScalarEvent(None, None, (not quoted, quoted), text)
    yield line, yaml.StreamEndEvent()


class _Composer:
    def __init__(self, events: _Events, place: Place) -> None:
        self._events = events
        self._place = place
        self._anchors: dict[str, Tree] = {}
        self._path: list[str] = []
        self._values = 0
        self._characters = 0

    def document(self) -> Tree:
        documents = [
            tree for tree in self._children(yaml.StreamEndEvent, depth=0) if not is_null(tree)
        ]
        if not documents:
            self._place.refuse(1, "the file is empty")
        if len(documents) > 1:
            self._place.refuse(documents[1].line, "a second document starts; a file is one chain")
        return documents[0]

    def _children(self, end: type, depth: int) -> Iterator[Tree]:
        for line, event in self._events:
            if type(event) is end:
                return
            yield self._tree(line, event, depth)

    def _tree(self, line: int, event: Any, depth: int) -> Tree:
        if type(event) is yaml.AliasEvent:
            return self._alias(line, str(event.anchor), depth)
        tree: Tree
        if type(event) is yaml.ScalarEvent:
            tree = Scalar(line, event.value, event.implicit[0] and not event.tag)
        else:
            tree = Items(line) if type(event) is yaml.SequenceStartEvent else Entries(line)
        if event.tag and not (event.tag in _STRING_TAGS and isinstance(tree, Scalar)):
            cause = f"the YAML tag {shown(event.tag)} is not supported; if it is text, quote it"
            self._here().report(line, cause)
        self._count(tree, line, depth)
        if isinstance(tree, Items):
            tree.values.extend(self._children(yaml.SequenceEndEvent, depth + 1))
        elif isinstance(tree, Entries):
            self._fill(tree, self._children(yaml.MappingEndEvent, depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = tree
        return tree

    def _fill(self, entries: Entries, children: Iterator[Tree]) -> None:
        for key in children:
            if not isinstance(key, Scalar):
                self._here().refuse(key.line, "a key must be a name; quote text that starts with {")
            self._path.append(key.text)
            if key.text in entries.values:
                cause = f"{shown(key.text)} is given twice, first on line {entries.lines[key.text]}"
                self._here().report(key.line, cause)
            entries.values[key.text] = next(children)
            entries.lines[key.text] = key.line
            self._path.pop()
        if _MERGE_KEY in entries.values:
            self._merge(entries)

    def _merge(self, entries: Entries) -> None:
        line, merged = entries.lines.pop(_MERGE_KEY), entries.values.pop(_MERGE_KEY)
        for base in merged.values if isinstance(merged, Items) else [merged]:
            if isinstance(base, Entries):
                for key in base.values:
                    entries.values.setdefault(key, base.values[key])
                    entries.lines.setdefault(key, base.lines[key])
            else:
                self._here().report(line, f"'{_MERGE_KEY}' takes a map or a list of maps")

    def _alias(self, line: int, anchor: str, depth: int) -> Tree:
        if anchor not in self._anchors:
            cause = f"no anchor {shown(anchor)} ends before this alias; if it is text, quote it"
            self._here().refuse(line, cause)
        pending = [(self._anchors[anchor], depth)]
        while pending:
            tree, depth = pending.pop()
            self._count(tree, line, depth)
            if isinstance(tree, Items):
                pending += [(item, depth + 1) for item in tree.values]
            elif isinstance(tree, Entries):
                self._values += len(tree.values)
                self._characters += sum(map(len, tree.values))
                pending += [(value, depth + 1) for value in tree.values.values()]
        return self._anchors[anchor]

    def _count(self, tree: Tree, line: int, depth: int) -> None:
        self._values += 1
        if isinstance(tree, Scalar):
            self._characters += len(tree.text)
        elif depth >= NESTING_MAX:
            self._place.refuse(line, _TOO_DEEP)
        if self._values > VALUES_MAX or self._characters > CHARACTERS_MAX:
            self._place.refuse(
                line,
                f"the file holds over {VALUES_MAX:,} keys and values or {CHARACTERS_MAX:,} "
                "characters, counting each alias as a copy",
            )

    def _here(self) -> Place:
        match self._path:
            case ["nodes", node, *path]:
                return self._place._replace(node=node, field=".".join(path) or None)
            case path:
                return self._place._replace(field=".".join(path) or None)
