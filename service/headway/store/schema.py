"""Bringing a store to this release's format."""

from sqlalchemy import Connection, insert, inspect, select

from headway.model.formats import FORMAT, STAMP, require_readable
from headway.store.reporting import create_views
from headway.store.tables import metadata
from headway.store.tables.registry import meta


def migrate(connection: Connection) -> None:
    if not inspect(connection).has_table(meta.name):
        metadata.create_all(connection)
        if connection.dialect.name == "postgresql":
            create_views(connection)
        _alembic(connection, "stamp")
    else:
        stored = {row.name: row.value for row in connection.execute(select(meta))}
        require_readable("the store", stored)
        if int(stored["format"]) >= FORMAT:
            return
        _alembic(connection, "upgrade")
    connection.execute(meta.delete().where(meta.c.name.in_(STAMP)))
    connection.execute(insert(meta), [{"name": n, "value": v} for n, v in STAMP.items()])


def _alembic(connection: Connection, action: str) -> None:
    # Imported here because most starts have nothing to migrate, and Alembic loads slowly.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "headway.store:migrations")
    getattr(command, action)(config, "head")
