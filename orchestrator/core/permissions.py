"""Who is asking, and what they may do."""

from enum import StrEnum
from typing import NamedTuple

from orchestrator.core.errors import Forbidden


# What a token may do.
class Role(StrEnum):
    # Each may do all that those above it may.
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


_RANKS = {role: rank for rank, role in enumerate(Role)}


class Principal(NamedTuple):
    """Whoever asks for a use case. `name` is what the audit trail calls them."""

    name: str
    team: str
    role: Role
    token_id: int | None = None

    def has_role(self, role: Role) -> bool:
        """Whether they have this role, or a higher one."""
        return _RANKS[self.role] >= _RANKS[role]

    def require(self, role: Role) -> None:
        if not self.has_role(role):
            raise Forbidden(f"That needs the role {role}; the token {self.name!r} has {self.role}.")

    def require_team(self, team: str) -> None:
        """Refuse a change to what another team owns, unless they are an admin."""
        if self.team != team and self.role is not Role.ADMIN:
            raise Forbidden(f"That belongs to {team!r}; only they or an admin may change it.")


# Whoever has the database's URL can do anything, so the commands that use it need no token.
DATABASE_ACCESS = Principal("(database access)", "", Role.ADMIN)
