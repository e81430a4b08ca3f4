"""The caller of a route that changes a DAG."""

from typing import Annotated

from fastapi import Depends

from orchestrator.core.permissions import Principal
from orchestrator.web.auth.callers import Viewer, require_dag_operator
from orchestrator.web.dependencies import ClusterDep


def _dag_operator(cluster: ClusterDep, caller: Viewer, dag_id: str) -> Principal:
    require_dag_operator(cluster, caller, dag_id)
    return caller


DagOperator = Annotated[Principal, Depends(_dag_operator)]
