"""What deferred tasks wait for. One worker at a time holds each trigger, and runs it.

A trigger counts only while its task instance is deferred and keeps the token that it had then.
"""

from collections.abc import Collection, Iterable
from datetime import datetime

import msgspec
import sqlalchemy as sa

from orchestrator.core.runs.retries import after
from orchestrator.core.states import TaskState
from orchestrator.protocol.cluster.attempts import Handover
from orchestrator.protocol.cluster.triggers import (
    TRIGGERS_PER_CLAIM,
    TriggerClaim,
    TriggerContents,
    TriggerKey,
)
from orchestrator.store import events
from orchestrator.store.db.columns import NOW
from orchestrator.store.db.tables.code import dag_versions
from orchestrator.store.db.tables.coordination import triggers, workers
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.runs import logs, teams
from orchestrator.store.runs.instances import to_info
from orchestrator.store.secrets.cipher import Cipher

_C, _I = triggers.c, instances.c
ANY_HELD = sa.exists().where(_C.worker_id == sa.bindparam("holder"))
_TEAM = teams.of_run(_I.run_pk)
_OWN_TEAM = sa.select(_TEAM).where(_I.id == _C.instance_id).correlate(triggers).scalar_subquery()
_RIGHTLY_HELD = sa.exists().where(
    workers.c.id == _C.worker_id, teams.is_run_by(_C.claimed_team, workers.c.team)
)
_FREE = sa.update(triggers).where(_C.claim.is_not(None)).values(claim=None, worker_id=None)
_FREE_ORPHANS = _FREE.where(~_RIGHTLY_HELD)
_WANTED = (_I.state == TaskState.DEFERRED) & _I.token.is_not_distinct_from(_C.token)
_HELD = sa.select(
    *(_C.id, _C.claimed_team.label("team"), _C.sealed, _C.deadline, NOW.label("now")),
    *(_I.task_id, _I.map_index, _I.state, _I.tries, _I.max_tries, _I.worker, _I.started_at),
    *(_I.ended_at, runs.c.dag_id, runs.c.run_id, runs.c.dag_version_id, dag_versions.c.version_id),
    *(_I.queued_at, _WANTED.label("wanted")),
).select_from(triggers.join(instances).join(runs).join(dag_versions))


class StoredTrigger(TriggerClaim, frozen=True):
    """A claimed trigger, with its contents still encrypted."""

    sealed: str

    def open(self, cipher: Cipher) -> TriggerContents:
        return msgspec.json.decode(cipher.open(self.sealed, "The trigger"), type=TriggerContents)


def seal_handover(cipher: Cipher, handover: Handover) -> str:
    return cipher.seal(msgspec.json.encode(handover).decode())


def open_handover(cipher: Cipher, sealed: str) -> Handover:
    return msgspec.json.decode(cipher.open(sealed, "Its trigger's event"), type=Handover)


def add(db: sa.Connection, cipher: Cipher, instance_id: int, contents: TriggerContents) -> None:
    """Store a trigger, in the transaction that has stored its task instance as deferred."""
    stored = db.execute(sa.select(_I.token, _I.ended_at).where(_I.id == instance_id)).one()
    seconds = contents.deferral.seconds
    deadline: datetime | None = None if seconds is None else after(stored.ended_at, seconds)
    row = {
        "instance_id": instance_id,
        "token": stored.token,
        "queue": contents.deferral.queue,
        "sealed": cipher.seal(msgspec.json.encode(contents).decode()),
        "deadline": deadline,
    }
    db.execute(sa.insert(triggers), row)


def free_for(queues: teams.Queues, team: teams.Team) -> sa.Select[int]:
    """The ids of the triggers that a worker of these queues and this team could claim."""
    ours = teams.is_run_by(_TEAM, team)
    free = sa.select(_C.id).join_from(triggers, instances)
    return free.where(_C.claim.is_(None), _C.queue.in_(queues), ours).correlate(None)


def free_of_run(db: sa.Connection, run_pk: int) -> dict[int, str]:
    """By task instance, the queues of a run's triggers that no worker has claimed."""
    query = sa.select(_C.instance_id, _C.queue).join_from(triggers, instances)
    return dict(db.execute(query.where(_I.run_pk == run_pk, _C.claim.is_(None))).all())


