"""The Cluster page, and those for admins."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Depends, Response

from orchestrator.core.permissions import Role
from orchestrator.core.scheduling.admission import Limit
from orchestrator.services.cluster import slot_usage
from orchestrator.store.access.tokens import Token
from orchestrator.store.cluster import leadership, workers
from orchestrator.web.api.routes import connections, tokens
from orchestrator.web.api.routes import pools as capacity
from orchestrator.web.dependencies import Cluster, Paging, require_role
from orchestrator.web.pages.flower_link import flower_url
from orchestrator.web.pages.page_request import Visit

router = APIRouter(prefix="/cluster", include_in_schema=False)

_USUAL_FLOWER_PORT = 5555


class Queue(NamedTuple):
    name: str
    workers: int
    slots: int
    running: int
    waiting: int


def _admin(visit: Visit) -> Token:
    require_role(visit.token, Role.ADMIN)
    return visit.token


Admin = Annotated[Token, Depends(_admin)]


@router.get("")
def cluster_page(cluster: Cluster, visit: Visit) -> Response:
    with cluster.database.connect() as db:
        roster, leader = workers.list_all(db), leadership.current(db)
        now = slot_usage.measure(db, cluster.graphs)
        pools = capacity.pool_views(db, now)
        running = slot_usage.running_by_queue(db, cluster.graphs)
    names = {limit.name for limit in (*now.sizes, *now.waiting) if limit.kind == "queue"}
    queues = []
    for name in sorted(names):
        serving = [worker.capacity.slots for worker in roster if name in worker.queues]
        waiting = now.waiting[Limit("queue", name)]
        queues.append(Queue(name, len(serving), sum(serving), running[name], waiting))
    nearby = visit.request.base_url.replace(port=_USUAL_FLOWER_PORT)
    return visit.page(
        "cluster.html",
        workers=roster,
        leader=leader,
        queues=queues,
        pools=pools,
        flower=flower_url() or nearby,
    )


@router.get("/connections")
def connections_page(cluster: Cluster, visit: Visit, admin: Admin, page: Paging) -> Response:
    found = connections.list_connections(cluster, admin, page)
    return visit.page("connections.html", page=page, records=found)


@router.get("/variables")
def variables_page(cluster: Cluster, visit: Visit, admin: Admin, page: Paging) -> Response:
    found = connections.list_variables(cluster, admin, page)
    return visit.page("variables.html", page=page, records=found)


@router.get("/tokens")
def tokens_page(cluster: Cluster, visit: Visit, admin: Admin, page: Paging) -> Response:
    return visit.page("tokens.html", page=page, records=tokens.list_tokens(cluster, admin, page))


@router.get("/audit")
def audit_page(
    cluster: Cluster, visit: Visit, admin: Admin, page: Paging, actor: str = "", target: str = ""
) -> Response:
    found = tokens.audit_trail(cluster, admin, page, actor, target)
    return visit.page("audit.html", page=page, records=found)
