"""What tasks ask people. A request counts only while its task instance keeps its token.

Whatever ends a request first locks the task instance, as a clear and a worker's report do.
"""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.runs.approvals import (
    Approval,
    ApprovalRequest,
    Reply,
    Withheld,
    reply_at_timeout,
)
from orchestrator.core.runs.retries import after
from orchestrator.core.states import TaskState
from orchestrator.store import events
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.db.tables.waiting import approvals
from orchestrator.store.secrets.cipher import Cipher

_MOST_TIMEOUTS = 500  # in one step of the coordinator

_C, _I = approvals.c, instances.c
_UNANSWERED = _C.reply.is_(None)
# A request can be answered while its notifiers still run, as one of them may be what answers it.
_OPEN = (
    _UNANSWERED
    & _I.token.is_not_distinct_from(_C.token)
    & _I.state.in_([TaskState.RUNNING, TaskState.AWAITING_INPUT])
)
ALL: sa.Select[*tuple[Any, ...]] = sa.select(
    *(_C.id, runs.c.dag_id, runs.c.run_id, _I.task_id, _I.map_index),
    *(_C.request, _C.asked_at, _C.deadline, _C.reply, _OPEN.label("is_open")),
).select_from(approvals.join(instances).join(runs))
_OVERDUE = (
    sa.select(_C.id, _C.request, _OPEN.label("is_open"))
    .join_from(approvals, instances)
    .where(_UNANSWERED, _C.deadline <= sa.bindparam("now"))
    .limit(_MOST_TIMEOUTS)
    .with_for_update(skip_locked=True, of=instances)
)


def to_approval(row: Any) -> Approval:
    request = struct_json.decode(row.request, ApprovalRequest)
    reply = row.reply and struct_json.decode(row.reply, Reply)
    place = (row.dag_id, row.run_id, row.task_id, row.map_index)
    return Approval(row.id, *place, request, row.asked_at, row.deadline, reply, bool(row.is_open))


def add(
    db: sa.Connection,
    cipher: Cipher,
    instance_id: int,
    request: ApprovalRequest,
    withheld: Withheld | None,
) -> None:
    """Store the request of a running task, in place of any that nobody has answered."""
    db.execute(sa.delete(approvals).where(_C.instance_id == instance_id, _UNANSWERED))
    token, tries = (
        sa.select(column).where(_I.id == instance_id).scalar_subquery()
        for column in (_I.token, _I.tries)
    )
    text = struct_json.encode(request).decode()
    sealed = cipher.seal(struct_json.encode(withheld).decode()) if withheld else None
    db.execute(
        sa.insert(approvals).values(
            instance_id=instance_id, token=token, try_number=tries, request=text, sealed=sealed
        )
    )


def withheld(db: sa.Connection, cipher: Cipher, approval_id: int) -> Withheld | None:
    if (sealed := db.scalar(sa.select(_C.sealed).where(_C.id == approval_id))) is None:
        return None
    return struct_json.decode(cipher.open(sealed, "The task's request"), Withheld)


def begin_wait(db: sa.Connection, instance_id: int, handover: str, seconds: float | None) -> None:
    """Keep a sealed `Handover` for a task that has just been stored as awaiting input."""
    keep = sa.update(instances).where(_I.id == instance_id).values(resumption=handover)
    ended_at = db.execute(keep.returning(_I.ended_at)).scalar_one()
    if (asked := latest(db, instance_id)) is None or not asked.is_open:
        _wake(db, instance_id)
    elif seconds is not None:
        deadline = after(ended_at, seconds)
        db.execute(sa.update(approvals).where(_C.id == asked.id).values(deadline=deadline))


def latest(db: sa.Connection, instance_id: int) -> Approval | None:
    query = ALL.where(_C.instance_id == instance_id).order_by(_C.id.desc()).limit(1)
    row = db.execute(query).first()
    return to_approval(row) if row else None


def list_open(
    db: sa.Connection,
    *,
    dag_id: str | None = None,
    run_pk: int | None = None,
    only_waiting: bool = False,
    hidden: Collection[str] = (),
    limit: int | None = None,
    offset: int = 0,
) -> list[Approval]:
    """List the requests that wait, oldest first, apart from those of some DAGs."""
    query = ALL.where(_OPEN, runs.c.dag_id.not_in(hidden)).order_by(_C.id)
    if dag_id is not None:
        query = query.where(runs.c.dag_id == dag_id)
    if run_pk is not None:
        query = query.where(runs.c.id == run_pk)
    if only_waiting:  # and so not while its notifiers run, and its deadline is not yet known
        query = query.where(_I.state == TaskState.AWAITING_INPUT)
    return [to_approval(row) for row in db.execute(query.limit(limit).offset(offset))]


def settle(db: sa.Connection, approval_id: int, reply: Reply) -> bool:
    """Store a reply, and wake its task. False if the request is no longer open."""
    owner = sa.select(_C.instance_id).where(_C.id == approval_id).scalar_subquery()
    instance_id = db.scalar(sa.select(_I.id).where(_I.id == owner).with_for_update())
    is_open = sa.exists().where(_I.id == _C.instance_id, _OPEN).correlate(approvals)
    answer = sa.update(approvals).where(_C.id == approval_id, is_open)
    stored = db.execute(answer.values(reply=struct_json.encode(reply).decode()))
    if instance_id is None or not stored.rowcount:
        return False
    _wake(db, instance_id)
    return True


def time_out(db: sa.Connection, now: datetime) -> bool:
    """End the requests that are overdue. True if there were any."""
    overdue = db.execute(_OVERDUE, {"now": now}).all()
    for row in overdue:
        request = struct_json.decode(row.request, ApprovalRequest)
        if not (row.is_open and settle(db, row.id, reply_at_timeout(request, now))):
            db.execute(sa.update(approvals).where(_C.id == row.id).values(deadline=None))
    return bool(overdue)


def _wake(db: sa.Connection, instance_id: int) -> None:
    wake = sa.update(instances).where(_I.id == instance_id, _I.state == TaskState.AWAITING_INPUT)
    due = wake.values(state=TaskState.UP_FOR_RESCHEDULE, reason="its wait for a person has ended")
    if db.execute(due).rowcount:
        events.add(db, events.Kind.TASK, instance_id)
