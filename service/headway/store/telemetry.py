"""Reading stored telemetry, a page at a time so that no step holds the event loop for long."""

from collections.abc import AsyncGenerator, Callable, Mapping, Set
from contextlib import aclosing
from functools import cache
from operator import attrgetter, itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Integer,
    Select,
    Text,
    bindparam,
    cast,
    exists,
    func,
    select,
    true,
    tuple_,
)

from headway.store.interface import Queries
from headway.store.tables.effects import readings

# A page takes about a millisecond to decode and go through. The first is small because the size
# of the bodies is not yet known, and because a search for the latest value often ends in it.
PAGE_CHARACTERS = 48 * 1024
FIRST_PAGE_ROWS = 16
PAGE_GROWTH_MAX = 8
# In search of a rare key, the store passes over this many rows in one query.
STRIDE_MAX = 2048
# With more keys, it costs the store more to pass over a row than to hand it out.
FILTER_MAX = 50

Values = dict[str, Any]
Moments = dict[int, Values]
"""Values by `ts`, in order."""
V = TypeVar("V")


# Pages outlive young collections; were they tracked, a long read would set off full ones.
class Reading(msgspec.Struct, Generic[V], array_like=True, gc=False):
    ts: int
    arrival: int
    sequence: int
    body: dict[str, V]


Decode = Callable[[str], list[Reading[Any]]]
decode_verbatim: Decode = msgspec.json.Decoder(list[Reading[msgspec.Raw]]).decode
_place = attrgetter("ts", "arrival", "sequence")
_FIRST, _LAST = (bindparam(name, type_=BigInteger) for name in ("first", "last"))


class Span(NamedTuple):
    """An entity's readings with `start` <= ts < `end`."""

    tenant: int
    entity: str
    start: int
    end: int
    descending: bool = False

    @property
    def first(self) -> int:
        """The `ts` at which a read of it begins."""
        return self.end - 1 if self.descending else self.start

    @property
    def last(self) -> int:
        return self.start if self.descending else self.end - 1

    def parameters(self) -> dict[str, Any]:
        return self._asdict() | {"first": self.first, "last": self.last}

    def split(self, ts: int) -> tuple["Span", "Span"]:
        """What a read of it covers up to and with a `ts`, and the rest."""
        cut = min(max(ts if self.descending else ts + 1, self.start), self.end)
        older, newer = self._replace(end=cut), self._replace(start=cut)
        return (newer, older) if self.descending else (older, newer)


def _between(near: Any, far: Any, descending: bool) -> ColumnElement[bool]:
    own = (readings.c.tenant == bindparam("tenant")) & (readings.c.entity == bindparam("entity"))
    return own & readings.c.ts.between(*((far, near) if descending else (near, far)))


def _walk(near: Any, far: Any, descending: bool) -> Select[Any]:
    """The `ts` that lies `stride` rows on.

    PostgreSQL takes a busy device for an average one, and would sort all its rows for each page.
    So a walk of the index, whose length is hidden from the planner, finds where to stop.
    """
    stride = select(bindparam("stride", type_=Integer)).scalar_subquery()
    times = select(readings.c.ts).where(_between(near, far, descending)).correlate(None)
    ordered = times.order_by(readings.c.ts.desc() if descending else readings.c.ts)
    return ordered.limit(1).offset(stride)


@cache
def _edge_statement(descending: bool) -> Select[Any]:
    return _walk(_FIRST, _LAST, descending)


def read_edge(connection: Connection, span: Span, stride: int) -> int | None:
    """The `ts` of the row that follows so many others, if there is one."""
    values = span.parameters() | {"stride": stride}
    edge: int | None = connection.scalar(_edge_statement(span.descending), values)
    return edge


def _has_any_key(dialect: str) -> ColumnElement[bool]:
    if dialect == "postgresql":
        return readings.c.body.bool_op("?|")(bindparam("keys", type_=ARRAY(Text)))
    fields = func.json_each(readings.c.body).table_valued("key")
    return exists().where(fields.c.key.in_(bindparam("keys", expanding=True)))


@cache
def _page_statement(dialect: str, descending: bool, filtered: bool) -> Executable:
    """How far it looked, and the page as one JSON value, which spares the driver a step a row."""
    order = [readings.c.ts, readings.c.arrival, readings.c.sequence]
    after = [bindparam(f"after_{column.name}", type_=BigInteger) for column in order]
    walk = _walk(after[0], _LAST, descending).where(readings.c.ts != after[0])
    edge = select(func.coalesce(walk.scalar_subquery(), _LAST).label("ts")).cte("edge")
    far = select(edge.c.ts).scalar_subquery()
    page = (
        select(*order, readings.c.body)
        .where(
            _between(after[0], far, descending),
            tuple_(*order) < tuple_(*after) if descending else tuple_(*order) > tuple_(*after),
            _has_any_key(dialect) if filtered else true(),
        )
        .order_by(*(column.desc() if descending else column for column in order))
        .limit(bindparam("rows", type_=Integer))
        .subquery()
    )
    return select(far, rows_as_json(page))


