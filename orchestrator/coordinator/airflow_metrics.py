"""Turns what is stored into metrics with the names, tags and units that Airflow gives them."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import sqlalchemy as sa

from orchestrator.coordinator.recovery import WORKER_LOST
from orchestrator.core.spec.dag import DEFAULT_POOL, Dialect, TaskSpec
from orchestrator.core.states import RunType, TaskState
from orchestrator.stats import options
from orchestrator.stats.sink import Kind, Tags
from orchestrator.store.bundles.graph_cache import GraphCache
from orchestrator.store.cluster import activity, pools, workers
from orchestrator.store.cluster.activity import Span
from orchestrator.store.runs import overrides
from orchestrator.store.runs.attempts import STOPPED

_POOL_GAUGES = {
    TaskState.SCHEDULED: "scheduled_slots",
    TaskState.QUEUED: "queued_slots",
    TaskState.RUNNING: "running_slots",
    TaskState.DEFERRED: "deferred_slots",
}


class Metric(NamedTuple):
    """One measurement."""

    kind: Kind
    name: str
    value: float = 1
    tags: Tags | None = None


class AirflowMetrics:
    """Most metrics have two names: a short one with tags, and an older one that holds the ids."""

    def __init__(self) -> None:
        self._graphs = GraphCache()
        self._has_legacy_names = options.flag("legacy_names_on")
        self._is_all_in_ms = options.flag("timer_unit_consistency")
        self._open_before: set[tuple[Any, ...]] = set()

    def events(self, db: sa.Connection, span: Span) -> Iterator[Metric]:
        """The counters and timers of what has happened."""
        for row in activity.tries_started(db, span):
            yield from self._try_started(db, row)
        for row in activity.tries_ended(db, span):
            yield from self._try_ended(db, row)
        for row in activity.runs_started(db, span):
            if row.run_type is RunType.SCHEDULED:
                delay = _ms(row.started_at - row.run_after)
                yield from self._both(
                    db, row, "timing", "dagrun.schedule_delay", "{0}.{dag}", delay
                )
            elif row.run_type is RunType.ASSET_TRIGGERED:
                yield from _of_assets("triggered_dagruns", 1)
        for row in activity.runs_ended(db, span):
            yield from self._run_ended(db, row)
        for dag_id, is_missed in activity.deadlines_closed(db, span):
            name = "deadline_missed" if is_missed else "deadline_not_missed"
            yield Metric("count", f"deadline_alerts.{name}", 1, {"dag_id": dag_id})
        if span.asset_updates:
            yield from _of_assets("updates", span.asset_updates)

    def _both(
        self,
        db: sa.Connection,
        row: Any,
        kind: Kind,
        name: str,
        legacy: str | None,
        value: float = 1,
        **tags: str,
    ) -> Iterator[Metric]:
        """A metric of a run or a task under both names. In `legacy`, {0} is the short one."""
        ids = {"dag": row.dag_id, "task": getattr(row, "task_id", None)}
        tags = {"dag_id": row.dag_id, "task_id": ids["task"], "run_type": row.run_type, **tags}
        yield Metric(kind, name, value, tags)
        if legacy and self._has_legacy_names:
            if not self._is_airflow_2(db, row):
                ids = {key: text and text.replace(".", "__") for key, text in ids.items()}
            yield Metric(kind, legacy.format(name, **ids, **tags), value)

    def _is_airflow_2(self, db: sa.Connection, row: Any) -> bool:
        return self._graphs.get(db, row.dag_version_id).spec.dialect.version is Dialect.AIRFLOW_2

    def _task(self, db: sa.Connection, row: Any) -> TaskSpec | None:
        return self._graphs.get(db, row.dag_version_id).tasks.get(row.task_id)

    def _try_started(self, db: sa.Connection, row: Any) -> Iterator[Metric]:
        yield from self._both(db, row, "count", "ti.start", "{0}.{dag}.{task}")
        waited = max(0, _ms(row.started_at - row.queued_at))
        if self._is_airflow_2(db, row) and not self._is_all_in_ms:
            waited /= 1000  # as Airflow 2 sends it, so its dashboards expect it
        legacy = "dag.{dag}.{task}.queued_duration"
        yield from self._both(db, row, "timing", "task.queued_duration", legacy, waited)

    def _try_ended(self, db: sa.Connection, row: Any) -> Iterator[Metric]:
        if row.outcome == STOPPED:
            return
        state = row.outcome
        if state == TaskState.FAILED and not row.is_final:
            state = TaskState.UP_FOR_RETRY
        legacy = "{0}.{dag}.{task}.{state}"
        yield from self._both(db, row, "count", "ti.finish", legacy, state=state)
        if row.outcome not in (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED):
            return  # the try goes on
        if row.outcome != TaskState.SKIPPED or self._is_airflow_2(db, row):
            took, legacy = _ms(row.ended_at - row.started_at), "dag.{dag}.{task}.duration"
            yield from self._both(db, row, "timing", "task.duration", legacy, took)
        if row.outcome == TaskState.SKIPPED:
            return
        ending = "successes" if row.outcome == TaskState.SUCCESS else "failures"
        yield from self._both(db, row, "count", f"ti_{ending}", None)
        if task := self._task(db, row):
            named = dict.fromkeys(
                ("operator_name", "task_type", "operator"), task.task_type or task.operator
            )
            yield from self._both(
                db, row, "count", f"operator_{ending}", "{0}_{operator}", 1, **named
            )
        if (row.reason or "").startswith(WORKER_LOST):
            for name in ("zombies_killed", "task_instances_without_heartbeats_killed"):
                yield from self._both(db, row, "count", name, None)

    def _run_ended(self, db: sa.Connection, row: Any) -> Iterator[Metric]:
        took = _ms(row.ended_at - row.started_at)
        yield from self._both(db, row, "timing", f"dagrun.duration.{row.state}", "{0}.{dag}", took)
        if row.run_type is RunType.SCHEDULED and row.first_task_at and not row.revision:
            name, delay = "first_task_scheduling_delay", _ms(row.first_task_at - row.run_after)
            legacy = f"dagrun.{{dag}}.{name}"
            yield from self._both(db, row, "timing", f"dagrun.{name}", legacy, delay)

    def levels(self, db: sa.Connection) -> Iterator[Metric]:
        """The heartbeats, and the gauges of how things stand."""
        by_task: Counter[tuple[Any, ...]] = Counter()
        by_pool: Counter[tuple[str, TaskState]] = Counter()
        by_state: Counter[TaskState] = Counter()
        for row in activity.open_tasks(db):
            if row.task_id in (graph := self._graphs.get(db, row.dag_version_id)).tasks:
                task = graph.task_with(row.task_id, overrides.decode(row.overrides))
                by_task[row.state, task.queue, row.dag_id, row.task_id] += row.number
                by_pool[task.pool, row.state] += row.number * task.pool_slots
                by_state[row.state] += row.number
        for state, queue, dag_id, task_id in by_task.keys() | self._open_before:
            tags = {"queue": queue, "dag_id": dag_id, "task_id": task_id}
            yield from self._gauge(f"ti.{state}", by_task[state, queue, dag_id, task_id], tags)
        self._open_before = set(by_task)  # so that each is set to 0 once
        roster = workers.list_all(db)
        yield from self._pools(db, by_pool, sum(worker.capacity.slots for worker in roster))
        yield from _workers(roster, by_state)
        yield Metric("count", "scheduler_heartbeat")
        yield Metric("gauge", "scheduler.dagruns.running", activity.count_running_runs(db))
        yield Metric("gauge", "dagbag_size", activity.count_dags(db))
        yield Metric("gauge", "dag_processing.import_errors", activity.count_load_failures(db))

    def _pools(
        self, db: sa.Connection, by_pool: Counter[tuple[str, TaskState]], all_slots: int
    ) -> Iterator[Metric]:
        sizes: dict[str, int] = {}  # the teams' pools of one name count as one
        for (name, _), slots in pools.sizes(db).items():
            sizes[name] = sizes.get(name, 0) + (slots if slots >= 0 else all_slots)
        sizes.setdefault(DEFAULT_POOL, all_slots)  # with no limit, the workers are the limit
        starving = 0
        for name, size in sizes.items():
            tags = {"pool_name": name}
            for state, gauge in _POOL_GAUGES.items():
                yield from self._gauge(f"pool.{gauge}", by_pool[name, state], tags)
            free = max(0, size - by_pool[name, TaskState.QUEUED] - by_pool[name, TaskState.RUNNING])
            yield from self._gauge("pool.open_slots", free, tags)
            waiting = 0 if free else by_pool[name, TaskState.SCHEDULED]
            yield from self._gauge("pool.starving_tasks", waiting, tags)
            starving += waiting
        yield Metric("gauge", "scheduler.tasks.starving", starving)

    def _gauge(self, name: str, value: float, tags: dict[str, str]) -> Iterator[Metric]:
        yield Metric("gauge", name, value, tags)
        if self._has_legacy_names:
            yield Metric("gauge", ".".join((name, *tags.values())), value)


def _workers(roster: list[workers.Worker], by_state: Counter[TaskState]) -> Iterator[Metric]:
    free = sum(max(0, worker.capacity.slots - worker.busy) for worker in roster)
    yield Metric("gauge", "executor.open_slots", free)
    yield Metric("gauge", "executor.queued_tasks", by_state[TaskState.QUEUED])
    yield Metric("gauge", "executor.running_tasks", by_state[TaskState.RUNNING])
    yield Metric("gauge", "scheduler.tasks.executable", by_state[TaskState.QUEUED])
    yield Metric("gauge", "triggers.running", by_state[TaskState.DEFERRED])
    if any(not worker.is_silent for worker in roster):  # which do the work of both
        yield Metric("count", "dag_processor_heartbeat")
        yield Metric("count", "triggerer_heartbeat")


def _of_assets(name: str, count: int) -> Iterator[Metric]:
    return (Metric("count", f"{word}.{name}", count) for word in ("asset", "dataset"))


def _ms(span: timedelta) -> float:
    return span.total_seconds() * 1000
