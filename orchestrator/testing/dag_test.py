"""`dag.test()`: a whole run in this process, a task at a time, so that mocks and debuggers work.

The coordinator, the services and the handler of a task's requests are those of a cluster. Only the
worker is replaced: a task runs here, and not in a process of its own.
"""

import logging
import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.context.dag_run import DagRun
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.dag.to_spec import to_spec
from orchestrator.authoring.exceptions import ParamValidationError, Unsupported
from orchestrator.authoring.extensions import plugins
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.authoring.timetables.planning import manual_run
from orchestrator.core.connections.airflow_exports import parse_connections, parse_variables
from orchestrator.core.errors import BadInput
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import (
    DEFAULT_POOL,
    DEFAULT_QUEUE,
    DagSpec,
    Dialect,
    DialectChoice,
    RetryPolicy,
)
from orchestrator.core.spec.schedule import Custom
from orchestrator.core.states import OPEN_RUN_STATES, RunState, RunType, TaskState, TriggeredBy
from orchestrator.core.validation import run_id_for
from orchestrator.process.environment import environment_restored
from orchestrator.protocol.cluster.attempts import ClaimAttempt, GetRun
from orchestrator.protocol.inquiries import Finding
from orchestrator.protocol.jobs import Callback, Source
from orchestrator.protocol.transport import TaskMessage
from orchestrator.runtime import task_logging
from orchestrator.runtime.execution.attempt import TaskRun
from orchestrator.runtime.execution.callbacks import run_callbacks
from orchestrator.runtime.execution.listener_calls import Listeners, tell_of_test_run
from orchestrator.services.runs import triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import approvals, instances, runs
from orchestrator.store.secrets import connections, variables
from orchestrator.supervision.attempt_reporter import AttemptReporter
from orchestrator.supervision.task_requests import TaskRequestHandler
from orchestrator.supervision.terminal_answers import TerminalAnswers
from orchestrator.testing.in_memory_cluster import WORKER, InMemoryCluster, InProcessSupervisor

_PATIENCE = timedelta(seconds=0.1)  # for input, before a request's timeout is looked at again


def run(
    dag: DAG,
    execution_date: datetime | None = None,
    run_conf: Mapping[str, Any] | None = None,
    conn_file_path: str | None = None,
    variable_file_path: str | None = None,
    use_executor: bool = False,
    mark_success_pattern: str | re.Pattern[str] | None = None,
    session: Any = None,
    *,
    logical_date: datetime | None = NOTSET,
    run_after: datetime | None = None,
) -> DagRun:
    """Run a DAG to its end, and return the run. The arguments are those of Airflow's method."""
    if use_executor:
        raise Unsupported("use_executor is not supported. Use `orchestrator run`.")
    if not logging.getLogger().handlers:
        task_logging.configure()
    task_log.setLevel(logging.INFO)
    # Under the pytest plugin there is one already, with what the tests have stored.
    outer = current.supervisor()
    cluster = outer if isinstance(outer, InMemoryCluster) else InMemoryCluster()
    _import_files(cluster, conn_file_path, variable_file_path)
    given = (None if logical_date is NOTSET else logical_date) or execution_date
    date = plain_utc(given or run_after or datetime.now(UTC))
    is_undated = logical_date is None and not given and dag.dialect is Dialect.AIRFLOW_3
    request = RunRequest(
        run_id=run_id_for(RunType.MANUAL, date),
        logical_date=Dated.NEVER if is_undated else date,
        run_after=date,
        conf=run_conf,
        triggered_by=TriggeredBy.TEST,
    )
    with current.using(supervisor=cluster, dialect=dag.dialect):
        test = _TestRun(cluster, dag)
        cluster.register(_for_a_test(to_spec(dag, test.file, test.dialect), mark_success_pattern))
        return test.run(request)


def _import_files(cluster: InMemoryCluster, conn_file: str | None, var_file: str | None) -> None:
    records = parse_connections(Path(conn_file).read_bytes(), str(conn_file)) if conn_file else ()
    values = parse_variables(Path(var_file).read_bytes(), str(var_file)) if var_file else {}
    with cluster.database.transaction() as db:
        for record in records:
            connections.put(db, cluster.cipher, record, overwrite=True)
        for key, (value, description) in values.items():
            variables.put(db, cluster.cipher, key, value, description)


def _for_a_test(spec: DagSpec, marked: str | re.Pattern[str] | None) -> DagSpec:
    """Take out what a test does not wait for: pools, limits, retry delays, timeouts and SLAs."""
    tasks = tuple(
        replace(
            task,
            is_empty=task.is_empty or bool(marked and re.fullmatch(marked, task.task_id)),
            retry=RetryPolicy(task.retry.retries, delay=0),
            queue=DEFAULT_QUEUE,
            pool=DEFAULT_POOL,
            pool_slots=1,
            max_active_per_dag=None,
            max_active_per_run=None,
            waits_in_slot=False,
            sla=None,
        )
        for task in spec.tasks
    )
    # The DAG's callbacks are called in this process, so no job is to be made for them.
    spec = replace(spec, has_success_callback=False, has_failure_callback=False)
    return replace(
        spec, tasks=tasks, max_active_tasks=1, run_timeout=None, reads=None, has_overrides=False
    )


