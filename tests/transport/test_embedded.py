"""What is particular to the embedded log: its files, and running without them."""

import asyncio
import resource
import threading
from contextlib import suppress

import pytest

from headway.model.clock import Clock
from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.transport.embedded import EmbeddedTransport
from headway.transport.interface import Stream
from tests.support.waiting import eventually
from tests.transport.sinks import HIGH, NORMAL, append, follow, records


@pytest.fixture
def reopen(tmp_path, started):
    return lambda: started(EmbeddedTransport(tmp_path, Clock()))


async def test_records_bounds_and_ids_survive_a_restart(reopen):
    log = await reopen()
    topics = await log.create_topics("acme", 1)
    await append(log, NORMAL, 0, 1200)
    await append(log, HIGH, 0, 7)
    await log.trim({NORMAL: 700, HIGH: 7})
    await log.close()
    with pytest.raises(Unavailable, match="closed"):
        await append(log, HIGH, 7, 8)

    log = await reopen()
    assert await log.create_topics("acme", 1) == topics
    assert await log.bounds([NORMAL, HIGH]) == {NORMAL: (700, 1200), HIGH: (7, 7)}
    await append(log, NORMAL, 1200, 1210)
    assert await follow(log, NORMAL, 700).reaches(1210) == records(700, 1210)


async def test_one_commit_may_span_many_partitions(reopen):
    log = await reopen()
    await log.create_topics("acme", 400)
    await log.append("acme", Lane.HIGH, 400, [(b"%d" % n, b"") for n in range(3000)])
    bounds = await log.bounds([Stream("acme", Lane.HIGH, n) for n in range(400)])
    assert sum(end for _, end in bounds.values()) == 3000


async def test_trimming_gives_the_disk_back(reopen, tmp_path):
    log = await reopen()
    await log.create_topics("acme", 1)
    await append(log, NORMAL, 0, 3000, padding=10_000)
    file = tmp_path / "log-normal.sqlite"
    assert file.stat().st_size > 25e6
    await log.trim({NORMAL: 2990})
    assert file.stat().st_size < 1e6
    assert await log.read(NORMAL, 0, 100) == records(2990, 3000, padding=10_000)


async def test_a_read_of_large_records_stops_early(reopen):
    log = await reopen()
    await log.create_topics("acme", 1)
    await append(log, NORMAL, 0, 10, padding=1 << 20)
    assert [record[0] for record in await log.read(NORMAL, 0, 10)] == [0, 1, 2, 3]
    assert len(await follow(log, NORMAL).reaches(10)) == 10


async def test_a_full_disk_refuses_a_write_and_loses_nothing(reopen):
    log = await reopen()
    await log.create_topics("acme", 1)
    await append(log, NORMAL, 0, 5)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20 << 20, limits[1]))
    try:
        large = asyncio.ensure_future(append(log, NORMAL, 5, 35, padding=1 << 20))
        for _ in range(3):  # Its commit has begun, so the next is not in the same one.
            await asyncio.sleep(0)
        for overlapping in (append(log, NORMAL, 35, 36), large):
            with pytest.raises(Unavailable, match=r"log-normal\.sqlite"):
                await overlapping
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    async def is_taken():
        with suppress(Unavailable):
            await append(log, NORMAL, 5, 9)
            return True

    await eventually(is_taken)
    await log.close()
    assert await (await reopen()).read(NORMAL, 0, 100) == records(0, 9)


async def test_a_missing_topic_fails_only_its_own_append(reopen):
    log = await reopen()
    await log.create_topics("acme", 1)
    stranger = append(log, HIGH._replace(tenant="nobody"), 0, 1)
    refused, written = await asyncio.gather(
        stranger, append(log, HIGH, 0, 1), return_exceptions=True
    )
    assert isinstance(refused, Unavailable)
    assert (written, await log.read(HIGH, 0, 5)) == (None, records(0, 1))


async def test_in_memory_it_needs_no_thread_and_outlives_its_nodes(started):
    threads = set(threading.enumerate())
    log = EmbeddedTransport(None, Clock(now_ms=lambda: 1000))
    first = await started(log.for_node())
    await first.create_topics("acme", 1)
    await append(first, NORMAL, 0, 2000)
    await first.close()
    second = await started(log.for_node())
    assert await follow(second, NORMAL).reaches(2000) == records(0, 2000)
    assert [await second.offset_at(NORMAL, time_ms) for time_ms in (1000, 1001)] == [0, 2000]
    assert set(threading.enumerate()) <= threads
