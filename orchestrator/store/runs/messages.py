"""Finding a task by the id of its message, which is all that Celery and Flower know of it."""

from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.runs.instance import instance_name
from orchestrator.store.db.tables.history import instances, runs

_I = instances.c


class RunningTask(NamedTuple):
    """A task instance that has a process."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    tries: int

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)


def running_task(db: sa.Connection, message_id: str) -> RunningTask | None:
    query = sa.select(runs.c.dag_id, runs.c.run_id, _I.task_id, _I.map_index, _I.tries)
    query = query.join_from(instances, runs).where(_I.claim.is_not(None))
    row = db.execute(query.where(_I.message_id == message_id)).first()
    return RunningTask(*row) if row else None
