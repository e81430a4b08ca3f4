"""Reading the log of one try of a task: page by page, only its end, or all of it."""

from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.core.errors import NotFound
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.states import FINAL_STATES, TaskState
from orchestrator.services.context import Cluster
from orchestrator.services.runs.run_queries import find_run
from orchestrator.services.tasks.task_queries import find_instance
from orchestrator.store.runs import instances, logs

_EMPTY = logs.Page(b"", 0, False)


class TaskLog(NamedTuple):
    """The log of one try, which has been found and not yet read."""

    row: instances.Row | None  # None while the run has not started
    attempt: int  # 0 if none was named and none has started

    @property
    def has_begun(self) -> bool:
        return self.row is not None and 0 < self.attempt <= self.row.tries

    @property
    def has_ended(self) -> bool:
        """Whether the try will print no more."""
        if (row := self.row) is None:
            return False
        is_over = row.claim is None and row.state in (*FINAL_STATES, TaskState.UP_FOR_RETRY)
        return is_over or self.attempt < row.tries


def find(
    cluster: Cluster,
    caller: Principal,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    attempt: int | None,
    *,
    must_exist: bool = False,
) -> TaskLog:
    """Find the log of a try, by default the latest. The functions below read what this allows.

    A try that has not begun has an empty log, unless it `must_exist`.
    """
    caller.require(Role.VIEWER)
    with cluster.database.connect() as db:
        row = find_instance(cluster, db, find_run(db, caller, dag_id, run_id), task_id, map_index)
    tries = row.tries if row else 0
    if must_exist and attempt and attempt > tries:
        raise NotFound(f"{task_id!r} has had {tries} tries, so there is no try {attempt}.")
    return TaskLog(row, attempt or tries)


def read_page(cluster: Cluster, log: TaskLog, after: int) -> logs.Page:
    """Read on from the cursor of an earlier page, or from 0."""
    if log.row is None:
        return _EMPTY
    with cluster.database.connect() as db:
        return logs.read(db, log.row.id, log.attempt, after)


def read_end(cluster: Cluster, log: TaskLog, most_bytes: int) -> logs.Page:
    if log.row is None:
        return _EMPTY
    with cluster.database.connect() as db:
        return logs.read_end(db, log.row.id, log.attempt, most_bytes)


def stream(cluster: Cluster, log: TaskLog) -> Iterator[bytes]:
    """Yield the whole log. No connection is held while a slow reader takes a page."""
    page = logs.Page(b"", 0, True)
    while page.full:
        page = read_page(cluster, log, page.cursor)
        yield page.data
