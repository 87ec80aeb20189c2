"""An HTTP port whose clients can hold only so many connections, and only for so long."""

import asyncio
import resource
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any, cast

from aiohttp import hdrs, web

from headway.api.problems import PROBLEM_JSON, problem_body, protocol_log
from headway.model.errors import Conflict
from headway.model.settings import Settings

CONNECTIONS_MAX = 50_000
# Left for the log and the store, however many clients connect.
RESERVED_FILES = 500
# Above the 60 to 90 seconds for which proxies keep a connection, so that they close it first.
IDLE_S = 120
HEADER_BYTES_MAX = 8190
HEADERS_MAX = 128
# Connections past the limit wait this long to say what they want, and only so many at a time.
SURPLUS_WAIT_S = 2
SURPLUS_MAX = 16


def _last_answer(status: str, headers: str, body: bytes) -> bytes:
    head = f"HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


_ALIVE = _last_answer("200 OK", "Content-Type: application/json", b'{"status":"ok"}')
_FULL = _last_answer(
    "503 Service Unavailable",
    f"Retry-After: 5\r\nContent-Type: {PROBLEM_JSON}",
    problem_body(503, "this node has as many connections as it can take"),
)


@asynccontextmanager
async def listening(
    settings: Settings, port: int, app: web.Application, reserve_share: float = 1
) -> AsyncIterator[str]:
    """Serve `app` and give its URL. Its clients leave this share of the reserved files alone."""
    runner = web.AppRunner(app, shutdown_timeout=settings.drain_timeout_s / 4)
    await runner.setup()
    server, peers = cast(web.Server, runner.server), _Peers(reserve_share)
    try:
        try:
            listener = await asyncio.get_running_loop().create_server(
                lambda: _Connection(server, peers), settings.host, port, backlog=1024
            )
        except OSError as error:
            raise Conflict(f"cannot listen on {settings.host}:{port}: {error.strerror}") from None
        with closing(listener):
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
            port = listener.sockets[0].getsockname()[1]
            yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        for surplus in list(peers.surplus):
            surplus.end(_FULL)
        await _let_bodies_arrive(peers.served, settings.drain_timeout_s / 8)
        await runner.cleanup()


async def _let_bodies_arrive(peers: set["_Connection"], patience_s: float) -> None:
    """Once aiohttp shuts down it reads no more, even of a request that it then waits for."""
    bodies = [peer._current_request.content for peer in peers if peer._current_request is not None]
    with suppress(TimeoutError):
        async with asyncio.timeout(patience_s):
            for body in bodies:
                while not (body.is_eof() or body.exception()):
                    await asyncio.sleep(0.01)


class _Peers:
    def __init__(self, reserve_share: float) -> None:
        self.served: set[_Connection] = set()
        self.surplus: list[_Surplus] = []
        self._reserve_share = reserve_share

    def have_room(self, transport: asyncio.Transport) -> bool:
        """A new socket gets the lowest free number, so at least that many files are open."""
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        number: int = transport.get_extra_info("socket").fileno()
        reserve = self._reserve_share * min(RESERVED_FILES, files // 4)
        has_files = files == resource.RLIM_INFINITY or number < files - reserve
        return has_files and len(self.served) < CONNECTIONS_MAX


class _Surplus(asyncio.Protocol):
    """Refuses all but a liveness probe, since a node that is only busy must not be restarted."""

    def __init__(self, transport: asyncio.Transport, waiting: list["_Surplus"]) -> None:
        self._transport, self._waiting = transport, waiting
        self._timer = asyncio.get_running_loop().call_later(SURPLUS_WAIT_S, self.end, _FULL)
        waiting.append(self)
        if len(waiting) > SURPLUS_MAX:
            waiting[0].end(_FULL)

    def data_received(self, data: bytes) -> None:
        self.end(_ALIVE if data.startswith(b"GET /healthz ") else _FULL)

    def end(self, answer: bytes) -> None:
        self._timer.cancel()
        self._waiting.remove(self)
        if not self._transport.is_closing():
            self._transport.write(answer)
            self._transport.close()


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server, peers: _Peers) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            # The paths of the device routes hold tokens.
            access_log=None,  # type: ignore[arg-type]
            logger=protocol_log,
            keepalive_timeout=IDLE_S,
            max_line_size=HEADER_BYTES_MAX,
            max_field_size=HEADER_BYTES_MAX,
            max_headers=HEADERS_MAX,
        )
        self._peers = peers
        self._reader_check: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport = cast(asyncio.Transport, transport)
        if self._peers.have_room(transport):
            super().connection_made(transport)
            self._peers.served.add(self)
        else:
            transport.set_protocol(_Surplus(transport, self._peers.surplus))

    def connection_lost(self, exc: BaseException | None) -> None:
        self._peers.served.discard(self)
        self._stop_checking()
        super().connection_lost(exc)

    def finish_response(
        self, request: web.BaseRequest, resp: web.StreamResponse, *rest: Any
    ) -> Any:
        # aiohttp reads on to the end of a refused body, and would inflate it without a pause.
        if not request.content.is_eof() and hdrs.CONTENT_ENCODING in request.headers:
            resp.force_close()
            self.close()
        return super().finish_response(request, resp, *rest)

    def pause_writing(self) -> None:
        super().pause_writing()
        if self.transport is not None:
            self._check_reader(self.transport, None)

    def resume_writing(self) -> None:
        self._stop_checking()
        super().resume_writing()

    def _check_reader(self, transport: asyncio.Transport, unsent_before: int | None) -> None:
        """An answer that its client has stopped reading would stay in memory."""
        if (unsent := transport.get_write_buffer_size()) == unsent_before:
            transport.abort()
        else:
            later = asyncio.get_running_loop().call_later
            self._reader_check = later(IDLE_S, self._check_reader, transport, unsent)

    def _stop_checking(self) -> None:
        if self._reader_check is not None:
            self._reader_check.cancel()
