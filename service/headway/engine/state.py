"""One partition's entity state in memory: loading it, journalling its marks, and evicting it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any

import msgspec

from headway.store import state as queries
from headway.store.batch import Batch, Mark, Row
from headway.store.interface import Queries
from headway.store.ownership import Place
from headway.store.tables.effects import journal

ENTITIES_PER_LOAD = 500
PRELOAD_ROWS = 2000
# Folding costs a row per mark, so it waits until the journal has ten entries for each, within
# bounds that keep a new owner's reading of the journal short.
FOLD_AFTER_ENTRIES = (50_000, 250_000)
FOLD_AFTER_ROWS = 2000
MARKS_PER_FOLD_STEP = 500

_decode_marks = msgspec.msgpack.Decoder(dict[str, dict[str, list[int]]]).decode
_decode_json = msgspec.json.Decoder().decode


class StateCache:
    def __init__(self, store: Queries, place: Place) -> None:
        self.entities: dict[str, dict[str, Any]] = {}
        self.complete = False
        """An entity that is not in memory has no state."""
        self._store = store
        self._place = place
        self._loads = 0
        self._recovered: dict[str, dict[str, list[int]]] = {}
        """Marks from an earlier owner's journal, of entities that are not yet loaded."""
        self._journalled: defaultdict[str, set[str]] = defaultdict(set)
        self._journal_rows: list[Row] = []
        self._journal_entries = 0
        self._folding: list[tuple[str, str]] = []
        self._folding_rows: list[Row] = []

    async def open(self) -> None:
        for *key, blob in await self._store.read(queries.read_journal, self._place):
            marks = _decode_marks(blob)
            self.journalled(tuple(key), marks)
            for slot, by_entity in marks.items():
                for entity, mark in by_entity.items():
                    _raise_mark(self._recovered.setdefault(entity, {}), slot, mark)
        rows = await self._store.read(queries.read_some_state, self._place, PRELOAD_ROWS)
        if len(rows) < PRELOAD_ROWS:
            self._install(list(self._recovered), rows)
            self.complete = True

    async def load_recovered(self) -> None:
        """Load, beside the mail, the entities that the earlier owner was busy with."""
        while self._recovered:
            await self.load(list(islice(self._recovered, ENTITIES_PER_LOAD)))

    async def load(self, entities: list[str]) -> None:
        self._loads += 1
        try:
            rows: Sequence[Any] = ()
            if not self.complete:
                rows = await self._store.read(queries.read_state, self._place, entities)
            self._install(entities, rows)
        finally:
            self._loads -= 1

    def journalled(self, key: Row, marks: Mapping[str, Mapping[str, Mark]]) -> None:
        self._journal_rows.append(key)
        for slot, by_entity in marks.items():
            # Where every device is busy, the set is soon whole.
            if self._recovered or not 0 < len(self.entities) == len(self._journalled[slot]):
                self._journalled[slot].update(by_entity)
            self._journal_entries += len(by_entity)

    def fold(self, batch: Batch, limit: int) -> bool:
        """Move some journalled marks to the state table, if it is time. True if `batch` grew."""
        if not self._folding_rows:
            if self._recovered or not self._journal_rows or not self._fold_is_due(limit):
                return False
            self._folding = [(e, slot) for slot, some in self._journalled.items() for e in some]
            self._folding_rows, self._journal_rows = self._journal_rows, []
            self._journalled.clear()
            self._journal_entries = 0
        for entity, slot in self._folding[-MARKS_PER_FOLD_STEP:]:
            batch.state[entity, slot] = self.entities[entity][slot]
        del self._folding[-MARKS_PER_FOLD_STEP:]
        if not self._folding:
            batch.rows[journal].update(dict.fromkeys(self._folding_rows))
            self._folding_rows = []
        return True

    def evict(self, limit: int, uncommitted: Iterable[Batch], running: str) -> None:
        """Forget the oldest entities above the limit, of those whose state is all in its table."""
        excess = len(self.entities) - limit
        # A load under way could bring back a row from before the change that is being forgotten.
        if excess <= 0 or self._loads:
            return
        pinned = {running, *(entity for entity, _ in self._folding)}
        pinned.update(*self._journalled.values())
        for batch in uncommitted:
            pinned.update((entity for entity, _ in batch.state), *batch.marks.values())
        free = (entity for entity in self.entities if entity not in pinned)
        for entity in list(islice(free, excess + limit // 10)):
            del self.entities[entity]
            self.complete = False

    def _fold_is_due(self, limit: int) -> bool:
        distinct = [len(entities) for entities in self._journalled.values()]
        least, most = FOLD_AFTER_ENTRIES
        return (
            self._journal_entries >= min(max(10 * sum(distinct), least), most)
            or len(self._journal_rows) >= FOLD_AFTER_ROWS
            or max(distinct, default=0) > limit
        )

    def _install(self, entities: list[str], rows: Sequence[Any]) -> None:
        loaded: dict[str, dict[str, Any]] = {entity: {} for entity in entities}
        for entity, slot, text in rows:
            loaded.setdefault(entity, {})[slot] = _decode_json(text)
        for entity, slots in loaded.items():
            if entity not in self.entities:
                self.entities[entity] = slots
                for slot, mark in self._recovered.pop(entity, {}).items():
                    _raise_mark(slots, slot, mark)


def _raise_mark(slots: dict[str, Any], slot: str, mark: list[int]) -> None:
    slots[slot] = max(mark, slots.get(slot, mark))
