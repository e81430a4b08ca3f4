"""Running a program whose output goes to the task's log as it comes."""

import codecs
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Container, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from orchestrator.authoring.config.connections import BaseHook
from orchestrator.core import limits

# JSON writes a character in at most 12 bytes, and nearly all in at most 6.
LONGEST_LAST_LINE = limits.XCOM_BYTES // 6 - 1
_CHUNK_BYTES = 64 * 1024


class SubprocessResult(NamedTuple):
    """How a program ended."""

    exit_code: int
    output: str | None  # the last line; None if it is longer than LONGEST_LAST_LINE


class SubprocessHook(BaseHook):
    """Runs a program in a process group of its own, and can stop that group."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sub_process: subprocess.Popen[bytes] | None = None
        self._terminated: object = None

    def run_command(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        output_encoding: str = "utf-8",
        cwd: str | os.PathLike[str] | None = None,
    ) -> SubprocessResult:
        """Run a program to its end. Without `cwd`, it runs in an empty, temporary folder."""
        output = _Output(output_encoding)
        with ExitStack() as stack:
            folder = cwd or stack.enter_context(
                tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
            )
            self.sub_process = process = subprocess.Popen(
                list(map(os_bytes, command)),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=folder,
                env=None if env is None else {os_bytes(k): os_bytes(v) for k, v in env.items()},
                start_new_session=True,
            )
            assert process.stdout
            pipe = stack.enter_context(process.stdout).fileno()
            try:
                output.relay(pipe)
                process.wait()
            except BaseException:
                self._stop(process)
                os.set_blocking(pipe, False)
                with suppress(BlockingIOError):
                    output.write(os.read(pipe, _CHUNK_BYTES))
                raise
            finally:
                self.sub_process = None
        return SubprocessResult(process.returncode, output.last_line())

    def send_sigterm(self) -> None:
        """Ask the program to stop. Only once, so that a script's clean-up is not interrupted."""
        if self.sub_process and self.sub_process is not self._terminated:
            self._terminated = self.sub_process
            _signal_group(self.sub_process, signal.SIGTERM)

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        """End the program within half of our own grace period, leaving the rest for callbacks."""
        self.send_sigterm()
        with suppress(subprocess.TimeoutExpired):
            process.wait(limits.KILL_GRACE_SECONDS / 2)
        _signal_group(process, signal.SIGKILL)
        process.wait()


class _Output:
    """Copies a program's output to ours, and remembers only its last line."""

    def __init__(self, encoding: str) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)("backslashreplace")
        self._pieces: list[str] = []
        self._length = 0
        self._line_has_ended = True

    def relay(self, pipe: int) -> None:
        while chunk := os.read(pipe, _CHUNK_BYTES):
            self.write(chunk)
        self.write(b"")
        if not self._line_has_ended:
            print(flush=True)

    def write(self, chunk: bytes) -> None:
        if text := self._decoder.decode(chunk, final=not chunk):
            sys.stdout.write(text)
            sys.stdout.flush()
            self._remember(text)

    def last_line(self) -> str | None:
        return "".join(self._pieces).rstrip() if self._length <= LONGEST_LAST_LINE else None

    def _remember(self, text: str) -> None:
        _, line_break, piece = text.removesuffix("\n").rpartition("\n")
        if line_break or self._line_has_ended:
            self._pieces, self._length = [], 0
        self._line_has_ended = text.endswith("\n")
        self._length += len(piece)
        if self._length <= LONGEST_LAST_LINE:
            self._pieces.append(piece)


def os_bytes(text: str) -> bytes:
    """Encode text as the worker's system does, or as UTF-8 if that fails, as in an ASCII locale."""
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        return text.encode(errors="surrogateescape")


def exit_codes(codes: int | Container[int] | None) -> Container[int]:
    if isinstance(codes, int):
        return [codes]
    if isinstance(codes, str):
        raise TypeError(f"An exit code must be a number, not the text {codes!r}.")
    return [] if codes is None else codes


def describe_exit(code: int) -> str:
    """Say how a program ended, in words that follow "The command"."""
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"ended with exit code {code}"


def _signal_group(process: subprocess.Popen[bytes], number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)
