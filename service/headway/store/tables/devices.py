"""What Headway knows of devices beyond their readings: commands, presence and alarm history."""

from sqlalchemy import BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

from headway.store.tables.base import Name, key, metadata, required, tenant_key

# What was asked, which is written once, and how far it has come, which the engine keeps in memory.
commands = Table(
    "commands",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("id", Name),
    required("method", Text),
    required("params", Text),
    required("follows", BigInteger),
    required("expiry", BigInteger),
    Index("commands_by_expiry", "expiry"),
)

command_states = Table(
    "command_states",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("id", Name),
    required("number", BigInteger),  # what the device sees as the id; 0 if withheld
    required("two_way", Boolean),
    required("expiry", BigInteger),
    required("state", Text),
    required("open", Boolean),  # the state may still change
    required("waiting", Boolean),  # a device that subscribes is sent it
    required("created", BigInteger),
    required("queued_ts", BigInteger),
    Column("sent_ts", BigInteger),
    Column("delivered_ts", BigInteger),
    Column("answered_ts", BigInteger),
    Column("response", Text),
    Column("reason", Text),
    Index("commands_by_time", "tenant", "entity", "created", "number", "id"),
    Index("commands_waiting", "tenant", "waiting", "entity"),
)

# The last change to each shared attribute, for a node that missed its notice.
shared_changes = Table(
    "shared_changes",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("key", Name),
    required("time", BigInteger),
    required("sequence", BigInteger),
    Column("value", Text),
    Index("shared_changes_by_time", "tenant", "time", "entity", "key"),
)

# The open connections. One that a newer one has replaced stays until its node has ended it.
connections = Table(
    "connections",
    metadata,
    tenant_key(),
    key("entity", Name),
    key("opened", BigInteger),
    key("node", Name),
    key("serial", BigInteger),
    required("replaced", Boolean),
    Index("connections_by_node", "node", "replaced"),
)

# Each `inactivityTimeout` attribute, where the nodes' directories can follow it.
own_timeouts = Table(
    "own_timeouts",
    metadata,
    tenant_key(),
    key("entity", Name),
    required("timeout_ms", BigInteger),  # 0 for the profile's
    required("version", BigInteger),  # the tenant's devices_version, or 0 until it is published
    Index("own_timeouts_by_version", "tenant", "version", "entity"),
)

# One row for all the devices that were heard in a moment. It goes once each has been heard again
# or judged, which spares a write per device.
sightings = Table(
    "sightings",
    metadata,
    tenant_key(),
    key("partition", Integer),
    key("number", BigInteger),
    required("via", Name),
    required("heard", LargeBinary),  # MessagePack: each device's time
)

verdicts = Table(
    "presence_verdicts",
    metadata,
    tenant_key(),
    key("partition", Integer),
    key("entity", Name),
    required("active", Boolean),
    required("heard", BigInteger),  # the sighting that the verdict rests on
    required("outside", BigInteger),  # when an outside producer was seen to feed it, or 0
)

# Within one lane of one partition, `sequence` rises in the order of commits.
alarm_events = Table(
    "alarm_events",
    metadata,
    tenant_key(),
    key("partition", Integer),
    key("lane", Integer),
    key("sequence", BigInteger),
    required("time", BigInteger),
    required("alarm", Name),
    required("change", Text),
    required("snapshot", Text),  # JSON: rules.alarms.Alarm after the change
    Index("alarm_events_by_alarm", "tenant", "alarm", "sequence"),
)

provisioning_keys = Table(
    "provisioning_keys",
    metadata,
    tenant_key(),
    key("name", Name),
    required("key_hash", LargeBinary, unique=True),
    required("secret_hash", LargeBinary),
    required("profile", Name),
    required("creates", Boolean),  # if not, it serves only devices that exist with no credentials
    required("gateways", Boolean),  # a device may ask to be one, and so speak for any other
    required("created", BigInteger),
)
