"""Runs: creating, finding and deleting them, and their state."""

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.schedule import PlannedRun, RunDates
from orchestrator.core.states import RunState, RunType, TriggeredBy
from orchestrator.protocol.cluster.attempts import MaskedValue
from orchestrator.protocol.questions import FindRuns
from orchestrator.store import events
from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, in_batches, upsert
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.coordination import commands
from orchestrator.store.db.tables.history import attempts, instances, log_chunks, runs
from orchestrator.store.runs import pauses, tallies

_MOST_ROWS = 2**31 - 1
_DELETED_AT_ONCE = 1_000
_C = runs.c
_OPEN = _C.ended_at.is_(None)
IS_UNSTARTED = (_C.state == RunState.QUEUED) & ~sa.exists().where(instances.c.run_pk == _C.id)
_SELECT = sa.select(
    *(_C.id, _C.dag_version_id, _C.reason, _C.revision, pauses.UNHELD.label("pause_exemptions")),
    *(_C.cancelled_by, _C.refreshed, _C.refresh_error, _C.masked_conf, _C.conf_secrets),
    *(_C.adopted_from, _C.not_before, _C.paced_by),
    *(_C[field] for field in RunInfo.__struct_fields__),
).join_from(runs, dags)
_BY_PK = _SELECT.where(_C.id == sa.bindparam("pk"))
# What puts runs in order, with their primary keys to break ties. `RunInfo.order_date` is the same.
ORDER_DATE = sa.func.coalesce(_C.logical_date, _C.run_after)
_NEWEST_FIRST = (ORDER_DATE.desc(), _C.id.desc())
_OF_DAG = _C.dag_id == sa.bindparam("dag")
_BY_ID = _SELECT.where(_OF_DAG, _C.run_id == sa.bindparam("run"))
_DATES = sa.select(_C.logical_date).where(
    _OF_DAG, _C.logical_date.between(sa.bindparam("first"), sa.bindparam("last"))
)
_STARTABLE = (
    sa.select(
        _C.id,
        ORDER_DATE.label("order_date"),
        dags.c.dag_version_id,
        (_C.refreshed.is_(True) | sa.exists().where(instances.c.run_pk == _C.id)).label("pinned"),
    )
    .join(dags)
    .where(_OPEN, _OF_DAG, _C.state == RunState.QUEUED, ~pauses.HELD, _C.not_before.is_(None))
    .limit(1)
)
_UNPACED = _C.paced_by.is_(None)
_FIRST_QUEUED = _STARTABLE.where(_UNPACED).order_by(ORDER_DATE, _C.id)
_RELEASE = (
    sa.update(runs)
    .where(_C.not_before <= sa.bindparam("now"))
    .values(not_before=None)
    .returning(_C.dag_id)
)
_COUNT_OPEN = sa.select(sa.func.count()).where(_OPEN)
_COUNT_OPEN_OF_DAG = _COUNT_OPEN.where(_OF_DAG)
_COUNT_SOME_OPEN = sa.select(sa.func.count()).select_from(
    sa.select(_C.id).where(_OPEN, _OF_DAG, _UNPACED).limit(sa.bindparam("most")).subquery()
)
_CHANGE = sa.update(runs).where(_C.id == sa.bindparam("pk"))
_END = _CHANGE.values(ended_at=NOW)
_CLEAR_NUMBER = sa.case((_OPEN, _C.clear_number), else_=_C.clear_number + 1)
_OPEN_AS = {
    RunState.QUEUED: _CHANGE.values(started_at=None, ended_at=None, clear_number=_CLEAR_NUMBER),
    RunState.RUNNING: _CHANGE.values(started_at=NOW, ended_at=None),
}


