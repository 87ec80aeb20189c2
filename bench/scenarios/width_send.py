"""`headway send --wait` with 100,000 and a million rows of CSV, and the CLI's start-up."""

import asyncio
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench import workload
from bench.deployment import deploy
from bench.growth import HARDLY, Cost, at_two_sizes
from bench.report import Figure, require
from tests.support.process import clean_environment

ROWS = 1_000_000
FIRST_S = 1_700_000_000
STARTS = 7
POLL_S = 0.005
STORED = """
    SELECT count(*), count(DISTINCT ts), min(ts), max(ts), sum((body -> 'battery')::int)
    FROM readings WHERE tenant = $1
"""


class Usage(NamedTuple):
    seconds: float
    cpu_s: float
    peak_memory_mb: float


async def run(rig):
    figures = await at_two_sizes(rig, ROWS, "rows", measure)
    async with deploy(rig) as deployment:
        tenant = await deployment.add_tenant("fleet")
        for arguments in (["--help"], ["lanes"], ["alarms"], ["send", "--help"]):
            runs = [await asyncio.to_thread(headway, tenant, *arguments) for _ in range(STARTS)]
            took_ms = median(usage.seconds for usage in runs) * 1000
            figures.append(Figure(f"headway {' '.join(arguments)}", took_ms, "ms"))
    return figures


async def measure(rig, size):
    path = rig.directory / "readings.csv"
    with path.open("w") as file:
        file.write("time,temperature,humidity,battery\n")
        for n in range(size):
            moment = datetime.fromtimestamp(FIRST_S + n, UTC).isoformat(" ")[:19]
            file.write(f"{moment},{15 + n % 300 / 10:.1f},{n % 89},{n % 100}\n")
    async with deploy(rig) as deployment:
        tenant = await deployment.add_tenant("fleet")
        await deployment.settle()
        cpu_before_s = deployment.cpu_s()
        with deployment.profiled(f"send-{size}"):
            command = ("send", path, "--device", workload.DEVICES[0], "--wait")
            usage = await asyncio.to_thread(headway, tenant, *command)
        cpu_s = deployment.cpu_s() - cpu_before_s
        found = tuple(await deployment.database.fetchrow(STORED, tenant.id))
        times = (FIRST_S * 1000, (FIRST_S + size - 1) * 1000)
        require(found == (size, size, *times, size * 99 // 2), f"what is stored is {found}")
        return {
            "Until processed": Cost(usage.seconds, "s"),
            "The command's CPU": Cost(usage.cpu_s, "s"),
            "The server's CPU": Cost(cpu_s, "s"),
            "The command's peak memory": Cost(usage.peak_memory_mb, "MB", HARDLY),
            "The server's peak memory": Cost(deployment.peak_memory_mb(), "MB", HARDLY),
        }


def headway(tenant, *arguments):
    """Run a command to its end. The kernel's own figure for its memory would include ours."""
    environment = clean_environment(
        HEADWAY_URL=tenant.deployment.server.url,
        HEADWAY_TOKEN=tenant.key,
        HEADWAY_TENANT=tenant.name,
    )
    command, peak_kb = [sys.executable, "-m", "headway", *arguments], 0
    started, before = time.perf_counter(), os.times()
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            if peak := re.search(
                r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()
            ):
                peak_kb = int(peak[1])
            time.sleep(POLL_S)
    seconds, after = time.perf_counter() - started, os.times()
    require(process.returncode == 0, f"headway {arguments[0]} exited with {process.returncode}")
    cpu_s = after.children_user + after.children_system
    cpu_s -= before.children_user + before.children_system
    return Usage(seconds, cpu_s, peak_kb * 1024 / 1e6)
