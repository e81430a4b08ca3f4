"""The list of DAGs, a DAG's runs, and the form that starts one."""

from fastapi import APIRouter, Response

from orchestrator.protocol.questions import FindRuns
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.runs import runs
from orchestrator.web.api.routes.bundles import standing_refusals
from orchestrator.web.dependencies import Cluster, Paging
from orchestrator.web.pages.dag_page import find_subject, warnings_of
from orchestrator.web.pages.page_request import Visit
from orchestrator.web.pages.param_form import fields_for

router = APIRouter(include_in_schema=False)

_RECENT_RUNS = 10


@router.get("/")
def dags_page(
    cluster: Cluster,
    visit: Visit,
    page: Paging,
    search: str = "",
    tag: str = "",
    owner: str = "",
    show: str = "",
) -> Response:
    with cluster.database.connect() as db:
        every = [dag for dag in dags.list_all(db) if dag.present]
        found = [
            dag
            for dag in every
            if search.lower() in f"{dag.dag_id} {dag.summary.description or ''}".lower()
            and tag in ("", *dag.summary.tags)
            and owner in ("", *dag.summary.owners)
            and show in ("", "paused" if dag.paused else "active")
        ]
        shown = page.of(found)
        recent = runs.recent_runs(db, [dag.dag_id for dag in shown], _RECENT_RUNS)
        one_of_each = {dag.bundle_id: dag.dag_version_id for dag in shown}
        versions = {key: bundles.version_of_dag(db, pk) for key, pk in one_of_each.items()}
        refused = standing_refusals(db)
    return visit.page(
        "dags.html",
        dags=shown,
        found=len(found),
        total=len(every),
        page=page,
        recent=recent,
        refused=refused,
        warnings={dag.dag_id: warnings_of(dag, versions[dag.bundle_id]) for dag in shown},
        tags=sorted({tag for dag in every for tag in dag.summary.tags}),
        owners=sorted({owner for dag in every for owner in dag.summary.owners}),
    )


@router.get("/dags/{dag_id}/runs")
def runs_page(cluster: Cluster, visit: Visit, page: Paging, dag_id: str) -> Response:
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id)
        found = runs.find(db, FindRuns(dag_ids=(dag_id,), limit=page.limit + 1), page.offset)
    more = len(found) > page.limit
    return visit.page("runs.html", subject=subject, page=page, runs=found[: page.limit], more=more)


@router.get("/dags/{dag_id}/trigger")
def trigger_page(cluster: Cluster, visit: Visit, dag_id: str) -> Response:
    with cluster.database.connect() as db:
        subject = find_subject(cluster, db, dag_id)
    return visit.page("trigger.html", subject=subject, fields=fields_for(subject.graph.spec.params))
