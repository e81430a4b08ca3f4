"""Starting a worker in a network namespace from which Postgres cannot be reached."""

import os
import socket
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.relay import Relay

_UNSHARE = ("unshare", "--net", *(() if os.geteuid() == 0 else ("--map-root-user",)))


@contextmanager
def only_server_and_broker(cluster):
    """Yields the `prefix` for a worker that has a route to those two, and to nothing else."""
    with ExitStack() as stack:
        doors = stack.enter_context(tempfile.TemporaryDirectory())
        for port in (cluster.port, cluster.redis.port):
            door = socket.create_server(f"{doors}/{port}", family=socket.AF_UNIX)
            stack.enter_context(Relay(port, door))
        yield *_UNSHARE, sys.executable, Path(__file__).with_name("other_machine.py"), doors