class Run(NamedTuple):
    """A stored run: `info`, which tasks see too, and what only the cluster needs."""

    pk: int
    dag_version_id: int
    reason: str | None
    revision: int
    pause_exemptions: (
        frozenset[str] | None
    )  # if its DAG's pause holds it: the tasks that go on all the same
    cancelled_by: str | None
    refreshed: bool | None  # False while it waits for its file to be loaded again
    refresh_error: str | None
    masked_conf: str | None
    conf_secrets: str | None
    adopted_from: str | None  # the address of the Airflow that made it, if one did
    not_before: datetime | None  # set while it waits for that time
    paced_by: int | None  # the backfill that decides when it starts
    info: RunInfo

    @property
    def note(self) -> str | None:
        return self.info.note

    @property
    def triggered_by(self) -> TriggeredBy | None:
        return self.info.triggered_by

    @property
    def triggering_user(self) -> str | None:
        return self.info.triggering_user

    @property
    def shown_conf(self) -> str:
        """Its conf as people are shown it, with secrets masked. Tasks get the true one."""
        return self.masked_conf or self.info.conf

    @property
    def secrets(self) -> list[str]:
        """The secrets that a task has put into its conf."""
        return json.loads(self.conf_secrets) if self.conf_secrets else []


class Origin(NamedTuple):
    """Who has asked for a new run, and on which terms."""

    triggered_by: TriggeredBy
    triggering_user: str | None = None
    note: str | None = None
    not_before: datetime | None = None  # it stays queued until then
    owns_date: bool = False  # as a scheduled or backfilled run does anyway


class Lane(NamedTuple):
    """Runs of one DAG that start in turn, under one limit: the DAG's own, or a backfill's."""

    backfill_id: int | None = None
    max_active_runs: int | None = None  # None for the DAG's
    backwards: bool = False

    def in_turn(self, query: sa.Select[*tuple[Any, ...]]) -> sa.Select[*tuple[Any, ...]]:
        """Narrow a query of runs to this lane, in the order in which they start."""
        order = _NEWEST_FIRST if self.backwards else (ORDER_DATE, _C.id)
        return query.where(_C.paced_by == self.backfill_id).order_by(*order)


DAG_LANE = Lane()


class Queued(NamedTuple):
    """A run that waits to start."""

    pk: int
    order_date: datetime
    current_version: int  # of its DAG
    is_pinned: bool  # for good: its file has been loaded for it, or it has tasks already


def _to_run(row: Sequence[Any]) -> Run:
    own = len(Run._fields) - 1
    fields = dict(zip(RunInfo.__struct_fields__, row[own:], strict=True))
    run = Run._make((*row[:own], RunInfo(**fields)))
    stored: Any = run.pause_exemptions
    return run if stored is None else run._replace(pause_exemptions=pauses.pause_exemptions(stored))


def _all(db: sa.Connection, query: sa.Select[*tuple[Any, ...]]) -> list[Run]:
    return [_to_run(row) for row in db.execute(query)]


def create(
    db: sa.Connection,
    dag_id: str,
    dag_version_id: int,
    run_id: str,
    run_type: RunType,
    plan: PlannedRun | RunDates,
    origin: Origin,
    conf: str = "{}",
    ignores_pause: int | None = None,
) -> int | None:
    """Insert a queued run, and return its primary key.

    It returns None if the run id is taken, or if it is to own a date that another run owns.
    """
    row = {
        "dag_id": dag_id,
        "run_id": run_id,
        "dag_version_id": dag_version_id,
        "run_type": run_type,
        "logical_date": plan.logical_date,
        "interval_start": plan.interval and plan.interval.start,
        "interval_end": plan.interval and plan.interval.end,
        "run_after": plan.run_after,
        "conf": conf,
        "ignores_pause": ignores_pause,
        **origin._asdict(),
    }
    pk: int | None = db.scalar(upsert(db, runs, returning="id"), row)
    return pk


def by_pk(db: sa.Connection, pk: int) -> Run:
    (row,) = direct.rows(db, _BY_PK, {"pk": pk})
    return _to_run(row)


def by_pks(db: sa.Connection, pks: Sequence[int]) -> list[Run]:
    """Read those of these runs that exist, in this order."""
    found = {run.pk: run for run in _all(db, _SELECT.where(_C.id.in_(pks)))} if pks else {}
    return [found[pk] for pk in pks if pk in found]


