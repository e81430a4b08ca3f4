"""Finding the try that is to be replayed, with its run and its code."""

import json
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import UNMAPPED, TaskInfo
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.params import defaults_of
from orchestrator.core.spec.reloads import pins_of
from orchestrator.core.states import FAILED_STATES, RunState, TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol.replay import Replay
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.bundles import bundles
from orchestrator.store.runs import attempts, instances, runs

_NAMED_INDEXES = 3


class TryName(NamedTuple):
    """What names one try."""

    dag_id: str
    run_id: str  # or the run's logical date
    task_id: str
    map_index: int
    number: int | None  # None for the latest


class ReplayedTry(NamedTuple):
    """A try that the caller may read."""

    run: runs.Run
    row: instances.Row | None  # None while the run has not started
    past: attempts.PastAttempt | None  # None if the task has had no try
    dag_version_id: int
    graph: Graph

    def is_before(self, moment: datetime | None) -> bool:
        """Whether the try had ended by then."""
        return bool(moment and self.past and self.past.ended_at and self.past.ended_at < moment)


def find(cluster: Cluster, db: sa.Connection, caller: Principal, name: TryName) -> ReplayedTry:
    caller.require(Role.VIEWER)
    run = find_run(db, caller, name.dag_id, name.run_id)
    if name.map_index == UNMAPPED:
        _refuse_whole_mapping(db, run, name.task_id)
    row = find_instance(cluster, db, run, name.task_id, name.map_index)
    history = {past.number: past for past in attempts.history(db, row)} if row else {}
    past = history.get(name.number or max(history, default=0))
    if name.number and past is None:
        raise NotFound(f"{instance_name(name.task_id, name.map_index)} has no try {name.number}.")
    version = (row and past and attempts.version_run(db, row, past.number)) or run.dag_version_id
    return ReplayedTry(run, row, past, version, cluster.graphs.get(db, version))


def _refuse_whole_mapping(db: sa.Connection, run: runs.Run, task_id: str) -> None:
    rows = instances.page_of_tasks(db, run.pk, [task_id], UNMAPPED, limit=_NAMED_INDEXES)
    failed = [row.map_index for row in rows if row.state in FAILED_STATES and row.map_index >= 0]
    if failed and not instances.find(db, run.pk, task_id, UNMAPPED):
        names = listed([instance_name(task_id, index) for index in failed], "or")
        raise BadInput(f"{task_id!r} is mapped. Name one index, such as the failed {names}.")


def describe(cluster: Cluster, caller: Principal, name: TryName) -> Replay:
    """Tell what a try was given, but for the secrets in its run's conf."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        run, row, past, dag_version_id, graph = find(cluster, db, caller, name)
        version = bundles.version_of_dag(db, dag_version_id)
    spec, task = graph.spec, graph.tasks.get(name.task_id)
    true, shown = json.loads(run.info.conf), json.loads(run.shown_conf)
    retries = task.retry.retries if task else 0
    return Replay(
        run=replace(run.info, conf=run.shown_conf, state=RunState.RUNNING, ended_at=None),
        secret_conf=tuple(key for key in shown if key not in true or true[key] != shown[key]),
        task=TaskInfo(
            task_id=name.task_id,
            map_index=name.map_index,
            state=row.state if row else TaskState.PENDING,
            tries=past.number if past else 1,
            max_tries=row.max_tries if row else retries,
            worker=past.worker if past else None,
            started_at=past.started_at if past else None,
        ),
        outcome=past.outcome if past else None,
        reason=past.reason if past else None,
        team=version.team,
        bundle=version.bundle,
        version=version.number,
        code=version.code,
        file=spec.file,
        dialect=spec.dialect,
        params=defaults_of(spec.params),
        pinned=pins_of(spec).get(name.task_id),
    )
