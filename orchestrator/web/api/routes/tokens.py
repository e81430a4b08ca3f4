"""Tokens, and the audit trail."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.permissions import Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.store.access import audit, sessions, tokens
from orchestrator.web.dependencies import Admin, Bearer, Body, Cluster, Paging, Viewer

router = APIRouter(tags=["access"])


@router.get("/tokens")
def list_tokens(cluster: Cluster, _: Admin, page: Paging) -> list[tokens.TokenView]:
    """Never the tokens themselves, which are not stored."""
    with cluster.database.connect() as db:
        return [token.view() for token in page.of(tokens.list_all(db))]


class TokenWish(Body):
    name: str
    role: Role
    team: str | None = None
    seconds: Annotated[float | None, Field(gt=0, le=4e9)] = tokens.LIFETIME.total_seconds()


class NewToken(TypedDict):
    token: str


@router.post("/tokens", status_code=201)
def create_token(cluster: Cluster, caller: Admin, body: TokenWish) -> NewToken:
    """It expires after `seconds`; null means never. Its team defaults to its name."""
    lifetime = None if body.seconds is None else timedelta(seconds=body.seconds)
    with cluster.change(caller, "create token", body.name, body.role) as db:
        return {"token": tokens.create(db, body.name, body.role, body.team, lifetime)}


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(cluster: Cluster, caller: Admin, name: str) -> None:
    """It is refused from the next request on."""
    with cluster.change(caller, "revoke token", name) as db:
        tokens.revoke(db, name)


class LoginLink(TypedDict):
    path: str
    seconds: float


@router.get("/login-link")
def login_link(cluster: Cluster, caller: Viewer, bearer: Bearer, response: Response) -> LoginLink:
    """A path that logs a browser in with the caller's token: once, within the next `seconds`."""
    if bearer is None:
        raise HTTPException(403, "Only the token itself can make a login link.")
    response.headers["Cache-Control"] = "no-store"
    with cluster.database.connect() as db:
        ticket = sessions.create(db, caller, is_link=True)
    return {"path": f"/login?ticket={ticket}", "seconds": sessions.LINK_LIFETIME.total_seconds()}


class AuditEntry(TypedDict):
    at: str
    actor: str
    action: str
    target: str
    detail: str | None


@router.get("/audit")
def audit_trail(
    cluster: Cluster, _: Admin, page: Paging, actor: str | None = None, target: str | None = None
) -> list[AuditEntry]:
    """Newest first. A DAG's id as `target` also finds what was done to its runs."""
    with cluster.database.connect() as db:
        found = audit.find(db, actor=actor, target=target, limit=page.limit, offset=page.offset)
    return [
        {
            "at": iso(e.at),
            "actor": e.actor,
            "action": e.action,
            "target": e.target,
            "detail": e.detail,
        }
        for e in found
    ]