def rows_as_json(rows: FromClause) -> ColumnElement[str]:
    """What a `Decode` takes, but for the outer brackets."""
    ts, arrival, sequence, body = (cast(rows.c[name], Text) for name in Reading.__struct_fields__)
    return func.aggregate_strings("[" + ts + "," + arrival + "," + sequence + "," + body + "]", ",")


class _Scan:
    """Goes through a span's rows in the order of (ts, arrival, sequence)."""

    def __init__(self, store: Queries, span: Span, decode: Decode) -> None:
        self.after = (span.end if span.descending else span.start, -1, -1)
        self.finished = False
        self._store = store
        self._span = span
        self._decode = decode
        self._rows = self._stride = FIRST_PAGE_ROWS

    async def next_page(self, keys: Set[str]) -> list[Reading[Any]]:
        """It may leave out the rows that have none of the `keys`, and so be empty."""
        span = self._span
        edge, text = await self._store.read(self._read, [*keys] if len(keys) <= FILTER_MAX else [])
        page = self._decode(text)
        page.sort(key=_place, reverse=span.descending)  # SQL leaves an aggregate's order open
        if len(page) == self._rows:
            self.after = _place(page[-1])
        else:
            self.after = (edge if span.descending else edge + 1, -1, -1)
            self.finished = edge == span.last
            self._stride = min(self._stride * PAGE_GROWTH_MAX, STRIDE_MAX)
        if page:
            fitting = len(page) * PAGE_CHARACTERS // len(text)
            self._rows = max(1, min(self._rows * PAGE_GROWTH_MAX, fitting))
        return page

    def _read(self, connection: Connection, keys: list[str]) -> tuple[int, str]:
        statement = _page_statement(connection.dialect.name, self._span.descending, bool(keys))
        values = self._span.parameters()
        values.update(zip(("after_ts", "after_arrival", "after_sequence"), self.after, strict=True))
        values.update(keys=keys, rows=self._rows, stride=max(self._rows, self._stride))
        edge, text = connection.execute(statement, values).one()
        return edge, f"[{text or ''}]"


async def scan(
    store: Queries, span: Span, decode: Decode, keys: Set[str] = frozenset()
) -> AsyncGenerator[list[Reading[Any]], None]:
    """Pages of stored rows in order: at least those with one of the `keys`, or with none, all."""
    rows = _Scan(store, span, decode)
    while not rows.finished:
        if page := await rows.next_page(keys):
            yield page


async def moments(
    store: Queries, span: Span, decode: Decode, keys: Set[str] = frozenset()
) -> AsyncGenerator[Moments, None]:
    """Pages of each `ts` and its values. Of several values for one key, the last written wins."""
    found: Moments = {}
    async with aclosing(scan(store, span, decode, keys)) as pages:
        async for page in pages:
            for row in page:
                if (known := found.get(row.ts)) is None:
                    found[row.ts] = row.body
                else:
                    found[row.ts] = row.body | known if span.descending else known | row.body
            unfinished = found.popitem()  # the next page may have more for this `ts`
            yield found
            found = dict([unfinished])
    yield found


async def read_latest(
    store: Queries, tenant: int, entity: str, windows: Mapping[str, tuple[int, int]]
) -> dict[str, tuple[int, msgspec.Raw]]:
    """The `ts` and value of each key's latest reading, given the bounds within which it lies."""
    best = await read_latest_ranked(store, tenant, entity, windows)
    return {key: (ts, value) for key, (_, ts, value) in sorted(best.items())}


async def read_latest_ranked(
    store: Queries, tenant: int, entity: str, windows: Mapping[str, tuple[int, int]]
) -> dict[str, tuple[tuple[int, int, int], int, msgspec.Raw]]:
    """The same, each after its reading's time, arrival and sequence."""
    best: dict[str, tuple[tuple[int, int, int], int, msgspec.Raw]] = {}
    for floor, ceiling, keys in _join_overlapping(windows):
        span = Span(tenant, entity, floor, ceiling + 1, descending=True)
        rows = _Scan(store, span, decode_verbatim)
        while keys and not rows.finished:
            for row in await rows.next_page(keys):
                rank = (min(row.ts, row.arrival), row.arrival, row.sequence)
                for key in row.body.keys() & keys:
                    if key not in best or rank > best[key][0]:
                        best[key] = (rank, row.ts, row.body[key])
            # A reading's time is never after its `ts`, so older rows cannot outrank these.
            keys = {key for key in keys if key not in best or best[key][0][0] <= rows.after[0]}
    return best


def _join_overlapping(windows: Mapping[str, tuple[int, int]]) -> list[tuple[int, int, set[str]]]:
    joined: list[tuple[int, int, set[str]]] = []
    for key, (floor, ceiling) in sorted(windows.items(), key=itemgetter(1)):
        keys: set[str] = set()
        if joined and floor <= joined[-1][1]:
            floor, reach, keys = joined.pop()
            ceiling = max(ceiling, reach)
        keys.add(key)
        joined.append((floor, ceiling, keys))
    return joined
