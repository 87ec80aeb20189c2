"""Single messages of a tenant's normal lane share their writes to the log.

A write costs more than a message. Those that come during one make up the next, since librdkafka
spins on records that wait behind a partition's unconfirmed ones.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from headway.ingress.gate import Gate
from headway.model.errors import Unavailable
from headway.model.message import Message

WAIT_S_MAX = 0.05
"""For the write before, which one partition without a leader could hold up for seconds."""


@dataclass(slots=True)
class _Group:
    messages: list[Message] = field(default_factory=list)
    senders: list[asyncio.Future[None]] = field(default_factory=list)


class SharedWrites:
    def __init__(self, write: Callable[[Gate, list[Message]], Awaitable[None]]) -> None:
        self._write = write
        self._gathering: dict[Gate, _Group] = {}
        self._newest: dict[Gate, asyncio.Task[None]] = {}

    def add(self, gate: Gate, message: Message) -> asyncio.Future[None]:
        """Each sender has its own future, so that one who gives up cancels no other."""
        if (group := self._gathering.get(gate)) is None:
            group = self._gathering[gate] = _Group()
            work = self._write_after(self._newest.get(gate), gate)
            task = self._newest[gate] = asyncio.create_task(work, name="shared write")
            task.add_done_callback(partial(self._tell, gate, group))
        written: asyncio.Future[None] = asyncio.Future()
        group.messages.append(message)
        group.senders.append(written)
        return written

    async def _write_after(self, before: asyncio.Task[None] | None, gate: Gate) -> None:
        if before is not None:
            await asyncio.wait([before], timeout=WAIT_S_MAX)
        await self._write(gate, self._gathering.pop(gate).messages)

    def _tell(self, gate: Gate, group: _Group, task: asyncio.Task[None]) -> None:
        if self._newest.get(gate) is task:
            del self._newest[gate]
        error = Unavailable("the node is stopping") if task.cancelled() else task.exception()
        for written in group.senders:
            if written.done():
                continue
            if error:
                written.set_exception(error)
            else:
                written.set_result(None)
