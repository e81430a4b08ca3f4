"""Starting user code: a guard, fork servers under it, and a process under one of those."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from orchestrator.core.errors import Unreachable
from orchestrator.process import launch

FOREVER = 1e9  # seconds: the lease of a worker that has nobody to lose touch with
_START_SECONDS = 120.0
_SEND_SECONDS = 60.0
_MOST_SERVERS = 8
_IDLE_SECONDS = 900.0
_CREDENTIALS = (
    "ORCHESTRATOR_DATABASE_URL",
    "ORCHESTRATOR_BROKER_URL",
    "ORCHESTRATOR_SECRET_KEY",
    "ORCHESTRATOR_TOKEN",
    "ORCHESTRATOR_FLOWER_AUTH",
)


class Image(NamedTuple):
    """What a fork server has ready."""

    python: str = sys.executable
    libraries: tuple[str, ...] = ()


def scrubbed_environment() -> dict[str, str]:
    """Ours, less the cluster's credentials, under their own names or any other."""
    credentials = {os.environ[name] for name in _CREDENTIALS if os.environ.get(name)}
    return {name: value for name, value in os.environ.items() if value not in credentials}


class Child:
    """One process of user code."""

    def __init__(self, channel: socket.socket, log: int, status: socket.socket) -> None:
        self.channel, self.log, self.status = channel, log, status
        channel.settimeout(_SEND_SECONDS)
        self._closing = threading.Lock()

    def order(self, order: bytes) -> None:
        """From any thread, also after its end."""
        with self._closing, suppress(OSError):
            self.status.send(order)

    def close(self) -> None:
        with self._closing:
            self.status.close()
        self.channel.close()
        os.close(self.log)


class _ForkServer:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.control: socket.socket | None = None
        self.unfit = False
        self.used_at = time.monotonic()

    def close(self) -> None:
        """It exits when its last job has ended."""
        if self.control:
            self.control.close()
            self.control = None


class Sandbox:
    def __init__(self, bytecode_cache: Path) -> None:
        self._variables = {"ORCHESTRATOR_BYTECODE_CACHE": str(bytecode_cache)}
        self._lock = threading.RLock()
        self._servers: dict[Image, _ForkServer] = {}
        self._guard: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._deadline = 0.0
        self._closed = False

    def allow_until(self, deadline: float) -> None:
        """After this monotonic time the guard kills everything."""
        with self._lock, suppress(Unreachable):
            self._deadline = deadline
            self._tell_guard(launch.EXTEND)
            self._retire_idle()

    def warm(self, image: Image) -> None:
        with suppress(Unreachable), (server := self._server(image)).lock:
            self._start(server, image)

    def spawn(self, image: Image) -> Child:
        """A process that waits for its job. Raises Unreachable if none can be started."""
        with (server := self._server(image)).lock:
            for _ in range(2):  # the server may have been killed since it was last used
                self._start(server, image)
                if server.control is None:
                    break
                with suppress(ConnectionError):
                    return _fork(server.control)
                server.close()
        if image.libraries:
            return self.spawn(Image(image.python))
        raise Unreachable("The process that starts tasks on this worker does not come up.")

    def sweep(self) -> None:
        """Wait until all that a dead fork server left behind is dead."""
        ours, theirs = socket.socketpair()
        with ours, suppress(OSError, Unreachable):
            with theirs:
                self._tell_guard(launch.SWEEP, theirs)
            ours.recv(1)

    def close(self) -> None:
        """Kills whatever still runs."""
        with self._lock:
            self._closed = True
            guard, self._guard = self._guard, None
        if guard:
            guard[1].close()
            guard[0].wait()

    def _server(self, image: Image) -> _ForkServer:
        with self._lock:
            server = self._servers.setdefault(image, _ForkServer())
            server.used_at = time.monotonic()
            if len(self._servers) > _MOST_SERVERS:
                self._retire_idle()
            return server

    def _retire_idle(self) -> None:
        newest_first = sorted(self._servers.items(), key=lambda entry: -entry[1].used_at)
        for rank, (image, server) in enumerate(newest_first):
            idle = rank > 0 and time.monotonic() - server.used_at > _IDLE_SECONDS
            if (idle or rank >= _MOST_SERVERS) and server.lock.acquire(blocking=False):
                server.close()
                del self._servers[image]
                server.lock.release()

    def _start(self, server: _ForkServer, image: Image) -> None:
        if server.control or server.unfit:
            return
        variables = dict(self._variables)
        if image.python != sys.executable:
            programs = Path(image.python).parent
            variables["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
        ours, theirs = socket.socketpair()
        greeting = b""
        with suppress(OSError):
            with theirs:
                self._tell_guard(launch.START, theirs)
            ours.sendall(json.dumps([image.python, image.libraries, variables]).encode() + b"\n")
            ours.settimeout(_START_SECONDS)
            greeting = ours.recv(1)
        if greeting == launch.READY:
            server.control = ours
        else:
            ours.close()
            # Its libraries hang, crash or start threads. Each attempt will import them itself.
            server.unfit = bool(image.libraries) and time.monotonic() < self._deadline

    def _tell_guard(self, order: bytes, connection: socket.socket | None = None) -> None:
        with self._lock:
            if self._closed:
                raise Unreachable("The worker is stopping.")
            if self._guard is None or self._guard[0].poll() is not None:
                self._guard = _start_guard()
            data = launch.GUARD_ORDER.pack(order, self._deadline)
            with suppress(OSError):
                socket.send_fds(self._guard[1], [data], [connection.fileno()] if connection else [])


def _start_guard() -> tuple[subprocess.Popen[bytes], socket.socket]:
    ours, theirs = socket.socketpair()
    with theirs:
        guard = subprocess.Popen(
            [sys.executable, "-P", "-m", "workers.guard", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=scrubbed_environment(),
            stdin=subprocess.DEVNULL,
            stdout=2,  # standard output may be reserved for JSON
            start_new_session=True,  # out of reach of a signal to the worker's process group
        )
    return guard, ours


def _fork(control: socket.socket) -> Child:
    channel, their_channel = socket.socketpair()
    status, their_status = socket.socketpair()
    log, their_log = os.pipe()
    child = Child(channel, log, status)
    try:
        theirs = [their_channel.fileno(), their_log, their_status.fileno()]
        socket.send_fds(control, [launch.FORK], theirs)
    except BaseException:
        child.close()
        raise
    finally:
        their_channel.close()
        their_status.close()
        os.close(their_log)
    return child
