"""The audit trail."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.core.listing import Page
from orchestrator.core.reporting.json_views import iso
from orchestrator.services.access.audit_trail import Filter, list_entries
from orchestrator.web.api.common_params import Words
from orchestrator.web.auth.callers import Admin
from orchestrator.web.dependencies import ClusterDep, PagingDep

router = APIRouter(tags=["access"])


class AuditEntry(TypedDict):
    at: str
    actor: str
    action: str
    target: str
    detail: str | None
    dag_id: str | None
    run_id: str | None


@router.get("/audit")
def audit_trail(
    cluster: ClusterDep,
    caller: Admin,
    paging: PagingDep,
    actor: str | None = None,
    target: str | None = None,
    words: Words = "",
) -> list[AuditEntry]:
    """Lists who did what, newest first.

    `actor` and `target` must match whole. A DAG's id as `target` also finds what was done to its
    runs.
    """
    wanted, page = Filter(actor, target, words), Page(paging.limit, paging.offset)
    found = list_entries(cluster.database, caller, wanted, page)
    return [
        {
            "at": iso(entry.at),
            "actor": entry.actor,
            "action": entry.action,
            "target": entry.target,
            "detail": entry.detail,
            "dag_id": entry.dag_id,
            "run_id": entry.run_id,
        }
        for entry in found
    ]
