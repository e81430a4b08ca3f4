"""The audit trail."""

from fastapi import APIRouter
from typing_extensions import TypedDict

from orchestrator.core.reporting.json_views import iso
from orchestrator.services.access.audit_trail import list_entries
from orchestrator.web.auth.callers import Admin
from orchestrator.web.dependencies import ClusterDep, PagingDep

router = APIRouter(tags=["access"])


class AuditEntry(TypedDict):
    at: str
    actor: str
    action: str
    target: str
    detail: str | None


@router.get("/audit")
def audit_trail(
    cluster: ClusterDep,
    caller: Admin,
    paging: PagingDep,
    actor: str | None = None,
    target: str | None = None,
) -> list[AuditEntry]:
    """Newest first. A DAG's id as `target` also finds what was done to its runs."""
    found = list_entries(
        cluster.database,
        caller,
        actor=actor,
        target=target,
        limit=paging.limit,
        offset=paging.offset,
    )
    return [
        {
            "at": iso(entry.at),
            "actor": entry.actor,
            "action": entry.action,
            "target": entry.target,
            "detail": entry.detail,
        }
        for entry in found
    ]
