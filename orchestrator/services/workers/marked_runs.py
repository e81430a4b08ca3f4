"""Marking tasks or cancelling a run for user code: once, however often its worker asks."""

from orchestrator.core.errors import BadInput, Forbidden, NotFound
from orchestrator.core.run_commands.commands import Cancel, Mark, RunCommand, Selection, describe
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import TaskState
from orchestrator.protocol.cluster.task_data import ChangeRun
from orchestrator.protocol.questions import MarkTasks
from orchestrator.services.access import dag_access
from orchestrator.services.workers import authorization
from orchestrator.services.workers.authorization import Asker
from orchestrator.services.workers.handlers import Commit, Handlers, OpenStore
from orchestrator.store.access import audit
from orchestrator.store.cluster import receipts
from orchestrator.store.runs import commands, runs

handlers = Handlers()


@handlers.of(ChangeRun, Commit.AND_NOTIFY)
def change_run(store: OpenStore, request: ChangeRun) -> bool | None:
    db, receipt = store.db, (store.sender.worker_id, request.receipt)
    asker = authorization.writer_of(store, request.hold)
    if asker.run_pk is None and not store.sender.is_local:
        raise Forbidden("Only a task or a callback can mark tasks.")
    if receipts.issue(db, *receipt):
        receipts.set_result(db, *receipt, str(_write(store, asker, request)))
    result = commands.result(db, int(receipts.result(db, *receipt) or 0))
    if result and result.refusal:
        raise BadInput(result.refusal)
    return None if result is None else True


def _write(store: OpenStore, asker: Asker, request: ChangeRun) -> int:
    db, change = store.db, request.change
    dag_access.require(db, asker.principal, Right.CHANGE_RUNS, change.dag_id)
    if (run := runs.lookup(db, change.dag_id, change.run_id)) is None:
        raise NotFound(f"DAG {change.dag_id!r} has no run {change.run_id!r}.")
    own = runs.lookup_pk(db, asker.run_pk) if asker.run_pk else None
    actor = f"{own.info.dag_id}/{own.info.run_id}" if own else "a test"
    command: RunCommand = Cancel(once=True)  # each failing task's callback may ask
    if isinstance(change, MarkTasks):
        command = Mark(Selection(change.task_ids, change.map_index), TaskState(change.state))
    target = audit.Subject(change.dag_id, change.run_id)
    audit.record(db, actor, type(command).__name__.lower(), target, describe(command))
    return commands.add(db, run.pk, command, actor, by_task=True)
