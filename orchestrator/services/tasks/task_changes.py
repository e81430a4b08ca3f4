"""Clearing and marking as Airflow does: in many runs at once, and never in spite of a pause."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.errors import TooLarge
from orchestrator.core.listing import Range
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.run_commands.commands import (
    Clear,
    Mark,
    RunCommand,
    Selection,
    SetRunState,
)
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.searches import InstanceFilter, InstanceRecord, RunFilter
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Continuous, Once
from orchestrator.core.states import FAILED_STATES, RunState, RunType, TaskState
from orchestrator.services.access import dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.runs import clear_mark_cancel, commands, run_search
from orchestrator.services.runs.command_plans import Plan
from orchestrator.services.runs.run_search import RunEntry
from orchestrator.services.tasks import early_instances, instance_search
from orchestrator.services.tasks.instance_search import InstanceEntry
from orchestrator.store.runs import instance_search as stored_instances
from orchestrator.store.runs import runs

_RUNS_AT_ONCE = 50
_Key = tuple[int, str, int]  # a run's primary key, a task id and a map index


class Scope(NamedTuple):
    """Some runs of a DAG: one, perhaps with those before or after it, or those between dates."""

    dag_id: str
    run_id: str | None = None
    past: bool = False
    future: bool = False
    dates: Range = Range()


class Changed(NamedTuple):
    """What a change has touched, as it left it. After a dry run: what it would, as that is."""

    runs: list[RunEntry]
    instances: list[InstanceEntry]
    added: list[str]  # the tasks that newer code brings


def clear(
    cluster: Cluster,
    caller: Principal,
    scope: Scope,
    command: Clear,
    *,
    latest: bool = False,
    dry_run: bool,
) -> Changed:
    """Clear the selection in each run of the scope. A task that a run lacks is passed over.

    With `latest` and a selection of no task, it runs only the tasks that the newest code adds.
    """
    caller.require(Role.OPERATOR)
    newest = clear_mark_cancel.newest_version(cluster, caller, scope.dag_id) if latest else None
    command = replace(command, dag_version=newest, grants=caller.grants)
    chosen = command.selection
    running = [TaskState.RUNNING] if chosen.only_running else []
    states = FAILED_STATES if chosen.only_failed else running
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, scope.dag_id)
        found = _runs_in(db, scope, states=states)
        newer = cluster.graphs.get(db, newest) if newest else None

    def for_run(graph: Graph) -> RunCommand:
        return replace(command, selection=narrowed(chosen, (newer or graph).tasks.__contains__))

    only_new = chosen.name == () and not chosen.indexed
    return _change(cluster, caller, found, for_run, dry_run, only_new=only_new)


def mark(
    cluster: Cluster,
    caller: Principal,
    scope: Scope,
    selection: Selection,
    state: TaskState,
    *,
    dry_run: bool,
) -> Changed:
    """Mark tasks or groups. Of the runs before and after, it takes those of the schedule."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, scope.dag_id)
        timetable = cluster.graphs.get(db, dag.dag_version_id).spec.schedule.timetable
        if isinstance(timetable, Once | Continuous):
            scope = scope._replace(past=False, future=False)
        types = (RunType.SCHEDULED, RunType.BACKFILL) if timetable else ()
        found = _runs_in(db, scope, run_types=types)

    def for_run(graph: Graph) -> RunCommand:
        return Mark(narrowed(selection, names_in(graph).__contains__), state, as_airflow=True)

    return _change(cluster, caller, found, for_run, dry_run)


def set_run_state(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, command: SetRunState
) -> RunEntry:
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        run = runs.get(db, dag_id, run_id)
    commands.submit_all(cluster.database, caller.name, [(run, command)])
    with cluster.database.connect() as db:
        is_reopened = command.state is RunState.QUEUED and run.info.ended_at
        now = _queued(run) if is_reopened else runs.get(db, dag_id, run_id)
        return run_search.entries(cluster, db, [now])[0]


