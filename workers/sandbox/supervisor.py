"""Seeing one process of user code through its job."""

import logging
import os
import select
import signal
import threading
import time
from contextlib import suppress
from typing import Protocol, get_args

import msgspec

from orchestrator.core import limits
from orchestrator.core.errors import BadInput, OrchestratorError, Unreachable
from orchestrator.process import control_bytes
from orchestrator.process.channel import MessageReader, as_json, frame
from orchestrator.protocol.jobs import Job
from orchestrator.protocol.notices import Notice, Outcome, TimeLimit
from orchestrator.protocol.questions import Answer, AnyQuestion, Question, Refusal
from workers.sandbox.processes import Child
from workers.sandbox.sandbox import Sandbox

log = logging.getLogger(__name__)

TICK_SECONDS = 0.25
_READ_BYTES = 64 * 1024
_EXIT_SECONDS = limits.EXIT_SECONDS + limits.THREAD_SECONDS
_decode = msgspec.json.Decoder(AnyQuestion | Notice).decode
_QUESTIONS = frozenset(kind.__name__ for kind in get_args(AnyQuestion))


class _Tagged(msgspec.Struct):
    type: str


class NeverStarted(Unreachable):
    def __init__(self) -> None:
        super().__init__("No process can be started: the machine is out of memory or processes.")


class Attendant(Protocol):
    def output(self, data: bytes) -> None: ...

    def answer(self, question: AnyQuestion) -> object:
        """An OrchestratorError becomes a refusal."""

    def notice(self, notice: Notice) -> None: ...

    def tick(self) -> None: ...


def supervise(sandbox: Sandbox, child: Child, job: Job, attendant: Attendant) -> str:
    """Returns when it and all its descendants are dead: how it ended, should it have no result.

    Raises NeverStarted if the fork failed.
    """
    try:
        supervision = _Supervision(sandbox, child, attendant)
        with sandbox.questions.answering(supervision.reply_to_descendant) as address:
            return supervision.run(job, address)
    finally:
        child.close()


