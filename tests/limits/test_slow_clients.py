"""HTTP clients that hold a connection and make no progress, with the limits' times shortened."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest
from aiohttp import web
from yarl import URL

from headway.api.problems import answer_problems
from headway.api.routes import alarms
from headway.ingress import bodies
from headway.server import listener
from tests.support.harness import settings_for_tests
from tests.support.waiting import eventually

POST = b"POST /in HTTP/1.1\r\nHost: h\r\nContent-Length: 1000000\r\n\r\n"
GET = b"GET /%b HTTP/1.1\r\nHost: h\r\n\r\n"


class Port:
    def __init__(self, opened):
        self.opened, self.cut_off, self.release = opened, False, asyncio.Event()

    async def start(self):
        app = web.Application(middlewares=[answer_problems])
        app.add_routes([web.post("/in", self.read), web.get("/out", self.write)])
        app.add_routes([web.get("/poll", self.wait)])
        url = await self.opened.enter_async_context(
            listener.listening(settings_for_tests(drain_timeout_s=0.1), 0, app)
        )
        self.url = URL(url)

    async def read(self, request):
        return web.Response(body=await bodies.read_body(request, 1_000_000))

    async def write(self, request):
        await (response := web.StreamResponse()).prepare(request)
        with suppress(ConnectionError):
            while True:
                await response.write(bytes(100_000))
        self.cut_off = True
        return response

    async def wait(self, request):
        await self.release.wait()
        return web.Response()

    async def dial(self, data=b""):
        reader, writer = await asyncio.open_connection(self.url.host, self.url.port)
        self.opened.callback(writer.close)
        writer.write(data)
        return reader, writer


@pytest.fixture
async def port():
    async with AsyncExitStack() as opened:
        await (port := Port(opened)).start()
        yield port


async def test_a_connection_with_no_whole_request_is_closed_but_a_poll_is_not(port, monkeypatch):
    monkeypatch.setattr(listener, "IDLE_S", 1)
    polling, _ = await port.dial(GET % b"poll")
    for reader, _ in [await port.dial(), await port.dial(POST[:30])]:
        assert await reader.read() == b""
    port.release.set()
    assert b"200 OK" in await polling.readline()


@pytest.mark.parametrize(
    ("first", "drip"), [(b"x" * 900_000, b""), (b"", b"x")], ids=["stop", "drip"]
)
async def test_a_body_that_stops_or_drips_is_refused(port, monkeypatch, first, drip):
    monkeypatch.setattr(bodies, "REQUEST_SILENCE_S", 0.3)
    reader, writer = await port.dial(POST + first)
    answer = asyncio.create_task(reader.readuntil(b"}"))
    await eventually(lambda: writer.write(drip) or answer.done(), interval_s=0.05)
    assert b"400 Bad Request" in answer.result() and b"stopped arriving" in answer.result()


async def test_a_client_that_stops_reading_is_cut_off(port, monkeypatch):
    monkeypatch.setattr(listener, "IDLE_S", 0.3)
    await port.dial(GET % b"out")
    await eventually(lambda: port.cut_off)


async def test_a_connection_past_the_limit_is_told_so_until_one_ends(port, monkeypatch):
    monkeypatch.setattr(listener, "CONNECTIONS_MAX", 1)
    port.release.set()
    first, writer = await port.dial(GET % b"poll")
    assert b"200 OK" in await first.readline()
    second, _ = await port.dial(GET % b"poll")
    assert b"503 Service Unavailable" in (refusal := await second.read())
    assert b"Retry-After" in refusal
    writer.close()

    async def is_served():
        with suppress(ConnectionError):
            return b"200 OK" in await (await port.dial(GET % b"poll"))[0].readline()

    await eventually(is_served)


async def test_a_full_node_is_alive_however_many_silent_clients_wait(port, monkeypatch):
    monkeypatch.setattr(listener, "CONNECTIONS_MAX", 0)
    monkeypatch.setattr(listener, "SURPLUS_WAIT_S", 1000)
    oldest, *_ = [await port.dial() for _ in range(listener.SURPLUS_MAX)]
    for path, status in ((b"healthz", b"200"), (b"readyz", b"503")):
        probe, _ = await port.dial(GET % path)
        assert (await probe.read()).startswith(b"HTTP/1.1 " + status)
    assert (await oldest[0].read()).startswith(b"HTTP/1.1 503")


async def test_a_tenants_event_streams_are_counted_until_they_end(embedded_tenant, monkeypatch):
    monkeypatch.setattr(alarms, "STREAMS_MAX", 1)
    tenant = embedded_tenant
    url, key = (
        f"{tenant.url}{tenant.base}/alarm-events",
        {"Authorization": f"Bearer {tenant.token}"},
    )
    async with tenant.session.get(url, headers=key):
        assert "event streams open" in await tenant.refused(429, "GET", "/alarm-events")

    async def is_served():
        async with tenant.session.get(url, headers=key) as stream:
            return stream.status == 200

    await eventually(is_served)
