"""Tokens, and the links that log a browser in."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.permissions import Role
from orchestrator.services.access import authentication, tokens
from orchestrator.web.auth.callers import Admin, BearerDep, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["access"])


@router.get("/tokens")
def list_tokens(cluster: ClusterDep, caller: Admin, paging: PagingDep) -> list[tokens.TokenView]:
    """Never the tokens themselves, which are not stored."""
    return list(paging.of(tokens.list_all(cluster.database, caller)))


class TokenWish(Body):  # the name is published in the OpenAPI document
    name: str
    role: Role
    team: str | None = None
    seconds: Annotated[float | None, Field(gt=0, le=4e9)] = tokens.DEFAULT_LIFETIME.total_seconds()


class NewToken(TypedDict):
    token: str


@router.post("/tokens", status_code=201)
def create_token(cluster: ClusterDep, caller: Admin, body: TokenWish) -> NewToken:
    """It expires after `seconds`; null means never. Its team defaults to its name."""
    lifetime = None if body.seconds is None else timedelta(seconds=body.seconds)
    secret = tokens.create(cluster.database, caller, body.name, body.role, body.team, lifetime)
    return {"token": secret}


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(cluster: ClusterDep, caller: Admin, name: str) -> None:
    """It is refused from the next request on."""
    tokens.revoke(cluster.database, caller, name)


class LoginLink(TypedDict):
    path: str
    seconds: float


@router.get("/login-link")
def login_link(
    cluster: ClusterDep, caller: Viewer, bearer: BearerDep, response: Response
) -> LoginLink:
    """A path that logs a browser in with the caller's token: once, within the next `seconds`."""
    if bearer is None:
        raise HTTPException(403, "Only the token itself can make a login link.")
    response.headers["Cache-Control"] = "no-store"
    ticket = authentication.create_link(cluster.database, caller)
    return {
        "path": f"/login?ticket={ticket}",
        "seconds": authentication.LINK_LIFETIME.total_seconds(),
    }
