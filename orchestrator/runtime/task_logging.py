"""Sending what user code logs to its standard output, which is the task's log."""

import logging
import os
import sys
import time


class _ToStandardOutput(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        try:
            moment = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(record.created))
            sys.stdout.write(f"[{moment}] {record.levelname} - {self.format(record)}\n")
            sys.stdout.flush()
        except Exception:
            self.handleError(record)


_HANDLER = _ToStandardOutput()


def configure() -> None:
    root = logging.getLogger()
    if _HANDLER not in root.handlers:
        root.addHandler(_HANDLER)
        level = os.environ.get("AIRFLOW__LOGGING__LOGGING_LEVEL", "").upper()
        root.setLevel(logging.getLevelNamesMapping().get(level, logging.INFO))
