"""Mixed traffic, pushes and faults for a long time: memory, the log's disk, and the counts.

    python -m tests.cluster.soak --minutes 30

Everything runs on loopback, in processes that it starts and ends itself.
"""

import asyncio
import itertools
import re
import resource
import secrets
import shutil
import signal
import statistics
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from headway.model.lanes import Lane
from tests.cluster import mixture
from tests.cluster.chaos import PARTITIONS, PATIENCE_S, Chaos
from tests.cluster.ledger import Discrepancy
from tests.support.kafka import KafkaCluster, admin_client
from tests.support.postgres import Postgres
from tests.support.waiting import eventually

SAMPLE_S = 2
PUSH_S = 10
FAULT_GAP_S = (8, 60)
GROWTH_MAX = 0.10
TRIM_GRACE_S = 5
# The grace, a segment's life, Kafka's checks and the longest outage, with room to spare.
KEPT_S_MAX = 120
# Trimming frees whole segments. At this rate, one of the usual 64 MiB would take hours to fill.
BROKER = {
    "log.roll.ms": 10_000,
    "log.retention.check.interval.ms": 2000,
    "log.initial.task.delay.ms": 1000,
}
OUTCOMES = ("done", "dead", "expired", "cancelled", "duplicate", "dropped")


class Sample(NamedTuple):
    time: float
    memory: dict[str, float]
    on_disk: int
    written: int


