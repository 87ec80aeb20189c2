"""The sizes that ingress accepts. docs/limits.md states them."""

# One pass over a body cannot be split, and at this size takes a few milliseconds.
REQUEST_BYTES_MAX = 4 << 20
REQUEST_MESSAGES_MAX = 50_000
REQUEST_SILENCE_S = 30
# Far below NB-IoT's 2,000, and enough that a byte now and then holds no connection.
REQUEST_BYTES_PER_S_MIN = 100
RELAXED_JSON_BYTES_MAX = 16 << 10

# With metadata, three names of up to 1,020 bytes and the envelope: under Kafka's 1,000,000.
BODY_BYTES_MAX = 960 << 10
METADATA_BYTES_MAX = 8 << 10
KEYS_MAX = 1000
NESTING_MAX = 32
# PostgreSQL's jsonb holds 16,383 decimal places, and Python reads integers of 4,300 digits.
NUMBER_LENGTH_MAX = 1000
EXPONENT_DIGITS_MAX = 3

# Leaves room in an id for the index of an array's item.
IDEMPOTENCY_KEY_LENGTH_MAX = 200
TS_AHEAD_DAYS_MAX = 366
REFUSED_PAYLOAD_BYTES_MAX = 64 << 10

RPC_BYTES_MAX = 64 << 10
OPEN_COMMANDS_MAX = 1000
COMMAND_TTL_S = 60
