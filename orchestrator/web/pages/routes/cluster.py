"""The Cluster page, and those for admins."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Response

from orchestrator.core.listing import Page
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import audit_trail, tokens
from orchestrator.services.cluster import monitoring
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.flower_link import link_for
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.paged import Words, read_page

router = APIRouter(prefix="/cluster", include_in_schema=False)


def _admin(request: PageRequestDep) -> Principal:
    request.caller.require(Role.ADMIN)
    return request.caller


_Admin = Annotated[Principal, Depends(_admin)]


@router.get("")
def cluster_page(cluster: ClusterDep, request: PageRequestDep) -> Response:
    capacity = monitoring.get_capacity(cluster, request.caller)
    return request.render("cluster.html", **capacity._asdict(), flower=link_for(request.http))


@router.get("/tokens")
def tokens_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    admin: _Admin,
    paging: PagingDep,
    search: Words = "",
) -> Response:
    page, (found, total) = read_page(
        paging, partial(tokens.search, cluster.database, admin, search)
    )
    return request.render("tokens.html", page=page, records=found, total=total)


@router.get("/audit")
def audit_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    admin: _Admin,
    paging: PagingDep,
    actor: str = "",
    target: str = "",
    search: Words = "",
) -> Response:
    """The trail only grows, so it is counted only to find its last page."""
    wanted = audit_trail.Filter(actor.strip(), target.strip(), search)
    read = partial(audit_trail.list_entries, cluster.database, admin, wanted)
    if not (found := read(Page(paging.limit + 1, paging.offset))) and paging.offset:
        paging = paging.within(audit_trail.count_entries(cluster.database, admin, wanted))
        found = read(Page(paging.limit, paging.offset))
    more = len(found) > paging.limit
    return request.render("audit.html", page=paging, records=found[: paging.limit], more=more)
