"""DagRun: a run as user code sees it, and questions about other runs."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import Enum
from typing import Any, Protocol

from pendulum import DateTime

from orchestrator.authoring import current
from orchestrator.authoring.assets.events import Event
from orchestrator.authoring.attributes import INTERNAL, unsupported_attributes
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.context.model_methods import ModelMethods
from orchestrator.authoring.context.task_instance import TaskInstance
from orchestrator.authoring.exceptions import (
    AirflowException,
    NotATable,
    Unsupported,
    unsupported_function,
)
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.authoring.states import DagRunState, DagRunType
from orchestrator.core.records import UNMAPPED, RunInfo
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import RunState, RunType, TriggeredBy
from orchestrator.protocol.questions import FindAssetEvents, FindRuns, FindTasks


class DagRunTriggeredByType(Enum):
    """What has started a run, in Airflow 3's words."""

    CLI = "cli"
    OPERATOR = "operator"
    REST_API = "rest_api"
    UI = "ui"
    TEST = "test"
    TIMETABLE = "timetable"
    ASSET = "asset"
    BACKFILL = "backfill"


# For runs that were stored before this was. A manual one counts as started by the API.
_TRIGGERED_BY = {
    RunType.SCHEDULED: DagRunTriggeredByType.TIMETABLE,
    RunType.ASSET_TRIGGERED: DagRunTriggeredByType.ASSET,
    RunType.BACKFILL: DagRunTriggeredByType.BACKFILL,
}


_EVER = datetime(2, 1, 1, tzinfo=UTC)


class LoadedDag(Protocol):
    """What a run needs of its DAG, if this process has loaded that."""

    task_dict: dict[str, Any]


