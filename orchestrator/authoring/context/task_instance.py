"""TaskInstance: the `ti` of a context, and the tasks of other runs."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from orchestrator.authoring import current
from orchestrator.authoring.attributes import INTERNAL, explain_missing, unsupported_attributes
from orchestrator.authoring.context import xcom_backends, xcom_pull
from orchestrator.authoring.context.model_methods import ModelMethods
from orchestrator.authoring.exceptions import (
    AirflowException,
    DagNotFound,
    DagRunNotFound,
    NotATable,
    unsupported_function,
)
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.states import task_state
from orchestrator.core.records import RETURN_KEY, UNMAPPED, TaskInfo
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.graph import Graph
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.jobs import Attempt
from orchestrator.protocol.questions import DescribeDag, PushXCom

if TYPE_CHECKING:
    from uuid import UUID

    from orchestrator.authoring.context.dag_run import DagRun

_LONGEST_KEY = 512
_OF_THE_TASK = frozenset(
    {"queue", "pool", "pool_slots", "priority_weight", "executor_config", "operator_name"}
    | {"task_display_name", "run_as_user", "executor", "custom_operator_name"}
)


class TaskInstanceKey(NamedTuple):
    """What identifies one try of a task instance."""

    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = UNMAPPED


class _TaskInstanceType(NotATable):
    """Lets a listener tell a running task from a stored one by its class, as in Airflow 3."""

    def __instancecheck__(cls, instance: Any) -> bool:
        if cls is RuntimeTaskInstance:
            return issubclass(type(instance), TaskInstance) and instance._context is not None
        return type(instance) is not RuntimeTaskInstance and super().__instancecheck__(instance)


@unsupported_attributes(
    "ti",
    {
        "Use ti.render_templates(), or read ti.task.": "get_rendered_template_fields dry_run",
        "Use send_email().": "email_alert get_email_subject_content",
        "Use `orchestrator explain`.": (
            "are_dependencies_met get_failed_dep_statuses next_retry_datetime ready_for_retry"
        ),
        "Use dag_run.get_task_instances().": (
            "get_num_running_task_instances get_relevant_upstream_map_indexes get_task_breadcrumbs"
        ),
        INTERNAL: (
            "check_and_change_state_before_execution clear_db_references clear_next_method_args "
            "command_as_list dag_version_id defer_task emit_state_change_metric ensure_dag "
            "fetch_handle_failure_context filter_for_tis generate_command get_rendered_k8s_spec "
            "get_truncated_error_traceback handle_failure init_on_load init_run_context "
            "insert_mapping metadata overwrite_params_with_dag_run_conf refresh_from_task registry "
            "render_k8s_pod_yaml rendered_task_instance_fields save_to_db "
            "schedule_downstream_tasks set_duration ti_selector_condition updated_at"
        ),
    },
)
class TaskInstance(ModelMethods, metaclass=_TaskInstanceType):
    """One task in one run, as user code sees it. Only the running task's can push XComs."""

    _fields = (
        *("id", "task_id", "dag_id", "run_id", "try_number", "map_index", "hostname", "queue"),
        *("max_tries", "start_date", "end_date", "state", "is_mapped", "rendered_map_index"),
    )
    _process_bound = ("task", "_context", "_after_push", "_mapped_inputs", "pushed_return")
    dag_run: DagRun
    dag_id: str
    task_id: str
    task: Any = None
    state: Any = None
    try_number = 0
    max_tries = 0
    start_date: datetime | None = None
    end_date: datetime | None = None
    hostname = ""
    log_url = ""
    test_mode = False
    rendered_map_index: str | None = None
    note = None
    queued_dttm: datetime | None = None
    job_id = queued_by_job_id = external_executor_id = context_carrier = None
    trigger_id = trigger_timeout = None
    raw = is_trigger_log_context = False
    sentry_integration = ""
    # Only a running task's: what its outcome will carry, and its context.
    tasks_to_skip: tuple[str, ...] = ()
    pushed_return: Any = None
    _context: current.Context | None = None
    _after_push: Callable[[], None] | None = None

    def __init__(
        self,
        task: Any,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: Any = None,
        map_index: int = UNMAPPED,
    ) -> None:
        """Finds the task's instance in an existing run, if there is one."""
        from orchestrator.authoring.context.dag_run import DagRun

        found = DagRun.find(task.dag_id, run_id, execution_date) if run_id or execution_date else []
        run = found[0] if found else DagRun(task.dag_id, run_id or "", logical_date=execution_date)
        self._set_identity(run, task.task_id, map_index)
        self.task = task
        self.state = state
        self.max_tries = task.retries

    def _set_identity(self, run: DagRun, task_id: str, map_index: int) -> None:
        self.dag_run = run
        self.dag_id = run.dag_id
        self.run_id = run.run_id
        self.logical_date = self.execution_date = run.logical_date
        self.task_id = task_id
        self.map_index = map_index

    @classmethod
    def from_info(cls, info: TaskInfo, run: DagRun) -> TaskInstance:
        ti = cls.__new__(cls)
        ti._set_identity(run, info.task_id, info.map_index)
        ti.task = run.dag.task_dict.get(info.task_id) if run.dag else None
        ti.state = task_state(info.state)
        ti.try_number = info.tries
        ti.max_tries = info.max_tries
        ti.start_date = info.started_at
        # Each return from a wait queues it again, after the start of its try.
        ti.queued_dttm = info.queued_at and min(info.queued_at, info.started_at or info.queued_at)
        ti.end_date = info.ended_at
        ti.hostname = info.worker or ""
        ti.log_url = info.log_url
        return ti

    def __getattr__(self, name: str) -> Any:
        if name in _OF_THE_TASK:
            return getattr(self.task, name, None)
        explain_missing(type(self), name)
        raise AttributeError(f"A task instance has no attribute {name!r}", name=name, obj=self)

    def __repr__(self) -> str:
        index = "" if self.map_index == UNMAPPED else f" map_index={self.map_index}"
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id}{index} [{self.state}]>"

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(
            self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index
        )

    @property
    def id(self) -> UUID:
        """An id that differs for each try."""
        from uuid import NAMESPACE_URL, uuid5

        return uuid5(NAMESPACE_URL, f"{self.key}{self.start_date and self.start_date.timestamp()}")

    @property
    def duration(self) -> float | None:
        if self.start_date and self.end_date:
            return (self.end_date - self.start_date).total_seconds()
        return None

    @property
    def operator(self) -> str | None:
        return self.task.task_type if self.task else None

    @property
    def pid(self) -> int | None:
        return os.getpid() if self._context else None

    @property
    def unixname(self) -> str:
        import getpass

        return getpass.getuser()

    @property
    def log(self) -> logging.Logger:
        return task_log

    @classmethod
    def logger(cls) -> logging.Logger:
        return task_log

    @property
    def is_mapped(self) -> bool:
        return self.map_index != UNMAPPED

    @property
    def is_premature(self) -> bool:
        return bool(self.state == "up_for_retry")

    @property
    def stats_tags(self) -> dict[str, str]:
        return {"dag_id": self.dag_id, "task_id": self.task_id}

    @cached_property
    def _mapped_inputs(self) -> dict[str, Any]:
        """What an XCom backend has given for the tasks that this one is mapped over."""
        return {}

    @property
    def _job(self) -> Attempt | None:
        return current.attempt() if self._context else None

    @property
    def next_method(self) -> str | None:
        return self._job.resumption.method if self._job and self._job.resumption else None

    @property
    def next_kwargs(self) -> Any:
        resumption = self._job and self._job.resumption
        return xcom_codec.decode(resumption.kwargs or "{}") if resumption else None

    def get_first_reschedule_date(self, context: current.Context) -> datetime | None:
        return self.start_date if context.get("task_reschedule_count") else None

    @property
    def mark_success_url(self) -> str:
        return self.log_url

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @property
    def next_try_number(self) -> int:
        return self.try_number + 1

    def is_eligible_to_retry(self) -> bool:
        return self.try_number <= self.max_tries

    def xcom_push(
        self, key: str | int, value: Any, execution_date: Any = None, session: Any = None
    ) -> None:
        if self._context is None:
            raise AirflowException("A task can push only its own XComs, and only while it runs.")
        if execution_date not in (None, self.logical_date):
            raise AirflowException("An XCom belongs to the run that pushes it: leave out the date.")
        if isinstance(key, int | float) and current.dialect() is Dialect.AIRFLOW_2:
            key = str(key)  # as its database does
        if text := xcom_backends.encode(value, key := check_key(key), self):
            self.dag_run._supervisor.ask(PushXCom(key, text))
        if key == RETURN_KEY:
            self.pushed_return = value
        if self._after_push:
            self._after_push()

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        session: Any = None,
        *,
        map_indexes: Any = NOTSET,
        default: Any = None,
        run_id: str | None = None,
    ) -> Any:
        if key == "" and current.dialect() is Dialect.AIRFLOW_2:
            key = None  # any key
        return xcom_pull.pull(
            self.dag_run._supervisor,
            dag_id or self.dag_id,
            run_id or self.run_id,
            puller=self.task_id,
            task_ids=task_ids,
            key=key if key is None else _plain(key),
            map_indexes=map_indexes,
            include_prior_dates=bool(include_prior_dates),
            default=default,
        )

    async def axcom_push(self, key: str, value: Any) -> None:
        self.xcom_push(key, value)

    async def axcom_pull(self, *args: Any, **options: Any) -> Any:
        return self.xcom_pull(*args, **options)

    def skip_on_success(self, task_ids: Iterable[str]) -> None:
        """Skip these tasks, if this one succeeds."""
        self.tasks_to_skip = tuple(sorted({*self.tasks_to_skip, *task_ids}))

    def finish(self, state: Any) -> None:
        self.state = state
        self.end_date = datetime.now(UTC)

    def get_template_context(self, session: Any = None) -> current.Context:
        from orchestrator.authoring.context.task_context import Context

        return self._context or Context.of(self)

    def render_templates(self, context: current.Context | None = None) -> Any:
        self.task.render_template_fields(context or self.get_template_context())
        return self.task

    def get_dagrun(self, session: Any = None) -> DagRun:
        if not self.run_id:
            raise DagRunNotFound(f"{self.dag_id!r} has no run at {self.logical_date}.")
        return self.dag_run

    def get_dag(self, dag_id: str) -> SimpleNamespace:
        """Whether another DAG is paused, and its tags."""
        if (status := current.supervisor().ask(DescribeDag(dag_id))) is None:
            raise DagNotFound(f"There is no DAG {dag_id!r}.")
        return SimpleNamespace(dag_id=dag_id, is_paused=status.paused, tags=list(status.spec.tags))

    @staticmethod
    def get_task_instance(
        dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED, **_: Any
    ) -> TaskInstance | None:
        from orchestrator.authoring.context.dag_run import DagRun

        return DagRun.fetch_task_instance(dag_id, run_id, task_id, map_index=map_index)

    def are_dependents_done(self, session: Any = None) -> bool:
        after = self.task.downstream_task_ids
        states = {ti.state for ti in self.dag_run._instances(*after)} if after else set()
        return states <= {"success", "skipped"}

    def refresh_from_db(self, session: Any = None) -> None:
        if stored := self._instance_in(self.dag_run):
            for name in ("state", "try_number", "max_tries", "start_date", "end_date", "hostname"):
                setattr(self, name, getattr(stored, name))

    def current_state(self, session: Any = None) -> Any:
        return getattr(self._instance_in(self.dag_run), "state", None)

    def _instance_in(self, run: DagRun | None) -> TaskInstance | None:
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    def get_previous_dagrun(self, state: Any = None, session: Any = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: Any = None, session: Any = None) -> TaskInstance | None:
        run = self.dag_run
        # Airflow 3 finds one even for a run with no date, which has no previous run.
        if run.logical_date is None:
            return self._instance_in(run._latest_before(run.run_after, state, undated_too=True))
        return self._instance_in(self.get_previous_dagrun(state))

    def get_previous_execution_date(self, state: Any = None, session: Any = None) -> Any:
        return getattr(self.get_previous_dagrun(state), "logical_date", None)

    def get_previous_start_date(self, state: Any = None, session: Any = None) -> Any:
        return getattr(self.get_previous_ti(state), "start_date", None)

    @property
    def previous_ti(self) -> TaskInstance | None:
        return self.get_previous_ti()

    @property
    def previous_ti_success(self) -> TaskInstance | None:
        return self.get_previous_ti("success")

    @property
    def previous_start_date_success(self) -> Any:
        return self.get_previous_start_date("success")

    # Airflow 3's questions about other runs

    def get_dagrun_state(self, dag_id: str, run_id: str) -> Any:
        for run in self.dag_run.find(dag_id, run_id):
            return run.state
        raise DagRunNotFound(f"{dag_id!r} has no run {run_id!r}.")

    def get_dr_count(
        self, dag_id: str, logical_dates: Any = None, run_ids: Any = None, states: Any = None
    ) -> int:
        return len(self.dag_run.find(dag_id, run_ids or None, logical_dates or None, states))

    @staticmethod
    def get_task_states(
        dag_id: str,
        map_index: int | None = None,
        task_ids: Any = None,
        task_group_id: str | None = None,
        logical_dates: Any = None,
        run_ids: Any = None,
    ) -> dict[str, dict[str, Any]]:
        """The states of tasks, by run id and then by task id, or `ID_INDEX` for a mapped task."""
        from orchestrator.authoring.context.dag_run import DagRun

        wanted = {*(task_ids or ()), *_members_of(dag_id, task_group_id)}
        return {
            run.run_id: {
                ti.task_id + ("" if ti.map_index == UNMAPPED else f"_{ti.map_index}"): ti.state
                for ti in run.get_task_instances()
                if (not wanted or ti.task_id in wanted) and map_index in (None, ti.map_index)
            }
            for run in DagRun.find(dag_id, run_ids or None, logical_dates or None)
        }

    def get_ti_count(self, dag_id: str, *, states: Any = None, **filters: Any) -> int:
        runs = self.get_task_states(dag_id, **filters).values()
        return sum(not states or state in states for tasks in runs for state in tasks.values())

    run = unsupported_function("ti.run()", "Use dag.test(), or call the operator's execute().")
    set_state = unsupported_function(
        "ti.set_state()",
        "Raise AirflowSkipException or AirflowFailException, or use `orchestrator tasks mark`.",
    )
    error = unsupported_function("ti.error()", "Raise AirflowFailException.")
    clear_xcom_data = unsupported_function(
        "ti.clear_xcom_data()", "A retry starts without XComs anyway."
    )


class RuntimeTaskInstance(TaskInstance):
    """The running task's instance, as Airflow 3 hands it to listeners."""

    @classmethod
    def of(cls, ti: TaskInstance) -> RuntimeTaskInstance:
        view = cls.__new__(cls)
        view.__dict__ = vars(ti)
        return view


def _members_of(dag_id: str, group_id: str | None) -> list[str]:
    """The ids of the tasks in a group of any DAG."""
    status = current.supervisor().ask(DescribeDag(dag_id)) if group_id else None
    return Graph(status.spec).members(group_id) if status and group_id else []


def check_key(key: object) -> str:
    """Return an XCom's key as plain text, or raise if it is not a valid one."""
    shortest = 0 if current.dialect() is Dialect.AIRFLOW_2 else 1
    if not (isinstance(key, str) and shortest <= len(key) <= _LONGEST_KEY):
        raise AirflowException(
            f"An XCom's key must be text of 1 to {_LONGEST_KEY} characters, not {key!r:.60}."
        )
    return _plain(key)


def _plain(key: object) -> str:
    """Turn a key into plain text. For an enum's member that is its value, and not its name."""
    return str.__str__(key) if isinstance(key, str) else str(key)
