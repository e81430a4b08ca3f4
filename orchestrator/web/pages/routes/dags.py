"""The list of DAGs, a DAG's runs, and the form that starts one."""

from fastapi import APIRouter, Response

from orchestrator.services.bundles import bundle_queries
from orchestrator.services.dags import dag_queries
from orchestrator.services.runs import run_queries
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.param_form import fields_for

router = APIRouter(include_in_schema=False)

_RECENT_RUNS = 10


@router.get("/")
@router.get("/dags")
def dags_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    paging: PagingDep,
    search: str = "",
    tag: str = "",
    team: str = "",
    owner: str = "",
    show: str = "",
) -> Response:
    every = dag_queries.list_dags(cluster, request.caller)
    found = [
        dag
        for dag in every
        if search.lower() in f"{dag.dag_id} {dag.summary.description or ''}".lower()
        and tag in ("", *dag.summary.tags)
        and team in ("", dag.team)
        and owner in ("", *dag.summary.owners)
        and show in ("", "paused" if dag.paused else "active")
    ]
    shown = paging.of(found)
    activity = dag_queries.get_activity(cluster, request.caller, shown, recent_runs=_RECENT_RUNS)
    return request.render(
        "dags.html",
        dags=shown,
        found=len(found),
        total=len(every),
        page=paging,
        recent=activity.recent,
        refused=bundle_queries.list_refused(cluster, request.caller),
        warnings=activity.warnings,
        tags=sorted({tag for dag in every for tag in dag.summary.tags}),
        teams=sorted({dag.team for dag in every}),
        owners=sorted({owner for dag in every for owner in dag.summary.owners}),
    )


@router.get("/dags/{dag_id}/runs")
def runs_page(
    cluster: ClusterDep, request: PageRequestDep, paging: PagingDep, dag_id: str
) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    runs, more = run_queries.get_history(
        cluster, request.caller, dag_id, limit=paging.limit, offset=paging.offset
    )
    return request.render("runs.html", subject=subject, page=paging, runs=runs, more=more)


@router.get("/dags/{dag_id}/trigger")
def trigger_page(cluster: ClusterDep, request: PageRequestDep, dag_id: str) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    fields = fields_for(subject.graph.spec.params)
    return request.render("trigger.html", subject=subject, fields=fields)
