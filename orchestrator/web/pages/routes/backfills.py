"""Backfills: the list, the page of one, and the forms that run a range of dates or clear it."""

from typing import Annotated

from fastapi import APIRouter, Path, Response

from orchestrator.core.listing import Listed, Page
from orchestrator.core.states import RunState
from orchestrator.services.runs import backfill_queries
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.dag_page import find_subject
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.paged import read_page
from orchestrator.web.pages.param_form import fields_for

router = APIRouter(include_in_schema=False)


@router.get("/backfills")
def backfills_page(
    cluster: ClusterDep, request: PageRequestDep, paging: PagingDep, dag: str = "", show: str = ""
) -> Response:
    def read(page: Page) -> Listed[backfill_queries.Progress]:
        return backfill_queries.list_backfills(
            cluster, request.caller, dag or None, page, newest_first=True, only_open=show == "open"
        )

    shown, found = read_page(paging, read)
    return request.render("backfills.html", found=found, page=shown, dag=dag, show=show)


@router.get("/backfills/{backfill_id}")
def backfill_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    paging: PagingDep,
    backfill_id: Annotated[int, Path(ge=0, lt=2**63)],
    state: RunState | None = None,
) -> Response:
    progress = backfill_queries.get_backfill(cluster, request.caller, backfill_id)
    total = progress.dates[state] if state else progress.dates.total()
    shown = paging.within(total)
    dates = backfill_queries.list_dates(
        cluster, request.caller, backfill_id, state, Page(shown.limit, shown.offset)
    )
    return request.render(
        "backfill.html", progress=progress, dates=dates, page=shown, total=total, state=state
    )


@router.get("/dags/{dag_id}/backfill")
def backfill_form(cluster: ClusterDep, request: PageRequestDep, dag_id: str) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    going = backfill_queries.list_backfills(
        cluster, request.caller, dag_id, Page(5), newest_first=True, only_open=True
    )
    fields = fields_for(subject.graph.spec.params)
    return request.render("backfill_form.html", subject=subject, fields=fields, going=going.items)


@router.get("/dags/{dag_id}/clear")
def range_clear_form(cluster: ClusterDep, request: PageRequestDep, dag_id: str) -> Response:
    subject = find_subject(cluster, request.caller, dag_id)
    # While it is open, only the heading is kept fresh.
    template = "range_clear.html" if request.shape_held is None else "dag.html"
    return request.render(template, subject=subject, view="clear")
