"""HTTP calls."""

import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp
import msgspec
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict
from yarl import URL

from headway.engine.delivery.failure import AttemptFailed, CallFailed
from headway.engine.delivery.filling import Filled
from headway.engine.delivery.guard import Guard
from headway.engine.delivery.senders.tls import context_for
from headway.model.limits import METADATA_BYTES_MAX
from headway.model.settings import Settings
from headway.rules.calls import Answer, whole_url

REDIRECTS_MAX = 5
ERROR_BODY_CHARACTERS_MAX = 2000
# Enough more than is kept that a secret which starts in the kept part is read whole.
ERROR_BODY_BYTES_READ = 64 << 10

_REDIRECTS = (301, 302, 303, 307, 308)
_TRANSIENT = {408, 425, 429, *range(500, 600)} - {501, 505}
# A server must not name the device for later nodes, nor leave a session in a dead letter.
_HEADERS_LEFT_OUT = {"devicename", "devicetype", "ts", "error", "set-cookie"}
# Python also knows codecs, such as punycode and utf-7, that are slow or give broken text.
_OTHER_CHARSET = re.compile("iso|latin|windows|cp|utf-16|gb|big5|shift|euc|koi8", re.IGNORECASE)
_STATUS_NAMES = {status.value: status.name for status in HTTPStatus}
_check_json = msgspec.json.Decoder().decode


class _Resolver(AbstractResolver):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._guard.resolve(host, port)
        ]

    async def close(self) -> None:
        """It holds nothing."""


class Client:
    def __init__(self, guard: Guard, settings: Settings) -> None:
        self._guard = guard
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, resolver=_Resolver(guard), use_dns_cache=False),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, call: Filled) -> Answer:
        try:
            return await self._follow(call)
        except aiohttp.ClientConnectorError as error:
            raise AttemptFailed(f"cannot connect to {error.host}: {error.os_error}") from None
        except (aiohttp.InvalidURL, UnicodeError):
            raise CallFailed("the URL is not valid") from None
        except aiohttp.ClientError as error:
            # Its text may hold the URL, and that a secret in a spelling that is not redacted.
            raise AttemptFailed(f"the connection broke ({type(error).__name__})") from None
        except ValueError:
            raise CallFailed("the URL or a header is not valid") from None

    async def _follow(self, call: Filled) -> Answer:
        url, headers = URL(whole_url(call.texts)), _headers_of(call)
        method, body = call.options["method"], call.text("body").encode() or None
        for _ in range(REDIRECTS_MAX + 1):
            if url.scheme not in ("http", "https") or not (url.raw_host and url.port):
                raise CallFailed("the URL must start with http:// or https:// and a host")
            # aiohttp asks its resolver only about names, not about addresses.
            await self._guard.resolve(url.raw_host, url.port)
            tls = await context_for(call.texts) if url.scheme == "https" else True
            async with self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, ssl=tls
            ) as response:
                location = response.headers.get("Location")
                if response.status not in _REDIRECTS or not location:
                    return await _read_answer(call, response)
            following = url.join(URL(location))
            if _origin(following) != _origin(url):
                if call.secrets:
                    raise CallFailed("a call with a secret follows no redirect to another server")
                for name in ("Authorization", "Cookie", "Host"):
                    headers.popall(name, None)
            # After a 301 or 302 browsers also switch to GET, which would lose the body unnoticed.
            if response.status == HTTPStatus.SEE_OTHER:
                method, body = "GET", None
            url = following
        raise CallFailed(f"the server redirected more than {REDIRECTS_MAX} times")


def _origin(url: URL) -> tuple[object, ...]:
    return url.scheme, url.raw_host, url.port


def _headers_of(call: Filled) -> CIMultiDict[str]:
    headers = CIMultiDict(call.headers)
    headers.setdefault("Idempotency-Key", call.id)
    headers.setdefault("User-Agent", "Headway")
    if "username" in call.texts:
        headers["Authorization"] = f"Basic {call.basic_credentials()}"
    return headers


async def _read_answer(call: Filled, response: aiohttp.ClientResponse) -> Answer:
    status, data = response.status, bytearray()
    succeeded = 200 <= status < 300
    limit = call.options["answer_bytes_max"] if succeeded else ERROR_BODY_BYTES_READ
    while len(data) <= limit and (chunk := await response.content.read(limit + 1 - len(data))):
        data += chunk
    text = data.decode("utf-8-sig", errors="replace")
    if response.charset and _OTHER_CHARSET.match(response.charset):
        with suppress(LookupError):
            text = data.decode(response.charset, errors="replace")
    redacted = call.redacted_answer if succeeded else call.redacted_error
    metadata = _metadata_of(response, redacted)
    if not succeeded:
        metadata["error_body"] = redacted(text)[:ERROR_BODY_CHARACTERS_MAX]
        cause = f"the server answered {status} {metadata['statusReason']}".strip()
        if status not in _TRANSIENT:
            raise CallFailed(cause, metadata)
        failure = AttemptFailed(cause, metadata)
        failure.retry_after_s = seconds_until(response.headers.get("Retry-After", ""), time.time())
        raise failure
    if call.options["answer"] == "ignore":
        return Answer(metadata)
    if len(data) > limit:
        cause = f"the call was made, but its answer is over answer_bytes_max ({limit})"
        raise CallFailed(cause, metadata)
    return Answer(metadata, _as_json(redacted(text)))


def _metadata_of(
    response: aiohttp.ClientResponse, redacted: Callable[[str], str]
) -> dict[str, str]:
    def cleaned(text: str) -> str:
        return redacted(text).encode(errors="replace").decode()

    metadata, room = {}, METADATA_BYTES_MAX
    for name, value in response.headers.items():
        if name.lower() not in _HEADERS_LEFT_OUT and (room := room - len(name) - len(value)) >= 0:
            metadata[cleaned(name)] = cleaned(value)
    return metadata | {
        "status": _STATUS_NAMES.get(response.status, str(response.status)),
        "statusCode": str(response.status),
        "statusReason": cleaned(response.reason or "")[:200],
    }


def _as_json(text: str) -> str:
    if not text.strip():
        return "{}"
    try:
        _check_json(text)
    except (msgspec.DecodeError, RecursionError):
        return msgspec.json.encode(text).decode()
    return text.strip(" \t\r\n")


def seconds_until(retry_after: str, now_s: float) -> float:
    """Reads both forms of Retry-After; 0 if it is neither."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(retry_after).timestamp() - now_s)
    return 0
