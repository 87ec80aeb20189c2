"""The envelope: a message as the log holds it, in Avro's single-object encoding.

The first format is known by its header. Every later one has a header of its own, then `_STAMP`,
then the first format's `type`, `ts`, `arrival` and `priority`. That tells it from garbage, and lets
every release give it the same place in its lane.
"""

import hmac
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache, partial
from importlib import resources
from io import BytesIO
from itertools import repeat
from operator import itemgetter
from typing import Any

import fastavro
import msgspec
from fastavro.schema import fingerprint, to_parsing_canonical_form

from headway.model.errors import Invalid
from headway.model.formats import FORMAT
from headway.model.lanes import INTERNAL_TYPES, PRIORITY_MAX, TELEMETRY
from headway.model.message import NO_EXTRA, Continuation, Extra, Message

# Up to the year 9999, so that sums of times stay far inside the store's 64 bits.
TIME_MAX_MS = 253_402_300_799_999

_SOURCE = json.loads(resources.files("headway.model").joinpath("envelope.avsc").read_bytes())
SCHEMA = fastavro.parse_schema(_SOURCE)
HEADER = b"\xc3\x01" + bytes.fromhex(fingerprint(to_parsing_canonical_form(SCHEMA), "CRC-64-AVRO"))


def _part(fields: slice) -> Any:
    """Avro writes a record as its fields in a row, so the fields can be read in parts."""
    return fastavro.parse_schema(_SOURCE | {"fields": _SOURCE["fields"][fields]})


_UP_TO_PRIORITY, _COMMON, _EXTRA = _part(slice(4)), _part(slice(5)), _part(slice(5, None))
_NULL = b"\x00"
# Extra fields are mostly just an id. These stand around it, and spare fastavro eight unions.
_BEFORE_ID, _AFTER_ID = b"\x02\x02", _NULL * 6
# A header, a mark, the format, and the oldest format whose release may read it.
_STAMP = re.compile(rb"\xc3\x01.{8}\x03HEADWAY(.)(.)", re.DOTALL)

_past_header = itemgetter(slice(len(HEADER), None))
_decode_json = msgspec.json.Decoder().decode
_decode_continuation = msgspec.json.Decoder(Continuation).decode
_read: Any = fastavro.schemaless_reader


class TooNew(Invalid):
    """A later release wrote the record, and can read it."""

    def __init__(self, format: int, readable_from: int, arrival: int) -> None:
        super().__init__(
            f"the record has format {format}, which needs a release of format {readable_from} or "
            f"later, and this one has format {FORMAT}"
        )
        self.arrival = arrival


def _written(schema: Any, value: object) -> bytes:
    buffer = BytesIO()
    fastavro.schemaless_writer(buffer, schema, value)
    return buffer.getvalue()


# Neighbouring messages mostly share these fields, and a lookup is far quicker than a write.
_string = lru_cache(256)(partial(_written, "string"))
_long = lru_cache(4096)(partial(_written, "long"))

# Where every record starts so, the type need not be read.
_TELEMETRY_START, _AFTER_TYPE = HEADER + _string(TELEMETRY), _part(slice(1, 5))
_past_telemetry = itemgetter(slice(len(_TELEMETRY_START), None))


def peek_priority(value: bytes | None) -> int:
    """A record's priority without the cost of its body; 0 if it cannot be read."""
    try:
        priority: int = _read(BytesIO(_past_header(value or b"")), _UP_TO_PRIORITY)["priority"]
    except Exception:  # fastavro raises many types on damaged input
        # The mark starts with a negative length, so a later format always comes here.
        head = _later_head(value)
        priority = head["priority"] if head else 0
    return priority if 0 <= priority <= PRIORITY_MAX else 0


def _later_head(value: bytes | None) -> dict[str, Any] | None:
    """The fields that every format has, if the value is of a later one."""
    if (stamp := _STAMP.match(value or b"")) and ord(stamp[1]) > 1:
        with suppress(Exception):
            head: dict[str, Any] = _read(BytesIO(stamp.string[stamp.end() :]), _UP_TO_PRIORITY)
            return head
    return None


def _in_first_format(value: bytes | None) -> bytes:
    """A later format that this release may read only adds fields at the end, which are not read."""
    if value and value.startswith(HEADER):
        return value
    stamp, head = _STAMP.match(value or b""), _later_head(value)
    if not (stamp and head):
        raise Invalid(f"the record does not start with the envelope's header {HEADER.hex()}")
    if ord(stamp[2]) > FORMAT:
        raise TooNew(ord(stamp[1]), ord(stamp[2]), head["arrival"])
    return HEADER + stamp.string[stamp.end() :]


