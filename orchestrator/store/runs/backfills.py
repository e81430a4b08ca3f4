"""Backfills, their dates, and the runs that they pace.

A run is *paced* while its backfill, and not its DAG's `max_active_runs`, decides when it starts.
Of runs that exist, only the coordinator changes any: a server writes just these two tables.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.listing import Listed, Page
from orchestrator.core.run_commands.commands import Clear
from orchestrator.core.runs.backfills import BackfillRequest, Reprocess
from orchestrator.core.states import RunState, RunType, TriggeredBy
from orchestrator.store import events
from orchestrator.store.db.columns import NOW, upsert
from orchestrator.store.db.listing import among, page_of
from orchestrator.store.db.tables.backfills import backfill_dates, backfills
from orchestrator.store.db.tables.coordination import commands
from orchestrator.store.db.tables.history import runs
from orchestrator.store.runs.runs import IS_UNSTARTED

_B, _D, _R = backfills.c, backfill_dates.c, runs.c
_OPEN = _B.completed_at.is_(None)
_IS_DUE_AGAIN = _D.owes_command & _B.cancelled_by.is_(None)
_DATES_WITH_RUNS = backfill_dates.join(backfills).outerjoin(runs, _R.id == _D.run_pk)
_OWNS_DATE = _R.run_type.in_((RunType.SCHEDULED, RunType.BACKFILL)) | _R.owns_date.is_(True)


class Backfill(NamedTuple):
    """A stored backfill. `BackfillRequest` explains its options."""

    id: int
    dag_id: str
    first_date: datetime
    last_date: datetime
    conf: str | None
    reprocess: Reprocess
    max_active_runs: int | None
    backwards: bool
    as_in_airflow: bool
    clear: str
    ignores_pause: int | None
    paused: bool
    created_by: str
    created_at: datetime
    updated_at: datetime
    cancelled_by: str | None
    completed_at: datetime | None
    owes_commands: bool
    awaits_commands: bool

    @property
    def is_changing_runs(self) -> bool:
        """Whether the coordinator has yet to clear, or to cancel, some of its runs."""
        return self.owes_commands or self.awaits_commands

    @property
    def state(self) -> str:
        if self.cancelled_by:
            return "cancelled" if self.completed_at else "cancelling"
        if self.completed_at:
            return "complete"
        return "clearing" if self.is_changing_runs else "paused" if self.paused else "running"


_SELECT = sa.select(
    *(_B[name] for name in Backfill._fields[:-2]),
    sa.exists().where(_D.backfill_id == _B.id, _D.owes_command),
    sa.exists().where(commands.c.id == _B.last_command, commands.c.result.is_(None)),
)


class DatedRun(NamedTuple):
    """A run that a backfill finds in its range."""

    pk: int
    run_id: str
    logical_date: datetime
    state: RunState
    dag_version_id: int


class Date(NamedTuple):
    """A date of a new backfill. It has no run if the one that it had is left alone."""

    logical_date: datetime
    run_pk: int | None
    owes_command: bool


class DateRun(NamedTuple):
    """A date of a stored backfill, with the run that it has made or repeats, if any."""

    logical_date: datetime
    state: RunState | None
    run_id: str | None
    reason: str | None
    started_at: datetime | None
    ended_at: datetime | None


def runs_between(db: sa.Connection, dag_id: str, first: datetime, last: datetime) -> list[DatedRun]:
    """List the runs in a range. Of several with one date, the schedule's own comes first."""
    query = sa.select(_R.id, _R.run_id, _R.logical_date, _R.state, _R.dag_version_id)
    query = query.where(_R.dag_id == dag_id, _R.logical_date.between(first, last))
    return [DatedRun(*row) for row in db.execute(query.order_by(_OWNS_DATE.desc(), _R.id))]


def create(
    db: sa.Connection,
    dag_id: str,
    request: BackfillRequest,
    conf: str | None,
    clear: Clear,
    ignores_pause: int | None,
    actor: str,
) -> int | None:
    """Insert a backfill, and return its id. None if it must be the only open one, and is not."""
    if request.as_in_airflow and db.scalar(sa.exists().where(_B.dag_id == dag_id, _OPEN).select()):
        return None
    row = {
        "dag_id": dag_id,
        "first_date": request.first,
        "last_date": request.last,
        "conf": conf,
        "reprocess": request.reprocess,
        "max_active_runs": request.max_active_runs,
        "backwards": request.backwards,
        "as_in_airflow": request.as_in_airflow,
        "clear": struct_json.encode(clear).decode(),
        "ignores_pause": ignores_pause,
        "created_by": actor,
    }
    backfill_id: int | None = db.scalar(upsert(db, backfills, returning="id"), row)
    return backfill_id


