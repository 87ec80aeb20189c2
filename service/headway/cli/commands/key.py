"""Create, rotate and revoke a tenant's API keys."""

import click

from headway.cli.client import Client, pass_client
from headway.cli.output import json_option, print_items, print_record, say
from headway.cli.parameters import ListByDefault

command = ListByDefault(help=__doc__)


@command.command()
@click.argument("name")
@click.option("--read-only", is_flag=True, help="The key can change nothing.")
@json_option
@pass_client
def create(client: Client, name: str, read_only: bool, as_json: bool) -> None:
    """Create a key and print it, this once."""
    print_record(client.call("POST", "keys", body={"name": name, "read_only": read_only}), as_json)


@command.command("list")
@json_option
@pass_client
def list_keys(client: Client, as_json: bool) -> None:
    """List the keys, without their secrets (the default)."""
    print_items(client.items("keys"), ("name", "read_only", "created"), as_json)


@command.command()
@click.argument("name")
@json_option
@pass_client
def rotate(client: Client, name: str, as_json: bool) -> None:
    """Give a key a new secret; the old one stops working."""
    print_record(client.call("POST", "keys", name, "rotate"), as_json)


@command.command()
@click.argument("name")
@pass_client
def revoke(client: Client, name: str) -> None:
    """Revoke a key."""
    client.call("DELETE", "keys", name)
    say(f"Revoked the key {name}.")