class Envelopes:
    """Encodes and decodes one tenant's messages.

    Anyone with access to a topic can write to it, so continuations and internal kinds carry a
    seal made with a secret from the store.
    """

    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def seals_with(self, secret: bytes) -> bool:
        return secret == self._secret

    def unique(self, id: str) -> str:
        """An id that no other installation makes of the same one."""
        return hmac.digest(self._secret, b"id:" + id.encode(), "sha256")[:16].hex()

    def encode(self, message: Message) -> bytes:
        """`message.body` is not read, so a sender need not have parsed `text`."""
        body = message.text.encode()
        is_plain = message.extra is NO_EXTRA and message.type not in INTERNAL_TYPES
        # Avro writes an int as it does a long, and bytes after their length.
        fields = (
            HEADER,
            _string(message.type),
            _long(message.ts),
            _long(message.arrival),
            _long(message.priority),
            _long(len(body)),
            body,
            _NULL if is_plain else self._encode_extra(message),
        )
        return b"".join(fields)

    def _encode_extra(self, message: Message) -> bytes:
        id = message.extra.id
        if id is not None and message.extra == Extra(id) and message.type not in INTERNAL_TYPES:
            return _BEFORE_ID + _written("string", id) + _AFTER_ID
        extra = msgspec.structs.asdict(message.extra)
        if extra["continuation"] is not None:
            extra["continuation"] = msgspec.json.encode(extra["continuation"])
        if extra["continuation"] is not None or message.type in INTERNAL_TYPES:
            extra["seal"] = self._seal(message, extra)
        # Naming the union's branch spares fastavro from validating the record to find it.
        return _written(_EXTRA, {"extra": ("headway.Extra", extra)})

    def decode(self, key: bytes | None, value: bytes | None) -> Message:
        return self.decode_all([key], [value])[0]

    def decode_all(self, keys: Sequence[Any], values: Sequence[Any]) -> list[Message]:
        """Raises `Invalid` if any is bad. It works by columns, so no bytecode runs per record."""
        if not all(keys):
            raise Invalid("the record has no key; the key is the device's name")
        all_telemetry = all(values) and all(map(bytes.startswith, values, repeat(_TELEMETRY_START)))
        if not all_telemetry:
            values = list(map(_in_first_format, values))
        skip, schema = (_past_telemetry, _AFTER_TYPE) if all_telemetry else (_past_header, _COMMON)
        try:
            buffers = list(map(BytesIO, map(skip, values)))
            records = map(dict.values, map(_read, buffers, repeat(schema)))
            *read_types, times, arrivals, priorities, bodies = zip(*records, strict=True)
            types = read_types[0] if read_types else [TELEMETRY] * len(values)
            columns = (types, times, arrivals, priorities, map(bytes.decode, bodies))
            entities = map(bytes.decode, keys)
            messages = list(map(Message, entities, *columns, map(_decode_json, bodies)))
            rests = list(map(BytesIO.read, buffers))
            extras = None
            if rests.count(_NULL) < len(rests) or not INTERNAL_TYPES.isdisjoint(types):
                extras = list(map(_read_extra, rests))
        except Exception as error:  # fastavro raises many types on damaged input
            raise Invalid(f"the record is not an envelope with a JSON body: {error}") from None
        _check_times((*times, *arrivals), "ts and arrival")
        if min(priorities) < 0 or max(priorities) > PRIORITY_MAX:
            raise Invalid(f"priority must be 0 to {PRIORITY_MAX}, not {max(priorities, key=abs)}")
        for message, extra in zip(messages, extras or (), strict=False):
            if extra is not None or message.type in INTERNAL_TYPES:
                message.extra = self._decode_extra(message, extra or {})
        return messages

    def _decode_extra(self, message: Message, extra: dict[str, Any]) -> Extra:
        seal = extra.pop("seal", None)
        continuation = extra.get("continuation")
        if continuation is not None or message.type in INTERNAL_TYPES:
            if not (seal and hmac.compare_digest(seal, self._seal(message, extra))):
                what = "a continuation" if continuation else f"the type {message.type!r}"
                raise Invalid(f"only Headway may write {what}")
            extra["continuation"] = continuation and _decode_continuation(continuation)
        if extra.get("due") is not None or extra.get("expiry") is not None:
            _check_times((extra["due"] or 0, extra["expiry"] or 0), "due and expiry")
        return Extra(**extra)

    def _seal(self, message: Message, extra: dict[str, Any]) -> bytes:
        sealed = (message.entity, message.type, message.ts, message.arrival, message.priority)
        content = msgspec.msgpack.encode((*sealed, message.text, extra), order="sorted")
        return hmac.digest(self._secret, content, "sha256")


def _read_extra(rest: bytes) -> Any:
    if rest.startswith(_BEFORE_ID):
        buffer = BytesIO(rest[len(_BEFORE_ID) :])
        id = _read(buffer, "string")
        if buffer.read() == _AFTER_ID:
            return {"id": id}
    return None if rest == _NULL else _read(BytesIO(rest), _EXTRA)["extra"]


def _check_times(times: Sequence[int], names: str) -> None:
    if min(times) < 0 or max(times) > TIME_MAX_MS:
        raise Invalid(f"{names} must be Unix milliseconds")
