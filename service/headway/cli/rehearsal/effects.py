"""What a rehearsal has left in its store, as plain values."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, select

from headway.cli.rehearsal.rehearsal import label_of
from headway.model.slots import SCOPES, attribute_slot, counter_slot
from headway.store.tables.effects import alarms, dead_letters, readings, state
from headway.store.tables.outbox import shadow_calls

Item = dict[str, Any]

_decode = msgspec.json.decode


class Effects:
    """The lists are in the order in which things happened."""

    def __init__(self, connection: Connection) -> None:
        def rows(table: Table, *order: str) -> Any:
            return connection.execute(select(table).order_by(*(table.c[name] for name in order)))

        self.latest: defaultdict[str, Item] = defaultdict(dict)
        self.attributes: defaultdict[str, Item] = defaultdict(lambda: {s: {} for s in SCOPES})
        self.counters: defaultdict[str, Item] = defaultdict(dict)
        saved = rows(readings, "sequence").all()
        self.stored: list[Item] = [
            {"device": r.entity, "ts": r.ts, "values": _decode(r.body)} for r in saved
        ]
        for row in sorted(saved, key=lambda row: (min(row.ts, row.arrival), row.arrival)):
            self.latest[row.entity] |= _decode(row.body)
        for row in rows(state, "entity", "slot"):
            self._add_slot(row.entity, row.slot, _decode(row.value))
        self.alarms = [_alarm(row) for row in rows(alarms, "start_ts", "entity", "type")]
        sent = rows(shadow_calls, "id").all()
        self.calls = [_call(row) for row in sent if row.kind != "command"]
        self.commands = [
            {"device": row.entity, "time": row.time, **_decode(row.request)}
            for row in sent
            if row.kind == "command"
        ]
        self.dead_letters = [
            _origin(row) | {"reason": row.reason, "cause": row.cause}
            for row in rows(dead_letters, "id")
        ]

    def _add_slot(self, entity: str, slot: str, value: Any) -> None:
        if slot.startswith(counter_slot()):
            self.counters[entity][slot.removeprefix(counter_slot())] = value
        for scope in SCOPES:
            if slot.startswith(prefix := attribute_slot(scope)) and value[0] is not None:
                self.attributes[entity][scope][slot.removeprefix(prefix)] = _decode(value[0])


def _origin(row: Any) -> Item:
    node = row.node and label_of(row.chain, row.node)
    return {"device": row.entity, "time": row.time, "node": node}


def _alarm(row: Any) -> Item:
    fields = ("type", "severity", "active", "late", "backfill", "start_ts", "end_ts")
    alarm = {"device": row.entity} | {name: getattr(row, name) for name in fields}
    return alarm | {"details": _decode(row.details)}


def _call(row: Any) -> Item:
    request = _decode(row.request)
    if isinstance(request.get("body"), str):
        with suppress(msgspec.DecodeError):
            request["body"] = _decode(request["body"])
    call: Item = _origin(row) | {"kind": row.kind} | request
    return call
