"""Downloading bundles, and unpacking them into a folder on this machine."""

import shutil
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

from cachetools import LRUCache

from orchestrator.bundle.unpack import unpack
from orchestrator.core import limits
from orchestrator.protocol.cluster.bundles import BundleCode, DownloadBundle
from orchestrator.supervision.cluster_client import ClusterClient

_KEEP_SECONDS = 30 * 24 * 3600


class BundleCache:
    """Keeps unpacked bundles by digest, until unused for 30 days. Workers can share the folder."""

    def __init__(self, cluster: ClusterClient, folder: Path) -> None:
        self._cluster, self._folder = cluster, folder
        self._unpacking = threading.Lock()
        # What could not be unpacked is tried again without a claim, and so without a download.
        self._not_unpacked: LRUCache[str, bytes] = LRUCache(limits.BUNDLE_BYTES, len)

    def root_of(self, code: BundleCode) -> Path:
        """Return the folder that the bundle's imports start in, and unpack it first if need be."""
        place = self._folder / code.digest
        try:
            (place / ".used").touch()
        except FileNotFoundError:
            with self._unpacking:
                if not place.exists():
                    self._download_and_unpack(code.digest, place)
        return place / code.root

    def _download_and_unpack(self, digest: str, place: Path) -> None:
        if digest not in self._not_unpacked:
            self._not_unpacked[digest] = self._cluster.call(DownloadBundle(digest))
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._prune()
        draft = Path(tempfile.mkdtemp(dir=self._folder))
        try:
            unpack(self._not_unpacked[digest], draft)
            (draft / ".used").touch()
            with suppress(OSError):  # another worker was quicker
                draft.rename(place)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        del self._not_unpacked[digest]

    def _prune(self) -> None:
        for marker in self._folder.glob("*/.used"):
            with suppress(OSError):
                if time.time() - marker.stat().st_mtime > _KEEP_SECONDS:
                    shutil.rmtree(marker.parent)