class _TestRun:
    """Plays the worker for one run: it takes each message, and runs that task in place."""

    def __init__(self, cluster: InMemoryCluster, dag: DAG) -> None:
        self._cluster, self._dag = cluster, dag
        self.file = Path(dag.fileloc).name
        self.dialect = DialectChoice(dag.dialect, "it was made so")
        self._source = Source(dag.folder, self.file, self.dialect)
        self._answers = TerminalAnswers()

    def run(self, request: RunRequest) -> DagRun:
        cluster, pk = self._cluster, self._start(request)
        self._tell_listeners(pk)
        try:
            while message := self._next_message(pk):
                self._run_attempt(message)
        finally:
            self._fail_if_unfinished(pk)
        self._tell_listeners(pk)
        record = cluster.client.call(GetRun(pk))
        assert record is not None
        info = record.info
        task_log.info("The run of %s ended: %s", info.dag_id, info.state)
        with current.using(
            supervisor=InProcessSupervisor(TaskRequestHandler(cluster.client, None, record))
        ):
            if self._dag.on_success_callback or self._dag.on_failure_callback:
                reason = "success" if info.state is RunState.SUCCESS else "task_failure"
                run_callbacks(Callback(self._source, info, None, reason), self._dag)
            return DagRun.from_info(info, self._dag)

    def _tell_listeners(self, pk: int) -> None:
        if any(plugin.listeners for plugin in plugins.loaded()):
            from orchestrator.authoring.extensions.listeners import get_listener_manager

            get_listener_manager()
        if Listeners.find() and (record := self._cluster.client.call(GetRun(pk))):
            tell_of_test_run(DagRun.from_info(record.info, self._dag))

    def _start(self, request: RunRequest) -> int:
        """Make the run, in place of an earlier test's with the same date. Returns its key."""
        dag_id, date = self._dag.dag_id, request.logical_date
        is_custom = isinstance(self._dag._as_schedule(self._dag.dialect).timetable, Custom)
        found = None
        if is_custom and isinstance(date, datetime):
            found = Finding((manual_run(self._dag.timetable, date),))
        with self._cluster.database.transaction() as db:
            if request.run_id and (earlier := runs.lookup(db, dag_id, request.run_id)):
                runs.set_state(db, earlier.pk, RunState.FAILED)
                runs.delete_ended(db, [earlier.pk])
            try:
                pk = triggering.trigger(db, dag_id, request, found).pk
            except BadInput as error:
                raise ParamValidationError(str(error)) from None
            runs.set_state(db, pk, RunState.RUNNING)
        self._cluster.restart()
        return pk

    def _next_message(self, pk: int) -> TaskMessage | None:
        """Wait for a task to be queued. None if the run has ended, or can never go on."""
        cluster = self._cluster
        cluster.step()
        while not cluster.messages and self._is_open(pk):
            if self._ask_person(pk):
                cluster.step()
            elif due := cluster.next_wakeup():
                time.sleep(max(0.0, (due - datetime.now(UTC)).total_seconds()))
                cluster.step(not_before=due)
            else:
                break
        return cluster.messages.popleft() if cluster.messages else None

    def _ask_person(self, pk: int) -> bool:
        """Wait for the reply to one request of the run's tasks. False if none is open."""
        with self._cluster.database.connect() as db:
            waiting, now = approvals.list_open(db, run_pk=pk), current_time(db)
        # The time is counted, and not read, as a test may have frozen the clock.
        while waiting and not (
            found := self._answers.step(waiting, now, _PATIENCE.total_seconds())
        ):
            now += _PATIENCE
        if waiting and found:
            with self._cluster.database.transaction() as db:
                approvals.settle(db, *found)
        return bool(waiting)

    def _is_open(self, pk: int) -> bool:
        """Queued counts: the coordinator puts back a run that waits for an earlier, queued one."""
        with self._cluster.database.connect() as db:
            return runs.by_pk(db, pk).info.state in OPEN_RUN_STATES

    def _run_attempt(self, message: TaskMessage) -> None:
        client = self._cluster.client
        request = ClaimAttempt(message.instance_id, message.token, message.token, WORKER.name)
        if (claim := client.call(request)) is None:  # another task has failed fast
            return
        reporter, task = AttemptReporter(client, claim), claim.task
        try:
            if not claim.reschedules:
                task_log.info("Running %s", instance_name(task.task_id, task.map_index))
            job = reporter.job(self._source, reporter.read_handover())
            supervisor = InProcessSupervisor(reporter.requests, reporter.take)
            with environment_restored(), current.using(supervisor=supervisor):
                TaskRun(job, self._dag.task_dict[task.task_id]).run()
        finally:
            reporter.finish("the test was interrupted")

    def _fail_if_unfinished(self, pk: int) -> None:
        """End a run that was interrupted, or that waits for a past which no test will change."""
        if self._is_open(pk):
            with self._cluster.database.transaction() as db:
                for instance in instances.load(db, pk):
                    if instance.state is TaskState.PENDING and instance.reason:
                        task_log.warning("%s does not run: %s.", instance.name, instance.reason)
                runs.set_state(db, pk, RunState.FAILED)
            self._cluster.restart()
