"""An attempt's life: claimed, reported, released.

Every step is safe to repeat. Each after the first is fenced: it changes the task instance only
while that still has the caller's claim.
"""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from importlib import import_module
from typing import Any

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import asdict, replace

from orchestrator.core import limits
from orchestrator.core.runs.retries import state_after
from orchestrator.core.states import Ending, TaskState
from orchestrator.core.wording import shortened
from orchestrator.protocol.cluster.attempts import Claim, MaskedValue
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.protocol.links import safe_links
from orchestrator.protocol.notices import Outcome, Rendered, Usage
from orchestrator.store import events
from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW
from orchestrator.store.db.tables.code import dag_versions, versions
from orchestrator.store.db.tables.coordination import workers
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.runs import assets, logs, pauses, teams, triggers, xcoms
from orchestrator.store.runs.instances import Row, to_info
from orchestrator.store.runs.teams import Expression

STOPPED = "stopped"
_PAUSES = (Ending.RESCHEDULE, Ending.DEFERRED, Ending.AWAITING_INPUT)


class PastAttempt(Struct, frozen=True):
    """One try of a task instance, and how it ended."""

    number: int
    outcome: str
    reason: str | None
    worker: str
    started_at: datetime
    ended_at: datetime | None
    peak_memory_bytes: int | None = None
    cpu_seconds: float | None = None
    version: int | None = None  # the number of the code that it ran, if that is known


_C = instances.c
# Of a try's code, joined with its run. Only a clear moves a run to other code.
VERSION_RUN = sa.func.coalesce(
    attempts.c.dag_version_id, sa.case((runs.c.revision == 0, runs.c.dag_version_id))
)
_VERSION_RUNNING = (
    sa.select(sa.func.coalesce(_C.claimed_version, runs.c.dag_version_id))
    .join_from(instances, runs)
    .where(_C.id == sa.bindparam("row_id"))
    .scalar_subquery()
)
_CLAIM_COLUMNS = (
    *(_C.id, _C.claim, _C.run_pk, _C.task_id, _C.map_index, _C.state, _C.tries, _C.max_tries),
    *(_C.worker, _C.started_at, _C.ended_at, _C.reschedules, _C.carried, _C.message_id),
    # Not IS NOT NULL, which some versions of SQLite get wrong in a RETURNING clause.
    *(_C.queued_at, (_C.resumption != "").label("has_handover")),
    NOW.label("now"),
    sa.literal_column("(SELECT revision FROM runs WHERE runs.id = run_pk)", sa.Integer).label(
        "revision"
    ),
)
_NEW_TRY = _C.reschedules == 0


def claiming(chosen: sa.ColumnElement[bool], token: Expression, worker_id: Expression) -> sa.Update:
    """The statement that claims the chosen task instances, but for who it writes into them."""
    is_ours = teams.is_run_by(teams.of_run(_C.run_pk), workers.c.team)
    # Nobody would reap the claim of a worker that was already given up.
    may_run = sa.select(is_ours).where(workers.c.id == worker_id).correlate(instances)
    return (
        sa.update(instances)
        .where(chosen, _C.token == token, _C.state == TaskState.QUEUED)
        .where(may_run.scalar_subquery(), ~pauses.INSTANCE_IS_HELD)
        .values(
            state=TaskState.RUNNING,
            claimed_version=sa.null(),
            claimed_team=teams.of_run(_C.run_pk),
            tries=sa.case((_NEW_TRY, _C.tries + 1), else_=_C.tries),
            started_at=sa.case((_NEW_TRY, NOW), else_=_C.started_at),
        )
        .returning(*_CLAIM_COLUMNS)
    )


_CLAIM = claiming(_C.id == sa.bindparam("row_id"), *map(sa.bindparam, ("offered", "claimant")))
_OURS = (_C.id == sa.bindparam("row_id")) & (_C.claim == sa.bindparam("held"))
_CLAIMED = sa.select(*_CLAIM_COLUMNS).where(_OURS)
_MINE = _CLAIMED.where(_C.worker_id == sa.bindparam("holder"))
_MINE_LOCKED = _MINE.with_for_update()
_AMEND = sa.update(instances).where(_OURS)
_REPORT = _AMEND.values(ended_at=NOW)
_HELD = sa.select(*_CLAIM_COLUMNS, _C.token).where(_C.claim.is_not(None))
_HELD_BY = _HELD.where(_C.worker_id == sa.bindparam("holder"))
_ORPHANS = _HELD.where(~sa.exists().where(workers.c.id == _C.worker_id))


