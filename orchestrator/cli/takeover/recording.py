"""Recording our runs in an Airflow where their DAG is paused, and reading them back."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any

from msgspec.structs import replace

from orchestrator.cli.options import split_index
from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import threads
from orchestrator.core import limits
from orchestrator.core.errors import BadInput, Conflict, NotFound
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.graph import Graph
from orchestrator.core.states import RunState, TaskState
from orchestrator.protocol.takeover import RETURNED_PREFIX, OwnRun, PastRun

_RESERVED = ("scheduled", "backfill", "asset_", "dataset_triggered", "operator_triggered")
_ROUNDS = 5  # as marking one task may clear others
# The only states that Airflow's API can set, the one that stands for a mapped task first.
_SETTABLE = (TaskState.FAILED, TaskState.SUCCESS, TaskState.SKIPPED)


def id_in_airflow(own: OwnRun) -> str:
    run_id = own.run.run_id
    if own.is_copy or not (own.run.is_automated or run_id.startswith(_RESERVED)):
        return run_id
    return (RETURNED_PREFIX + run_id)[: limits.ID_LENGTH]


def settable(state: str) -> TaskState:
    """The nearest state that Airflow's API can set. What did not get to run holds up the same."""
    if state == TaskState.REMOVED:
        return TaskState.SKIPPED
    return TaskState(state) if state in _SETTABLE else TaskState.FAILED


