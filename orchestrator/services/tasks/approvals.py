"""Reading and answering what tasks ask people."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import Conflict, Forbidden, NotFound
from orchestrator.core.group_roles import PERSON_PREFIX
from orchestrator.core.permissions import OwnedDag, Principal, Role
from orchestrator.core.runs.approvals import Approval, Person, reply_of
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import conf_text
from orchestrator.core.wording import listed
from orchestrator.services.access import dag_access
from orchestrator.services.access.audit_trail import joined
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.access import audit
from orchestrator.store.bundles import dags
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import approvals


class Shown(NamedTuple):
    """A request, as one caller finds it."""

    approval: Approval
    refusal: str | None  # why they cannot answer it; None if they can


def list_open(
    cluster: Cluster,
    caller: Principal,
    dag_id: str | None,
    *,
    limit: int | None = None,
    offset: int = 0,
) -> list[Shown]:
    """List the requests that wait, oldest first."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        if dag_id is not None:
            dag_access.require(db, caller, Right.READ, dag_id)
        hidden = dag_access.hidden_ids(db, caller)
        found = approvals.list_open(db, dag_id=dag_id, hidden=hidden, limit=limit, offset=offset)
        owners = {each: dags.get(db, each) for each in {approval.dag_id for approval in found}}
        return [Shown(each, _refusal(caller, owners[each.dag_id], each)) for each in found]


def get_latest(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, task_id: str, map_index: int
) -> Shown:
    """Read what a task has asked last, whether or not that has been answered."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        approval = _find(cluster, db, caller, dag_id, run_id, task_id, map_index)
        return Shown(approval, _refusal(caller, dags.get(db, dag_id), approval))


def answer(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    options: Sequence[str],
    params: Mapping[str, Any],
    approval_id: int | None = None,
) -> Shown:
    """Answer a task's request. With `approval_id`, only if that is still what the task asks."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, dag_id)
        approval = _find(cluster, db, caller, dag_id, run_id, task_id, map_index)
        now = current_time(db)
    if refusal := _not_assigned(caller, approval):
        raise Forbidden(refusal)
    if approval_id not in (None, approval.id):
        raise Conflict(f"{approval.name} has asked again since. Read the new request first.")
    if not approval.is_open or (approval.deadline and approval.deadline <= now):
        raise Conflict(_why_closed(approval))
    conf_text(params, "answer")
    name = caller.name.removeprefix(PERSON_PREFIX)
    reply = reply_of(Person(name, name), approval.request, options, params, now)
    with cluster.database.transaction(notify=True) as db:
        counts = approvals.settle(db, approval.id, reply)
        after = _find(cluster, db, caller, dag_id, approval.run_id, task_id, map_index)
        if not counts:
            raise Conflict(_why_closed(after if after.id == approval.id else approval))
        detail = f"{approval.name}: {joined(reply.options)}"
        audit.record(db, caller.name, "answer", audit.Subject(dag_id, approval.run_id), detail)
        return Shown(after, _refusal(caller, dag, after))


def _find(
    cluster: Cluster,
    db: sa.Connection,
    caller: Principal,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
) -> Approval:
    row = find_instance(cluster, db, find_run(db, caller, dag_id, run_id), task_id, map_index)
    if row is None or (approval := approvals.latest(db, row.id)) is None:
        name, state = instance_name(task_id, map_index), row.state if row else "pending"
        raise NotFound(f"{name} has not asked anything. Its state is {state}.")
    return approval


def _refusal(caller: Principal, dag: OwnedDag, approval: Approval) -> str | None:
    if not approval.is_open:
        return _why_closed(approval)
    if not caller.may_on(Right.CHANGE_RUNS, dag):
        return caller.why_not(dag)
    return _not_assigned(caller, approval)


def _not_assigned(caller: Principal, approval: Approval) -> str | None:
    """Match names as well as ids, since ids from Airflow's own list of users mean nothing here."""
    assigned = approval.request.assigned
    own = {caller.name, caller.name.removeprefix(PERSON_PREFIX)}
    if not assigned or any(own & {person.id, person.name} for person in assigned):
        return None
    names = listed([person.name for person in assigned], "or")
    return f"Only {names} may answer {approval.name}, and you are {caller.name!r}."


def _why_closed(approval: Approval) -> str:
    name, reply = approval.name, approval.reply
    if reply and reply.by:
        chosen = listed([*map(repr, reply.options)])
        return f"{name} has been answered already: {reply.by.name} chose {chosen}."
    if reply or (approval.is_open and approval.deadline):
        return f"The time to answer {name} has run out."
    return f"{name} no longer waits for this answer: it was cleared, marked or stopped."
