"""Finding a DAG for a caller. One that they may not read looks like one that does not exist."""

import sqlalchemy as sa

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal
from orchestrator.core.spec.rights import Right
from orchestrator.store.bundles import dags
from orchestrator.store.bundles.records import Dag, NarrowedDag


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
