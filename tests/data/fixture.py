"""A little of everything that is stored, as text, for later releases to open.

    python -m tests.data.fixture    # writes tests/data/format_N/ for this release's format

Once a format is released, its folder never changes.
"""

import asyncio
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import asyncpg
from sqlalchemy import select

from headway.model.clock import Clock
from headway.model.formats import FORMAT
from headway.server.backup import DATABASES
from headway.store.postgres import PostgresStore
from headway.store.sqlite import SqliteStore
from headway.store.tables import metadata
from tests.outbox.support import SECRETS_KEY, Webhook
from tests.support.harness import TenantClient, admin_of, running, settings_for_tests
from tests.support.postgres import Postgres, _binaries
from tests.support.waiting import eventually

MADE_MS = 1_800_000_000_000
TOKEN = "the-fixtures-device-token"
CHAIN = """\
name: main
start: route
nodes:
  route:
    type: type_switch
    next: {telemetry: save, attributes: keep, slow: wait, hook: call, odd: fail}
  keep: {type: save_attributes}
  save: {type: save_telemetry, next: [seen, hot]}
  seen: {type: counter}
  hot: {type: filter, script: return msg.t > 100, next: {true: raise, false: clear}}
  raise: {type: create_alarm, alarm: Overheat}
  clear: {type: clear_alarm, alarm: Overheat}
  wait: {type: delay, seconds: 600, next: waited}
  waited: {type: counter}
  call:
    type: call_http
    url: "${secret:hook}"
    headers: {X-Key: "${secret:key}"}
    next: called
  called: {type: counter}
  fail: {type: filter, script: return msg.no.such}
"""


def folder_of(format):
    return Path(__file__).with_name(f"format_{format}")


def clock_from(start_ms):
    ahead_ms = start_ms - time.time_ns() // 10**6
    return Clock(now_ms=lambda: time.time_ns() // 10**6 + ahead_ms)


def settings_in(data_dir):
    return settings_for_tests(
        data_dir=str(data_dir), secrets_key=SECRETS_KEY, allow_destination=("127.0.0.1",)
    )


def reading(ts, t, **more):
    return {"device": "boiler", "ts": ts, "body": {"t": t}} | more


async def _fill(tenant, webhook):
    await tenant.push(CHAIN)
    await tenant.device("boiler", token=TOKEN, label="Größe")
    await tenant.put("/entities/asset/hall", {})
    hall = {"kind": "asset", "name": "hall"}
    await tenant.put("/relations", {"from": hall, "type": "Contains", "to": {"name": "boiler"}})
    for name, value in (("hook", webhook.url), ("key", "open sesame")):
        await tenant.put(f"/secrets/{name}", {"value": value})
    await tenant.post("/devices/boiler/commands", {"method": "vent", "ttl_s": 86_400})
    await tenant.send(
        reading(1000, "0123", id="first"),
        reading(2000, 2**53 + 1),
        {"device": "boiler", "type": "attributes", "body": {"model": "B7"}},
        *(reading(1, 1, type=type) for type in ("slow", "hook", "odd")),
        reading(5000, 5, delay_s=600),
    )
    await eventually(lambda: webhook.received)
    await tenant.drained()
    for lane in ("high", "normal"):
        await tenant.pause(lane)
    await tenant.send(
        reading(1000, "a repeat", id="first"),
        reading(3000, 300, metadata={"site": "north"}, ttl_s=86_400),
        reading(4000, 400, priority=7),
    )


async def _copy_to_postgres(path, url):
    await (await PostgresStore.open(url, "fixture")).close()
    store, database = await SqliteStore.open(path), await asyncpg.connect(url)
    for table in metadata.sorted_tables:
        rows = await store.read(lambda c, table=table: c.execute(select(table)).all())
        await database.execute(f"TRUNCATE {table.name}")
        await database.copy_records_to_table(table.name, records=rows)
        if (serial := table.autoincrement_column) is not None:
            sequence = f"pg_get_serial_sequence('{table.name}', '{serial.name}')"
            await database.execute(f"SELECT setval({sequence}, {len(rows)})")
    await asyncio.gather(store.close(), database.close())


async def _make(work, folder):
    async with (
        Webhook() as webhook,
        running(settings_in(work), clock_from(MADE_MS)) as server,
        admin_of(server) as admin,
    ):
        webhook.answer = webhook.hang
        await _fill(await TenantClient.create(admin, "acme", partitions=2), webhook)
    folder.mkdir(exist_ok=True)
    for name in DATABASES:
        with closing(sqlite3.connect(work / name)) as file:
            (folder / f"{name}.sql").write_text("\n".join(file.iterdump()) + "\n")
    with Postgres(work / "postgres") as postgres:
        await _copy_to_postgres(work / "store.sqlite", postgres.url)
        command = [_binaries() / "pg_dump", "--inserts", "--no-owner", postgres.url]
        lines = subprocess.check_output(command, text=True).split("\n")
    # What is left out depends on PostgreSQL's version, or is for psql alone.
    kept = (line for line in lines if line and not line.startswith(("--", "SET ", "\\")))
    (folder / "store.postgres.sql").write_text("\n".join(kept) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, patch("socket.gethostname", lambda: "node"):
        asyncio.run(_make(Path(directory), folder_of(FORMAT)))
