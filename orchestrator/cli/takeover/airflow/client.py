"""What we read in a live Airflow, and the few things that we change there."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from orchestrator.cli.takeover.airflow import records
from orchestrator.cli.takeover.airflow.session import Session
from orchestrator.core.errors import BadInput, Conflict, Forbidden, NotFound, Unreachable
from orchestrator.core.records import UNMAPPED
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.states import OPEN_RUN_STATES
from orchestrator.protocol.takeover import PastRun

T = TypeVar("T")

_OLDEST = (2, 7)  # whose API has all that a move needs, but for XComs' types
_TYPED_XCOMS = (2, 10)
_SETTINGS = {"variables": "key", "connections": "connection_id", "pools": "name"}


def _route(dag_id: str, run_id: str | None = None, *more: str | int) -> str:
    parts = ("dags", dag_id) if run_id is None else ("dags", dag_id, "dagRuns", run_id, *more)
    return "".join(f"/{quote(str(part), safe='~')}" for part in parts)


class Airflow:
    """One Airflow, of version 2 or 3."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.url, self.api_url, self.version = session.url, session.api_url, session.version
        self.dialect = Dialect(session.major)
        self.now = session.now
        self._is_2 = self.dialect is Dialect.AIRFLOW_2
        self._asset = "dataset" if self._is_2 else "asset"
        minor = self.version.split(".")[1]
        release = (session.major, int(minor) if minor.isdigit() else 0)
        self.gives_xcoms = release >= _TYPED_XCOMS
        if release < _OLDEST:
            raise BadInput(
                f"Airflow {self.version} is too old: its API must be that of 2.7 or later."
            )

    def _read(self, answer: Any, kind: type[T]) -> T:
        try:
            return msgspec.convert(answer, kind)
        except msgspec.ValidationError as error:
            raise Unreachable(
                f"An answer of Airflow {self.version} is not as expected: {error}."
            ) from None

    def _get(self, route: str, kind: type[T], **query: Any) -> T:
        return self._read(self._session.call("GET", route, **query), kind)

    def _pages(
        self, route: str, key: str, kind: type[T], **query: Any
    ) -> Iterator[tuple[list[T], int]]:
        for page, total in self._session.pages(route, key, **query):
            yield [self._read(each, kind) for each in page], total

    def _list(self, route: str, key: str, kind: type[T], **query: Any) -> Iterator[T]:
        return (each for page, _ in self._pages(route, key, kind, **query) for each in page)

    # DAGs

    @cached_property
    def dag_ids(self) -> list[str]:
        return [dag.dag_id for dag in self._list("/dags", "dags", records.Dag, order_by="dag_id")]

    def dag(self, dag_id: str) -> records.Dag:
        return self._get(_route(dag_id), records.Dag)

    def details(self, dag_id: str) -> records.Dag:
        return self._get(f"{_route(dag_id)}/details", records.Dag)

    def tasks(self, dag_id: str) -> list[records.Task]:
        answer = self._get(f"{_route(dag_id)}/tasks", dict[str, Any])
        return self._read(answer.get("tasks"), list[records.Task])

    def set_paused(self, dag_id: str, paused: bool) -> None:
        self._session.call("PATCH", _route(dag_id), {"is_paused": paused}, update_mask="is_paused")

    def reparse(self, dag: records.Dag) -> None:
        """Ask for its file to be loaded soon. Else that happens in its own time."""
        with suppress(BadInput, Forbidden):
            self._session.call("PUT", f"/parseDagFile/{quote(dag.file_token)}")

    def settings(self, kind: str) -> dict[str, Any]:
        """The `variables`, `connections` or `pools` by name: a Variable's value, or else None."""
        name = _SETTINGS[kind]
        found = self._list(f"/{kind}", kind, dict[str, Any], order_by=name)
        return {str(each.get(name)): each.get("value") for each in found}

    # Runs

    def run(self, dag_id: str, run_id: str) -> records.Run:
        return self._get(_route(dag_id, run_id), records.Run)

    def run_pages(self, dag_id: str) -> Iterator[tuple[list[records.Run], int]]:
        """All runs, in an order that new ones do not disturb."""
        return self._pages(f"{_route(dag_id)}/dagRuns", "dag_runs", records.Run, order_by="id")

    def latest_runs(self, dag_id: str, until: datetime | None = None) -> Iterator[records.Run]:
        date = "execution_date" if self._is_2 else "run_after"
        query = {"order_by": f"-{date}", f"{date}_lte": until and until.isoformat()}
        return self._list(f"{_route(dag_id)}/dagRuns", "dag_runs", records.Run, **query)

    def open_runs(self, dag_id: str) -> list[str]:
        """The ids of the first few."""
        route, states = f"{_route(dag_id)}/dagRuns", list(OPEN_RUN_STATES)
        page, _ = next(self._pages(route, "dag_runs", records.Run, state=states))
        return [run.run_id for run in page if not run.has_ended]

    def create_run(self, dag_id: str, run_id: str, run: PastRun, note: str) -> None:
        """Make a queued run, unless an earlier request that lost its answer has."""
        body: dict[str, Any] = {"dag_run_id": run_id, "logical_date": run.logical_date}
        body |= {"conf": run.conf, "note": note} | (
            {} if self._is_2 else {"run_after": run.run_after}
        )
        if run.interval:
            body |= {
                "data_interval_start": run.interval.start,
                "data_interval_end": run.interval.end,
            }
        with suppress(Conflict):
            self._session.call("POST", f"{_route(dag_id)}/dagRuns", msgspec.to_builtins(body))

    def set_run_state(self, dag_id: str, run_id: str, state: str) -> None:
        self._session.call("PATCH", _route(dag_id, run_id), {"state": state})

    def backfill_again(self, dag_id: str, run: PastRun) -> None:
        """Turn a run of Airflow 3 into a backfill's. That clears it, and keeps its id."""
        body = {"dag_id": dag_id, "from_date": run.logical_date, "to_date": run.logical_date}
        body |= {"reprocess_behavior": "completed"}
        self._session.call("POST", "/backfills", msgspec.to_builtins(body))

    # Task instances

    def instance_pages(
        self, dag_id: str, run_id: str
    ) -> Iterator[tuple[list[records.TaskInstance], int]]:
        """Airflow 2 pages them in no order, so of many, some may come twice and others not."""
        route, order = _route(dag_id, run_id, "taskInstances"), None if self._is_2 else "id"
        return self._pages(route, "task_instances", records.TaskInstance, order_by=order)

    def instances_of_task(
        self, dag_id: str, run_id: str, task_id: str
    ) -> Iterator[list[records.TaskInstance]]:
        """One task's instances, page by page and in order."""
        route = _route(dag_id, run_id, "taskInstances", task_id)
        with suppress(NotFound):
            yield [self._get(route, records.TaskInstance)]
        with suppress(NotFound):
            mapped = self._pages(f"{route}/listMapped", "task_instances", records.TaskInstance)
            yield from (page for page, _ in mapped)

    def runs_changed_since(self, dag_id: str, moment: datetime) -> set[str]:
        """The ids of the runs in which a task instance has changed."""
        route, since = _route(dag_id, "~", "taskInstances"), moment.isoformat()
        changed = self._list(route, "task_instances", records.TaskInstance, updated_at_gte=since)
        return {each.run_id for each in changed}

    def _instance_route(self, dag_id: str, instance: records.TaskInstance) -> str:
        index = () if instance.map_index == UNMAPPED else (instance.map_index,)
        return _route(dag_id, instance.run_id, "taskInstances", instance.task_id, *index)

    def set_instance_state(self, dag_id: str, instance: records.TaskInstance, state: str) -> None:
        body = {"new_state": state} | ({"dry_run": False} if self._is_2 else {})
        with suppress(Conflict):  # it has that state already
            self._session.call("PATCH", self._instance_route(dag_id, instance), body)

    def set_instance_note(self, dag_id: str, instance: records.TaskInstance, note: str) -> None:
        route = self._instance_route(dag_id, instance) + "/setNote" * self._is_2
        self._session.call("PATCH", route, {"note": note})

    def xcom_keys(self, dag_id: str, run_id: str) -> Iterator[records.XComKey]:
        route = _route(dag_id, run_id, "taskInstances", "~", "xcomEntries")
        return self._list(route, "xcom_entries", records.XComKey)

    def xcom_value(self, dag_id: str, run_id: str, xcom: records.XComKey) -> Any:
        route = _route(dag_id, run_id, "taskInstances", xcom.task_id, "xcomEntries", xcom.key)
        found = self._get(route, dict[str, Any], map_index=xcom.map_index, stringify="false")
        return found.get("value")

    # Assets

    @cached_property
    def assets(self) -> list[records.Asset]:
        return list(self._list(f"/{self._asset}s", f"{self._asset}s", records.Asset, order_by="id"))

    def asset_events(self, of: records.Asset | str) -> Iterator[records.AssetEvent]:
        """The updates of an asset, or those that the DAG with this id has made, latest first."""
        source = {"source_dag_id": of} if isinstance(of, str) else {f"{self._asset}_id": of.id}
        route, key = f"/{self._asset}s/events", f"{self._asset}_events"
        return self._list(route, key, records.AssetEvent, order_by="-timestamp", **source)

    def triggering_events(self, dag_id: str, run_id: str) -> list[records.AssetEvent]:
        answer = self._get(
            _route(dag_id, run_id, f"upstream{self._asset.title()}Events"), dict[str, Any]
        )
        return self._read(answer.get(f"{self._asset}_events"), list[records.AssetEvent])

    def queued_assets(self, dag_id: str) -> list[records.Asset]:
        """The assets that have been updated since the DAG last had a run for them."""
        route = f"{_route(dag_id)}/{self._asset}s/queuedEvent{'s' * (not self._is_2)}"
        try:
            answer = self._get(route, dict[str, Any])
        except NotFound:
            return []
        queued = self._read(answer.get("queued_events"), list[records.QueuedEvent])
        return [a for a in self.assets if any(a.id == q.asset_id or a.uri == q.uri for q in queued)]

    def unqueue(self, dag_id: str, asset: records.Asset) -> None:
        uri = quote(asset.uri, safe="")
        route = f"/datasets/queuedEvent/{uri}" if self._is_2 else f"/assets/{asset.id}/queuedEvents"
        with suppress(NotFound):
            self._session.call("DELETE", _route(dag_id) + route)
