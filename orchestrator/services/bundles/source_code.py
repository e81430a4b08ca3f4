"""Reading the code of a bundle's version, for people to look at."""

import io
import zipfile
from collections.abc import Set
from pathlib import PurePosixPath
from typing import NamedTuple

import sqlalchemy as sa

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


class SourceFiles:
    """The Python and SQL files of one version, or `only` some, by their path from its root."""

    def __init__(self, db: sa.Connection, code: BundleCode, only: Set[str] | None) -> None:
        self._archive = zipfile.ZipFile(io.BytesIO(bundles.archive(db, code.digest)))
        self._members = {
            member.filename.removeprefix(f"{code.root}/"): member
            for member in self._archive.infolist()
            if PurePosixPath(member.filename).suffix in _SUFFIXES
        }
        self.is_whole = only is None
        if only is not None:
            self._members = {name: self._members[name] for name in self._members.keys() & only}
        self.checksums = {name: member.CRC for name, member in sorted(self._members.items())}

    def text(self, name: str) -> str:
        """The file's text, which is empty if this version has no such file."""
        if (member := self._members.get(name)) is None:
            return ""
        if member.file_size > _LARGEST_FILE:
            return f"# This file is too large to show: {member.file_size:,} bytes."
        return self._archive.read(member).decode("utf-8-sig", errors="replace")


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
