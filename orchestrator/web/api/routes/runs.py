"""Runs: starting, showing, and changing their course."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from msgspec.structs import replace
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.errors import BadInput
from orchestrator.core.reporting.json_views import CLI_USER_AGENT, RunView
from orchestrator.core.run_commands.commands import Cancel, Mark, Selection
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import RunState, RunType, TaskState, TriggeredBy
from orchestrator.core.validation import parse_moment
from orchestrator.protocol.questions import FindRuns
from orchestrator.services.runs import clear_mark_cancel, run_queries, triggering
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.services.tasks import notes
from orchestrator.web.api.batch_views import LinkedRun, linked_runs
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import AsciiJson, Body, streamed_json

router = APIRouter(prefix="/dags/{dag_id}/runs", tags=["runs"])


class Trigger(Body):
    run_id: str | None = None
    logical_date: str | None = None
    no_date: bool = False
    data_interval_start: str | None = None
    data_interval_end: str | None = None
    conf: dict[str, Any] | None = None
    note: str | None = None


def _interval(body: Trigger) -> Interval | None:
    start, end = body.data_interval_start, body.data_interval_end
    if not (start or end):
        return None
    if body.no_date or not (start and end):
        raise BadInput("A data interval needs a start, an end, and a run with a logical date.")
    return Interval(parse_moment(start), parse_moment(end))


def _source(request: Request) -> TriggeredBy:
    if "authorization" not in request.headers:  # so it came with a session's cookie
        return TriggeredBy.UI
    is_cli = request.headers.get("user-agent") == CLI_USER_AGENT
    return TriggeredBy.CLI if is_cli else TriggeredBy.REST_API


_Source = Annotated[TriggeredBy, Depends(_source)]


@router.post("", status_code=201, response_model=RunView)
def trigger(
    cluster: ClusterDep,
    caller: DagOperator,
    source: _Source,
    dag_id: str,
    body: Trigger | None = None,
) -> Response:
    """Starts a run, also of a paused DAG. Unless it has `no_date`, its date is by default now."""
    body = body or Trigger()
    if body.logical_date and body.no_date:
        raise BadInput("Give a logical date or ask for none, not both.")
    by_default = Dated.NEVER if body.no_date else Dated.NOW
    request = RunRequest(
        run_id=body.run_id,
        logical_date=parse_moment(body.logical_date) if body.logical_date else by_default,
        interval=_interval(body),
        conf=body.conf,
        note=body.note,
        triggered_by=source,
    )
    run = triggering.trigger_run(cluster, caller, dag_id, request)
    return AsciiJson(run_queries.get_run(cluster, caller, dag_id, run.info.run_id, "tasks"), 201)


def _wanted_runs(
    paging: PagingDep,
    state: Annotated[list[RunState] | None, Query()] = None,
    run_type: Annotated[list[RunType] | None, Query()] = None,
    earliest: str | None = None,
    latest: str | None = None,
) -> FindRuns:
    return FindRuns(
        states=tuple(state or ()),
        run_types=tuple(run_type or ()),
        earliest=parse_moment(earliest) if earliest else None,
        latest=parse_moment(latest) if latest else None,
        undated_too=True,
        limit=paging.limit,
    )


WantedRuns = Annotated[FindRuns, Depends(_wanted_runs)]


@router.get("", response_model=list[RunView])
def list_runs(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, wanted: WantedRuns, dag_id: str
) -> Response:
    """Lists a DAG's runs, latest first and without `tasks`.

    A run with no logical date counts by its `run_after`.
    """
    wanted = replace(wanted, dag_ids=(dag_id,))
    return AsciiJson(run_queries.list_runs(cluster, caller, wanted, paging.offset))


@router.get("/{run_id}", response_model=RunView)
def show_run(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    run_id: str,
    detail: Literal["run", "tasks", "values"] = "values",
) -> Response:
    """Returns a run, with its tasks and their return values."""
    return streamed_json(run_queries.get_run(cluster, caller, dag_id, run_id, detail))


class Note(Body):
    note: str | None


@router.put("/{run_id}/note", status_code=204)
def set_note(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, run_id: str, body: Note
) -> None:
    """Sets or removes a run's note."""
    notes.set_note(cluster, caller, dag_id, run_id, body.note)


class Effect(TypedDict):
    tasks: Sequence[str]
    added: Sequence[str]
    removed: Sequence[str]
    released: Sequence[str]
    teardowns: Sequence[str]
    linked: Sequence[LinkedRun]
    unfollowed: Sequence[str]
    consequences: Sequence[str]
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
    cluster: ClusterDep, caller: DagOperator, dag_id: str, run_id: str, body: ClearRequest
) -> Effect:
    """Runs a task, a group or the whole run again: on its own code, or with `latest` the newest."""
    flags = body.model_dump(exclude={"task", "dry_run", "preview", "latest"})
    report = clear_mark_cancel.clear(
        cluster,
        caller,
        dag_id,
        run_id,
        Selection(body.task, **flags),
        latest=body.latest,
        preview=body.preview,
        dry_run=body.dry_run,
    )
    return _effect(report)


@router.post("/{run_id}/mark")
def mark(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, run_id: str, body: MarkRequest
) -> Effect:
    """Sets the state of a task or group, and stops it if it runs. What follows is decided anew."""
    selection = Selection(body.task, body.map_index, body.downstream, upstream=body.upstream)
    command = Mark(selection, TaskState(body.state), preview=body.preview)
    report = clear_mark_cancel.apply(cluster, caller, dag_id, run_id, command, dry_run=body.dry_run)
    return _effect(report)


@router.post("/{run_id}/cancel")
def cancel(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    run_id: str,
    body: Previewed | None = None,
) -> Effect:
    """Cancels a run: it kills what runs, and fails what has not ended.

    Teardowns run, unless it is called again.
    """
    body = body or Previewed()
    command = Cancel(preview=body.preview)
    report = clear_mark_cancel.apply(cluster, caller, dag_id, run_id, command, dry_run=body.dry_run)
    return _effect(report)


def _effect(report: clear_mark_cancel.CommandReport) -> Effect:
    effects = report.effects
    return {
        "tasks": effects.tasks,
        "added": effects.added,
        "removed": effects.removed,
        "released": effects.released,
        "teardowns": effects.teardowns,
        "linked": linked_runs(effects),
        "unfollowed": effects.unfollowed,
        "consequences": effects.consequences,
        "version": report.version,
        "newest_version": report.newest_version,
        "preview": report.preview,
        "applied": report.applied,
    }
