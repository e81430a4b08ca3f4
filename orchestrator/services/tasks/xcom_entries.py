"""Reading and writing XComs one by one, for programs. A value is the true one, or is refused."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.core.errors import Conflict, Forbidden, NotFound
from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import RETURN_KEY
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.runs.searches import Code, XComFilter, XComRecord
from orchestrator.core.spec.rights import Right
from orchestrator.core.validation import check_key
from orchestrator.protocol import xcom_codec
from orchestrator.services.access import audit_trail, dag_access
from orchestrator.services.context import Cluster
from orchestrator.services.tasks import task_changes
from orchestrator.store.access import audit
from orchestrator.store.bundles import dag_versions
from orchestrator.store.bundles.records import Dag
from orchestrator.store.runs import runs, xcom_search, xcoms
from orchestrator.store.runs.xcom_search import StoredXCom
from orchestrator.supervision.log_masking import Masker
from orchestrator.supervision.value_masking import masked_xcom


class XComKey(NamedTuple):
    """What names one XCom."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    key: str


class XComEntry(NamedTuple):
    """An XCom with its run's code, and its encoded value unless it is one of a list."""

    record: XComRecord
    code: Code
    value: str = ""


def search(
    cluster: Cluster, caller: Principal, wanted: XComFilter, order: Order, page: Page
) -> Listed[XComEntry]:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        found, total = xcom_search.search(
            db, wanted, dag_access.hidden_ids(db, caller), order, page
        )
        codes = dag_versions.code_of(db, cluster.graphs, (each.dag_version_id for each in found))
    return Listed([XComEntry(each, codes[each.dag_version_id]) for each in found], total)


def read(cluster: Cluster, caller: Principal, name: XComKey) -> XComEntry:
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.READ, name.dag_id)
        stored = _require(db, caller, dag, name)
        _reveal(db, caller, dag, [stored])
        return _entry(cluster, db, stored, name.key)


def read_results(
    cluster: Cluster, caller: Principal, dag_id: str, run_id: str, task_ids: Collection[str]
) -> list[tuple[XComRecord, str]]:
    """Read what every instance of these tasks has returned."""
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        dag = dag_access.require(db, caller, Right.READ, dag_id)
        found = xcom_search.read(db, runs.get(db, dag_id, run_id).pk, task_ids, None, RETURN_KEY)
        _reveal(db, caller, dag, found)
    return [(each.record, each.value) for each in found]


def write(
    cluster: Cluster, caller: Principal, name: XComKey, value: Any, *, is_new: bool
) -> XComEntry:
    """Make an XCom that does not exist, or else change one that does."""
    caller.require(Role.OPERATOR)
    encoded = xcom_codec.encode(value)
    if is_new:
        check_key("key", name.key)
    run_pk, instance_id = task_changes.stored_instance(cluster, caller, *name[:4])
    with cluster.database.transaction() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, name.dag_id)
        xcom_search.begin_change(db, run_pk)
        if is_new and _lookup(db, name):
            raise Conflict(f"{_task_of(name)} already has an XCom {name.key!r}.")
        before = None if is_new else _require(db, caller, dag, name)
        masker = Masker()
        if before and before.secrets:  # which stay masked in a value that is edited and put back
            caller.require_team(dag.team)
            masker.add(before.secrets)
        xcoms.put(db, instance_id, name.key, encoded, masked_xcom(masker, name.key, encoded))
        stored = _require(db, caller, dag, name)
        _record(db, caller, "set xcom", [stored])
        return _entry(cluster, db, stored, name.key)


def delete(cluster: Cluster, caller: Principal, name: XComKey) -> None:
    caller.require(Role.OPERATOR)
    run_pk, instance_id = task_changes.stored_instance(cluster, caller, *name[:4])
    with cluster.database.transaction() as db:
        dag = dag_access.require(db, caller, Right.CHANGE_RUNS, name.dag_id)
        xcom_search.begin_change(db, run_pk)
        _record(db, caller, "delete xcom", [_require(db, caller, dag, name)])
        xcom_search.delete(db, instance_id, name.key)


def _task_of(name: XComKey | XComRecord) -> str:
    return instance_name(name.task_id, name.map_index)


def _lookup(db: sa.Connection, name: XComKey) -> StoredXCom | None:
    run = runs.get(db, name.dag_id, name.run_id)
    return next(iter(xcom_search.read(db, run.pk, [name.task_id], name.map_index, name.key)), None)


def _require(db: sa.Connection, caller: Principal, dag: Dag, name: XComKey) -> StoredXCom:
    """Find an XCom. If its key holds a secret, others do not learn that they have guessed it."""
    stored = _lookup(db, name)
    if stored and (stored.record.key == name.key or caller.may(Right.MANAGE, dag.team)):
        return stored
    raise NotFound(f"{_task_of(name)} has no XCom {name.key[:250]!r}.")


def _reveal(db: sa.Connection, caller: Principal, dag: Dag, found: Sequence[StoredXCom]) -> None:
    """Let only those have a secret who may read the team's Variables, and record that."""
    if secret := [each for each in found if each.secrets]:
        if not caller.may(Right.MANAGE, dag.team):
            raise Forbidden(
                f"The XCom of {_task_of(secret[0].record)} holds a secret, which only operators of "
                f"the team {dag.team!r} may read. `orchestrator tasks show` has it masked."
            )
        _record(db, caller, "read secret xcom", secret)


def _record(db: sa.Connection, caller: Principal, action: str, about: Sequence[StoredXCom]) -> None:
    first = about[0].record
    detail = audit_trail.joined(f"{each.record.key} of {_task_of(each.record)}" for each in about)
    audit.record(db, caller.name, action, audit.Subject(first.dag_id, first.run_id), detail)


def _entry(cluster: Cluster, db: sa.Connection, stored: StoredXCom, key: str) -> XComEntry:
    (code,) = dag_versions.code_of(db, cluster.graphs, [stored.record.dag_version_id]).values()
    return XComEntry(stored.record._replace(key=key), code, stored.value)
