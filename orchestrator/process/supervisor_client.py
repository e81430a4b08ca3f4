"""How a process of user code talks to its supervisor."""

import fcntl
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TypeVar

from orchestrator.core import errors, struct_json
from orchestrator.process import sandbox_protocol
from orchestrator.process.channel import GOODBYE, MessageReader, frame
from orchestrator.protocol.jobs import Job
from orchestrator.protocol.notices import Debugging, Notice, Outcome, Usage
from orchestrator.protocol.questions import Answer, Question, Refusal

T = TypeVar("T")

_decode_job = struct_json.decoder(Job)
_decode_reply = struct_json.decoder(Answer | Refusal)
_INTERRUPTIONS = {signal.SIGALRM, signal.SIGTERM, signal.SIGINT}


def read_reply(question: Question[T], reply: Answer | Refusal) -> T:
    """Decode the answer to a question, or raise the error that its refusal names."""
    if isinstance(reply, Refusal):
        raise getattr(errors, reply.error)(reply.message)
    answer: T = struct_json.decode(reply.value, question.answer)
    return answer


class SupervisorClient:
    """A `Supervisor` that users' threads, forks and signal handlers can share."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._reader = MessageReader(connection)
        self._threads = threading.RLock()
        self._forks: IO[bytes] | None = None
        self._unread = 0

    def follow_forks(self) -> None:
        """Make the client safe to share with forks. Python cannot take this back."""
        os.register_at_fork(before=self._expect_forks, after_in_child=self._forget_threads)

    def job(self) -> Job:
        """Wait for the job, which is the first message."""
        job: Job = _decode_job(self._reader.wait())
        return job

    def address(self) -> str:
        """Wait for the address that a `SubprocessClient` needs, which follows the job."""
        return struct_json.decode(self._reader.wait(), str)

    def say_goodbye(self, used: Usage) -> None:
        """Tell the supervisor that only an exit follows, and that no process is left behind."""
        self._connection.sendall(frame(used) + GOODBYE)

    def ask(self, question: Question[T]) -> T:
        return read_reply(question, self._exchange(question))

    def tell(self, notice: Notice) -> None:
        if isinstance(notice, Debugging) or (
            isinstance(notice, Outcome) and notice.callbacks_follow
        ):
            self._exchange(notice)
            return
        data = frame(notice)
        with self._exclusive():
            self._connection.sendall(data)

    def _exchange(self, message: object) -> Answer | Refusal:
        data = frame(message)
        with self._exclusive():
            self._connection.sendall(data)
            # An exchange that a signal cut short has left its reply behind.
            self._unread += 1
            while self._unread:
                body = self._reader.wait()
                self._unread -= 1
        reply: Answer | Refusal = _decode_reply(body)
        return reply

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        """Keep other threads, forks and signal handlers off the socket."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
        try:
            with self._threads:
                if forks := self._forks:
                    fcntl.lockf(forks, fcntl.LOCK_EX)
                try:
                    yield
                finally:
                    if forks:
                        fcntl.lockf(forks, fcntl.LOCK_UN)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _expect_forks(self) -> None:
        with self._threads:
            self._forks = self._forks or tempfile.TemporaryFile()  # noqa: SIM115

    def _forget_threads(self) -> None:
        self._threads, self._unread = threading.RLock(), 0
        self._reader = MessageReader(self._connection)


class SubprocessClient:
    """A `Supervisor` for a program that a supervised process has started."""

    def __init__(self, address: str) -> None:
        self._address = address

    def ask(self, question: Question[T]) -> T:
        try:
            with socket.socket(socket.AF_UNIX) as connection:
                sandbox_protocol.call(connection, self._address)
                return SupervisorClient(connection).ask(question)
        except (OSError, EOFError):
            raise errors.Unreachable("The task that started this program has ended.") from None

    def tell(self, notice: Notice) -> None:
        """Do nothing: only the job's own process has results and time limits."""