class Recorder:
    """Makes Airflow's history of one DAG agree with ours, as often as it is asked to."""

    def __init__(self, airflow: Airflow, cluster: Cluster, graph: Graph) -> None:
        self._airflow, self._cluster, self._dag_id = airflow, cluster, graph.spec.dag_id
        self._rank = {task_id: rank for rank, task_id in enumerate(graph.order)}
        has_teardown = any(task.is_teardown for task in graph.spec.tasks)
        self._cannot_succeed = has_teardown and airflow.dialect is Dialect.AIRFLOW_2
        self._checked: dict[str, tuple[int, datetime]] = {}  # by our run's id: as it was then
        self._by_date: dict[datetime, records.Run] = {}
        self.recorded: dict[str, str] = {}  # by its id there: the state that it has
        self.left_out: dict[str, set[str]] = defaultdict(set)  # run ids, by the reason
        self.has_masked_conf = False

    def catch_up(self, advance: Callable[[int], None]) -> None:
        """Record and read back each of our ended runs that is new, or has changed."""
        theirs = self._their_runs()
        self._by_date = {run.date: run for run in theirs.values() if run.date}
        with threads() as pool:
            for page in self._cluster.own_run_pages(self._dag_id):
                due = [own for own in page if not self._is_recorded(own, theirs)]
                advance(len(page) - len(due))
                # A date goes to the schedule's run, if others have it too.
                due.sort(key=lambda own: not own.run.is_automated)
                placed = [own for own in due if self._has_place(own, theirs)]
                advance(len(due) - len(placed))
                for _ in pool.map(partial(self._record, theirs), placed):
                    advance(1)

    def _their_runs(self) -> dict[str, records.Run]:
        pages = self._airflow.run_pages(self._dag_id)
        return {run.run_id: replace(run, conf=None) for page, _ in pages for run in page}

    def _is_recorded(self, own: OwnRun, theirs: Mapping[str, records.Run]) -> bool:
        there = theirs.get(id_in_airflow(own))
        is_unchanged = self._checked.get(own.run.run_id) == (own.revision, own.run.ended_at)
        return is_unchanged and there is not None and there.state == self.recorded[there.run_id]

    def _has_place(self, own: OwnRun, theirs: Mapping[str, records.Run]) -> bool:
        """Whether its id and its date are free there, or are those of its record."""
        run, run_id = own.run, id_in_airflow(own)
        rival = theirs.get(run_id) or (
            self._by_date.get(run.logical_date) if run.logical_date else None
        )
        if rival is None and run.logical_date:
            self._by_date[run.logical_date] = records.Run(
                run_id=run_id, run_type="manual", state=run.state
            )
        if rival is None or (rival.run_id, rival.date) == (run_id, run.logical_date):
            return True
        if not rival.has_ended and run.is_automated and rival.run_id not in self.recorded:
            raise Conflict(
                f"Airflow's open run {rival.run_id} of {self._dag_id} would repeat the date of "
                f"{run.run_id}. Delete it there, or mark it."
            )
        self.left_out["Airflow has a run of its own with that id or logical date"].add(run.run_id)
        return False

    def _record(self, theirs: Mapping[str, records.Run], own: OwnRun) -> None:
        run, run_id = own.run, id_in_airflow(own)
        if run_id not in theirs:
            note = run.note or f"It ran on {self._cluster.client.url}, which has its logs."
            try:
                self._airflow.create_run(self._dag_id, run_id, run, note)
            except BadInput as error:
                if run.is_automated:
                    raise
                self.left_out[str(error).rstrip(".")].add(run.run_id)
                return
        self.has_masked_conf |= own.is_conf_masked and not own.is_copy
        self.align(run_id, run)
        self._checked[run.run_id] = own.revision, run.ended_at

    def align(self, run_id: str, run: PastRun) -> None:
        """Give a run there the states that it has here, until it reads back with them."""
        airflow, dag_id = self._airflow, self._dag_id
        ours = self._cluster.tasks_of(dag_id, run.run_id)
        wanted = _wanted_states(ours)
        stays_queued = self._cannot_succeed and run.state is RunState.SUCCESS
        for number in range(_ROUNDS):
            state = airflow.run(dag_id, run_id).state
            is_settled = state == run.state or (stays_queued and number > 0)
            if (
                not is_settled
                and run.state is RunState.SUCCESS
                and airflow.dialect is Dialect.AIRFLOW_2
            ):
                airflow.set_run_state(dag_id, run_id, run.state)  # first, as it marks every task
                continue
            instances = self._instances(run_id)
            wrong = [each for each in instances if each.state not in wanted(each)]
            if not wrong and is_settled:
                self._copy_notes(instances, ours)
                self.recorded[run_id] = state
                return
            for each in sorted(wrong, key=lambda each: self._rank.get(each.task_id, -1)):
                airflow.set_instance_state(dag_id, each, wanted(each)[0])
            if not is_settled:
                airflow.set_run_state(dag_id, run_id, run.state)
        raise Conflict(
            f"The run {run_id} of {dag_id} does not keep the states that Airflow is given."
        )

    def _instances(self, run_id: str) -> list[records.TaskInstance]:
        """Those of tasks that the DAG still has there."""
        found: dict[tuple[str, int], records.TaskInstance] = {}
        for page, total in self._airflow.instance_pages(self._dag_id, run_id):  # noqa: B007
            found |= {(each.task_id, each.map_index): each for each in page}
        for task_id in self._rank if len(found) < total else ():
            for page in self._airflow.instances_of_task(self._dag_id, run_id, task_id):
                found |= {(each.task_id, each.map_index): each for each in page}
        return [each for each in found.values() if each.state != TaskState.REMOVED]

    def _copy_notes(self, instances: list[records.TaskInstance], ours: Mapping[str, Any]) -> None:
        for each in instances:
            note = ours.get(instance_name(each.task_id, each.map_index), {}).get("note")
            if note and note != each.note:
                with suppress(NotFound):
                    self._airflow.set_instance_note(self._dag_id, each, note)


def _wanted_states(ours: Mapping[str, Any]) -> Callable[[records.TaskInstance], tuple[str, ...]]:
    """Make the function that gives the state to set for an instance, and any other that will do."""
    by_task = defaultdict(set)
    for name, task in ours.items():
        by_task[split_index(name, None)[0]].add(settable(task["state"]))

    def wanted(instance: records.TaskInstance) -> tuple[str, ...]:
        if task := ours.get(instance_name(instance.task_id, instance.map_index)):
            return settable(task["state"]), task["state"]
        # Without its input there, a mapped task stays one instance that stands for all.
        states = by_task[instance.task_id] if instance.map_index == UNMAPPED else set()
        return (next((state for state in _SETTABLE if state in states), TaskState.SKIPPED),)

    return wanted
