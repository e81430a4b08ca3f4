"""The caller of a route that changes a DAG."""

from typing import Annotated

from fastapi import Depends

from orchestrator.core.permissions import Principal, Role
from orchestrator.web.auth.callers import Viewer, require_dag_operator
from orchestrator.web.dependencies import ClusterDep


class _NeedsDagOperator:
    """A dependency that refuses a viewer, and tells them whose DAG it is."""

    role = Role.OPERATOR  # for the reference

    def __call__(self, cluster: ClusterDep, caller: Viewer, dag_id: str) -> Principal:
        require_dag_operator(cluster, caller, dag_id)
        return caller


DagOperator = Annotated[Principal, Depends(_NeedsDagOperator())]
