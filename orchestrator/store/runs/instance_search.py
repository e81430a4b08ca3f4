"""Searching task instances, with the fields that Airflow gives them. It works only on Postgres.

A run gets its rows when it starts, and in Airflow when it is made. So each task of a run that has
no rows yet is found too, as an instance that is pending.
"""

from collections.abc import Collection, Sequence
from typing import Any

import sqlalchemy as sa

from orchestrator.core.listing import Cursor, Order, Page, Window
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.searches import InstanceFilter, InstanceRecord
from orchestrator.core.spec.dag import DEFAULT_POOL, DEFAULT_QUEUE
from orchestrator.core.states import FINAL_STATES, RunState, TaskState
from orchestrator.store.db import cursors
from orchestrator.store.db.columns import Moment, Text
from orchestrator.store.db.listing import Column, Condition, among, matching, within
from orchestrator.store.db.tables.code import dag_versions, specs
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.runs import run_search
from orchestrator.store.runs.pauses import SUSPENDED
from orchestrator.store.runs.run_search import as_json, happened, seconds_between

_I, _R = instances.c, runs.c
_IS_FINAL = _I.state.in_(FINAL_STATES)
_LOOKS_RUNNING = SUSPENDED & ~_IS_FINAL
IS_NEW_TRY = _I.state.in_([TaskState.SCHEDULED, TaskState.QUEUED]) & (_I.reschedules == 0)
_WAS_EMPTY = (_I.state == TaskState.SUCCESS) & (_I.tries == 0) & _I.reason.is_(None)
# What is left of a task that was mapped after a clear.
_IS_LEFT_OVER = (_I.state == TaskState.REMOVED) & (_I.tries == 0) & (_I.map_index == UNMAPPED)
_IS_UNSTARTED = sa.and_(
    _R.ended_at.is_(None),
    _R.state == RunState.QUEUED,
    ~sa.exists().where(_I.run_pk == _R.id).correlate(runs),
)

_OF_RUN: dict[str, Column] = {
    "run_pk": _R.id,
    **{name: _R[name] for name in ("dag_id", "run_id", "dag_version_id", "logical_date")},
    **{name: _R[name] for name in ("run_after", "interval_start", "interval_end")},
}
_STORED: dict[str, Column] = {
    **{name: _I[name] for name in ("id", "task_id", "map_index", "max_tries", "worker", "note")},
    **{name: _I[name] for name in ("queued_at", "map_label", "rendered", "links", "overrides")},
    "state": sa.case((_LOOKS_RUNNING, "running"), else_=sa.type_coerce(_I.state, Text)),
    "try_number": sa.case((IS_NEW_TRY | _WAS_EMPTY, _I.tries + 1), else_=_I.tries),
    "started_at": sa.func.coalesce(_I.started_at, _I.ended_at, type_=Moment()),
    "ended_at": sa.case((~_LOOKS_RUNNING & (_I.state != TaskState.RUNNING), _I.ended_at)),
    # A mark does not move the end of a task, but it revises the run.
    "updated_at": sa.case(
        (_IS_FINAL & (_R.revision == 0), _I.ended_at), else_=run_search.UPDATED_AT
    ),
}
_PENDING = {"map_index": UNMAPPED, "state": TaskState.PENDING.value, "try_number": 0}


def _definitions(of_runs: Sequence[Condition]) -> sa.Subquery:
    """The tasks in the code of these runs."""
    names = ("task_id", "operator", "task_type", "display_name", "pool", "queue")
    tasks = sa.func.json_to_recordset(as_json(specs.c.spec)["tasks"])
    each = tasks.table_valued(*(sa.column(name, sa.Text) for name in names))
    fields = each.render_derived(with_types=True)
    used = sa.select(_R.dag_version_id).where(*of_runs).correlate(None)
    query = sa.select(dag_versions.c.id, *fields.c).select_from(
        dag_versions.join(specs).join(fields, sa.true())
    )
    return query.where(dag_versions.c.id.in_(used)).subquery()


def _rows(db: sa.Connection, of_runs: Sequence[Condition]) -> sa.Subquery:
    def select(own: dict[str, Column]) -> sa.Select[Any]:
        return sa.select(*(column.label(name) for name, column in (_OF_RUN | own).items()))

    stored = select(_STORED).select_from(instances.join(runs)).where(*of_runs, ~_IS_LEFT_OVER)
    unstarted = [*of_runs, _IS_UNSTARTED]
    if db.execute(sa.select(_R.id).where(*unstarted).limit(1)).first() is None:
        return stored.subquery()
    tasks = _definitions(unstarted)
    own: dict[str, Column] = {n: sa.cast(_PENDING.get(n), c.type) for n, c in _STORED.items()}
    own |= {"task_id": tasks.c.task_id, "updated_at": _R.queued_at}
    pending = select(own).select_from(runs.join(tasks, tasks.c.id == _R.dag_version_id))
    return sa.union_all(stored, pending.where(*unstarted)).subquery()


