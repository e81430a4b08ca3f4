"""Starting or resetting a run for user code: once, however often its worker asks."""

from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.errors import BadInput, Forbidden, NotFound
from orchestrator.core.records import RunInfo
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunType, TriggeredBy
from orchestrator.core.validation import parse_conf, run_id_for
from orchestrator.protocol.cluster.background_jobs import Inquire
from orchestrator.protocol.cluster.task_data import StartRun
from orchestrator.protocol.inquiries import Finding
from orchestrator.protocol.questions import TriggerRun
from orchestrator.services import inquiries
from orchestrator.services.access import dag_access
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.services.workers import authorization
from orchestrator.services.workers.authorization import Asker
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.services.workers.other_teams import View
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag
from orchestrator.store.cluster import receipts
from orchestrator.store.runs import commands, runs

handlers = Handlers()


class _Started(NamedTuple):
    """A run that a task has made, or one that it has reset with a command."""

    run_pk: int
    command_id: int | None = None


@handlers.of(StartRun, Commit.AND_NOTIFY)
def start_run(store: OpenStore, request: StartRun) -> RunInfo | None:
    db, receipt = store.db, (store.sender.worker_id, request.receipt)
    asker = authorization.writer_of(store, request.hold)
    if asker.run_pk is None and not store.sender.is_local:
        raise Forbidden("Only a task or a callback can trigger a run.")
    question = (
        None if receipts.result(db, *receipt) else _question_to_timetable(store, asker, request)
    )
    found = inquiries.poll(db, question) if question else None
    if question and not found:
        return None
    if receipts.issue(db, *receipt):
        started = _write(store, asker, request, found)
        receipts.set_result(db, *receipt, msgspec.json.encode(started).decode())
    else:
        started = msgspec.json.decode(receipts.result(db, *receipt) or "", type=_Started)
    result = commands.result(db, started.command_id) if started.command_id else commands.Result()
    if (run := runs.lookup_pk(db, started.run_pk)) is None:
        raise NotFound(f"The triggered run of {request.trigger.dag_id!r} has been deleted.")
    if result and result.refusal:
        raise BadInput(f"The run {run.info.run_id!r} could not be reset: {result.refusal}")
    if result is None:
        return None
    # A run that was reset keeps the conf that someone else gave it.
    return View(db, asker).of_run(run)[0] if started.command_id else run.info


def _question_to_timetable(store: OpenStore, asker: Asker, request: StartRun) -> Inquire | None:
    """The job that has to be done first, if the DAG's timetable is custom."""
    db, trigger = store.db, request.trigger
    dag = _require(db, asker, Right.TRIGGER, trigger.dag_id)
    inquiry = triggering.inquiry_for(db, dag, _request(store, dag, trigger))
    key = f"{store.sender.worker_id}/{request.receipt}"
    return Inquire(dag.dag_id, dag.dag_version_id, inquiry, key) if inquiry else None


def _write(store: OpenStore, asker: Asker, request: StartRun, found: Finding | None) -> _Started:
    db, trigger = store.db, request.trigger
    own = runs.lookup_pk(db, asker.run_pk) if asker.run_pk else None
    actor = f"{own.info.dag_id}/{own.info.run_id}" if own else "a test"
    dag_id, date = trigger.dag_id, trigger.logical_date
    run_id = trigger.run_id or (run_id_for(RunType.MANUAL, date) if date else None)
    if trigger.reset and run_id and (run := runs.lookup(db, dag_id, run_id)):
        _require(db, asker, Right.CHANGE_RUNS, dag_id)
        started = _Started(run.pk, triggering.reset(db, run, actor, asker.principal.grants))
    else:
        wanted = replace(_request(store, dags.get(db, dag_id), trigger), run_id=run_id)
        run = triggering.trigger(
            db, dag_id, wanted, found, user=own.triggering_user if own else None
        )
        started = _Started(run.pk)
        if request.masked_conf:
            runs.mask_conf(db, run.pk, request.masked_conf)
    audit.record(db, actor, "trigger", audit.Subject(dag_id, run.info.run_id))
    return started


def _request(store: OpenStore, dag: Dag, trigger: TriggerRun) -> RunRequest:
    is_undated = trigger.undated and dag.dialect.is_surely_3
    return RunRequest(
        logical_date=trigger.logical_date or (Dated.NEVER if is_undated else Dated.NOW),
        run_after=trigger.run_after,
        note=trigger.note,
        conf=parse_conf(trigger.conf),
        triggered_by=TriggeredBy.OPERATOR,
        waits_while_paused=True,
        waits_for_dates=not store.sender.is_local,  # `run` and tests would sit there
    )


def _require(db: sa.Connection, asker: Asker, right: Right, dag_id: str) -> Dag:
    dag = dag_access.require(db, asker.principal, Right.READ, dag_id)
    if not asker.principal.may_on(right, dag):
        # Without `Viewer`, its first `access_control` would hide it from every other team.
        others = "" if dag.access_control is not None else ", 'Viewer': {'can_read'}"
        raise Forbidden(
            f"DAG {dag_id!r} belongs to the team {dag.team!r}, which can let the tasks of "
            f"{asker.team!r} start it with "
            f"access_control={{{asker.team!r}: {{'can_edit'}}{others}}}."
        )
    return dag
