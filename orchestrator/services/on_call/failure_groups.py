"""The failed tasks of all DAGs, grouped by their cause."""

import re
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.reporting import causes, spans
from orchestrator.process import shelf_life
from orchestrator.services.context import Cluster
from orchestrator.services.on_call import onsets, scope
from orchestrator.services.on_call.onsets import Course
from orchestrator.store.bundles import bundles
from orchestrator.store.bundles.records import Version
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import failures
from orchestrator.store.runs.failures import FailedTask

MOST_FAILURES = 50_000  # that are grouped at once
_MOST_TRACED = 30  # of the largest groups; a smaller one is traced when it is opened
_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{8})")


class Group(NamedTuple):
    """Tasks that have failed for one cause, the earliest first."""

    tasks: list[FailedTask]
    course: Course = Course()

    @property
    def id(self) -> str:
        """It names the cause and its beginning, so it needs no span to be found again."""
        return f"{causes.fingerprint(self.tasks)}-{int(self.first_at.timestamp()):08x}"

    @property
    def cause(self) -> str:
        return self.tasks[0].reason

    @property
    def first_at(self) -> datetime:
        return self.tasks[0].at

    @property
    def last_at(self) -> datetime:
        return self.tasks[-1].at

    @property
    def dag_ids(self) -> list[str]:
        return list(dict.fromkeys(task.dag_id for task in self.tasks))


class Failures(NamedTuple):
    """Groups, the largest first."""

    groups: list[Group]
    is_whole: bool  # False if there were too many failures, and the earliest are left out


class Found(NamedTuple):
    """One group, and the DAGs among which it was looked for."""

    group: Group | None  # None once no task of it is failed any more
    scope: scope.Scope
    newer_code: Version | None  # if it began with a version: what has replaced that


def list_groups(cluster: Cluster, caller: Principal, span: str, team: str) -> Failures:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        since = spans.start_of(span, current_time(db))
        return read(cluster, db, scope.find(db, caller, team), since)


def read(cluster: Cluster, db: sa.Connection, within: scope.Scope, since: datetime) -> Failures:
    tasks = failures.failed_tasks(db, within.dags, since, MOST_FAILURES + 1)
    if tasks:  # the first to drop out of the span
        shelf_life.limit((min(task.at for task in tasks) - since).total_seconds())
    groups = [
        Group(each, onsets.trace(cluster, db, each)) if rank < _MOST_TRACED else Group(each)
        for rank, each in enumerate(causes.by_cause(tasks[-MOST_FAILURES:]))
    ]
    return Failures(groups, len(tasks) <= MOST_FAILURES)


def get_group(cluster: Cluster, caller: Principal, group_id: str, team: str) -> Found:
    """Find a group as it is now: with what has failed for its cause since, less what is mended."""
    caller.require(Role.VIEWER)
    if not (parts := _ID.fullmatch(group_id.strip().lower())):
        raise NotFound(f"{group_id[:60]!r} is not the id of a group of failures.")
    since = datetime.fromtimestamp(int(parts[2], 16), UTC)
    with cluster.database.connect() as db:
        within = scope.find(db, caller, team)
        failed = failures.failed_tasks(db, within.dags, since, MOST_FAILURES)
        tasks = causes.with_fingerprint(failed, parts[1])
        group = Group(tasks, onsets.trace(cluster, db, tasks)) if tasks else None
        onset = group.course.onset if group else None
        return Found(group, within, onset and _replacement(db, within, onset))


def _replacement(db: sa.Connection, within: scope.Scope, onset: onsets.Onset) -> Version | None:
    current = bundles.version_of_dag(db, within.dags[onset.dag_id].dag_version_id)
    return None if current.code == onset.new.code else current