def search(
    db: sa.Connection,
    wanted: InstanceFilter,
    hidden: Collection[str],
    order: Order,
    page: Page | Cursor,
) -> Window[InstanceRecord]:
    of_runs = run_search.conditions(wanted.runs, hidden)
    rows = _rows(db, of_runs)
    row = rows.c
    duration = seconds_between(row.started_at, row.ended_at)
    index_text = sa.case((row.map_index >= 0, sa.cast(row.map_index, Text)))
    query = sa.select(*(row[name] for name in InstanceRecord._fields)).where(
        among(row.task_id, wanted.task_ids),
        among(row.map_index, wanted.map_indexes),
        row.map_index >= 0 if wanted.only_mapped else sa.true(),
        among(row.state, [state.value for state in wanted.states]),
        among(row.try_number, wanted.try_numbers),
        matching(sa.func.coalesce(row.map_label, index_text), wanted.map_label),
        happened(row.started_at, wanted.started_at, wanted.open_ended),
        happened(row.ended_at, wanted.ended_at, wanted.open_ended),
        within(duration, wanted.duration),
        within(row.updated_at, wanted.updated_at),
    )
    keys: dict[str, Column] = {**dict(row.items()), "duration": duration}
    keys["state"] = sa.func.nullif(row.state, TaskState.PENDING.value, type_=Text)
    by_definition = (wanted.pools, wanted.queues, wanted.task_types, wanted.pool, wanted.queue)
    sorts_by_type = any(key == "task_type" for key, _ in order)
    if any(by_definition) or wanted.operator or wanted.display_name or sorts_by_type:
        query, keys["task_type"] = _with_definitions(query, rows, _definitions(of_runs), wanted)
    unique = [row.run_pk, row.task_id, row.map_index]
    found = cursors.window(db, query, order, keys, unique, page)
    records = (InstanceRecord(*each[: len(InstanceRecord._fields)]) for each in found.items)
    return found._replace(items=[each._replace(state=TaskState(each.state)) for each in records])


def _with_definitions(
    query: sa.Select[Any], rows: sa.Subquery, tasks: sa.Subquery, wanted: InstanceFilter
) -> tuple[sa.Select[Any], Column]:
    """Filter by what only the spec has. Also returns the column of the operator's class."""
    row, task = rows.c, tasks.c
    pool, queue = (
        sa.func.coalesce(as_json(row.overrides)[name].astext, task[name], default, type_=Text)
        for name, default in (("pool", DEFAULT_POOL), ("queue", DEFAULT_QUEUE))
    )
    task_type = sa.func.coalesce(task.task_type, task.operator, type_=Text)
    is_its = (task.id == row.dag_version_id) & (task.task_id == row.task_id)
    return query.select_from(rows.outerjoin(tasks, is_its)).where(
        among(pool, wanted.pools),
        among(queue, wanted.queues),
        among(task_type, wanted.task_types),
        matching(pool, wanted.pool),
        matching(queue, wanted.queue),
        matching(task.operator, wanted.operator),
        matching(sa.func.coalesce(task.display_name, row.task_id), wanted.display_name),
    ), task_type


def runs_having(db: sa.Connection, wanted: InstanceFilter, most: int) -> Sequence[int]:
    """The runs that have any instance of these tasks in these states, the earliest first."""
    row = _rows(db, run_search.conditions(wanted.runs, ())).c
    states = among(row.state, [state.value for state in wanted.states])
    key = (sa.func.coalesce(row.logical_date, row.run_after), row.run_pk)
    query = sa.select(row.run_pk).where(among(row.task_id, wanted.task_ids), states)
    return db.scalars(query.group_by(*key).order_by(*key).limit(most)).all()


def ended_tries(db: sa.Connection, instance: InstanceRecord) -> list[InstanceRecord]:
    """The instance as each of its tries has left it."""
    query = sa.select(attempts).where(attempts.c.instance_id == instance.id).order_by("number")
    kept = (TaskState.SUCCESS, TaskState.SKIPPED)
    return [
        instance._replace(
            try_number=row.number,
            state=TaskState(row.outcome) if row.outcome in kept else TaskState.FAILED,
            **{n: getattr(row, n) for n in ("worker", "queued_at", "started_at", "ended_at")},
        )
        for row in db.execute(query)
    ]
