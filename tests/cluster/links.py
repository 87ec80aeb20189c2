"""What stands between a simulated engine and the store and the log, and can fail."""

import asyncio
import random
import sqlite3
from contextlib import closing, suppress

from headway.model.errors import Unavailable
from headway.store.interface import Fenced

DELAYS_S = (0, 0.001, 0.001, 0.004, 0.02)


class Backup:
    """A copy of a store that is in memory."""

    def __init__(self, store):
        self._store = store
        self._copy = sqlite3.connect(":memory:")
        with closing(store._engine.raw_connection()) as live:
            live.driver_connection.backup(self._copy)

    def restore(self):
        with closing(self._store._engine.raw_connection()) as live:
            self._copy.backup(live.driver_connection)


class StoreLink:
    def __init__(self, store, rng):
        self.reserved = self
        self.normal_commit_max = store.normal_commit_max
        self.down = False
        self.doubts = 0
        """This many commits will end with an unknown outcome."""
        self.thawed = asyncio.Event()
        self.thawed.set()
        self.queries = []
        self._store, self._rng = store, rng
        self._late = set()

    async def read(self, query, /, *args, **kwargs):
        self.queries.append(query.__name__)
        return await self._call(self._store.read, query, *args, **kwargs)

    async def write(self, query, /, *args, **kwargs):
        return await self._call(self._store.write, query, *args, **kwargs)

    async def commit(self, write, lane):
        if not self.doubts:
            return await self._call(self._store.commit, write, lane)
        self.doubts -= 1
        # It is written never, at once, or after its sender has moved on.
        if (delay_s := self._rng.choice((None, 0, 0.105, 0.5))) is not None:
            self._late.add(asyncio.create_task(self._commit_late(write, lane, delay_s)))
        await asyncio.sleep(0.001)
        raise Unavailable("the connection was lost")

    async def _commit_late(self, write, lane, delay_s):
        await asyncio.sleep(delay_s)
        with suppress(Fenced):
            await self._store.commit(write, lane)

    async def _call(self, method, *args, **kwargs):
        await self._travel()
        answer = await method(*args, **kwargs)
        await self._travel()
        return answer

    async def _travel(self):
        await asyncio.sleep(self._rng.choice(DELAYS_S))
        await self.thawed.wait()
        if self.down:
            raise Unavailable("the database is down")


class LogLink:
    """While it is `deaf`, notices are lost. While it is `down`, so are the group's answers."""

    def __init__(self, transport):
        self.deaf = self.down = False
        self._transport = transport

    def __getattr__(self, name):
        return getattr(self._transport, name)

    def listen(self, listener):
        self._transport.listen(lambda notice: self.deaf or self.down or listener(notice))

    async def describe_topics(self, tenants):
        self._require_up()
        return await self._transport.describe_topics(tenants)

    async def join(self, node):
        self._node, self._membership = node, await self._transport.join(node)
        return self

    async def members(self):
        self._require_up()
        return await self._membership.members()

    async def leave(self):
        await self._membership.leave()

    async def rejoin(self):
        await self.leave()
        await self.join(self._node)

    def _require_up(self):
        if self.down:
            raise Unavailable("the log is down")


async def start_linked_engine(world, rng=None):
    """The engine's `context.store` and `context.transport` are links."""
    store = StoreLink(world.store, rng or random.Random(0))
    return await world.start_engine(store, LogLink(world.transport.for_node()))
