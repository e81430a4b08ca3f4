"""The DAGs whose file has stopped loading since it was submitted."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.store.db.tables.code import dags


def of_refreshes(db: sa.Connection) -> list[tuple[str, str, datetime]]:
    """List each DAG whose last refresh failed, with the error and the time."""
    query = sa.select(dags.c.dag_id, dags.c.refresh_error, dags.c.loaded_at)
    failed = query.where(dags.c.present, dags.c.refresh_error.is_not(None))
    return [(dag_id, error, at) for dag_id, error, at in db.execute(failed)]
