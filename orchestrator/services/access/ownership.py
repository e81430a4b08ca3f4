"""Whose Variables, connections and pools a caller means, and whose they may see listed.

An owner is a team, or None for the whole cluster.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.connections.existence import Expect
from orchestrator.core.errors import (
    BadInput,
    Conflict,
    Forbidden,
    NotFound,
    OrchestratorError,
    did_you_mean,
)
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import check_name
from orchestrator.core.wording import listed
from orchestrator.services.access.audit_trail import audited, in_entries
from orchestrator.services.context import Cluster
from orchestrator.store.access import audit
from orchestrator.store.db import locks


def owner_for(caller: Principal, team: str | None) -> str | None:
    """Return the owner that a request is for: by default an operator's team, or the cluster."""
    if team is not None:
        # An empty name is refused too: an unset shell variable must not publish a team's secret.
        return caller.acting_for(check_name("team", team))
    return None if caller.has_role(Role.ADMIN) else caller.acting_for(None)


@contextmanager
def managing(
    cluster: Cluster,
    caller: Principal,
    team: str | None,
    action: str,
    target: str,
    detail: str = "",
) -> Iterator[tuple[sa.Connection, str | None]]:
    """Check the caller's right, and give an audited transaction and the owner that it is for."""
    caller.require(Role.OPERATOR)
    owner = owner_for(caller, team)
    with audited(cluster.database, caller, action, target, _details(detail, owner)) as db:
        yield db, owner


class Kind(NamedTuple):
    """Variables, connections or pools: what one is called, and how to list them with owners."""

    noun: str
    list_known: Callable[[sa.Connection], list[tuple[str, str | None]]]


class Change(NamedTuple):
    """A change to some of an owner's things, while it is being made."""

    db: sa.Connection
    owner: str | None
    names: dict[str, str]  # those to act on, each with the name as it was given
    existing: set[str]
    details: dict[str, str]  # by name, what the audit trail is to say. Never a secret


@contextmanager
def changing(
    cluster: Cluster,
    caller: Principal,
    team: str | None,
    verb: str,
    kind: Kind,
    names: Collection[str],
    expect: Expect,
) -> Iterator[Change]:
    """As `managing`, for things that may or may not exist. Each gets an audit entry of its own."""
    owner = owner_for(caller, team)
    with cluster.database.transaction(notify=True) as db:
        locks.take_turns(db, f"{kind.noun} {owner}")
        known = kind.list_known(db)
        existing = {name for name, whose in known if whose == owner}
        meant = {n: n for n in names} if expect.is_edit else _trimmed(kind, names, existing)
        for name in meant:
            if expect.refuses(name in existing) and name in existing:
                raise Conflict(f"The {kind.noun} {name!r}{of(owner)} exists already.")
            if expect.refuses(name in existing):
                raise not_found(caller, kind.noun, name, owner, known)
        chosen = {
            name: given for name, given in meant.items() if not expect.skips(name in existing)
        }
        yield (change := Change(db, owner, chosen, existing, {}))
        details = {name: _details(change.details.get(name, ""), owner) for name in chosen}
        audit.record_each(db, caller.name, f"{verb} {kind.noun.lower()}", details)


def _trimmed(kind: Kind, names: Collection[str], existing: Collection[str]) -> dict[str, str]:
    """Take the spaces off the ends of new names. One that is stored with them keeps them."""
    meant: dict[str, str] = {}
    for given in names:
        if (name := given if given in existing else given.strip()) in meant:
            raise BadInput(
                f"{meant[name]!r} and {given!r} name the same {kind.noun}, "
                "as spaces at the ends do not count. Leave one out."
            )
        meant[name] = given
    return meant


def record(
    db: sa.Connection,
    actor: str,
    action: str,
    names: Collection[str],
    owner: str | None,
    detail: str = "",
) -> None:
    """Audit what was done to some of an owner's things, in as many entries as their names need."""
    for target in in_entries(names):
        audit.record(db, actor, action, target, _details(detail, owner))


def _details(detail: str, owner: str | None) -> str | None:
    return "; ".join(filter(None, (detail, owner and f"team {owner}"))) or None


def manages(caller: Principal, owner: str | None) -> bool:
    return caller.has_role(Role.ADMIN) if owner is None else caller.may(Right.MANAGE, owner)


def listed_for(
    caller: Principal, team: str | None, *, one_owner: bool = False
) -> Callable[[str | None], bool]:
    """Choose the owners whose secrets a list names: the cluster, and the teams that they manage.

    With a `team` or with `one_owner`, it is only the one that `owner_for` gives.
    """
    if team is not None or one_owner:
        wanted = owner_for(caller, team)
        return lambda owner: owner == wanted
    return lambda owner: owner is None or manages(caller, owner)


def of(owner: str | None) -> str:
    """The words that follow a name in a message, to say whose it is."""
    return f" of the team {owner!r}" if owner else ""


def not_found(
    caller: Principal, kind: str, name: str, owner: str | None, known: list[tuple[str, str | None]]
) -> OrchestratorError:
    """Say that an owner has no such thing, and who does. `known` has names with their owners."""
    missing = f"There is no {kind} {name!r}{of(owner)}."
    others = [other for found, other in known if found == name and other != owner]
    if teams := [other for other in others if other and manages(caller, other)]:
        return NotFound(f"{missing} There is one in {listed(teams)}: give --team {teams[0]}.")
    if None not in others:
        return NotFound(missing + did_you_mean(name, (n for n, other in known if other == owner)))
    if caller.has_role(Role.ADMIN):
        return NotFound(f"{missing} The whole cluster has one: leave out --team.")
    return Forbidden(f"{missing} The whole cluster has one, and that needs the role admin.")
