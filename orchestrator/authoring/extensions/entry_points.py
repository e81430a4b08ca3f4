"""What installed packages register for Airflow: plugins and policies.

A bundle's requirements come before the worker's own packages on the path. What is registered on
the worker is found all the same, and is imported from there.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

PLUGINS = "airflow.plugins"
_PROVIDER_INFO = r"\[apache_airflow_provider\]\s*[\w-]+\s*=\s*([\w.]+)"
_PLUGIN_CLASS = r"""["']plugin-class["']\s*:\s*["']([\w.]+)\.(\w+)["']"""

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
        metadata = os.path.join(folder, name)  # noqa: PTH118
        listed = _text_of(f"{metadata}/entry_points.txt")
        if f"[{group}]" in listed:
            from importlib.metadata import Distribution

            yield from Distribution.at(metadata).entry_points.select(group=group)
        if group == PLUGINS and (provider := re.search(_PROVIDER_INFO, listed)):
            yield from _plugins_of_provider(f"{folder or '.'}/{provider[1].replace('.', '/')}")


def _plugins_of_provider(stem: str) -> Iterator[EntryPoint]:
    """Those that its `get_provider_info` names. That is read, as to import it may take long."""
    text = _text_of(f"{stem}.py") or _text_of(f"{stem}/__init__.py")
    for module, name in re.findall(_PLUGIN_CLASS, text):
        from importlib.metadata import EntryPoint

        yield EntryPoint(name, f"{module}:{name}", PLUGINS)


def _text_of(file: str) -> str:
    with suppress(OSError), open(file, "rb") as opened:  # noqa: PTH123
        return opened.read().decode(errors="replace")
    return ""
