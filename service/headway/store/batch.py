"""Work on its way to the store: a batch while it grows, a write once it is cut."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Table

from headway.model.lanes import Lane

Row = tuple[Any, ...]
"""A table's values in column order, or just its primary key."""
Mark = Sequence[int]
"""The time and arrival of the newest reading that a slot has seen."""


class Progress(msgspec.Struct, omit_defaults=True):
    """How far one lane of one partition has come."""

    offset: int = 0
    """The lowest offset that is not finished."""
    levels: dict[int, int] = {}
    """For each level that has run past `offset`, the offset below which it is finished."""
    ahead: int = 0
    """The records finished above `offset`."""
    counts: dict[str, int] = {}
    """By "<lane>.<outcome>". A cancel on the high lane also settles normal messages."""
    sequence: int = 0
    time: int = 0


class Cursor(NamedTuple):
    """A row of `cursors`, with the version that the store must hold for it to be written."""

    tenant: int
    partition: int
    lane: int
    epoch: int
    version: int
    progress: str
    other_version: int
    """The other lane's, at least: a rewound store may have lost a commit that this one rests on."""


@dataclass(slots=True, eq=False)
class Batch:
    """The uncommitted effects of one lane of one partition."""

    lane: Lane
    number: int
    """Orders a partition's batches."""
    messages: int = 0
    readings: list[Row] = field(default_factory=list)
    state: dict[tuple[str, str], Any] = field(default_factory=dict)
    """By entity and slot; None deletes."""
    marks: defaultdict[str, dict[str, Mark]] = field(default_factory=lambda: defaultdict(dict))
    """By slot and entity."""
    rows: defaultdict[Table, dict[Row, Row | None]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    """By table and primary key; None deletes."""
    counts: Counter[str] = field(default_factory=Counter)
    needs: "Batch | None" = None
    """The newest batch of the other lane whose changes this one has seen."""
    overwrote: set[tuple[Table, Row]] = field(default_factory=set)
    """What this high batch changed after the normal lane did, for when they go together."""
    last: int | str | None = None
    """The position of its last message."""
    committed: bool = False

    def depend_on(self, other: "Batch") -> None:
        if self.needs is None or self.needs.number < other.number:
            self.needs = other


@dataclass(slots=True)
class Write:
    """Everything that one transaction does for one partition."""

    cursors: list[Cursor] = field(default_factory=list)
    readings: list[Row] = field(default_factory=list)
    upserts: defaultdict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))
    deletes: defaultdict[Table, list[Row]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def join(cls, writes: list["Write"]) -> "Write":
        whole = cls()
        for write in writes:
            whole.cursors += write.cursors
            whole.readings += write.readings
            for table, rows in write.upserts.items():
                whole.upserts[table] += rows
            for table, rows in write.deletes.items():
                whole.deletes[table] += rows
        return whole
