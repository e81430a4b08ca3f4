"""The caller of a route that changes a DAG."""

from typing import Annotated

from fastapi import Depends

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.dags import dag_queries
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import ClusterDep


def _dag_operator(cluster: ClusterDep, caller: Viewer, dag_id: str) -> Principal:
    """Refuse a viewer as early as `Operator` does, but say whose DAG it is."""
    if not caller.has_role(Role.OPERATOR) and (dag := dag_queries.lookup(cluster, caller, dag_id)):
        raise Forbidden(caller.why_not(dag))
    caller.require(Role.OPERATOR)
    return caller


DagOperator = Annotated[Principal, Depends(_dag_operator)]