def stored_instance(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, task_id: str, map_index: int
) -> tuple[int, int]:
    """Return the primary keys of a run and of an instance that something is to be stored with."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
    instance_search.get(cluster, caller, dag_id, run_id, task_id, map_index)
    with cluster.database.transaction() as db:
        run = runs.get(db, dag_id, run_id)
        return run.pk, early_instances.id_of(cluster, db, run, task_id, map_index)


def _runs_in(
    db: sa.Connection,
    scope: Scope,
    *,
    states: Iterable[TaskState] = (),
    run_types: tuple[str, ...] = (),
) -> list[int]:
    """The named run, and the others of the scope that have these types and such an instance."""
    dates, named = scope.dates, []
    if scope.run_id is not None:
        run = runs.get(db, scope.dag_id, scope.run_id)
        dates, named = Range(gte=run.info.logical_date, lte=run.info.logical_date), [run.pk]
        if not (dates and (scope.past or scope.future)):
            return named
    dates = Range(gte=None if scope.past else dates.gte, lte=None if scope.future else dates.lte)
    wanted = RunFilter((scope.dag_id,), run_types=run_types, logical_date=dates)
    having = InstanceFilter(wanted, states=tuple(states))
    found = stored_instances.runs_having(db, having, limits.CHANGED_RUNS + 1)
    if len(found) > limits.CHANGED_RUNS:
        raise TooLarge(f"That is more than {limits.CHANGED_RUNS:,} runs. Give narrower dates.")
    return list(dict.fromkeys([*found, *named]))


def names_in(graph: Graph) -> set[str]:
    """The ids of its tasks and groups."""
    return graph.tasks.keys() | {group.group_id for group in graph.spec.groups}


def narrowed(selection: Selection, is_known: Callable[[str], bool]) -> Selection:
    """The selection without the tasks that a run lacks."""
    if selection.name is None:
        return selection
    indexed = tuple(each for each in selection.indexed if is_known(each[0]))
    return replace(selection, name=tuple(filter(is_known, selection.names)), indexed=indexed)


def _change(
    cluster: Cluster,
    caller: Principal,
    run_pks: Sequence[int],
    command_for: Callable[[Graph], RunCommand],
    dry_run: bool,
    *,
    only_new: bool = False,
) -> Changed:
    """Work out every run's change before any is made, so that a refusal leaves all as they are."""
    left, to_do = [], []
    added: list[str] = []
    chosen: dict[_Key, Instance] = {}
    with cluster.database.connect() as db:
        for run in runs.by_pks(db, run_pks):
            command = command_for(cluster.graphs.get(db, run.dag_version_id))
            plan = Plan(db, cluster.graphs, run.pk, datetime.now(UTC))
            effects = plan.work_out(command, caller.name)
            # Newer code alone is no reason to reopen a run, unless its tasks are what is wanted.
            if len(effects.tasks) <= (0 if only_new else len(effects.added)):
                left.append(run)
                continue
            added += effects.added
            to_do.append((run, command))
            after = _queued(run) if plan.own.change.state is RunState.QUEUED else run
            left.append(run if dry_run else after._replace(dag_version_id=plan.dag_version_id))
            for reached, change in plan:
                chosen |= {(reached.pk, i.task_id, i.map_index): i for i in change.selected}
            if len(chosen) > limits.CHANGED_INSTANCES:
                raise TooLarge(
                    f"That is more than {limits.CHANGED_INSTANCES:,} task instances. Name fewer."
                )
        touched = instance_search.entries(cluster, db, list(_touched(db, chosen, dry_run)))
        changed = Changed(run_search.entries(cluster, db, left), touched, added)
    if not dry_run:
        commands.submit_all(cluster.database, caller.name, to_do)
    return changed


def _touched(
    db: sa.Connection, chosen: Mapping[_Key, Instance], dry_run: bool
) -> Iterator[InstanceRecord]:
    run_pks, task_ids = list(dict.fromkeys(key[0] for key in chosen)), {key[1] for key in chosen}
    for start in range(0, len(run_pks), _RUNS_AT_ONCE):
        for record in instance_search.of_runs(db, run_pks[start : start + _RUNS_AT_ONCE], task_ids):
            after = chosen.get((record.run_pk, record.task_id, record.map_index))
            if after and dry_run:
                yield record
            elif after:
                yield record._replace(
                    state=after.state,
                    max_tries=after.max_tries,
                    started_at=record.started_at or after.ended_at,
                    ended_at=after.ended_at,
                )


def _queued(run: runs.Run) -> runs.Run:
    """A run as it is when it has been reopened. When we look, it may have ended again."""
    return run._replace(
        info=replace(run.info, state=RunState.QUEUED, started_at=None, ended_at=None)
    )
