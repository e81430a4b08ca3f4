"""The socket on which programs that user code has started put their questions to its supervisor.

Each job gets a secret key, which gives that job's rights and ends with it.
"""

import logging
import os
import secrets
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from orchestrator.core.errors import TooLarge
from orchestrator.process import sandbox_protocol
from orchestrator.process.channel import MessageReader

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 60.0

Replier = Callable[[bytes], bytes]
Server = Callable[[socket.socket], None]


class RequestSocket:
    """Listens on a Unix socket, and passes each question to the job whose key comes with it."""

    def __init__(self) -> None:
        name = f"orchestrator-{secrets.token_hex(8)}"
        # Linux has names without a file, which need no disk and leave nothing behind.
        self._name = f"@{name}" if sys.platform == "linux" else f"{tempfile.gettempdir()}/{name}"
        self._servers: dict[bytes, Server] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(sandbox_protocol.socket_address(self._name))
        if not self._name.startswith("@"):  # for tasks that run as other users; the key guards it
            Path(self._name).chmod(0o666)
        self._listener.listen()
        self._closed = threading.Event()
        threading.Thread(target=self._accept, name="questions", daemon=True).start()

    def answering(self, replier: Replier) -> AbstractContextManager[str]:
        """Take questions for one job, and yield the address that `SubprocessClient` needs."""
        return self.serving(lambda caller: caller.sendall(replier(MessageReader(caller).wait())))

    @contextmanager
    def serving(self, server: Server) -> Iterator[str]:
        """Yield an address with a new key, and give `server` each caller that has sent that key."""
        key = os.urandom(sandbox_protocol.KEY_LENGTH // 2).hex()
        self._servers[key.encode()] = server
        try:
            yield key + self._name
        finally:
            del self._servers[key.encode()]

    def close(self) -> None:
        self._closed.set()
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # which ends a waiting accept()
        if not self._name.startswith("@"):
            Path(self._name).unlink(missing_ok=True)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                caller, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=(caller,), daemon=True).start()
            except (OSError, RuntimeError) as error:  # out of descriptors or threads
                if not self._closed.wait(1):
                    log.error("Cannot take a question from a task's program: %s", error)

    def _answer(self, caller: socket.socket) -> None:
        with caller, suppress(ConnectionError, TimeoutError, EOFError, TooLarge):
            caller.settimeout(_TIMEOUT_SECONDS)
            if server := self._servers.get(caller.recv(sandbox_protocol.KEY_LENGTH)):
                server(caller)
