"""The tasks of which a process may be alive, across all runs."""

import sqlalchemy as sa

from orchestrator.core.runs.instance import instance_name
from orchestrator.store.db.tables.history import instances, runs


def names(db: sa.Connection) -> list[str]:
    """Each as its DAG, run and task, in the order in which commands take them."""
    columns = (runs.c.dag_id, runs.c.run_id, instances.c.task_id, instances.c.map_index)
    query = sa.select(*columns).join_from(instances, runs).where(instances.c.claim.is_not(None))
    return [
        f"{dag_id} {run_id} {instance_name(task_id, map_index)}"
        for dag_id, run_id, task_id, map_index in db.execute(query.order_by(*columns))
    ]
