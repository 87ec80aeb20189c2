"""Dead letters: finding, replaying and purging them."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import msgspec

from headway.api.access import Access
from headway.api.call import Call
from headway.api.paging import Cursor, Limit, Page, Text, Time, page_of, read_cursor
from headway.api.routes.lanes import LaneName
from headway.api.routing import TENANT, Parameters, Routes
from headway.model.errors import Conflict, Invalid, NotFound
from headway.model.lanes import REPLAY, Lane
from headway.model.message import Message, new_message
from headway.store import dead_letters
from headway.store.dead_letters import Selection

LETTERS = TENANT + "/dead-letters"
LISTED_RECORD_BYTES_MAX = 8 * 1024
LETTERS_PER_TURN = 100
LETTERS_PER_REPLAY = 200
NEVER_RAN = ("undecodable", "refused")

Origin = Literal["node", "start"]
routes = Routes("dead letters")


class LetterFilter(Parameters, frozen=True, kw_only=True):
    device: str | None = None
    reason: Literal["failed", "expired", "undecodable", "refused", "rejected"] | None = None
    chain: str | None = None
    node: str | None = None
    lane: LaneName | None = None
    start: Time | None = None
    end: Time | None = None

    def selection(self, call: Call) -> Selection:
        lane = None if self.lane is None else int(Lane[self.lane.upper()])
        equal = {"entity": self.device, "reason": self.reason, "lane": lane}
        equal |= {"chain": self.chain, "node": self.node}
        return Selection(call.tenant.id, equal, (self.start, self.end))


class LetterListing(LetterFilter, frozen=True, kw_only=True):
    limit: Limit = 100
    cursor: Cursor | None = None


class ReplayOne(Parameters, frozen=True, kw_only=True):
    origin: Origin = msgspec.field(default="node", name="from")


class ReplayMany(LetterFilter, frozen=True, kw_only=True):
    origin: Origin = msgspec.field(default="node", name="from")


class MessageInfo(msgspec.Struct):
    type: str
    ts: int
    arrival: int
    priority: int
    id: str | None
    metadata: dict[str, str]
    body: msgspec.Raw


class DeadLetter(msgspec.Struct):
    """`message` is as it arrived: null if it is undecodable or, in a list, over 8 KiB."""

    id: str
    time: int
    lane: str
    device: str
    reason: str
    cause: str
    revision: int
    chain: str | None
    node: str | None
    replayable: bool
    message: MessageInfo | None


class WholeDeadLetter(DeadLetter):
    """`at_node` is the message as it reached the node; `record` is an undecodable one's bytes."""

    at_node: MessageInfo | None
    record: bytes | None


class Replayed(msgspec.Struct):
    """`skipped` counts the letters that cannot be replayed."""

    replayed: int = 0
    skipped: int = 0


class Purged(msgspec.Struct):
    purged: int = 0


@routes.add("GET", LETTERS, Access.READ)
async def list_dead_letters(call: Call, query: LetterListing) -> Page[DeadLetter]:
    """List dead letters, newest first. `start` and `end` bound the time at which they died."""
    before = read_cursor(query.cursor, tuple[Time, Text])
    rows = await _read(call, query.selection(call), before, query.limit + 1, descending=True)
    letters = []
    for number, row in enumerate(rows, 1):
        letters.append(_describe(call, row))
        if number % LETTERS_PER_TURN == 0:
            await asyncio.sleep(0)
    return page_of(letters, query.limit, lambda letter: [letter.time, letter.id])


@routes.add("GET", LETTERS + "/{id}", Access.READ)
async def get_dead_letter(call: Call, id: str) -> WholeDeadLetter:
    """Read a dead letter, both as it arrived and as it reached the node."""
    row = await call.context.store.read(dead_letters.read_letter, call.tenant.id, id)
    letter = _describe(call, row)
    return WholeDeadLetter(
        **msgspec.structs.asdict(letter),
        at_node=_show(_open(call, row.entity, row.at_node)),
        record=None if letter.message else row.arrived,
    )


