"""Who is asking, and what they may do."""

from enum import StrEnum
from typing import NamedTuple

from orchestrator.core.errors import Forbidden


# What a token or a person may do.
class Role(StrEnum):
    # Of these three, each may do all that those above it may.
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"
    # It opens the gateway and nothing else, and no other role opens the gateway.
    WORKER = "worker"


_RANKS = {Role.WORKER: 0, Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}


class Grant(NamedTuple):
    """A role in one team, or in all."""

    role: Role
    team: str | None = None  # None for all


class Principal(NamedTuple):
    """Whoever asks for a use case. `name` is what the audit trail calls them."""

    name: str
    team: str  # the one that they act for unless they name another; empty if they have none
    grants: tuple[Grant, ...]
    token_id: int | None = None

    @property
    def role(self) -> Role:
        """The highest role that they have in any team."""
        return max((grant.role for grant in self.grants), key=_RANKS.__getitem__)

    def has_role(self, role: Role) -> bool:
        """Whether they have this role, or a higher one, in any team."""
        return _RANKS[self.role] >= _RANKS[role]

    def require(self, role: Role) -> None:
        if not self.has_role(role):
            raise Forbidden(f"That needs the role {role}; the token {self.name!r} has {self.role}.")

    def require_team(self, team: str) -> None:
        """Refuse a change to what another team owns, unless they are an admin."""
        if self.team != team and self.role is not Role.ADMIN:
            raise Forbidden(f"That belongs to {team!r}; only they or an admin may change it.")


# Whoever has the database's URL can do anything, so the commands that use it need no token.
DATABASE_ACCESS = Principal("(database access)", "", (Grant(Role.ADMIN),))
