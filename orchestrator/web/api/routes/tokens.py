"""Tokens, and the links that log a browser in."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, HTTPException, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import Grant, Role
from orchestrator.services.access import authentication, tokens
from orchestrator.web.auth.callers import Admin, BearerDep, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["access"])


@router.get("/tokens")
def list_tokens(cluster: ClusterDep, caller: Admin, paging: PagingDep) -> list[tokens.TokenView]:
    """Lists the tokens, also the expired and the revoked. Their secrets are not stored."""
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
    """Creates a token, and returns its secret this once.

    A worker's token by default never expires, and without a team is for shared workers.
    """
    lifetime = None if body.seconds is None else timedelta(seconds=body.seconds)
    if "seconds" not in body.model_fields_set:
        lifetime = tokens.default_lifetime(body.role)
    secret = tokens.create(cluster.database, caller, body.name, body.role, body.team, lifetime)
    return {"token": secret}


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(cluster: ClusterDep, caller: Admin, name: str) -> None:
    """Revokes a token, and ends its sessions. It is refused from the next request on."""
    tokens.revoke(cluster.database, caller, name)


class NewGrant(Body):
    role: Role
    team: str | None = None
    all_teams: bool = False
    runs_only: bool = False


@router.post("/tokens/{name}/grants", status_code=204)
def grant_role(cluster: ClusterDep, caller: Admin, name: str, body: NewGrant) -> None:
    """Gives a token a role in a `team` or in `all_teams`, in place of an earlier grant for that.

    An operator with `runs_only` reads, triggers, pauses, backfills, clears, marks and cancels.
    """
    grant = Grant(body.role, _team_or_all(body.team, body.all_teams), body.runs_only)
    tokens.grant(cluster.database, caller, name, grant)


@router.delete("/tokens/{name}/grants", status_code=204)
def take_back_grant(
    cluster: ClusterDep, caller: Admin, name: str, team: str | None = None, all_teams: bool = False
) -> None:
    """Takes back the grant for one `team`, or the one for `all_teams`."""
    tokens.ungrant(cluster.database, caller, name, _team_or_all(team, all_teams))


def _team_or_all(team: str | None, all_teams: bool) -> str | None:
    if all_teams == (team is not None):
        raise BadInput("Give either a team or all teams.")
    return team


class LoginLink(TypedDict):
    path: str
    seconds: float


@router.get("/login-link")
def login_link(
    cluster: ClusterDep, caller: Viewer, bearer: BearerDep, response: Response
) -> LoginLink:
    """Makes a path that logs a browser in with the caller's token: once, within `seconds`."""
    if bearer is None:
        raise HTTPException(403, "Only the token itself can make a login link.")
    response.headers["Cache-Control"] = "no-store"
    ticket = authentication.create_link(cluster.database, caller)
    return {
        "path": f"/login?ticket={ticket}",
        "seconds": authentication.LINK_LIFETIME.total_seconds(),
    }
