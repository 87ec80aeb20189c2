"""This release opens the data of the first one."""

import sqlite3
from contextlib import closing
from types import SimpleNamespace

import asyncpg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect

from headway.engine.delivery.vault import seal
from headway.model.envelope import Envelopes
from headway.model.message import Continuation, Extra, Message
from headway.server.backup import DATABASES
from headway.store.postgres import PostgresStore
from headway.store.secrets import put_secret
from headway.store.sqlite import SqliteStore
from headway.store.tables import metadata
from tests.data.fixture import MADE_MS, TOKEN, clock_from, folder_of, reading, settings_in
from tests.outbox.support import Webhook
from tests.support.harness import TenantClient, admin_of, running
from tests.support.waiting import eventually

FIRST = folder_of(1)
ENVELOPE = (
    "c3013aaf45a221497dc81274656c656d6574727902040e147b2274223a312e35307d02020469640206020802"
    "02026b027600020a74726163650280017b227265766973696f6e223a352c22636861696e223a226d61696e22"
    "2c226e6f6465223a2277616974222c2272656c6174696f6e223a2273756363657373227d024082c464ff0da1"
    "6ab8ddb1dfe4c9785d64cabd07b6c57a002fb19873e285a04b23"
)


@pytest.fixture(params=["sqlite", "postgres"])
async def store(request, tmp_path, monkeypatch):
    """The fixture's store. A server in `tmp_path` uses it, with the fixture's log."""
    for name in DATABASES:
        with closing(sqlite3.connect(tmp_path / name)) as file:
            file.executescript((FIRST / f"{name}.sql").read_text())
    if request.param == "postgres":
        url = request.getfixturevalue("database_url")
        database = await asyncpg.connect(url)
        await database.execute((FIRST / "store.postgres.sql").read_text())
        await database.close()
        monkeypatch.setattr(SqliteStore, "open", lambda _: PostgresStore.open(url, "node"))
    opened = await SqliteStore.open(tmp_path / "store.sqlite")
    yield opened
    await opened.close()


async def test_its_migrations_lead_to_todays_tables(store):
    def differences(connection):
        found, tables = inspect(connection), metadata.sorted_tables
        # Alembic compares neither primary keys nor the columns' order, on which COPY relies.
        return compare_metadata(MigrationContext.configure(connection), metadata) or [
            table.name
            for table in tables
            if [column["name"] for column in found.get_columns(table.name)] != table.c.keys()
            or found.get_pk_constraint(table.name)["constrained_columns"]
            != table.primary_key.columns.keys()
        ]

    assert await store.read(differences) == [], "a table has changed; see docs/upgrades.md"


async def test_it_is_whole_and_its_unfinished_work_goes_on(store, tmp_path):
    settings = settings_in(tmp_path)
    async with Webhook() as webhook:
        sealed = seal(settings, SimpleNamespace(name="acme"), "hook", webhook.url)
        await store.write(put_secret, 1, "hook", sealed, MADE_MS)
        an_hour_on = clock_from(MADE_MS + 3_600_000)
        async with running(settings, an_hour_on) as server, admin_of(server) as admin:
            tenant = TenantClient(admin, "acme", admin.token)
            await check_what_was_stored(tenant)
            await check_what_was_waiting(tenant)
    assert [request.headers["X-Key"] for request in webhook.received] == ["open sesame"]


async def check_what_was_stored(tenant):
    assert await tenant.series("boiler") == {"t": [(1000, "0123"), (2000, 2**53 + 1)]}
    assert await tenant.attributes("boiler") == {"model": "B7"}
    assert (await tenant.get("/devices/boiler"))["label"] == "Größe"
    assert [each["from"]["name"] for each in await tenant.items("/relations")] == ["hall"]
    assert [(alarm["type"], alarm["active"]) for alarm in await tenant.alarms()] == [
        ("Overheat", True)
    ]
    (letter,) = await tenant.dead_letters()
    assert (letter["node"], letter["message"]["body"]) == ("fail", {"t": 1})
    assert (await tenant.items("/audit"))[-1]["action"] == "tenant.create"
    assert {name: lane["depth"] for name, lane in (await tenant.lanes()).items()} == {
        "high": 1,
        "normal": 2,
    }


async def check_what_was_waiting(tenant):
    async def all_have_run():
        return await tenant.counters() == {"seen": 6, "waited": 1, "called": 1}

    for lane in ("high", "normal"):
        await tenant.resume(lane)
    assert (await tenant.using(None, f"/api/v1/{TOKEN}").get("/rpc"))["method"] == "vent"
    await tenant.send(reading(6000, 6))
    await eventually(all_have_run)
    assert (await tenant.series("boiler", start=3000))["t"] == [
        *((3000, 300), (4000, 400), (5000, 5), (6000, 6))
    ]
    assert (await tenant.drained())["normal"]["duplicate"] == 1
    assert await tenant.alarms(active=True) == []


def test_an_envelope_with_every_field_reads_as_it_was_written():
    extra = Extra("id", 3, 4, {"k": "v"}, "trace", Continuation(5, "main", "wait", "success"))
    message = Message("boiler", "telemetry", 1, 2, 7, '{"t":1.50}', {"t": 1.5}, extra)
    assert Envelopes(b"secret").decode(b"boiler", bytes.fromhex(ENVELOPE)) == message