def lookup_pk(db: sa.Connection, pk: int) -> Run | None:
    row = direct.first(db, _BY_PK, {"pk": pk})
    return _to_run(row) if row else None


def exists(db: sa.Connection, pk: int) -> bool:
    return bool(direct.rows(db, _BY_PK, {"pk": pk}))


def lookup(db: sa.Connection, dag_id: str, run_id: str) -> Run | None:
    row = db.execute(_BY_ID, {"dag": dag_id, "run": run_id}).first()
    return _to_run(row) if row else None


def get(db: sa.Connection, dag_id: str, run_id: str) -> Run:
    if run := lookup(db, dag_id, run_id):
        return run
    raise NotFound(f"DAG {dag_id!r} has no run {run_id!r}.")


def find(
    db: sa.Connection, wanted: FindRuns, offset: int = 0, *, hidden: Collection[str] = ()
) -> list[Run]:
    """List runs, the latest first, but for those of the `hidden` DAGs."""
    # The same order either way, by the date whose index serves the filter too.
    is_dated = not wanted.undated_too and (wanted.earliest or wanted.latest or wanted.logical_dates)
    date = _C.logical_date if is_dated else ORDER_DATE
    query = _SELECT.order_by(date.desc(), _C.id.desc()).limit(wanted.limit).offset(offset)
    if hidden:
        query = query.where(_C.dag_id.not_in(hidden))
    for column, allowed in (
        (_C.dag_id, wanted.dag_ids),
        (_C.run_id, wanted.run_ids),
        (_C.state, wanted.states),
        (_C.run_type, wanted.run_types),
        (_C.logical_date, wanted.logical_dates),
    ):
        if allowed:
            query = query.where(column.in_(allowed))
    if wanted.earliest:
        query = query.where(date >= wanted.earliest)
    if wanted.latest:
        query = query.where(date <= wanted.latest)
    return _all(db, query)


def logical_dates(db: sa.Connection, dag_id: str, first: datetime, last: datetime) -> set[datetime]:
    return set(db.scalars(_DATES, {"dag": dag_id, "first": first, "last": last}))


def previous(db: sa.Connection, run: RunInfo, *, scheduled_only: bool) -> Run | None:
    """The DAG's run with the latest logical date before this one's, if it has one."""
    if run.logical_date is None:
        return None
    query = _SELECT.where(_C.dag_id == run.dag_id, _C.logical_date < run.logical_date)
    if scheduled_only:
        query = query.where(_C.run_type != RunType.MANUAL)
    return next(iter(_all(db, query.order_by(_C.logical_date.desc(), _C.id.desc()).limit(1))), None)


def running_pks(db: sa.Connection) -> set[int]:
    return set(db.scalars(sa.select(_C.id).where(_OPEN, _C.state == RunState.RUNNING)))


def dags_with_queued(db: sa.Connection) -> set[str]:
    query = sa.select(_C.dag_id).where(_OPEN, _C.state == RunState.QUEUED).distinct()
    return set(db.scalars(query))


def first_queued(db: sa.Connection, dag_id: str, lane: Lane) -> Queued | None:
    """The next run to start: the first of those that wait for no time and no end of a pause."""
    if lane.backfill_id is None:
        row = direct.first(db, _FIRST_QUEUED, {"dag": dag_id})
    else:
        row = db.execute(lane.in_turn(_STARTABLE), {"dag": dag_id}).first()
    return Queued(*row) if row else None


def release_postponed(db: sa.Connection, now: datetime) -> set[str]:
    """Let the runs start whose time has come, and return their DAGs."""
    return set(db.scalars(_RELEASE, {"now": now}))


def latest_states(db: sa.Connection, dag_id: str, most: int) -> list[RunState]:
    query = sa.select(_C.state).where(_C.dag_id == dag_id, ~_OPEN)
    return list(db.scalars(query.order_by(*_NEWEST_FIRST).limit(most)))


