"""Finding out who sent a request, and refusing it early if their role is too low.

Each service checks the role itself. A route declares it as well, as `Viewer`, `Operator` or
`Admin`, so that 401 and 403 come before any complaint about the request's body.
"""

from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from orchestrator.core.errors import Forbidden
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import authentication
from orchestrator.services.context import Cluster
from orchestrator.services.dags import dag_queries
from orchestrator.web.auth import session_cookie
from orchestrator.web.dependencies import ClusterDep

NOT_OWN_PAGE = "That did not come from a page of this login. Reload the page, and try again."

BearerDep = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def identify(cluster: Cluster, request: Request, bearer: BearerDep) -> Principal | None:
    """Find the caller by the bearer token if there is one, and else by the session's cookie."""
    if bearer:
        return authentication.identify_by_token(cluster.database, bearer.credentials)
    secret = session_cookie.secret_of(request)
    return authentication.identify_by_session(cluster.database, secret) if secret else None


def require_dag_operator(cluster: Cluster, caller: Principal, dag_id: str) -> None:
    """Refuse a viewer as early as `Operator` does, but say whose DAG it is."""
    if not caller.has_role(Role.OPERATOR) and (dag := dag_queries.lookup(cluster, caller, dag_id)):
        raise Forbidden(caller.why_not(dag))
    caller.require(Role.OPERATOR)


@dataclass(frozen=True)
class _NeedsRole:
    """A dependency that accepts a bearer token, or the session of one of our own pages."""

    role: Role

    def __call__(self, request: Request, cluster: ClusterDep, bearer: BearerDep) -> Principal:
        if (caller := identify(cluster, request, bearer)) is None:
            problem = (
                "The token is unknown, expired or revoked." if bearer else "A token is needed."
            )
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        if not (bearer or session_cookie.is_from_own_page(request)):
            raise HTTPException(403, NOT_OWN_PAGE)
        caller.require(self.role)
        return caller


Viewer = Annotated[Principal, Depends(_NeedsRole(Role.VIEWER))]
Operator = Annotated[Principal, Depends(_NeedsRole(Role.OPERATOR))]
Admin = Annotated[Principal, Depends(_NeedsRole(Role.ADMIN))]
