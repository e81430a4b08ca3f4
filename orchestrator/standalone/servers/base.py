"""What the servers of `up` share: a folder, a password and a port."""

import os
import secrets
from abc import ABC, abstractmethod
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import ClassVar, Self

from orchestrator.core.errors import Unreachable
from orchestrator.standalone.child_process import ChildProcess, kill_leftover
from orchestrator.standalone.files import lock, read_or_create_secret, write_private
from orchestrator.standalone.ports import free_port

# Replaying the write-ahead log after a crash can be slow.
_START_SECONDS = 300
_PORT_TRIES = 5

# Nothing of the caller's, such as PGDATA or a locale that is not installed, reaches a server.
SERVER_ENVIRONMENT = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}


class StandaloneServer(ABC):
    """A server on loopback that only the owner of its folder has the password to."""

    name: ClassVar[str]

    def __init__(self, folder: Path, *, logs: Path | None = None) -> None:
        self.folder = folder.resolve()
        self.password_file = self.folder / "password"
        self.child: ChildProcess | None = None
        self._logs = logs or self.folder
        self._held = ExitStack()

    @property
    @abstractmethod
    def url(self) -> str:
        """The server's URL, with its password. It is known once the server has been started."""

    @property
    def port(self) -> int:
        return int(self._port_file.read_text())

    @property
    def pid(self) -> int:
        if not self.child:
            raise Unreachable(f"{self.name} is not running.")
        return self.child.pid

    def start(self) -> None:
        """Start the server, also again if it has died, and return when it answers."""
        if self.child and self.child.exit_code is None:
            return
        self.stop()
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        refusal = f"Another {self.name} is using {self.folder}."
        self._held.enter_context(lock(self.folder / "lock", refusal))
        try:
            kill_leftover(self.name, self._logs)
            self._prepare()
            self._listen()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self.child:
            self.child.stop()
            self.child = None
        self._held.close()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _prepare(self) -> None:  # noqa: B027
        """Find or make whatever a launch needs."""

    @abstractmethod
    def _launch(self, port: int) -> ChildProcess: ...

    @abstractmethod
    def _is_ready(self, child: ChildProcess, port: int) -> bool: ...

    @property
    def _password(self) -> str:
        return read_or_create_secret(self.password_file, lambda: secrets.token_hex(24))

    @property
    def _port_file(self) -> Path:
        return self.folder / "port"

    def _preferred_port(self) -> int | None:
        return self.port if self._port_file.exists() else None

    def _listen(self) -> None:
        """Launch the server on its last port, or on another if that is taken."""
        port = free_port(self._preferred_port())
        for tries_left in reversed(range(_PORT_TRIES)):
            self.child = self._launch(port)
            try:
                self.child.wait_until(partial(self._is_ready, self.child, port), _START_SECONDS)
            except Unreachable:
                self.child.stop()
                # Someone may take the port between our look and the server's.
                if not tries_left or "already in use" not in self.child.output():
                    raise
                port = free_port()
            else:
                write_private(self._port_file, f"{port}\n")
                return
