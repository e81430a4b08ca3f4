"""Clearing the runs of a DAG between two dates."""

from fastapi import APIRouter
from pydantic import Field

from orchestrator.core.run_commands.commands import Selection
from orchestrator.core.validation import parse_moment
from orchestrator.services.tasks import range_clears
from orchestrator.web.api.batch_views import BatchView, batch_view
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.api.routes.runs import Previewed
from orchestrator.web.dependencies import ClusterDep

router = APIRouter(tags=["runs"])


class RangeClear(Previewed):
    first: str
    last: str
    tasks: tuple[str, ...] | None = Field(None, description="Tasks or groups. Null for all.")
    downstream: bool = False
    only_failed: bool = False
    latest: bool = Field(False, description="Move the runs that it clears to the newest code.")


@router.post("/dags/{dag_id}/clear")
def clear_range(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: RangeClear
) -> BatchView:
    """Runs tasks again in each run between two dates, both included."""
    batch = range_clears.clear_range(
        cluster,
        caller,
        dag_id,
        parse_moment(body.first),
        parse_moment(body.last),
        Selection(body.tasks, downstream=body.downstream, only_failed=body.only_failed),
        latest=body.latest,
        preview=body.preview,
        dry_run=body.dry_run,
    )
    return batch_view(batch)
