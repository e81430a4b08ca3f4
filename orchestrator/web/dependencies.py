"""What routes are given: the cluster, who is calling, and the page that they want."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import sqlalchemy as sa
from fastapi import Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, ConfigDict

from orchestrator.broker.wakeups import WakeupSender
from orchestrator.core.permissions import Role
from orchestrator.store.access import audit, tokens
from orchestrator.store.access import sessions as stored_sessions
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.db.database import Database
from orchestrator.store.secrets.cipher import Cipher
from orchestrator.web.auth import session_cookie

T = TypeVar("T")

NOT_OWN_PAGE = "That did not come from a page of this login. Reload the page, and try again."
_RANKS = {role: rank for rank, role in enumerate(Role)}


@dataclass
class Services:
    database: Database
    cipher: Cipher
    broker_url: str
    wakeups: WakeupSender
    graphs: GraphCache = field(default_factory=GraphCache)

    @contextmanager
    def change(
        self, caller: tokens.Token, action: str, target: str, detail: str | None = None
    ) -> Iterator[sa.Connection]:
        """A transaction that goes into the audit trail, and wakes the coordinator."""
        with self.database.transaction(notify=True) as db:
            yield db
            audit.record(db, caller.name, action, target, detail)


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


Cluster = Annotated[Services, Depends(_services)]
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def identify(cluster: Services, request: Request, bearer: Bearer) -> tokens.Token | None:
    """By the bearer token if there is one, and else by the session's cookie."""
    if not (secret := bearer.credentials if bearer else session_cookie.secret_of(request)):
        return None
    with cluster.database.connect() as db:
        return tokens.verify(db, secret) if bearer else stored_sessions.verify(db, secret)


def has_role(caller: tokens.Token, role: Role) -> bool:
    return _RANKS[caller.role] >= _RANKS[role]


def require_role(caller: tokens.Token, role: Role) -> None:
    if not has_role(caller, role):
        problem = f"That needs the role {role}; the token {caller.name!r} has {caller.role}."
        raise HTTPException(403, problem)


@dataclass(frozen=True)
class Needs:
    """A bearer token, or the session of one of our own pages."""

    role: Role

    def __call__(self, request: Request, cluster: Cluster, bearer: Bearer) -> tokens.Token:
        if (caller := identify(cluster, request, bearer)) is None:
            problem = (
                "The token is unknown, expired or revoked." if bearer else "A token is needed."
            )
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        if not (bearer or session_cookie.is_from_own_page(request)):
            raise HTTPException(403, NOT_OWN_PAGE)
        require_role(caller, self.role)
        return caller


Viewer = Annotated[tokens.Token, Depends(Needs(Role.VIEWER))]
Operator = Annotated[tokens.Token, Depends(Needs(Role.OPERATOR))]
Admin = Annotated[tokens.Token, Depends(Needs(Role.ADMIN))]


def require_team(caller: tokens.Token, team: str) -> None:
    if caller.team != team and caller.role is not Role.ADMIN:
        raise HTTPException(403, f"That belongs to {team!r}; only they or an admin may change it.")


@dataclass
class _Paging:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0

    def of(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.limit]


Paging = Annotated[_Paging, Depends()]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class AsciiJson(Response):
    """Escapes all but ASCII, so that even a lone surrogate in an XCom gets through."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False).encode()
