"""The Kafka and PostgreSQL that every contender runs on, and the options of a run."""

import asyncio
import os
import platform
import re
import sys
import tempfile
import threading
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import asyncpg

from bench.report import note
from tests.support import kafka, postgres

ROOT = Path(__file__).parents[1]
CACHE = ROOT / ".cache"
WAL_SEGMENTS = 64  # Of 16 MB; a drain of 2,000,000 writes about 45.
WRITEBACK_EVERY_S = 0.2
POSTGRES_SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "track_commit_timestamp": "on",
    "shared_buffers": "1GB",
    "min_wal_size": "2GB",
    "max_wal_size": "8GB",
    "checkpoint_timeout": "30min",
}


@asynccontextmanager
async def connected(url):
    connection = await asyncpg.connect(url)
    try:
        yield connection
    finally:
        await connection.close()


@dataclass(frozen=True)
class Rig:
    kafka: str
    postgres: postgres.PostgresServer
    directory: Path
    quick: bool
    profile: str | None
    settings: dict[str, str]

    def size(self, full):
        """How many messages, samples or seconds this run uses in place of `full`."""
        return full // 10 if self.quick else full

    async def conditions(self):
        async with connected(self.postgres.url) as database:
            names = ("server_version", *POSTGRES_SETTINGS)
            actual = {name: await database.fetchval(f"SHOW {name}") for name in names}
        if actual["track_commit_timestamp"] != "on":
            sys.exit("PostgreSQL must run with track_commit_timestamp=on")
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        return {
            "machine": f"{len(os.sched_getaffinity(0))} cores, "
            f"{model[1] if model else platform.machine()}, Python {platform.python_version()}",
            "load at the start": f"{os.getloadavg()[0]:.1f}",
            "PostgreSQL": ", ".join(f"{name}={value}" for name, value in actual.items()),
            "server settings": self.settings or "the defaults",
            "sizes": "a tenth, so the figures mean little" if self.quick else "full",
        }


@contextmanager
def open_rig(quick, profile, settings):
    with ExitStack() as running:
        directory = Path(
            running.enter_context(tempfile.TemporaryDirectory(prefix="headway-bench-"))
        )
        if not (bootstrap := os.environ.get("HEADWAY_BENCH_KAFKA")):
            _announce("Kafka", kafka.missing())
            cluster = kafka.KafkaCluster(directory / "kafka", jvm_flags=kafka.PRODUCTION_JVM)
            bootstrap = running.enter_context(cluster).bootstrap
        if url := os.environ.get("HEADWAY_BENCH_DATABASE"):
            server = postgres.PostgresServer(url)
        else:
            _announce("PostgreSQL", postgres.missing())
            server = postgres.Postgres(directory / "postgres", POSTGRES_SETTINGS)
            running.enter_context(server)
            asyncio.run(_make_wal_segments(server.url, WAL_SEGMENTS // (10 if quick else 1)))
        running.enter_context(_steady_writeback())
        yield Rig(bootstrap, server, directory, quick, profile, settings)


@contextmanager
def _steady_writeback():
    """Do for every contender what a low `vm.dirty_background_bytes` does on a database's host.

    Otherwise the kernel saves up hundreds of megabytes, and the WAL's flush waits behind them.
    """
    ended = threading.Event()

    def write_back():
        while not ended.wait(WRITEBACK_EVERY_S):
            os.sync()

    threading.Thread(target=write_back, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _announce(service, advice):
    if advice:
        sys.exit(advice)
    note(f"starting {service}")


async def _make_wal_segments(url, count):
    """A long-running server recycles its WAL files; a new one stalls commits to create them."""
    async with connected(url) as database:
        for _ in range(count):
            await database.execute("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
        await database.execute("CHECKPOINT")
