"""Taking in a DAG's history from Airflow, in parts that can each be sent again."""

import json
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property, partial
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.connections.sensitive_values import secrets_of, variable_secrets
from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.permissions import Principal, Role
from orchestrator.core.records import RETURN_KEY, AssetEvent, AssetUpdate
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.graph import Graph
from orchestrator.core.spec.mapping import sources_of
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import FINAL_STATES, OPEN_RUN_STATES, TaskState
from orchestrator.core.validation import check_key, conf_text
from orchestrator.protocol import xcom_codec
from orchestrator.protocol.links import airflow_log_page
from orchestrator.protocol.takeover import (
    RETURNED_PREFIX,
    Acceptance,
    AssetHistory,
    Offer,
    PastAssetEvent,
    PastRun,
    PastTask,
    PastXCom,
    RunPart,
    Stage,
    Takeover,
)
from orchestrator.services.context import Cluster
from orchestrator.services.takeover import stages
from orchestrator.store.runs import adopted_history
from orchestrator.store.secrets import connections, variables
from orchestrator.supervision import value_masking
from orchestrator.supervision.log_masking import Masker

_SKIPS_KEY = "skipmixin_key"  # the XCom in which Airflow keeps a branch's choice
_CLOSING = timedelta(minutes=2)  # that its scheduler may take to end a run that was recorded


def offer(cluster: Cluster, caller: Principal, dag_id: str, offered: Offer) -> Acceptance:
    """Begin a copy of each run that we lack, or have only in part or as it once was."""
    caller.require(Role.OPERATOR)
    wanted, clashing = [], []
    with cluster.database.transaction() as db:
        copy = _Copy(db, cluster, caller, dag_id)
        ids = {run.run_id: run.run_id.removeprefix(RETURNED_PREFIX) for run in offered.runs}
        dates = [run.logical_date for run in offered.runs if run.logical_date]
        if len(ids) < len(offered.runs) or len(set(dates)) < len(dates):
            raise BadInput("Two of the runs have the same id or logical date.")
        found = adopted_history.rivals(db, dag_id, {*ids, *ids.values()}, dates)
        by_id = {row.run_id: row for row in found}
        by_date = {row.logical_date: row for row in found if row.owns_date}
        for run in offered.runs:
            ours = by_id.get(run.run_id) or by_id.get(ids[run.run_id])
            if run.is_automated:
                ours = by_date.get(run.logical_date, ours)
            if ours is None or (ours.is_untouched_copy and _is_stale(ours, run, offered)):
                copy.begin(run, ours.id if ours else None)
                wanted.append(run.run_id)
            elif ours.ended_at is None and ours.adopted_from is None:
                raise Conflict(
                    f"Airflow has made the run {run.run_id} of {dag_id!r}, which is open here. "
                    "Cancel the runs here, or delete the DAG here and submit it with --paused."
                )
            elif not ours.is_untouched_copy and _has_diverged(ours, run, copy.takeover):
                clashing.append(run.run_id)
    return Acceptance(tuple(wanted), tuple(clashing))


def _is_stale(copy: adopted_history.Row, run: PastRun, offered: Offer) -> bool:
    is_whole = copy.reason != adopted_history.INCOMPLETE and run.run_id not in offered.changed
    theirs = (run.run_id, run.state, run.ended_at, run.note)
    return not is_whole or (copy.run_id, copy.state, copy.ended_at, copy.note) != theirs


def _has_diverged(ours: adopted_history.Row, run: PastRun, takeover: Takeover) -> bool:
    """Whether Airflow's run is more than the original of ours, or the record that a return left."""
    is_record = run.run_id.startswith(RETURNED_PREFIX) or not run.is_automated
    ran_again = takeover.returned_at is not None and run.ended_at > takeover.returned_at + _CLOSING
    return ran_again or ours.state != run.state or not (is_record or ours.adopted_from)


def add_part(cluster: Cluster, caller: Principal, dag_id: str, part: RunPart) -> bool:
    """Store more of a run. False if it then has another number of task instances than it should."""
    caller.require(Role.OPERATOR)
    with cluster.database.transaction() as db:
        copy = _Copy(db, cluster, caller, dag_id)
        if (pk := adopted_history.lock_incomplete(db, dag_id, part.run_id)) is None:
            raise Conflict(f"The run {part.run_id} of {dag_id!r} was changed here meanwhile.")
        if any(task.state not in (*FINAL_STATES, TaskState.PENDING) for task in part.tasks):
            raise BadInput("A task of an ended run has ended too, or is pending.")
        tasks = list(map(copy.masked, part.tasks))
        adopted_history.add_tasks(db, pk, tasks, partial(copy.log_page, part.run_id))
        ids = adopted_history.instance_ids(db, pk, part.xcoms) if part.xcoms else {}
        for xcom in part.xcoms:
            if instance_id := ids.get((xcom.task_id, xcom.map_index)):
                copy.add_xcom(instance_id, xcom)
        adopted_history.deliver(db, dag_id, copy.add_events(part.triggering_events), pk)
        if part.is_last:
            adopted_history.end_copy(db, pk)
        return part.task_count is None or part.task_count == adopted_history.count_tasks(db, pk)


