"""`dag.test()`: a whole run in this process, a task at a time, so that mocks and debuggers work."""

import json
import logging
import os
import re
import time
from collections import deque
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
from orchestrator.authoring.logs import task_log
from orchestrator.core.connections.airflow_exports import parse_connections, parse_variables
from orchestrator.core.errors import BadInput
from orchestrator.core.records import AssetEvent, RunInfo, TaskInfo
from orchestrator.core.run_commands.rules import cut_short
from orchestrator.core.runs import past_runs
from orchestrator.core.runs.instance import Instance
from orchestrator.core.runs.retries import state_after
from orchestrator.core.runs.state_machine import RunMachine
from orchestrator.core.scheduling.timetables import manual_interval
from orchestrator.core.spec.dag import DialectChoice
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.params import check_conf
from orchestrator.core.states import FINAL_STATES, RunState, RunType, TaskState
from orchestrator.protocol.jobs import Attempt, Callback, Source
from orchestrator.protocol.notices import Outcome
from orchestrator.protocol.questions import FindRuns, FindTasks
from orchestrator.runtime import task_logging
from orchestrator.runtime.execution.attempt import TaskRun
from orchestrator.runtime.execution.callbacks import run_callbacks
from orchestrator.testing.in_memory_cluster import Memory, StoredRun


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
    logical_date: datetime | None = None,
    run_after: datetime | None = None,
) -> DagRun:
    if use_executor:
        raise Unsupported("use_executor is not supported. Use `orchestrator run`.")
    if not logging.getLogger().handlers:
        task_logging.configure()
    task_log.setLevel(logging.INFO)
    memory = _memory(conn_file_path, variable_file_path)
    date = plain_utc(logical_date or execution_date or run_after or datetime.now(UTC))
    with current.using(supervisor=memory, dialect=dag.dialect):
        local = LocalRun(dag, memory, date, run_conf or {}, mark_success_pattern)
        return DagRun.from_info(local.run_to_end(), dag)


def _memory(connections: str | None, variables: str | None) -> Memory:
    """Under the pytest plugin there is one already, with what the tests have stored."""
    known = current.supervisor()
    memory = known if isinstance(known, Memory) else Memory()
    if connections:
        for record in parse_connections(Path(connections).read_bytes(), str(connections)):
            memory.connections[record.conn_id] = record
    if variables:
        for key, (value, _) in parse_variables(
            Path(variables).read_bytes(), str(variables)
        ).items():
            memory.variables[key] = value
    return memory


