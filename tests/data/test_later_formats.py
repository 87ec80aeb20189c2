"""What this release does with the data of a later one."""

import asyncio
import sqlite3
from contextlib import closing

import asyncpg
import pytest

from headway.model import envelope
from headway.model.errors import Conflict
from headway.model.lanes import Lane
from headway.server.backup import DATABASES, copy_data
from headway.store import ownership
from headway.store.postgres import PostgresStore
from headway.transport.interface import Stream, partition_of
from tests.support.harness import running, settings_for_tests
from tests.support.world import simulated

LATER = "UPDATE meta SET value = '3' WHERE name = 'format'"
TOO_NEW = """
UPDATE meta SET value = '2' WHERE name = 'readable_from';
UPDATE meta SET value = '7.0' WHERE name = 'oldest_release'
"""
REFUSAL = r"has format 3, and this release has format 1; run Headway 7\.0 or later"
LATER_HEADER = b"\xc3\x01" + bytes(range(8))


@pytest.mark.parametrize("name", DATABASES)
async def test_a_file_is_used_until_it_says_that_it_needs_a_later_release(tmp_path, name):
    data = tmp_path / "data"

    async def start():
        async with running(settings_for_tests(data_dir=str(data))):
            pass

    def execute(script):
        with closing(sqlite3.connect(data / name)) as file:
            file.executescript(script)
            return list(file.iterdump())

    await start()
    execute(LATER)
    await start()
    before = execute(TOO_NEW)
    with pytest.raises(Conflict, match=REFUSAL):
        await start()
    with pytest.raises(Conflict, match=f"{name} {REFUSAL}"):
        copy_data(data, tmp_path / "restored")
    assert execute("") == before and not (tmp_path / "restored").exists()


async def test_so_is_a_postgres_database(database_url):
    async def start():
        await (await PostgresStore.open(database_url, "node")).close()

    await start()
    database = await asyncpg.connect(database_url)
    await database.execute(LATER)
    await start()
    await database.execute(TOO_NEW)
    await database.close()
    with pytest.raises(Conflict, match=REFUSAL):
        await start()


async def append(tenant, device, body, priority=0, stamp=b"\x03HEADWAY\x02\x02"):
    """As a later format would write it, with a field added."""
    first = tenant.tenant.envelopes.encode(tenant.message(device, body, priority))
    value = LATER_HEADER + stamp + first.removeprefix(envelope.HEADER) + b"\x06new"
    place = (tenant.name, Lane.of(priority), tenant.tenant.settings.partitions)
    await tenant.world.transport.append(*place, [(device.encode(), value)])


async def numbers(tenant):
    return [body["n"] for body in await tenant.readings()]


async def troubles(tenant):
    return [row.trouble for row in await tenant.world.store.read(ownership.read_partitions)]


@pytest.mark.parametrize(("priority", "other"), [(0, 5), (5, 0)])
@simulated
async def test_a_record_that_is_too_new_holds_its_lane_until_an_upgrade(
    world, priority, other, monkeypatch, caplog
):
    tenant, lane = await world.tenant(partitions=2), Lane.of(priority)
    here, there = ({partition_of(n.encode(), 2): n for n in "abcdefgh"}[n] for n in range(2))
    await tenant.send(here, {"n": 1}, priority)
    await append(tenant, here, {"n": 4}, priority)
    await tenant.send(here, {"n": 5}, priority)
    for number, device, level in ((2, here, other), (3, there, priority)):
        await asyncio.sleep(10)
        await tenant.send(device, {"n": number}, level)
    await asyncio.sleep(10)
    await world.crash()
    await asyncio.sleep(30)

    status = (await tenant.lanes())[lane]
    assert sorted(await numbers(tenant)) == [1, 2, 3]
    assert (status.depth, status.dead) == (2, 0) and status.oldest_age_ms >= 60_000
    held, free = await troubles(tenant)
    assert f"the {lane.label} lane waits at offset 1 for a later release" in held and not free
    assert held in caplog.text

    monkeypatch.setattr(envelope, "FORMAT", 2)
    await world.crash()
    await tenant.drained()
    assert [n for n in await numbers(tenant) if n > 3] == [4, 5]
    assert await troubles(tenant) == [None, None] and not await tenant.dead_letters()


@simulated
async def test_higher_levels_that_pass_it_do_not_lose_it(world, monkeypatch):
    tenant = await world.tenant()
    await tenant.pause(Lane.HIGH)
    await append(tenant, "d", {"n": 1}, 5)
    for number, priority in ((2, 5), (3, 9), (4, 1)):
        await tenant.send("d", {"n": number}, priority)
    await asyncio.sleep(1)
    await tenant.resume(Lane.HIGH)
    await asyncio.sleep(10)
    assert await numbers(tenant) == [3]
    monkeypatch.setattr(envelope, "FORMAT", 2)
    await world.crash()
    await tenant.drained()
    assert await numbers(tenant) == [3, 1, 2, 4]


@simulated
async def test_an_operator_can_give_it_up(world):
    tenant = await world.tenant()
    await append(tenant, "d", {"n": 1})
    await tenant.send("d", {"n": 2})
    await asyncio.sleep(5)
    assert (await tenant.lanes())[Lane.NORMAL].oldest_age_ms >= 5000
    await world.transport.trim({Stream(tenant.name, Lane.NORMAL, 0): 1})
    await tenant.pause(Lane.NORMAL)
    await tenant.resume(Lane.NORMAL)
    assert (await tenant.drained())[Lane.NORMAL].lost == 1
    assert await numbers(tenant) == [2]


@pytest.mark.parametrize("priority", [0, 5])
@simulated
async def test_what_only_adds_fields_runs_and_garbage_does_not_wait(world, priority):
    tenant = await world.tenant()
    for stamp in (b"", b"\x03HEADWAY\x01\x02", b"\x03HEADWAY\x02\x02\x01", b"\x03headway\x02\x02"):
        await append(tenant, "d", {"n": 0}, priority, stamp)
    await append(tenant, "d", {"n": 1}, priority, b"\x03HEADWAY\x02\x01")
    await tenant.drained()
    assert await numbers(tenant) == [1]
    assert [letter.reason for letter in await tenant.dead_letters()] == ["undecodable"] * 4
