"""Which addresses a tenant may call. Senders connect only to those that `resolve` returns."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import NamedTuple, TypeVar

from headway.engine.delivery.failure import AttemptFailed, Blocked, CallFailed
from headway.model.errors import Invalid

T = TypeVar("T")
Address = IPv4Address | IPv6Address

LOOKUP_KEPT_S = 10
LOOKUPS_KEPT_MAX = 4096

_GLOBAL_IPV6 = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Some releases of Python count these as global. The last is Azure's host service.
_SPECIAL = [
    ip_network(text)
    for text in ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "168.63.129.16/32")
]
_WITH_PORT = re.compile(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?")
_HOST_NAME = re.compile(r"(\*\.)?([a-z0-9_-]+\.)*[a-z_][a-z0-9_-]*")

# A name server that hangs must not use up the threads that the log and the store need.
_lookup_threads = ThreadPoolExecutor(32, "call lookup")


def unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address stands for, if it does."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def is_public(address: Address) -> bool:
    address = unwrapped(address)
    if isinstance(address, IPv6Address) and address not in _GLOBAL_IPV6:
        return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special


def check_topic(topic: str, prefix: str) -> None:
    # To Kafka, names that differ only in "." and "_" collide.
    if topic.startswith("__") or topic.replace("_", ".").startswith(prefix.replace("_", ".") + "."):
        raise Blocked(f"the topic {topic!r} is blocked: '{prefix}.' and '__' start reserved names")


class _Allowance(NamedTuple):
    target: IPv4Network | IPv6Network | str
    port: int | None

    def covers(self, host: str, address: Address, port: int) -> bool:
        if self.port not in (None, port):
            return False
        if not isinstance(self.target, str):
            return unwrapped(address) in self.target
        host = host.lower().removesuffix(".")
        return host.endswith(self.target[1:]) if self.target[0] == "*" else host == self.target


def _read_allowance(text: str) -> _Allowance:
    parts = _WITH_PORT.fullmatch(text)
    target, port = (parts[1] or parts[2], parts[3] and int(parts[3])) if parts else (text, None)
    if port is None or 0 < int(port) < 65536:
        if _HOST_NAME.fullmatch(name := target.lower().removesuffix(".")):
            return _Allowance(name, int(port) if port else None)
        try:
            return _Allowance(ip_network(target), int(port) if port else None)
        except ValueError:
            pass
    raise Invalid(
        f"allow_destination {text!r} must be a network (10.1.0.0/16), an address or a host name "
        "(*.corp.example), with or without :port"
    )


class Guard:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowances = [
            _read_allowance(text) for line in allowed for text in line.replace(",", " ").split()
        ]
        self._lookups: dict[str, tuple[float, asyncio.Future[list[Address] | str]]] = {}
        self._verdicts: dict[tuple[str, int], tuple[object, list[str]]] = {}

    def permits(self, host: str, address: Address, port: int) -> bool:
        return is_public(address) or any(a.covers(host, address, port) for a in self._allowances)

    async def resolve(self, host: str, port: int) -> list[str]:
        """The host's addresses that may be called; at least one."""
        lookup = self._lookup(host)
        found = lookup.result() if lookup.done() else await asyncio.shield(lookup)
        if isinstance(found, str):
            self._lookups.pop(host, None)
            raise AttemptFailed(f"cannot look up {host}: {found}")
        judged, permitted = self._verdicts.get((host, port), (None, []))
        if judged is not lookup:
            permitted = [str(each) for each in found if self.permits(host, each, port)]
            self._verdicts[host, port] = lookup, permitted
        if not permitted:
            raise Blocked(
                f"{host} is blocked: it is a private or local address, and the operator's "
                f"allow_destination does not cover it on port {port}"
            )
        return permitted

    async def reach(self, host: str, port: int, connect: Callable[[str], Awaitable[T]]) -> T:
        """Connect to the first of the host's permitted addresses that answers."""
        *others, last = await self.resolve(host, port)
        for address in others:
            with suppress(OSError):
                return await connect(address)
        return await connect(last)

    async def connect(self, host: str, port: int) -> socket.socket:
        return await self.reach(host, port, partial(_connect, port=port))

    def _lookup(self, host: str) -> "asyncio.Future[list[Address] | str]":
        loop = asyncio.get_running_loop()
        until, lookup = self._lookups.get(host, (0, None))
        if lookup is None or (lookup.done() and loop.time() > until):
            if len(self._lookups) + len(self._verdicts) > LOOKUPS_KEPT_MAX:
                self._lookups, self._verdicts = {}, {}
            try:
                name = host.encode("idna")
            except UnicodeError:
                raise CallFailed("the host is not a valid name") from None
            lookup = loop.run_in_executor(_lookup_threads, addresses_of, name)
            self._lookups[host] = loop.time() + LOOKUP_KEPT_S, lookup
        return lookup


def addresses_of(host: bytes) -> list[Address] | str:
    """Or why there are none. The system also reads spellings such as 0x7f.1 here."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except OSError as error:
        return str(error.strerror)
    return list(dict.fromkeys(ip_address(each[4][0]) for each in found))


async def _connect(address: str, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        connection.setblocking(False)
        await asyncio.get_running_loop().sock_connect(connection, (address, port))
    except BaseException:
        connection.close()
        raise
    return connection