def add_assets(cluster: Cluster, caller: Principal, dag_id: str, history: AssetHistory) -> None:
    caller.require(Role.OPERATOR)
    with cluster.database.transaction() as db:
        copy = _Copy(db, cluster, caller, dag_id)
        copy.add_events(history.events)
        if history.waiting is not None:
            adopted_history.drop_waiting(db, dag_id)
            adopted_history.deliver(db, dag_id, copy.add_events(history.waiting), None)


class _Copy:
    """Writes parts of one DAG's history, in one transaction."""

    def __init__(self, db: sa.Connection, cluster: Cluster, caller: Principal, dag_id: str) -> None:
        self._db, self._cipher = db, cluster.cipher
        self._dag, self.takeover = stages.lock(db, caller, dag_id, Stage.ADOPTING)
        self._graph = cluster.graphs.get(db, self._dag.dag_version_id)

    @cached_property
    def _masker(self) -> Masker:
        """Nobody knows which secrets a task had in Airflow, so it hides all that the team has."""
        masker = Masker()
        for team in (None, self._dag.team):
            for record in connections.list_all(self._db, self._cipher, team=team):
                masker.add(secrets_of(record))
            for variable in variables.list_all(self._db, self._cipher, team=team):
                masker.add(variable_secrets(variable.key, variable.value))
        return masker

    def begin(self, run: PastRun, replacing: int | None) -> None:
        check_key("run id", run.run_id.removeprefix(RETURNED_PREFIX))
        if run.state in OPEN_RUN_STATES:
            raise BadInput(f"The run {run.run_id} has not ended.")
        if run.logical_date and run.interval is None:  # as before Airflow 2.2
            run = replace(run, interval=Interval(run.logical_date, run.logical_date))
        masked = value_masking.masked_conf(self._masker, run.conf) if run.conf else None
        dag, url = self._dag, self.takeover.api_url
        adopted_history.begin_copy(
            self._db,
            dag.dag_id,
            dag.dag_version_id,
            url,
            run,
            conf_text(run.conf, f"conf of the run {run.run_id}"),
            masked,
            replacing,
        )

    def masked(self, task: PastTask) -> PastTask:
        """Airflow masks only the secrets that the task itself has asked for."""
        rendered = {name: self._masker.hide(text) for name, text in task.rendered.items()}
        label = task.map_label and self._masker.hide(task.map_label)
        return replace(task, rendered=rendered, map_label=label)

    def log_page(self, run_id: str, task: PastTask) -> str:
        ids = (self._dag.dag_id, run_id, task.task_id, task.map_index, task.tries)
        return airflow_log_page(self.takeover.api_url, *ids)

    def add_xcom(self, instance_id: int, xcom: PastXCom) -> None:
        try:
            plain = xcom_codec.to_plain(xcom.value)
        except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError):
            name = instance_name(xcom.task_id, xcom.map_index)
            raise BadInput(f"The XCom {xcom.key!r} of {name} is not encoded as ours are.") from None
        if xcom.key == _SKIPS_KEY and isinstance(plain, dict):
            skips = json.dumps(sorted(_skipped_by(self._graph, xcom.task_id, plain)))
            adopted_history.set_results(self._db, instance_id, {"skips": skips})
            return
        masked = value_masking.masked_xcom(self._masker, xcom.key, xcom.value)
        adopted_history.add_xcom(self._db, instance_id, xcom, masked)
        if (
            xcom.key == RETURN_KEY
            and (length := _length(self._graph.spec, xcom, plain)) is not None
        ):
            adopted_history.set_results(self._db, instance_id, {"length": length})

    def add_events(self, events: Iterable[PastAssetEvent]) -> list[int]:
        return [adopted_history.event_id(self._db, self._as_ours(event)) for event in events]

    def _as_ours(self, event: PastAssetEvent) -> AssetEvent:
        update = AssetUpdate(event.name, event.uri, conf_text(event.extra, "extra"))
        source = event.run.as_info(event.dag_id) if event.dag_id and event.run else None
        if event.extra or (source and source.conf != "{}"):
            in_conf = self._masker.found_in_json(source.conf) if source else ()
            update = value_masking.with_secrets(self._masker, update, in_conf)
        return AssetEvent(update, event.at, source, event.task_id, event.map_index)


def _skipped_by(graph: Graph, task_id: str, choice: dict[str, Any]) -> set[str]:
    """The tasks that a branch or a short circuit has skipped, and skips again after a clear."""
    named = choice.get("followed", choice.get("skipped"))
    known = graph.tasks.keys() & map(str, named) if isinstance(named, list) else set()
    if "followed" not in choice:
        return known
    return set(graph.children.get(task_id, ())) - known - graph.descendants(known)


def _length(spec: DagSpec, xcom: PastXCom, plain: object) -> int | None:
    """How many instances a task gets that is mapped over this result. None if it cannot be."""
    if not any(xcom.task_id in sources_of(each) for each in spec.expansions.values()):
        return 1
    if xcom.map_index >= 0:
        return 1
    is_readable = not xcom.value.startswith(xcom_codec.STORED)
    return len(plain) if is_readable and isinstance(plain, list | dict) else None
