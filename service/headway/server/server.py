"""A node's start and stop, in order."""

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import Any

from headway.api.app import create_app
from headway.engine.context import Context
from headway.engine.directory import Directory
from headway.engine.heartbeat import Heartbeat
from headway.engine.node import NodeActor
from headway.engine.topics import inspect_topics, watch_topics
from headway.ingress.admission import Admission
from headway.model.clock import Clock
from headway.model.errors import Unavailable
from headway.model.settings import Settings
from headway.monitoring.metrics import Metrics
from headway.server import setup
from headway.server.doctor import examine
from headway.server.listener import listening
from headway.server.parts import PARTS
from headway.server.waiting import wait_for

log = logging.getLogger(__name__)


class Server:
    context: Context
    url: str
    metrics: Metrics
    metrics_url: str
    admin_token: str

    def __init__(self) -> None:
        self.engine: NodeActor | None = None
        self.addresses: dict[str, tuple[str, int]] = {}
        """The host and port of each listener that a part has opened, by protocol."""
        self._ready = False
        self._cleanup = AsyncExitStack()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @classmethod
    async def start(cls, settings: Settings, clock: Clock = Clock()) -> "Server":  # noqa: B008
        server = cls()
        try:
            await server._start(settings, clock)
        except BaseException:
            await server.stop()
            raise
        return server

    async def stop(self) -> None:
        """Go unready, finish accepted requests, commit, and leave the group."""
        self._ready = False
        await self._cleanup.aclose()

    async def failed(self) -> None:
        """Raises what ended a task that the node cannot do without."""
        await asyncio.shield(self._failure)

    async def _start(self, settings: Settings, clock: Clock) -> None:
        setup.check_settings(settings)
        cleanup, probes = self._cleanup, partial(listening, settings, settings.port)
        context = self.context = await wait_for(partial(self._connect, settings, clock), probes)
        self.admin_token = settings.admin_token or setup.embedded_admin_token(settings)
        heartbeat, admission = Heartbeat(context), Admission(context)
        metrics = self.metrics = Metrics(context, admission)
        cleanup.push_async_callback(metrics.close)
        if settings.has_role("engine"):
            # Before the first beat, after which the leader hands this node partitions.
            membership = await wait_for(partial(context.transport.join, context.node), probes)
        await heartbeat.beat()
        cleanup.push_async_callback(heartbeat.sign_off)
        for work in (
            context.directory.watch(),
            heartbeat.run(),
            admission.watch(),
            watch_topics(context),
        ):
            self.keep_running(work)
        if settings.has_role("engine"):
            self.engine = NodeActor(context, membership).launch()
            cleanup.push_async_callback(self._stop_engine, self.engine, heartbeat)
            self.keep_running(metrics.watch(self.engine).keep_publishing())
        # A node that is full must still be able to report it.
        scrapes = listening(settings, settings.metrics_port, metrics.app(), reserve_share=0.5)
        self.metrics_url = await cleanup.enter_async_context(scrapes) + "/metrics"
        app = create_app(context, admission, self.admin_token, lambda: self._ready)
        for part in PARTS:
            await cleanup.enter_async_context(part.running(self, admission, app))
        self.url = await cleanup.enter_async_context(listening(settings, settings.port, app))
        if setup.is_embedded(settings):
            setup.advertise(settings, self.url, self.admin_token, cleanup)
        self._ready = True

    async def _connect(self, settings: Settings, clock: Clock) -> Context:
        node = setup.new_node_id()
        async with AsyncExitStack() as opened:
            store, transport = await setup.open_services(settings, node, clock, opened)
            context = Context(node, settings, clock, store, transport, Directory(store, transport))
            for finding in await examine(store, transport, context.directory):
                if finding.level != "ok":
                    level = getattr(logging, finding.level.upper())
                    log.log(level, "%s: %s", finding.check, finding.detail)
            await inspect_topics(context)
            self._cleanup.push_async_exit(opened.pop_all())
        log.info("this is node %s, with the roles %s", node, settings.roles)
        return context

    async def _stop_engine(self, engine: NodeActor, heartbeat: Heartbeat) -> None:
        try:
            with suppress(TimeoutError, Unavailable):
                async with asyncio.timeout(self.context.settings.drain_timeout_s / 2):
                    heartbeat.leaving = True
                    await heartbeat.beat()
                    await engine.leave()
        finally:
            engine.stop()

    def keep_running(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        task.add_done_callback(self._task_ended)
        self._cleanup.push_async_callback(asyncio.wait, [task])
        self._cleanup.callback(task.cancel)

    def _task_ended(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            log.critical("%s has ended", task.get_coro(), exc_info=error)
            self._failure.set_exception(error)
