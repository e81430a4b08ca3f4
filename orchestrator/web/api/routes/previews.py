"""Previews: what submitting a bundle would change."""

from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Path, Request
from fastapi.concurrency import run_in_threadpool

from orchestrator.services.bundles import submitting
from orchestrator.services.previews import previewing
from orchestrator.web.api.routes.bundles import ZIP_BODY, Options
from orchestrator.web.auth.callers import Operator
from orchestrator.web.dependencies import ClusterDep

router = APIRouter(tags=["bundles"])


@router.post("/bundles/{name}/previews", status_code=202, openapi_extra=ZIP_BODY)
async def preview(
    request: Request,
    cluster: ClusterDep,
    caller: Operator,
    name: str,
    options: Options,
    team: str | None = None,
) -> dict[str, Any]:
    """Has a worker load a zip file as if it were submitted, and changes nothing.

    Ask `/previews/{id}` until its state is no longer `loading`.
    """
    submitting.check_submitter(caller, team, name)  # before a byte of the upload is read
    archive = await request.body()
    started = await run_in_threadpool(
        previewing.start, cluster, caller, name, archive, team, options
    )
    return dict(msgspec.to_builtins(started))


@router.get("/previews/{preview_id}")
def show_preview(
    cluster: ClusterDep, caller: Operator, preview_id: Annotated[int, Path(ge=1, le=2**62)]
) -> dict[str, Any]:
    """Returns what submitting the code of a preview would change, once a worker has loaded it.

    Its `state` is then the one that the submission would end in. It is kept for an hour.
    """
    return dict(msgspec.to_builtins(previewing.get(cluster, caller, preview_id)))