def add_dates(db: sa.Connection, dag_id: str, backfill_id: int, dates: Sequence[Date]) -> None:
    """Give a new backfill its dates, in the order of running, and tell the coordinator."""
    if dates:
        rows = [
            {"backfill_id": backfill_id, "position": position, **date._asdict()}
            for position, date in enumerate(dates)
        ]
        db.execute(sa.insert(backfill_dates), rows)
    made = _runs_of(backfill_id).where(~_D.owes_command)
    db.execute(sa.update(runs).where(_R.id.in_(made)).values(paced_by=backfill_id))
    events.add(db, events.Kind.BACKFILL, dag_id=dag_id)


def _runs_of(backfill_id: int) -> sa.Select[int]:
    return sa.select(_D.run_pk).where(_D.backfill_id == backfill_id)


def lookup(db: sa.Connection, backfill_id: int) -> Backfill | None:
    row = db.execute(_SELECT.where(_B.id == backfill_id)).first()
    return Backfill._make(row) if row else None


def lock(db: sa.Connection, backfill_id: int) -> Backfill | None:
    db.execute(sa.select(_B.id).where(_B.id == backfill_id).with_for_update(key_share=True))
    return lookup(db, backfill_id)


def lock_open(db: sa.Connection, dag_id: str) -> list[Backfill]:
    """List a DAG's open backfills. None can be paused or cancelled until the transaction ends."""
    locking = sa.select(_B.id).where(_B.dag_id == dag_id, _OPEN).order_by(_B.id)
    ids = db.scalars(locking.with_for_update(key_share=True)).all()
    return [
        Backfill._make(row) for row in db.execute(_SELECT.where(_B.id.in_(ids)).order_by(_B.id))
    ]


def find(
    db: sa.Connection,
    dag_id: str | None,
    hidden: Collection[str],
    page: Page,
    *,
    newest_first: bool,
    only_open: bool = False,
) -> Listed[Backfill]:
    """List the backfills of one DAG or of all, but for those of the `hidden` DAGs."""
    query = _SELECT.where(_B.dag_id.not_in(hidden), among(_B.dag_id, [dag_id] if dag_id else ()))
    query = query.where(_OPEN) if only_open else query
    rows, total = page_of(db, query.order_by(_B.id.desc() if newest_first else _B.id), page)
    return Listed([Backfill._make(row) for row in rows], total)


def dags_with_open(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(_B.dag_id).where(_OPEN)))


def count_states(db: sa.Connection, ids: Collection[int]) -> dict[int, Counter[RunState | None]]:
    """Count each backfill's dates by the state of their runs. None counts those without one."""
    key = (_D.backfill_id, _R.state, _IS_DUE_AGAIN)
    query = sa.select(*key, sa.func.count()).select_from(_DATES_WITH_RUNS)
    counts: dict[int, Counter[RunState | None]] = {each: Counter() for each in ids}
    for each, state, again, count in db.execute(query.where(_B.id.in_(ids)).group_by(*key)):
        counts[each][RunState.QUEUED if again else state] += count
    return counts


def list_dates(
    db: sa.Connection, backfill_id: int, state: RunState | None, page: Page
) -> list[DateRun]:
    """List a backfill's dates in the order of running, perhaps only those in one state."""
    shown = sa.type_coerce(
        sa.case((_IS_DUE_AGAIN, RunState.QUEUED.value), else_=_R.state), _R.state.type
    )
    of_this_turn = (sa.case((~_IS_DUE_AGAIN, c)) for c in (_R.reason, _R.started_at, _R.ended_at))
    query = sa.select(_D.logical_date, shown, _R.run_id, *of_this_turn)
    query = query.select_from(_DATES_WITH_RUNS).where(_B.id == backfill_id)
    query = query.where(among(shown, [state] if state else ())).order_by(_D.position)
    return [DateRun(*row) for row in db.execute(query.limit(page.limit).offset(page.offset))]


def _change(db: sa.Connection, backfill_id: int, **values: Any) -> None:
    db.execute(sa.update(backfills).where(_B.id == backfill_id).values(updated_at=NOW, **values))


