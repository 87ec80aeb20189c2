"""Ids take a shorter way through the envelope and the store than other fields."""

from io import BytesIO

import fastavro
import pytest

from headway.model.envelope import HEADER, SCHEMA, Envelopes
from headway.model.message import Extra, new_message

IDS = ["1", "007", 'a"b\\c', "null", '["x"]', "é😀", "x" * 255]


@pytest.mark.parametrize("extra", [*map(Extra, IDS), Extra("1", due=0), Extra("1", metadata={})])
def test_an_envelope_with_an_id_is_plain_avro(extra):
    message, envelopes = new_message("d", "telemetry", {}, 5, extra=extra), Envelopes(b"")
    value, plain = envelopes.encode(message), BytesIO()
    record = fastavro.schemaless_reader(BytesIO(value[len(HEADER) :]), SCHEMA)
    fastavro.schemaless_writer(plain, SCHEMA, record)
    assert value == HEADER + plain.getvalue()
    assert (record["extra"]["id"], record["extra"]["due"]) == (extra.id, extra.due)
    assert envelopes.decode(b"d", value) == message


async def test_any_id_is_found_again_in_the_store(tenant, monkeypatch):
    monkeypatch.setattr("headway.engine.ids.REMEMBERED_MAX", 0)
    for devices in (["1", 'd"'], ["1", 'd"', "other"]):
        await tenant.send(
            *({"device": d, "id": id, "body": {"t": 1}} for d in devices for id in IDS)
        )
        await tenant.drained()
    lane = (await tenant.get("/lanes"))["normal"]
    assert (lane["done"], lane["duplicate"]) == (3 * len(IDS), 2 * len(IDS))
