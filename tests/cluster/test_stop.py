"""A node's stop."""

import asyncio
import json
import os
import signal

import aiohttp

from tests.support.harness import Client, TenantClient
from tests.support.process import ServerProcess
from tests.support.waiting import eventually


async def test_on_sigterm_a_node_is_unready_while_it_still_serves_what_has_begun(tmp_path):
    body = json.dumps([{"device": "d", "ts": 1, "body": {"t": 1}}])
    with ServerProcess(tmp_path, drain_timeout_s=600) as server:
        async with aiohttp.ClientSession() as session:
            tenant = await TenantClient.create(Client(session, server.url, server.admin_token))
            reader, writer = await asyncio.open_connection("127.0.0.1", server.settings["port"])
            writer.write(
                f"POST {tenant.base}/messages HTTP/1.1\r\nHost: test\r\nExpect: 100-continue\r\n"
                f"Authorization: Bearer {tenant.token}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n".encode()
            )
            assert b" 100 " in await reader.readuntil(b"\r\n\r\n")

            await tenant.using(None, "").get("/readyz")  # Its connection stays open.
            os.kill(server.pid, signal.SIGTERM)
            await eventually(lambda: not server.is_ready())
            assert "stopping" in await tenant.using(None, "").refused(503, "GET", "/readyz")
            writer.write(body.encode())
            assert b" 200 " in await asyncio.wait_for(reader.readline(), 20)
            writer.close()
            await eventually(lambda: not server.running)
            assert server.terminate() == 0
