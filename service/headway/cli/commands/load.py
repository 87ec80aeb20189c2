"""Load entities, relations, attributes and past telemetry, with no chain run."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from headway.cli import upload
from headway.cli.client import Client, Refused, pass_client
from headway.cli.output import counted, say
from headway.cli.readings.json_rows import fields_of
from headway.cli.readings.options import BadLine
from headway.cli.readings.source import Source
from headway.model.errors import HeadwayError, Invalid

PATIENCE_S = 120


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--no-wait", is_flag=True, help="Return once the values are durable, not yet shown.")
@pass_client
def command(client: Client, file: Path, no_wait: bool) -> None:
    """Load a JSON Lines FILE of any size. Loading it again is safe.

    \b
    {"kind": "asset", "name": "Hall", "customer": "Acme", "server": {"limit": 30}}
    {"relation": {"from": {"kind": "asset", "name": "Hall"}, "type": "Contains",
                  "to": {"name": "boiler"}}}
    {"name": "boiler", "ts": 1700000000000, "telemetry": {"temperature": 21.5}}
    """
    if not file.is_file():
        raise Invalid(f"{file} is a pipe or a device; load a file")
    loaded = 0
    try:
        for batch in _batches(file, upload.batch_items_max(client.call("GET")["settings"])):
            _send(client, batch)
            loaded += len(batch)
    except HeadwayError as error:
        if not loaded:
            raise
        done = f"{counted(loaded, 'earlier line')} went in; loading the file again is safe"
        raise HeadwayError(f"{error}\n{done}") from error
    if not loaded:
        raise Invalid("the file is empty")
    if not no_wait:
        upload.wait_until_processed(client, PATIENCE_S, lambda _: None)
    say(f"Loaded {counted(loaded, 'line')}.")


def _batches(file: Path, items_max: int) -> Iterator[dict[int, bytes]]:
    """Items by their lines' numbers."""
    batch: dict[int, bytes] = {}
    size = 0
    for number, line in enumerate(Source(file, None), 1):
        if not (item := line.strip().encode()):
            continue
        fields_of(number, line.strip())
        if batch and (len(batch) == items_max or size + len(item) > upload.BATCH_BYTES):
            yield batch
            batch, size = {}, 0
        batch[number] = item
        size += len(item)
    if batch:
        yield batch


def _send(client: Client, batch: dict[int, bytes]) -> None:
    body = b"[" + b",".join(batch.values()) + b"]"
    try:
        upload.persist(partial(client.call, "POST", "load", body=body), PATIENCE_S, lambda _: None)
    except Refused as error:
        if fault := re.fullmatch(r"item (\d+): (.*)", str(error), re.DOTALL):
            raise BadLine(list(batch)[int(fault[1])], fault[2]) from None
        raise
