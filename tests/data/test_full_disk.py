"""The embedded set-up when its files cannot grow."""

import resource
from itertools import count

import aiohttp

from tests.data.test_backup import COUNTING
from tests.support.harness import Client, TenantClient
from tests.support.process import ServerProcess
from tests.support.waiting import eventually

ROOM_BYTES = 2 << 20
PADDING = "x" * 100_000


async def test_a_full_disk_refuses_messages_loses_none_and_is_outlasted(tmp_path):
    times, accepted = count(1), []

    async def post(priority=0):
        message = {"device": "d", "ts": next(times), "priority": priority}
        message["body"] = {"t": 1, "padding": PADDING}
        reply = await tenant.request("POST", "/messages", [message])
        if reply.status == 200:
            accepted.append(message["ts"])
        else:
            assert (reply.status, reply.headers["Retry-After"]) == (503, "1"), reply.text
        return reply.status == 200

    async def holds_what_it_accepted():
        await tenant.drained()
        assert [ts for ts, _ in (await tenant.series("d", keys="t"))["t"]] == accepted
        assert await tenant.counters() == {"seen": len(accepted)}
        assert await tenant.dead_letters() == []

    with ServerProcess(tmp_path) as server:
        async with aiohttp.ClientSession() as session:
            admin = Client(session, server.url, server.admin_token)
            tenant = await TenantClient.create(admin, partitions=1)
            await tenant.push(COUNTING)
            assert await post()
            usual = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (ROOM_BYTES, usual[1]))
            for priority in (0, 1):
                assert not all([await post(priority) for _ in range(30)])
            await eventually(lambda: "the database is unavailable" in server.log)
            assert sum(lane["depth"] for lane in (await tenant.lanes()).values()) > 0
            await admin.get("/healthz")

            resource.prlimit(server.pid, resource.RLIMIT_FSIZE, usual)
            await eventually(post)
            await eventually(lambda: post(1))
            await holds_what_it_accepted()
            server.restart()
            await holds_what_it_accepted()
