"""Reading and changing an asset's state store for a person, as the tasks of their team find it.

Each team has values of its own. `team` says whose are meant, where several teams name the asset.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from orchestrator.core.errors import BadInput, Forbidden, NotFound
from orchestrator.core.listing import Listed, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.spec.rights import Right
from orchestrator.core.wording import listed
from orchestrator.services.access import ownership
from orchestrator.services.context import Cluster
from orchestrator.services.dags.asset_queries import Catalog
from orchestrator.store.bundles import dags
from orchestrator.store.secrets import states
from orchestrator.store.secrets.states import AssetState as AssetState


def list_values(
    cluster: Cluster, caller: Principal, asset_id: int, page: Page, team: str | None
) -> Listed[AssetState]:
    """List them by key. Reading one that holds a secret is audited."""
    caller.require(Role.OPERATOR)
    with _store_of(cluster, caller, asset_id, team) as (db, uri, name, owner):
        found = states.list_of_asset(db, cluster.cipher, uri, owner, None, page)
        secret = [each.key for each in found.items if each.state.secrets]
        ownership.record(db, caller.name, "read asset state", secret, owner, name)
    return found


def read(
    cluster: Cluster, caller: Principal, asset_id: int, key: str, team: str | None
) -> AssetState:
    caller.require(Role.OPERATOR)
    with _store_of(cluster, caller, asset_id, team) as (db, uri, name, owner):
        if not (found := states.list_of_asset(db, cluster.cipher, uri, owner, key, Page()).items):
            raise NotFound(f"The state store of {name!r} has no key {key[:200]!r}.")
        if found[0].state.secrets:
            ownership.record(db, caller.name, "read asset state", [key], owner, name)
    return found[0]


def write(
    cluster: Cluster, caller: Principal, asset_id: int, key: str, value: str, team: str | None
) -> None:
    """Store JSON text. The secrets of the old value that are still in it stay known as such."""
    caller.require(Role.OPERATOR)
    states.check(key, value)
    with _store_of(cluster, caller, asset_id, team) as (db, uri, name, owner):
        old = states.of_asset(db, cluster.cipher, uri, key, owner)
        states.put_for_asset(db, cluster.cipher, uri, key, owner, states.replacing(old, value))
        ownership.record(db, caller.name, "set asset state", [key], owner, name)


def delete(
    cluster: Cluster, caller: Principal, asset_id: int, key: str | None, team: str | None
) -> None:
    """Delete one value, or with None all."""
    caller.require(Role.OPERATOR)
    with _store_of(cluster, caller, asset_id, team) as (db, uri, name, owner):
        states.delete_of_asset(db, uri, key, owner)
        ownership.record(db, caller.name, "delete asset state", [key or "all keys"], owner, name)


@contextmanager
def _store_of(
    cluster: Cluster, caller: Principal, asset_id: int, team: str | None
) -> Iterator[tuple[sa.Connection, str, str, str]]:
    """Give a transaction, the asset's true URI and its name, and the team whose values count."""
    with cluster.database.transaction() as db:
        uri, asset = Catalog(db, caller).get(asset_id)
        using = sorted({dags.get(db, mention.dag_id).team for mention in asset.mentions})
        managed = [each for each in using if caller.may(Right.MANAGE, each)]
        if team is None and using and not managed:
            raise Forbidden(f"The state of {asset.name!r} is for the operators of {listed(using)}.")
        if team is None and len(managed) > 1 and caller.default_team not in managed:
            raise BadInput(f"Each team has its own state. Give ?team={listed(managed, 'or')}.")
        only = managed[0] if len(managed) == 1 else None
        yield db, uri, asset.name, caller.acting_for(team or only)
