"""Copying the embedded set-up's data folder, also while it is in use."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from headway.model.errors import Conflict, Invalid
from headway.model.formats import require_readable
from headway.model.lanes import Lane

# The store goes first. Logs that are newer than it only mean that the restored engine has some
# messages to run, whereas a store that is ahead of its log has lost it.
DATABASES = ("store.sqlite", *(f"log-{lane.label}.sqlite" for lane in Lane))
KEYS = ("admin-token", "secrets-key")


def copy_data(source: Path, target: Path) -> int:
    """Make `target` a checked copy, which appears whole or not at all. Returns its size."""
    if absent := [name for name in DATABASES if not (source / name).is_file()]:
        raise Invalid(
            f"{source} is not a data folder or a backup of the embedded set-up: "
            f"it has no {absent[0]}"
        )
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise Conflict(f"{target} is not an empty folder; nothing is ever overwritten")
    # A folder that exists may be a mounted volume, which cannot be replaced.
    in_place = target.exists()
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", dir=target if in_place else target.parent) as work:
        draft = Path(work, "data")
        draft.mkdir(mode=0o700)
        for name in DATABASES:
            _copy_database(source / name, draft / name)
        for name in KEYS:
            if (source / name).exists():
                shutil.copy(source / name, draft / name)
        if in_place:
            for name in (*KEYS, *reversed(DATABASES)):
                if (draft / name).exists():
                    (draft / name).rename(target / name)
        else:
            draft.rename(target)
    return sum((target / name).stat().st_size for name in DATABASES)


def _copy_database(source: Path, target: Path) -> None:
    target.touch(mode=0o600)
    try:
        with (
            closing(sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)) as original,
            closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
            # One file, which can also be read from a read-only disk.
            copy.execute("PRAGMA journal_mode = DELETE")
            (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
            stamp = dict(copy.execute("SELECT name, value FROM meta"))
    except sqlite3.Error as error:
        raise Invalid(f"cannot copy {source}: {error}") from None
    if verdict != "ok":
        raise Invalid(f"{source} is damaged: {verdict}")
    require_readable(source, stamp)
