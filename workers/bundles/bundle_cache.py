"""Downloading bundles, unpacking them into a folder on this machine, and freeing them again.

Each version has files of its own, as tasks may write to them. So room is saved by deleting a
version as soon as nothing needs it.
"""

import fcntl
import logging
import os
import re
import secrets
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cachetools import LRUCache

from orchestrator.bundle.unpack import unpack
from orchestrator.core import limits
from orchestrator.core.errors import OrchestratorError
from orchestrator.protocol.cluster.bundles import BundleCode, DownloadBundle, GetBundleNeeds
from orchestrator.supervision.cluster_client import ClusterClient
from workers.bundles import bytecode

log = logging.getLogger(__name__)

_DIGEST = re.compile("[0-9a-f]{64}")
_USED, _DRAFT, _DELETED = ".used", "tmp", "deleted-"
_KEEP_SECONDS = 30 * 24 * 3600
_DRAFT_SECONDS = 24 * 3600  # after which the worker that was unpacking it must have died
# A caller may go on using an answer of `root_of` for new work, for less than this.
_REMEMBERED_SECONDS = 2.0
_SHORTEST_WAIT, _LONGEST_WAIT = 1.0, 60.0


@dataclass
class _Hold:
    """A shared lock on the marker in a version's folder, so that no other worker deletes that."""

    descriptor: int
    used_at: float


class BundleCache:
    """Keeps unpacked bundles by digest. Workers can share the folder."""

    def __init__(self, cluster: ClusterClient, folder: Path, bytecode_folder: Path) -> None:
        self._cluster, self._folder, self._bytecode_folder = cluster, folder, bytecode_folder
        self._unpacking, self._holding = threading.Lock(), threading.Lock()
        self._holds: dict[str, _Hold] = {}
        self._has_unpacked = threading.Event()
        # What could not be unpacked is tried again without a claim, and so without a download.
        self._not_unpacked: LRUCache[str, bytes] = LRUCache(limits.BUNDLE_BYTES, len)

    def root_of(self, code: BundleCode) -> Path:
        """Return the folder that the bundle's imports start in, and unpack it first if need be.

        It stays there for as long as this worker has a claim on work of that version.
        """
        place = self._folder / code.digest
        while not self._hold(place):
            with self._unpacking:
                if not place.exists():
                    self._download_and_unpack(code.digest, place)
        return place / code.root

    def _hold(self, place: Path) -> bool:
        """Note a use of a version. False if it is not there."""
        with self._holding:
            try:
                if place.name not in self._holds:
                    descriptor = _open_marker(place)
                    with suppress(OSError):  # where nothing can be locked, nothing is deleted
                        fcntl.flock(descriptor, fcntl.LOCK_SH)
                    self._holds[place.name] = _Hold(descriptor, 0)
                (hold := self._holds[place.name]).used_at = time.monotonic()
                if _is_marker_of(place, hold.descriptor):
                    os.utime(hold.descriptor)
                    return True
            except FileNotFoundError:
                pass
            self._release(place.name)
            return False

    def _release(self, digest: str) -> None:
        if hold := self._holds.pop(digest, None):
            os.close(hold.descriptor)

    def _download_and_unpack(self, digest: str, place: Path) -> None:
        if digest not in self._not_unpacked:
            self._not_unpacked[digest] = self._cluster.call(DownloadBundle(digest))
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=_DRAFT, dir=self._folder))
        try:
            unpack(self._not_unpacked[digest], draft)
            (draft / _USED).touch()
            try:
                draft.rename(place)
            except OSError:
                if not place.exists():  # or another worker was quicker
                    raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        del self._not_unpacked[digest]
        self._has_unpacked.set()

    def keep_freeing(self) -> None:
        """Free what is not needed, for ever: often after a new version has come, and then less."""
        wait = _LONGEST_WAIT
        while True:
            if self._has_unpacked.wait(wait):
                time.sleep(wait := _SHORTEST_WAIT)
                self._has_unpacked.clear()
            wait = min(1.25 * wait, _LONGEST_WAIT)
            try:
                self.free_unneeded(time.monotonic())
            except (OrchestratorError, OSError) as error:
                log.debug("No bundle was freed: %s", error)

    def free_unneeded(self, now: float) -> None:
        """Delete the versions that no work is to come for, and those unused for 30 days."""
        names = [path.name for path in self._folder.iterdir()]
        if digests := list(filter(_DIGEST.fullmatch, names)):
            needs = self._cluster.call_once(GetBundleNeeds(digests))
            for digest in set(digests) - needs.claimed:
                # Work that was claimed since the question shows as a recent use.
                self._free(digest, now - _REMEMBERED_SECONDS, is_wanted=digest in needs.wanted)
        for path in self._folder.iterdir():
            is_abandoned = path.name.startswith(_DRAFT) and _age(path) > _DRAFT_SECONDS
            if is_abandoned or path.name.startswith(_DELETED):
                shutil.rmtree(path, ignore_errors=True)

    def _free(self, digest: str, unused_since: float, *, is_wanted: bool) -> None:
        place, aside = self._folder / digest, self._folder / f"{_DELETED}{secrets.token_hex(8)}"
        with self._holding:
            if digest in self._holds and self._holds[digest].used_at > unused_since:
                return
            self._release(digest)
        if (not is_wanted or _age(place / _USED) > _KEEP_SECONDS) and _move_unless_held(
            place, aside
        ):
            bytecode.delete(self._bytecode_folder, place, aside)


def _open_marker(place: Path) -> int:
    return os.open(place / _USED, os.O_RDWR | os.O_CREAT, 0o666)


def _is_marker_of(place: Path, descriptor: int) -> bool:
    return os.path.samestat((place / _USED).stat(), os.fstat(descriptor))


def _move_unless_held(place: Path, aside: Path) -> bool:
    """Take a folder away in one step, so that nobody finds a part of it."""
    with suppress(OSError):
        descriptor = _open_marker(place)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if _is_marker_of(place, descriptor):
                place.rename(aside)
                return True
        finally:
            os.close(descriptor)
    return False


def _age(path: Path) -> float:
    try:
        return time.time() - path.stat().st_mtime
    except OSError:
        return 0
