"""A node's metrics and traces. The hot path counts in plain numbers, which are read on demand."""

import asyncio
import resource
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sized
from contextlib import suppress
from typing import TYPE_CHECKING, Protocol

from aiohttp import web

from headway.engine.context import Context
from headway.engine.node import NodeActor
from headway.engine.spans import Tracer
from headway.model.errors import Unavailable
from headway.model.lanes import Lane
from headway.monitoring import catalog, environment, exposition
from headway.monitoring.catalog import Snapshot
from headway.monitoring.cluster import ClusterSurvey
from headway.monitoring.engine import EngineMetrics, Reading

if TYPE_CHECKING:
    from headway.monitoring.otlp import Otlp

LAST_PUBLISH_S = 1
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Ingress(Protocol):
    tracer: Tracer | None

    def accepted(self) -> Mapping[tuple[str, Lane], int]: ...

    def refused(self) -> Mapping[tuple[str, Lane | None, str], int]: ...


class Metrics:
    def __init__(self, context: Context, ingress: Ingress) -> None:
        self.mqtt_connections: Sized | None = None
        self._ingress = ingress
        self._cluster = ClusterSurvey(context)
        self._engine: EngineMetrics | None = None
        self._otlp: Otlp | None = None
        metrics, traces = environment.exports("METRICS"), environment.exports("TRACES")
        if metrics or traces:
            from headway.monitoring import otlp

            self._otlp = otlp.Otlp(context)
            if traces:
                ingress.tracer = self._otlp.export_traces(environment.sampling())
            if metrics:
                self._otlp.export_metrics(self.collect)

    def watch(self, engine: NodeActor) -> EngineMetrics:
        """Call it before the engine has claimed a partition."""
        meters = engine.plant.meters
        meters.sampling = not environment.is_disabled()
        meters.tracer = engine.plant.hub.tracer = self._ingress.tracer
        self._engine = EngineMetrics(engine)
        return self._engine

    def app(self) -> web.Application:
        app = web.Application()
        app.router.add_get("/metrics", self._scrape)
        return app

    async def close(self) -> None:
        if self._engine is not None:
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(LAST_PUBLISH_S):
                    await self._engine.publish()
        if self._otlp is not None:
            await self._otlp.close()
        self._cluster.close()

    async def collect(self) -> Snapshot:
        snapshot: Snapshot = defaultdict(list, await self._cluster.snapshot())
        for part in (self._own(), *(self._engine.parts() if self._engine else ())):
            for metric, point in part:
                snapshot[metric].append(point)
            await asyncio.sleep(0)
        return snapshot

    async def _scrape(self, request: web.Request) -> web.Response:
        page = bytearray()
        for text in exposition.slices(await self.collect()):
            page += text.encode()
            await asyncio.sleep(0)
        return web.Response(body=page, headers={"Content-Type": exposition.CONTENT_TYPE})

    def _own(self) -> Iterator[Reading]:
        for (tenant, lane), count in self._ingress.accepted().items():
            yield catalog.ACCEPTED, ((tenant, lane.label), count)
        for (tenant, where, reason), count in self._ingress.refused().items():
            yield catalog.REFUSED, ((tenant, "" if where is None else where.label, reason), count)
        if self.mqtt_connections is not None:
            yield catalog.MQTT_CONNECTIONS, ((), len(self.mqtt_connections))
        yield catalog.CPU, ((), time.process_time())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        yield catalog.MEMORY, ((), peak * _MAXRSS_BYTES)
