"""Digesting what the inputs of a load are like now, to tell whether any of them has changed."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from orchestrator.core.spec.load_inputs import Input, Look

_LEFT_BY_PYTHON = "__pycache__"


class InputStates:
    """Looks at each path once. Those that are not absolute start from `top`."""

    def __init__(self, top: Path) -> None:
        self._top = top
        self._state = cache(self._look_at)
        self._content = cache(self._read_content)
        self._by_stem = cache(_by_stem)

    def digest(self, inputs: Iterable[Input]) -> str:
        return hashlib.sha256("\n".join(map(self._state, inputs)).encode()).hexdigest()

    def _look_at(self, each: Input) -> str:
        path = self._top / each.path
        found: object = None
        match each.look:
            case Look.NAMES:
                found = _names(path)
            case Look.ENTRIES:
                found = [(name, _size(path / name)) for name in _names(path)]
            case Look.TREE:
                found = _tree(path)
            case Look.DATA:
                files = (f"{folder}/{name}" for folder, names in _tree(path) for name in names)
                found = [(f, self._content(path / f)) for f in files if not f.endswith(".py")]
            case Look.MODULE:
                found, path = self._candidates(path), path.parent
        return hashlib.sha256(ascii((self._content(path), found)).encode()).hexdigest()

    def _candidates(self, module: Path) -> list[tuple[str, str]]:
        """The files and the folder that may be a module, and what makes that folder a package."""
        names = self._by_stem(module.parent).get(module.name, [])
        if module.name in names:
            inside = self._by_stem(module).get("__init__", [])
            names = [*names, *(f"{module.name}/{name}" for name in inside)]
        return [(name, self._content(module.parent / name)) for name in names]

    def _read_content(self, path: Path) -> str:
        try:
            mode = path.stat().st_mode
            if not stat.S_ISREG(mode):
                return "folder" if stat.S_ISDIR(mode) else "special"
            with path.open("rb") as file:
                return f"{mode & stat.S_IXUSR} {hashlib.file_digest(file, 'sha256').hexdigest()}"
        except NotADirectoryError:  # it is in a zip file
            return self._content(path.parent)
        except (OSError, ValueError) as error:
            return type(error).__name__


def _names(folder: Path) -> list[str]:
    try:
        return sorted(set(os.listdir(folder)) - {_LEFT_BY_PYTHON})  # noqa: PTH208
    except (OSError, ValueError):
        return []


def _by_stem(folder: Path) -> dict[str, list[str]]:
    found = defaultdict(list)
    for name in _names(folder):
        found[name.partition(".")[0]].append(name)
    return found


def _size(path: Path) -> int | None:
    try:
        return None if path.is_dir() else path.stat().st_size
    except OSError:
        return -1


def _tree(top: Path) -> list[tuple[str, list[str]]]:
    return sorted(
        (os.path.relpath(folder, top), sorted(files))
        for folder, _, files in os.walk(top)
        if not folder.endswith(_LEFT_BY_PYTHON)
    )
