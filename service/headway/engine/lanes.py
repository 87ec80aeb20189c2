"""The state of a tenant's lanes, from the log and the store alone: true with no engine running."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from headway.engine.context import Context
from headway.engine.directory import Tenant
from headway.model.envelope import TooNew
from headway.model.errors import Invalid, Unavailable
from headway.model.lanes import Lane
from headway.store import ownership
from headway.store.batch import Progress
from headway.transport.interface import Bounds, Stream

TENANTS_PER_SURVEY = 25
STALL_MS = 30_000


class LaneStatus(msgspec.Struct, kw_only=True):
    """`accepted` is the sum of `depth`, `delayed` and the six outcomes."""

    accepted: int = 0
    depth: int = 0
    oldest_age_ms: int = 0
    paused: bool = False
    delayed: int = 0
    done: int = 0
    dead: int = 0
    expired: int = 0
    cancelled: int = 0
    duplicate: int = 0
    dropped: int = 0
    unhandled: int = 0
    """Of `done`: telemetry and attributes that had no effect."""
    continued: int = 0
    """Runs that went on after a delay, a call or a hop."""
    replayed: int = 0
    lost: int = 0
    """Records that the log no longer held when their turn came."""


class Standing(NamedTuple):
    """Where one stream is."""

    offset: int
    """The lowest that is unfinished and still in the log."""
    depth: int
    reached: Progress


Survey = dict[Stream, Standing]


async def survey(context: Context, tenants: Sequence[Tenant]) -> dict[Tenant, Survey | Unavailable]:
    """Many tenants share a request to the log. One whose topics cannot be read gets the error."""
    starts = range(0, len(tenants), TENANTS_PER_SURVEY)
    parts = (_survey(context, tenants[start : start + TENANTS_PER_SURVEY]) for start in starts)
    return {t: found for part in await asyncio.gather(*parts) for t, found in part.items()}


async def _survey(
    context: Context, tenants: Sequence[Tenant]
) -> dict[Tenant, Survey | Unavailable]:
    # The store is read first, so the log's end is never behind what it says is finished.
    progress = await context.store.read(ownership.read_progress, [t.id for t in tenants])
    surveys: dict[Tenant, Survey | Unavailable] = {}
    for tenant, bounds in (await _bounds(context, tenants)).items():
        surveys[tenant] = (
            bounds
            if isinstance(bounds, Unavailable)
            else {
                stream: _standing(reached, bounds[stream])
                for stream in tenant.streams()
                if (reached := progress.get((tenant.id, stream.partition, stream.lane))) is not None
            }
        )
    return surveys


async def _bounds(
    context: Context, tenants: Sequence[Tenant]
) -> dict[Tenant, dict[Stream, Bounds] | Unavailable]:
    async def ask(some: Sequence[Tenant]) -> dict[Stream, Bounds] | Unavailable:
        try:
            return await context.transport.bounds([s for tenant in some for s in tenant.streams()])
        except Unavailable as error:
            return error

    # One missing topic fails a whole request.
    groups = [[t for t in tenants if not t.log_trouble], *([t] for t in tenants if t.log_trouble)]
    answers = await asyncio.gather(*map(ask, groups))
    return {t: answer for group, answer in zip(groups, answers, strict=True) for t in group}


def _standing(reached: Progress, bounds: Bounds) -> Standing:
    depth = max(0, bounds.end - reached.offset - reached.ahead)
    return Standing(max(reached.offset, bounds.start), depth, reached)


async def _survey_one(context: Context, tenant: Tenant) -> Survey:
    found = (await _survey(context, [tenant]))[tenant]
    if isinstance(found, Unavailable):
        raise found
    return found


async def stream_depths(context: Context, tenant: Tenant) -> dict[Stream, tuple[int, int]]:
    """Each stream's lowest unfinished offset, and its count of unfinished records."""
    return {stream: at[:2] for stream, at in (await _survey_one(context, tenant)).items()}


async def lane_status(context: Context, tenant: Tenant) -> dict[Lane, LaneStatus]:
    depths = await _survey_one(context, tenant)
    return status_of(tenant, depths, await ages_of(context, tenant, depths))


async def ages_of(context: Context, tenant: Tenant, depths: Survey) -> dict[Stream, int]:
    """The wait of the oldest message, for each stream that has one."""
    waiting = [stream for stream, standing in depths.items() if standing.depth]
    ages = await asyncio.gather(*(age_ms(context, tenant, s, depths[s].offset) for s in waiting))
    return dict(zip(waiting, ages, strict=True))


def status_of(tenant: Tenant, depths: Survey, ages: dict[Stream, int]) -> dict[Lane, LaneStatus]:
    counts = Counter[str]()
    for standing in depths.values():
        counts.update(standing.reached.counts)
    status = {lane: LaneStatus(paused=lane in tenant.paused) for lane in Lane}
    for name, count in counts.items():
        label, outcome = name.split(".")
        setattr(status[Lane[label.upper()]], outcome, count)
    for stream, age in ages.items():
        lane = status[stream.lane]
        lane.depth += depths[stream].depth
        lane.oldest_age_ms = max(lane.oldest_age_ms, age)
    for lane in status.values():
        settled = (lane.done, lane.dead, lane.expired, lane.cancelled, lane.duplicate, lane.dropped)
        lane.accepted = lane.depth + lane.delayed + sum(settled)
    return status


async def age_ms(context: Context, tenant: Tenant, stream: Stream, offset: int) -> int:
    # An undecodable record has no arrival; the next one's is nearly as old.
    for _, key, value in await context.transport.read(stream, offset, 10):
        try:
            return max(0, context.clock.now_ms() - tenant.envelopes.decode(key, value).arrival)
        except TooNew as record:
            return max(0, context.clock.now_ms() - record.arrival)
        except Invalid:
            continue
    return 0
