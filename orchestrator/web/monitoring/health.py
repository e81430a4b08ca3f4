"""`/health`, which needs no token."""

from fastapi import APIRouter, Response

from orchestrator.services.cluster.health import OK, UNREACHABLE, check
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.json_bodies import AsciiJson

router = APIRouter(tags=["monitoring"])


@router.get("/health")
def health(cluster: ClusterDep) -> Response:
    """Reports on the database, the broker, the coordinator and the workers.

    It answers 503 only without the database: otherwise this server can still say what is wrong.
    """
    parts = check(cluster)
    status = OK if set(parts.values()) == {OK} else "unwell"
    is_cut_off = parts["database"].startswith(UNREACHABLE)
    return AsciiJson({"status": status, **parts}, 503 if is_cut_off else 200)