@routes.add("POST", LETTERS + "/{id}/replay", Access.WRITE)
async def replay_dead_letter(call: Call, id: str, query: ReplayOne) -> Replayed:
    """Run a dead letter again on the current revision, from the failed node or the start."""
    row = await call.context.store.read(dead_letters.read_letter, call.tenant.id, id)
    if not await _replay(call, [row], query.origin):
        raise Conflict(f"this dead letter is {row.reason}, so it holds no message to run")
    await call.audit("dead_letter.replay", id, f"from {query.origin}")
    return Replayed(1)


@routes.add("POST", LETTERS + "/replay", Access.WRITE)
async def replay_dead_letters(call: Call, query: ReplayMany) -> Replayed:
    """Replay every dead letter that matches, oldest first."""
    selection, answer, after = await _so_far(call, query), Replayed(), None
    while rows := await _read(call, selection, after, LETTERS_PER_REPLAY, descending=False):
        replayed = await _replay(call, rows, query.origin)
        answer.replayed += replayed
        answer.skipped += len(rows) - replayed
        after = (rows[-1].time, rows[-1].id)
    await call.audit("dead_letters.replay", call.request.query_string, f"{answer.replayed} letters")
    return answer


@routes.add("DELETE", LETTERS + "/{id}", Access.WRITE)
async def purge_dead_letter(call: Call, id: str) -> None:
    """Delete a dead letter."""
    selection = Selection(call.tenant.id, {"id": id})
    if not await dead_letters.purge(call.context.store, selection):
        raise NotFound(f"there is no dead letter {id!r}")
    await call.audit("dead_letter.purge", id)


@routes.add("DELETE", LETTERS, Access.WRITE)
async def purge_dead_letters(call: Call, query: LetterFilter) -> Purged:
    """Delete every dead letter that matches."""
    answer = Purged(await dead_letters.purge(call.context.store, await _so_far(call, query)))
    await call.audit("dead_letters.purge", call.request.query_string, f"{answer.purged} letters")
    return answer


async def _so_far(call: Call, query: LetterFilter) -> Selection:
    """The filter, closed to letters that die from now on, as a replayed one may."""
    selection = query.selection(call)
    newest = await _read(call, selection, None, 1, descending=True)
    return selection._replace(times=(query.start, newest[0].time + 1 if newest else 0))


async def _read(
    call: Call, selection: Selection, after: tuple[int, str] | None, limit: int, descending: bool
) -> Sequence[Any]:
    return await call.context.store.read(
        dead_letters.read_letters, selection, after, limit, descending, LISTED_RECORD_BYTES_MAX
    )


async def _replay(call: Call, rows: Sequence[Any], origin: Origin) -> int:
    """Ask the owners to replay these. Each deletes a letter in the commit that reruns it."""
    orders: dict[Lane, list[Message]] = {}
    for row in rows:
        if row.reason in NEVER_RAN:
            continue
        arrived = row.arrived
        if arrived is None:
            with suppress(NotFound):
                store, tenant = call.context.store, call.tenant.id
                arrived = (await store.read(dead_letters.read_letter, tenant, row.id)).arrived
        if original := _open(call, row.entity, arrived):
            body = {"id": row.id, "from": origin}
            order = new_message(row.entity, REPLAY, body, call.now_ms(), original.priority)
            orders.setdefault(Lane(row.lane), []).append(order)
    for lane, messages in orders.items():
        await call.context.append(call.tenant, lane, messages)
    return sum(map(len, orders.values()))


def _open(call: Call, entity: str, record: bytes | None) -> Message | None:
    try:
        return call.tenant.envelopes.decode(entity.encode(), record)
    except Invalid:
        return None


def _show(message: Message | None) -> MessageInfo | None:
    if message is None:
        return None
    return MessageInfo(
        type=message.type,
        ts=message.ts,
        arrival=message.arrival,
        priority=message.priority,
        id=message.extra.id,
        metadata=message.metadata,
        body=msgspec.Raw(message.text),
    )


def _describe(call: Call, row: Any) -> DeadLetter:
    return DeadLetter(
        id=row.id,
        time=row.time,
        lane=Lane(row.lane).label,
        device=row.entity,
        reason=row.reason,
        cause=row.cause,
        revision=row.revision,
        chain=row.chain,
        node=row.node,
        replayable=row.reason not in NEVER_RAN,
        message=_show(_open(call, row.entity, row.arrived)),
    )
