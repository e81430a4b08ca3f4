"""The first page, which says what needs a look, and the page of one group of failures."""

from fastapi import APIRouter, Response

from orchestrator.core.reporting.spans import USUAL_SPAN
from orchestrator.services.bundles import source_code
from orchestrator.services.on_call import failure_groups, overview
from orchestrator.services.on_call.scope import ALL_TEAMS, OWN_TEAMS
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(include_in_schema=False)


@router.get("/")
def overview_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    since: str = USUAL_SPAN,
    team: str = OWN_TEAMS,
    whole: str = "",
) -> Response:
    """`whole` names a section to show at length."""
    seen = overview.get(cluster, request.caller, since, team)
    return request.render("overview.html", seen=seen, span=since, team=team, whole=whole)


@router.get("/failures/{group_id}")
def failures_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    paging: PagingDep,
    group_id: str,
    team: str = ALL_TEAMS,
) -> Response:
    caller, changes = request.caller, None
    found = failure_groups.get_group(cluster, caller, group_id, team)
    tasks = found.group.tasks if found.group else []
    if found.group and (onset := found.group.course.onset) and not request.is_refresh:
        changes = source_code.compare(cluster, caller, onset.dag_id, onset.old_pk, onset.new_pk)
    page = paging.within(len(tasks))
    return request.render(
        "failures.html", found=found, team=team, changes=changes, page=page, tasks=page.of(tasks)
    )
