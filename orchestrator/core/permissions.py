"""Who is asking, and what they may do. `Principal.may` is the one decision about teams."""

from enum import StrEnum
from typing import NamedTuple, Protocol

from orchestrator.core.errors import BadInput, Forbidden
from orchestrator.core.spec.rights import AccessControl, Right, team_named_by


# What a token or a person may do.
class Role(StrEnum):
    # Of these three, each may do all that those above it may.
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"
    # It opens the gateway and nothing else, and no other role opens the gateway.
    WORKER = "worker"


# In a grant, it makes its holder a member of no team: they read what is open to everyone.
NO_TEAM = ""

_RANKS = {Role.WORKER: 0, Role.VIEWER: 1, Role.OPERATOR: 2, Role.ADMIN: 3}
_RUN_RIGHTS = frozenset({Right.READ, Right.TRIGGER, Right.CHANGE_RUNS, Right.PAUSE})
# Airflow's own roles are no teams. Each stands for all who have this role of ours, or a higher one.
_BUILT_IN_ROLES = {
    "Public": Role.VIEWER,
    "Viewer": Role.VIEWER,
    "User": Role.OPERATOR,
    "Op": Role.OPERATOR,
    "Admin": Role.ADMIN,
}


class Grant(NamedTuple):
    """A role in one team, or in all."""

    role: Role
    team: str | None = None  # None for all
    runs_only: bool = False  # an operator who may neither delete nor manage

    def __str__(self) -> str:
        where = "all teams" if self.team is None else self.team or "no team"
        return f"{self.role} in {where}{' (runs only)' if self.runs_only else ''}"

    @property
    def cluster_role(self) -> Role:
        """What it counts as outside its team. An admin of one team is none of the cluster."""
        return Role.OPERATOR if self.role is Role.ADMIN and self.team is not None else self.role

    def includes(self, right: Right) -> bool:
        if self.role in (Role.OPERATOR, Role.ADMIN):
            return right in _RUN_RIGHTS or not self.runs_only
        return self.role is Role.VIEWER and right is Right.READ

    def is_named_by(self, role_name: str) -> bool:
        """Whether this key of a DAG's `access_control` means its holder."""
        if least := _BUILT_IN_ROLES.get(role_name):
            return _RANKS[self.cluster_role] >= _RANKS[least]
        return self.team != NO_TEAM and self.team in (role_name, team_named_by(role_name))


class OwnedDag(Protocol):
    """What the decision needs to know of a DAG."""

    @property
    def dag_id(self) -> str: ...
    @property
    def team(self) -> str: ...
    @property
    def access_control(self) -> AccessControl | None: ...


class Principal(NamedTuple):
    """Whoever asks for a use case. `name` is what the audit trail calls them."""

    name: str
    team: str  # the one that they act for unless they name another; empty if they have none
    grants: tuple[Grant, ...]
    token_id: int | None = None
    login_id: int | None = None  # for a person: their sign-on at the provider

    @classmethod
    def of_team(cls, team: str) -> "Principal":
        """User code, which acts as an operator of its DAG's team."""
        return cls(f"a task of {team}", team, (Grant(Role.OPERATOR, team),))

    @property
    def role(self) -> Role:
        """The highest role that they have in any team. It is `admin` only for the cluster's."""
        roles = (grant.cluster_role for grant in self.grants)
        return max(roles, key=_RANKS.__getitem__, default=Role.WORKER)

    def has_role(self, role: Role) -> bool:
        """Whether they have this role, or a higher one, in any team."""
        return _RANKS[self.role] >= _RANKS[role]

    def may(self, right: Right, team: str, access_control: AccessControl | None = None) -> bool:
        """Whether they have a right over what a team owns, such as a DAG with `access_control`."""
        able = [grant for grant in self.grants if grant.includes(right)]
        if any(grant.team in (None, team) for grant in able):
            return True
        if access_control is None:
            return right is Right.READ and bool(able)
        named = [name for name, rights in access_control.items() if right in rights]
        return any(grant.is_named_by(name) for grant in able for name in named)

    def may_on(self, right: Right, dag: OwnedDag) -> bool:
        return self.may(right, dag.team, dag.access_control)

    def is_named_in(self, dag: OwnedDag) -> bool:
        """Whether a DAG's `access_control` names a team of theirs, and not just everyone."""
        teams = (n for n, rights in (dag.access_control or {}).items() if rights)
        return any(g.is_named_by(n) for n in teams if n not in _BUILT_IN_ROLES for g in self.grants)

    def belongs_to(self, team: str) -> bool:
        """Whether they have any role in a team, and so read all its DAGs."""
        return self.may(Right.READ, team, {})

    def require(self, role: Role) -> None:
        if self.has_role(role):
            return
        if self.role is Role.WORKER:
            raise Forbidden(f"{self.name!r} is a worker's token, which opens only the gateway.")
        who = f"the token {self.name!r}" if self.token_id else repr(self.name)
        raise Forbidden(f"That needs the role {role}; {who} has {self.role}.")

    def require_on(self, right: Right, dag: OwnedDag) -> None:
        """Refuse a change to a DAG that they can read. Of any other they must not learn."""
        if not self.may_on(right, dag):
            raise Forbidden(self.why_not(dag))

    def why_not(self, dag: OwnedDag) -> str:
        """Say whose a DAG is, and how they would get the right to change it."""
        return f"DAG {dag.dag_id!r} belongs to the team {dag.team!r}. {self._way_in(dag.team)}"

    def require_team(self, team: str) -> None:
        """Refuse a change to the code, secrets or pools of a team that they do not manage."""
        if not self.may(Right.MANAGE, team):
            raise Forbidden(f"That belongs to the team {team!r}. {self._way_in(team)}")

    def _way_in(self, team: str) -> str:
        needs = "That needs the role operator there"
        if self.login_id is not None:
            return f"{needs}, which comes with a group that is mapped to operator:{team}."
        if self.token_id is None:
            return f"{needs}, which {self.name!r} does not have."
        command = f"orchestrator tokens grant {self.name} --role operator --team {team}"
        return f"{needs}, which an admin can give: `{command}`."

    @property
    def manages_any_team(self) -> bool:
        """An operator who is limited to runs does not."""
        return any(grant.includes(Right.MANAGE) for grant in self.grants)

    @property
    def default_team(self) -> str | None:
        """The team that they manage unless they name one, or None if that is not clear."""
        if self.team and self.may(Right.MANAGE, self.team):
            return self.team
        managed = {grant.team for grant in self.grants if grant.includes(Right.MANAGE)}
        return (managed.pop() or None) if len(managed) == 1 else None

    def acting_for(self, team: str | None) -> str:
        """Return the team that a change is for, by default their own, if they manage it."""
        self.require(Role.OPERATOR)
        if not (chosen := team or self.default_team):
            raise BadInput("Say which team this is for, with --team (in the API, `team`).")
        self.require_team(chosen)
        return chosen


# Whoever has the database's URL can do anything, so the commands that use it need no token.
DATABASE_ACCESS = Principal("(database access)", "", (Grant(Role.ADMIN),))
