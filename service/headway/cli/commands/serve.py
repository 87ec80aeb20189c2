"""Run a node until it is told to stop."""

import asyncio
import logging
import signal
from typing import Any

import click
import uvloop
from yarl import URL

from headway.cli import logs
from headway.cli.settings import settings_from, settings_options
from headway.model.settings import Settings
from headway.server import Server, collect_cycles, tune_process

log = logging.getLogger("headway.serve")

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@click.command()
@settings_options
@click.option(
    "--log-format",
    type=click.Choice(list(logs.FORMATS)),
    default="text",
    show_default=True,
    envvar="HEADWAY_LOG_FORMAT",
    show_envvar=True,
    help="Text, or one JSON object a line.",
)
@click.option(
    "--log-level",
    type=click.Choice(logs.LEVELS, case_sensitive=False),
    default="info",
    show_default=True,
    envvar="HEADWAY_LOG_LEVEL",
    show_envvar=True,
    help="The least severe level to log.",
)
def command(log_format: str, log_level: str, **options: Any) -> None:
    """Run a node: on SQLite files by default, or on Kafka and PostgreSQL.

    SIGTERM or Ctrl-C finishes accepted requests, commits and leaves the cluster.
    """
    settings = settings_from(options)
    tune_process()
    logs.start_logging(log_format, log_level)
    uvloop.run(_serve(settings))


async def _serve(settings: Settings) -> None:
    loop = asyncio.get_running_loop()
    running = asyncio.create_task(_run(settings), name="serve")
    collecting = asyncio.create_task(collect_cycles(), name="collect cycles")

    def stop(number: signal.Signals) -> None:
        # A repeated signal must not cut the last commit short; the drain has its own timeout.
        if not running.cancelling():
            log.info("stopping on %s", number.name)
            running.cancel()

    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop, number)
    await asyncio.wait([running])
    collecting.cancel()
    if not running.cancelled():
        running.result()


async def _run(settings: Settings) -> None:
    server = await Server.start(settings)
    try:
        others = [
            URL.build(scheme=scheme, host=host, port=port)
            for scheme, (host, port) in server.addresses.items()
        ]
        click.echo(f"Headway is ready at {' and '.join(map(str, [server.url, *others]))}")
        await server.failed()
    finally:
        await server.stop()
