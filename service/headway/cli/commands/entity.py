"""Manage assets and customers, and assign entities to customers."""

from typing import Any

import click

from headway.cli.attributes import add_attribute_commands
from headway.cli.client import Client, given, pass_client
from headway.cli.data_options import KINDS, entity, path_of
from headway.cli.output import json_option, limit_option, print_items, print_record, say
from headway.cli.parameters import assignment
from headway.model.entities import Entity, describe
from headway.model.slots import SERVER

command = click.Group(
    help=f"{__doc__}\n\nAn ENTITY is asset:NAME, customer:NAME or a device's name."
)

_entity = click.argument("who", type=entity, metavar="ENTITY")
add_attribute_commands(command, _entity, default=SERVER, show_default=True)


@command.command()
@_entity
@click.option("--profile", help="Its kind of thing, such as building.")
@click.option("--label", help="A name for people.")
@click.option("--customer", help="Whose it is.")
@click.option(
    "--detail", multiple=True, type=assignment, metavar="KEY=TEXT", help="Replaces its details."
)
@json_option
@pass_client
def create(
    client: Client, who: Entity, detail: list[tuple[str, str]], as_json: bool, **fields: Any
) -> None:
    """Create an entity, or change one."""
    body = given(details=dict(detail) or None, **fields)
    print_record(client.call("PUT", *path_of(who), body=body), as_json)


@command.command("list")
@click.argument("kind", type=click.Choice(KINDS))
@click.option("--prefix", help="Only names that start with this.")
@click.option("--profile", help="Only of this profile.")
@click.option("--customer", help="Only this customer's.")
@limit_option
@json_option
@pass_client
def list_entities(client: Client, kind: str, limit: int, as_json: bool, **filters: Any) -> None:
    """List the entities of a kind."""
    fields = ("name", "profile", "label", "customer", "created")
    print_items(client.items("entities", kind, **filters), fields, as_json, limit)


@command.command()
@_entity
@json_option
@pass_client
def show(client: Client, who: Entity, as_json: bool) -> None:
    """Show an entity."""
    print_record(client.call("GET", *path_of(who)), as_json)


@command.command()
@_entity
@pass_client
def delete(client: Client, who: Entity) -> None:
    """Remove an entity with its relations. What it has stored stays."""
    client.call("DELETE", *path_of(who))
    say(f"Deleted the {describe(who.key)}.")


@command.command()
@_entity
@click.argument("customer")
@pass_client
def assign(client: Client, who: Entity, customer: str) -> None:
    """Assign an entity to a customer."""
    _set_customer(client, who, customer)
    say(f"Assigned the {describe(who.key)} to {customer}.")


@command.command()
@_entity
@pass_client
def unassign(client: Client, who: Entity) -> None:
    """Take an entity from its customer."""
    _set_customer(client, who, None)
    say(f"The {describe(who.key)} has no customer.")


def _set_customer(client: Client, who: Entity, customer: str | None) -> None:
    client.call("GET", *path_of(who))  # A misspelt name must not create an entity.
    client.call("PUT", *path_of(who), body={"customer": customer})
