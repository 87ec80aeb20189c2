"""What running messages leaves behind."""

from sqlalchemy import (
    DDL,
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    column,
    event,
    true,
)

from headway.store.tables.base import Json, Name, key, metadata, required, tenant_key


def _alarms_that_are(flag: str) -> Index:
    where = column(flag) == true()
    order = ("tenant", flag, "start_ts", "id")
    return Index(f"alarms_{flag}", *order, postgresql_where=where, sqlite_where=where)


def _index_for_ranges(name: str, *columns: str, of: str) -> Index:
    """Only for queries that bound `of`. It holds every row, since that column is never null.

    Until it has statistics on a tenant, PostgreSQL finds any index that starts with `tenant` as
    good as the primary key, and may then go through all of the tenant's rows to find one.
    """
    return Index(name, *columns, postgresql_where=column(of).is_not(None))


# One row per message. For one key and `ts`, the greatest (arrival, sequence) wins.
readings = Table(
    "readings",
    metadata,
    required("ts", BigInteger),
    required("arrival", BigInteger),
    required("sequence", BigInteger),
    required("tenant", Integer),
    required("entity", Name),
    required("body", Json),
    Index("readings_by_time", "tenant", "entity", "ts"),
)

# An entity's attributes, alarm verdicts and node state; model/slots.py names the slots.
state = Table(
    "state",
    metadata,
    tenant_key(),
    key("partition", Integer),
    key("entity", Name),
    key("slot", Name),
    required("value", Text),
)

# Newest-reading times change with nearly every message. A commit appends them here as one row,
# and they are folded into `state` now and then.
journal = Table(
    "journal",
    metadata,
    tenant_key(),
    key("partition", Integer),
    key("lane", Integer),
    key("version", BigInteger),
    required("marks", LargeBinary),
)

# LZ4 leaves 40% of a row, for less than writing the rest would cost. PostgreSQL's own method would
# cost more than all the commit.
_COMPRESS_JOURNAL = DDL(  # type: ignore[no-untyped-call]
    "DO $$ BEGIN ALTER TABLE journal ALTER marks SET COMPRESSION lz4; "
    "EXCEPTION WHEN feature_not_supported "
    "THEN ALTER TABLE journal ALTER marks SET STORAGE EXTERNAL; END $$"
)
event.listen(journal, "after_create", _COMPRESS_JOURNAL.execute_if(dialect="postgresql"))

alarms = Table(
    "alarm_records",
    metadata,
    tenant_key(),
    key("id", Name),
    required("entity", Name),
    required("type", Name),
    required("severity", Text),
    required("active", Boolean),
    required("late", Boolean),
    required("backfill", Boolean),
    required("start_ts", BigInteger),
    required("last_ts", BigInteger),
    Column("end_ts", BigInteger),
    Column("acknowledged_ts", BigInteger),
    required("details", Text),
    Index("alarms_by_time", "tenant", "start_ts", "id"),
    Index("alarms_by_entity", "tenant", "entity", "start_ts", "id"),
    Index("alarms_by_type", "tenant", "type", "start_ts", "id"),
    Index("alarms_by_severity", "tenant", "severity", "start_ts", "id"),
    _alarms_that_are("active"),
    _alarms_that_are("late"),
)

dead_letters = Table(
    "dead_letters",
    metadata,
    tenant_key(),
    key("id", Name),
    required("time", BigInteger),
    required("lane", Integer),
    required("entity", Name),
    required("reason", Text),  # failed, expired, undecodable, refused or rejected
    required("cause", Text),
    required("revision", Integer),
    Column("chain", Text),
    Column("node", Text),
    required("arrived", LargeBinary),  # the record's value, as it arrived
    Column("at_node", LargeBinary),  # an envelope of the message as it reached the node
    Index("dead_letters_by_time", "tenant", "time", "id"),
    Index("dead_letters_by_entity", "tenant", "entity", "time", "id"),
)

timers = Table(
    "timers",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("name", Name),
    required("partition", Integer),
    required("lane", Integer),
    required("due", BigInteger),
    required("sequence", BigInteger),
    required("envelope", LargeBinary),
    _index_for_ranges("timers_by_due", "tenant", "partition", "lane", "due", "sequence", of="due"),
)

message_ids = Table(
    "message_ids",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("id", Name),
    required("status", Text),
    required("lane", Integer),
    required("arrival", BigInteger),
    required("keep_from", BigInteger),  # the window for which the row is kept starts here
    _index_for_ranges("message_ids_by_age", "tenant", "keep_from", of="keep_from"),
)
