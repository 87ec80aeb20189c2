"""The fleet's latest values, the CSV export and the SQL views."""

import csv
import io
import json
import random
import time
from contextlib import asynccontextmanager
from decimal import Decimal

import asyncpg
import pytest

from headway.model.errors import Conflict, Unavailable
from headway.store import reporting, telemetry
from headway.store.postgres import PostgresStore
from tests.cli.conftest import Headway
from tests.support.harness import OVERHEAT_CHAIN, TenantClient
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

VIEWS = ("telemetry", "latest", "alarms", "devices")


async def send_a_muddle(tenant):
    """Both lanes, repeated times, sparse keys and clocks that run ahead."""
    rng, now = random.Random(3), time.time_ns() // 10**6
    times = [now + hours * 3_600_000 for hours in (-900, -30, -2, -1, 1, 5)]
    for _ in range(4):
        await tenant.send(
            *(
                {
                    "device": f"d{(n := rng.randrange(12)):02}",
                    "ts": rng.choice(times[: 4 if n % 2 else 6]),
                    "priority": rng.randrange(2),
                    "body": {key: rng.randrange(999) for key in rng.sample("abcd", 2)},
                }
                for _ in range(30)
            )
        )
    await tenant.drained()
    return [device["name"] for device in await tenant.items("/devices")]


async def test_the_fleets_latest_values_are_each_devices(tenant):
    await tenant.put("/devices/silent", {})
    devices = await send_a_muddle(tenant)
    for keys in (None, "a,c"):
        fleet = await tenant.items("/latest", limit=5, keys=keys)
        assert fleet == [
            {"device": d, "latest": await tenant.latest(d, keys=keys)} for d in devices
        ]


async def test_the_export_keeps_text_as_text(tenant):
    risky = [
        "=1+1",
        "+49",
        "-x",
        "@a",
        "\t=1",
        " =1",
        "0123",
        "1/2",
        "TRUE",
        "Mar 3",
        "'q",
        "\uff1d1",
    ]
    plain = ['say "a", b\nc', "Größe", ""]
    values = {f"k{n:02}": value for n, value in enumerate([*risky, *plain, -1.5, 2**53 + 1, True])}
    await tenant.send(
        {"device": "=d", "ts": 1000, "body": {"k00": "replaced", "=key": [1]}},
        {"device": "=d", "ts": 1000, "body": values},
        {"device": "=d", "ts": 2000, "body": {"late": 1}},
    )
    await tenant.drained()
    reply = await tenant.request("GET", "/telemetry.csv", end=2000)
    header, first, *rows = csv.reader(io.StringIO(reply.text.removeprefix("\ufeff")))
    assert header == ["kind", "device", "key", "ts", "time", "value"]
    assert first == ["device", "'=d", "'=key", "1000", "1970-01-01T00:00:01.000Z", "[1]"]
    numbers = ["-1.5", "9007199254740993", "true"]
    assert [row[-1] for row in rows] == [*(f"'{text}" for text in risky), *plain, *numbers]


async def test_embedded_has_no_sql_reader(embedded_tenant):
    assert "PostgreSQL" in await embedded_tenant.admin.refused(409, "POST", "/sql-reader")


@asynccontextmanager
async def reader_of(server, tenant):
    login = await tenant.admin.post("/sql-reader")
    connection = await asyncpg.connect(server.context.settings.database, **login)
    try:
        yield connection
    finally:
        await connection.close()
        await tenant.admin.delete("")


on_postgres = pytest.mark.parametrize("server", ["kafka"], indirect=True)


@on_postgres
async def test_the_views_agree_with_the_api(server, tenant):
    devices = await send_a_muddle(tenant)
    async with reader_of(server, tenant) as sql:
        for device in devices:
            series, wanted = {}, "SELECT key, ts, number FROM {} WHERE device = $1 ORDER BY ts"
            for key, ts, number in await sql.fetch(wanted.format("telemetry"), device):
                series.setdefault(key, []).append((ts, number))
            assert series == await tenant.series(device)
            latest = await sql.fetch(wanted.format("latest"), device)
            assert {k: {"ts": ts, "value": n} for k, ts, n in latest} == await tenant.latest(device)
        body = {"a": 2**53 + 1, "b": " 01.5", "c": True, "d": "1x", "e": {"f": 1}}
        await tenant.send({"kind": "asset", "device": "hall", "body": body, "ts": 1500})
        await tenant.put("/entities/customer/acme", {})
        await tenant.put("/entities/asset/hall", {"customer": "acme", "label": "\\u0000"})
        await tenant.drained()
        rows = await sql.fetch("SELECT * FROM telemetry WHERE kind = 'asset' ORDER BY key")
        assert [row["number"] for row in rows] == [2**53 + 1, Decimal("1.5"), None, None, None]
        assert [row["boolean"] for row in rows] == [None, None, True, None, None]
        assert {row["key"]: json.loads(row["value"]) for row in rows} == body
        assert (rows[1]["text"], rows[1]["time"].timestamp()) == (" 01.5", 1.5)
        hall = await sql.fetchrow("SELECT customer, label FROM devices WHERE device = 'hall'")
        assert tuple(hall) == ("acme", "\\u0000")


