"""Lets a debugger in a task's process use the terminal of `run`, `tasks test` or `tasks replay`.

The process borrows the terminal when it stops, and gives it back when it is told to continue.
"""

import io
import os
import socket
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, wraps
from pathlib import Path
from types import FrameType
from typing import Any

from orchestrator.authoring import current
from orchestrator.config import settings
from orchestrator.process import debuggers, sandbox_protocol
from orchestrator.protocol.notices import Debugging
from orchestrator.runtime import task_logging, timeouts
from orchestrator.runtime.tracebacks import is_hidden

# Read once: a task may change its environment.
_ADDRESS, _STOPS_AT_FAILURE = settings.TERMINAL.get(), settings.POST_MORTEM.is_set()
_LONGEST_PATH = 4096

_Stack = list[tuple[FrameType, int]]


class _ByteByByte(io.FileIO):
    """Reads no further than asked, so that the rest of piped input is left for the next task."""

    def readinto(self, buffer: Any) -> int | None:
        return super().readinto(memoryview(buffer)[:1])


class _Terminal:
    """This process's use of the command's terminal."""

    def __init__(self) -> None:
        self.outputs = [1, 2]
        self.copy_folder = ""  # which stands for the top of the file system, in the paths of code
        self.has_seen_failure = self.was_quit = self.passes_stops = False
        self._lender: socket.socket | None = None
        self._own: dict[int, int] = {}
        self._stdin = sys.stdin

    def borrow(self) -> None:
        """Wait for our turn, and point standard input and all output at the terminal."""
        if self._lender:
            return
        task_logging.flush_output()
        lift_time_limits()
        self._lender = lender = socket.socket(socket.AF_UNIX)
        sandbox_protocol.call(lender, _ADDRESS)
        lender.sendall(sandbox_protocol.BORROWER.pack(os.getpid()))
        folder, (reading, writing), _, _ = socket.recv_fds(lender, _LONGEST_PATH, 2)
        self.copy_folder = os.fsdecode(folder).rstrip("/")
        self._own = {descriptor: os.dup(descriptor) for descriptor in (0, *self.outputs)}
        _point({0: reading} | {descriptor: os.dup(writing) for descriptor in self.outputs})
        os.close(writing)
        self._stdin = sys.stdin
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_ByteByByte(0, closefd=False)), "utf-8")

    def give_back(self) -> None:
        if self._lender:
            task_logging.flush_output()
            _point(self._own)
            self._lender.close()
            self._lender, sys.stdin = None, self._stdin


def _point(sources: dict[int, int]) -> None:
    """Make each descriptor what its source is, and close the source."""
    for descriptor, source in sources.items():
        os.dup2(source, descriptor, inheritable=descriptor <= 2)
        os.close(source)


_terminal = _Terminal()


def install(log: int) -> None:
    """Serve debuggers in this process, if a command has offered its terminal."""
    if not _ADDRESS:
        return
    _terminal.outputs.append(log)

    def audit(event: str, _: object) -> None:
        if event == "pdb.Pdb":
            _adapt_pdb()
        elif event == "builtins.breakpoint" and _will_stop():
            _terminal.borrow()  # already, as a debugger looks at the terminal when it is made

    sys.addaudithook(audit)


def _will_stop() -> bool:
    is_usual = sys.breakpointhook is sys.__breakpointhook__ and not debuggers.editor_is_attached()
    return is_usual and os.environ.get("PYTHONBREAKPOINT") != "0"


def lift_time_limits() -> None:
    """Have the log shown so far, and let no timeout end a process that a person is looking at."""
    timeouts.lift()
    current.supervisor().tell(Debugging())


def allow_for_editor() -> None:
    """An editor's debugger stops the process without telling us, so it gets no time limit."""
    if _ADDRESS and debuggers.editor_is_attached():
        lift_time_limits()


@contextmanager
def loading(file: str | None) -> Iterator[None]:
    """Stop at a file's top level only the first time that it is parsed. None for other loads."""
    if not _ADDRESS or (file and _is_first_load(file)):
        yield
        return
    usual, _terminal.passes_stops = sys.breakpointhook, True
    sys.breakpointhook = passing = lambda *_, **__: None
    try:
        yield
    finally:
        _terminal.passes_stops = False
        if sys.breakpointhook is passing:
            sys.breakpointhook = usual


def _is_first_load(file: str) -> bool:
    """The command's folder for bytecode is the one that all its processes share."""
    mark = Path(settings.BYTECODE_CACHE.get(), f"parsed-{zlib.crc32(os.fsencode(file))}")
    try:
        mark.mkdir(parents=True)
    except OSError:
        return False
    return True


def was_quit() -> bool:
    """Whether a person has quit the debugger, and so wants no more of the task."""
    return _terminal.was_quit


def stop_at(error: BaseException) -> None:
    """With --pdb, open the debugger where the attempt's first failure was raised."""
    if not _STOPS_AT_FAILURE or _terminal.has_seen_failure or current.attempt() is None:
        return
    _terminal.has_seen_failure = True
    _terminal.borrow()
    import pdb

    # Since Python 3.13 it can also go through the errors that led to this one.
    failure: Any = error if sys.version_info >= (3, 13) else error.__traceback__
    with suppress(SystemExit):
        pdb.post_mortem(failure)
    _terminal.give_back()


@cache
def _adapt_pdb() -> None:
    """Change the class, as `pdb.set_trace()` and the debuggers built on it make their own."""
    kind: Any = sys.modules["pdb"].Pdb
    interaction, get_stack, canonic = kind.interaction, kind.get_stack, kind.canonic

    @wraps(interaction)
    def on_terminal(debugger: Any, frame: FrameType | None, failure: object) -> None:
        has_left_task = frame and not _of_user(get_stack(debugger, frame, None)[0])
        if has_left_task or _terminal.passes_stops:
            debugger.set_continue()
        else:
            _terminal.borrow()
            debugger.mode = None  # or Python 3.14 would ask before it quits, and then exit
            interaction(debugger, frame, failure)
        _terminal.was_quit |= debugger.quitting
        if debugger.quitting or debugger.stoplineno == -1:
            _terminal.give_back()

    @wraps(get_stack)
    def from_users_code(debugger: Any, frame: FrameType | None, trace: Any) -> tuple[_Stack, int]:
        stack, at = get_stack(debugger, frame, trace)
        if not (theirs := _of_user(stack)):
            return stack, at
        return stack[theirs[0] :], max(0, (at if frame else theirs[-1]) - theirs[0])

    @wraps(canonic)
    def as_edited(debugger: Any, file: str) -> str:
        path: str = canonic(debugger, file)
        folder = _terminal.copy_folder
        return path.removeprefix(folder) if path.startswith(f"{folder}/") else path

    kind.interaction, kind.get_stack, kind.canonic = on_terminal, from_users_code, as_edited


def _of_user(stack: _Stack) -> list[int]:
    """The places of the frames that are not ours."""
    return [at for at, (frame, _) in enumerate(stack) if not is_hidden(frame.f_code.co_filename)]
