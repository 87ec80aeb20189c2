"""Devices' latest values, read from the store once and then kept up from what the run saves."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec

from headway.model.lanes import Lane
from headway.model.slots import KEY_WINDOWS
from headway.rules.node import Later, Outcome
from headway.rules.run import Run
from headway.store import telemetry
from headway.store.batch import Batch, Row

# What is loaded or deleted past the chain shows after this long at most.
KEPT_MS = 600_000
VALUE_OVERHEAD_BYTES = 250

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class Latest(NamedTuple):
    rank: tuple[int, int, int]
    """The reading's time, arrival and sequence."""
    ts: int
    json: str
    batch: int = -1
    """The number of the batch that saved it."""


@dataclass(slots=True)
class _Known:
    loaded_ms: int
    values: dict[str, Latest | None] = field(default_factory=dict)
    size: int = 0


def uncommitted_readings(run: Run) -> Iterator[tuple[Batch, Row]]:
    """The entity's rows that the store may lack. Take them before reading it: commits go on."""
    entity = run.entity
    for batches in run.batches.values():
        for batch in batches:
            yield from ((batch, row) for row in batch.readings if row[4] == entity)


class LatestValues:
    """One partition's cache. It holds only the keys that nodes have asked for."""

    def __init__(self) -> None:
        self._entities: dict[str, _Known] = {}
        self._rows_seen: dict[int, int] = {}
        self._size = 0

    def lacks(self, run: Run, keys: Collection[str]) -> bool:
        known = self._entities.get(run.entity)
        if known is not None and run.now_ms() - known.loaded_ms > KEPT_MS:
            self._size -= self._entities.pop(run.entity).size
            known = None
        values = known.values if known else ()
        return any(key not in values and _window(run, key) for key in keys)

    def load(self, run: Run, keys: Collection[str]) -> Later:
        windows = {key: window for key in keys if (window := _window(run, key))}
        reading = partial(
            telemetry.read_latest_ranked, run.queries, run.tenant, run.entity, windows
        )
        unstored = list(uncommitted_readings(run))

        def install(stored: dict[str, tuple[tuple[int, int, int], int, msgspec.Raw]]) -> Outcome:
            known = self._entities.setdefault(run.entity, _Known(run.now_ms()))
            for key in windows.keys() - known.values.keys():
                known.values[key] = None
                if found := stored.get(key):
                    self._keep(known, key, Latest(found[0], found[1], str(found[2], "utf-8")))
            for batch, row in unstored:
                self._note(known, batch, row)
            return None

        return Later(reading, install)

    def get(self, run: Run, keys: Collection[str]) -> dict[str, Latest]:
        """Call when it `lacks` none of them."""
        known = self._entities.get(run.entity)
        if known is None:
            return {}
        for batches in run.batches.values():
            for batch in batches:
                self._catch_up(batch)
        found = {k: latest for k in keys if (latest := known.values.get(k)) and _window(run, k)}
        for other in run.batches[Lane(1 - run.batch.lane)]:
            if other.readings and any(each.batch == other.number for each in found.values()):
                run.batch.depend_on(other)
        return found

    def committed(self, batch: Batch, bytes_max: int, running: str) -> None:
        if self._entities:
            self._catch_up(batch)
        self._rows_seen.pop(batch.number, None)
        if self._size > bytes_max:
            for entity in list(self._entities)[: len(self._entities) // 4 + 1]:
                if entity != running:
                    self._size -= self._entities.pop(entity).size

    def _catch_up(self, batch: Batch) -> None:
        seen = self._rows_seen.get(batch.number, 0)
        if seen < len(batch.readings):
            self._rows_seen[batch.number] = len(batch.readings)
            for row in batch.readings[seen:]:
                if known := self._entities.get(row[4]):
                    self._note(known, batch, row)

    def _note(self, known: _Known, batch: Batch, row: Row) -> None:
        ts, arrival, sequence, _, _, text = row
        fields, rank = _decode_fields(text), (min(ts, arrival), arrival, sequence)
        for key, held in known.values.items():
            if key in fields and (held is None or rank > held.rank):
                self._keep(known, key, Latest(rank, ts, str(fields[key], "utf-8"), batch.number))

    def _keep(self, known: _Known, key: str, latest: Latest) -> None:
        held = known.values[key]
        grown = len(latest.json) - (len(held.json) if held else -VALUE_OVERHEAD_BYTES)
        known.values[key] = latest
        known.size += grown
        self._size += grown


def _window(run: Run, key: str) -> tuple[int, int] | None:
    """The bounds of a key's latest `ts`; None if the entity has never stored the key."""
    normal, high = run.slots.get(KEY_WINDOWS[0]), run.slots.get(KEY_WINDOWS[1])
    one, other = normal and normal.get(key), high and high.get(key)
    one, other = one or other, other or one
    return (max(one[0], other[0]), max(one[1], other[1])) if one and other else None
