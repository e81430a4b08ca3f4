"""Listing the paths that a DAG file looks at as it loads, also those where it finds nothing.

While they all stay as they are, the file need not be loaded again. What is installed is left out.
Native code opens files unseen, so a load that has any may depend on all the data in its bundle.
"""

# ruff: noqa: PTH100, PTH112, PTH118

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder, PathFinder
from types import ModuleType
from typing import Any

from orchestrator.core.spec.load_inputs import Input, Look
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.tracing.clock_use import reads_clock
from orchestrator.runtime.tracing.outside_reads import machine_folders, may_read_unseen
from orchestrator.runtime.tracing.wrapping import wrapped

_LOOKS = {"os.listdir": Look.NAMES, "os.scandir": Look.ENTRIES}
_NATIVE_OPENS = frozenset({"sqlite3.connect", "ctypes.dlopen"})
_STANDARD_READERS = frozenset({"_dbm", "_gdbm"})
_IN_EVERY_PROCESS = "psutil."  # and it reads only of the system
_GLOBS = frozenset({"pathlib.Path.glob", "pathlib.Path.rglob"})
_CHANGES = frozenset(
    f"os.{name}"
    for name in ("chmod", "link", "mkdir", "remove", "rename", "rmdir", "symlink", "truncate")
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT
_IMPORT_SYSTEM = "<frozen importlib._bootstrap_external>"


class InputTracer:
    """Records the inputs of a load."""

    def __init__(self, bundle: Bundle) -> None:
        self._homes = (f"{bundle.home}/", f"{os.path.realpath(bundle.home)}/")
        self._left_out = machine_folders()
        self._found: set[Input] = set()
        self._executed: set[str] = set()  # the bundle's files
        self._is_on, self._is_complete = False, True
        sys.addaudithook(self._audit)

    def inputs(self) -> tuple[Input, ...] | None:
        """None if some are not known, or if the load has changed its bundle."""
        if any(_reads_natively(name, module) for name, module in list(sys.modules.items())):
            self._see(Look.DATA, self._homes[0])
        if reads_clock(self._executed):
            self._see(Look.CLOCK, self._homes[0])
        return tuple(sorted(self._found)) if self._is_complete else None

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            for name in ("stat", "lstat", "access"):  # Python has no audit event for these
                stack.enter_context(wrapped(os, name, self._around_stat))
            stack.enter_context(wrapped(PathFinder, "find_spec", self._around_search))
            stack.enter_context(wrapped(FileFinder, "find_spec", self._around_folder_search))
            self._is_on = True
            try:
                yield
            finally:
                self._is_on = False

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_on:
            return
        if event == "open":
            self._see_open(arguments[0], arguments[2])
        elif event == "exec":  # its source is not opened if it has bytecode beside it
            if (file := getattr(arguments[0], "co_filename", "")).startswith("/"):
                self._see(Look.CONTENT, file)
                if file.startswith(self._homes):
                    self._executed.add(file)
        elif event in _LOOKS:
            # An import lists a folder, but depends only on the name that it looks for.
            if sys._getframe(1).f_code.co_filename != _IMPORT_SYSTEM:
                self._see(_LOOKS[event], arguments[0] or ".")
        elif event in _NATIVE_OPENS and arguments[0]:
            self._see(Look.CONTENT, arguments[0])
            self._see(Look.DATA, self._homes[0])
        elif event in _GLOBS:  # which may test names with a `stat` that is not the wrapped one
            self._see(Look.TREE, arguments[0])
            self._is_complete &= ".." not in str(arguments[1])
        elif event in _CHANGES:
            self._is_complete &= not any(map(self._is_in_bundle, arguments[:2]))

    def _see_open(self, path: Any, flags: int) -> None:
        if self._is_in_bundle(path):
            # What is read by way of an open folder cannot be followed.
            self._is_complete &= not (flags & _WRITING or os.path.isdir(path))
        if not flags & os.O_WRONLY:
            self._see(Look.CONTENT, path)

    def _is_in_bundle(self, path: Any) -> bool:
        return (whole := _absolute(path)) is not None and f"{whole}/".startswith(self._homes)

    def _see(self, look: Look, path: Any) -> None:
        if (whole := _absolute(path)) is None:
            return
        if f"{whole}/".startswith(self._homes) or not f"{whole}/".startswith(self._left_out):
            self._found.add(Input(look, whole))
            self._is_complete &= whole.isprintable()  # or it could not be sent

    def _see_import(self, name: str, folders: Sequence[Any]) -> None:
        for folder in folders:
            if isinstance(folder, str) and (
                folder.startswith(self._homes) or not f"{folder}/".startswith(self._left_out)
            ):
                self._see(Look.MODULE, os.path.join(folder, name.rpartition(".")[2]))

    def _around_stat(self, original: Callable[..., Any], *given: Any, **named: Any) -> Any:
        self._see(Look.CONTENT, given[0] if given else named.get("path"))
        return original(*given, **named)

    def _around_search(
        self, original: Callable[..., Any], fullname: str, path: Any = None, target: Any = None
    ) -> Any:
        """This sees the zip files and the missing folders too, which have no `FileFinder`."""
        self._see_import(fullname, sys.path if path is None else list(path))
        return original(fullname, path, target)

    def _around_folder_search(
        self, original: Callable[..., Any], finder: FileFinder, fullname: str, target: Any = None
    ) -> Any:
        self._see_import(fullname, [finder.path])
        return original(finder, fullname, target)


def _reads_natively(name: str, module: object) -> bool:
    file = str(vars(module).get("__file__")) if type(module) is ModuleType else ""  # not if lazy
    is_native = file.endswith(tuple(EXTENSION_SUFFIXES)) and not name.startswith(_IN_EVERY_PROCESS)
    return name in _STANDARD_READERS or (is_native and may_read_unseen(name, file))


def _absolute(path: Any) -> str | None:
    """None for what is no path, such as a file descriptor, and for cached bytecode."""
    if not isinstance(path, str | bytes | os.PathLike):
        return None
    whole = os.path.abspath(os.fsdecode(path))
    return None if "/__pycache__" in whole else whole
