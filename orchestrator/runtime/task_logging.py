"""Sending what user code logs to the task's log, wherever it has pointed its standard output."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from orchestrator.authoring.logs import task_log


def _write_to_stdout(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


class _ToTaskLog(logging.Handler):
    """The root logger's handler, which writes each record as a line of the task's log."""

    write: Callable[[str], object] = staticmethod(_write_to_stdout)
    last_message = ""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self.write_line(record.created, record.levelname, self.format(record))
        except Exception:
            self.handleError(record)

    def write_line(self, created: float, level: str, message: str) -> None:
        moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(created))
        self.write(f"[{moment}] {level} - {message}\n")
        self.last_message = message


_HANDLER = _ToTaskLog()


def configure() -> None:
    root = logging.getLogger()
    if _HANDLER not in root.handlers:
        root.addHandler(_HANDLER)
        level = os.environ.get("AIRFLOW__LOGGING__LOGGING_LEVEL", "").upper()
        root.setLevel(logging.getLevelNamesMapping().get(level, logging.INFO))


def send_to(write: Callable[[str], object]) -> None:
    _HANDLER.write = write


def send_to_descriptor(descriptor: int) -> None:
    def write(text: str) -> None:
        if printed := sys.__stdout__:
            with suppress(OSError, ValueError, RuntimeError):  # closed, or in the midst of a write
                printed.flush()
        data = text.encode(errors="backslashreplace")
        while data:
            data = data[os.write(descriptor, data) :]

    send_to(write)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(Exception):  # user code may have closed or replaced it
            stream.flush()  # type: ignore[union-attr]


def log_failure(message: str) -> None:
    """Log an error so that it reaches the task's log, whatever the task has done to `logging`."""
    _HANDLER.last_message = ""
    with suppress(Exception):  # from a handler or filter of the user's
        task_log.error("%s", message)
    if message not in _HANDLER.last_message:
        _HANDLER.write_line(time.time(), "ERROR", message)