def to_claim(row: Row) -> Claim:
    return Claim(
        row.id,
        row.claim,
        row.run_pk,
        to_info(row),
        row.reschedules,
        row.carried if row.reschedules else None,
        row.message_id,
        row.queued_at,
        row.now,
        row.revision,
        bool(row.has_handover and row.reschedules),
    )


def _fence(claim: Claim) -> dict[str, object]:
    return {"row_id": claim.instance_id, "held": claim.claim}


def claim(
    db: sa.Connection,
    instance_id: int,
    token: str,
    *,
    claim: str,
    worker_id: str,
    worker: str,
    message_id: str | None = None,
) -> Claim | None:
    """Start an attempt of a queued task instance, if the message's token is still its own.

    It returns None if the message is stale or a duplicate, a pause holds the run, or its team's
    tasks are not for this worker. `claim` is unique to this delivery.
    """
    where = {"row_id": instance_id, "offered": token, "claimant": worker_id}
    values = {"claim": claim, "worker_id": worker_id, "worker": worker, "message_id": message_id}
    row = direct.first(db, _CLAIM, where | values)
    # An earlier call may have committed and lost its reply.
    row = row or direct.first(
        db, _MINE, {"row_id": instance_id, "held": claim, "holder": worker_id}
    )
    # If it has been stopped since, the claim stays: this may be a late copy, and its process alive.
    return to_claim(row) if row and row.state is TaskState.RUNNING else None


def held(db: sa.Connection, hold: AttemptHold, worker_id: str) -> Claim | None:
    """Return the claim as it is stored, if that worker holds it. It then does until the commit."""
    fence = {"row_id": hold.instance_id, "held": hold.claim, "holder": worker_id}
    row = direct.first(db, _MINE_LOCKED, fence)
    return to_claim(row) if row else None


def log_writer(claim: Claim) -> logs.LogWriter:
    return logs.LogWriter(claim.instance_id, claim.task.tries, claim.claim)


def sealed_handover(db: sa.Connection, claim: Claim) -> str | None:
    query = sa.select(_C.resumption).where(_OURS, _C.reschedules > 0)
    sealed: str | None = db.scalar(query, _fence(claim))
    return sealed


def give_back(db: sa.Connection, claim: Claim) -> None:
    """Undo a claim whose process never started, at no cost in tries."""
    undo = {"state": TaskState.SCHEDULED, "tries": claim.task.tries - (not claim.reschedules)}
    db.execute(_AMEND.where(_C.state == TaskState.RUNNING), _fence(claim) | undo)
    release(db, claim)


def is_wanted(db: sa.Connection, claim: Claim) -> bool:
    """Whether the claim stands and nobody has stopped the attempt. That holds until the commit."""
    query = _CLAIMED.where(_C.token.is_not(None)).with_for_update()
    return db.execute(query, _fence(claim)).first() is not None


def _rendered_values(rendered: Rendered | None) -> dict[str, object]:
    if rendered is None:
        return {}
    links = json.dumps(safe_links(rendered.links)) if rendered.links else None
    return {
        "rendered": json.dumps(rendered.fields),
        "map_label": rendered.map_label,
        "links": links,
    }


def set_rendered(db: sa.Connection, claim: Claim, rendered: Rendered) -> None:
    db.execute(_AMEND, _fence(claim) | _rendered_values(rendered))


def outcome_values(outcome: Outcome, rendered: Rendered | None) -> dict[str, object]:
    """What an outcome writes to its task instance, whatever that holds."""
    return {
        "reason": _reason_of(outcome),
        "length": outcome.length,
        "skips": json.dumps(outcome.skip) if outcome.skip else None,
        "delay": outcome.delay,
        **_rendered_values(rendered),
    }


