"""Lends the command's terminal to a task that has stopped in a debugger, one task at a time."""

import os
import signal
import socket
import sys
import termios
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from orchestrator.config import settings
from orchestrator.process import sandbox_protocol
from workers.sandbox.request_socket import RequestSocket


class Terminal:
    """Standard input and one output, whether they are a terminal, pipes or files.

    Whoever prints or reads beside a task holds `turn`.
    """

    def __init__(self, *, err: bool, post_mortem: bool) -> None:
        self.err, self._post_mortem = err, post_mortem
        self.turn = threading.Lock()
        self.before_lending: Callable[[], object] = lambda: None
        self._borrower: int | None = None

    @contextmanager
    def offered(self, copy_folder: Path) -> Iterator[dict[str, str]]:
        """Yield the variables with which tasks find it. `copy_folder` holds their code."""
        with (
            closing(RequestSocket()) as listener,
            listener.serving(lambda caller: self._lend(caller, copy_folder)) as address,
        ):
            stops = "1" * self._post_mortem
            yield {settings.TERMINAL.name: address, settings.POST_MORTEM.name: stops}

    def pass_on_interrupt(self) -> bool:
        """Give Ctrl-C to the debugger, if a person is typing in one."""
        if (pid := self._borrower) is None or not os.isatty(0):
            return False
        with suppress(OSError):
            os.kill(pid, signal.SIGINT)
        return True

    def _lend(self, caller: socket.socket, copy_folder: Path) -> None:
        caller.settimeout(None)
        (pid,) = sandbox_protocol.BORROWER.unpack(caller.recv(sandbox_protocol.BORROWER.size))
        with self.turn, _modes_restored(), Path(os.devnull).open("rb") as nothing:
            self.before_lending()
            descriptors = [(sys.stdin or nothing).fileno(), 2 if self.err else 1]
            self._borrower = pid
            try:
                socket.send_fds(caller, [bytes(copy_folder)], descriptors)
                caller.recv(1)  # until it hangs up, or dies
            finally:
                self._borrower = None


@contextmanager
def _modes_restored() -> Iterator[None]:
    """A task that is killed at its prompt would leave the terminal without echo."""
    modes = termios.tcgetattr(0) if os.isatty(0) else None
    try:
        yield
    finally:
        with suppress(termios.error):
            if modes and modes != termios.tcgetattr(0):
                termios.tcsetattr(0, termios.TCSANOW, modes)