@on_postgres
async def test_a_reader_sees_one_tenant_and_writes_nothing(server, admin, tenant):
    other = await TenantClient.create(admin, partitions=1)
    for each, name in ((tenant, "1"), (other, "hidden")):
        await each.push(OVERHEAT_CHAIN)
        await each.send({"device": name, "body": {"temperature": 120, name: name}})
        await each.drained()
    async with reader_of(server, tenant) as sql:
        shown = []
        sql.add_log_listener(lambda _, notice: shown.append(notice.message))
        await sql.execute(
            "SET default_transaction_read_only = off; SET enable_nestloop = off;"
            "SET enable_indexscan = off"
        )
        await sql.execute(
            "CREATE FUNCTION pg_temp.show(seen text) RETURNS bool LANGUAGE plpgsql IMMUTABLE "
            "COST 0.0000001 AS $$ BEGIN RAISE NOTICE '%', seen; RETURN true; END $$"
        )
        for view in VIEWS:
            for condition in ("pg_temp.show(device)", "device::int = 1"):
                rows = await sql.fetch(f"SELECT tenant FROM {view} WHERE {condition}")
                assert {row["tenant"] for row in rows} == {tenant.name}
        await sql.fetch("SELECT FROM tenants WHERE pg_temp.show(name)")
        assert set(shown) == {"1", tenant.name}
        for refused in (
            "SELECT FROM public.readings",
            "SELECT FROM public.sql_readers",
            "SELECT FROM _entities",
            "DELETE FROM tenants",
            "CREATE TABLE reporting.mine ()",
        ):
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await sql.execute(refused)
        await sql.execute("DISCARD TEMP")
        user = await sql.fetchval("SELECT current_user")
        await tenant.admin.delete("/sql-reader")
        with pytest.raises(asyncpg.UndefinedObjectError):
            await sql.fetch("SELECT FROM telemetry")
    owner = await asyncpg.connect(server.context.settings.database)
    try:
        assert await owner.fetchval("SELECT to_regrole($1)", user) is None
        assert await owner.fetchval("SELECT 1 FROM reporting.latest WHERE device = 'hidden'")
    finally:
        await owner.close()


@pytest.mark.usefixtures("postgres")
async def test_a_plain_database_owner_makes_a_role_that_logs_in_by_password(tmp_path):
    with Postgres(tmp_path) as own:
        root = await asyncpg.connect(own.url)
        await root.execute("CREATE ROLE headway LOGIN")
        await root.execute("CREATE DATABASE headway OWNER headway")
        rules = ("postgres,headway 127.0.0.1/32 trust", "all 127.0.0.1/32 scram-sha-256")
        (own.data / "pg_hba.conf").write_text("".join(f"host all {rule}\n" for rule in rules))
        await root.execute("SELECT pg_reload_conf()")
        store = await PostgresStore.open(f"postgresql://headway@127.0.0.1:{own.port}/headway", "n")
        with pytest.raises(Conflict, match="CREATEROLE"):
            await store.write(reporting.replace_reader, 1)
        await root.execute("ALTER ROLE headway CREATEROLE")
        old, new = [await store.write(reporting.replace_reader, 1) for _ in range(2)]

        async def refused(database, user, password):
            try:
                sql = await asyncpg.connect(
                    own.url, database=database, user=user, password=password
                )
            except asyncpg.InvalidPasswordError:
                return True
            assert await sql.fetch("SELECT * FROM latest") == []
            return await sql.close()

        await eventually(lambda: refused(*old))
        assert not await refused(*new)
        assert await store.write(reporting.remove_reader, 1)
        assert await refused(*new)
        await store.close()
        await root.close()


async def test_an_export_that_breaks_off_leaves_no_file(embedded_tenant, monkeypatch, tmp_path):
    async def outage(*_):
        raise Unavailable("the database is unavailable")
        yield

    tenant = embedded_tenant
    await tenant.send({"device": "d", "body": {"t": 1}})
    await tenant.drained()
    monkeypatch.setattr(telemetry, "moments", outage)
    headway = Headway(url=tenant.url, token=tenant.token, tenant=tenant.name)
    assert "broke off" in headway.fails("export", tmp_path / "out.csv")
    assert not list(tmp_path.iterdir())
