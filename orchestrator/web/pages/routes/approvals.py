"""The list of tasks that wait for a person, and the form that answers one."""

from collections.abc import Mapping

from fastapi import APIRouter, Response

from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.approvals import ApprovalRequest, what_timeout_does
from orchestrator.services.tasks import approvals
from orchestrator.web.dependencies import ClusterDep, MapIndex, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.param_form import fields_for, filled_in, value_of

router = APIRouter(include_in_schema=False)


@router.get("/approvals")
def approvals_page(cluster: ClusterDep, request: PageRequestDep, paging: PagingDep) -> Response:
    found = approvals.list_open(cluster, request.caller, None)
    page = paging.within(len(found))
    return request.render("approvals.html", page=page, records=page.of(found), total=len(found))


@router.get("/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/required_actions")
def approval_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    """The address is Airflow's, as is the query with which a notifier's link fills the form in."""
    approval, refusal = approvals.get_latest(
        cluster, request.caller, dag_id, run_id, task_id, map_index
    )
    asked, query = approval.request, request.http.query_params
    params = {name: filled_in(param, query.get(name)) for name, param in asked.params.items()}
    return request.render(
        "approval.html",
        approval=approval,
        refusal=refusal,
        fields=fields_for(params),
        chosen=_chosen(asked, query),
        at_timeout=what_timeout_does(asked),
    )


def _chosen(asked: ApprovalRequest, query: Mapping[str, str]) -> list[str]:
    linked = value_of(query.get("_options", "[]"))
    wanted = linked if isinstance(linked, list) else [linked]
    return [each for each in asked.options if each in wanted] or list(asked.defaults or ())
