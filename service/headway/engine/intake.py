"""Gets the next mail ready to run: decodes it in chunks and loads, in bulk, what it needs."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, islice
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from headway.engine.gate import id_needed
from headway.engine.job import Job
from headway.engine.state import ENTITIES_PER_LOAD
from headway.model.envelope import TooNew
from headway.model.errors import Invalid
from headway.model.lanes import Lane
from headway.model.message import Message
from headway.model.names import DEVICE, check_name, split_entity_key
from headway.transport.interface import Record

if TYPE_CHECKING:
    from headway.engine.tenure import Tenure

CHUNK_BYTES = 64 * 1024
# An outside producer states its own arrival. One from the future would outrank every reading
# until then.
CLOCK_SKEW_MAX_MS = 5000
LOADING = "loading"
REMINDER_S = 300

Item = Message | Job | Invalid

_priority_of, _arrival_of = attrgetter("priority"), attrgetter("arrival")

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Chunk:
    """The decoded head of one level's mail, which stays in the mailbox until it has run."""

    items: list[Item] = field(default_factory=list)
    memo: dict[Any, Any] = field(default_factory=dict)
    revision: int = 0
    """Whose nodes the memo belongs to."""


class _Barrier:
    """Stands for a record of a later format. It has no entity, whose state could ever load."""

    entity = ""


class Intake:
    def __init__(self, tenure: "Tenure") -> None:
        self._tenure = tenure

    def decode(self, level: int, mail: deque[Any], limit: int) -> list[Any]:
        """The items at the head of the mail: all of them jobs, or none."""
        fitting = int(CHUNK_BYTES / self._tenure.feeds[Lane.of(level)].record_bytes) + 1
        kind, head = next(groupby(islice(mail, min(limit, fitting)), type))
        return self._decode_records(level, list(head)) if kind is tuple else list(head)

    def _decode_records(self, level: int, records: list[Record]) -> list[Any]:
        _, keys, values = zip(*records, strict=True)
        try:
            messages = self._tenure.tenant.envelopes.decode_all(keys, values)
            if strays := set(map(_priority_of, messages)) - {level}:
                raise Invalid(f"priority {min(strays)} is not for the {Lane.of(level).label} topic")
        except Invalid as error:
            if len(records) == 1:
                return [_Barrier() if type(error) is TooNew else error.with_traceback(None)]
            return [self._decode_records(level, [record])[0] for record in records]
        latest = self._tenure.run.now_ms() + CLOCK_SKEW_MAX_MS
        if max(map(_arrival_of, messages)) > latest:
            for message in messages:
                message.arrival = min(message.arrival, latest)
        return messages

    def slots(self, entity: str, level: int) -> dict[str, Any] | None:
        """The state of an entity that is not in memory, or None while it loads.

        Raises `Invalid` for an entity that cannot be this partition's.
        """
        tenure = self._tenure
        if entity == _Barrier.entity:
            self._hold_for(level, partial(self._await_later_release, level))
            return None
        self._check_entity(entity)
        if tenure.state.complete and not self._is_stranger(entity):
            return tenure.state.entities.setdefault(entity, {})
        entities = {entity: None}
        for key in sorted(tenure.feeds[Lane.of(level)].keys_ahead(level, ENTITIES_PER_LOAD)):
            try:
                name = key.decode()
                if name not in tenure.state.entities:
                    entities[self._check_entity(name)] = None
            except (Invalid, UnicodeDecodeError):
                continue
        self._hold_for(level, partial(self._load_entities, list(entities)))
        return None

    def id_is_loaded(self, message: Message, level: int, chunk: Chunk) -> bool:
        """If not, the ids of the whole chunk start to load."""
        ids, key = self._tenure.gate.ids, id_needed(message)
        if key is None or ids.is_loaded(key):
            return True
        _check_id(key)
        wanted = {key: None}
        for item in chunk.items:
            with suppress(Invalid):
                if type(item) is Message and (ahead := id_needed(item)) and "\x00" not in ahead[0]:
                    wanted[_check_id(ahead)] = None
        self._hold_for(level, partial(ids.load, wanted))
        return False

    def _check_entity(self, entity: str) -> str:
        for part in split_entity_key(entity):
            check_name(part, "the record's key")
        actual, proper = self._tenure.run.partition, self._tenure.tenant.partition_of(entity)
        if actual != proper:
            raise Invalid(
                f"the record is in partition {actual}, but its key belongs in {proper}; "
                "produce with the murmur2 partitioner"
            )
        return entity

    def _is_stranger(self, entity: str) -> bool:
        return entity not in self._tenure.tenant.devices and split_entity_key(entity)[0] == DEVICE

    async def _load_entities(self, entities: list[str]) -> None:
        tenure = self._tenure
        if any(map(self._is_stranger, entities)):
            # Another node may have made the device a moment ago, with a profile.
            await tenure.context.directory.refresh()
            tenure.actor.plant.strangers.add(tenure.tenant, filter(self._is_stranger, entities))
        await tenure.state.load(entities)

    async def _await_later_release(self, level: int) -> None:
        """Holds the lane, with the record unfinished, for as long as this engine has it."""
        actor = self._tenure.actor
        offset = actor.mailbox.levels[level][0][0]
        actor.trouble = (
            f"the {Lane.of(level).label} lane waits at offset {offset} for a later release of "
            "Headway: this one cannot read that record's format"
        )
        actor.status_changed()
        while True:
            log.error("%s: %s", actor.path, actor.trouble)
            await asyncio.sleep(REMINDER_S)

    def _hold_for(self, level: int, loading: Callable[[], Awaitable[None]]) -> None:
        self._tenure.hold_while(LOADING, loading, Lane.of(level))


def _check_id(key: tuple[str, str]) -> tuple[str, str]:
    check_name(key[1], "the message's id")
    return key
