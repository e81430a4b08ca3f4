"""A folder of DAG files, and how its modules are imported."""

# ruff: noqa: PTH112, PTH118, PTH120

import marshal
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import (
    BYTECODE_SUFFIXES,
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    ModuleSpec,
    PathFinder,
    SourceFileLoader,
    SourcelessFileLoader,
)
from importlib.util import source_hash
from types import CodeType, ModuleType

from orchestrator.bundle.layout import COMPANIONS, Folders
from orchestrator.config import settings

# What our own installation may put on `sys.path`, before the user's folders.
_OUR_NAMES = frozenset({"workers", "dags", "tests", "docs", "deploy", "benchmarks"})
# What `Bundle.activate` puts in the environment.
FOLDER_VARIABLES = ("AIRFLOW_HOME", "AIRFLOW__CORE__DAGS_FOLDER", "AIRFLOW__CORE__PLUGINS_FOLDER")

# Read once: a task's own environment may not have it.
_BYTECODE_FOLDER = settings.BYTECODE_CACHE.get()


class CachingLoader(SourceFileLoader):
    """Loads user code, with its bytecode cached by content and away from the user's folder."""

    def get_data(self, path: str) -> bytes:
        try:
            return super().get_data(path)
        except NotADirectoryError:
            from orchestrator.bundle import zipped

            return zipped.read_bytes(path)

    def get_code(self, fullname: str) -> CodeType:
        source = self.get_data(self.path)
        if not _BYTECODE_FOLDER:
            return self.source_to_code(source, self.path)
        # The code holds its path, and `source_hash` differs between versions of Python.
        name = source_hash(os.fsencode(self.path)).hex() + source_hash(source).hex()
        entry = f"{_BYTECODE_FOLDER}/{name}"
        with suppress(OSError, EOFError, ValueError, TypeError):
            cached: CodeType = marshal.loads(self.get_data(entry))
            return cached
        code = self.source_to_code(source, self.path)
        self.set_data(entry, marshal.dumps(code))  # atomic, and silent if it cannot write
        return code


class Bundle(MetaPathFinder):
    """A folder of DAG files on this machine: its layout, and the finder for its modules.

    Paths are text here: every attempt builds a bundle, and `pathlib` is slow in a fresh fork.
    """

    loader: type[CachingLoader] = CachingLoader

    def __init__(self, root: str) -> None:
        self.root = root
        self.home, self.dags_folder, self.policy_folders = folders = Folders.of(root)
        self.is_project = self.dags_folder != root
        self.paths = folders.search_path()
        self._folders: tuple[str, ...] = (os.path.join(root, ""),)
        if self.home != self.dags_folder:
            self._folders += tuple(f"{self.home}/{name}/" for name in COMPANIONS)

    def holds(self, path: str) -> bool:
        """Whether a file is the user's own code, and no library kept in their folder."""
        return path.startswith(self._folders) and "/site-packages/" not in path

    def relative(self, path: str) -> str:
        return os.path.relpath(path, self.root)

    def activate(self) -> None:
        """Make its modules importable, after the standard library and installed packages."""
        if self.dags_folder in _active:
            return
        _active.add(self.dags_folder)
        sys.path += [path for path in self.paths if path not in sys.path]
        sys.meta_path.insert(0, self)
        sys.path_hooks.insert(0, self._finder_for)
        for path in self.paths:
            sys.path_importer_cache.pop(path, None)
        os.environ.setdefault("AIRFLOW_HOME", self.home)
        os.environ.setdefault("AIRFLOW__CORE__DAGS_FOLDER", self.dags_folder)
        if f"{self.home}/plugins" in self.paths:
            os.environ.setdefault("AIRFLOW__CORE__PLUGINS_FOLDER", f"{self.home}/plugins")

    def archive_of(self, file: str) -> str | None:
        """The zip file that holds a DAG file, and from which that imports its helpers."""
        folder = os.path.dirname(f"{self.root}/{file}")
        return folder if folder.endswith(".zip") and not os.path.isdir(folder) else None

    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in _OUR_NAMES or not (spec := PathFinder.find_spec(fullname, self.paths)):
            return None
        if spec.origin is None:  # a namespace package would look at `sys.path` again
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec

    def _finder_for(self, folder: str) -> FileFinder:
        if not ((folder == self.home or self.holds(f"{folder}/")) and os.path.isdir(folder)):
            raise ImportError
        return FileFinder(
            folder,
            (ExtensionFileLoader, EXTENSION_SUFFIXES),
            (self.loader, SOURCE_SUFFIXES),
            (SourcelessFileLoader, BYTECODE_SUFFIXES),
        )


_active: set[str] = set()
