"""The guard process, which makes sure that no user code outlives its worker's lease.

It is the ancestor of all user code on a worker. It kills all of it when the worker dies, freezes or
cannot renew its lease, and does so before anyone else may start the same tasks.
"""

import json
import os
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress

from orchestrator.process import sandbox_protocol, tree

_LONGEST_POLL = 3600.0


class Guard:
    """Starts fork servers when the worker says so, and kills them all at its deadline."""

    def __init__(self, worker: socket.socket) -> None:
        self._worker = worker
        noticed = (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
        self._signals, _ = tree.wake_on(*noticed)
        self._servers: set[int] = set()
        self._deadline: float | None = None

    def watch(self) -> None:
        """Serve until the worker hangs up. No signal ends it, as the worker needs time to drain."""
        while True:
            left = _LONGEST_POLL if self._deadline is None else self._deadline - time.monotonic()
            watched = [self._signals, self._worker.fileno()]
            ready, _, _ = select.select(watched, [], [], min(max(0, left), _LONGEST_POLL))
            # First, since a renewal that waited while we were frozen too comes too late.
            if self._deadline is not None and time.monotonic() >= self._deadline:
                self._deadline = None
                self._servers.clear()
                tree.kill_children()
            if self._signals in ready:
                os.read(self._signals, 512)
                self._reap()
            if self._worker.fileno() in ready and not self._take_order():
                return

    def _take_order(self) -> bool:
        """Carry out one order. Return False if the worker has gone."""
        size = sandbox_protocol.GUARD_ORDER.size
        data, descriptors, _, _ = socket.recv_fds(self._worker, size, 1)
        if len(data) < size:
            return False
        order, deadline = sandbox_protocol.GUARD_ORDER.unpack(data)
        if deadline > time.monotonic():
            self._deadline = deadline
        for descriptor in descriptors:
            with socket.socket(fileno=descriptor) as control:
                self._reap()
                if order == sandbox_protocol.START and self._deadline is not None:
                    self._start_server(control)
        return True

    def _start_server(self, control: socket.socket) -> None:
        try:
            with control.makefile("rb") as lines:
                python, options, variables = json.loads(lines.readline())
            control.set_inheritable(True)
            module = ("-P", "-m", "orchestrator.runtime.forkserver")
            arguments = [python, *module, str(control.fileno()), *options]
            merged = {**os.environ, **variables}
            environment = {name: value for name, value in merged.items() if value is not None}
            self._servers.add(os.posix_spawn(python, arguments, environment))
        except (OSError, ValueError):
            with suppress(OSError):  # a full disk must not end the guard
                traceback.print_exc()

    def _reap(self) -> None:
        has_crashed = False
        with suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                has_crashed |= waited[1] != 0
                self._servers.discard(waited[0])
        if has_crashed:
            tree.kill_children(sparing=self._servers)


def main() -> None:
    worker = socket.socket(fileno=int(sys.argv[1]))
    worker.set_inheritable(False)
    tree.adopt_orphans()
    try:
        with suppress(ConnectionError):
            Guard(worker).watch()
    finally:
        tree.kill_children()


if __name__ == "__main__":
    main()