class _Supervision:
    def __init__(self, sandbox: Sandbox, child: Child, attendant: Attendant) -> None:
        self._sandbox, self._child, self._attendant = sandbox, child, attendant
        self._inbox = MessageReader(child.channel)
        self._poll = select.poll()
        for source in (child.channel, child.log, child.status):
            self._poll.register(source, select.POLLIN)
        self._killed_for: str | None = None
        self._said_goodbye = self._ended = False
        self._next_tick = time.monotonic() + TICK_SECONDS
        self._attending = threading.Lock()  # the attendant serves one thread at a time
        self._limit(TimeLimit(limits.LOAD_SECONDS, "its file did not load in time"))

    def run(self, job: Job, address: str) -> str:
        self._send(frame(job) + frame(address))
        while True:
            ready = dict(self._poll.poll(TICK_SECONDS * 1000))
            with self._attending:
                if ending := self._attend(ready):
                    self._ended = True
                    return ending

    def reply_to_descendant(self, body: bytes) -> bytes:
        try:
            question = msgspec.json.decode(body, type=AnyQuestion)
        except msgspec.DecodeError as error:
            return frame(Refusal("BadInput", f"The worker cannot read the request: {error}."))
        with self._attending:
            return b"" if self._ended else self._reply(question)

    def _attend(self, ready: dict[int, int]) -> str | None:
        """How it ended, if it has."""
        child = self._child
        if child.status.fileno() in ready:
            return self._conclude()
        self._take(ready)
        if self._said_goodbye:
            child.order(control_bytes.LET_GO)
            self._drain()
            return _describe(0)
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + TICK_SECONDS
            self._attendant.tick()
        if self._deadline and now > self._deadline and child.channel.fileno() not in ready:
            self._kill(self._overdue)
        return None

    def _take(self, ready: dict[int, int]) -> None:
        child = self._child
        if child.log in ready:
            if data := os.read(child.log, _READ_BYTES):
                self._attendant.output(data)
            else:
                self._poll.unregister(child.log)
        if child.channel.fileno() in ready and not (self._inbox.fill() and self._hear()):
            self._poll.unregister(child.channel)

    def _hear(self) -> bool:
        while True:
            try:
                if (body := self._inbox.take()) is None:
                    return True
                if not body:
                    self._said_goodbye = True
                    return False
                if (message := self._read(body)) is None:
                    continue
            except (msgspec.DecodeError, OrchestratorError) as error:
                self._kill(f"it sent the worker something unreadable ({error})")
                return False
            if isinstance(message, TimeLimit):
                self._limit(message)
            elif isinstance(message, Question):
                self._send(self._reply(message))
            else:
                self._attendant.notice(message)
                follow = isinstance(message, Outcome) and message.callbacks_follow
                if isinstance(message, Outcome):
                    seconds = _EXIT_SECONDS + (limits.CALLBACK_SECONDS if follow else 0)
                    self._limit(TimeLimit(seconds, "it did not end in time"))
                if follow:
                    self._send(frame(Answer()))

    def _read(self, body: bytes) -> AnyQuestion | Notice | None:
        """None for a question with a wrong argument, which is refused here."""
        try:
            message: AnyQuestion | Notice = _decode(body)
        except msgspec.ValidationError as error:
            if (kind := msgspec.json.decode(body, type=_Tagged).type) not in _QUESTIONS:
                raise
            self._send(_refusal(BadInput(f"The request {kind} has a wrong argument: {error}")))
            return None
        return message

    def _reply(self, question: AnyQuestion) -> bytes:
        asked_at = time.monotonic()
        try:
            return frame(Answer(msgspec.Raw(as_json(self._attendant.answer(question)))))
        except OrchestratorError as error:
            return _refusal(error)
        except Exception as error:
            kind = type(question).__name__
            if not (hasattr(error, "orig") or isinstance(error, OverflowError)):
                log.exception("Answering %s failed.", kind)  # else the database refused a value
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            return _refusal(BadInput(f"The worker cannot serve the request {kind}: {cause}"))
        finally:
            if self._deadline:  # it cannot heed a timeout while it waits for us
                self._deadline += time.monotonic() - asked_at

    def _send(self, data: bytes) -> None:
        with suppress(OSError):  # it has died, which its status will say
            self._child.channel.sendall(data)

    def _limit(self, limit: TimeLimit) -> None:
        self._overdue = limit.reason
        self._deadline = (
            None
            if limit.seconds is None
            else time.monotonic() + limit.seconds + limits.KILL_GRACE_SECONDS
        )

    def _kill(self, reason: str) -> None:
        self._killed_for, self._deadline = self._killed_for or reason, None
        self._child.order(control_bytes.KILL)

    def _drain(self) -> None:
        self._poll.unregister(self._child.status)
        # Bounded, in case a writer is left that we had no right to kill.
        stop_at = time.monotonic() + limits.KILL_GRACE_SECONDS
        while (ready := dict(self._poll.poll(0))) and time.monotonic() < stop_at:
            self._take(ready)

    def _conclude(self) -> str:
        try:
            report = self._child.status.recv(control_bytes.EXIT_CODE.size)
        except ConnectionError:
            report = b""
        if not report:
            self._sandbox.sweep(self._child)
        self._drain()
        if self._killed_for:
            return f"{self._killed_for}, so it was killed"
        return _describe(control_bytes.EXIT_CODE.unpack(report)[0] if report else None)


def _refusal(error: OrchestratorError) -> bytes:
    return frame(Refusal(type(error).__name__, str(error)))  # type: ignore[arg-type]


def _describe(code: int | None) -> str:
    if code is None:
        return "its process was killed along with the one that started it"
    if code == control_bytes.NOT_STARTED:
        raise NeverStarted
    if code >= 0:
        return f"its process exited with code {code} before it had finished"
    with suppress(ValueError):
        name = signal.Signals(-code).name
        hint = " (out of memory?)" if -code == signal.SIGKILL else ""
        return f"its process was killed by {name}{hint}"
    return f"its process was killed by signal {-code}"
