"""Starting processes for user code: a guard, fork servers under it, and a fork for each job."""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from pathlib import Path

from orchestrator.config import settings
from orchestrator.core.connections import placeholders
from orchestrator.core.errors import Unreachable
from orchestrator.process import sandbox_protocol
from orchestrator.process.channel import frame
from workers.sandbox.memory_monitor import MemoryMonitor
from workers.sandbox.preloads import Preload
from workers.sandbox.processes import ForkServerHandle, Timestamp, UserProcess
from workers.sandbox.request_socket import RequestSocket

log = logging.getLogger(__name__)

FOREVER = 1e9  # seconds: the lease of a worker that has nobody to lose touch with
_START_SECONDS = 120.0
_MOST_SERVERS = 100
_MOST_REMEMBERED = 1000
# Sharing costs a slow load and some memory, so it waits until a file is seen to be busy.
_USES_BEFORE_SHARING = 8
_IDLE_SECONDS = 900.0
_COMMANDS = Path(str(files("orchestrator")), "runtime", "bin")


def scrubbed_environment() -> dict[str, str]:
    """Return our environment without the cluster's credentials, under whatever name."""
    credentials = settings.secret_values()
    return {name: value for name, value in os.environ.items() if value not in credentials}


class Sandbox:
    """Hands out fresh processes for user code, each forked from the server that suits it best."""

    def __init__(
        self,
        bytecode_cache: Path,
        memory: MemoryMonitor | None = None,
        variables: Mapping[str, str] = {},
        *,
        is_long_lived: bool = False,
    ) -> None:
        """If `is_long_lived`, its servers take longer to start, and less for each fork."""
        self._options = [sandbox_protocol.LONG_LIVED] if is_long_lived else []
        self.memory = memory or MemoryMonitor()
        self._variables = {settings.BYTECODE_CACHE.name: str(bytecode_cache), **variables}
        self.request_socket = RequestSocket()
        self._lock = threading.RLock()
        self._servers: dict[Preload, ForkServerHandle] = {}
        self._guard: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._deadline = 0.0
        self._closed = False

    def allow_until(self, deadline: float) -> None:
        """Let user code run until this monotonic time, when the guard kills all of it."""
        with self._lock, suppress(Unreachable):
            self._deadline = deadline
            self._tell_guard(sandbox_protocol.EXTEND)
            self._retire_idle()

    def warm(self, preload: Preload) -> None:
        """Start a fork server ahead of need."""
        with suppress(Unreachable), (server := self._server(preload)).lock:
            self._start(server, preload)

    def spawn(self, preload: Preload) -> UserProcess:
        """Return a process that waits for its job. Raises Unreachable if none can be started."""
        for choice in preload.choices():
            if child := self._take(choice, preload.root):
                return child
        raise Unreachable("The process that starts tasks on this worker does not come up.")

    def sweep(self, child: UserProcess) -> None:
        """Wait until a process whose fork server has died is dead too, with its descendants."""
        origin = child.origin
        while origin and not origin.was_seen_dead(wait=_START_SECONDS):
            origin = origin.origin
        ours, theirs = socket.socketpair()
        with ours, suppress(OSError, Unreachable):
            with theirs:
                self._tell_guard(sandbox_protocol.SWEEP, theirs)
            ours.recv(1)

    def close(self) -> None:
        """Kill whatever still runs."""
        with self._lock:
            self._closed = True
            guard, self._guard = self._guard, None
        self.request_socket.close()
        self.memory.close()
        if guard:
            guard[1].close()
            guard[0].wait()

    def _take(self, preload: Preload, root: str) -> UserProcess | None:
        """Return a process from this server, or from the one that stands in for it."""
        with (server := self._server(preload)).lock:
            server.uses += 1
            for _ in range(2):  # the server may have been killed since it was last used
                if server.is_stale():
                    server.close()
                if not (server.control or server.is_dispensable()):
                    # Only a start shows what its imports cost, and that they may come in its order.
                    self._start(server, preload)
                    if server.is_dispensable():
                        server.close()
                if not server.can_serve(root):
                    return None
                if child := server.take():
                    return child
            stand_in = server.stand_in if server.is_dispensable() else None
        return self._take(stand_in, root) if stand_in else None

    def _server(self, preload: Preload) -> ForkServerHandle:
        with self._lock:
            if (server := self._servers.get(preload)) is None:
                server = self._servers[preload] = ForkServerHandle()
                self._retire_idle()
            server.note_use()
            return server

    def _retire_idle(self) -> None:
        newest_first = sorted(self._servers.items(), key=lambda entry: -entry[1].used_at)
        running = 0
        for rank, (preload, server) in enumerate(newest_first):
            running += server.control is not None
            forgotten = rank > 0 and time.monotonic() - server.used_at > _IDLE_SECONDS
            forgotten |= running > _MOST_SERVERS if server.control else rank >= _MOST_REMEMBERED
            is_due = forgotten or server.is_stale() or server.is_not_worth_keeping()
            if is_due and server.lock.acquire(blocking=False):
                if server.is_not_worth_keeping():
                    server.uses = 0
                server.close()
                if forgotten:
                    del self._servers[preload]
                server.lock.release()

    def _start(self, server: ForkServerHandle, preload: Preload) -> None:
        if server.is_stale():
            server.close()
        if server.control or server.is_unusable:
            return
        if preload == preload.bare():
            self._launch_server(server, preload)
        elif preload.source is None or server.uses > _USES_BEFORE_SHARING:
            with self._lock:
                parents = preload.parents(self._servers)
            for parent in parents:
                self._fork_server(server, preload, parent)
                if not server.is_unusable or self._server(parent).can_serve(preload.root):
                    break

    def _fork_server(
        self, server: ForkServerHandle, preload: Preload, parent_preload: Preload
    ) -> None:
        with suppress(OSError):
            with (parent := self._server(parent_preload)).lock:
                self._start(parent, parent_preload)
                server.depend_on(parent, preload.root)
                if server.is_unusable or not (forked := parent.fork(sandbox_protocol.SHARE)):
                    return
                began = Timestamp.now()
                server.parent, server.read_at = parent, parent.read_at or began
            server.process = process = forked[0]
            process.channel.sendall(frame(preload.request_to(parent_preload)))
            if server.connect(process.channel):
                server.start_seconds = time.monotonic() - began.monotonic
                is_addition = parent_preload.libraries and not preload.source
                server.stand_in = parent_preload if is_addition else None
                server.note_use()
                return
        if time.monotonic() < self._deadline:  # or else the guard has killed it
            server.note_failed_start()
        if server.process:
            server.process.order(sandbox_protocol.KILL)
        server.close()

    def _launch_server(self, server: ForkServerHandle, preload: Preload) -> None:
        variables: dict[str, str | None] = {
            **self._variables,
            **(_without_secrets() if preload.for_preview else {}),
            "PATH": _search_path(preload.python),
            settings.TASK_PYTHON.name: preload.python,
            # Or a file that loops over a set would build another graph on each worker.
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED", "0"),
        }
        ours, theirs = socket.socketpair()
        try:
            with theirs:
                self._tell_guard(sandbox_protocol.START, theirs)
            ours.sendall(json.dumps([preload.python, self._options, variables]).encode() + b"\n")
            ours.settimeout(_START_SECONDS)
            server.connect(ours)
        except ConnectionError:
            pass  # the guard has no lease, or it or the server has printed why
        except OSError as error:
            log.error("The fork server of %s did not start: %s", preload.python, error)
        if server.control is None:
            ours.close()

    def _tell_guard(self, order: bytes, connection: socket.socket | None = None) -> None:
        with self._lock:
            if self._closed:
                raise Unreachable("The worker is stopping.")
            if self._guard is None or self._guard[0].poll() is not None:
                self._guard = _start_guard()
            data = sandbox_protocol.GUARD_ORDER.pack(order, self._deadline)
            with suppress(OSError):
                socket.send_fds(self._guard[1], [data], [connection.fileno()] if connection else [])


def _without_secrets() -> dict[str, str | None]:
    """How a preview's environment differs. Its folder is new each time, so it caches nothing."""
    return placeholders.for_environment(scrubbed_environment()) | {
        settings.BYTECODE_CACHE.name: None
    }


def _search_path(python: str) -> str:
    """Make a task's PATH: with our `airflow` command, and with `python` meaning its own."""
    programs = Path(python).parent
    is_activated = "VIRTUAL_ENV" in os.environ  # then the user has chosen what it means
    is_first = python != sys.executable or (sys.prefix != sys.base_prefix and not is_activated)
    first = [_COMMANDS, programs] if is_first else [_COMMANDS]
    return os.pathsep.join(dict.fromkeys([*map(str, first), *os.get_exec_path()]))


def _start_guard() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        guard = subprocess.Popen(
            [sys.executable, "-P", "-m", "workers.sandbox.guard", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=scrubbed_environment(),
            stdin=subprocess.DEVNULL,
            stdout=2,  # standard output may be reserved for JSON
            start_new_session=True,  # out of reach of a signal to the worker's process group
        )
    return guard, ours
