"""One lane's SQLite file. Every method blocks.

Each step of a statement releases the GIL, and winning it back from a busy event loop takes a
turn. So a commit is one statement, and reads, which never wait for a writer, are left to the loop.
"""

import sqlite3
import uuid
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack

from headway.model.formats import STAMP, require_readable
from headway.transport.delivery import CHUNK_RECORDS_MAX, READ_BYTES_MAX
from headway.transport.interface import Record, Topic

_BATCH_BYTES_MAX = 256 << 10
_ROWS_PER_STATEMENT_MAX = 150  # Six values each, under the 999 that every SQLite allows.
_SWEEP_ROWS_MAX = 64  # Appends wait for one sweep.

_SCHEMA = f"""
BEGIN;
CREATE TABLE streams (
    tenant TEXT, partition INTEGER, topic_id TEXT NOT NULL, start INTEGER NOT NULL,
    PRIMARY KEY (tenant, partition)
);
CREATE TABLE batches (
    tenant TEXT, partition INTEGER, first INTEGER, next INTEGER, time_ms INTEGER, records BLOB,
    UNIQUE (tenant, partition, first)
);
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO meta VALUES {", ".join(map(repr, STAMP.items()))};
COMMIT;
"""
_IN_STREAM = "tenant = :tenant AND partition = :partition"
_LOAD = """
SELECT tenant, topic_id, start, (
    SELECT next FROM batches b WHERE b.tenant = s.tenant AND b.partition = s.partition
    ORDER BY first DESC LIMIT 1
) FROM streams s ORDER BY tenant, partition
"""
_TIME_OF = (
    f"SELECT time_ms FROM batches WHERE {_IN_STREAM} AND first <= :offset ORDER BY first DESC"
)
_READ = f"""
SELECT first, records FROM batches WHERE {_IN_STREAM} AND first < :stop AND first >= (
    SELECT max(first) FROM batches WHERE {_IN_STREAM} AND first <= :offset
) ORDER BY first
"""
_SWEEP = f"""
DELETE FROM batches WHERE rowid IN (
    SELECT rowid FROM batches WHERE {_IN_STREAM} AND first < :offset AND next <= :offset
    ORDER BY first LIMIT {_SWEEP_ROWS_MAX}
)
"""
_decode = msgpack.Decoder(list[tuple[bytes, bytes]]).decode


class Place(NamedTuple):
    tenant: str
    partition: int


class Batch(NamedTuple):
    tenant: str
    partition: int
    first: int
    next: int
    time_ms: int
    records: bytes


@dataclass(slots=True)
class Extent:
    start: int = 0
    end: int = 0


class StoredTopic(NamedTuple):
    id: str
    extents: list[Extent]

    def describe(self) -> Topic:
        return Topic(self.id, len(self.extents))


def to_batches(
    place: Place, first: int, time_ms: int, records: Sequence[tuple[bytes, bytes]]
) -> Iterator[Batch]:
    """Rows small enough that reading a chunk decodes little else."""
    if len(records) <= CHUNK_RECORDS_MAX:
        encoded = msgpack.encode(records)
        if len(encoded) <= _BATCH_BYTES_MAX or len(records) == 1:
            yield Batch(*place, first, first + len(records), time_ms, encoded)
            return
    half = len(records) // 2
    yield from to_batches(place, first, time_ms, records[:half])
    yield from to_batches(place, first + half, time_ms, records[half:])


def numbered(first: int, records: Sequence[tuple[bytes, bytes]]) -> list[Record]:
    return list(zip(count(first), *zip(*records, strict=True)))


class LaneFile:
    """One thread may write while another reads."""

    def __init__(self, path: Path | None) -> None:
        self._writer = self._reader = _connect(path)
        try:
            self._prepare(path)
        except BaseException:
            self._writer.close()
            raise
        if path:
            self._reader = _connect(path)

    def _prepare(self, path: Path | None) -> None:
        (tables,) = self._writer.execute("SELECT count(*) FROM sqlite_schema").fetchone()
        if tables:
            require_readable(path, dict(self._writer.execute("SELECT name, value FROM meta")))
        self._writer.executescript(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA fullfsync = ON; PRAGMA secure_delete = FAST;"
            f"PRAGMA journal_size_limit = {8 << 20};"
        )
        if not tables:
            self._writer.executescript(_SCHEMA)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def load(self) -> dict[str, StoredTopic]:
        topics: dict[str, StoredTopic] = {}
        for tenant, topic_id, start, end in self._writer.execute(_LOAD):
            topic = topics.setdefault(tenant, StoredTopic(topic_id, []))
            topic.extents.append(Extent(start, max(start, end or 0)))
        return topics

    def create(self, tenant: str, partitions: int) -> StoredTopic:
        topic = StoredTopic(uuid.uuid4().hex, [Extent() for _ in range(partitions)])
        rows = [(tenant, partition, topic.id) for partition in range(partitions)]
        self._for_each("INSERT INTO streams VALUES (?, ?, ?, 0)", rows)
        return topic

    def delete(self, tenant: str) -> None:
        with self._writer:
            self._writer.execute("BEGIN")
            self._writer.execute("DELETE FROM batches WHERE tenant = ?", (tenant,))
            self._writer.execute("DELETE FROM streams WHERE tenant = ?", (tenant,))

    def insert(self, batches: Sequence[Batch]) -> None:
        row = "(?, ?, ?, ?, ?, ?)"
        if len(batches) > _ROWS_PER_STATEMENT_MAX:
            self._for_each(f"INSERT INTO batches VALUES {row}", batches)
        else:
            rows = ",".join([row] * len(batches))
            self._writer.execute(f"INSERT INTO batches VALUES {rows}", [*chain(*batches)])

    def move_starts(self, starts: Mapping[Place, int]) -> None:
        rows = [(start, *place) for place, start in starts.items()]
        self._for_each("UPDATE streams SET start = ? WHERE tenant = ? AND partition = ?", rows)

    def sweep(self, place: Place, offset: int) -> bool:
        """Delete some of the batches before `offset`, and say whether more may be left."""
        deleted = self._writer.execute(_SWEEP, place._asdict() | {"offset": offset}).rowcount
        return deleted == _SWEEP_ROWS_MAX

    def shrink(self) -> None:
        self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def read(self, place: Place, offset: int, stop: int) -> list[Record]:
        arguments = place._asdict() | {"offset": offset, "stop": stop}
        records: list[Record] = []
        size = 0
        with closing(self._reader.execute(_READ, arguments)) as rows:
            for first, encoded in rows:
                skipped = max(0, offset - first)
                records += numbered(first + skipped, _decode(encoded)[skipped : stop - first])
                size += len(encoded)
                if size >= READ_BYTES_MAX:
                    break
        return records

    def offset_at(self, place: Place, extent: Extent, time_ms: int) -> int:
        def time_of(offset: int) -> int:
            arguments = place._asdict() | {"offset": offset}
            return int(self._reader.execute(f"{_TIME_OF} LIMIT 1", arguments).fetchall()[0][0])

        return bisect_left(range(extent.end), time_ms, lo=extent.start, key=time_of)

    def _for_each(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        with self._writer:
            self._writer.execute("BEGIN")
            self._writer.executemany(statement, rows)


def _connect(path: Path | None) -> sqlite3.Connection:
    return sqlite3.connect(path or ":memory:", isolation_level=None, check_same_thread=False)
