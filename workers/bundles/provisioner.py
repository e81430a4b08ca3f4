"""Getting a version of a DAG ready to run on this machine: its files, and its Python."""

import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from cachetools import LRUCache, cached

from orchestrator.protocol.cluster.bundles import (
    BundleCode,
    BundleVersion,
    DagFile,
    GetBundleVersion,
    GetDagFile,
)
from orchestrator.protocol.jobs import Source
from orchestrator.supervision.cluster_client import ClusterClient
from workers.sandbox.preloads import Preload

# A DAG counts as 25, and as one more for each pinned task: some 4,000 ordinary DAGs.
_CACHED_FILES = 100_000
_DAG_WEIGHT = 25


class Provisioner:
    """Finds the code of DAG versions, and remembers it, since a stored version never changes."""

    def __init__(
        self,
        cluster: ClusterClient,
        root_of: Callable[[BundleCode], Path],
        python_for: Callable[[Path, str | None], str],
    ) -> None:
        """`root_of` puts a bundle on the disk, and `python_for` installs its requirements."""
        self._cluster = cluster
        self.root_of, self.python_for = root_of, python_for
        files: LRUCache[Any, DagFile] = LRUCache(_CACHED_FILES, _weight)
        self.file_of = cached(files, lock=threading.Lock())(self._fetch_file)
        self._version = lru_cache(maxsize=16)(self._fetch_version)
        self._code_and_libraries = lru_cache(maxsize=4096)(self._pick_from_version)
        self._prepared = lru_cache(maxsize=64)(self._prepare)

    def prepare(self, dag_version_id: int) -> tuple[Source, Preload]:
        """Return where the DAG's file is, and what a fork server should have ready for it."""
        # The disk is looked at once a second, rather than for each attempt of a busy DAG.
        return self._prepared(dag_version_id, int(time.monotonic()))

    def libraries_of(self, version_id: int, file: str) -> tuple[str, ...]:
        """What can be imported ahead of a file, in a version that has been accepted."""
        return self._code_and_libraries(version_id, file)[1]

    def _prepare(self, dag_version_id: int, second: int) -> tuple[Source, Preload]:
        file = self.file_of(dag_version_id)
        code, libraries = self._code_and_libraries(file.version_id, file.file)
        root = self.root_of(code)
        source = Source(str(root), file.file, file.dialect)
        # Plugins load ahead of the file, and in each attempt, so its load cannot be shared.
        shared = None if file.has_plugins else source
        python = self.python_for(root, code.lock)
        return source, Preload(python, libraries, shared, source.root, file.dialect.version)

    def _pick_from_version(self, version_id: int, file: str) -> tuple[BundleCode, tuple[str, ...]]:
        version = self._version(version_id)
        return version.code, tuple(version.libraries.get(file, ()))

    def _fetch_file(self, dag_version_id: int) -> DagFile:
        return self._cluster.call(GetDagFile(dag_version_id))

    def _fetch_version(self, version_id: int) -> BundleVersion:
        return self._cluster.call(GetBundleVersion(version_id))


def _weight(file: DagFile) -> int:
    return min(_DAG_WEIGHT + len(file.pins), _CACHED_FILES)
