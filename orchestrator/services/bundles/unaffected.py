"""Finding the DAGs for which a new version of their bundle is no change.

They move to its files like all others, but it is left out where their own versions are listed.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath

import sqlalchemy as sa

from orchestrator.core.spec.changes import DagChange
from orchestrator.store.bundles import archives
from orchestrator.store.bundles.records import StoredSpec, Version


def dag_ids(
    db: sa.Connection,
    version: Version,
    current: Version | None,
    changes: Iterable[DagChange],
    stored: Mapping[str, StoredSpec],
    files_read: Mapping[str, Sequence[str]],
) -> set[str]:
    """Those with the same graph and packages, whose loads read none of the files that differ.

    A file that no load reads, such as a template, may be for the tasks of any DAG.
    """
    if current is None or current.code._replace(digest=version.code.digest) != version.code:
        return set()
    same = {change.dag_id for change in changes if change.change == "same"}
    files = {d: stored[d].spec.file for d in same if stored[d].version_id == current.id}
    if not files or current.code.digest == version.code.digest:
        return set(files)
    changed = archives.changed_paths(db, current.code.digest, version.code.digest)
    accounted = {path for paths in files_read.values() for path in paths}
    accounted.update(str(PurePosixPath(version.code.root, s.spec.file)) for s in stored.values())
    if not changed <= accounted:
        return set()
    return {d for d, file in files.items() if changed.isdisjoint(files_read.get(file, changed))}
