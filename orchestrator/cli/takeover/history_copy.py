"""Copying a DAG's history from Airflow, a page at a time, so that memory does not grow with it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import chain, islice, takewhile
from typing import Any

from orchestrator.cli.takeover.airflow import records, xcom_values
from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.airflow.session import ServerError
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.cli.takeover.move import threads
from orchestrator.core import limits
from orchestrator.core.errors import NotFound
from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import RunType
from orchestrator.protocol.takeover import (
    AssetHistory,
    Offer,
    PastAssetEvent,
    PastRun,
    PastTask,
    PastXCom,
    RunPart,
    Takeover,
)

_PART_BYTES = 1 * limits.MB
_PART_ROWS = 500
_EVENTS_AT_ONCE = 100
_MOST_WAITING = 1_000
_VALUES_AT_ONCE = 8  # as any may be large
# Airflow 2 notes a task's inlets and outlets there, for its own lineage backend.
_LINEAGE_KEYS = ("pipeline_inlets", "pipeline_outlets")
# Airflow's machines may disagree on the time, and a change is dated before it is committed.
_LAG = timedelta(minutes=1)


class HistoryCopy:
    """Brings our copy of one DAG's history up to date, as often as it is asked to."""

    def __init__(
        self,
        airflow: Airflow,
        cluster: Cluster,
        spec: DagSpec,
        since: datetime | None,
        has_backend: bool,
    ) -> None:
        self._airflow, self._cluster, self._spec, self._dag_id = airflow, cluster, spec, spec.dag_id
        self._since, self._has_backend = since, has_backend
        self._source_run = lru_cache(maxsize=256)(self._fetch_source_run)
        self._task_ids = {task.task_id for task in spec.tasks}  # and any that a run has shown
        self.runs = 0  # that Airflow has, and that are ours too now
        self.last: Interval | None = None  # after which Airflow's schedule would go on
        self.clashing: set[str] = set()  # run ids
        self.incomplete: set[str] = set()
        self.flawed_xcoms: dict[str, set[str]] = {}  # by their flaw: the task and the key

    def catch_up(self, takeover: Takeover, advance: Callable[[int], None]) -> None:
        """Copy the ended runs that are new or have changed, and the updates of its assets."""
        checked = takeover.checked_until and takeover.checked_until - _LAG
        changed = self._airflow.runs_changed_since(self._dag_id, checked) if checked else set()
        self.runs, self.last = 0, None
        with threads() as for_runs, threads() as for_values:
            for page, _ in self._airflow.run_pages(self._dag_id):
                ended = [run.as_past() for run in page if run.has_ended]
                spans = [*(run.interval for run in ended if run.is_automated), self.last]
                self.last = max(filter(None, spans), key=lambda span: span.start, default=None)
                runs = {r.run_id: r for r in ended if not self._since or r.run_after >= self._since}
                wanted = [
                    run for part in _by_size(runs.values()) for run in self._offer(part, changed)
                ]
                advance(len(page) - len(wanted))
                for _ in for_runs.map(partial(self._copy_run, for_values), wanted):
                    advance(1)
                self.runs += len(runs)
        self._copy_events(checked if takeover.is_copied else self._since)

    def _offer(self, runs: list[PastRun], changed: set[str]) -> list[PastRun]:
        offer = Offer(tuple(runs), frozenset(changed & {run.run_id for run in runs}))
        answer = self._cluster.offer(self._dag_id, offer)
        self.clashing.update(answer.clashing)
        return [run for run in runs if run.run_id in answer.wanted]

    def _copy_run(self, pool: ThreadPoolExecutor, run: PastRun) -> None:
        airflow, dag_id, run_id = self._airflow, self._dag_id, run.run_id
        sender = _Sender(self._cluster, dag_id, run_id)
        for page, total in airflow.instance_pages(dag_id, run_id):  # noqa: B007
            self._task_ids.update(each.task_id for each in page)
            sender.add_tasks(page)
        if total > len(page) and not sender.has_all(total):
            for task_id in sorted(self._task_ids):
                for page in airflow.instances_of_task(dag_id, run_id, task_id):
                    sender.add_tasks(page)
            if not sender.has_all(total):
                self.incomplete.add(run_id)
        keys = (key for key in airflow.xcom_keys(dag_id, run_id) if key.key not in _LINEAGE_KEYS)
        while some := list(islice(keys, _VALUES_AT_ONCE)):
            sender.add_xcoms(pool.map(partial(self._xcom, run_id), some))
        is_of_assets = run.run_type is RunType.ASSET_TRIGGERED
        events = airflow.triggering_events(dag_id, run_id) if is_of_assets else ()
        sender.finish(tuple(map(self._event, events)))

    def _xcom(self, run_id: str, key: records.XComKey) -> PastXCom | None:
        airflow = self._airflow
        try:
            if airflow.gives_xcoms:
                value = airflow.xcom_value(self._dag_id, run_id, key)
                found = xcom_values.convert(value, airflow.dialect, has_backend=self._has_backend)
            else:
                found = xcom_values.lost("before 2.10 Airflow's API gives every value as text")
        except NotFound:
            return None
        except ServerError:
            airflow.run(self._dag_id, run_id)  # which fails too, if it is not down to the value
            found = xcom_values.lost("Airflow's API fails on it")
        if found.flaw:
            self.flawed_xcoms.setdefault(found.flaw, set()).add(f"{key.task_id}.{key.key}")
        return PastXCom(key.task_id, key.map_index, key.key, found.text, key.timestamp)

    def _copy_events(self, since: datetime | None) -> None:
        named = {asset.uri for asset in self._spec.assets}
        assets = [
            asset
            for asset in self._airflow.assets
            if asset.uri in named or self._dag_id in asset.producers | asset.consumers
        ]

        def recent(of: records.Asset | str) -> Iterator[records.AssetEvent]:
            found = self._airflow.asset_events(of)
            return takewhile(lambda event: not since or event.timestamp >= since, found)

        known = {asset.uri for asset in assets}
        by_alias = (event for event in recent(self._dag_id) if event.asset_uri not in known)
        every = chain(chain.from_iterable(map(recent, assets)), by_alias)
        while events := tuple(map(self._event, islice(every, _EVENTS_AT_ONCE))):
            self._cluster.add_assets(self._dag_id, AssetHistory(events))

    def copy_waiting_events(self) -> None:
        """Have the updates await a run here that do so in Airflow, where the DAG is paused."""
        if self._spec.schedule.assets is None:
            return

        def is_unused(event: records.AssetEvent) -> bool:
            return all(run.dag_id != self._dag_id for run in event.created_dagruns)

        waiting = [
            self._event(event)
            for asset in self._airflow.queued_assets(self._dag_id)
            for event in islice(
                takewhile(is_unused, self._airflow.asset_events(asset)), _MOST_WAITING
            )
        ]
        self._cluster.add_assets(self._dag_id, AssetHistory(waiting=tuple(waiting)))

    def _event(self, event: records.AssetEvent) -> PastAssetEvent:
        uri, dag_id, run_id = event.asset_uri, event.source_dag_id, event.source_run_id
        names = (asset.name for asset in self._spec.assets if asset.uri == uri)
        return PastAssetEvent(
            name=event.name or next(names, None) or uri,
            uri=uri,
            at=event.timestamp,
            extra=event.extra or {},
            dag_id=dag_id,
            run=self._source_run(dag_id, run_id) if dag_id and run_id else None,
            task_id=event.source_task_id,
            map_index=UNMAPPED if event.source_map_index is None else event.source_map_index,
        )

    def _fetch_source_run(self, dag_id: str, run_id: str) -> PastRun | None:
        try:
            return self._airflow.run(dag_id, run_id).as_past()
        except NotFound:
            return None


