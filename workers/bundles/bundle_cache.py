"""Getting a version's files and Python environment onto this machine."""

import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from orchestrator.bundle.unpack import unpack
from orchestrator.core.spec.dag import Pinned
from orchestrator.core.spec.reloads import pins_of
from orchestrator.protocol.jobs import Source
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.db.database import Database, retry_on_outage
from workers.sandbox.sandbox import Image

_KEEP_SECONDS = 30 * 24 * 3600


class Code:
    def __init__(
        self,
        database: Database,
        root_of: Callable[[bundles.Code], Path],
        python_for: Callable[[Path, str | None], str],
    ) -> None:
        self._database = database
        self.root_of, self.python_for = root_of, python_for
        self._describe = lru_cache(maxsize=4096)(self._look_up)
        self._version = lru_cache(maxsize=16)(self._read_version)
        self.pins = lru_cache(maxsize=64)(self._read_pins)
        self._prepared = lru_cache(maxsize=64)(self._prepare)

    def prepare(self, dag_version_id: int) -> tuple[Source, Image]:
        """Looks at the disk once a second, rather than for each attempt of a busy DAG."""
        return self._prepared(dag_version_id, int(time.monotonic()))

    def _prepare(self, dag_version_id: int, second: int) -> tuple[Source, Image]:
        code, source, libraries = retry_on_outage(lambda: self._describe(dag_version_id))
        root = self.root_of(code)
        source = Source(str(root), source.file, source.dialect)
        return source, Image(self.python_for(root, code.lock), libraries, source)

    def _look_up(self, dag_version_id: int) -> tuple[bundles.Code, Source, tuple[str, ...]]:
        with self._database.connect() as db:
            spec, version_id = dags.spec_and_version(db, dag_version_id)
        version = self._version(version_id)
        libraries = tuple(version.libraries.get(spec.file, ()))
        return version.code, Source("", spec.file, spec.dialect), libraries

    def _read_pins(self, dag_version_id: int) -> dict[str, Pinned]:
        with self._database.connect() as db:
            return pins_of(dags.spec(db, dag_version_id))

    def _read_version(self, version_id: int) -> bundles.Version:
        with self._database.connect() as db:
            return bundles.version(db, version_id)


class BundleCache:
    """Unpacked archives, by digest. Several workers can share the folder."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._unpacking = threading.Lock()

    def root_of(self, code: bundles.Code) -> Path:
        place = self._folder / code.digest
        try:
            (place / ".used").touch()
        except FileNotFoundError:
            with self._unpacking:
                if not place.exists():
                    self._fetch(code.digest, place)
        return place / code.root

    def _fetch(self, digest: str, place: Path) -> None:
        def download() -> bytes:
            with self._database.connect() as db:
                return bundles.archive(db, digest)

        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._prune()
        draft = Path(tempfile.mkdtemp(dir=self._folder))
        try:
            unpack(retry_on_outage(download), draft)
            (draft / ".used").touch()
            with suppress(OSError):  # another worker was quicker
                draft.rename(place)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def _prune(self) -> None:
        for marker in self._folder.glob("*/.used"):
            with suppress(OSError):
                if time.time() - marker.stat().st_mtime > _KEEP_SECONDS:
                    shutil.rmtree(marker.parent)
