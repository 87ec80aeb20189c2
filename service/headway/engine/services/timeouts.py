"""Lets every node know of the offline timeouts that a commit has given to single devices."""

import asyncio
from typing import TYPE_CHECKING

from headway.engine.job import Service
from headway.model.errors import NotFound, Unavailable
from headway.store import presence
from headway.store.batch import Batch
from headway.store.tables.devices import own_timeouts

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

RETRY_S = 1
_ROWS_PER_WRITE = 1000


class Timeouts(Service):
    def __init__(self, tenure: "Tenure") -> None:
        super().__init__(tenure)
        self._changed = asyncio.Event()

    def committed(self, batch: Batch) -> None:
        if own_timeouts in batch.rows:
            self._changed.set()

    async def run(self) -> None:
        """It begins with what the last owner may have left unpublished."""
        while True:
            self._changed.clear()
            try:
                await self._publish()
            except (Unavailable, NotFound):
                await asyncio.sleep(RETRY_S)
            else:
                await self._changed.wait()

    async def _publish(self) -> None:
        context, tenant = self.tenure.context, self.tenure.tenant.id
        while await context.store.read(presence.has_unpublished_timeouts, tenant):
            now_ms = context.clock.now_ms()
            await context.store.write(presence.publish_timeouts, tenant, now_ms, _ROWS_PER_WRITE)
            await context.directory.changed()
