"""Whether a group of failures began with new code, and whether it is over."""

import re
import threading
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache, cached

from orchestrator.core.reporting import causes
from orchestrator.core.states import TaskState
from orchestrator.services.bundles.source_files import SourceFiles, Withheld
from orchestrator.services.context import Cluster
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.bundles.records import Version
from orchestrator.store.runs import failures
from orchestrator.store.runs.failures import EndedTry, FailedTask

_RUNS_LOOKED_BACK = 200
_DAGS_ASKED = 5
_PROSE = (".md", ".rst")


class Onset(NamedTuple):
    """The change of a DAG's code with which its task began to fail."""

    dag_id: str
    old_pk: int  # both are DAG versions
    new_pk: int
    old: Version
    new: Version


class Course(NamedTuple):
    """How a group of failures began, and whether it has ended."""

    onset: Onset | None = None
    succeeded_at: datetime | None = None  # when its first task did, after the last failure


def trace(cluster: Cluster, db: sa.Connection, group: Sequence[FailedTask]) -> Course:
    """Blame new code only if no DAG, of the first few, fails so on code that has worked for it."""
    first, tries = group[0], failures.tries_like(db, group[0], _RUNS_LOOKED_BACK)
    later = (each for each in tries if each.ended_at > group[-1].at)
    succeeded_at = next((t.ended_at for t in later if t.outcome == TaskState.SUCCESS), None)
    onset = _onset(db, first, _versions_around(cluster, db, first, tries))
    of_others = {task.dag_id: task for task in reversed(group) if task.dag_id != first.dag_id}
    for task in sorted(of_others.values(), key=lambda each: each.at)[: _DAGS_ASKED if onset else 0]:
        own = failures.tries_like(db, task, _RUNS_LOOKED_BACK)
        around = _versions_around(cluster, db, task, own)
        if around and not _onset(db, task, around):
            return Course(None, succeeded_at)
    return Course(onset, succeeded_at)


def _versions_around(
    cluster: Cluster, db: sa.Connection, task: FailedTask, tries: Sequence[EndedTry]
) -> tuple[int, int] | None:
    """The code from before the task began to fail in this way, and that on which it did."""
    pattern, began = causes.pattern_of(task.reason), None
    for each in reversed([each for each in tries if each.started_at <= task.at]):
        if each.outcome == TaskState.SUCCESS and began:
            if each.dag_version_id and began.dag_version_id:
                return each.dag_version_id, began.dag_version_id
            return None
        if causes.pattern_of(each.reason or "") == pattern:
            began = each
    if not (began and began.dag_version_id):
        return None
    # It has never succeeded. That says something only if it is new.
    earlier = failures.last_version_before(db, task, tries[0].ended_at)
    is_new = earlier and task.task_id not in cluster.graphs.get(db, earlier).tasks
    return (earlier, began.dag_version_id) if earlier and is_new else None


def _onset(db: sa.Connection, task: FailedTask, around: tuple[int, int] | None) -> Onset | None:
    if around is None or around[0] == around[1]:
        return None
    onset = Onset(task.dag_id, *around, *(bundles.version_of_dag(db, pk) for pk in around))
    return onset if _concerns_its_dag(db, onset) else None


@cached(
    LRUCache(1_000),
    key=lambda db, onset: (onset.dag_id, repr(onset.old.code), repr(onset.new.code)),
    lock=threading.Lock(),
)
def _concerns_its_dag(db: sa.Connection, onset: Onset) -> bool:
    """Whether more has changed than prose, and the files of other DAGs that nothing imports."""
    if onset.old.code.lock != onset.new.code.lock:
        return True
    old, new = (SourceFiles(db, each, None, with_data=True) for each in (onset.old, onset.new))
    names = old.checksums.keys() | new.checksums.keys()
    changed = {name for name in names if old.checksums.get(name) != new.checksums.get(name)}
    changed = {name for name in changed if not name.lower().endswith(_PROSE)}
    own_file = dags.spec(db, onset.new_pk).file
    if not changed or own_file in changed:
        return bool(changed)
    of_dags = {file for each in (onset.old, onset.new) for file in dags.specs_by_file(db, each.id)}
    if changed - of_dags:
        return True
    modules = "|".join(re.escape(PurePosixPath(name).stem) for name in changed)
    imports = re.compile(rf"^\s*(from|import)\s[^#\n]*\b({modules})\b", re.MULTILINE)
    helpers = (name for name in new.checksums if name.endswith(".py") and name not in of_dags)
    try:
        return any(imports.search(new.unmasked(name)) for name in (own_file, *helpers))
    except Withheld:
        return True
