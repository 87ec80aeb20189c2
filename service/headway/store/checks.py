"""Whether a PostgreSQL server is fit to be the store."""

from typing import Literal

from sqlalchemy import Connection, text

Result = tuple[str, Literal["ok", "warning", "error"], str]
"""The check, its level and the detail."""

# The settings that must not be off, and why.
_DURABILITY = {
    "fsync": "a crash of its machine can corrupt the database",
    "full_page_writes": "a crash of its machine can corrupt the database",
    "synchronous_commit": (
        "a crash of the server would rewind it, and calls to the outside would repeat"
    ),
}

_MAY_CALL = "SELECT has_function_privilege(oid, 'EXECUTE') FROM pg_proc WHERE proname = :name"
_OUT_OF_REACH = """
    SELECT DISTINCT usename FROM pg_stat_activity JOIN pg_roles ON pg_roles.oid = usesysid
    WHERE datname = current_database() AND application_name LIKE 'headway %'
    AND NOT (pg_has_role(usesysid, 'USAGE') OR NOT rolsuper
        AND pg_has_role('pg_signal_backend', 'USAGE') AND pg_has_role('pg_read_all_stats', 'USAGE'))
"""


def check_postgres(connection: Connection) -> list[Result]:
    """Nothing for another store."""
    if connection.dialect.name != "postgresql":
        return []
    return [*_check_durability(connection), _check_termination(connection)]


def _check_durability(connection: Connection) -> list[Result]:
    found: list[Result] = [
        ("durability", "warning", f"PostgreSQL has {name} off: {danger}")
        for name, danger in _DURABILITY.items()
        if connection.scalar(text(f"SHOW {name}")) == "off"
    ]
    if connection.scalar(text("SHOW transaction_read_only")) == "on":
        found.append(("durability", "error", "the database is read-only, as a standby is"))
    return found or [("durability", "ok", "a commit is on disk before it is answered")]


def _check_termination(connection: Connection) -> Result:
    check, cost = "terminate backends", "a frozen engine can hold up its successor"
    if not connection.scalar(text(_MAY_CALL), {"name": "pg_terminate_backend"}):
        return check, "error", f"this user may not call pg_terminate_backend, so {cost}"
    if others := ", ".join(connection.scalars(text(_OUT_OF_REACH))):
        remedy = "give every node the same user"
        return check, "error", f"the sessions of {others} cannot be ended, so {cost}; {remedy}"
    return check, "ok", "the transactions of a frozen engine can be ended"