def report(
    db: sa.Connection,
    claim: Claim,
    outcome: Outcome,
    *,
    died: bool = False,
    release: bool = True,
    rendered: Rendered | None = None,
    handover: str | None = None,
    masked: Mapping[str, MaskedValue | None] = {},  # by XCom key
    usage: Usage | None = None,
) -> bool:
    """Store an outcome, with its XComs and an event; keep the claim if callbacks follow.

    The claim must be locked, as `held` returns it. False if the outcome no longer counts: the task
    was cleared, marked or given up, or this is a repeat.
    """
    if claim.task.state is not TaskState.RUNNING:
        return False
    state = state_after(outcome.ending, claim.task.tries, claim.task.max_tries)
    values = outcome_values(outcome, rendered) | {
        "state": state,
        "claim": None if release else claim.claim,
        "reschedules": claim.reschedules + 1 if outcome.ending in _PAUSES else 0,
        # What it carries may hold secrets, so only a mark of it is stored beside the sealed copy.
        "carried": "" if handover else outcome.carry,
        "resumption": handover,
    }
    direct.write(db, _REPORT, _fence(claim) | values, can_wait=True)
    _record_try(db, claim, _outcome_of_try(outcome), _reason_of(outcome), usage)
    for key, value in outcome.xcoms.items():
        xcoms.put(db, claim.instance_id, key, value, masked.get(key))
    if state is TaskState.SUCCESS:
        assets.record_updates(db, claim.instance_id, claim.run_pk, claim.task, outcome.assets)
    events.add(db, events.Kind.TASK_DIED if died else events.Kind.TASK, claim.instance_id)
    return True


def has_reported(db: sa.Connection, hold: AttemptHold, outcome: Outcome) -> bool:
    """Whether `report` has stored this very outcome before, in a commit whose reply was lost.

    The claim is gone from the row by then, so the outcome is known by the try's state and reason.
    """
    same = sa.exists().where(
        attempts.c.instance_id == hold.instance_id,
        attempts.c.number == hold.attempt,
        attempts.c.outcome == _outcome_of_try(outcome),
        attempts.c.reason.is_not_distinct_from(_reason_of(outcome)),
    )
    return bool(db.scalar(sa.select(same)))


def _reason_of(outcome: Outcome) -> str | None:
    return outcome.reason and shortened(outcome.reason, limits.REASON_CHARS)


def _outcome_of_try(outcome: Outcome) -> TaskState:
    """The state that it would have left as the last try."""
    return state_after(outcome.ending, tries=1, max_tries=0)


def release(
    db: sa.Connection, claim: Claim, *, cut_short: bool = False, usage: Usage | None = None
) -> None:
    """Give up the claim of an attempt whose processes are gone, so that another may start."""
    free = _AMEND.where(_C.state != TaskState.RUNNING).values(claim=None).returning(_C.token)
    if row := db.execute(free, _fence(claim)).first():
        # An attempt whose outcome stands keeps its claim only to run its callbacks.
        kind = events.Kind.CALLBACKS_LOST if cut_short and row.token else events.Kind.TASK
        events.add(db, kind, claim.instance_id)
        if usage:
            key = (
                attempts.c.instance_id == claim.instance_id,
                attempts.c.number == claim.task.tries,
            )
            added = _with_usage(
                sa.literal(usage.peak_memory_bytes, sa.BigInteger), sa.literal(usage.cpu_seconds)
            )
            db.execute(sa.update(attempts).where(*key).values(added))


def end(db: sa.Connection, claim: Claim, outcome: Outcome, *, died: bool) -> bool:
    """Report and release, for an attempt whose processes are gone."""
    if (row := db.execute(_CLAIMED.with_for_update(), _fence(claim)).first()) is None:
        return False
    counted = report(db, to_claim(row), outcome, died=died)
    if not counted:
        release(db, claim, cut_short=died)
    return counted


def record_stopped(db: sa.Connection, instance_ids: Sequence[int], reason: str) -> set[str]:
    """Record that the tries in progress are being cut short. Returns the workers that run them."""
    if not instance_ids:
        return set()
    query = sa.select(*_CLAIM_COLUMNS, _C.worker_id).where(_C.id.in_(instance_ids))
    rows = db.execute(query).all()
    for row in rows:
        if row.state is TaskState.RUNNING or row.reschedules:
            _record_try(db, to_claim(row), STOPPED, reason)
    deferred = [row.id for row in rows if row.state is TaskState.DEFERRED]
    watchers = triggers.holders(db, deferred) if deferred else set()
    return watchers | {row.worker_id for row in rows if row.claim}


def _with_usage(peak: sa.ColumnElement[Any], seconds: sa.ColumnElement[Any]) -> dict[str, Any]:
    """The values that add one more process to a try. Any of the four numbers may be null."""
    old_peak, old_seconds = attempts.c.peak_memory_bytes, attempts.c.cpu_seconds
    return {
        "peak_memory_bytes": sa.case(
            (peak > old_peak, peak), else_=sa.func.coalesce(old_peak, peak)
        ),
        "cpu_seconds": sa.func.coalesce(old_seconds + seconds, old_seconds, seconds),
    }


