"""The methods of `DAG` that ask the cluster about its runs."""

from datetime import datetime
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config.timezone import days_ago
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.protocol.questions import DescribeDag


class RunQueries:
    """The part of `DAG` that finds its runs and their task instances."""

    dag_id: str
    max_active_tasks: int

    def get_dagrun(
        self, execution_date: datetime | None = None, run_id: str | None = None, session: Any = None
    ) -> DagRun | None:
        return self.fetch_dagrun(self.dag_id, execution_date, run_id)

    def get_last_dagrun(
        self, session: Any = None, include_externally_triggered: bool = False
    ) -> DagRun | None:
        return DagRun.latest(self.dag_id, manual_too=include_externally_triggered)

    def get_latest_execution_date(self) -> datetime | None:
        run = DagRun.latest(self.dag_id)
        return run.logical_date if run else None

    def get_active_runs(self) -> list[datetime | None]:
        return [run.logical_date for run in DagRun.find(self.dag_id, state="running")]

    def get_num_active_runs(self) -> int:
        return len(self.get_active_runs())

    def get_is_paused(self) -> bool | None:
        status = current.supervisor().ask(DescribeDag(self.dag_id))
        return status.paused if status else None

    is_paused = property(get_is_paused)
    latest_execution_date = property(get_latest_execution_date)

    def has_dag_runs(self, session: Any = None, include_externally_triggered: bool = True) -> bool:
        return DagRun.latest(self.dag_id, manual_too=include_externally_triggered) is not None

    def get_dagruns_between(
        self, start_date: datetime | None, end_date: datetime | None, session: Any = None
    ) -> list[DagRun]:
        return DagRun.find(self.dag_id, logical_start_date=start_date, logical_end_date=end_date)

    def get_task_instances(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        state: Any = None,
        session: Any = None,
    ) -> list[TaskInstance]:
        """The task instances of the runs since `start_date`, or else of the last 30 days."""
        runs = self.get_dagruns_between(start_date or days_ago(30), end_date)
        return [ti for run in runs for ti in run.get_task_instances(state)]

    def get_task_instances_before(
        self, base_date: datetime, num: int, *, session: Any = None
    ) -> list[TaskInstance]:
        runs = self.get_dagruns_between(None, base_date)[::-1][:num]
        return [ti for run in reversed(runs) for ti in run.get_task_instances()]

    @staticmethod
    def get_num_task_instances(
        dag_id: str,
        run_id: str | None = None,
        task_ids: Any = None,
        states: Any = None,
        session: Any = None,
    ) -> int:
        found = (ti for run in DagRun.find(dag_id, run_id) for ti in run.get_task_instances(states))
        return sum(not task_ids or ti.task_id in task_ids for ti in found)

    @staticmethod
    def fetch_dagrun(
        dag_id: str,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        session: Any = None,
    ) -> DagRun | None:
        return next(iter(DagRun.find(dag_id, run_id, execution_date)), None)

    def get_is_active(self, session: Any = None) -> bool:
        return self.get_is_paused() is not None

    def get_concurrency_reached(self, session: Any = None) -> bool:
        runs = DagRun.find(self.dag_id, state="running")
        return sum(len(run.get_task_instances("running")) for run in runs) >= self.max_active_tasks

    concurrency_reached = overridable_property(get_concurrency_reached)