def _by_size(runs: Iterable[PastRun]) -> Iterator[list[PastRun]]:
    """Split runs into lists that each fit in a request, with their conf."""
    part: list[PastRun] = []
    size = 0
    for run in runs:
        part.append(run)
        if (size := size + len(str(run.conf))) > _PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


class _Sender:
    """Gathers the task instances and XComs of one run, and sends them on when they are many."""

    def __init__(self, cluster: Cluster, dag_id: str, run_id: str) -> None:
        self._send = partial(cluster.add_part, dag_id)
        self._run_id = run_id
        self._tasks: list[PastTask] = []
        self._xcoms: list[PastXCom] = []
        self._size = 0

    def add_tasks(self, instances: Iterable[records.TaskInstance]) -> None:
        for instance in instances:
            self._tasks.append(task := instance.as_past())
            self._grow(sum(map(len, task.rendered.values())))

    def add_xcoms(self, xcoms: Iterable[PastXCom | None]) -> None:
        for xcom in filter(None, xcoms):
            self._xcoms.append(xcom)
            self._grow(len(xcom.value))

    def _grow(self, size: int) -> None:
        self._size += size
        if self._size > _PART_BYTES or len(self._tasks) + len(self._xcoms) >= _PART_ROWS:
            self._flush()

    def _flush(self, **more: Any) -> bool:
        part = RunPart(self._run_id, tuple(self._tasks), tuple(self._xcoms), **more)
        self._tasks, self._xcoms, self._size = [], [], 0
        return self._send(part)

    def has_all(self, total: int) -> bool:
        """Whether the cluster has that many task instances of it."""
        return self._flush(task_count=total)

    def finish(self, events: tuple[PastAssetEvent, ...]) -> None:
        self._flush(triggering_events=events, is_last=True)
