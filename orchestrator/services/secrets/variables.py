"""Reading and changing Variables for a person. Each look at a value is audited.

`team` names whose they are. By default it is an operator's own team, and for an admin the cluster.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.connections import masked_fields
from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.connections.existence import Expect
from orchestrator.core.listing import Listed, Order, Page, Pattern, ordered
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import ownership
from orchestrator.services.access.audit_trail import what_changed
from orchestrator.services.access.ownership import managing
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.secrets import variables
from orchestrator.store.secrets.variables import Variable as Variable

_KIND = ownership.Kind("Variable", lambda db: [(v.key, v.team) for v in variables.summaries(db)])


class VariableChange(NamedTuple):
    """What to set a Variable to. None leaves that part as it is."""

    value: str | None
    description: str | None


def list_summaries(
    cluster: Cluster,
    caller: Principal,
    search: str = "",
    team: str | None = None,
    *,
    one_owner: bool = False,
    words: str = "",
    page: Page,
) -> Listed[variables.VariableSummary]:
    """List the Variables whose key contains `search`: the cluster's, and the caller's teams'.

    Each of the `words` must be in the key, the description or the team.
    """
    caller.require(Role.OPERATOR)
    is_listed = ownership.listed_for(caller, team, one_owner=one_owner)
    with cluster.database.connect() as db:
        return variables.search(db, filter(is_listed, variables.owners(db)), search, words, page)


def read(cluster: Cluster, caller: Principal, key: str, team: str | None = None) -> Variable:
    with managing(cluster, caller, team, "read variable", key) as (db, owner):
        if (found := variables.get(db, cluster.cipher, key, team=owner)) is None:
            raise ownership.not_found(caller, _KIND.noun, key, owner, _KIND.list_known(db))
        return found


def read_page(
    cluster: Cluster, caller: Principal, keys: Pattern, order: Order, page: Page, team: str | None
) -> Listed[Variable]:
    """List one owner's Variables with their values."""
    caller.require(Role.OPERATOR)
    owner = ownership.owner_for(caller, team)
    with cluster.database.transaction() as db:
        every = variables.list_all(db, cluster.cipher, team=owner)
        found = page.of(ordered((each for each in every if keys.matches(each.key)), order))
        ownership.record(
            db, caller.name, "read variable", [each.key for each in found.items], owner
        )
    return found


def export(cluster: Cluster, caller: Principal, team: str | None = None) -> list[Variable]:
    with managing(cluster, caller, team, "export", "variables") as (db, owner):
        return variables.list_all(db, cluster.cipher, team=owner)


def set_many(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, VariableChange],
    team: str | None = None,
    *,
    overwrite: bool = True,
) -> None:
    """Set all of them or none, and reload each bundle that read a changed one while loading."""
    caller.require(Role.OPERATOR)
    expect = Expect.EITHER if overwrite else Expect.NEW
    with ownership.changing(cluster, caller, team, "set", _KIND, changes, expect) as change:
        _put(cluster, change, {key: changes[given] for key, given in change.names.items()})
    cluster.announce_jobs()


def write(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, VariableChange],
    team: str | None,
    expect: Expect,
) -> list[str]:
    """As `set_many`, for a client that reads masked values. It returns the keys that it has set.

    A secret that is still masked keeps its value.
    """
    caller.require(Role.OPERATOR)
    with ownership.changing(cluster, caller, team, "set", _KIND, changes, expect) as change:
        unmasked = {
            key: _unmasked(cluster, change.db, key, changes[given], change.owner)
            for key, given in change.names.items()
        }
        _put(cluster, change, unmasked)
    cluster.announce_jobs()
    return list(change.names)


def _unmasked(
    cluster: Cluster, db: sa.Connection, key: str, change: VariableChange, owner: str | None
) -> VariableChange:
    if change.value is None or MASK not in change.value:
        return change
    old = variables.get(db, cluster.cipher, key, team=owner)
    what = f"The Variable {key!r}"
    value = masked_fields.restore_in_text(key, change.value, old.value if old else None, what)
    return change._replace(value=value)


def _put(cluster: Cluster, change: ownership.Change, wanted: Mapping[str, VariableChange]) -> None:
    db, owner, changed = change.db, change.owner, set()
    described = {v.key: v.description for v in variables.summaries(db) if v.team == owner}
    for key, (value, description) in sorted(wanted.items()):
        if value is None:
            variables.describe(db, key, description, team=owner)
        elif variables.put(db, cluster.cipher, key, value, description, team=owner):
            changed.add(key)
        differences = ["value changed"] * (key in changed)
        if description not in (None, described.get(key) or ""):
            differences.append("description changed")
        change.details[key] = what_changed(differences, is_new=key not in change.existing)
    load_requests.reload_readers(db, sorted(changed), team=owner)


def delete(cluster: Cluster, caller: Principal, key: str, team: str | None = None) -> None:
    delete_many(cluster, caller, [key], team, Expect.EXISTING)


def delete_many(
    cluster: Cluster, caller: Principal, keys: Collection[str], team: str | None, expect: Expect
) -> list[str]:
    """Delete Variables, and reload each bundle that read one while loading. Returns their keys."""
    caller.require(Role.OPERATOR)
    with ownership.changing(cluster, caller, team, "delete", _KIND, keys, expect) as change:
        found = list(change.names)
        variables.delete(change.db, found, team=change.owner)
        load_requests.reload_readers(change.db, found, team=change.owner)
    cluster.announce_jobs()
    return found
