"""Reading, and ageing out, the telemetry of many entities at once."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, func, literal, select

from headway.model.slots import KEY_WINDOWS
from headway.store import telemetry
from headway.store.interface import Queries
from headway.store.listing import delete_first, fetch
from headway.store.tables.effects import readings, state
from headway.store.tables.registry import devices

Windows = dict[str, tuple[int, int]]
Latest = dict[str, tuple[int, msgspec.Raw]]


def read_slots(
    connection: Connection,
    tenant: int,
    partitions: Iterable[int],
    entities: Collection[str],
    slots: Collection[str],
) -> Sequence[Any]:
    rows = select(state.c.entity, state.c.slot, state.c.value).where(
        state.c.tenant == tenant,
        state.c.partition.in_(list(partitions)),
        state.c.entity.in_(entities),
        state.c.slot.in_(slots),
    )
    return fetch(connection, rows)


def join_windows(slots: Iterable[str], wanted: Collection[str]) -> Windows:
    """From the JSON in an entity's `KEY_WINDOWS`, those of the wanted keys, or of all if none."""
    windows: Windows = {}
    for slot in slots:
        for key, (floor, ceiling) in msgspec.json.decode(slot).items():
            if not wanted or key in wanted:
                other_floor, other_ceiling = windows.get(key, (0, 0))
                windows[key] = (max(floor, other_floor), max(ceiling, other_ceiling))
    return windows


async def read_latest(
    store: Queries, tenant: int, partitions: Mapping[str, int], keys: Collection[str]
) -> dict[str, Latest]:
    """The latest values of some entities, given with their partitions.

    Most are in an entity's newest reading, and one query gets those. The rest cost a search each.
    """
    entities, slots = list(partitions), defaultdict(list)
    for entity, _, text in await store.read(
        read_slots, tenant, set(partitions.values()), entities, KEY_WINDOWS
    ):
        slots[entity].append(text)
    found: dict[str, Latest] = {entity: {} for entity in entities}
    for entity, text in await store.read(_read_newest, tenant, list(slots)):
        if text is None:
            continue
        windows, latest = join_windows(slots[entity], keys), found[entity]
        rows = telemetry.decode_verbatim(f"[{text}]")
        # A reading from a clock that runs ahead may rank below an older one.
        if all(row.ts <= row.arrival for row in rows):
            for row in sorted(rows, key=lambda row: (row.arrival, row.sequence)):
                latest |= {key: (row.ts, row.body[key]) for key in row.body.keys() & windows}
        if rest := {key: window for key, window in windows.items() if key not in latest}:
            latest |= await telemetry.read_latest(store, tenant, entity, rest)
    return found


def _read_newest(connection: Connection, tenant: int, entities: list[str]) -> Sequence[Any]:
    """Each entity's rows with its greatest `ts`, as JSON."""
    other = readings.alias()
    newest = select(func.max(other.c.ts)).where(
        other.c.tenant == tenant, other.c.entity == devices.c.name
    )
    own = (readings.c.tenant == tenant) & (readings.c.entity == devices.c.name)
    rows = select(telemetry.rows_as_json(readings)).where(
        own, readings.c.ts == newest.correlate(devices).scalar_subquery()
    )
    each = select(devices.c.name, rows.correlate(devices).scalar_subquery().label("newest"))
    return fetch(connection, each.where(devices.c.tenant == tenant, devices.c.name.in_(entities)))


def read_reporters(connection: Connection, tenant: int, after: str, limit: int) -> list[str]:
    """The next entities that have readings, found with one step through the index for each."""

    def following(entity: Any) -> Any:
        later = (readings.c.tenant == tenant) & (readings.c.entity > entity)
        return select(func.min(readings.c.entity)).where(later).scalar_subquery()

    first = select(following(after).label("entity"), literal(1).label("number"))
    walk = first.cte("walk", recursive=True)
    step = select(following(walk.c.entity), walk.c.number + 1)
    walk = walk.union_all(step.where(walk.c.entity.is_not(None), walk.c.number < limit))
    rows = fetch(connection, select(walk.c.entity).where(walk.c.entity.is_not(None)))
    return sorted(row.entity for row in rows)


def delete_older(
    connection: Connection, tenant: int, entities: list[str], before_ms: int, limit: int
) -> int:
    old = (readings.c.tenant == tenant, readings.c.entity.in_(entities), readings.c.ts < before_ms)
    return delete_first(connection, old, [readings.c.entity, readings.c.ts], limit)
