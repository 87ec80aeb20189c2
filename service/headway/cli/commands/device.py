"""Register devices and read what is known of them."""

from pathlib import Path
from typing import Any

import click

from headway.cli.attributes import add_attribute_commands
from headway.cli.client import Client, given, pass_client
from headway.cli.device_file import read_devices
from headway.cli.output import (
    counted,
    json_option,
    limit_option,
    print_items,
    print_json,
    print_record,
    print_table,
    say,
)
from headway.cli.parameters import ListByDefault
from headway.model.entities import Entity

_DEVICES_PER_REQUEST = 500

command = ListByDefault(help=__doc__)
_device = click.argument("who", type=lambda name: Entity(name=name), metavar="NAME")
add_attribute_commands(command, _device, required=True)


@command.command()
@click.argument("name")
@click.option("--profile", help="The kind of device, for rules to match.")
@click.option("--label", help="A name for people.")
@click.option("--gateway/--no-gateway", default=None, help="Whether it speaks for other devices.")
@click.option("--device-token", help="The token that it already has; by default a new one.")
@click.option("--client-id", help="With or in place of a user name: MQTT basic credentials.")
@click.option("--user-name", help="MQTT basic credentials, in place of a token.")
@click.option(
    "--password", envvar="HEADWAY_DEVICE_PASSWORD", show_envvar=True, help="Its password."
)
@json_option
@pass_client
def create(
    client: Client, name: str, device_token: str | None, as_json: bool, **fields: Any
) -> None:
    """Create or change a device. A new token is printed this once."""
    basic = given(**{part: fields.pop(part) for part in ("client_id", "user_name", "password")})
    body = given(**fields, token=device_token, basic=basic or None)
    print_record(client.call("PUT", "devices", name, body=body), as_json)


@command.command("list")
@click.option("--prefix", help="How the name starts.")
@click.option("--profile", help="Only devices with this profile.")
@limit_option
@json_option
@pass_client
def list_devices(client: Client, limit: int, as_json: bool, **filters: Any) -> None:
    """List the devices by name (the default)."""
    fields = ("name", "profile", "label", "has_token", "created")
    print_items(client.items("devices", **filters), fields, as_json, limit)


@command.command()
@click.argument("name")
@json_option
@pass_client
def show(client: Client, name: str, as_json: bool) -> None:
    """Show a device."""
    print_record(client.call("GET", "devices", name), as_json)


@command.command()
@click.argument("name")
@json_option
@pass_client
def rotate(client: Client, name: str, as_json: bool) -> None:
    """Give a device a new token; the old one stops working."""
    print_record(client.call("POST", "devices", name, "token", "rotate"), as_json)


@command.command()
@click.argument("name")
@pass_client
def delete(client: Client, name: str) -> None:
    """Remove a device and revoke its token. Its data stays."""
    client.call("DELETE", "devices", name)
    say(f"Deleted the device {name}.")


@command.command()
@click.argument("name", required=False)
@json_option
@pass_client
def counters(client: Client, name: str | None, as_json: bool) -> None:
    """Show a device's counters, or with no name their sums over all devices."""
    counts = client.call("GET", *(() if name is None else ("devices", name)), "counters")
    if as_json:
        print_json(counts)
    else:
        print_table(("counter", "count"), ((key, str(n)) for key, n in sorted(counts.items())))


@command.command("import")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--encoding", help="The file's, if it is not Unicode; such as cp1252.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to leave out.")
@pass_client
def import_devices(client: Client, file: Path, encoding: str | None, ignore: list[str]) -> None:
    """Create or change devices from a CSV file, with the tokens that they already have.

    The columns are name, and any of token, profile, label, gateway, client_id, user_name and
    password. Importing a file again is safe.
    """
    devices, created = read_devices(file, encoding, ignore), 0
    for start in range(0, len(devices), _DEVICES_PER_REQUEST):
        part = devices[start : start + _DEVICES_PER_REQUEST]
        created += client.call("POST", "devices", body=part)["created"]
    say(f"Imported {counted(len(devices), 'device')}, {created:,} of them new.")


@command.command()
@click.argument("name")
@json_option
@pass_client
def presence(client: Client, name: str, as_json: bool) -> None:
    """Show whether a device is connected and active."""
    print_record(client.call("GET", "devices", name, "presence"), as_json)
