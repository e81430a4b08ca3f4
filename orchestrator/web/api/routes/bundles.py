"""Bundles: submitting, going back, and handing over."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Path, Request
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from orchestrator.core.reporting.json_views import iso
from orchestrator.core.states import VersionState
from orchestrator.services.bundles import bundle_queries, submitting
from orchestrator.store.bundles.records import Version
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.auth.callers import Admin, Operator, Viewer
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import Body

router = APIRouter(tags=["bundles"])


class Submission(TypedDict):
    id: int
    team: str
    bundle: str
    version: int
    state: VersionState
    digest: str
    lock: list[str]
    submitted_by: str
    submitted_at: str
    changes: Sequence[dict[str, Any]]
    errors: Sequence[dict[str, Any]]
    warnings: Sequence[dict[str, Any]]
    broken_files: Sequence[str]


def _view(version: Version) -> Submission:
    return {
        "id": version.id,
        "team": version.team,
        "bundle": version.bundle,
        "version": version.number,
        "state": version.state,
        "digest": version.code.digest,
        "lock": (version.code.lock or "").splitlines()[1:],
        "submitted_by": version.submitted_by,
        "submitted_at": iso(version.submitted_at),
        "changes": msgspec.to_builtins(version.result.changes),
        "errors": msgspec.to_builtins(version.result.errors),
        "warnings": msgspec.to_builtins(version.result.warnings),
        "broken_files": version.result.broken_files,
    }


ZIP_BODY = {"requestBody": {"required": True, "content": {"application/zip": {}}}}
Options = Annotated[submitting.Options, Depends()]


@router.post("/bundles/{name}/versions", status_code=202, openapi_extra=ZIP_BODY)
async def submit(
    request: Request,
    cluster: ClusterDep,
    caller: Operator,
    name: str,
    options: Options,
    team: str | None = None,
) -> Submission:
    """Submits a zip file of DAG files as the next version of a bundle.

    A worker loads it; ask `/submissions/{id}` until its state is no longer `loading`. Its
    requirements keep their versions while they do not change, unless `upgrade` is set. With
    `paused`, new DAGs start paused even if they ask not to.
    """
    submitting.check_submitter(caller, team, name)  # before a byte of the upload is read
    archive = await request.body()
    version = await run_in_threadpool(
        submitting.submit, cluster, caller, name, archive, team, options
    )
    return _view(version)


class SubmissionProgress(Submission):
    workers: int
    worker_team: str | None


@router.get("/submissions/{submission_id}")
def show_submission(
    cluster: ClusterDep, caller: Viewer, submission_id: Annotated[int, Path(ge=1, le=2**62)]
) -> SubmissionProgress:
    """Returns how far a submission has come, and what loading it found.

    `workers` counts those that could load it: the own ones of `worker_team`, or shared ones.
    """
    version, warnings, workers, team = bundle_queries.get_progress(cluster, caller, submission_id)
    shown = msgspec.to_builtins(warnings)
    return {**_view(version), "warnings": shown, "workers": workers, "worker_team": team}


class BundleView(TypedDict):
    team: str
    name: str
    version: int
    dags: list[str]


@router.get("/bundles")
def list_bundles(cluster: ClusterDep, caller: Viewer, paging: PagingDep) -> list[BundleView]:
    """Lists the bundles that have had a version accepted."""
    found = bundle_queries.list_bundles(cluster, caller, limit=paging.limit, offset=paging.offset)
    return [
        {"team": b.team, "name": b.name, "version": b.version, "dags": b.dag_ids} for b in found
    ]


class LoadErrorView(TypedDict):
    team: str
    bundle: str
    file: str
    line: int | None
    message: str


@router.get("/load-errors")
def list_load_errors(cluster: ClusterDep, caller: Viewer, paging: PagingDep) -> list[LoadErrorView]:
    """Lists the errors of each bundle whose last submission did not load, in whole or part."""
    refused = bundle_queries.list_failing(cluster, caller)
    return [
        {"team": v.team, "bundle": v.bundle, "file": e.file, "line": e.line, "message": e.message}
        for v, e in paging.of([(v, error) for v in refused for error in v.result.errors])
    ]


@router.get("/dags/{dag_id}/versions")
def list_versions(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, dag_id: str, whole_bundle: bool = False
) -> list[Submission]:
    """Lists the submissions of the DAG's bundle that may concern it, newest first."""
    history = bundle_queries.list_versions(cluster, caller, dag_id, whole_bundle=whole_bundle)
    return [_view(version) for version in paging.of(history)]


class Rollback(Body):
    version: int | None = None


@router.post("/dags/{dag_id}/rollback", status_code=202)
def rollback(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: Rollback | None = None
) -> Submission:
    """Submits an earlier version of the DAG's whole bundle again: by default the one before."""
    return _view(submitting.roll_back(cluster, caller, dag_id, body.version if body else None))


@router.post("/dags/{dag_id}/reload", status_code=202)
def reload(cluster: ClusterDep, caller: DagOperator, dag_id: str) -> Submission:
    """Loads the DAG's bundle again, for files whose graph depends on something outside them."""
    return _view(submitting.reload(cluster, caller, dag_id))


class NewTeam(Body):
    team: str


class NewBundle(NewTeam):
    bundle: str


@router.post("/dags/{dag_id}/transfer", status_code=204)
def transfer_dag(cluster: ClusterDep, caller: Admin, dag_id: str, body: NewBundle) -> None:
    """Gives a DAG id, with its runs, to another bundle."""
    submitting.transfer_dag(cluster, caller, dag_id, body.team, body.bundle)


@router.post("/bundles/{team}/{name}/transfer", status_code=204)
def transfer_bundle(
    cluster: ClusterDep, caller: Admin, team: str, name: str, body: NewTeam
) -> None:
    """Gives a bundle to another team."""
    submitting.transfer_bundle(cluster, caller, team, name, body.team)
