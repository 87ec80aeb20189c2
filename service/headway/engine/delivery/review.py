"""What a push is told about its calls: those that this server would refuse to make."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import msgspec

from headway.engine.context import Context
from headway.engine.delivery.failure import Blocked, CallFailed
from headway.engine.delivery.guard import Guard, check_topic
from headway.engine.directory import Tenant
from headway.rules.aside import read_aside
from headway.rules.call_builder import CallConfig, host_and_port
from headway.rules.chain_file import Node
from headway.rules.graph import Graph
from headway.rules.nodes.calls import PublishKafka
from headway.store.secrets import read_names

LOOKUP_WAIT_S = 1
ADDRESSES_MAX = 20

_CALL_TYPES = re.compile("call_http|publish_kafka|publish_mqtt|send_email", re.IGNORECASE)
_SECRET = re.compile(r"\$\{secret:([^}]+)\}")


async def call_warnings(context: Context, tenant: Tenant, sources: Mapping[str, str]) -> list[str]:
    if not any(map(_CALL_TYPES.search, sources.values())):
        return []
    graph = await read_aside(partial(Graph, sources), sources)
    calls = {node: node.config for node in graph.nodes if isinstance(node.config, CallConfig)}
    known = {row.name for row in await context.store.read(read_names, tenant.id)}
    guard = Guard(context.settings.allow_destination)
    fixed = dict.fromkeys(
        a for config in calls.values() for a in config.addresses() if "$" not in a
    )
    addresses = list(fixed)[:ADDRESSES_MAX]
    causes = await asyncio.gather(*(_why_blocked(guard, address) for address in addresses))
    blocked = dict(zip(addresses, causes, strict=True))
    warnings = []
    for node, config in calls.items():
        found = [cause for address in config.addresses() if (cause := blocked.get(address))]
        if isinstance(config, PublishKafka):
            try:
                check_topic(config.topic, context.settings.topic_prefix)
            except Blocked as error:
                found.append(error.cause)
        for name in sorted(set(_SECRET.findall(msgspec.json.encode(config).decode())) - known):
            found.append(f"the secret {name!r} is not set; run 'headway secret set {name}'")
        warnings += [_warning(node, cause) for cause in found]
    return warnings


async def _why_blocked(guard: Guard, address: str) -> str | None:
    """A name that does not resolve now is judged when it is called."""
    with suppress(CallFailed, TimeoutError, ValueError):
        try:
            async with asyncio.timeout(LOOKUP_WAIT_S):
                await guard.resolve(*host_and_port(address))
        except Blocked as error:
            return error.cause
    return None


def _warning(node: Node, cause: str) -> str:
    return str(node.place.describe(node.tree.line, cause))
