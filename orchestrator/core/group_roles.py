"""Which roles a person gets from their groups at the identity provider."""

import re
from collections.abc import Collection
from typing import NamedTuple

from orchestrator.core.errors import BadInput
from orchestrator.core.permissions import NO_TEAM, Grant, Principal, Role
from orchestrator.core.validation import check_name

# No token's name has a colon, so neither can pass for the other.
PERSON_PREFIX = "person:"

_ENTRY = re.compile(r'\s*"[^"]*"[^,]*|[^,]+')
_ROLES = (Role.VIEWER, Role.OPERATOR, Role.ADMIN)


class GroupRole(NamedTuple):
    """What the members of one group get."""

    group: str
    grant: Grant


def parse(text: str) -> tuple[GroupRole, ...]:
    """Read entries such as `platform=admin,sales-eng=operator:sales`, or raise BadInput.

    An entry's last `=` ends its group's name. A name with a comma stands in double quotes.
    """
    entries = [entry.strip() for entry in _ENTRY.findall(text) if entry.strip()]
    if not entries:
        raise BadInput("It maps no group.")
    return tuple(map(_parse_entry, entries))


def _parse_entry(entry: str) -> GroupRole:
    group, _, given = (part.strip() for part in entry.rpartition("="))
    if group.startswith('"'):
        group = group[1:-1] if group.endswith('"') else ""
    if not group:
        raise BadInput(f"{entry!r} must look like GROUP=ROLE or GROUP=ROLE:TEAM.")
    role, has_team, team = (part.strip() for part in given.partition(":"))
    if role == Role.WORKER:
        raise BadInput(f"In {entry!r}: the role worker is for workers' tokens, not for people.")
    if role not in _ROLES:
        raise BadInput(
            f"In {entry!r}: the role must be viewer, operator or admin, not {role!r}. "
            "If a group's name has a comma, put the name in double quotes."
        )
    if not has_team:
        # A group such as "all staff" must not see what `access_control` hides.
        return GroupRole(group, Grant(Role(role), NO_TEAM if role == Role.VIEWER else None))
    return GroupRole(group, Grant(Role(role), None if team == "*" else check_name("team", team)))


def principal_of(
    name: str, groups: Collection[str], mapping: tuple[GroupRole, ...]
) -> Principal | None:
    """Return a person with the grants of all their groups, or None if those give nothing.

    They act for the first team in the mapping that they operate, or else that they view.
    """
    grants = tuple(dict.fromkeys(entry.grant for entry in mapping if entry.group in groups))
    if not grants:
        return None
    operators_first = sorted(grants, key=lambda grant: grant.role is Role.VIEWER)
    return Principal(name, next((g.team for g in operators_first if g.team), ""), grants)


def describe(grants: tuple[Grant, ...]) -> str:
    """Write grants as the mapping does."""
    return ", ".join(map(_describe_grant, grants))


def _describe_grant(grant: Grant) -> str:
    team = "*" if grant == Grant(Role.VIEWER, None) else grant.team
    return f"{grant.role}:{team}" if team else grant.role
