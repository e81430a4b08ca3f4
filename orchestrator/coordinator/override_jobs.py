"""Queues the jobs that apply mutation hooks and priority strategies, and holds tasks for them."""

from collections.abc import Iterable

import sqlalchemy as sa

from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import Instance
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import TaskState
from orchestrator.protocol.cluster.background_jobs import DecideOverrides
from orchestrator.protocol.transport import JOBS, Outbox
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import instances, overrides, runs

_TASKS_PER_JOB = 5_000


class OverrideJobs:
    """Has a worker decide the queue, pool and weight of each try of one run's tasks.

    A job also decides for the tasks that are not ready yet, as Airflow does when it makes a run.
    So most of them never wait for one.
    """

    def __init__(self, run: runs.Run, graph: Graph) -> None:
        self._run, self._graph = run, graph
        self._waiting: set[Instance] = set()
        self._unasked: list[Instance] = []  # of those, the ones that no job has been added for

    def holds_back(self, instance: Instance) -> bool:
        """Whether a ready instance has to wait for a job. If not, its overrides now apply."""
        if not self._graph.spec.has_overrides:
            return False
        if instance.awaits_overrides(self._run.dag_version_id):
            if instance not in self._waiting:
                self._waiting.add(instance)
                self._unasked.append(instance)
            return True
        if instance.overrides and instance.overrides.max_tries is not None:
            instance.max_tries = instance.overrides.max_tries
        return False

    def take(self, instance: Instance, row: instances.Row) -> None:
        """Take in what a job has stored. If that is for other code, `holds_back` asks anew."""
        instance.overrides = overrides.decode(row.overrides)
        if instance.overrides and instance.overrides.tries == instance.tries:
            self._waiting.discard(instance)

    def ask(self, db: sa.Connection, outbox: Outbox, of_run: Iterable[Instance]) -> None:
        """Add jobs for the instances that have begun to wait. They must have been saved."""
        if not self._unasked:
            return
        ready, self._unasked = self._unasked, []
        room = -len(ready) % _TASKS_PER_JOB
        ids = [i.id for i in (*ready, *[*filter(self._can_be_decided_ahead, of_run)][:room])]
        run = self._run
        for at in range(0, len(ids), _TASKS_PER_JOB):
            rows = instances.read(db, ids[at : at + _TASKS_PER_JOB])
            ready_first = sorted(rows, key=lambda row: (row.state is TaskState.PENDING, row.id))
            tasks = {row.id: instances.to_info(row) for row in ready_first}
            jobs.add(db, DecideOverrides(run.pk, run.dag_version_id, run.info, "", tasks=tasks))
        outbox.wakeups.add(JOBS)

    def _can_be_decided_ahead(self, instance: Instance) -> bool:
        if instance.state is not TaskState.PENDING or instance.held:
            return False
        task = self._graph.tasks.get(instance.task_id)
        has_no_index_yet = task is None or (task.mapped_by and instance.map_index == UNMAPPED)
        return not has_no_index_yet and instance.awaits_overrides(self._run.dag_version_id)
