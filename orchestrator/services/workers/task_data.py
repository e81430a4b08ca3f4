"""Reading and writing for user code: Variables, connections and XComs.

This is where a secret is read and decrypted for a task. Each answer lists the secrets that it
holds, so that the worker can hide them in the task's log.
"""

from datetime import UTC, datetime

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core import limits, struct_json
from orchestrator.core.connections.sensitive_values import secrets_of, variable_secrets
from orchestrator.core.errors import Conflict, Forbidden, TooLarge
from orchestrator.core.records import UNMAPPED
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.protocol import questions, xcom_codec
from orchestrator.protocol.cluster.holds import AttemptHold
from orchestrator.protocol.cluster.task_data import (
    MappedInput,
    Read,
    ReadAnswer,
    ReadMappedInput,
    WriteApproval,
    WriteState,
    WriteVariable,
    WriteXCom,
)
from orchestrator.services.access import dag_access
from orchestrator.services.bundles import load_requests
from orchestrator.services.workers import authorization, connection_tests, previews, saved_state
from orchestrator.services.workers.authorization import Asker
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.services.workers.other_teams import View
from orchestrator.store.access import admin_teams
from orchestrator.store.bundles import dags
from orchestrator.store.cluster import receipts
from orchestrator.store.runs import approvals, assets, attempts, instances, runs, xcoms
from orchestrator.store.secrets import connections, variables

handlers = Handlers()


@handlers.of(Read)
def read(store: OpenStore, request: Read) -> ReadAnswer:
    db, asker = store.db, authorization.asker_of(store, request.hold)
    if asker.is_preview and not isinstance(request.question, previews.HARMLESS):
        return previews.read(store, asker, request.question)
    match question := request.question:
        case questions.GetVariable(key):
            if (variable := variables.resolve(db, store.cipher, key, asker.team)) is None:
                return ReadAnswer(None)
            secrets = frozenset(variable_secrets(key, variable.value))
            return ReadAnswer(variable.value, secrets, variable.revision)
        case questions.ListVariableKeys(prefix):
            return ReadAnswer(variables.keys(db, prefix, asker.team))
        case questions.GetConnection(conn_id) if asker.test and conn_id == asker.test.key:
            tested = connection_tests.connection_of(store, asker.test)
            return ReadAnswer(tested, frozenset(secrets_of(tested)))
        case questions.GetConnection(conn_id):
            record = connections.resolve(db, store.cipher, conn_id, asker.team)
            return ReadAnswer(record, frozenset(secrets_of(record) if record else ()))
        case questions.PullXComs():
            return _pull_xcoms(db, asker, question)
        case questions.FindRuns():
            return _find_runs(db, asker, question)
        case questions.FindTasks(dag_id, run_id, task_ids):
            View(db, asker).require_readable(dag_id)
            run = runs.lookup(db, dag_id, run_id)
            rows = instances.of_run(db, run.pk, task_ids) if run else ()
            return ReadAnswer([instances.to_info_for_user_code(row) for row in rows])
        case questions.DescribeDag(dag_id):
            (view := View(db, asker)).require_readable(dag_id)
            if (dag := dags.lookup(db, dag_id)) is None or not dag.present:
                return ReadAnswer(None)
            spec = view.of_spec(dags.spec(db, dag.dag_version_id))
            return ReadAnswer(questions.DagStatus(spec, dag.paused))
        case questions.FindAssetEvents(key):
            return _asset_events(db, asker, key)
        case questions.GetApproval():
            return _own_approval(store, authorization.instance_of(request.hold))
        case questions.GetState():
            return saved_state.read(store, request.hold, asker, question)


def _own_approval(store: OpenStore, instance_id: int) -> ReadAnswer:
    """What a task has asked last. Its reply has the secrets again that people were not shown."""
    found = approvals.latest(store.db, instance_id)
    if found and found.reply and (withheld := approvals.withheld(store.db, store.cipher, found.id)):
        restored = replace(found, reply=withheld.restored(found.reply))
        return ReadAnswer(restored, frozenset(withheld.secrets))
    return ReadAnswer(found)


def _pull_xcoms(db: sa.Connection, asker: Asker, wanted: questions.PullXComs) -> ReadAnswer:
    (view := View(db, asker)).require_readable(wanted.dag_id)
    own = runs.lookup_pk(db, asker.run_pk) if wanted.include_prior_dates and asker.run_pk else None
    values, inside = xcoms.pull(db, wanted, own.info.order_date if own else datetime.now(UTC))
    if inside:
        view.require_secrets_of(wanted.dag_id)
    return ReadAnswer(values, frozenset(inside))


