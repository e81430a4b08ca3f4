"""Finds free ports on the loopback address."""

import random
import socket

LOOPBACK = "127.0.0.1"

# Below the range that outgoing connections draw from, so none takes a stopped server's port.
_QUIET_PORTS = range(15_000, 32_000)


def bind_error(port: int) -> OSError | None:
    """Return why a server could not listen on this port, if it could not."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, port))
        except OSError as error:
            return error
    return None


def free_port(preferred: int | None = None) -> int:
    # Not the shared generator: processes that seed it alike would all pick the same port.
    others = random.SystemRandom().sample(_QUIET_PORTS, 100)
    candidates = [preferred, *others] if preferred else others
    return next((port for port in candidates if not bind_error(port)), others[0])