def set_paused(db: sa.Connection, backfill: Backfill, paused: bool) -> None:
    _change(db, backfill.id, paused=paused)
    events.add(db, events.Kind.BACKFILL, dag_id=backfill.dag_id)


def cancel(db: sa.Connection, backfill: Backfill, actor: str) -> None:
    """Pause it for good. The runs that it has not cleared yet leave it; the others owe a cancel."""
    _change(db, backfill.id, cancelled_by=actor)
    set_paused(db, backfill, True)
    dates = sa.update(backfill_dates).where(_D.backfill_id == backfill.id)
    db.execute(dates.where(_D.owes_command).values(run_pk=None))
    db.execute(dates.values(owes_command=_D.run_pk.is_not(None)))


def take_owing(db: sa.Connection, backfill_id: int, most: int) -> list[tuple[int, RunState]]:
    """Return the next runs that are owed a command, which they are then no longer."""
    of_backfill = _D.backfill_id == backfill_id
    query = sa.select(_D.position, _R.id, _R.state).outerjoin_from(backfill_dates, runs)
    query = query.where(of_backfill, _D.owes_command).order_by(_D.position).limit(most)
    rows = db.execute(query).all()
    taken = _D.position.in_([row.position for row in rows])
    db.execute(sa.update(backfill_dates).where(of_backfill, taken).values(owes_command=False))
    return [(pk, state) for _, pk, state in rows if pk is not None]


def list_unstarted(db: sa.Connection, backfill_id: int, most: int) -> list[int]:
    """The next runs that are owed a command and have never started."""
    query = sa.select(_R.id).join_from(backfill_dates, runs)
    query = query.where(_D.backfill_id == backfill_id, _D.owes_command, IS_UNSTARTED)
    return list(db.scalars(query.order_by(_D.position).limit(most)))


def settle_owing(db: sa.Connection, backfill_id: int, run_pks: Collection[int]) -> None:
    """Note that these runs need no command any more."""
    dates = sa.update(backfill_dates).where(_D.backfill_id == backfill_id, _D.run_pk.in_(run_pks))
    db.execute(dates.values(owes_command=False))


def set_last_command(db: sa.Connection, backfill_id: int, command_id: int) -> None:
    db.execute(sa.update(backfills).where(_B.id == backfill_id).values(last_command=command_id))


def take_over(db: sa.Connection, backfill: Backfill, run_pk: int) -> None:
    """Pace a run that the backfill is about to repeat. By Airflow's rules it becomes its own."""
    values: dict[str, Any] = {"paced_by": backfill.id}
    if backfill.as_in_airflow:
        other = runs.alias()
        shares_date = sa.exists().where(
            other.c.dag_id == _R.dag_id,
            other.c.logical_date == _R.logical_date,
            other.c.id != _R.id,
        )
        values["run_type"] = sa.case(
            (_OWNS_DATE | ~shares_date, RunType.BACKFILL.value), else_=_R.run_type
        )
        values["triggered_by"] = TriggeredBy.BACKFILL
        if backfill.conf is not None:
            values |= {"conf": backfill.conf, "masked_conf": None, "conf_secrets": None}
    db.execute(sa.update(runs).where(_R.id == run_pk).values(values))


def set_pacing(db: sa.Connection, backfill_id: int, paced: bool) -> None:
    """Have a backfill pace its queued runs, or leave all its runs to their DAG."""
    change = sa.update(runs).where(_R.id.in_(_runs_of(backfill_id)))
    if paced:
        free = (_R.state == RunState.QUEUED, _R.paced_by.is_(None))
        db.execute(change.where(*free).values(paced_by=backfill_id))
    else:
        db.execute(change.where(_R.paced_by == backfill_id).values(paced_by=None))


def has_open_runs(db: sa.Connection, backfill: Backfill) -> bool:
    open_runs = (_R.dag_id == backfill.dag_id, _R.ended_at.is_(None))
    return bool(db.scalar(sa.exists().where(*open_runs, _R.id.in_(_runs_of(backfill.id))).select()))


def complete(db: sa.Connection, backfill_id: int) -> None:
    _change(db, backfill_id, completed_at=NOW)
    set_pacing(db, backfill_id, False)


def ignores_past(db: sa.Connection, backfill_id: int, run_pk: int) -> bool:
    """Whether this is the first date of a backfill that follows Airflow's rules."""
    first = _runs_of(backfill_id).join(backfills).where(_D.position == 0, _B.as_in_airflow)
    return db.scalar(first) == run_pk
