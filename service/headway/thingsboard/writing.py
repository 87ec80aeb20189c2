"""Names and YAML that a person can read and a push accepts."""

import re
from typing import Any
from unicodedata import normalize

import yaml

from headway.model.errors import Invalid
from headway.rules.compiler import check_push
from headway.rules.edits import json_of
from headway.rules.problems import ChainError
from headway.rules.program import ROOT_CHAIN

NAME_LENGTH_MAX = 120

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_NOT_IN_A_BLOCK = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class Names:
    """Gives out names that differ in more than case, as files may not."""

    def __init__(self, *reserved: str, separator: str = " ") -> None:
        self._taken, self._separator = set(reserved), separator

    def take(self, wanted: str) -> str:
        name = base = " ".join(printable(wanted).split())[:NAME_LENGTH_MAX] or "node"
        number = 1
        while name.casefold() in self._taken:
            number += 1
            name = f"{base}{self._separator}{number}"
        self._taken.add(name.casefold())
        return name


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)


def slug(title: str, otherwise: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", normalize("NFC", title).lower()))[:60] or otherwise


class Script(str):
    """Text that is written as a block."""


class Block(dict[str, Any]):
    """A map that is written with a line for each key."""


class _Dumper(yaml.SafeDumper):
    def choose_scalar_style(self) -> str:
        # PyYAML would quote a script for a tab or a trailing space, which a block holds well.
        wanted = getattr(self.event, "style", None)
        return "|" if wanted == "|" else super().choose_scalar_style()

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = None
    if isinstance(text, Script) and not _NOT_IN_A_BLOCK.search(text):
        style, text = "|", text.strip() + "\n"
    elif re.match(r"[-+.0-9]", text):  # YAML 1.2 has numbers that PyYAML takes for text.
        style = '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", str(text), style)


_Dumper.add_representer(
    Block, lambda dumper, block: dumper.represent_mapping("tag:yaml.org,2002:map", block, False)
)
_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(Script, _represent_text)


def chain_text(chain: dict[str, Any]) -> str:
    return yaml.dump(
        chain,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        width=100,
        default_flow_style=None,
    )


def literal(value: Any) -> str:
    """A value as JavaScript."""
    return json_of(value)


def check_node(node: dict[str, Any]) -> None:
    """Raise `Invalid` for a node that a push would refuse, wherever its routes lead."""
    if node["type"] == "chain":
        return
    alone = node | {"next": dict.fromkeys(node.get("next", ()))}
    try:
        check_push({ROOT_CHAIN: chain_text({"start": "n", "nodes": {"n": alone}})}, {}, {})
    except ChainError as error:
        first = error.problems[0]
        raise Invalid(f"{first.field}: {first.cause}" if first.field else first.cause) from None
