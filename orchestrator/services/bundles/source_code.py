"""Reading the code of a bundle's version, for people to look at."""

import io
import zipfile
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.bundle import zip_members
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.services.bundles.version_access import VersionAccess
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles
from orchestrator.store.bundles.records import Version

# Only code: a bundle's other files may hold data or settings that a viewer should not read.
_SUFFIXES = (".py", ".sql")
_LARGEST_FILE = 500_000
_ZIPS_BYTES = 10_000_000  # together, as they are all held in memory


class SourceFiles:
    """The Python and SQL files of one version, or `only` some, by their path from its root."""

    def __init__(self, db: sa.Connection, code: BundleCode, only: Set[str] | None) -> None:
        archive = zipfile.ZipFile(io.BytesIO(bundles.archive(db, code.digest)))
        self._members = {
            name.removeprefix(f"{code.root}/"): (holder, member)
            for name, holder, member in _with_zipped_dags(archive)
            if PurePosixPath(name).suffix in _SUFFIXES
        }
        self.is_whole = only is None
        if only is not None:
            self._members = {name: self._members[name] for name in self._members.keys() & only}
        self.checksums = {name: self._members[name][1].CRC for name in sorted(self._members)}

    def text(self, name: str) -> str:
        """The file's text, which is empty if this version has no such file."""
        if name not in self._members:
            return ""
        holder, member = self._members[name]
        if member.file_size > _LARGEST_FILE:
            return f"# This file is too large to show: {member.file_size:,} bytes."
        try:
            return zip_members.read_member(holder, member).decode("utf-8-sig", errors="replace")
        except OSError as error:
            return f"# This file cannot be shown: {error.strerror}."


def _with_zipped_dags(
    archive: zipfile.ZipFile,
) -> Iterator[tuple[str, zipfile.ZipFile, zipfile.ZipInfo]]:
    """Each file with its path and its archive, and the Python files at the top of zip files."""
    room = _ZIPS_BYTES
    for member in archive.infolist():
        yield member.filename, archive, member
        if member.filename.endswith(".zip") and member.file_size <= room:
            room -= member.file_size
            with suppress(OSError), zip_members.faults_as_os_errors():
                inner = zipfile.ZipFile(io.BytesIO(zip_members.read_member(archive, member)))
                for each in inner.infolist():
                    if each.filename.endswith(".py") and "/" not in each.filename:
                        yield f"{member.filename}/{each.filename}", inner, each


class Source(NamedTuple):
    """A version's code, and what it can be compared with."""

    files: SourceFiles
    previous: Version | None
    previous_files: SourceFiles | None  # only if they were asked for


def read(cluster: Cluster, caller: Principal, version: Version, *, with_previous: bool) -> Source:
    """Read the files that tell of no DAG which is hidden from the caller."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        previous = _version_before(db, version)
        access = VersionAccess(db, caller)
        only, earlier = access.readable_files(version), None
        if previous and with_previous:
            # Both sides get the same files, or one that is withheld would look added or removed.
            limits = [f for f in (only, access.readable_files(previous)) if f is not None]
            only = set.intersection(*limits) if limits else None
            earlier = SourceFiles(db, previous.code, only)
        return Source(SourceFiles(db, version.code, only), previous, earlier)


def _version_before(db: sa.Connection, version: Version) -> Version | None:
    """The last accepted version before this one that has other files."""
    earlier = (
        other
        for other in bundles.history(db, version.bundle_id)
        if other.number < version.number
        and other.state is VersionState.ACCEPTED
        and other.code.digest != version.code.digest
    )
    return next(earlier, None)
