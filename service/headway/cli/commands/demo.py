"""Watch an urgent alarm and a chain update overtake a backlog."""

import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from os import environ

import click
from rich.console import Console
from rich.table import Table

from headway.cli import fleet
from headway.cli.client import Client, connect
from headway.cli.upload import wait_until_processed
from headway.model.errors import HeadwayError
from headway.model.settings import Settings

_TENANT = "demo"
# The fleet's hour of history, so that no routine reading is newer than a hot one.
_ROUNDS_MAX = 3000
_URGENT_READINGS = 5
_PATIENCE_S = 600

console = Console(markup=False, highlight=False)


@dataclass
class _Waits:
    urgent_s: list[float]
    push_s: float
    normal_s: float


@click.command()
@click.option("--keep", is_flag=True, help="Leave the server and its console up until Ctrl-C.")
@click.option(
    "--backlog",
    type=click.IntRange(fleet.BOILERS, _ROUNDS_MAX * fleet.BOILERS),
    metavar="READINGS",
    default=100_000,
    show_default=True,
    help="The backlog's length.",
)
def command(keep: bool, backlog: int) -> None:
    """Run a server and a simulated fleet in a temporary folder, and time each lane."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="headway-demo-") as folder, _server(folder) as server:
        client = connect(None, None, folder, _TENANT)
        key = client.call("PUT", body={})["api_key"]
        client.call("PUT", "chains", "main", body=fleet.CHAIN.encode())
        _step(1, f"Headway is running at {client.url}, on SQLite files.")
        _note("Its chain stores each reading and raises Overheat above 100 degrees.")
        sent = _build_backlog(client, backlog)
        _step(2, f"{fleet.BOILERS:,} boilers sent {sent:,} routine readings to a paused lane.")
        _note("That normal lane now resumes, and drains at full speed.")
        _summarise(_overtake(client))
        if keep:
            with suppress(KeyboardInterrupt):
                _invite(f"{client.url}/#key={key}", folder)
                for _ in sys.stdin:
                    _note(f"{_build_backlog(client, backlog):,} more readings are draining.")
                server.wait()
        else:
            console.print("\nTo see this in the web console, run: headway demo --keep")


def _invite(link: str, folder: str) -> None:
    console.print("\nThe server is still running. Open its console:\n")
    console.print(f"  {link}", style="bold", soft_wrap=True)
    console.print("\nOr, in another terminal:\n")
    for line in (f"export HEADWAY_DATA_DIR={shlex.quote(folder)}", "headway lanes --watch"):
        console.print(f"  {line}", soft_wrap=True)
    console.print("\nEnter sends another backlog to watch; Ctrl-C stops the server.")


@contextmanager
def _server(folder: str) -> Iterator[subprocess.Popen[bytes]]:
    # The user's own settings could point it at a real cluster.
    variables = {name: value for name, value in environ.items() if not name.startswith("HEADWAY_")}
    ports = [name for name in Settings.__struct_fields__ if name.split("_")[-1] == "port"]
    variables |= {f"HEADWAY_{name.upper()}": "0" for name in ports}
    arguments = [sys.executable, "-m", "headway", "serve", "--data-dir", folder]
    with subprocess.Popen(
        [*arguments, "--log-level", "warning"], env=variables, stdout=subprocess.PIPE
    ) as server:
        try:
            assert server.stdout is not None
            with console.status("Starting a server"):
                if not server.stdout.readline():
                    raise HeadwayError("the demo's server did not start")
            yield server
        finally:
            server.terminate()


def _build_backlog(client: Client, backlog: int) -> int:
    client.call("POST", "lanes", "normal", "pause")
    sent = 0
    with console.status("") as status:
        for readings in islice(fleet.routine_rounds(), backlog // fleet.BOILERS):
            sent += client.call("POST", "messages", body=readings)["accepted"]
            status.update(f"The fleet has sent {sent:,} readings")
    client.call("POST", "lanes", "normal", "resume")
    return sent


def _overtake(client: Client) -> _Waits:
    slow = fleet.boiler(0)
    slow_sent = time.monotonic()
    client.call("POST", "messages", body=fleet.hot_reading(slow, priority=0))
    _step(3, f"{slow} overheats, and says so at the back of the normal lane.")

    _step(4, f"{_URGENT_READINGS} more overheat, and say so in the high lane.")
    urgent_s = []
    for device in map(fleet.boiler, range(1, _URGENT_READINGS + 1)):
        sent = time.monotonic()
        client.call("POST", "messages", body=fleet.hot_reading(device, priority=9))
        urgent_s.append(_await_alarm(client, device, poll_s=0.002) - sent)
        _note(f"{device}: alarm after {_span(urgent_s[-1])}, {_waiting(client)}.")

    sent = time.monotonic()
    pushed = client.call("PUT", "chains", "main", body=fleet.COUNTING_CHAIN.encode())
    push_s = time.monotonic() - sent
    if pushed["laggards"]:
        raise HeadwayError(f"the chain update was not live after {_span(push_s)}")
    _step(5, "A chain update adds a counter.")
    _note(f"Revision {pushed['revision']} is live after {_span(push_s)}, {_waiting(client)}.")

    with console.status(f"Waiting for the alarm of {slow}"):
        normal_s = _await_alarm(client, slow, poll_s=0.05) - slow_sent
        wait_until_processed(client, _PATIENCE_S, lambda _: None)
    counted = client.call("GET", "counters").get(fleet.COUNTER, 0)
    active = len(client.call("GET", "alarms", active=True)["items"])
    _step(6, f"The backlog is done, and {slow} got its alarm after {_span(normal_s)}.")
    _note(f"{counted:,} readings sent before the update ran through its new counter.")
    _note(f"{active} alarms are active: older, cool readings do not clear a newer alarm.")
    return _Waits(urgent_s, push_s, normal_s)


def _await_alarm(client: Client, device: str, poll_s: float) -> float:
    deadline = time.monotonic() + _PATIENCE_S
    while not client.call("GET", "alarms", device=device, active=True)["items"]:
        if time.monotonic() > deadline:
            raise HeadwayError(f"{device} had no alarm after {_PATIENCE_S} s")
        time.sleep(poll_s)
    return time.monotonic()


def _summarise(waits: _Waits) -> None:
    table = Table("", "Lane", box=None, padding=(0, 2))
    table.add_column("Waited", justify="right")
    urgent = f"Urgent alarm (median of {len(waits.urgent_s)})"
    table.add_row(urgent, "high", _span(statistics.median(waits.urgent_s)), style="green")
    table.add_row("Chain update", "high", _span(waits.push_s), style="green")
    table.add_row("The same alarm, not urgent", "normal", _span(waits.normal_s), style="yellow")
    console.print("", table, "", sep="\n")
    console.print(
        "  Each time runs from sending to reading the result back, over HTTP.", style="dim"
    )


def _waiting(client: Client) -> str:
    return f"with {client.call('GET', 'lanes')['normal']['depth']:,} readings still waiting"


def _span(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def _step(number: int, text: str) -> None:
    console.print(f"\n{number}. {text}", style="bold")


def _note(text: str) -> None:
    console.print(f"   {text}")
