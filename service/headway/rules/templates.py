"""The patterns in a node's fields: `${metadataKey}`, `$[body.path]`, `${*}` and `$[*]`.

A template is filled in one pass, so text that came from a message is never read as a pattern.
"""

import html
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from headway.model.errors import Invalid
from headway.model.message import Message
from headway.model.names import split_entity_key
from headway.rules.node import NodeFailure
from headway.rules.scripts import metadata_of

if TYPE_CHECKING:
    from headway.rules.run import Run

Escape = Callable[[str], str]
"""Makes a value safe for where it lands, or raises `NodeFailure`."""

_Read = Callable[["Run", Message], str | None]

PATTERN = re.compile(r"\$\{[^{}\n]+\}|\$\[[^\[\]\n]+\]")
_SECRET = "${secret:"
_SECRET_NAME = re.compile(r"[A-Za-z0-9_.-]{1,100}")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f\x85\u2028\u2029]")
_QUOTE_OR_ESCAPE = re.compile(r'\\.|"', re.DOTALL)

_encode = msgspec.json.Encoder().encode
_decode_raw = msgspec.json.Decoder(msgspec.Raw).decode
_decode_level = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw]).decode


def plain(text: str) -> str:
    return text


def for_url(text: str) -> str:
    if text in (".", ".."):  # Escaped or not, these would climb the path.
        raise NodeFailure(f"{text!r} cannot be put in a URL")
    return quote(text, safe="")


def for_header(text: str) -> str:
    if _CONTROL.search(text):
        raise NodeFailure("a line break or control character cannot be put in a header")
    return text


def for_html(text: str) -> str:
    return html.escape(text)


def for_json(text: str) -> str:
    """For a pattern between quotes. Outside them, a template puts one whole JSON value."""
    return _encode(text).decode()[1:-1]


class Template:
    """A field's text, compiled. `field` names it in errors.

    A pattern with no value, or with null, fails the node, or with `keep_unresolved` stays as it
    was typed. `${secret:NAME}` is refused unless `secrets` allows it; then use `parts`.
    """

    __slots__ = ("_field", "_head", "_keeps", "_rest", "constant", "secrets", "source")

    def __init__(
        self,
        source: str,
        field: str,
        escape: Escape = plain,
        *,
        keep_unresolved: bool = False,
        secrets: bool = False,
    ) -> None:
        self.source = source
        self._field = field
        self._keeps = keep_unresolved
        self._head, *literals = PATTERN.split(source)
        self.constant = not literals
        """It has no pattern and no secret, so it always gives `source`."""
        self.secrets: list[str] = []
        self._rest: list[tuple[_Read | None, Escape, str, str]] = []
        quoted = _flips_quoting(self._head)
        for pattern, literal in zip(PATTERN.findall(source), literals, strict=True):
            if pattern.startswith(_SECRET):
                self.secrets.append(_secret_name(pattern, field, secrets))
                self._rest.append((None, escape, self.secrets[-1], literal))
            elif escape is for_json and not quoted:
                self._rest.append((_json_reader(pattern), plain, pattern, literal))
            else:
                self._rest.append((_text_reader(pattern), escape, pattern, literal))
            quoted ^= _flips_quoting(literal)

    def render(self, run: "Run", message: Message) -> str:
        """The filled text of a template that has no secrets."""
        if self.constant:
            return self.source
        (text,) = self.parts(run, message)
        return text

    def parts(self, run: "Run", message: Message) -> list[str]:
        """Filled text and secrets' names by turns, safe to store until `fill_secrets`."""
        parts = [self._head]
        for read, escape, pattern, literal in self._rest:
            if read is None:
                parts += (pattern, literal)
            elif (value := read(run, message)) is not None:
                parts[-1] += escape(value) + literal
            elif self._keeps:
                parts[-1] += pattern + literal
            else:
                place = "metadata" if pattern[1] == "{" else "body"
                raise NodeFailure(f"{self._field}: the {place} has no value for {pattern}")
        return parts


def fill_secrets(parts: Sequence[str], value_of: Callable[[str], str]) -> str:
    """Join what `Template.parts` gave. `value_of` escapes a secret for where it lands."""
    return "".join(value_of(part) if index % 2 else part for index, part in enumerate(parts))


def metadata_value(run: "Run", message: Message, key: str) -> str | None:
    """One key of the metadata as scripts see it."""
    if key == "ts":
        return str(message.ts)
    metadata = message.extra.metadata
    if metadata and key in metadata:
        return metadata[key]
    if key == "deviceName":
        return split_entity_key(message.entity)[1]
    return run.profile_of(message.entity) if key == "deviceType" else None


def json_at(message: Message, path: str) -> str | None:
    """The JSON text, as it was sent, at a key or dotted path of the body. Numbers index lists."""
    body, text = message.body, message.text
    for part in (path,) if type(body) is dict and path in body else path.split("."):
        at: Any = part
        if type(body) is list and part.isdecimal() and len(part) < 10 and int(part) < len(body):
            at = int(part)
        elif type(body) is not dict or part not in body:
            return None
        body, text = body[at], str(_decode_level(text)[at], "utf-8")
    return None if body is None else text


def text_of(json: str) -> str:
    """A JSON value as metadata holds it: a string without its quotes, anything else as it is."""
    return msgspec.json.decode(json, type=str) if json[0] == '"' else json


def _secret_name(pattern: str, field: str, allowed: bool) -> str:
    name = pattern[len(_SECRET) : -1]
    if not allowed:
        raise Invalid(f"{field}: a secret cannot be used here, where its value would be shown")
    if not _SECRET_NAME.fullmatch(name):
        raise Invalid(f"{field}: a secret's name is 1 to 100 letters, digits, '_', '.' and '-'")
    return name


def _flips_quoting(literal: str) -> bool:
    return _QUOTE_OR_ESCAPE.findall(literal).count('"') % 2 == 1


def _text_reader(pattern: str) -> _Read:
    key = pattern[2:-1]
    if pattern == "${*}":
        return lambda run, message: _encode(
            metadata_of(message, run.profile_of(message.entity))
        ).decode()
    if pattern == "$[*]":
        return lambda run, message: message.text
    if pattern[1] == "{":
        return lambda run, message: metadata_value(run, message, key)

    def read(run: "Run", message: Message) -> str | None:
        value = message.body.get(key) if type(message.body) is dict else None
        if type(value) is str or type(value) is int:
            return str(value)
        json = json_at(message, key)
        return json and text_of(json)

    return read


def _json_reader(pattern: str) -> _Read:
    key, read_text = pattern[2:-1], _text_reader(pattern)
    if key == "*":
        return read_text
    if pattern[1] == "[":
        return lambda run, message: json_at(message, key)

    def read(run: "Run", message: Message) -> str | None:
        text = read_text(run, message)
        if text is None:
            return None
        try:
            _decode_raw(text)
        except (msgspec.DecodeError, RecursionError):
            return _encode(text).decode()
        return text

    return read
