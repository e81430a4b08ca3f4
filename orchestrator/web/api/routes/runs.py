"""Runs: starting, showing, and changing their course."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput, Conflict
from orchestrator.core.inputs import parse_moment
from orchestrator.core.reporting.json_views import RunView
from orchestrator.core.run_commands import rules
from orchestrator.core.run_commands.rules import Cancel, Clear, Effects, Mark, RunCommand, Selection
from orchestrator.core.runs.states import RunState, RunType, TaskState
from orchestrator.core.wording import listed
from orchestrator.protocol.questions import FindRuns
from orchestrator.protocol.transport import JOBS
from orchestrator.services.bundles import load_requests
from orchestrator.services.runs import reports, triggering
from orchestrator.services.runs.plans import Plan
from orchestrator.store.access import audit
from orchestrator.store.access.tokens import Token
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.cluster import jobs
from orchestrator.store.runs import commands, runs
from orchestrator.web.dependencies import (
    AsciiJson,
    Body,
    Cluster,
    Operator,
    Paging,
    Services,
    Viewer,
)

router = APIRouter(prefix="/dags/{dag_id}/runs", tags=["runs"])

_COMMAND_SECONDS = 15.0


def find_run(db: sa.Connection, dag_id: str, run_id: str) -> runs.Run:
    """By its id, or else by its logical date."""
    if run := runs.lookup(db, dag_id, run_id):
        return run
    dags.get(db, dag_id)  # the better complaint, if it is the DAG that is unknown
    try:
        wanted = FindRuns(dag_ids=(dag_id,), logical_dates=(parse_moment(run_id),))
    except BadInput:
        return runs.get(db, dag_id, run_id)
    if len(found := runs.find(db, wanted)) > 1:
        ids = listed([run.info.run_id for run in found], "or")
        raise Conflict(f"Several runs have that logical date. Name one: {ids}.")
    return found[0] if found else runs.get(db, dag_id, run_id)


class Trigger(Body):
    run_id: str | None = None
    logical_date: str | None = None
    conf: dict[str, Any] | None = None


@router.post("", status_code=201, response_model=RunView)
def trigger(
    cluster: Cluster, caller: Operator, dag_id: str, body: Trigger | None = None
) -> Response:
    """Starts a run, also of a paused DAG."""
    body = body or Trigger()
    date = parse_moment(body.logical_date) if body.logical_date else None
    with cluster.database.transaction(notify=True) as db:
        run = triggering.trigger(db, dag_id, body.run_id, date, body.conf)
        audit.record(db, caller.name, "trigger", f"{dag_id}/{run.info.run_id}")
    with cluster.database.connect() as db:
        return AsciiJson(reports.run_report(db, run, return_values=False), 201)


@router.get("", response_model=list[RunView])
def list_runs(
    cluster: Cluster,
    _: Viewer,
    page: Paging,
    dag_id: str,
    state: Annotated[list[RunState] | None, Query()] = None,
    run_type: Annotated[list[RunType] | None, Query()] = None,
    earliest: str | None = None,
    latest: str | None = None,
) -> Response:
    """Latest logical date first, without `tasks`."""
    wanted = FindRuns(
        dag_ids=(dag_id,),
        states=tuple(state or ()),
        run_types=tuple(run_type or ()),
        earliest=parse_moment(earliest) if earliest else None,
        latest=parse_moment(latest) if latest else None,
        limit=page.limit,
    )
    with cluster.database.connect() as db:
        dags.get(db, dag_id)
        return AsciiJson([reports.run_summary(run) for run in runs.find(db, wanted, page.offset)])


@router.get("/{run_id}", response_model=RunView)
def show_run(
    cluster: Cluster,
    _: Viewer,
    dag_id: str,
    run_id: str,
    detail: Literal["run", "tasks", "values"] = "values",
) -> Response:
    """`detail` leaves out the tasks, or only their return values."""
    with cluster.database.connect() as db:
        run = find_run(db, dag_id, run_id)
        if detail == "run":
            return AsciiJson(reports.run_summary(run))
        return AsciiJson(reports.run_report(db, run, return_values=detail == "values"))


class LinkedRun(TypedDict):
    dag_id: str
    run_id: str
    tasks: Sequence[str]


class Listed(TypedDict):
    tasks: Sequence[str]
    added: Sequence[str]
    removed: Sequence[str]
    released: Sequence[str]
    teardowns: Sequence[str]
    linked: Sequence[LinkedRun]
    unfollowed: Sequence[str]


class Effect(Listed):
    version: int
    newest_version: int
    preview: str
    applied: bool


class Previewed(Body):
    """With the `preview` that a dry run gave, it does just what that listed, or is refused."""

    dry_run: bool = False
    preview: Annotated[str | None, Field(max_length=64, pattern="^[0-9a-f]*$")] = None


class Choice(Previewed):
    task: str | tuple[str, ...] | None = None
    map_index: int | None = None
    downstream: bool = False
    upstream: bool = False


class ClearRequest(Choice):
    only_failed: bool = False
    only_running: bool = False
    latest: bool = False


class MarkRequest(Choice):
    state: Literal["success", "failed", "skipped"]


@router.post("/{run_id}/clear")
def clear(
    cluster: Cluster, caller: Operator, dag_id: str, run_id: str, body: ClearRequest
) -> Effect:
    """Runs a task, a group or the whole run again: on its own code, or with `latest` the newest."""
    flags = body.model_dump(exclude={"task", "dry_run", "preview", "latest"})
    newest = _newest_version(cluster, dag_id) if body.latest else None
    command = Clear(Selection(body.task, **flags), newest, preview=body.preview)
    return _intervene(cluster, caller, dag_id, run_id, command, body.dry_run)


def _newest_version(cluster: Services, dag_id: str) -> int:
    """A file that reads the outside is loaded again first, or the tasks would find it changed."""
    with cluster.database.transaction() as db:
        dag = dags.get_present(db, dag_id)
        if not cluster.graphs.get(db, dag.dag_version_id).spec.can_change_any_time:
            return dag.dag_version_id
        job = load_requests.refresh_dag(db, dag)
    cluster.wakeups.notify(JOBS)
    give_up_at = time.monotonic() + _COMMAND_SECONDS
    while True:
        with cluster.database.connect() as db:
            if not jobs.exists(db, job) or time.monotonic() > give_up_at:
                return dags.get_present(db, dag_id).dag_version_id
        time.sleep(0.02)


@router.post("/{run_id}/mark")
def mark(cluster: Cluster, caller: Operator, dag_id: str, run_id: str, body: MarkRequest) -> Effect:
    """Sets the state of a task or group, and stops it if it runs. What follows is decided anew."""
    selection = Selection(body.task, body.map_index, body.downstream, upstream=body.upstream)
    command = Mark(selection, TaskState(body.state), preview=body.preview)
    return _intervene(cluster, caller, dag_id, run_id, command, body.dry_run)


@router.post("/{run_id}/cancel")
def cancel(
    cluster: Cluster, caller: Operator, dag_id: str, run_id: str, body: Previewed | None = None
) -> Effect:
    """Kills what runs, and fails what has not ended. Teardowns run, unless it is called again."""
    body = body or Previewed()
    return _intervene(cluster, caller, dag_id, run_id, Cancel(preview=body.preview), body.dry_run)


def _intervene(
    cluster: Services, caller: Token, dag_id: str, run_id: str, command: RunCommand, dry_run: bool
) -> Effect:
    """`applied` is false after a dry run, and while the command waits for a coordinator."""
    with cluster.database.connect() as db:
        run = find_run(db, dag_id, run_id)
        plan = Plan(db, cluster.graphs, run.pk, datetime.now(UTC))
        effect: Effect = {
            **_listed(plan.work_out(command, caller.name)),
            "version": bundles.version_of_dag(db, plan.dag_version_id).number,
            "newest_version": dags.get(db, dag_id).version,
            "preview": plan.digest,
            "applied": False,
        }
    if dry_run:
        return effect
    action, detail = type(command).__name__.lower(), rules.describe(command)
    with cluster.change(caller, action, f"{dag_id}/{run.info.run_id}", detail) as db:
        command_id = commands.add(db, run.pk, command, caller.name)
    give_up_at = time.monotonic() + _COMMAND_SECONDS
    while time.monotonic() < give_up_at:
        with cluster.database.connect() as db:
            result = commands.result(db, command_id)
        if result and result.refusal:
            raise Conflict(result.refusal)
        if result:
            return {**effect, **_listed(result), "applied": True}
        time.sleep(0.02)
    return effect


def _listed(effects: Effects) -> Listed:
    return {
        "tasks": effects.tasks,
        "added": effects.added,
        "removed": effects.removed,
        "released": effects.released,
        "teardowns": effects.teardowns,
        "linked": [
            {"dag_id": run.dag_id, "run_id": run.run_id, "tasks": run.tasks}
            for run in effects.linked
        ],
        "unfollowed": effects.unfollowed,
    }
