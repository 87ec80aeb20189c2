"""Finds secrets in what a server or a client library says, however it has spelt them."""

import html
import json
import re
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

from headway.rules.templates import for_json

REDACTED = "[secret]"

# What is repeated of a secret on its own: a URL's password, path and query, one of a list of mail
# addresses, and a long word with a digit in it, such as the token after "Bearer".
_PARTS = [
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"^\w+://[^/:@]*:([^/@]+)@",
        r"^\w+://[^/]+(/.{8,})",
        r"^\w+://[^/]+(/[^?]{8,})\?",
        r"^\w+://[^?]+\?(.{8,})",
        r"(?<![\w.+-])([\w.+-]+@[\w.-]+)",
        r"(?<![\w-])(?=[\w-]*\d)([\w-]{16,})",
    )
]
_IPV4, _IPV6 = r"(?:\d+\.){3}\d+", r"[\da-f]*:[\da-f]*:[\da-f:.]*[\da-f]"
_HOST = rf"(?<![\w.-])(?:{_IPV4}|{_IPV6}|(?:[\w-]+\.)+[a-z][\w-]+|{re.escape(REDACTED)})"
_ADDRESS = re.compile(rf"{_HOST}(?:(?::|', )\d+)?|(?<=port )\d+", re.IGNORECASE)


def without_secrets(text: str, secrets: tuple[str, ...], shortest: int, flags: int = 0) -> str:
    pattern = _pattern(secrets, shortest, flags)
    return pattern.sub(REDACTED, text) if pattern else text


def without_addresses(text: str) -> str:
    return _ADDRESS.sub(REDACTED, text)


@lru_cache(maxsize=256)
def _pattern(secrets: tuple[str, ...], shortest: int, flags: int) -> re.Pattern[str] | None:
    parts = {part for secret in secrets for each in _PARTS for part in each.findall(secret)}
    hidden = {*secrets, *map(str.strip, secrets), *parts, *map(unquote, parts)}
    found = {spelt for text in hidden if len(text) >= shortest for spelt in _spellings(text)}
    longest_first = sorted(found, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, longest_first)), flags) if found else None


def _spellings(text: str) -> Iterator[str]:
    in_json = json.dumps(text)[1:-1]
    yield from (text, in_json, in_json.replace("/", "\\/"), for_json(text), repr(text)[1:-1])
    yield from (quote(text, safe=""), quote(text), quote_plus(text), html.escape(text))
