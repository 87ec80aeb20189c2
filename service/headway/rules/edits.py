"""Changing a message's keys, with every other value left as it was sent."""

import zlib
from collections.abc import Mapping
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw

from headway.model.envelope import TIME_MAX_MS
from headway.model.limits import BODY_BYTES_MAX
from headway.model.message import Message
from headway.model.values import cast_numeric_strings
from headway.rules.node import NodeConfig, NodeFailure
from headway.rules.templates import Escape, Template, plain, text_of

Part = Literal["body", "metadata"]
Key = Annotated[str, Meta(min_length=1, max_length=255)]
Keys = Annotated[tuple[Key, ...], Meta(max_length=1000)]
Decimals = Annotated[
    Annotated[int, Meta(ge=0, le=15)] | None,
    Meta(description="Round to this many decimal places, halves away from zero."),
]

# Enough digits for any float with all its decimal places.
EXACT = Context(prec=400, rounding=ROUND_HALF_UP)

_encode = msgspec.json.Encoder().encode


class Templated(NodeConfig, frozen=True, kw_only=True):
    """The base of a config with fields that take patterns."""

    unresolved: Annotated[
        Literal["fail", "keep"],
        Meta(description="A pattern with no value fails the node, or is kept as it was typed."),
    ] = "fail"

    def template(self, source: str, field: str, escape: Escape = plain) -> Template:
        return Template(source, field, escape, keep_unresolved=self.unresolved == "keep")


def json_of(value: Any) -> str:
    return _encode(value).decode()


def number_json(number: int | float | Decimal, decimals: int | None = None) -> str:
    """A whole number has no decimal point."""
    if type(number) is int:
        return str(number)
    if decimals is not None:
        text = str(number)
        # `round` takes halves to even, and by the float's binary value rather than its digits.
        if type(number) is float and not text.partition("e")[0].endswith("5"):
            number = round(number, decimals)
        else:
            number = float(EXACT.quantize(Decimal(text), Decimal(1).scaleb(-decimals)))
    return str(int(number) if -(2**53) < number < 2**53 and number == int(number) else number)


def fields_of_body(message: Message) -> dict[str, Raw]:
    if type(message.body) is not dict:
        raise NodeFailure("the body must be an object of keys and values")
    return message.raw_fields()


def with_json(message: Message, text: str) -> Message:
    return message.with_text(_within_limit(text))


def _within_limit(text: str) -> str:
    if len(text) > BODY_BYTES_MAX:
        raise NodeFailure(f"the body would grow past {BODY_BYTES_MAX:,} bytes")
    return text


def with_numbers(message: Message) -> Message:
    """A body of values to store, with its numeric strings as numbers."""
    if type(message.body) is not dict or None in message.body.values():
        raise NodeFailure("the body must be an object of keys and values, none of them null")
    text, body = cast_numeric_strings(message.text.encode(), message.body)
    return msgspec.structs.replace(message, text=text.decode(), body=body)


def with_values(message: Message, part: Part, values: Mapping[str, str]) -> Message:
    """Add values, given as JSON text. Metadata holds a string without its quotes."""
    if not values:
        return message
    if part == "metadata":
        return with_texts(message, {key: text_of(json) for key, json in values.items()})
    added, body = {key: Raw(json) for key, json in values.items()}, message.body
    if type(body) is not dict or not body or not body.keys().isdisjoint(added):
        return with_json(message, json_of(fields_of_body(message) | added))
    # New keys go at the end, which spares reading the others again.
    more = json_of(added)
    text = _within_limit(f"{message.text.rstrip()[:-1]},{more[1:]}")
    return msgspec.structs.replace(message, text=text, body=body | msgspec.json.decode(more))


def with_texts(message: Message, added: dict[str, str]) -> Message:
    """Add metadata. As in a script, the key `ts` is the reading's time."""
    if "ts" in added:
        added = dict(added)
        message = msgspec.structs.replace(message, ts=as_time(added.pop("ts"), "metadata.ts"))
    return message.with_metadata(added) if added else message


def as_time(text: str, what: str) -> int:
    if text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= TIME_MAX_MS:
        return int(text)
    raise NodeFailure(f"{what} must be whole Unix milliseconds, not {text[:40]!r}")


def fingerprint(config: Any) -> int:
    """Tells state that was kept under other settings."""
    return zlib.crc32(_encode(config))
