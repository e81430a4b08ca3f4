"""A child process that logs to a file and does not outlive this one."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from orchestrator.core.errors import Unreachable
from orchestrator.standalone.accounts import Account
from orchestrator.standalone.files import owner_only, write_private

_POLL_SECONDS = 0.02
_URGENT_SECONDS = 10
_LOG_BYTES_KEPT = 10_000_000
_TAIL_BYTES = 200_000
_TAIL_LINES = 20

# Its input is the child's pid, and ends when we die, however we die. Unlike Linux's parent-death
# signal, this works on every system and does not fire when only the starting thread ends.
_WATCHDOG = """
read -r pid || exit
read -r _
kill -s "$1" -- "-$pid"
kill -s CONT -- "-$pid"
for _ in 1 2 3 4 5; do kill -s 0 -- "-$pid" || exit; sleep 1; done
kill -s KILL -- "-$pid"
"""


@dataclass(frozen=True)
class StopPolicy:
    """How to end a program: ask, give it some seconds, then insist."""

    ask: signal.Signals = signal.SIGTERM
    seconds: float = 5
    insist: signal.Signals = signal.SIGKILL


class ChildProcess:
    """One run of a program, in a session of its own so that Ctrl-C reaches only us."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        *,
        logs: Path,
        environment: Mapping[str, str],
        stopping: StopPolicy,
        account: Account | None = None,
        descriptors: Sequence[int] = (),
        stdin: bytes = b"",
    ) -> None:
        self.name = name
        self.log = logs / f"{name}.log"
        self._stopping = stopping
        self._record = _record_of(name, logs)
        self._process_tree: list[psutil.Process] = []
        self._asked_at: float | None = None
        kill_leftover(name, logs)
        _rotate_if_large(self.log)
        self._watchdog = _start_watchdog(stopping.insist)
        with open(self.log, "ab", opener=owner_only) as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                pass_fds=descriptors,
                start_new_session=True,
                preexec_fn=self._report_to_watchdog,
                cwd="/" if account else None,
                user=account.uid if account else None,
                group=account.gid if account else None,
                extra_groups=[] if account else None,
            )
        with suppress(psutil.NoSuchProcess):
            write_private(self._record, _identity(psutil.Process(self.pid)))
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(stdin)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def exit_code(self) -> int | None:
        """The program's exit code, or None while it runs."""
        if self._process.poll() is not None and self._watchdog.returncode is None:
            # The pid may now be given to a stranger.
            self._watchdog.kill()
            self._watchdog.communicate()
            self._record.unlink(missing_ok=True)
        return self._process.returncode

    def listens_on(self, port: int) -> bool:
        """Whether it listens on the port. An answer from the port could be another program's."""
        try:
            sockets = psutil.Process(self.pid).net_connections("tcp4")
        except psutil.NoSuchProcess:
            return False
        return any(s.status == psutil.CONN_LISTEN and s.laddr[1] == port for s in sockets)

    def output(self) -> str:
        """Return the end of what this run has written to its log."""
        with self.log.open("rb") as log:
            log.seek(max(self._log_start, self.log.stat().st_size - _TAIL_BYTES))
            return log.read().decode(errors="replace")

    def failure(self, what_happened: str) -> Unreachable:
        """Make an error that says what happened, with the last lines of the log."""
        tail = "".join(f"\n  {line}" for line in self.output().splitlines()[-_TAIL_LINES:])
        return Unreachable(f"{self.name} {what_happened}. The end of {self.log}:{tail}")

    def wait_until(self, is_ready: Callable[[], bool], seconds: float) -> None:
        if not wait_for(lambda: self.exit_code is not None or is_ready(), seconds):
            raise self.failure(f"was not ready after {seconds:g} seconds")
        if self.exit_code is not None:
            raise self.failure("could not start")

    def finish(self) -> None:
        """Wait for a program that should end by itself, and raise if it fails."""
        try:
            self._process.wait()
        finally:
            self.stop()
        if self.exit_code != 0:
            raise self.failure("failed")

    def ask_to_stop(self) -> None:
        if self._asked_at is not None or self.exit_code is not None:
            return
        self._asked_at = time.monotonic()
        self._remember_tree()
        # A frozen process would never see the request.
        _send(signal.SIGCONT, self._process_tree)
        self._process.send_signal(self._stopping.ask)

    def stop(self, hurry: Callable[[], bool] = lambda: False) -> None:
        """Stop the program, and return when it and its descendants are gone."""
        self.ask_to_stop()
        waited = time.monotonic() - self._asked_at if self._asked_at else 0
        wait_for(lambda: self.exit_code is not None or hurry(), self._stopping.seconds - waited)
        if self.exit_code is None:
            self._remember_tree()
            self._process.send_signal(self._stopping.insist)
            wait_for(lambda: self.exit_code is not None, _URGENT_SECONDS)
        kill(self._process_tree)
        wait_for(lambda: self.exit_code is not None, _URGENT_SECONDS)

    def _report_to_watchdog(self) -> None:
        """Tell the watchdog the child's pid.

        Runs in the child before its program does, so that it is never unwatched.
        """
        assert self._watchdog.stdin
        os.write(self._watchdog.stdin.fileno(), b"%d\n" % os.getpid())

    def _remember_tree(self) -> None:
        self._process_tree += _tree_of(self.pid)


def kill_leftover(name: str, logs: Path) -> None:
    """Kill an earlier run whose watchdog died along with its parent."""
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        recorded = _record_of(name, logs).read_text()
        process = psutil.Process(int(recorded.partition(" ")[0]))
        if _identity(process) == recorded:
            kill(_tree_of(process.pid))


def kill(processes: Sequence[psutil.Process]) -> None:
    _send(signal.SIGKILL, processes)
    wait_for(lambda: not any(map(_is_alive, processes)), _URGENT_SECONDS)


def wait_for(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _start_watchdog(final_signal: signal.Signals) -> subprocess.Popen[bytes]:
    """Start a shell that kills the child if we die."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "watchdog", final_signal.name.removeprefix("SIG")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": "/usr/bin:/bin"},
        start_new_session=True,
    )


def _record_of(name: str, logs: Path) -> Path:
    return logs / f".{name}.pid"


def _identity(process: psutil.Process) -> str:
    """Return text that tells the process from a later one with the same pid."""
    return f"{process.pid} {process.create_time()}"


def _tree_of(pid: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def _send(number: signal.Signals, processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _rotate_if_large(log: Path) -> None:
    if log.exists() and log.stat().st_size > _LOG_BYTES_KEPT:
        log.replace(log.with_suffix(".log.1"))
