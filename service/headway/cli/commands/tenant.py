"""Create, change and delete tenants."""

from typing import Any

import click

from headway.cli.client import Client, Refused, pass_client
from headway.cli.output import json_option, limit_option, print_items, print_record, say, warn
from headway.cli.parameters import ListByDefault, assignment, confirm, typed_values, yes_option
from headway.model.errors import Conflict

command = ListByDefault(help=__doc__)

Assignments = tuple[tuple[str, str], ...]


@command.command()
@click.argument("name")
@click.argument("settings", nargs=-1, type=assignment, metavar="[SETTING=VALUE]...")
@json_option
@pass_client
def create(client: Client, name: str, settings: Assignments, as_json: bool) -> None:
    """Create a tenant and print its first key."""
    # The route would put an existing tenant's settings back to their defaults.
    if _exists(client, name):
        raise Conflict(f"the tenant {name!r} exists; 'headway tenant set' changes its settings")
    tenant = client.call_root("PUT", "tenants", name, body=_nested(settings))
    print_record(tenant if as_json else {"name": name, "api_key": tenant.get("api_key")}, as_json)
    warn("Keep the key: it is not shown again.")


@command.command("list")
@limit_option
@json_option
@pass_client
def list_tenants(client: Client, limit: int, as_json: bool) -> None:
    """List the tenants (the default)."""
    print_items(client.items("tenants", root=True), ("name", "revision", "created"), as_json, limit)


@command.command()
@click.argument("name", required=False)
@json_option
@pass_client
def show(client: Client, name: str | None, as_json: bool) -> None:
    """Show a tenant's settings."""
    print_record(client.call_root("GET", "tenants", name or client.tenant), as_json)


@command.command("set")
@click.argument("settings", nargs=-1, required=True, type=assignment, metavar="SETTING=VALUE...")
@json_option
@pass_client
def set_settings(client: Client, settings: Assignments, as_json: bool) -> None:
    """Change settings live, as in normal.backlog_max=500000. null restores a default.

    'headway tenant show' lists every setting.
    """
    print_record(client.call("PATCH", body=_nested(settings)), as_json)


@command.command()
@click.argument("name")
@yes_option
@pass_client
def delete(client: Client, name: str, yes: bool) -> None:
    """Delete a tenant with all its messages and data."""
    client.call_root("GET", "tenants", name)
    confirm(f"Delete the tenant {name!r} and all its data?", yes)
    client.call_root("DELETE", "tenants", name)
    say(f"Deleted the tenant {name}.")


def _exists(client: Client, name: str) -> bool:
    try:
        client.call_root("GET", "tenants", name)
    except Refused as error:
        if error.status != 404:
            raise
        return False
    return True


def _nested(settings: Assignments) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for path, value in typed_values(settings).items():
        group, dot, name = path.partition(".")
        if not dot:
            nested[path] = value
        elif isinstance(inner := nested.setdefault(group, {}), dict):
            inner[name] = value
        else:
            raise click.UsageError(f"give either {group} or {path}, not both")
    return nested
