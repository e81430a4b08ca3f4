"""Reading and writing for user code: Variables, connections, XComs and runs.

This is where a secret is read and decrypted for a task. Each answer lists the secrets that it
holds, so that the worker can hide them in the task's log.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

import sqlalchemy as sa

from orchestrator.core.connections.sensitive_values import secrets_of, variable_secrets
from orchestrator.core.errors import BadInput, Conflict, NotFound, Unreachable
from orchestrator.core.records import UNMAPPED, RunInfo
from orchestrator.core.states import FINAL_STATES, RunType
from orchestrator.core.validation import parse_conf, run_id_for
from orchestrator.process.outages import OUTAGE_RETRY_SECONDS
from orchestrator.protocol import questions, xcom_codec
from orchestrator.protocol.cluster.attempts import Claim
from orchestrator.protocol.cluster.task_data import (
    MappedInput,
    Read,
    ReadAnswer,
    ReadMappedInput,
    StartRun,
    WriteVariable,
    WriteXCom,
)
from orchestrator.services.bundles import load_requests
from orchestrator.services.runs import triggering
from orchestrator.services.runs.commands import CommandRefused, RunDeleted, Written, submit_and_wait
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.db.database import Database
from orchestrator.store.runs import assets, attempts, instances, runs, xcoms
from orchestrator.store.secrets import connections, variables

handlers = Handlers()


@handlers.of(Read)
def read(store: OpenStore, request: Read) -> ReadAnswer:
    db = store.db
    match question := request.question:
        case questions.GetVariable(key):
            if (variable := variables.get(db, store.cipher, key)) is None:
                return ReadAnswer(None)
            secrets = frozenset(variable_secrets(key, variable.value))
            return ReadAnswer(variable.value, secrets, variable.revision)
        case questions.GetConnection(conn_id):
            record = connections.get(db, store.cipher, conn_id)
            return ReadAnswer(record, frozenset(secrets_of(record) if record else ()))
        case questions.PullXComs():
            values, inside = xcoms.pull(db, question, request.logical_date or datetime.now(UTC))
            return ReadAnswer(values, frozenset(inside))
        case questions.FindRuns():
            found = runs.find(db, question)
            secrets = frozenset(secret for run in found for secret in run.secrets)
            return ReadAnswer([run.info for run in found], secrets)
        case questions.FindTasks(dag_id, run_id, task_ids):
            run = runs.lookup(db, dag_id, run_id)
            rows = instances.of_run(db, run.pk, task_ids) if run else ()
            return ReadAnswer([instances.to_info_for_user_code(row) for row in rows])
        case questions.DescribeDag(dag_id):
            if (dag := dags.lookup(db, dag_id)) is None or not dag.present:
                return ReadAnswer(None)
            return ReadAnswer(questions.DagStatus(dags.spec(db, dag.dag_version_id), dag.paused))
        case questions.FindAssetEvents():
            return _asset_events(db, question.key, request.run_pk)


def _asset_events(db: sa.Connection, key: str | None, run_pk: int | None) -> ReadAnswer:
    if key is not None:
        found = assets.with_key(db, key)
    else:
        found = assets.of_run(db, run_pk) if run_pk else []
    return ReadAnswer(found, frozenset(secret for each in found for secret in each.update.secrets))


@handlers.of(ReadMappedInput)
def read_mapped_input(store: OpenStore, request: ReadMappedInput) -> MappedInput:
    db, run_pk, task_id = store.db, request.run_pk, request.task_id
    if any(row.state not in FINAL_STATES for row in instances.of_run(db, run_pk, [task_id])):
        raise Conflict(f"The task {task_id!r}, which this one is mapped over, has not ended.")
    results, secrets = xcoms.results(db, run_pk, task_id)
    if results and results[0][0] == UNMAPPED:
        return MappedInput(xcom_codec.split(results[0][1]), secrets)
    return MappedInput([value for _, value in results], secrets)


@handlers.of(WriteXCom, Commit.TOGETHER)
def write_xcom(store: OpenStore, request: WriteXCom) -> None:
    if request.claim is None or not attempts.is_wanted(store.db, request.claim):
        raise Conflict("Only a task that is still running can push an XCom.")
    xcoms.put(store.db, request.claim.instance_id, request.key, request.value, request.masked)


@handlers.of(WriteVariable, Commit.TOGETHER)
def write_variable(store: OpenStore, request: WriteVariable) -> None:
    db, change = store.db, request.change
    _require_held(db, request.claim)
    if change.value is None:
        has_changed = variables.delete(db, [change.key])
    else:
        has_changed = variables.put(db, store.cipher, change.key, change.value, change.description)
    if has_changed and request.reload_readers:
        load_requests.reload_readers(db, [change.key])


def start_run(database: Database, request: StartRun, sleep: Callable[[float], None]) -> RunInfo:
    """Answer `StartRun`, which may wait for the coordinator, and so has its own transactions."""
    trigger, dag_id = request.trigger, request.trigger.dag_id
    date, conf = trigger.logical_date, parse_conf(trigger.conf)
    run_id = trigger.run_id or (run_id_for(RunType.MANUAL, date) if date else None)

    def write(db: sa.Connection) -> Written:
        if trigger.reset and run_id and (run := runs.lookup(db, dag_id, run_id)):
            written = Written(run.pk, triggering.reset(db, run, request.actor))
        else:
            run = triggering.trigger(db, dag_id, run_id, date, conf, by_task=True)
            written = Written(run.pk)
            if request.masked_conf:
                runs.mask_conf(db, run.pk, request.masked_conf)
        audit.record(db, request.actor, "trigger", f"{dag_id}/{run.info.run_id}")
        return written

    fence = partial(_require_held, claim=request.claim)
    try:
        applied = submit_and_wait(database, write, OUTAGE_RETRY_SECONDS, fence=fence, sleep=sleep)
    except CommandRefused as refusal:
        raise BadInput(f"The run {run_id!r} could not be reset: {refusal}") from None
    except RunDeleted:
        raise NotFound(f"The triggered run of {dag_id!r} has been deleted.") from None
    if applied is None:
        raise Unreachable(f"No coordinator cleared the run {run_id!r} of {dag_id!r}.")
    return applied.run.info


def _require_held(db: sa.Connection, claim: Claim | None) -> None:
    """Refuse a write that waited through an outage, and could land after those of the next try."""
    if claim and not attempts.is_held(db, claim):
        raise Conflict("This attempt has been given up.")
