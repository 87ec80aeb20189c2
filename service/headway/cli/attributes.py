"""The commands on attributes, which `headway device` and `headway entity` both have."""

from collections.abc import Callable
from typing import Any

import click

from headway.cli.client import Client, pass_client
from headway.cli.data_options import path_of
from headway.cli.output import (
    counted,
    json_option,
    json_text,
    print_json,
    print_table,
    say,
    time_text,
)
from headway.cli.parameters import assignment, typed_values
from headway.model.entities import Entity
from headway.model.slots import SCOPES


def add_attribute_commands(
    group: click.Group, who_argument: Callable[[Any], Any], **scope_settings: Any
) -> None:
    scope_option = click.option(
        "--scope",
        type=click.Choice(SCOPES),
        help="A device is told of shared attributes, and never sees server ones.",
        **scope_settings,
    )

    @group.command()
    @who_argument
    @json_option
    @pass_client
    def attributes(client: Client, who: Entity, as_json: bool) -> None:
        """Show the attributes, by scope."""
        scopes = client.call("GET", *path_of(who), "attributes")
        if as_json:
            print_json(scopes)
            return
        points = ((scope, *each) for scope in scopes for each in sorted(scopes[scope].items()))
        rows = ((scope, key, json_text(p["value"]), time_text(p["ts"])) for scope, key, p in points)
        print_table(("scope", "key", "value", "time"), rows)

    @group.command("set")
    @who_argument
    @click.argument("values", nargs=-1, required=True, type=assignment, metavar="KEY=VALUE...")
    @scope_option
    @pass_client
    def set_values(client: Client, who: Entity, values: list[tuple[str, str]], scope: str) -> None:
        """Set attributes. A value that is not JSON is a string."""
        done = client.call("PATCH", *path_of(who), "attributes", scope, body=typed_values(values))
        say(f"Set {counted(len(done['keys']), f'{scope} attribute')} of {who.name}.")

    @group.command()
    @who_argument
    @click.argument("keys", nargs=-1, required=True)
    @scope_option
    @pass_client
    def unset(client: Client, who: Entity, keys: list[str], scope: str) -> None:
        """Delete attributes."""
        done = client.call("DELETE", *path_of(who), "attributes", scope, key=list(keys))
        say(f"Deleted {counted(len(done['keys']), f'{scope} attribute')} of {who.name}.")