def count_open(db: sa.Connection, dag_id: str | None = None) -> int:
    return db.scalar(_COUNT_OPEN_OF_DAG if dag_id else _COUNT_OPEN, {"dag": dag_id}) or 0


def count_open_except(db: sa.Connection, hidden: Collection[str]) -> int:
    """Count the open runs of all DAGs but these."""
    return db.scalar(_COUNT_OPEN.where(_C.dag_id.not_in(hidden))) or 0


def attempts_ended(
    db: sa.Connection, after: datetime, until: datetime
) -> list[tuple[str, str, datetime, datetime]]:
    """The DAG and the outcome of each attempt that ended then, and when it was queued and began."""
    tried = attempts.c
    query = sa.select(_C.dag_id, tried.outcome, tried.queued_at, tried.started_at)
    query = query.select_from(attempts.join(instances).join(runs))
    return list(db.execute(query.where(tried.ended_at > after, tried.ended_at <= until)).tuples())


def room_for(db: sa.Connection, dag_id: str, most: int) -> int:
    """How many more runs may be open. It counts only to `most`, as a backfill queues thousands."""
    wanted = {"dag": dag_id, "most": max(0, min(most, _MOST_ROWS))}
    return most - (db.scalar(_COUNT_SOME_OPEN, wanted) or 0)


def set_state(db: sa.Connection, pk: int, state: RunState, reason: str | None = None) -> None:
    if state not in _OPEN_AS:
        tallies.count_run(db, pk, state)
    direct.write(db, _OPEN_AS.get(state, _END), {"pk": pk, "state": state, "reason": reason})


def revise(db: sa.Connection, pk: int, dag_version_id: int) -> None:
    """Raise a run's revision after a clear or mark, and store the version that it now uses.

    The new revision tells readers that results which were final are no longer so.
    """
    change = {"dag_version_id": dag_version_id, "revision": _C.revision + 1}
    change["refresh_error"] = sa.case((_C.dag_version_id == dag_version_id, _C.refresh_error))
    db.execute(sa.update(runs).where(_C.id == pk).values(change))


def mask_conf(db: sa.Connection, pk: int, masked: MaskedValue) -> None:
    values = {"masked_conf": masked.shown, "conf_secrets": json.dumps(masked.secrets)}
    db.execute(sa.update(runs).where(_C.id == pk).values(values))


def lock(db: sa.Connection, pk: int) -> None:
    """Keep others from starting a run, or giving it instances, until the transaction ends."""
    db.execute(sa.select(_C.id).where(_C.id == pk).with_for_update(key_share=True))


def lock_unstarted(db: sa.Connection, pks: Collection[int]) -> list[Run]:
    """As `lock`, for many runs. Return those that are queued and have no instances."""
    db.execute(sa.select(_C.id).where(_C.id.in_(pks)).with_for_update(key_share=True))
    return _all(db, _SELECT.where(_C.id.in_(pks), IS_UNSTARTED).order_by(_C.id))


def end_cancelled(db: sa.Connection, pks: Collection[int], actor: str, reason: str | None) -> None:
    """Fail open runs that a person has cancelled, and that owe no teardown."""
    for pk in pks:
        tallies.count_run(db, pk, RunState.FAILED)
    ended = sa.update(runs).where(_C.id.in_(pks)).values(state=RunState.FAILED, ended_at=NOW)
    cancel = {"cancelled_by": actor, "ignores_pause": pauses.EVERY_PAUSE, "unheld_tasks": None}
    db.execute(ended.values(reason=reason, **cancel))


def set_note(db: sa.Connection, pk: int, note: str | None) -> None:
    db.execute(sa.update(runs).where(_C.id == pk).values(note=note))


def set_cancelled_by(db: sa.Connection, pk: int, actor: str | None) -> None:
    db.execute(sa.update(runs).where(_C.id == pk).values(cancelled_by=actor))


