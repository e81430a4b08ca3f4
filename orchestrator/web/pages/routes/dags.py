"""The list of DAGs."""

from datetime import UTC, datetime
from typing import Literal

from fastapi import APIRouter, Response

from orchestrator.core.reporting.spans import USUAL_SPAN
from orchestrator.services.bundles import bundle_queries
from orchestrator.services.dags import dag_queries
from orchestrator.services.on_call import run_browsing
from orchestrator.store.bundles.records import Dag
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)

_RECENT_RUNS = 10
_NEVER = datetime.max.replace(tzinfo=UTC)


@router.get("/dags")
def dags_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    paging: PagingDep,
    search: str = "",
    tag: str = "",
    team: str = "",
    owner: str = "",
    show: Literal["", "active", "paused", "failing"] = "",
    sort: Literal["", "failures", "next"] = "",
) -> Response:
    every, words = dag_queries.list_dags(cluster, request.caller), search.casefold().split()
    failed = run_browsing.count_failed_runs(cluster, request.caller, USUAL_SPAN)
    found = [
        dag
        for dag in every
        if _has_all(dag, words)
        and tag in ("", *dag.summary.tags)
        and team in ("", dag.team)
        and owner in ("", *dag.summary.owners)
        and show in ("", "paused" if dag.paused else "active", dag.dag_id in failed and "failing")
    ]
    if sort == "failures" or (show == "failing" and not sort):
        found.sort(key=lambda dag: -failed.get(dag.dag_id, 0))
    elif sort == "next":
        found.sort(key=lambda dag: (not dag.paused and dag.next_run_at) or _NEVER)
    page = paging.within(len(found))
    shown = page.of(found)
    activity = dag_queries.get_activity(cluster, request.caller, shown, recent_runs=_RECENT_RUNS)
    return request.render(
        "dags.html",
        dags=shown,
        found=len(found),
        total=len(every),
        page=page,
        failed=failed,
        failing=0 if show else sum(dag.dag_id in failed for dag in found),
        recent=activity.recent,
        refused=bundle_queries.list_failing(cluster, request.caller),
        warnings=activity.warnings,
        tags=sorted({tag for dag in every for tag in dag.summary.tags}),
        teams=sorted({dag.team for dag in every}),
        owners=sorted({owner for dag in every for owner in dag.summary.owners}),
    )


def _has_all(dag: Dag, words: list[str]) -> bool:
    """Whether each word is somewhere in what a person may know the DAG by."""
    if not words:
        return True
    known = dag.summary
    names = (dag.dag_id, known.display_name, known.description, known.file, dag.team)
    text = " ".join(filter(None, (*names, *known.tags, *known.owners))).casefold()
    return all(word in text for word in words)
