"""Reading and changing a task instance's state store, for the operators of its team."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Listed, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.rights import Right
from orchestrator.services.access import audit_trail, dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.tasks import instance_search, task_changes
from orchestrator.store.access import audit
from orchestrator.store.runs import instances, runs
from orchestrator.store.secrets import states
from orchestrator.store.secrets.states import TaskValue as TaskValue


class Store(NamedTuple):
    """Whose store is meant."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int


def list_values(
    cluster: Cluster, caller: Principal, store: Store, page: Page, key: str | None = None
) -> Listed[TaskValue]:
    """List them by key: all, or the one of a key. Reading one that holds a secret is audited."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.MANAGE, store.dag_id)
        run = runs.lookup(db, store.dag_id, store.run_id)
        row = instances.find(db, run.pk, store.task_id, store.map_index) if run else None
        found = states.list_of_task(db, cluster.cipher, row.id, key, page) if row else Listed([], 0)
        if secret := [each.key for each in found.items if each.state.secrets]:
            _record(db, caller, "read task state", store, secret)
    return found


def read(cluster: Cluster, caller: Principal, store: Store, key: str) -> TaskValue:
    caller.require(Role.OPERATOR)
    if found := list_values(cluster, caller, store, Page(), key).items:
        return found[0]
    raise _no_such(store, key)


def write(
    cluster: Cluster,
    caller: Principal,
    store: Store,
    key: str,
    value: str,
    expires_at: datetime | None = None,
    *,
    must_exist: bool = False,
) -> None:
    """Store JSON text. One that `must_exist` keeps the time at which it expires."""
    caller.require(Role.OPERATOR)
    states.check(key, value)
    _require_manager(cluster, caller, store)
    _, instance_id = task_changes.stored_instance(cluster, caller, *store)
    with cluster.database.transaction() as db:
        old = next(
            iter(states.list_of_task(db, cluster.cipher, instance_id, key, Page()).items), None
        )
        if must_exist and old is None:
            raise _no_such(store, key)
        until = old.expires_at if old and must_exist else expires_at
        state = states.replacing(old.state if old else None, value)
        states.put_for_task(db, cluster.cipher, instance_id, key, state, until, None)
        _record(db, caller, "set task state", store, [key])


def delete(
    cluster: Cluster, caller: Principal, store: Store, key: str | None, *, every_index: bool = False
) -> None:
    """Delete one value, or with None all."""
    caller.require(Role.OPERATOR)
    _require_manager(cluster, caller, store)
    named = [] if every_index else [instance_search.get(cluster, caller, *store).record]
    with cluster.database.transaction() as db:
        run = runs.get(db, store.dag_id, store.run_id)
        if not (records := named or instance_search.of_runs(db, [run.pk], [store.task_id])):
            raise NotFound(f"The run has no task {store.task_id!r}.")
        for instance_id in filter(None, (record.id for record in records)):
            states.delete_of_task(db, instance_id, key)
        _record(db, caller, "delete task state", store, [key or "all keys"])


def _require_manager(cluster: Cluster, caller: Principal, store: Store) -> None:
    with cluster.database.connect() as db:
        dag_access.require(db, caller, Right.MANAGE, store.dag_id)


def _no_such(store: Store, key: str) -> NotFound:
    return NotFound(f"The state store of {store.task_id!r} has no key {key[:200]!r}.")


def _record(
    db: sa.Connection, caller: Principal, action: str, store: Store, keys: Sequence[str]
) -> None:
    detail = f"{audit_trail.joined(keys)} of {instance_name(store.task_id, store.map_index)}"
    audit.record(db, caller.name, action, audit.Subject(store.dag_id, store.run_id), detail)
