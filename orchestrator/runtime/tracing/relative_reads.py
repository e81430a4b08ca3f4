"""Noting what a local run reads from the user's current folder, which a worker does not have."""

# ruff: noqa: PTH109, PTH116, PTH120, PTH123

import os
import sys
from typing import Any

from orchestrator.config import settings

# Set only by `check` and `run`: an empty file, made as they start, for the paths.
_RECORD = settings.RELATIVE_READS.get()


def watch() -> None:
    if not _RECORD:
        return
    record, folder = _RECORD, os.getcwd()
    started_at = os.stat(os.path.dirname(record)).st_mtime

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or arguments[1] is None or arguments[2] & os.O_ACCMODE != os.O_RDONLY:
            return
        if isinstance(arguments[0], int) or (path := os.fsdecode(arguments[0])).startswith("/"):
            return
        try:
            if os.getcwd() == folder and os.stat(path).st_mtime < started_at:
                with open(record, "ab") as paths:
                    paths.write(os.fsencode(path) + b"\0")
        except OSError:  # it is not there, as on a worker
            return

    sys.addaudithook(audit)
