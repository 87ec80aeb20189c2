"""Free loopback ports."""

import os
import random
import socket

# Below the ephemeral range, so that no outgoing connection takes a restarting server's port.
_PORTS = range(15_000, 32_000)
# A port is free from its choice until its server binds it, and again during a restart. So each of
# pytest-xdist's workers chooses among its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_OWN_PORTS = _PORTS[_WORKER :: int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1"))]
_given: set[int] = set()


def free_port() -> int:
    while True:
        port = random.SystemRandom().choice(_OWN_PORTS)
        if port in _given:
            continue
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        _given.add(port)
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
