"""Backfills: starting, listing, pausing and cancelling them."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.listing import Page
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.runs.backfills import BackfillRequest, Reprocess
from orchestrator.core.states import RunState
from orchestrator.core.validation import parse_moment
from orchestrator.services.runs import backfill_queries, backfilling
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.api.routes.runs import Previewed
from orchestrator.web.auth.callers import Operator, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["backfills"])

BackfillId = Annotated[int, Path(ge=0, lt=2**63)]


class Backfill(Previewed):
    first: str
    last: str
    conf: dict[str, Any] = {}  # noqa: RUF012
    again: Reprocess = Field(Reprocess.NONE, description="Which of the runs that exist to repeat.")
    latest: bool = Field(False, description="Move those to the newest code.")
    max_active_runs: int | None = Field(None, description="Its own limit, beside the DAG's.")
    backwards: bool = False


class BackfillDate(TypedDict):
    logical_date: str
    run_id: str | None
    backfill_id: int | None
    keeps_older_code: bool
    action: Literal["new", "again", "left"]
    state_before: RunState | None
    preview: str


class BackfillView(TypedDict):
    id: int
    dag_id: str
    state: str
    first: str
    last: str
    again: Reprocess
    max_active_runs: int | None
    backwards: bool
    created_by: str
    created_at: str
    completed_at: str | None
    dates: int
    runs: dict[str, int]
    coordinator_leads: bool


def _view(progress: backfill_queries.Progress) -> BackfillView:
    backfill = progress.backfill
    return {
        "id": backfill.id,
        "dag_id": backfill.dag_id,
        "state": backfill.state,
        "first": iso(backfill.first_date),
        "last": iso(backfill.last_date),
        "again": backfill.reprocess,
        "max_active_runs": backfill.max_active_runs,
        "backwards": backfill.backwards,
        "created_by": backfill.created_by,
        "created_at": iso(backfill.created_at),
        "completed_at": iso(backfill.completed_at),
        "dates": progress.dates.total(),
        "runs": {state: progress.dates[state] for state in RunState},
        "coordinator_leads": progress.has_leader,
    }


@router.post("/dags/{dag_id}/backfills")
def backfill(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: Backfill
) -> list[BackfillDate]:
    """Starts a run for each date of the schedule in a range, and lists those dates.

    A date whose run is left alone has a null `run_id`. The runs that it repeats show their old
    state for as long as the backfill is `clearing`.
    """
    request = BackfillRequest(
        parse_moment(body.first),
        parse_moment(body.last),
        body.conf,
        body.again,
        body.max_active_runs,
        body.backwards,
        body.latest,
    )
    started = backfilling.backfill_dag(
        cluster, caller, dag_id, request, dry_run=body.dry_run, preview=body.preview
    )
    preview = started.preview
    return [
        {
            "logical_date": iso(date.logical_date),
            "run_id": date.run_id,
            "backfill_id": started.backfill_id,
            "keeps_older_code": date.keeps_older_code,
            "action": date.action,
            "state_before": date.state_before,
            "preview": preview,
        }
        for date in started.dates
    ]


@router.get("/backfills")
def list_backfills(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, dag_id: str | None = None
) -> list[BackfillView]:
    """Lists backfills, newest first. `runs` counts by state those that each has made or repeats."""
    page = Page(paging.limit, paging.offset)
    found = backfill_queries.list_backfills(cluster, caller, dag_id, page, newest_first=True)
    return [_view(each) for each in found.items]


@router.get("/backfills/{backfill_id}")
def show_backfill(cluster: ClusterDep, caller: Viewer, backfill_id: BackfillId) -> BackfillView:
    """Returns a backfill and its progress.

    Its `state` is clearing, running, paused, cancelling, cancelled or complete.
    """
    return _view(backfill_queries.get_backfill(cluster, caller, backfill_id))


class BackfillSwitch(Body):
    paused: bool


@router.patch("/backfills/{backfill_id}")
def pause_or_unpause_backfill(
    cluster: ClusterDep, caller: Operator, backfill_id: BackfillId, body: BackfillSwitch
) -> BackfillView:
    """Pauses or resumes a backfill. While it is paused no run starts, and running ones go on."""
    return _view(backfilling.set_paused(cluster, caller, backfill_id, body.paused))


@router.post("/backfills/{backfill_id}/cancel")
def cancel_backfill(cluster: ClusterDep, caller: Operator, backfill_id: BackfillId) -> BackfillView:
    """Cancels a backfill: its queued runs fail, and those that are running go on."""
    return _view(backfilling.cancel(cluster, caller, backfill_id))
