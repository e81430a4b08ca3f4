"""Supervising one process of user code: relaying its output and messages, and timing it out."""

import os
import select
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol, get_args

import msgspec

from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError, TooLarge, Unreachable
from orchestrator.process import sandbox_protocol
from orchestrator.process.channel import MessageReader, frame, frame_around
from orchestrator.process.large_messages import consume
from orchestrator.protocol.jobs import Job
from orchestrator.protocol.notices import (
    Debugging,
    MemoryWanted,
    Notice,
    Outcome,
    Started,
    TimeLimit,
    Usage,
)
from orchestrator.protocol.questions import Answer, AnyQuestion, Question, Refusal
from orchestrator.supervision.task_requests import refusal_of, refuse_argument, reply_to
from workers.sandbox.memory_monitor import Watched
from workers.sandbox.memory_policy import limit_for
from workers.sandbox.processes import UserProcess
from workers.sandbox.sandbox import Sandbox
from workers.sandbox.usage_meter import UsageMeter

TICK_SECONDS = 0.25
_READ_BYTES = 64 * 1024
_EXIT_SECONDS = limits.EXIT_SECONDS + limits.THREAD_SECONDS
_decode = msgspec.json.Decoder(AnyQuestion | Notice).decode
# A short task's output waits in its pipe until it ends, which spares us a wake-up for each line.
_UNFOLLOWED_SECONDS = 0.03
_ANSWER_OF_NULL = {"type": Answer.__struct_config__.tag, "value": None}
_LOADED = TimeLimit(None)
_NOTHING_WANTED = MemoryWanted()
_QUESTIONS = frozenset(kind.__name__ for kind in get_args(AnyQuestion))


class _Tagged(msgspec.Struct):
    type: str


class NeverStarted(Unreachable):
    """The fork server could not fork."""

    def __init__(self) -> None:
        super().__init__("No process can be started: the machine is out of memory or processes.")


class ProcessHandler(Protocol):
    """What the supervisor calls as the process runs, from one thread at a time."""

    def on_output(self, data: bytes) -> None: ...

    def answer(self, question: AnyQuestion) -> object:
        """Return the answer, or raise an OrchestratorError to refuse."""

    def on_notice(self, notice: Notice) -> None: ...

    def on_tick(self) -> None:
        """Do what is due. It is called four times a second."""


def supervise(
    sandbox: Sandbox,
    child: UserProcess,
    job: Job,
    handler: ProcessHandler,
    meter: UsageMeter | None = None,
    task_memory: int | None = None,
) -> str:
    """Give a process its job, and serve it until it and all its descendants are dead.

    Returns how it ended, in words, should it have sent no result. Raises NeverStarted if the fork
    failed. `meter` learns what it uses, and `task_memory` is the default limit of an attempt.
    """
    try:
        supervisor = _Supervisor(sandbox, child, handler, meter or UsageMeter(), task_memory)
        with sandbox.request_socket.answering(supervisor.reply_to_descendant) as address:
            return supervisor.run(job, address)
    finally:
        child.close()