def sla_checked_until(db: sa.Connection, pk: int) -> datetime | None:
    until: datetime | None = db.scalar(sa.select(_C.sla_checked_until).where(_C.id == pk))
    return until


def set_sla_checked(db: sa.Connection, pk: int, until: datetime) -> None:
    db.execute(sa.update(runs).where(_C.id == pk).values(sla_checked_until=until))


def ended_before(
    db: sa.Connection, moment: datetime | None, dag_id: str | None = None
) -> Sequence[int]:
    """The primary keys of the runs that ended before `moment`, or with None of all ended runs."""
    query = sa.select(_C.id).where(_C.ended_at < moment if moment else ~_OPEN).order_by(_C.id)
    return db.scalars(query if dag_id is None else query.where(_C.dag_id == dag_id)).all()


def delete_ended(db: sa.Connection, pks: Collection[int]) -> int:
    """Delete ended runs with their tasks, logs and XComs, in statements that are each short.

    One that is in use again, or has a command coming, stays. Call it in a transaction, so that
    nothing ever sees a part of a run.
    """
    in_use = sa.exists().where(instances.c.run_pk == _C.id, instances.c.claim.is_not(None))
    is_awaited = sa.exists().where(commands.c.run_pk == _C.id, commands.c.result.is_(None))
    idle = sa.select(_C.id, _C.dag_id).where(_C.id.in_(pks), ~_OPEN, ~in_use, ~is_awaited)
    dag_ids = dict(db.execute(idle.order_by(_C.id).with_for_update(of=runs)).all())
    of_runs = db.scalars(sa.select(instances.c.id).where(instances.c.run_pk.in_(dag_ids))).all()
    for ids in in_batches(of_runs, _DELETED_AT_ONCE):
        chunks = db.scalars(sa.select(log_chunks.c.id).where(log_chunks.c.instance_id.in_(ids)))
        for chunk_ids in in_batches(chunks.all(), _DELETED_AT_ONCE):
            db.execute(sa.delete(log_chunks).where(log_chunks.c.id.in_(chunk_ids)))
        db.execute(sa.delete(instances).where(instances.c.id.in_(ids)))
    db.execute(sa.delete(runs).where(_C.id.in_(dag_ids)))
    for dag_id in sorted(set(dag_ids.values())):
        events.add(db, events.Kind.RUNS_DELETED, dag_id=dag_id)
    return len(dag_ids)


class RecentRun(NamedTuple):
    """The little that a row of a DAG's latest runs shows of each."""

    run_id: str
    state: RunState
    reason: str | None
    logical_date: datetime | None
    run_after: datetime
    started_at: datetime | None
    ended_at: datetime | None


def recent_runs(
    db: sa.Connection, dag_ids: Collection[str], most: int
) -> defaultdict[str, list[RecentRun]]:
    """The latest runs of each DAG, oldest first. It works only on Postgres."""
    earlier = runs.alias()
    latest = (
        sa.select(earlier.c.id)
        .where(earlier.c.dag_id == dags.c.dag_id)
        .order_by(
            sa.func.coalesce(earlier.c.logical_date, earlier.c.run_after).desc(),
            earlier.c.id.desc(),
        )
        .limit(most)
        .lateral()
    )
    query = (
        sa.select(dags.c.dag_id, *(runs.c[name] for name in RecentRun._fields))
        .select_from(dags.join(latest, sa.true()).join(runs, runs.c.id == latest.c.id))
        .where(dags.c.dag_id.in_(dag_ids))
        .order_by(ORDER_DATE, runs.c.id)
    )
    found = defaultdict(list)
    for dag_id, *run in db.execute(query):
        found[dag_id].append(RecentRun(*run))
    return found


def count_running(db: sa.Connection, dag_id: str, paced_by: int | None = None) -> int:
    running = (_OPEN, _C.state == RunState.RUNNING, _C.paced_by == paced_by)
    return db.scalar(sa.select(sa.func.count()).where(runs.c.dag_id == dag_id, *running)) or 0
