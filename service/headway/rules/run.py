"""What a node can see and do while one message runs.

Effects go into the lane's open batch. Whatever touches state that the other lane has changed and
not yet committed makes this batch depend on that one, which decides what may be committed alone.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy import Table

from headway.model.device import DEFAULT_PROFILE, Device
from headway.model.envelope import Envelopes
from headway.model.lanes import Lane
from headway.model.message import Continuation, Message
from headway.model.tenant import TenantSettings
from headway.rules.node import Later, Site
from headway.store.batch import Batch, Row
from headway.store.interface import Queries
from headway.store.tables.effects import state, timers

if TYPE_CHECKING:
    from headway.rules.program import Step

Callers = tuple[tuple[str, str], ...]


class Failure(NamedTuple):
    """A branch that died."""

    at: Continuation
    message: Message
    cause: str


class Run:
    """One serves a partition, and is pointed at each message in turn."""

    __slots__ = (
        *("tenant", "tenant_name", "partition", "devices", "envelopes", "queries", "now_ms"),
        *("sequence", "batches", "batch", "others", "memo", "revision", "settings", "helpers"),
        *("entity", "slots", "position", "had_effect", "_named"),
        *("branches", "branched", "callers", "hops", "failures", "waiting", "generation"),
        "derived",
    )

    batch: Batch
    others: list[Batch]
    """The other lane's uncommitted batches that have changed state."""

    def __init__(
        self,
        tenant: int,
        tenant_name: str,
        partition: int,
        devices: Mapping[str, Device],
        envelopes: Envelopes,
        queries: Queries,
        now_ms: Callable[[], int],
        settings: Callable[[], TenantSettings],
    ) -> None:
        self.tenant = tenant
        self.tenant_name = tenant_name
        self.partition = partition
        self.devices = devices
        self.envelopes = envelopes
        self.queries = queries
        """For a `Later`. The store lacks what is in `batches`."""
        self.now_ms = now_ms
        self.settings = settings
        self.helpers: dict[type, Any] = {}
        """What the partition's services offer to nodes, by its class."""
        self.sequence: Iterator[int] = count()
        """Rises through all of the partition's life."""
        self.batches: dict[Lane, list[Batch]] = {}
        """Each lane's uncommitted batches, the open one last."""
        self.memo: dict[Any, Any] = {}
        """For what a node prepared. Each level of the partition has its own."""
        self.revision = 0
        self.entity = ""
        self.slots: dict[str, Any] = {}
        self.position: int | str = 0
        """The record's offset, or the name of the job that brought the message."""
        self.generation = 0
        """Rises when the log has lost records, and so gives their offsets to others."""
        self.had_effect = False
        self._named: tuple[object, int] = (None, 0)
        self.branches: list[tuple[Step, Message, Callers]] = []
        self.branched = 0
        self.callers: Callers = ()
        self.hops = 0
        self.derived = False
        """The message is an event, a node's own or another entity's, not one this entity sent."""
        self.failures: list[Failure] = []
        self.waiting: tuple[Step, Message, Later] | None = None

    @property
    def profile(self) -> str:
        return self.profile_of(self.entity)

    def profile_of(self, entity: str) -> str:
        device = self.devices.get(entity)
        return device.profile if device else DEFAULT_PROFILE

    def get(self, slot: str) -> Any:
        """The entity's value in a slot, or None. Never change it in place: `put` a new one."""
        for other in self.others:
            if other.state and (self.entity, slot) in other.state:
                self.batch.depend_on(other)
        return self.slots.get(slot)

    def put(self, slot: str, value: Any) -> None:
        """Keep a value that comes back the same from JSON; None empties the slot."""
        key = self.entity, slot
        for other in self.others:
            if key in other.state:
                self._overwrite(other, state, key)
        self.batch.state[key] = value
        if value is None:
            self.slots.pop(slot, None)
        else:
            self.slots[slot] = value
        self.had_effect = True

    def advance(self, slot: str, message: Message) -> bool:
        """Whether this is the newest reading that the slot has seen, which it then becomes.

        Taking the newest commutes, so a reading that wins depends on nothing uncommitted.
        """
        ts, arrival = message.ts, message.arrival
        time = ts if ts < arrival else arrival
        newest = self.slots.get(slot)
        self.had_effect = True
        if newest is None or time > newest[0] or (time == newest[0] and arrival >= newest[1]):
            self.slots[slot] = self.batch.marks[slot][self.entity] = (time, arrival)
            return True
        for other in self.others:
            if other.marks and self.entity in other.marks.get(slot, ()):
                self.batch.depend_on(other)
        return False

    def upsert(self, table: Table, row: Row) -> None:
        self._change(table, row[: len(table.primary_key)], row)

    def delete(self, table: Table, key: Row) -> None:
        self._change(table, key, None)

    def note_read(self, table: Table, key: Row) -> None:
        """Say that the outcome rests on this row's content."""
        for other in self.others:
            if key in other.rows.get(table, ()):
                self.batch.depend_on(other)

    def new_id(self) -> str:
        """A name from the message's place in the log, so the same one when it is run again."""
        source = (self.tenant, self.partition, self.generation, int(self.batch.lane), self.position)
        ordinal = self._named[1] + 1 if self._named[0] == source else 0
        self._named = (source, ordinal)
        return hashlib.blake2b(repr((source, ordinal)).encode(), digest_size=16).hexdigest()

    def suspended(
        self, message: Message, site: Site, relation: str | None, *, derived: bool = False
    ) -> Message:
        """The message, marked to go on from a node in this revision, by a timer or the log."""
        place = (self.revision, site.chain, site.name, relation, self.callers)
        at = Continuation(*place, self.hops + 1, derived or self.derived)
        return message.with_extra(continuation=at, id=None, due=None, expiry=None)

    def set_timer(self, name: str, due_ms: int, message: Message) -> None:
        """Run a message of this entity at a time, in place of its timer of the same name."""
        lane, envelope = int(Lane.of(message.priority)), self.envelopes.encode(message)
        key = (self.tenant, self.entity, name)
        self.upsert(timers, (*key, self.partition, lane, due_ms, next(self.sequence), envelope))

    def clear_timer(self, name: str) -> None:
        self.delete(timers, (self.tenant, self.entity, name))

    def _change(self, table: Table, key: Row, row: Row | None) -> None:
        for other in self.others:
            if key in other.rows.get(table, ()):
                self._overwrite(other, table, key)
        self.batch.rows[table][key] = row
        self.had_effect = True

    def _overwrite(self, other: Batch, table: Table, key: Row) -> None:
        self.batch.depend_on(other)
        high = self.batches[Lane.HIGH][-1]
        if self.batch is not high:
            high.overwrote.discard((table, key))
        else:
            high.overwrote.add((table, key))
