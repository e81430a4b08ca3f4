"""What the authors of a DAG have written about it, its groups and its tasks."""

from fastapi import APIRouter, Response

from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/dags/{dag_id}/docs")
def docs_page(cluster: ClusterDep, request: PageRequestDep, dag_id: str) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    # While it is open, only the heading is kept fresh.
    template = "docs.html" if request.shape_held is None else "dag.html"
    return request.render(template, subject=subject, view="docs")
