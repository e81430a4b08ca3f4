"""Reading and changing Variables for a person. Only an admin sees values, and that is audited."""

from collections.abc import Mapping
from typing import NamedTuple

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access.audit_trail import audited, joined
from orchestrator.services.bundles import load_requests
from orchestrator.services.context import Cluster
from orchestrator.store.secrets import variables


class VariableChange(NamedTuple):
    """What to set a Variable to. None leaves that part as it is."""

    value: str | None
    description: str | None


def list_descriptions(
    cluster: Cluster, caller: Principal, search: str = ""
) -> list[tuple[str, str | None]]:
    """List the key and the description of each Variable whose key contains `search`."""
    caller.require(Role.OPERATOR)
    with cluster.database.connect() as db:
        return [(v.key, v.description) for v in variables.summaries(db) if search in v.key]


def read(cluster: Cluster, caller: Principal, key: str) -> variables.Variable:
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "read variable", key) as db:
        if (found := variables.get(db, cluster.cipher, key)) is None:
            hint = did_you_mean(key, (v.key for v in variables.summaries(db)))
            raise NotFound(f"There is no Variable {key!r}.{hint}")
        return found


def export(cluster: Cluster, caller: Principal) -> list[variables.Variable]:
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "export", "variables") as db:
        return variables.list_all(db, cluster.cipher)


def set_many(cluster: Cluster, caller: Principal, changes: Mapping[str, VariableChange]) -> None:
    """Set all of them or none, and reload each bundle that read a changed one while loading."""
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "set variable", joined(changes)) as db:
        changed = []
        for key, change in sorted(changes.items()):
            if change.value is None:
                variables.describe(db, key, change.description)
            elif variables.put(db, cluster.cipher, key, change.value, change.description):
                changed.append(key)
        load_requests.reload_readers(db, changed)
    cluster.announce_jobs()


def delete(cluster: Cluster, caller: Principal, key: str) -> None:
    """Delete a Variable, and reload each bundle that read it while loading."""
    caller.require(Role.ADMIN)
    with audited(cluster.database, caller, "delete variable", key) as db:
        if not variables.delete(db, [key]):
            raise NotFound(f"There is no Variable {key!r}.")
        load_requests.reload_readers(db, [key])
    cluster.announce_jobs()
