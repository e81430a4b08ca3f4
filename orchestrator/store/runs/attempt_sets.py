"""Claiming many task instances with one statement, and storing many outcomes with another.

Each does for a row just what `attempts` does, under the same fence, or else leaves the row alone.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa
from msgspec.structs import asdict
from sqlalchemy.dialects.postgresql import insert

from orchestrator.core.runs.retries import state_after
from orchestrator.core.states import Ending, TaskState
from orchestrator.protocol.cluster.attempts import Claim, ClaimAttempt, ReportOutcome
from orchestrator.store import events
from orchestrator.store.db.columns import NOW
from orchestrator.store.db.postgres import CHANNEL
from orchestrator.store.db.sets import Entry, SetStatement, is_in_set
from orchestrator.store.db.tables import coordination, history
from orchestrator.store.db.tables.history import instances, log_chunks, runs
from orchestrator.store.runs import attempts, xcoms

_C = instances.c
_ASKED = Entry("task_instances.id")
_RENDERED = ("rendered", "map_label", "links")


def _claims() -> sa.Update:
    claiming = attempts.claiming(is_in_set(_C.id), _ASKED.text("token"), _ASKED.text("worker_id"))
    names = ("claim", "worker_id", "worker", "message_id")
    return claiming.values({name: _ASKED.text(name) for name in names})


def claim_entry(request: ClaimAttempt, worker_id: str, worker: str) -> Mapping[str, Any]:
    who = {"worker_id": worker_id, "worker": worker, "message_id": request.message_id}
    return {"token": request.token, "claim": request.claim, **who}


def read_claim(row: Any) -> Claim:
    return attempts.to_claim(row._replace(state=TaskState(row.state)))


def _ended() -> sa.CTE:
    names = ("state", "reason", "claim", "length", "skips", "delay", "carried")
    values = {name: _ASKED.value(_C[name]) for name in names}
    for name in _RENDERED:
        is_given = _ASKED.text("rendered").is_not(None)
        values[name] = sa.case((is_given, _ASKED.text(name)), else_=_C[name])
    version = sa.select(runs.c.dag_version_id).where(runs.c.id == _C.run_pk).correlate(instances)
    return (
        sa.update(instances)
        .where(is_in_set(_C.id), _C.state == TaskState.RUNNING)
        # With `=`, the index of all claims would tempt the planner.
        .where(_C.claim.is_not_distinct_from(_ASKED.text("held")))
        .where(_C.worker_id.is_not_distinct_from(_ASKED.text("worker_id")))
        .values(**values, ended_at=NOW, reschedules=0, resumption=sa.null())
        .returning(_C.id, _C.tries, _C.state, _C.reason, _C.worker, _C.queued_at, _C.started_at)
        .returning(sa.func.coalesce(_C.claimed_version, version.scalar_subquery()).label("version"))
        .cte("ended")
    )


def _insert(table: sa.Table, *sources: sa.FromClause, **values: Any) -> Any:
    rows = sa.select(*values.values()).select_from(*sources)
    return insert(table).inline().from_select(list(values), rows)


def _reports() -> sa.Select[Any]:
    ended, entry, past = _ended(), Entry("ended.id"), history.attempts.c
    own = {"instance_id": ended.c.id}
    tries = _insert(
        history.attempts,
        ended,
        **own,
        **{name: ended.c[name] for name in ("reason", "worker", "queued_at", "started_at")},
        number=ended.c.tries,
        outcome=ended.c.state,
        dag_version_id=ended.c.version,
        peak_memory_bytes=entry.value(past.peak_memory_bytes),
        cpu_seconds=entry.value(past.cpu_seconds),
    )
    pushed = entry.records("xcoms", **dict.fromkeys(("key", "value", "masked", "secrets"), sa.Text))
    values = _insert(history.xcoms, ended, pushed, **own, **pushed.c)
    replaced = {name: values.excluded[name] for name in xcoms.REPLACED}
    printed = entry.records("log", position=sa.Integer, data=sa.Text)
    chunk = {"position": printed.c.position, "data": sa.func.decode(printed.c.data, "base64")}
    writer = {"attempt": ended.c.tries, "claim": entry.text("held")}
    news = {"kind": entry.text("event"), "subject": ended.c.id, "dag_id": sa.literal("")}
    writes = (
        attempts.adding_to_try(tries),
        values.on_conflict_do_update(index_elements=history.xcoms.primary_key, set_=replaced),
        _insert(log_chunks, ended, printed, **own, **writer, **chunk).on_conflict_do_nothing(),
        _insert(coordination.events, ended, **news),
    )
    # In the commit, where it makes those of several servers take turns. Each takes more rows then.
    waking = sa.func.pg_notify(CHANNEL, "").label("woken")
    return sa.select(ended.c.id, waking).add_cte(*(write.cte() for write in writes))


def report_entry(request: ReportOutcome, worker_id: str) -> Mapping[str, Any] | None:
    """None if the outcome takes more than these rows, or its state depends on the tries."""
    outcome, hold = request.outcome, request.hold
    is_final = outcome.ending in (Ending.SUCCESS, Ending.SKIPPED)
    if not is_final or outcome.assets or outcome.carry or outcome.deferral:
        return None
    return {
        **attempts.outcome_values(outcome, request.rendered),
        **(asdict(request.usage) if request.usage else {}),
        "held": hold.claim,
        "worker_id": worker_id,
        "state": state_after(outcome.ending, tries=1, max_tries=0),
        "claim": None if request.release else hold.claim,
        "event": events.Kind.TASK_DIED if request.died else events.Kind.TASK,
        "log": [{"position": position, "data": data} for position, data in request.log.items()],
        "xcoms": [
            xcoms.row_of(key, value, request.masked_xcoms.get(key))
            for key, value in outcome.xcoms.items()
        ],
    }


CLAIMS = SetStatement.of(_claims(), _C.id)
REPORTS = SetStatement.of(_reports(), _C.id)
