"""The slots of an entity's state that are read outside the engine. Their values are JSON."""

from functools import lru_cache

KEY_WINDOWS = ("keys:normal", "keys:high")
"""{key: [floor, ceiling]}, one slot a lane so that the lanes' commits need not wait for each other.

A key's latest reading has a `ts` between the greater of its floors and the greater of its ceilings.
"""

CLIENT, SHARED, SERVER = SCOPES = ("client", "shared", "server")


@lru_cache(maxsize=1024)  # so that devices share the string
def attribute_slot(scope: str, key: str = "") -> str:
    """Holds [the value's JSON text or null once deleted, the reading's time, its arrival]."""
    return f"attribute:{scope}:{key}"


def counter_slot(name: str = "") -> str:
    return f"counter:{name}"
