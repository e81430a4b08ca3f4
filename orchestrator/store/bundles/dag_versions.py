"""The versions of DAGs."""

from collections.abc import Collection, Iterable
from datetime import datetime

import sqlalchemy as sa

from orchestrator.core.errors import Conflict
from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.runs.searches import Code, DagVersion
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.db.listing import among, page_of, sorting
from orchestrator.store.db.tables.code import bundles, dag_versions, dags, versions

_C = dag_versions.c
_COLUMNS = (_C.id, _C.dag_id, versions.c.number, bundles.c.name, versions.c.submitted_at)
_SELECT = sa.select(*_COLUMNS).select_from(dag_versions.join(versions).join(bundles))
# One of another bundle may be that of a deleted DAG with the same id, and of another team.
_IS_OWN = sa.exists().where(
    dags.c.dag_id == _C.dag_id,
    (dags.c.bundle_id == bundles.c.id) | (dags.c.dag_version_id == _C.id),
)
_EARLIER = dag_versions.alias("earlier").c
# The DAG has the same graph, and reads the same files, as in an earlier version that is stored.
IS_CARRIED_OVER = sa.exists().where(
    _EARLIER.dag_id == _C.dag_id, _EARLIER.changed_in == _C.changed_in, _EARLIER.id < _C.id
)


def carried_over(db: sa.Connection, dag_id: str) -> set[int]:
    """The ids of the versions of bundles that were no change for a DAG."""
    return set(db.scalars(sa.select(_C.version_id).where(_C.dag_id == dag_id, IS_CARRIED_OVER)))


def hold(db: sa.Connection, pk: int) -> None:
    """Keep a version from being cleaned until the transaction ends, or refuse if it has been."""
    query = sa.select(_C.id).where(_C.id == pk).with_for_update(read=True, key_share=True)
    if db.scalar(query) is None:
        raise Conflict("That version has been replaced and deleted since. Try again.")


def code_of(db: sa.Connection, graphs: GraphCache, pks: Iterable[int]) -> dict[int, Code]:
    """Read versions with their graphs, by their primary keys."""
    rows = db.execute(_SELECT.where(_C.id.in_(wanted))).all() if (wanted := set(pks)) else ()
    return {row.id: Code(DagVersion(*row), graphs.get(db, row.id)) for row in rows}


def search(
    db: sa.Connection,
    dag_ids: Collection[str],
    hidden: Collection[str],
    numbers: Collection[int],
    bundle_names: Collection[str],
    order: Order,
    page: Page,
) -> Listed[DagVersion]:
    query = _SELECT.where(_IS_OWN, among(_C.dag_id, dag_ids), _C.dag_id.not_in(hidden))
    query = query.where(among(versions.c.number, numbers), among(bundles.c.name, bundle_names))
    if not numbers:
        query = query.where(~IS_CARRIED_OVER)
    columns = dict(zip(DagVersion._fields, _COLUMNS, strict=True))
    rows, total = page_of(db, query.order_by(*sorting(order, columns, _C.id)), page)
    return Listed([DagVersion(*row) for row in rows], total)


def loaded_at(db: sa.Connection, dag_ids: Collection[str]) -> dict[str, datetime | None]:
    """When the file of each DAG was last loaded, if that is known."""
    query = sa.select(dags.c.dag_id, dags.c.loaded_at).where(dags.c.dag_id.in_(dag_ids))
    return dict(db.execute(query).all())
