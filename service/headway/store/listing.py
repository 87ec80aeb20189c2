"""Fetching, and deleting, a page of rows."""

from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import msgspec
from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Connection,
    LargeBinary,
    Select,
    and_,
    delete,
    func,
    select,
    tuple_,
)

from headway.store.interface import row_address


def matching(
    time: Column[int], tenant: int, equal: Mapping[str, Any], times: tuple[int | None, int | None]
) -> ColumnElement[bool]:
    """A tenant's rows with these values, and start <= `time` < end. None matches anything."""
    columns, (start, end) = time.table.c, times
    conditions = [columns[name] == value for name, value in equal.items() if value is not None]
    if start is not None:
        conditions.append(time >= start)
    if end is not None:
        conditions.append(time < end)
    return and_(columns.tenant == tenant, *conditions)


def paged(
    rows: Select[Any],
    order: Sequence[ColumnElement[Any]],
    after: tuple[Any, ...] | None,
    limit: int,
    descending: bool = False,
) -> Select[Any]:
    """The rows that follow `after`, which holds a value for each column of `order`."""
    if after is not None:
        rows = rows.where(tuple_(*order) < after if descending else tuple_(*order) > after)
    ordered = rows.order_by(*(column.desc() if descending else column for column in order))
    return ordered.limit(limit)


def delete_first(
    connection: Connection,
    conditions: Sequence[ColumnElement[bool]],
    order: Sequence[Column[Any]],
    limit: int,
) -> int:
    """Delete some rows, at a cost that ignores the table's size if an index has this order."""
    address = row_address(connection)
    some = select(address).where(*conditions).order_by(*order).limit(limit).correlate(None)
    return connection.execute(delete(order[0].table).where(address.in_(some))).rowcount


def fetch(connection: Connection, rows: Select[Any]) -> Sequence[Any]:
    """A query's rows as named tuples.

    SQLite's driver gives up the GIL for each row, and beside a busy engine waits a turn to get it
    back. So there the rows come as one value.
    """
    if connection.dialect.name != "sqlite":
        return connection.execute(rows).all()
    columns = rows.subquery().c
    cells = [
        func.iif(column.is_(None), None, func.hex(column))
        if isinstance(column.type, LargeBinary)
        else column
        for column in columns
    ]
    text = connection.execute(select(func.json_group_array(func.json_array(*cells)))).scalar_one()
    found = msgspec.json.decode(text)
    for index, column in enumerate(columns):
        if isinstance(column.type, Boolean | LargeBinary):
            restore: Any = bool if isinstance(column.type, Boolean) else bytes.fromhex
            for row in found:
                if row[index] is not None:
                    row[index] = restore(row[index])
    return list(map(_row_maker(tuple(columns.keys())), found))


@lru_cache
def _row_maker(names: tuple[str, ...]) -> Callable[[list[Any]], Any]:
    return namedtuple("Row", names)._make  # type: ignore[no-any-return,attr-defined]
