"""The envelope is put together in parts, and must be what fastavro makes of the whole."""

import random
from io import BytesIO

import fastavro
import msgspec

from headway.model.envelope import HEADER, SCHEMA, TIME_MAX_MS, Envelopes, peek_priority
from headway.model.message import NO_EXTRA, Extra, new_message


def random_message(rng):
    def text():  # 64 and 8,192 bytes are where a length takes another byte
        return "".join(rng.choices("a\x00\x02é😀", k=rng.choice([0, 1, 30, 64, 4000])))

    def time():
        return min(TIME_MAX_MS, (1 << rng.randrange(49)) - rng.randrange(2))

    fields = {"id": text(), "due": time(), "expiry": time(), "metadata": {text(): text()}}
    some = {name: fields[name] for name in rng.sample(list(fields), rng.choice([0, 1, 1, 2, 4]))}
    type, extra = rng.choice(["telemetry", "telemetry2", text()]), Extra(**some)
    message = new_message("d", type, {"v": text()}, time(), rng.randrange(10), extra)
    return msgspec.structs.replace(message, ts=time(), extra=extra if some else NO_EXTRA)


def as_fastavro_writes(message):
    record = {name: getattr(message, name) for name in ("type", "ts", "arrival", "priority")}
    extra = None if message.extra is NO_EXTRA else msgspec.structs.asdict(message.extra)
    buffer = BytesIO()
    fastavro.schemaless_writer(
        buffer, SCHEMA, record | {"body": message.text.encode(), "extra": extra}
    )
    return HEADER + buffer.getvalue()


def test_random_envelopes_are_plain_avro_and_read_back_in_any_company():
    rng, envelopes = random.Random(1), Envelopes(b"")
    for _ in range(100):
        messages = [random_message(rng) for _ in range(rng.randint(1, 4))]
        values = list(map(as_fastavro_writes, messages))
        assert list(map(envelopes.encode, messages)) == values
        assert envelopes.decode_all([b"d"] * len(values), values) == messages
        assert list(map(peek_priority, values)) == [message.priority for message in messages]
