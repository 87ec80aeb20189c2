"""Choosing the set-up from the settings, and opening its log and store."""

import fcntl
import json
import os
import secrets
import socket
from contextlib import AsyncExitStack
from pathlib import Path

from headway.model.clock import Clock
from headway.model.errors import Conflict, Invalid
from headway.model.settings import Settings
from headway.server.backup import DATABASES
from headway.store.interface import Store
from headway.store.postgres import PostgresStore
from headway.store.sqlite import SqliteStore
from headway.transport.embedded import EmbeddedTransport
from headway.transport.interface import Transport
from headway.transport.kafka import KafkaTransport

ROLES = {"ingress", "engine", "both"}
ADMIN_TOKEN_LENGTH_MIN = 8


def is_embedded(settings: Settings) -> bool:
    if bool(settings.kafka) != bool(settings.database):
        raise Invalid("set both HEADWAY_KAFKA and HEADWAY_DATABASE, or neither to run embedded")
    return not settings.kafka


def check_settings(settings: Settings) -> None:
    if not set(settings.roles.replace(" ", "").split(",")) <= ROLES:
        raise Invalid(f"roles must be ingress, engine or both, not {settings.roles!r}")
    if is_embedded(settings):
        if not (settings.has_role("ingress") and settings.has_role("engine")):
            raise Invalid("the embedded set-up is one process, which needs both roles")
    elif not settings.admin_token:
        raise Invalid("set HEADWAY_ADMIN_TOKEN to a long random text; there is no default")
    if 0 < len(settings.admin_token) < ADMIN_TOKEN_LENGTH_MIN:
        raise Invalid(f"the admin token must have {ADMIN_TOKEN_LENGTH_MIN} characters or more")


def new_node_id() -> str:
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


async def open_services(
    settings: Settings, node: str, clock: Clock, cleanup: AsyncExitStack
) -> tuple[Store, Transport]:
    store: Store
    transport: Transport
    if is_embedded(settings):
        directory = _lock_directory(Path(settings.data_dir), cleanup)
        store = await SqliteStore.open(directory / "store.sqlite")
        cleanup.push_async_callback(store.close)
        transport = EmbeddedTransport(directory, clock)
    else:
        store = await PostgresStore.open(settings.database, node)
        cleanup.push_async_callback(store.close)
        transport = KafkaTransport(settings, node)
    cleanup.push_async_callback(transport.close)
    await transport.start()
    return store, transport


def embedded_admin_token(settings: Settings) -> str:
    """Made once, and kept for the owner of the data folder."""
    path = Path(settings.data_dir) / "admin-token"
    if not path.exists():
        _write_private(path, secrets.token_urlsafe(32))
    return path.read_text().strip()


def advertise(settings: Settings, url: str, admin_token: str, cleanup: AsyncExitStack) -> None:
    """Let the command line find an embedded server."""
    path = Path(settings.data_dir) / "server.json"
    _write_private(path, json.dumps({"url": url, "admin_token": admin_token, "pid": os.getpid()}))
    cleanup.callback(path.unlink, missing_ok=True)


def _lock_directory(directory: Path, cleanup: AsyncExitStack) -> Path:
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = cleanup.enter_context((directory / "lock").open("w"))
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for name in DATABASES:  # A folder that was there already may be open to all.
            (directory / name).touch(mode=0o600)
    except BlockingIOError:
        raise Conflict(f"another Headway is using the data folder {directory}") from None
    except OSError as error:
        raise Invalid(f"cannot use the data folder {directory}: {error.strerror}") from None
    return directory


def _write_private(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        print(text, file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(path)
