"""The current DAGs that may be tied to others by more than the assets that they name."""

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.spec.dag import DagSpec
from orchestrator.store.db.tables.code import dag_versions, dags
from orchestrator.store.db.tables.code import specs as stored_specs

# Only to spare reading the others: a spec leaves out these fields unless they hold something.
_MARKS = ('"waits_for_dag":', '"triggers_dag":', '"asset_aliases":')
_MORE_MARKS = ('"marker":', '"assets":', '"outlets":')
_SPEC = stored_specs.c.spec
_CURRENT = (
    sa.select(_SPEC).select_from(dags.join(dag_versions).join(stored_specs)).where(dags.c.present)
)


def specs(db: sa.Connection, *, any_tie: bool = False) -> dict[str, DagSpec]:
    """By DAG id, the specs that have a sensor of a DAG, a trigger of one, or an alias.

    With `any_tie`, also those that have a marker or an asset.
    """
    marks = (*_MARKS, *_MORE_MARKS) if any_tie else _MARKS
    tied = _CURRENT.where(sa.or_(*(_SPEC.contains(mark) for mark in marks)))
    found = (struct_json.decode(text, DagSpec) for text in db.scalars(tied))
    return {spec.dag_id: spec for spec in found}