def _find_runs(db: sa.Connection, asker: Asker, wanted: questions.FindRuns) -> ReadAnswer:
    view = View(db, asker)
    for dag_id in wanted.dag_ids:
        view.require_readable(dag_id)
    hidden = () if wanted.dag_ids else dag_access.hidden_ids(db, asker.principal)
    shown = [view.of_run(run) for run in runs.find(db, wanted, hidden=hidden)]
    secrets = frozenset(secret for _, inside in shown for secret in inside)
    return ReadAnswer([info for info, _ in shown], secrets)


def _asset_events(db: sa.Connection, asker: Asker, key: str | None) -> ReadAnswer:
    if key is not None:
        found = assets.with_key(db, key)
    else:
        found = assets.of_run(db, asker.run_pk) if asker.run_pk else []
    shown = list(map(View(db, asker).of_event, found))
    return ReadAnswer(shown, frozenset(secret for each in shown for secret in each.update.secrets))


@handlers.of(ReadMappedInput)
def read_mapped_input(store: OpenStore, request: ReadMappedInput) -> MappedInput:
    db, run_pk, task_id = store.db, request.run_pk, request.task_id
    authorization.require_run(store, run_pk)
    if any(row.state not in FINAL_STATES for row in instances.of_run(db, run_pk, [task_id])):
        raise Conflict(f"The task {task_id!r}, which this one is mapped over, has not ended.")
    results, secrets = xcoms.results(db, run_pk, task_id)
    if results and results[0][0] == UNMAPPED:
        return MappedInput(xcom_codec.split(results[0][1]), secrets)
    return MappedInput([value for _, value in results], secrets)


@handlers.of(WriteXCom, Commit.TOGETHER)
def write_xcom(store: OpenStore, request: WriteXCom) -> None:
    db, worker_id, hold = store.db, store.sender.worker_id, request.hold
    claim = attempts.held(db, hold, worker_id) if isinstance(hold, AttemptHold) else None
    if claim is None or not attempts.is_wanted(db, claim):
        raise Conflict("Only a task that is still running can push an XCom.")
    if receipts.issue(db, worker_id, request.receipt):
        xcoms.put(db, claim.instance_id, request.key, request.value, request.masked)


@handlers.of(WriteApproval, Commit.TOGETHER)
def write_approval(store: OpenStore, request: WriteApproval) -> None:
    db, claim = store.db, authorization.require_attempt(store, request.hold)
    if claim.task.state is not TaskState.RUNNING or not attempts.is_wanted(db, claim):
        raise Conflict("Only a task that is still running can ask a person.")
    if len(struct_json.encode([request.request, request.withheld])) > limits.APPROVAL_BYTES:
        most = limits.APPROVAL_BYTES // limits.MB
        raise TooLarge(f"What a task asks a person may take at most {most} MB.")
    if receipts.issue(db, store.sender.worker_id, request.receipt):
        approvals.add(db, store.cipher, claim.instance_id, request.request, request.withheld)


handlers.of(WriteState, Commit.TOGETHER)(saved_state.write)


@handlers.of(WriteVariable, Commit.TOGETHER)
def write_variable(store: OpenStore, request: WriteVariable) -> None:
    db, change, asker = store.db, request.change, authorization.writer_of(store, request.hold)
    if not receipts.issue(db, store.sender.worker_id, request.receipt):
        return
    team = _team_to_write_for(db, asker, change.key)
    if change.value is not None:
        has_changed = variables.put(
            db, store.cipher, change.key, change.value, change.description, team=team
        )
    elif not (has_changed := variables.delete(db, [change.key], team=team)) and team:
        _refuse_if_shared(db, change.key, team)
    if has_changed and not asker.is_loading:  # or a file might be loaded for ever
        load_requests.reload_readers(db, [change.key], team=team)


def _team_to_write_for(db: sa.Connection, asker: Asker, key: str) -> str | None:
    """Choose its team's own Variable. An admin's team changes the cluster's, unless it has one."""
    if (team := asker.team) is None or not admin_teams.ever_included(db, team):
        return team
    shared = variables.revisions(db, [key])
    if variables.revisions(db, [key], team) != shared:
        return team
    if admin_teams.includes(db, team):
        return None
    if shared:  # a copy for the team would leave every other team with the old value, unawares
        raise Forbidden(
            f"The tasks of {team!r} can no longer set the cluster's Variable {key!r}: the team's "
            f"last admin token was revoked. Create one with --team {team}, or give the team "
            f"a Variable of its own with `orchestrator variables set --team {team}`."
        )
    return team


def _refuse_if_shared(db: sa.Connection, key: str, team: str) -> None:
    if variables.revisions(db, [key]):
        raise Forbidden(f"The Variable {key!r} is the whole cluster's: {team!r} cannot delete it.")