@cache
def _upsert_try(dialect: str) -> sa.Insert:
    insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(attempts).inline()
    return adding_to_try(insert.values(dag_version_id=_VERSION_RUNNING))


def adding_to_try(insert: Any) -> sa.Insert:
    """Have an INSERT of a try add to the row that an earlier process of the try has left."""
    new, changing = insert.excluded, ("outcome", "reason", "worker", "ended_at", "dag_version_id")
    values = {name: new[name] for name in changing}
    statement: sa.Insert = insert.on_conflict_do_update(
        index_elements=attempts.primary_key,
        set_=values | _with_usage(new.peak_memory_bytes, new.cpu_seconds),
    )
    return statement


def _record_try(
    db: sa.Connection, claim: Claim, outcome: str, reason: str | None, usage: Usage | None = None
) -> None:
    task = claim.task
    key = {"instance_id": claim.instance_id, "row_id": claim.instance_id, "number": task.tries}
    facts = {"worker": task.worker, "queued_at": claim.queued_at, "started_at": task.started_at}
    ending = {"outcome": outcome, "reason": reason, **(asdict(usage) if usage else {})}
    direct.write(db, _upsert_try(db.dialect.name), key | facts | ending)


def held_by(db: sa.Connection, worker_id: str) -> dict[str, tuple[Claim, bool]]:
    """The worker's claims, each with whether the attempt is still wanted."""
    rows = direct.rows(db, _HELD_BY, {"holder": worker_id})
    return {row.claim: (to_claim(row), row.token is not None) for row in rows}


def orphans(db: sa.Connection) -> list[Claim]:
    """The claims of workers that were given up."""
    return [to_claim(row) for row in db.execute(_ORPHANS)]


def version_number(dag_version_id: sa.ColumnElement[Any]) -> sa.ColumnElement[Any]:
    """The number that people know a DAG's version by, as part of a statement."""
    query = sa.select(versions.c.number).join_from(dag_versions, versions)
    query = query.where(dag_versions.c.id == dag_version_id)
    return query.correlate_except(dag_versions, versions).scalar_subquery()


def history(db: sa.Connection, instance: Row) -> list[PastAttempt]:
    """List every try of a task instance, the one in progress included."""
    columns = (attempts.c[name] for name in PastAttempt.__struct_fields__ if name != "version")
    query = sa.select(*columns, version_number(VERSION_RUN).label("version")).where(
        _C.id == instance.id
    )
    query = query.select_from(attempts.join(instances).join(runs)).order_by(attempts.c.number)
    past = {row.number: PastAttempt(**row) for row in db.execute(query).mappings()}
    if instance.state is TaskState.RUNNING:
        version = db.scalar(sa.select(version_number(_VERSION_RUNNING)), {"row_id": instance.id})
        start = instance.started_at
        now = PastAttempt(
            instance.tries, instance.state, None, instance.worker, start, None, version=version
        )
        if poke := past.get(instance.tries):
            now = replace(
                now, peak_memory_bytes=poke.peak_memory_bytes, cpu_seconds=poke.cpu_seconds
            )
        past[instance.tries] = now
    return list(past.values())


def version_run(db: sa.Connection, instance: Row, number: int) -> int | None:
    """The DAG version that a try ran, if that is known."""
    if instance.state is TaskState.RUNNING and instance.tries == number:
        query = sa.select(_VERSION_RUNNING)
    else:
        query = sa.select(VERSION_RUN).select_from(attempts.join(instances).join(runs))
        query = query.where(_C.id == sa.bindparam("row_id"), attempts.c.number == number)
    version: int | None = db.scalar(query, {"row_id": instance.id})
    return version


def latest_usage(db: sa.Connection, run_pk: int) -> dict[int, Usage]:
    """What the latest try of each task instance of a run has used, where that is known."""
    used = (attempts.c.peak_memory_bytes, attempts.c.cpu_seconds)
    latest = (_C.run_pk == run_pk, attempts.c.number == _C.tries, used[0].is_not(None))
    rows = db.execute(sa.select(_C.id, *used).join(attempts).where(*latest))
    return {instance_id: Usage(peak, seconds) for instance_id, peak, seconds in rows}


def of_run(db: sa.Connection, run_pk: int) -> Sequence[Row]:
    """List the tries of a run that have ended, by their number."""
    query = sa.select(attempts).join(instances).where(instances.c.run_pk == run_pk)
    return db.execute(query.order_by(attempts.c.number)).all()
