"""Bundles: submitting, going back, and handing over."""

import hashlib
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa
from fastapi import APIRouter, Path, Request
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from orchestrator.bundle import unpack
from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.inputs import check_name
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.runs.states import VersionState
from orchestrator.core.spec.dag import Dialect, how_to_choose
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.protocol.transport import JOBS
from orchestrator.services.bundles import load_requests
from orchestrator.store.bundles import bundles, dags
from orchestrator.store.cluster import workers
from orchestrator.store.db.columns import current_time
from orchestrator.web.dependencies import (
    Admin,
    Body,
    Cluster,
    Operator,
    Paging,
    Services,
    Viewer,
    require_team,
)

router = APIRouter(tags=["bundles"])

_SLIP_SHOWN_FOR = timedelta(days=1)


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


def _view(version: bundles.Version) -> Submission:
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
    }


_ZIP_BODY = {"requestBody": {"required": True, "content": {"application/zip": {}}}}


@router.post("/bundles/{name}/versions", status_code=202, openapi_extra=_ZIP_BODY)
async def submit(
    request: Request,
    cluster: Cluster,
    caller: Operator,
    name: str,
    root: str,
    target: str = ".",
    airflow: Dialect | None = None,
    team: str | None = None,
    upgrade: bool = False,
) -> Submission:
    """Takes a zip file. Imports start from its folder `root`, and `target` in there is loaded.

    A worker loads it; ask `/submissions/{id}` until its state is no longer `loading`. Its
    requirements keep their versions while they do not change, unless `upgrade` is set.
    """
    owner = check_name("team", team or caller.team)
    require_team(caller, owner)
    check_name("bundle name", name)
    data = await request.body()

    def accept() -> Submission:
        wanted = unpack.check_path(root) / (
            PurePosixPath() if target == "." else unpack.check_path(target)
        )
        if wanted not in unpack.inspect(data):
            raise BadInput(f"The bundle holds no {str(wanted)!r}.")
        code = bundles.Code(hashlib.sha256(data).hexdigest(), root, target, airflow)
        with cluster.change(caller, "submit", f"{owner}/{name}", code.digest[:12]) as db:
            bundles.put_archive(db, code.digest, data)
            bundle_id = bundles.ensure(db, owner, name)
            version_id = load_requests.submit(db, bundle_id, code, caller.name, upgrade=upgrade)
        return _loading(cluster, version_id)

    return await run_in_threadpool(accept)


def _loading(cluster: Services, version_id: int) -> Submission:
    cluster.wakeups.notify(JOBS)
    with cluster.database.connect() as db:
        return _view(bundles.version(db, version_id))


class SubmissionProgress(Submission):
    workers: int


@router.get("/submissions/{submission_id}")
def show_submission(
    cluster: Cluster, _: Viewer, submission_id: Annotated[int, Path(ge=1, le=2**62)]
) -> SubmissionProgress:
    """`workers` counts those that could load it."""
    with cluster.database.connect() as db:
        able = workers.list_not_draining(db)
        view = _view(version := bundles.version(db, submission_id))
        if version.state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
            view["warnings"] = [*view["warnings"], *_stalled_schedules(db, version.bundle_id)]
        return {**view, "workers": len(able)}


def _stalled_schedules(db: sa.Connection, bundle_id: int) -> Iterator[dict[str, Any]]:
    for dag in dags.list_all(db, bundle_id):
        if dag.present and dag.is_stalled:
            message = how_to_choose(dag.dag_id, file := dag.summary.file)
            yield msgspec.to_builtins(
                LoadWarning("choose-airflow", message, file, None, dag.dag_id)
            )


class BundleView(TypedDict):
    team: str
    name: str
    version: int
    dags: list[str]


@router.get("/bundles")
def list_bundles(cluster: Cluster, _: Viewer, page: Paging) -> list[BundleView]:
    """Those that have had a version accepted."""
    with cluster.database.connect() as db:
        return [
            {
                "team": bundle.owner,
                "name": bundle.name,
                "version": bundles.version(db, bundle.version_id or 0).number,
                "dags": [dag.dag_id for dag in dags.list_all(db, bundle.id) if dag.present],
            }
            for bundle in page.of([bundle for bundle in bundles.list_all(db) if bundle.version_id])
        ]


