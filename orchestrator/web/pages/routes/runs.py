"""The runs of one DAG, and those of all."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from orchestrator.core.listing import Page
from orchestrator.core.states import RunType
from orchestrator.services.on_call import run_browsing
from orchestrator.services.on_call.run_browsing import Filter
from orchestrator.services.tasks import tries
from orchestrator.web.dependencies import ClusterDep, Paging, PagingDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


def _filter(
    team: str = "", state: str = "", run_type: str = "", since: str = "", search: str = ""
) -> Filter:
    return Filter(None, team, state, run_type, since, search)


_FilterDep = Annotated[Filter, Depends(_filter)]


@router.get("/runs")
def all_runs_page(
    cluster: ClusterDep, request: PageRequestDep, paging: PagingDep, chosen: _FilterDep
) -> Response:
    return request.render("all_runs.html", **_listed(cluster, request, paging, chosen))


@router.get("/dags/{dag_id}/runs")
def runs_page(
    cluster: ClusterDep, request: PageRequestDep, paging: PagingDep, chosen: _FilterDep, dag_id: str
) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    listed = _listed(cluster, request, paging, chosen._replace(dag_id=dag_id))
    return request.render("runs.html", subject=subject, **listed)


def _listed(
    cluster: ClusterDep, request: PageRequestDep, paging: Paging, chosen: Filter
) -> dict[str, Any]:
    found = run_browsing.browse(cluster, request.caller, chosen, Page(paging.limit, paging.offset))
    if (page := paging.within(found.total)) != paging:
        return _listed(cluster, request, page, chosen)
    seconds = {run.pk: tries.seconds_open(cluster, request.caller, run) for run in found.runs}
    known = {"states": run_browsing.STATES, "run_types": list(RunType)}
    return {"found": found, "seconds": seconds, "page": page, "chosen": chosen, **known}