class LocalRun:
    def __init__(
        self,
        dag: DAG,
        memory: Memory,
        date: datetime,
        conf: Mapping[str, Any],
        marked: str | re.Pattern[str] | None,
    ) -> None:
        self.dag, self.memory, self.marked = dag, memory, marked
        file = Path(dag.fileloc).name
        self.source = Source(dag.folder, file, DialectChoice(dag.dialect, "it was made so"))
        memory.dags[dag.dag_id] = spec = to_spec(dag, file, self.source.dialect)
        try:
            check_conf(spec.params, conf)
        except BadInput as error:
            raise ParamValidationError(str(error)) from None
        interval = manual_interval(spec.schedule, date)
        info = RunInfo(
            dag_id=dag.dag_id,
            run_id=f"manual__{date.isoformat()}",
            run_type=RunType.MANUAL,
            state=RunState.RUNNING,
            logical_date=date,
            interval_start=interval.start,
            interval_end=interval.end,
            run_after=date,
            conf=json.dumps(conf),
            started_at=datetime.now(UTC),
        )
        memory.runs[dag.dag_id, info.run_id] = self.stored = StoredRun(info)
        self.graph = Graph(spec)
        self.machine = RunMachine(self.graph, date, RunType.MANUAL)
        self.ready: deque[Instance] = deque()
        # The tasks that gave their turn back, each with when it is due and what it carries.
        self.asleep: dict[Instance, tuple[float, str | None]] = {}

    def run_to_end(self) -> RunInfo:
        while instance := self._next():
            if instance.state not in FINAL_STATES:
                self._attempt(instance)
        state = self.machine.result() or RunState.FAILED
        info = self.stored.info = replace(self.stored.info, state=state, ended_at=datetime.now(UTC))
        task_log.info("The run of %s ended: %s", info.dag_id, state)
        if self.dag.on_success_callback or self.dag.on_failure_callback:
            reason = "success" if state is RunState.SUCCESS else "task_failure"
            run_callbacks(Callback(self.source, info, None, reason), self.dag)
        return info

    def _next(self) -> Instance | None:
        while gated := self.machine.take_waiting_on_past():
            for instance in gated:
                if obstacle := self._obstacle(instance):
                    task_log.warning("%s does not run: %s.", instance.name, obstacle)
                    self.machine.keep_waiting_on_past(instance, obstacle)
                else:
                    self.machine.release_from_past(instance)
        for instance in self.machine.take_changed():
            self._store(instance)
        self.ready += self.machine.take_ready()
        if self.ready:
            return self.ready.popleft()
        sleepers = [each for each in self.asleep if each.state is TaskState.UP_FOR_RESCHEDULE]
        if soonest := min(sleepers, key=lambda each: self.asleep[each][0], default=None):
            time.sleep(max(0, self.asleep[soonest][0] - time.monotonic()))
        return soonest

    def _obstacle(self, instance: Instance) -> str | None:
        """What in the previous run holds it back. Nothing here can end that wait."""
        if self.graph.spec.schedule.catchup:
            return None  # then only scheduled runs count, and a test's runs are manual
        before = self.stored.info.logical_date - timedelta(microseconds=1)
        for info in self.memory.ask(FindRuns(dag_ids=(self.dag.dag_id,), latest=before, limit=1)):
            task = self.graph.tasks[instance.task_id]
            wanted = tuple(past_runs.tasks_to_look_at(self.graph, task))
            found = self.memory.ask(FindTasks(info.dag_id, info.run_id, wanted))
            return past_runs.obstacle(
                task, info, (Instance(each.task_id, each.map_index, each.state) for each in found)
            )
        return None

    def _store(self, instance: Instance, **changes: Any) -> TaskInfo:
        tasks, place = self.stored.tasks, (instance.task_id, instance.map_index)
        if instance.map_index == 0:
            tasks.pop((instance.task_id, -1), None)  # it has just expanded
        known = tasks.get(place) or TaskInfo(
            task_id=place[0], map_index=place[1], state=instance.state, tries=0, max_tries=0
        )
        changes.update(state=instance.state, tries=instance.tries, max_tries=instance.max_tries)
        tasks[place] = replace(known, **changes)
        return tasks[place]

    def _attempt(self, instance: Instance) -> None:
        if self.marked and re.fullmatch(self.marked, instance.task_id):
            self.machine.put(instance, TaskState.SUCCESS)
            return
        place, now = (instance.task_id, instance.map_index), datetime.now(UTC)
        resumed = self.asleep.pop(instance, None)
        if not resumed:
            task_log.info("Running %s", instance.name)
            instance.tries, instance.reschedules = instance.tries + 1, 0
            self.stored.xcoms.pop(place, None)
            self._store(instance, started_at=now, ended_at=None)
        self.machine.observe(instance, TaskState.RUNNING)
        job = Attempt(
            source=self.source,
            run=self.stored.info,
            task=self._store(instance),
            now=now,
            reschedules=instance.reschedules,
            carried=resumed[1] if resumed else None,
        )
        self.memory.running = self.stored, place
        self.memory.on_outcome = lambda outcome: self._record(instance, outcome)
        environment = dict(os.environ)
        try:
            TaskRun(job, self.dag.task_dict[instance.task_id]).run()
        finally:
            self.memory.running = None
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment)

    def _record(self, instance: Instance, outcome: Outcome) -> None:
        place, now = (instance.task_id, instance.map_index), datetime.now(UTC)
        self.stored.xcoms.setdefault(place, {}).update(outcome.xcoms)
        self.memory.events += [AssetEvent(u, now, self.stored.info, *place) for u in outcome.assets]
        instance.length, instance.skips = outcome.length, outcome.skip
        state = state_after(outcome.ending, instance.tries, instance.max_tries)
        if state is TaskState.FAILED and self.dag.fail_fast:
            self._skip_all_but(instance)
        self.machine.observe(instance, state)
        self._store(instance, ended_at=now)
        if state is TaskState.UP_FOR_RETRY:
            self.ready.append(instance)  # a test does not wait out retry_delay
        elif state is TaskState.UP_FOR_RESCHEDULE:
            instance.reschedules += 1
            self.asleep[instance] = time.monotonic() + outcome.delay, outcome.carry

    def _skip_all_but(self, failed: Instance) -> None:
        for instance in cut_short(self.graph, self.machine.instances()):
            if instance is not failed and instance.state not in FINAL_STATES:
                self.machine.put(instance, TaskState.SKIPPED, "another task failed")
