"""`/health`, which needs no token."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from fastapi import APIRouter, Response

from orchestrator.services.cluster.health import OK, UNREACHABLE, check
from orchestrator.web.dependencies import ClusterDep
from orchestrator.web.json_bodies import AsciiJson

router = APIRouter(tags=["monitoring"])

# Threads of its own: a server whose others all wait for something must still say what that is.
_THREADS = ThreadPoolExecutor(40, "health-requests")


@router.get("/health")
async def health(cluster: ClusterDep) -> Response:
    """Reports on the database, the broker, the coordinator and the workers.

    It answers 503 only without the database: otherwise this server can still say what is wrong.
    """
    parts = await asyncio.wrap_future(_THREADS.submit(check, cluster))
    status = OK if set(parts.values()) == {OK} else "unwell"
    is_cut_off = parts["database"].startswith(UNREACHABLE)
    return AsciiJson({"status": status, **parts}, 503 if is_cut_off else 200)
