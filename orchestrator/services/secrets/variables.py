"""Reading and changing Variables for a person. Each look at a value is audited.

`team` names whose they are. By default it is an operator's own team, and for an admin the cluster.
"""

from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import ownership
from orchestrator.services.access.audit_trail import joined
from orchestrator.services.access.ownership import managing
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.secrets import variables
from orchestrator.store.secrets.variables import Variable as Variable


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
) -> list[variables.VariableSummary]:
    """List the Variables whose key contains `search`: the cluster's, and the caller's teams'."""
    caller.require(Role.OPERATOR)
    is_listed = ownership.listed_for(caller, team, one_owner=one_owner)
    with cluster.database.connect() as db:
        return [v for v in variables.summaries(db) if search in v.key and is_listed(v.team)]


def read(cluster: Cluster, caller: Principal, key: str, team: str | None = None) -> Variable:
    with managing(cluster, caller, team, "read variable", key) as (db, owner):
        if (found := variables.get(db, cluster.cipher, key, team=owner)) is None:
            raise _not_found(db, caller, key, owner)
        return found


def export(cluster: Cluster, caller: Principal, team: str | None = None) -> list[Variable]:
    with managing(cluster, caller, team, "export", "variables") as (db, owner):
        return variables.list_all(db, cluster.cipher, team=owner)


def set_many(
    cluster: Cluster,
    caller: Principal,
    changes: Mapping[str, VariableChange],
    team: str | None = None,
) -> None:
    """Set all of them or none, and reload each bundle that read a changed one while loading."""
    caller.require(Role.OPERATOR)
    with managing(cluster, caller, team, "set variable", joined(changes)) as (db, owner):
        changed = []
        for key, (value, description) in sorted(changes.items()):
            if value is None:
                variables.describe(db, key, description, team=owner)
            elif variables.put(db, cluster.cipher, key, value, description, team=owner):
                changed.append(key)
        load_requests.reload_readers(db, changed, team=owner)
    cluster.announce_jobs()


def delete(cluster: Cluster, caller: Principal, key: str, team: str | None = None) -> None:
    """Delete a Variable, and reload each bundle that read it while loading."""
    with managing(cluster, caller, team, "delete variable", key) as (db, owner):
        if not variables.delete(db, [key], team=owner):
            raise _not_found(db, caller, key, owner)
        load_requests.reload_readers(db, [key], team=owner)
    cluster.announce_jobs()


def _not_found(
    db: sa.Connection, caller: Principal, key: str, owner: str | None
) -> OrchestratorError:
    known = [(variable.key, variable.team) for variable in variables.summaries(db)]
    return ownership.not_found(caller, "Variable", key, owner, known)
