"""Finding what is wrong in JSON text, and at which field.

These search the text instead of walking its values: that is fast on a large body, and also sees
the value of a repeated key, which a decoder drops and the store still reads.
"""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from headway.model.errors import Invalid
from headway.model.limits import EXPONENT_DIGITS_MAX, NESTING_MAX, NUMBER_LENGTH_MAX

# In a text's shape all digits are alike, and so are the two kinds of opening bracket.
SHAPE = bytes.maketrans(b"123456789.E+{", b"0000000000e-[")
LONG_NUMBER = b"0" * (NUMBER_LENGTH_MAX + 1)
LONG_EXPONENT = re.compile(rb"e-?0%s+(?![^\s,}\]])" % (b"0" * EXPONENT_DIGITS_MAX))

_LONG_NUMBER = re.compile(LONG_NUMBER + b"0*")
_LARGE_EXPONENT = re.compile(rb"e-?000(?![^\s,}\]])")
_LAST_NUMBER = re.compile(rb"[-+.0-9eE]+$")
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u[dD])[c-fC-F])"
)
_NOT_A_NUMBER = re.compile(rb"(?i)nan\b|inf(inity)?\b")
_ERROR_BYTE = re.compile(r"\(byte (\d+)\)")
_REST_OF_KEY = re.compile(rb'[^"]*"\s*:')
_KEY_SEARCH_STRINGS_MAX = 1000


def check_no_nul(text: bytes) -> None:
    if (position := _unescaped(text).find(b"\\u0000")) >= 0:
        raise _fault(text, position, "holds a NUL character, which cannot be stored")


def check_numbers(text: bytes) -> None:
    for found in _outside_strings(text, _LONG_NUMBER):
        raise _fault(text, found.start(), f"has more than {NUMBER_LENGTH_MAX:,} digits")
    for found in _outside_strings(text, LONG_EXPONENT):
        raise _fault(text, found.start(), "is a number out of range")


def explain(text: bytes, error: Exception, what: str = "the body") -> Invalid:
    """A decoder's error in the sender's terms."""
    if isinstance(error, RecursionError):
        return too_deep()
    if "out of range" in str(error):
        check_numbers(text)
        return _fault(text, _first_overflow(text), "is a number out of range")
    try:
        text.decode()
    except UnicodeDecodeError as undecodable:
        return _fault(text, undecodable.start, "holds bytes that are not UTF-8")
    if found := _LONE_SURROGATE.search(_unescaped(text)):
        return _fault(text, found.start(), "holds a lone surrogate")
    byte = _ERROR_BYTE.search(str(error))
    position = int(byte[1]) if byte else len(text)
    if _NOT_A_NUMBER.search(text, max(0, position - 4), position + 9):
        return _fault(text, position, "is NaN or infinite; send null or leave it out")
    near = repr(text[max(0, position - 16) : position + 16].decode(errors="replace"))
    cause = str(error).removeprefix("JSON is malformed: ")
    return Invalid(f"{what} is not valid JSON near {near}: {cause}")


def too_deep(key: str = "") -> Invalid:
    place = f"field {shown(key)}" if key else "the body"
    return Invalid(f"{place} is nested more than {NESTING_MAX} levels deep")


def shown(value: Any) -> str:
    """A sender's value, short and printable, for an error's text."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    text = json.dumps(value[:80] if isinstance(value, str) else value)
    return text if len(text) <= 80 else f"{text[:80]}..."


def _unescaped(text: bytes) -> bytes:
    """The same length, with every quote left in it starting or ending a string."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _outside_strings(text: bytes, pattern: re.Pattern[bytes]) -> Iterator[re.Match[bytes]]:
    shape = _unescaped(text).translate(SHAPE)
    quotes = counted = 0
    for found in pattern.finditer(shape):
        quotes += shape.count(b'"', counted, found.start())
        counted = found.start()
        if quotes % 2 == 0:
            yield found


def _first_overflow(text: bytes) -> int:
    for found in _outside_strings(text, _LARGE_EXPONENT):
        number = _LAST_NUMBER.search(text[max(0, found.start() - 30) : found.end()])
        if number and not math.isfinite(float(number[0])):
            return found.start()
    return 0


def _fault(text: bytes, position: int, fault: str) -> Invalid:
    """Names the key in which `position` lies, or else the last one before it."""
    plain = _unescaped(text)
    if plain.count(b'"', 0, position) % 2:
        position = plain.find(b'"', position) + 1
    for _ in range(_KEY_SEARCH_STRINGS_MAX):
        end = plain.rfind(b'"', 0, position)
        if end <= 0:
            break
        position = max(0, plain.rfind(b'"', 0, end))
        if _REST_OF_KEY.match(plain, position + 1):
            key = text[position + 1 : end][:80].decode(errors="replace")
            return Invalid(f'field "{key}" {fault}')
    return Invalid(f"the body {fault}")
