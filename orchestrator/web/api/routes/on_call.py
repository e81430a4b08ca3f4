"""Across all DAGs: their runs, and their failures by cause."""

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from orchestrator.core.errors import TooLarge
from orchestrator.core.reporting.json_views import RunView, iso
from orchestrator.core.reporting.spans import USUAL_SPAN
from orchestrator.core.wording import listed
from orchestrator.services.on_call import failure_groups, rerunning
from orchestrator.services.on_call.scope import ALL_TEAMS
from orchestrator.services.runs import run_queries
from orchestrator.web.api.batch_views import BatchView, batch_view
from orchestrator.web.api.routes.runs import Previewed, WantedRuns
from orchestrator.web.auth.callers import Operator, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import AsciiJson

router = APIRouter(tags=["on call"])


class FailedTask(TypedDict):
    dag_id: str
    run_id: str
    task_id: str
    map_index: int


class NewCode(TypedDict):
    dag_id: str
    team: str
    bundle: str
    version: int
    previous_version: int


class FailureGroup(TypedDict):
    id: str
    cause: str
    count: int
    first_at: str
    last_at: str
    began_with: NewCode | None
    succeeded_at: str | None
    tasks: list[FailedTask]


class RerunRequest(Previewed):
    latest: bool = False


@router.get("/runs", response_model=list[RunView])
def list_all_runs(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, wanted: WantedRuns
) -> Response:
    """Lists the runs of all DAGs, latest first and without `tasks`."""
    return AsciiJson(run_queries.list_runs(cluster, caller, wanted, paging.offset))


@router.get("/failures", response_model=list[FailureGroup])
def list_failures(
    cluster: ClusterDep, caller: Viewer, since: str = USUAL_SPAN, team: str = ALL_TEAMS
) -> Response:
    """Lists the failed tasks of all DAGs, grouped by cause, the largest group first.

    `since` is a length of time, such as `24h`, or a date. `began_with` names the version of the
    code with which a group began, if it did.
    """
    groups, is_whole = failure_groups.list_groups(cluster, caller, since, team)
    if not is_whole:
        most = failure_groups.MOST_FAILURES
        raise TooLarge(f"More than {most:,} tasks have failed in that time. Give a shorter one.")
    return AsciiJson([_view(group) for group in groups])


@router.post("/failures/{group_id}/rerun")
def rerun_failures(
    cluster: ClusterDep,
    caller: Operator,
    group_id: str,
    team: str = ALL_TEAMS,
    body: RerunRequest | None = None,
) -> BatchView:
    """Clears a group's tasks, with what lies below them: on their own code, or the `latest`."""
    asked = (body or RerunRequest()).model_dump()
    batch, not_allowed = rerunning.rerun(cluster, caller, group_id, team, **asked)
    left = f"You may not clear runs of {listed(not_allowed)}, so those stay failed."
    return batch_view(batch, [left] if not_allowed else [])


def _view(group: failure_groups.Group) -> FailureGroup:
    began_with: NewCode | None = None
    if onset := group.course.onset:
        began_with = {
            "dag_id": onset.dag_id,
            "team": onset.new.team,
            "bundle": onset.new.bundle,
            "version": onset.new.number,
            "previous_version": onset.old.number,
        }
    return {
        "id": group.id,
        "cause": group.cause,
        "count": len(group.tasks),
        "first_at": iso(group.first_at),
        "last_at": iso(group.last_at),
        "began_with": began_with,
        "succeeded_at": iso(group.course.succeeded_at),
        "tasks": [
            {"dag_id": t.dag_id, "run_id": t.run_id, "task_id": t.task_id, "map_index": t.map_index}
            for t in group.tasks
        ],
    }