def standing_refusals(db: sa.Connection) -> list[bundles.Version]:
    """A bundle that never loaded may be a slip, such as the wrong folder, that nobody will mend."""
    in_use = {bundle.id for bundle in bundles.list_all(db) if bundle.version_id}
    lately = current_time(db) - _SLIP_SHOWN_FOR
    refused = sorted(bundles.refused_versions(db), key=lambda version: version.id)
    return [v for v in refused if v.bundle_id in in_use or v.submitted_at > lately]


class LoadErrorView(TypedDict):
    team: str
    bundle: str
    file: str
    line: int | None
    message: str


@router.get("/load-errors")
def list_load_errors(cluster: Cluster, _: Viewer, page: Paging) -> list[LoadErrorView]:
    """Of each bundle whose last submission was refused."""
    with cluster.database.connect() as db:
        refused = standing_refusals(db)
    return [
        {"team": v.team, "bundle": v.bundle, "file": e.file, "line": e.line, "message": e.message}
        for v, e in page.of([(v, error) for v in refused for error in v.result.errors])
    ]


@router.get("/dags/{dag_id}/versions")
def list_versions(cluster: Cluster, _: Viewer, page: Paging, dag_id: str) -> list[Submission]:
    """Every submission of the DAG's bundle, newest first."""
    with cluster.database.connect() as db:
        history = bundles.history(db, dags.get(db, dag_id).bundle_id)
    return [_view(version) for version in page.of(history)]


class Rollback(Body):
    version: int | None = None


@router.post("/dags/{dag_id}/rollback", status_code=202)
def rollback(
    cluster: Cluster, caller: Operator, dag_id: str, body: Rollback | None = None
) -> Submission:
    """Submits an earlier version of the DAG's whole bundle again: by default the one before."""
    body = body or Rollback()
    with cluster.change(
        caller, "rollback", dag_id, f"to {body.version or 'the version before'}"
    ) as db:
        dag = dags.get(db, dag_id)
        require_team(caller, dag.team)
        accepted = [
            v for v in bundles.history(db, dag.bundle_id) if v.state is VersionState.ACCEPTED
        ]
        if body.version is None:
            chosen = _version_before(accepted)
        else:
            chosen = next((v for v in accepted if v.number == body.version), None)
        if chosen is None:
            wanted = (
                "earlier version" if body.version is None else f"accepted version {body.version}"
            )
            hint = "`dags versions` lists them, and --to names one."
            raise NotFound(f"The bundle {dag.bundle!r} has no {wanted}. {hint}")
        version_id = load_requests.submit(
            db, dag.bundle_id, chosen.code, caller.name, rollback_to=chosen.id
        )
    return _loading(cluster, version_id)


def _version_before(accepted: list[bundles.Version]) -> bundles.Version | None:
    """Before the current code was submitted, so that going back twice goes two steps back."""
    if not accepted:
        return None
    by_id, origin = {version.id: version for version in accepted}, accepted[0]
    while earlier := by_id.get(origin.rollback_to or origin.reload_of or 0):
        origin = earlier
    return next((v for v in accepted if v.number < origin.number and v.code != origin.code), None)


@router.post("/dags/{dag_id}/reload", status_code=202)
def reload(cluster: Cluster, caller: Operator, dag_id: str) -> Submission:
    """Loads the DAG's bundle again, for files whose graph depends on something outside them."""
    with cluster.change(caller, "reload", dag_id) as db:
        dag = dags.get(db, dag_id)
        require_team(caller, dag.team)
        version_id = load_requests.reload(db, dag.bundle_id, caller.name)
    return _loading(cluster, version_id)


class NewTeam(Body):
    team: str


class NewBundle(NewTeam):
    bundle: str


@router.post("/dags/{dag_id}/transfer", status_code=204)
def transfer_dag(cluster: Cluster, caller: Admin, dag_id: str, body: NewBundle) -> None:
    """Gives a DAG id, with its runs, to another bundle."""
    team, name = check_name("team", body.team), check_name("bundle name", body.bundle)
    with cluster.change(caller, "transfer", dag_id, f"to {team}/{name}") as db:
        bundles.lock_all(db)
        dags.get(db, dag_id)
        dags.transfer(db, dag_id, bundles.ensure(db, team, name))


@router.post("/bundles/{team}/{name}/transfer", status_code=204)
def transfer_bundle(cluster: Cluster, caller: Admin, team: str, name: str, body: NewTeam) -> None:
    """Gives a bundle to another team."""
    with cluster.change(caller, "transfer", f"{team}/{name}", f"to {body.team}") as db:
        bundles.lock_all(db)
        bundles.transfer(db, bundles.get(db, team, name), check_name("team", body.team))
