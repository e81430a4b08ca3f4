"""The Cluster page, and those for operators and admins."""

from typing import Annotated

from fastapi import APIRouter, Depends, Response

from orchestrator.core.permissions import Principal, Role
from orchestrator.services.access import audit_trail, tokens
from orchestrator.services.cluster import monitoring
from orchestrator.services.secrets import connections, variables
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.flower_link import flower_url
from orchestrator.web.pages.page_request import PageRequestDep

router = APIRouter(prefix="/cluster", include_in_schema=False)

_USUAL_FLOWER_PORT = 5555


def _admin(request: PageRequestDep) -> Principal:
    request.caller.require(Role.ADMIN)
    return request.caller


_Admin = Annotated[Principal, Depends(_admin)]


@router.get("")
def cluster_page(cluster: ClusterDep, request: PageRequestDep) -> Response:
    capacity = monitoring.get_capacity(cluster, request.caller)
    nearby = request.http.base_url.replace(port=_USUAL_FLOWER_PORT, path="/")
    return request.render("cluster.html", **capacity._asdict(), flower=flower_url() or nearby)


@router.get("/connections")
def connections_page(cluster: ClusterDep, request: PageRequestDep, paging: PagingDep) -> Response:
    found = connections.list_summaries(
        cluster, request.caller, limit=paging.limit, offset=paging.offset
    )
    return request.render("connections.html", page=paging, records=found)


@router.get("/variables")
def variables_page(cluster: ClusterDep, request: PageRequestDep, paging: PagingDep) -> Response:
    found = paging.of(variables.list_summaries(cluster, request.caller))
    return request.render("variables.html", page=paging, records=found)


@router.get("/tokens")
def tokens_page(
    cluster: ClusterDep, request: PageRequestDep, admin: _Admin, paging: PagingDep
) -> Response:
    found = paging.of(tokens.list_all(cluster.database, admin))
    return request.render("tokens.html", page=paging, records=found)


@router.get("/audit")
def audit_page(
    cluster: ClusterDep,
    request: PageRequestDep,
    admin: _Admin,
    paging: PagingDep,
    actor: str = "",
    target: str = "",
) -> Response:
    found = audit_trail.list_entries(
        cluster.database,
        admin,
        actor=actor,
        target=target,
        limit=paging.limit,
        offset=paging.offset,
    )
    return request.render("audit.html", page=paging, records=found)