def resident_mb(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1000


class Soak(Chaos):
    """The ingress node and the first engine are never restarted."""

    settings = (("trim_grace_s", TRIM_GRACE_S), ("allow_destination", "127.0.0.1"))

    def __init__(self, *arguments):
        super().__init__(*arguments, environment={})
        self.sink, self.samples, self.events = mixture.Sink(), [], Counter()
        self._segments = {}

    async def run(self, seconds, say):
        """Returns each check's figures, and whether it holds."""
        async with AsyncExitStack() as stack:
            url = await stack.enter_async_context(self.sink.listening())
            self.chain = partial(mixture.chain, url)
            await stack.enter_async_context(self._cluster(engines=2))
            devices = [stack.enter_context(closing(each)) async for each in self._mqtt_devices()]
            self.traffic = mixture.Mixture(self.ledger, self.tenant, self.kafka.bootstrap, devices)
            async with self.traffic.flowing(), asyncio.TaskGroup() as group:
                await self._serving()
                chores = [
                    group.create_task(each) for each in (self._sample(), self._keep_pushing())
                ]
                await self._suffer_for(seconds, say)
                for chore in chores:
                    chore.cancel()
            return [*self._check_memory(), *await self._check_counts(), *await self._check_log()]

    async def _mqtt_devices(self):
        for name in (f"mqtt-{number}" for number in range(mixture.MQTT_DEVICES)):
            token = (await self.tenant.put(f"/devices/{name}", {}))["token"]
            yield mixture.Device(name, token, self.ingress.settings["mqtt_port"])

    async def _suffer_for(self, seconds, say):
        started, (shortest, longest) = time.monotonic(), FAULT_GAP_S
        gap_s = min(max(seconds / 30, shortest), longest)
        rounds = (self.rng.sample(FAULTS, len(FAULTS)) for _ in itertools.count())
        for fault in itertools.chain.from_iterable(rounds):
            left_s = started + seconds - time.monotonic()
            await asyncio.sleep(min(gap_s, left_s))
            if left_s < 2 * gap_s:
                await asyncio.sleep(left_s - gap_s)
                return
            suffered, last = await self._suffer(fault), self.samples[-1]
            self.events["faults"] += 1
            memory = ", ".join(f"{name} {mb:.0f} MB" for name, mb in last.memory.items())
            at = time.monotonic() - started
            say(f"{at:5.0f} s: {suffered}; {memory}, log {last.on_disk / 1e6:.1f} MB")

    def _take_engine(self):
        return self.engines.pop()

    async def replace_engine(self):
        engine = self._take_engine()
        assert await asyncio.to_thread(engine.terminate, PATIENCE_S) == 0, engine.log[-3000:]
        self.engines.append(self._start_node("engine"))

    async def _keep_pushing(self):
        while True:
            await asyncio.sleep(PUSH_S)
            await self._push()
            self.events["pushes"] += 1

    async def _sample(self):
        while True:
            memory = {"ingress": resident_mb(self.ingress), "engine": resident_mb(self.engines[0])}
            sizes = {}
            for segment in self.kafka.directory.glob("*/data/headway.acme.*/*.log"):
                with suppress(FileNotFoundError):
                    sizes[segment] = segment.stat().st_size
            self._segments |= sizes
            disk = (sum(sizes.values()), sum(self._segments.values()))
            self.samples.append(Sample(time.monotonic(), memory, *disk))
            await asyncio.sleep(SAMPLE_S)

    def _check_memory(self):
        """The first quarter is for warming up."""
        size = len(self.samples) // 4
        for node in self.samples[0].memory:
            series = [sample.memory[node] for sample in self.samples]
            quarters = [statistics.median(series[n * size : (n + 1) * size]) for n in range(4)]
            growth, shown = quarters[3] / quarters[1] - 1, ", ".join(f"{q:.1f}" for q in quarters)
            figures = f"{shown} MB by quarter; {growth:+.1%} from the second to the last"
            yield f"memory of the lasting {node}: {figures}", growth <= GROWTH_MAX

    async def _check_counts(self):
        sent, readings = self.traffic.sent, self.ledger.sent.total()
        wanted = dict(sent) | {"answers": sent["commands"], "delayed": 0}

        async def found():
            totals = await self._totals()
            counters = await self.tenant.counters()
            (stored,) = await self._fetch(STORED)
            counted = {type: counters.get(type) for type in mixture.TYPES}
            return counted | dict(stored) | {"delayed": totals["delayed"]}

        async def settled():
            return await found() == wanted

        with suppress(AssertionError):
            await eventually(settled, PATIENCE_S, 0.5)
        verdict, whole = "each once and in order", True
        try:
            await self._audit_ledger()
        except Discrepancy as error:
            verdict, whole = error, False
        actual, keys = await found(), self.sink.keys
        totals, (_, written) = await self._totals(), await self._log_bounds()
        outcomes = {name: totals[name] for name in OUTCOMES}
        return [
            (f"{self.events['faults']} faults, {self.events['pushes']} pushes", bool(self.events)),
            (f"{readings:,} readings by HTTP, MQTT and Kafka: {verdict}", whole),
            *(
                (f"{name}: {actual[name]} of {wanted[name]}", actual[name] == wanted[name])
                for name in sorted(wanted)
            ),
            (
                f"webhook: {len(keys)} of {sent['hooked']} messages, each under one key",
                len(keys) == sent["hooked"] == len(set().union(*keys.values())),
            ),
            (
                f"{written:,} records in the log, with the outcomes {outcomes}",
                written == sum(outcomes.values())
                and (totals["dead"], totals["lost"]) == (sent["broken"], 0),
            ),
        ]

    async def _totals(self):
        totals = Counter()
        for lane in await self._drained():
            totals.update(lane)
        return totals

    async def _log_bounds(self):
        """The sums of the partitions' first and next offsets."""
        admin = admin_client(self.kafka.bootstrap)
        topics = [f"headway.acme.{lane.label}" for lane in Lane]
        places = [TopicPartition(topic, n) for topic in topics for n in range(PARTITIONS)]

        def total(spec):
            found = admin.list_offsets(dict.fromkeys(places, spec))
            return sum(each.result().offset for each in found.values())

        specs = (OffsetSpec.earliest(), OffsetSpec.latest())
        return [await asyncio.to_thread(total, spec) for spec in specs]

    async def _check_log(self):
        async def trimmed():
            start, end = await self._log_bounds()
            return start == end

        with suppress(AssertionError):
            await eventually(trimmed, KEPT_S_MAX, 1)
        samples, last = self.samples, self.samples[-1]
        # The log holds about as much as was written since this sample.
        kept_s = max(
            now.time - next(s.time for s in samples if s.written >= now.written - now.on_disk)
            for now in samples
        )
        peak = max(sample.on_disk for sample in samples)
        figures = f"{last.written / 1e6:.1f} MB written, {peak / 1e6:.1f} MB at most on disk"
        return [
            (
                f"log: {figures}, which is {kept_s:.0f} s of traffic",
                kept_s <= KEPT_S_MAX and last.on_disk < last.written,
            ),
            ("log: trimmed to its end once the traffic had stopped", await trimmed()),
        ]


FAULTS = (
    *(Soak.kill_engine, Soak.replace_engine, Soak.freeze),
    *(Soak.restart_kafka, Soak.restart_postgres),
)
STORED = """SELECT
    (SELECT count(*) FROM dead_letters) AS broken,
    (SELECT count(*) FROM commands) AS commands,
    (SELECT count(*) FROM command_states WHERE state = 'answered' AND response = id) AS answers
"""


def _cpu_s():
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(each.ru_utime + each.ru_stime for each in used)


@click.command()
@click.option("--minutes", default=30.0, type=click.FloatRange(1), help="Of traffic.")
@click.option("--seed", default=lambda: secrets.randbelow(10**6), type=int)
def main(minutes, seed):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    directory, started = Path(tempfile.mkdtemp(prefix="headway-soak-")), time.monotonic()
    click.echo(f"seed {seed}; the logs are in {directory}, which stays if the run fails")
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(Postgres(directory / "postgres"))
        kafka = cleanup.enter_context(KafkaCluster(directory / "kafka", overrides=BROKER))
        soak = Soak(directory, seed, kafka, postgres, cleanup)
        checks = asyncio.run(soak.run(minutes * 60, click.echo))
    for figures, holds in checks:
        click.echo(f"{'ok    ' if holds else 'FAILED'} {figures}")
    click.echo(f"All processes took {_cpu_s() / (time.monotonic() - started):.2f} cores.")
    if not all(holds for _, holds in checks):
        raise SystemExit(1)
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
