"""What admission keeps for each tenant."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.engine.lanes import stream_depths
from headway.ingress.quotas import Quota, backlog_bound
from headway.model.device import DEFAULT_PROFILE
from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.model.message import Message
from headway.model.tenant import LaneSettings

_SURVEY_WAIT_S = 2


class Gate:
    def __init__(self, context: Context, tenant: Tenant) -> None:
        self.tenant = tenant
        self.quotas = tuple(Quota(lane) for lane in Lane)
        self.accepted = [0 for _ in Lane]
        self.refused: dict[tuple[Lane | None, str], int] = {}
        self.limits: tuple[LaneSettings, ...] = ()
        self.limited = False
        self.bounded = [False for _ in Lane]
        self._context = context
        self._settings: object = None
        self._first_survey: asyncio.Task[None] | None = None

    def update(self) -> None:
        """Follow the tenant's settings."""
        if (settings := self.tenant.settings) is self._settings:
            return
        self._settings = settings
        self.limits = tuple(settings.lane(lane) for lane in Lane)
        bounded = [backlog_bound(limits) is not None for limits in self.limits]
        if bounded != self.bounded:
            self.bounded, self._first_survey = bounded, None
        self.limited = any(bounded) or any(
            limits.tenant_rate_per_s or limits.device_rate_per_s for limits in self.limits
        )

    def promote(self, messages: Sequence[Message]) -> None:
        if (promotion := self.tenant.promotion) is not None:
            promotion.promote(messages, self._profile_of)

    def _profile_of(self, entity: str) -> str:
        device = self.tenant.devices.get(entity)
        return device.profile if device else DEFAULT_PROFILE

    def count_refused(self, lane: Lane | None, reason: str, count: int) -> None:
        self.refused[lane, reason] = self.refused.get((lane, reason), 0) + count

    async def know_backlog(self) -> None:
        """A bound that is new to this node cannot be judged before a survey."""
        if self._first_survey is None:
            self._first_survey = asyncio.create_task(self.survey(), name="first backlog survey")
        await asyncio.shield(self._first_survey)

    async def survey(self) -> None:
        """With the store away nothing drains, so the last survey stays true enough."""
        settled = [quota.settled for quota in self.quotas]
        with suppress(Unavailable, TimeoutError):
            async with asyncio.timeout(_SURVEY_WAIT_S):
                depths = await stream_depths(self._context, self.tenant)
            for lane in Lane:
                depth = sum(count for stream, (_, count) in depths.items() if stream.lane == lane)
                self.quotas[lane].observe(depth, settled[lane], self._context.clock.now_ms())
