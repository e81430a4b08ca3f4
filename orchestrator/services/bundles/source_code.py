"""Reading the code of a DAG's versions, and what changed between two, for people to look at."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting.line_diff import DiffLine, diff, lines_of
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import dag_access
from orchestrator.services.bundles.source_files import SourceFiles, Withheld, shown
from orchestrator.services.bundles.version_access import VersionAccess
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles
from orchestrator.store.bundles.records import Version

_MOST_FILES = 200
_MOST_LINES = 3_000  # of all files together
_MOST_BYTES_READ = 3_000_000
_LONGEST_LINE = 2_000
_LOCK = "Installed packages"


class FileChange(NamedTuple):
    """How one file differs between two versions."""

    name: str
    kind: Literal["added", "removed", "changed"]
    lines: list[DiffLine]
    remark: str = ""  # why there are no lines, or not all
    is_put_off: bool = False  # for lack of room, so it can be asked for alone


class Changes(NamedTuple):
    """What differs between two versions of a DAG's bundle, with the DAG's own file first."""

    dag_id: str
    old: Version
    new: Version
    files: list[FileChange]
    left_out: int  # how many more files differ
    is_whole: bool  # False if hidden DAGs keep some of the bundle's files from the caller


def read(cluster: Cluster, caller: Principal, version: Version) -> SourceFiles:
    """Read the files that tell of no DAG which is hidden from the caller."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        return _files(db, caller, version, VersionAccess(db, caller).readable_files(version))


def compare(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    old_pk: int,
    new_pk: int,
    *,
    file: str | None = None,
) -> Changes:
    """Compare two versions of a DAG, each named by its `dag_version_id`, or only one `file`."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.READ, dag_id)
        specs = [cluster.graphs.get(db, pk).spec for pk in (old_pk, new_pk)]
        if any(spec.dag_id != dag_id for spec in specs):
            raise NotFound(f"DAG {dag_id!r} has no such version.")
        access = VersionAccess(db, caller)
        old, new = (access.shown(bundles.version_of_dag(db, pk)) for pk in (old_pk, new_pk))
        # Both sides get the same files, or one that is withheld would look added or removed.
        limits = [only for only in map(access.readable_files, (old, new)) if only is not None]
        only = set.intersection(*limits) if limits else None
        before, after = (_files(db, caller, version, only) for version in (old, new))
    names = [
        name
        for name in before.checksums | after.checksums
        if before.checksums.get(name) != after.checksums.get(name) and file in (None, name)
    ]
    names.sort(key=lambda name: (name != specs[1].file, name))
    files = list(_file_changes(names[:_MOST_FILES], before, after))
    if only is None and file is None:
        files += _lock_changes(old.code.lock, new.code.lock)
    return Changes(dag_id, old, new, files, len(names[_MOST_FILES:]), only is None)


def _files(
    db: sa.Connection, caller: Principal, version: Version, only: set[str] | None
) -> SourceFiles:
    # Who may submit code that prints a file learns nothing new from seeing it.
    return SourceFiles(db, version, only, with_data=caller.may(Right.MANAGE, version.team))


def _file_changes(names: list[str], old: SourceFiles, new: SourceFiles) -> Iterator[FileChange]:
    room = _MOST_LINES
    for name in names:
        change = FileChange(name, "changed", [])
        if name not in old.checksums or name not in new.checksums:
            change = change._replace(kind="added" if name in new.checksums else "removed")
        if room <= 0 or old.bytes_read + new.bytes_read > _MOST_BYTES_READ:
            yield change._replace(remark="There is no room for it here.", is_put_off=True)
            continue
        try:
            before, after = lines_of(old.unmasked(name)), lines_of(new.unmasked(name))
        except Withheld as withheld:
            yield change._replace(remark=str(withheld))
            continue
        change = _with_lines(change, before, after, room)
        room -= len(change.lines)
        yield change


def _with_lines(change: FileChange, old: list[str], new: list[str], room: int) -> FileChange:
    found = list(islice(diff(old, new), room + 1))
    lines = [line._replace(text=_clipped(shown(change.name, line.text))) for line in found[:room]]
    if len(found) > room:
        remark = f"Only the first {room:,} lines of the difference are shown."
        return change._replace(lines=lines, remark=remark, is_put_off=room < _MOST_LINES)
    if not lines:
        return change._replace(remark="Only its line ends differ." if new else "It is empty.")
    return change._replace(lines=lines)


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]}…"


def _lock_changes(old: str | None, new: str | None) -> Iterator[FileChange]:
    """The same requirements may be resolved to other releases, which no file shows."""
    before, after = (
        [line for line in lines_of(lock or "") if not line.lstrip().startswith("#")]
        for lock in (old, new)
    )
    if before != after:
        yield _with_lines(FileChange(_LOCK, "changed", []), before, after, _MOST_LINES)