def claim(
    db: sa.Connection,
    worker_id: str,
    queues: Collection[str],
    claim: str,
    but_not_of: Collection[int] = (),
    team: str | None = None,
) -> list[StoredTrigger]:
    """Claim the oldest free triggers, up to a batch, apart from those of some DAG versions.

    Safe to repeat with the same `claim`.
    """
    free = free_for(queues, team).order_by(_C.id)
    if but_not_of:
        free = free.join(runs).where(runs.c.dag_version_id.not_in(but_not_of))
    batch = free.limit(TRIGGERS_PER_CLAIM).with_for_update(skip_locked=True, of=triggers)
    signed_on = sa.exists().where(workers.c.id == worker_id)
    take = sa.update(triggers).where(_C.id.in_(batch), signed_on)
    db.execute(take.values(claim=claim, claimed_team=_OWN_TEAM, worker_id=worker_id))
    mine = _HELD.where(_C.claim == claim, _C.worker_id == worker_id)
    return [
        StoredTrigger(
            row.id,
            claim,
            row.deadline and (row.deadline - row.now).total_seconds(),
            row.wanted,
            row.dag_id,
            row.run_id,
            to_info(row),
            row.dag_version_id,
            row.version_id,
            row.team,
            row.sealed,
        )
        for row in db.execute(mine.order_by(_C.id))
    ]


def held_by(db: sa.Connection, worker_id: str) -> list[tuple[TriggerKey, bool]]:
    """The worker's triggers, each with whether its task still waits for it."""
    query = sa.select(_C.id, _C.claim, _WANTED).select_from(triggers.join(instances))
    rows = db.execute(query.where(_C.worker_id == worker_id))
    return [(TriggerKey(key, claim), is_wanted) for key, claim, is_wanted in rows]


def holders(db: sa.Connection, instance_ids: Collection[int]) -> set[str]:
    """The ids of the workers that run the triggers of these task instances."""
    held = (_C.instance_id.in_(instance_ids), _C.worker_id.is_not(None))
    return set(db.scalars(sa.select(_C.worker_id).where(*held).distinct()))


def still_held(
    db: sa.Connection, worker_id: str, keys: Iterable[TriggerKey]
) -> dict[TriggerKey, logs.LogWriter]:
    """Those of the triggers that the worker still holds, each with where its output goes."""
    asked = set(keys)
    query = sa.select(_C.id, _C.claim, _C.instance_id, _I.tries).join_from(triggers, instances)
    query = query.where(_C.worker_id == worker_id, _C.id.in_([key.id for key in asked]))
    return {
        key: logs.LogWriter(row.instance_id, row.tries, f"{row.claim}.{row.id}")
        for row in db.execute(query)
        if (key := TriggerKey(row.id, row.claim)) in asked
    }


def _ours(worker_id: str, key: TriggerKey) -> sa.ColumnElement[bool]:
    return (_C.id == key.id) & (_C.claim == key.claim) & (_C.worker_id == worker_id)


def finish(db: sa.Connection, worker_id: str, key: TriggerKey, handover: str | None) -> bool:
    """Delete a trigger, and wake its task with a sealed `Handover`. False if the claim is lost."""
    delete = sa.delete(triggers).where(_ours(worker_id, key)).returning(_C.instance_id, _C.token)
    if (trigger := db.execute(delete).first()) is None:
        return False
    if handover:
        waiting = (_I.token == trigger.token, _I.state == TaskState.DEFERRED)
        wake = sa.update(instances).where(_I.id == trigger.instance_id, *waiting)
        values = {
            "state": TaskState.UP_FOR_RESCHEDULE,
            "reason": "its trigger has ended",
            "resumption": handover,
        }
        if db.execute(wake.values(values)).rowcount:
            events.add(db, events.Kind.TASK, trigger.instance_id)
    return True


def give_back(db: sa.Connection, worker_id: str, keys: Iterable[TriggerKey]) -> None:
    for key in keys:
        ours = sa.update(triggers).where(_ours(worker_id, key))
        db.execute(ours.values(claim=None, worker_id=None))


def free_orphans(db: sa.Connection) -> bool:
    """Free the triggers whose worker was given up, or is no longer one for their team.

    True if there were any.
    """
    return db.execute(_FREE_ORPHANS).rowcount > 0


def free_transferred(db: sa.Connection) -> None:
    """Free the triggers whose DAG has gone to another team, for that team's workers to run."""
    db.execute(_FREE.where(_C.claimed_team != _OWN_TEAM))
