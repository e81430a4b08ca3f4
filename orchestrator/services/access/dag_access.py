"""Finding a DAG for a caller. One that they may not read looks like one that does not exist."""

from collections.abc import Sequence

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal
from orchestrator.core.spec.rights import Right
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag, NarrowedDag

_RELOAD_FAILED = "Loading its bundle again failed."


def lookup(db: sa.Connection, caller: Principal, dag_id: str) -> Dag | None:
    """Return a DAG if it exists and the caller may read it."""
    dag = dags.lookup(db, dag_id)
    return dag if dag and caller.may_on(Right.READ, dag) else None


def require(db: sa.Connection, caller: Principal, right: Right, dag_id: str) -> Dag:
    """Return a DAG over which the caller has this right, or raise NotFound or Forbidden."""
    if (dag := lookup(db, caller, dag_id)) is None:
        known = dags.ids(db) - hidden_ids(db, caller)
        raise NotFound(f"There is no DAG {dag_id!r}.{did_you_mean(dag_id, known)}")
    caller.require_on(right, dag)
    return dag


def hidden(db: sa.Connection, caller: Principal) -> list[NarrowedDag]:
    """List the DAGs that the caller may not read."""
    return [dag for dag in dags.list_narrowed(db) if not caller.may_on(Right.READ, dag)]


def hidden_ids(db: sa.Connection, caller: Principal) -> set[str]:
    return {dag.dag_id for dag in hidden(db, caller)}


def as_shown(db: sa.Connection, caller: Principal, found: Sequence[Dag]) -> list[Dag]:
    """Keep those that the caller may read, without errors that may be about any other."""
    readable = [dag for dag in found if caller.may_on(Right.READ, dag)]
    if not any(dag.reload_error for dag in readable):
        return readable
    partly_hidden = {dag.bundle_id for dag in hidden(db, caller)}
    return [
        dag._replace(problem=_RELOAD_FAILED)
        if dag.reload_error and dag.problem == dag.reload_error and dag.bundle_id in partly_hidden
        else dag
        for dag in readable
    ]
