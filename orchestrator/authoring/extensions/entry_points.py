"""What installed packages register for Airflow: plugins and policies."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


def registered(group: str) -> list[EntryPoint]:
    """The entry points of a group.

    Most installations have none, and are spared the import of `importlib.metadata`.
    """
    if not any(_mentions(folder, f"[{group}]".encode()) for folder in sys.path):
        return []
    from importlib.metadata import entry_points

    return list(entry_points(group=group))


def _mentions(folder: str, heading: bytes) -> bool:
    with suppress(OSError):
        for name in os.listdir(folder or "."):  # noqa: PTH208
            if name.endswith((".dist-info", ".egg-info")):
                path = os.path.join(folder, name, "entry_points.txt")  # noqa: PTH118
                with suppress(OSError), open(path, "rb") as file:  # noqa: PTH123
                    if heading in file.read():
                        return True
    return False