class _Supervisor:
    def __init__(
        self,
        sandbox: Sandbox,
        child: UserProcess,
        handler: ProcessHandler,
        meter: UsageMeter,
        task_memory: int | None,
    ) -> None:
        self._sandbox, self._child, self._handler = sandbox, child, handler
        self._meter, self._task_memory = meter, task_memory
        self._knows_limit = self._is_out_of_memory = self._has_outcome = self._is_debugged = False
        self._inbox = MessageReader(child.channel)
        self._poll = select.poll()
        for source in (child.channel, child.status):
            self._poll.register(source, select.POLLIN)
        self._killed_for: str | None = None
        self._said_goodbye = self._ended = self._follows_log = False
        self._next_tick = time.monotonic() + TICK_SECONDS
        self._handling = threading.Lock()  # the handler serves one thread at a time
        self._set_time_limit(TimeLimit(limits.LOAD_SECONDS, "its file did not load in time"))

    def run(self, job: Job, address: str) -> str:
        self._send(frame(job) + frame(address))
        self._watched = Watched(self._meter, self._kill_for_memory, self._child.has_ended)
        self._sandbox.memory.add(self._watched)
        follow_log_at = time.monotonic() + _UNFOLLOWED_SECONDS
        try:
            while True:
                if not self._follows_log and time.monotonic() >= follow_log_at:
                    self._follow_log()
                seconds = TICK_SECONDS if self._follows_log else _UNFOLLOWED_SECONDS
                ready = dict(self._poll.poll(seconds * 1000))
                with self._handling:
                    if ending := self._poll_once(ready):
                        self._ended = True
                        return ending
        finally:
            self._sandbox.memory.remove(self._watched)
            del self._watched  # it refers to us, and the collector would be slow to free both

    def _follow_log(self) -> None:
        if not self._follows_log:
            self._follows_log = True
            self._poll.register(self._child.log, select.POLLIN)

    def _read_waiting_output(self) -> None:
        watch = select.poll()
        watch.register(self._child.log, select.POLLIN)
        if watch.poll(0) and (data := os.read(self._child.log, _READ_BYTES)):
            self._handler.on_output(data)

    def reply_to_descendant(self, body: bytes) -> bytes:
        try:
            question = msgspec.json.decode(body, type=AnyQuestion)
        except msgspec.DecodeError as error:
            return frame(Refusal("BadInput", f"The worker cannot read the request: {error}."))
        with self._handling:
            return b"" if self._ended else b"".join(self._reply(question))

    def _poll_once(self, ready: dict[int, int]) -> str | None:
        """Handle what is ready. Return how the process ended, if it has."""
        child = self._child
        if child.status.fileno() in ready:
            return self._handle_exit()
        self._read_ready(ready)
        if self._said_goodbye and not self._is_out_of_memory:
            child.order(sandbox_protocol.LET_GO)
            self._drain()
            return _describe_exit(0)
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            self._handler.on_tick()
        if self._deadline and now > self._deadline and child.channel.fileno() not in ready:
            self._kill(self._timeout_reason)
        return None

    def _read_ready(self, ready: dict[int, int]) -> None:
        child = self._child
        if child.log in ready:
            if data := os.read(child.log, _READ_BYTES):
                self._handler.on_output(data)
            else:
                self._poll.unregister(child.log)
        if child.channel.fileno() in ready and not (self._inbox.fill() and self._read_messages()):
            self._poll.unregister(child.channel)

    def _read_messages(self) -> bool:
        """Handle the whole messages that have come. Return False if no more will be read."""
        while True:
            try:
                if (body := self._inbox.take()) is None:
                    return True
                if not body:
                    self._said_goodbye = True
                    return False
                if (message := self._decode_message(body)) is None:
                    continue
            except (msgspec.DecodeError, OrchestratorError) as error:
                self._kill(f"it sent the worker something unreadable ({error})")
                return False
            if isinstance(message, Question):
                self._send(*self._reply(message))
            else:
                self._take(message)

    def _take(self, notice: Notice) -> None:
        if isinstance(notice, TimeLimit):
            self._set_time_limit(notice)
            # Not sooner: until its file has loaded, nobody knows whether it asks for more.
            if self._task_memory and not self._knows_limit and notice == _LOADED:
                self._set_memory_limit(_NOTHING_WANTED)
        elif isinstance(notice, Usage):
            self._meter.account(notice)
        elif isinstance(notice, Started):
            if self._meter.pid is None:
                self._meter.pid, self._meter.inherited = notice.pid, notice.inherited_bytes
        elif isinstance(notice, MemoryWanted):
            self._set_memory_limit(notice)
        elif isinstance(notice, Debugging):
            self._begin_debugging()
        elif not isinstance(notice, Outcome):
            self._handler.on_notice(notice)
        elif not self._is_out_of_memory:  # else it may only be telling of a child that we killed
            self._has_outcome = True
            if notice.callbacks_follow:  # so it is stored at once, and its log must be with it
                self._read_waiting_output()
            self._handler.on_notice(notice)
            seconds = _EXIT_SECONDS + (limits.CALLBACK_SECONDS if notice.callbacks_follow else 0)
            self._set_time_limit(TimeLimit(seconds, "it did not end in time"))
            if notice.callbacks_follow:
                self._send(frame(Answer()))

    def _begin_debugging(self) -> None:
        self._is_debugged = True
        self._set_time_limit(TimeLimit(None))
        self._read_waiting_output()
        self._handler.on_tick()
        self._send(frame(Answer()))

    def _decode_message(self, body: bytes | bytearray) -> AnyQuestion | Notice | None:
        """Decode a message. A question with a wrong argument is refused here, and gives None."""
        try:
            message: AnyQuestion | Notice = consume(_decode, body)
        except msgspec.ValidationError as error:
            if (kind := msgspec.json.decode(body, type=_Tagged).type) not in _QUESTIONS:
                raise
            self._send(frame(refuse_argument(kind, error)))
            return None
        return message

    def _reply(self, question: AnyQuestion) -> Sequence[bytes | memoryview]:
        asked_at = time.monotonic()
        try:
            if isinstance(reply := reply_to(question, self._handler.answer), Answer):
                return frame_around(_ANSWER_OF_NULL, reply.value)
            return [frame(reply)]
        except TooLarge as error:
            return [frame(refusal_of(error))]
        finally:
            if self._deadline:  # it cannot heed a timeout while it waits for us
                self._deadline += time.monotonic() - asked_at

    def _send(self, *pieces: bytes | memoryview) -> None:
        with suppress(OSError):  # it has died, which its status will say
            for piece in pieces:
                self._child.channel.sendall(piece)

    def _set_time_limit(self, limit: TimeLimit) -> None:
        self._timeout_reason = limit.reason
        self._deadline = (
            None
            if limit.seconds is None or self._is_debugged
            else time.monotonic() + limit.seconds + limits.KILL_GRACE_SECONDS
        )

    def _set_memory_limit(self, wanted: MemoryWanted) -> None:
        self._knows_limit = True
        self._sandbox.memory.set_limit(self._watched, limit_for(wanted, self._task_memory))

    def _kill_for_memory(self, reason: str) -> None:
        """Kill it from the monitor's thread, which must not wait for the handler."""
        self._killed_for = self._killed_for or reason
        self._is_out_of_memory = True
        self._child.order(sandbox_protocol.KILL)

    def _kill(self, reason: str) -> None:
        self._killed_for, self._deadline = self._killed_for or reason, None
        self._child.order(sandbox_protocol.KILL)

    def _drain(self) -> None:
        self._poll.unregister(self._child.status)
        self._follow_log()
        # Bounded, in case a writer is left that we had no right to kill.
        stop_at = time.monotonic() + limits.KILL_GRACE_SECONDS
        while (ready := dict(self._poll.poll(0))) and time.monotonic() < stop_at:
            self._read_ready(ready)

    def _handle_exit(self) -> str:
        try:
            report = self._child.status.recv(sandbox_protocol.EXIT_REPORT.size)
        except ConnectionError:
            report = b""
        if not report:
            self._sandbox.sweep(self._child)
        self._drain()
        code = None
        if report:
            code, peak, seconds = sandbox_protocol.EXIT_REPORT.unpack(report)
            self._meter.account(Usage(peak, seconds))
        if not self._killed_for:
            return _describe_exit(code)
        ending = f"{self._killed_for}, so it was killed"
        if self._is_out_of_memory and self._has_outcome:
            self._handler.on_output(f"After the task had ended, {ending}.\n".encode())
        return ending


def _describe_exit(code: int | None) -> str:
    if code is None:
        return "its process was killed along with the one that started it"
    if code == sandbox_protocol.NOT_STARTED:
        raise NeverStarted
    if code >= 0:
        return f"its process exited with code {code} before it had finished"
    with suppress(ValueError):
        name = signal.Signals(-code).name
        hint = " (out of memory?)" if -code == signal.SIGKILL else ""
        return f"its process was killed by {name}{hint}"
    return f"its process was killed by signal {-code}"
