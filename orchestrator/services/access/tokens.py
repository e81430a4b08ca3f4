"""Creating, listing and revoking tokens, and granting them roles in other teams."""

import re
import time
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput, Conflict, NotFound
from orchestrator.core.listing import Listed, Page
from orchestrator.core.permissions import Grant, Principal, Role
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.validation import check_name
from orchestrator.process import shelf_life
from orchestrator.services.access.audit_trail import audited
from orchestrator.store import events
from orchestrator.store.access import tokens
from orchestrator.store.cluster import placements
from orchestrator.store.db.columns import current_time
from orchestrator.store.db.database import Database

DEFAULT_LIFETIME = timedelta(days=365)
_SOON = timedelta(days=14)
# How long a server goes by one look at a worker's token.
TRUSTED_SECONDS = 0.2


class GrantView(TypedDict):
    role: Role
    team: str | None  # None for all
    runs_only: bool


class TokenView(TypedDict):
    name: str
    team: str | None
    role: Role
    created_at: str
    expires_at: str | None
    revoked_at: str | None
    grants: list[GrantView]


class Standing(NamedTuple):
    """A token, whether it still works, and what hangs on it."""

    token: tokens.Token
    state: Literal["valid", "expires soon", "expired", "revoked"]
    is_own: bool  # the caller has come with it
    is_last_admin: bool  # no other valid token has the role admin of the cluster
    workers: list[str]  # the names of those that run with it
    is_teams_last: bool  # no other token keeps its team's tasks on workers of their own


def default_lifetime(role: Role) -> timedelta | None:
    """A worker's token lasts until it is revoked, or a whole fleet would stop on one day."""
    return None if role is Role.WORKER else DEFAULT_LIFETIME


def create(
    database: Database,
    caller: Principal,
    name: str,
    role: Role,
    team: str | None,
    lifetime: timedelta | None,
) -> str:
    """Create a token and return its secret, which is not stored. Its team defaults to its name."""
    caller.require(Role.ADMIN)
    if team is not None and role is Role.WORKER:
        check_name("team", team)  # or an unset shell variable would make it a shared worker's
    lasting = f"until {datetime.now(UTC) + lifetime:%F %H:%M} UTC" if lifetime else "no expiry"
    detail = ", ".join(filter(None, (role, team and f"team {team}", lasting)))
    with audited(database, caller, "create token", name, detail) as db:
        if role is Role.WORKER:  # it may change where a team's tasks run
            events.add(db, events.Kind.CAPACITY)
        return tokens.create(db, name, role, team, lifetime)


def register(
    database: Database, caller: Principal, name: str, team: str | None, secret: str
) -> bool:
    """Make a worker's token of a secret that was chosen before the cluster ran.

    Returns False if it is that token already. A secret that has been revoked stays so.
    """
    caller.require(Role.ADMIN)
    if not re.fullmatch(r"orc_[\w-]{43,150}", secret, re.ASCII):
        raise BadInput(
            "A token is orc_ and 43 to 150 random letters and digits. "
            "Make one with: echo orc_$(openssl rand -hex 32)"
        )
    if team is not None:
        check_name("team", team)
    with database.connect() as db:
        known, valid = tokens.find(db, secret), tokens.verify(db, secret)
    if known is None:
        with audited(database, caller, "create token", name, Role.WORKER) as db:
            events.add(db, events.Kind.CAPACITY)
            tokens.create(db, name, Role.WORKER, team, None, secret)
    elif valid is None:
        raise Conflict(f"That token, {known.name!r}, has expired or is revoked. Use a new one.")
    elif (known.name, known.role, known.team) != (name, Role.WORKER, team):
        raise Conflict(
            f"That is the token {known.name!r} already, with the role {known.role} "
            f"and {f'the team {known.team}' if known.team else 'no team'}. Use a new one."
        )
    return known is None


def list_all(database: Database, caller: Principal) -> list[TokenView]:
    """List every token, also those that have expired or are revoked."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        return [
            {
                "name": token.name,
                "team": token.team,
                "role": token.role,
                "created_at": iso(token.created_at),
                "expires_at": iso(token.expires_at),
                "revoked_at": iso(token.revoked_at),
                "grants": [
                    {"role": role, "team": team, "runs_only": runs_only}
                    for role, team, runs_only in token.grants
                ],
            }
            for token in tokens.list_all(db)
        ]


def search(database: Database, caller: Principal, words: str, page: Page) -> Listed[Standing]:
    """List the tokens with these words in their name, team or role. The revoked come last."""
    caller.require(Role.ADMIN)
    with database.connect() as db:
        found, total = tokens.search(db, words, page)
        now, users = current_time(db, good_for=shelf_life.UNLIMITED), tokens.names_of_workers(db)
        admins = [each.id for each in tokens.list_valid(db) if each.principal.role is Role.ADMIN]
        of_teams = placements.count_tokens(db)

    def standing(token: tokens.Token) -> Standing:
        left = token.expires_at - now if token.expires_at else timedelta.max
        if left >= _SOON:
            shelf_life.limit((left - _SOON).total_seconds())
        return Standing(
            token,
            "revoked" if token.revoked_at else _state_with(left),
            token.id == caller.token_id,
            admins == [token.id],
            users[token.id],
            token.role is Role.WORKER and of_teams.get(token.team) == 1,
        )

    return Listed(list(map(standing, found)), total)


def _state_with(left: timedelta) -> Literal["valid", "expires soon", "expired"]:
    return "expired" if left <= timedelta() else "expires soon" if left < _SOON else "valid"


def grant(database: Database, caller: Principal, name: str, new: Grant) -> None:
    """Give a token a role in a team or in all, in place of an earlier grant for the same."""
    caller.require(Role.ADMIN)
    if new.team is not None:
        check_name("team", new.team)
    if new.role is Role.WORKER:
        raise BadInput("The role worker cannot be granted. Create a token with it.")
    if new.runs_only and new.role is not Role.OPERATOR:
        raise BadInput("Only the role operator can be limited to runs.")
    with audited(database, caller, "grant", name, str(new)) as db:
        token = tokens.lock(db, name)
        if token.role is Role.WORKER:
            raise BadInput(f"{name!r} is a worker's token, which can have no other role.")
        kept = (old for old in token.grants if old.team != new.team)
        tokens.set_grants(db, token.id, (*kept, new))


def ungrant(database: Database, caller: Principal, name: str, team: str | None) -> None:
    """Take back a token's grant for one team, or with None the one for all teams."""
    caller.require(Role.ADMIN)
    where = "all teams" if team is None else repr(team)
    with audited(database, caller, "ungrant", name, f"in {where}") as db:
        token = tokens.lock(db, name)
        kept = [old for old in token.grants if old.team != team]
        if len(kept) == len(token.grants):
            has = "; ".join(map(str, kept)) or "none"
            raise NotFound(
                f"The token {name!r} has no grant for {where}. Its grants: {has}. "
                "The role that it was created with ends only when it is revoked."
            )
        tokens.set_grants(db, token.id, kept)


def revoke(database: Database, caller: Principal, name: str) -> None:
    """Revoke a token, and with it the sessions that it has started."""
    caller.require(Role.ADMIN)
    with audited(database, caller, "revoke token", name) as db:
        if (role := tokens.revoke(db, name)) is Role.WORKER:
            events.add(db, events.Kind.CAPACITY)
    if role is Role.WORKER:
        time.sleep(TRUSTED_SECONDS)  # so that every server refuses it once this has returned