@unsupported_attributes(
    "dag_run",
    {
        "Use get_previous_dagrun(), or DagRun.find().": (
            "active_runs_of_dags find_duplicate get_latest_runs get_previous_scheduled_dagrun "
            "get_run"
        ),
        INTERNAL: (
            "DEFAULT_DAGRUNS_TO_EXAMINE creating_job_id get_db_log_template "
            "get_log_filename_template get_log_template last_scheduling_decision log_template_id "
            "metadata next_dagruns_to_examine notify_dagrun_state_changed registry schedule_tis "
            "task_instance_scheduling_decisions update_state updated_at validate_run_id "
            "verify_integrity"
        ),
    },
)
class DagRun(ModelMethods, LoggingMixin, metaclass=NotATable):
    """One run of a DAG, as user code reads it. `find` and its relatives ask the cluster."""

    _fields = (
        *("dag_id", "run_id", "logical_date", "data_interval_start", "data_interval_end"),
        *("run_after", "start_date", "end_date", "clear_number", "run_type", "state", "conf"),
        *("triggering_user_name", "consumed_asset_events", "partition_key", "partition_date"),
        *("note", "team_name"),
    )
    _process_bound = ("dag", "_supervisor")
    # None only in a run that has no date, which most DAGs never have, and need not check for.
    logical_date: DateTime | Any
    execution_date: DateTime | Any
    data_interval_start: DateTime | Any
    data_interval_end: DateTime | Any
    clear_number = 0
    note: str | None = None
    partition_key = partition_date = team_name = None
    triggering_user_name: str | None = None
    _triggered_by: TriggeredBy | None = None
    # Of Airflow's own record of the DAG. Its example of a listener prints them.
    dag_hash = version_number = bundle_version = None

    def __init__(
        self,
        dag_id: str = "",
        run_id: str = "",
        *,
        logical_date: datetime | None = None,
        execution_date: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        run_after: datetime | None = None,
        run_type: Any = DagRunType.MANUAL,
        state: Any = DagRunState.QUEUED,
        conf: dict[str, Any] | None = None,
        queued_at: datetime | None = None,
        start_date: datetime | None = None,
        external_trigger: bool | None = None,
    ) -> None:
        self.dag_id = dag_id
        self.run_id = run_id
        self.logical_date = self.execution_date = logical_date or execution_date
        self.data_interval_start = data_interval[0] if data_interval else None
        self.data_interval_end = data_interval[1] if data_interval else None
        self.run_after = run_after
        self.run_type = run_type
        self.state = state
        self.conf = conf or {}
        self.queued_at = queued_at
        self.start_date = start_date
        self.end_date: datetime | None = None
        self.external_trigger = external_trigger or run_type == RunType.MANUAL
        self.dag: LoadedDag | None = None
        # Who answers questions about it. After dag.test(), the current supervisor is another.
        self._supervisor = current.supervisor()

    @classmethod
    def from_info(cls, info: RunInfo, dag: LoadedDag | None = None) -> DagRun:
        by_dataset = (
            info.run_type is RunType.ASSET_TRIGGERED and current.dialect() is Dialect.AIRFLOW_2
        )
        run = cls(
            info.dag_id,
            info.run_id,
            logical_date=info.logical_date,
            data_interval=(interval.start, interval.end) if (interval := info.interval) else None,
            run_after=info.run_after,
            run_type=DagRunType.DATASET_TRIGGERED if by_dataset else DagRunType(info.run_type),
            state=DagRunState(info.state),
            conf=None if info.conf == "{}" else json.loads(info.conf),
            queued_at=info.queued_at,
            start_date=info.started_at,
        )
        run.end_date, run.clear_number = info.ended_at, info.clear_number
        run.note, run.triggering_user_name = info.note, info.triggering_user
        run.dag, run._triggered_by = dag, info.triggered_by
        return run

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, dag=None, _supervisor=current.supervisor())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DagRun):
            return NotImplemented
        return (self.dag_id, self.run_id) == (other.dag_id, other.run_id)

    def __hash__(self) -> int:
        return hash((self.dag_id, self.run_id))

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: Any = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: Any = None,
        session: Any = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[DagRun]:
        """The runs that pass all the given filters, earliest first."""
        if any(ids is not None and not _as_tuple(ids) for ids in (run_id, execution_date)):
            return []
        earliest = execution_start_date or logical_start_date
        latest = execution_end_date or logical_end_date
        runs = cls._ask(
            dag_ids=_as_tuple(dag_id),
            run_ids=_as_tuple(run_id),
            states=tuple(map(RunState, _as_tuple(state))),
            run_types=tuple(map(_run_type, _as_tuple(run_type))),
            logical_dates=tuple(map(plain_utc, _as_tuple(execution_date or logical_date))),
            earliest=earliest and plain_utc(earliest),
            latest=latest and plain_utc(latest),
        )
        return [
            run
            for run in reversed(runs)
            if external_trigger in (None, run.external_trigger)
            and not (no_backfills and run.is_backfill)
        ]

    @classmethod
    def latest(cls, dag_id: str, manual_too: bool = True) -> DagRun | None:
        """The run with the latest logical date. As in Airflow, those with none do not count."""
        types = () if manual_too else tuple(set(RunType) - {RunType.MANUAL})
        return next(
            iter(cls._ask(dag_ids=(dag_id,), run_types=types, earliest=_EVER, limit=1)), None
        )

    @classmethod
    def _ask(cls, **filters: Any) -> list[DagRun]:
        return [cls.from_info(info) for info in current.supervisor().ask(FindRuns(**filters))]

    @staticmethod
    def generate_run_id(
        run_type: Any,
        execution_date: datetime | None = None,
        *,
        logical_date: datetime | None = None,
        run_after: datetime | None = None,
    ) -> str:
        if (moment := run_after or execution_date) is None:
            raise TypeError("generate_run_id() needs run_after, or in Airflow 2 execution_date.")
        suffix = "" if logical_date or execution_date else f"_{os.urandom(4).hex()}"
        return f"{run_type}__{moment.isoformat()}{suffix}"

    @property
    def id(self) -> int:
        """A number that is the same for every task of the run. JSON keeps its 52 bits whole."""
        from hashlib import sha256

        return int(sha256(f"{self.dag_id}/{self.run_id}".encode()).hexdigest()[:13], 16)

    @property
    def is_backfill(self) -> bool:
        return bool(self.run_type == RunType.BACKFILL)

    @property
    def triggered_by(self) -> DagRunTriggeredByType:
        if self._triggered_by:
            return DagRunTriggeredByType(self._triggered_by)
        return _TRIGGERED_BY.get(_run_type(self.run_type), DagRunTriggeredByType.REST_API)

    @staticmethod
    def _get_partial_task_ids(dag: LoadedDag | None) -> None:
        """No filter: a DAG is never just a part of its run. The OpenLineage provider asks."""

    def get_state(self) -> Any:
        return self.state

    def get_dag(self) -> LoadedDag:
        if self.dag is None:
            raise AirflowException(f"The DAG {self.dag_id!r} of this run is not loaded here.")
        return self.dag

    def refresh_from_db(self, session: Any = None) -> None:
        for info in self._supervisor.ask(FindRuns(dag_ids=(self.dag_id,), run_ids=(self.run_id,))):
            self.state, self.end_date = DagRunState(info.state), info.ended_at

    def get_previous_dagrun(self, state: Any = None, session: Any = None) -> DagRun | None:
        return self._latest_before(self.logical_date, state)

    def _latest_before(
        self, date: datetime | None, state: Any, undated_too: bool = False
    ) -> DagRun | None:
        if date is None:
            return None
        earlier = self._ask(
            dag_ids=(self.dag_id,),
            states=tuple(map(RunState, _as_tuple(state))),
            latest=plain_utc(date) - timedelta(microseconds=1),
            undated_too=undated_too,
            limit=1,
        )
        return next(iter(earlier), None)

    @property
    def consumed_asset_events(self) -> list[Event]:
        """The events that triggered the run. A task can ask this of its own run only."""
        if self.run_type not in (DagRunType.ASSET_TRIGGERED, DagRunType.DATASET_TRIGGERED):
            return []
        job = current.attempt()
        if not (job and job.run.dag_id == self.dag_id and job.run.run_id == self.run_id):
            raise Unsupported("A task can read the events of its own run only. Use inlet_events.")
        return [Event(event) for event in self._supervisor.ask(FindAssetEvents())]

    consumed_dataset_events = consumed_asset_events

    def get_task_instances(self, state: Any = None, session: Any = None) -> list[TaskInstance]:
        wanted = _as_tuple(state)
        return [ti for ti in self._instances() if not wanted or ti.state in wanted]

    @property
    def task_instances(self) -> list[TaskInstance]:
        return self._instances()

    def get_task_instance(
        self, task_id: str, session: Any = None, *, map_index: int = UNMAPPED
    ) -> TaskInstance | Any:
        """The task's instance, or None. The type spares each test a check for that."""
        return next((ti for ti in self._instances(task_id) if ti.map_index == map_index), None)

    @classmethod
    def fetch_task_instances(
        cls, dag_id: str, run_id: str, task_ids: Any = None, state: Any = None, session: Any = None
    ) -> list[TaskInstance]:
        found = (ti for run in cls.find(dag_id, run_id) for ti in run.get_task_instances(state))
        return [ti for ti in found if task_ids is None or ti.task_id in task_ids]

    @classmethod
    def fetch_task_instance(
        cls, dag_id: str, dag_run_id: str, task_id: str, session: Any = None, map_index: int = -1
    ) -> TaskInstance | None:
        runs = cls.find(dag_id, dag_run_id)
        return runs[0].get_task_instance(task_id, map_index=map_index) if runs else None

    @property
    def stats_tags(self) -> dict[str, str]:
        return {"dag_id": self.dag_id, "run_type": self.run_type}

    def _instances(self, *task_ids: str) -> list[TaskInstance]:
        found = self._supervisor.ask(FindTasks(self.dag_id, self.run_id, task_ids))
        return [TaskInstance.from_info(info, self) for info in found]

    set_state = unsupported_function(
        "dag_run.set_state()", "Raise AirflowFailException, or cancel the run."
    )


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | datetime) else tuple(value)


def _run_type(name: str) -> RunType:
    return RunType.ASSET_TRIGGERED if name == DagRunType.DATASET_TRIGGERED else RunType(name)
