"""What every node runs for the devices that are tied to it, whatever their protocol."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from aiohttp import web

from headway.ingress.admission import Admission
from headway.ingress.sweep import sweep

if TYPE_CHECKING:
    from headway.server.server import Server

LAST_EVENTS_S = 3


@asynccontextmanager
async def running(
    server: "Server", admission: Admission, app: web.Application
) -> AsyncIterator[None]:
    sessions = admission.sessions
    for work in (sessions.drop_revoked, sessions.downlink.read_behind, sessions.downlink.poll):
        server.keep_running(work())
    server.keep_running(sweep(server.context, sessions))
    await admission.arrivals.start()
    try:
        yield
    finally:
        await admission.arrivals.stop()
        await sessions.courier.close(LAST_EVENTS_S)
