"""What installed packages register for Airflow: plugins and policies.

A bundle's requirements come before the worker's own packages on the path. What is registered on
the worker is found all the same, and is imported from there.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


# The path before any bundle is on it. A bundle's environment has this link to the worker's.
REQUIREMENTS_PATH = [each for each in sys.path if os.path.isfile(f"{each}/zz_worker.pth")]  # noqa: PTH113
WORKER_PATH = [each for each in sys.path if each not in REQUIREMENTS_PATH]


class _WorkerPackages(MetaPathFinder):
    """Finds the packages of the worker's entry points, whatever else has their names."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(fullname, WORKER_PATH) if fullname in self.names else None
        return spec if spec and spec.origin else None  # a namespace package spans both


_FINDER = _WorkerPackages()


def registered(group: str) -> tuple[list[EntryPoint], list[EntryPoint]]:
    """The entry points of a group: the worker's, and those that a bundle's requirements add.

    Most installations have none, and are spared the import of `importlib.metadata`.
    """
    of_worker, required = (
        {entry.value: entry for folder in path for entry in _entries_in(folder, group)}
        for path in (WORKER_PATH, REQUIREMENTS_PATH)
    )
    # A bundle may still choose the version of a provider.
    _FINDER.names |= {entry.module.partition(".")[0] for entry in of_worker.values()} - {"airflow"}
    if _FINDER.names and REQUIREMENTS_PATH and _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    return [*of_worker.values()], [required[name] for name in required if name not in of_worker]


def _entries_in(folder: str, group: str) -> Iterator[EntryPoint]:
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(folder or ".")  # noqa: PTH208
    for name in sorted(name for name in names if name.endswith((".dist-info", ".egg-info"))):
        if _mentions(metadata := os.path.join(folder, name), group):  # noqa: PTH118
            from importlib.metadata import Distribution

            yield from Distribution.at(metadata).entry_points.select(group=group)


def _mentions(metadata: str, group: str) -> bool:
    with suppress(OSError), open(f"{metadata}/entry_points.txt", "rb") as file:  # noqa: PTH123
        return f"[{group}]".encode() in file.read()
    return False
