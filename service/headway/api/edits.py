"""Changes to a tenant that rest on what it was, and waiting for engines to take them up."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Literal, TypeVar

import msgspec

from headway.api.call import Call
from headway.model.errors import NotFound
from headway.rules.aside import read_aside
from headway.rules.compiler import check_push
from headway.store import ownership
from headway.store.admin import Stale

T = TypeVar("T")

SWITCH_WAIT_S = 2
FIRST_POLL_S = 0.002
SLOWEST_POLL_S = 0.05


class Laggard(msgspec.Struct):
    """A partition whose owner has not yet taken up a change."""

    partition: int
    node: str
    revision: int
    trouble: str | None


async def edit(call: Call, attempt: Callable[[], Awaitable[T]]) -> T:
    """Run `attempt` on the tenant as it is now, and again whenever it raises `Stale`."""
    tenant, directory = call.tenant, call.context.directory
    async with call.services.edit_locks.setdefault(tenant.id, asyncio.Lock()):
        while True:
            await directory.refresh()
            if directory.by_id.get(tenant.id) is not tenant:
                raise NotFound(f"the tenant {tenant.name!r} was deleted")
            try:
                return await attempt()
            except Stale:
                continue


async def check_chains(
    sources: Mapping[str, str], previous: Mapping[str, str], levels: Mapping[str, int]
) -> list[str]:
    return await read_aside(partial(check_push, sources, previous, levels), sources, previous)


async def await_owners(
    call: Call, column: Literal["revision", "tenant_version"], wanted: int
) -> list[Laggard]:
    """Wait until every owner reports `wanted` or later. If some do not, the answer is a 202."""

    async def read_laggards() -> list[Laggard]:
        rows = await call.context.store.reserved.read(ownership.read_partitions, call.tenant.id)
        return [
            Laggard(row.partition, row.owner, row.revision, row.trouble)
            for row in rows
            if row.owner is not None and getattr(row, column) < wanted
        ]

    return await read_until(call, read_laggards, lambda laggards: not laggards)


async def read_until(call: Call, read: Callable[[], Awaitable[T]], done: Callable[[T], bool]) -> T:
    """The last reading. If the engine has not got there in time, the answer is a 202."""
    loop, pause_s = asyncio.get_running_loop(), FIRST_POLL_S
    deadline = loop.time() + SWITCH_WAIT_S
    while not done(found := await read()):
        if loop.time() >= deadline:
            call.status = 202
            break
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 1.25, SLOWEST_POLL_S)
    return found
