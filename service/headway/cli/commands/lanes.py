"""Show, pause and resume the two lanes."""

import time
from contextlib import suppress

import click

from headway.cli.client import Client, pass_client
from headway.cli.lane_view import LANES, Trend, lane_column
from headway.cli.output import (
    cell,
    json_option,
    json_text,
    print_json,
    print_table,
    say,
    warn,
    warn_of_laggards,
)
from headway.cli.parameters import ListByDefault
from headway.model.errors import TryLater

_REFRESH_S = 1
_SENDERS = 5

lane_argument = click.argument("lane", type=click.Choice(LANES, case_sensitive=False))

command = ListByDefault(help=__doc__)


@command.command("list")
@click.option(
    "--watch", "-w", is_flag=True, help="Refresh each second, with rates and the top senders."
)
@json_option
@pass_client
def list_lanes(client: Client, watch: bool, as_json: bool) -> None:
    """Show each lane's depth, oldest age and outcomes (the default)."""
    lanes = client.call("GET", "lanes")
    if watch:
        with suppress(KeyboardInterrupt):
            _watch(client, as_json)
    elif as_json:
        print_json(lanes)
    else:
        rows = (
            [name, *(cell(name, lanes[lane][name]) for lane in LANES)] for name in lanes["high"]
        )
        print_table(("", *LANES), rows)


def _watch(client: Client, as_json: bool) -> None:
    trends = {lane: Trend() for lane in LANES}
    while True:
        try:
            lanes, now_s = client.call("GET", "lanes"), time.monotonic()
            senders = client.call("GET", "senders", limit=_SENDERS)
        except TryLater as error:
            warn(f"Not up to date: {error}")
        else:
            if as_json:
                say(json_text({lane: lanes[lane] | {"senders": senders[lane]} for lane in LANES}))
            else:
                columns = [
                    lane_column(lanes[lane], trends[lane].add(now_s, lanes[lane]), senders[lane])
                    for lane in LANES
                ]
                _draw(client.tenant, columns)
        time.sleep(_REFRESH_S)


def _draw(tenant: str, columns: list[dict[str, str]]) -> None:
    labels = max(columns, key=len)
    rows = ([label, *(column.get(label, "") for column in columns)] for label in labels)
    click.clear()
    print_table((tenant, *(lane.ljust(24) for lane in LANES)), rows)
    say("")


@command.command()
@lane_argument
@pass_client
def pause(client: Client, lane: str) -> None:
    """Stop processing a lane; ingest goes on."""
    warn_of_laggards(client.call("POST", "lanes", lane, "pause"))
    say(f"Paused the {lane} lane.")


@command.command()
@lane_argument
@pass_client
def resume(client: Client, lane: str) -> None:
    """Process a paused lane again."""
    warn_of_laggards(client.call("POST", "lanes", lane, "resume"))
    say(f"Resumed the {lane} lane.")
