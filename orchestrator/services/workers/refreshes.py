"""Planning a refresh, which loads again the files that read the outside, and storing its result.

A refresh makes a new version of its bundle only if one of those files now builds something else.
"""

import logging
from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import DagSpec, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.reloads import by_id
from orchestrator.protocol.cluster.background_jobs import PlanRefresh, Refresh
from orchestrator.protocol.cluster.bundles import FilesRefreshed, RefreshPlan
from orchestrator.services.bundles import activation
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Handlers, OpenStore
from orchestrator.store.bundles import bundles, dags, refreshes
from orchestrator.store.bundles.records import Dag, Version
from orchestrator.store.cluster import jobs

log = logging.getLogger(__name__)
handlers = Handlers()


@handlers.of(PlanRefresh)
def plan_refresh(store: OpenStore, request: PlanRefresh) -> RefreshPlan:
    db, job = store.db, authorization.require_job(store, request.hold).decode()
    if not isinstance(job, Refresh):
        raise BadInput("That job is no refresh.")
    # First, so that every one of these runs was due before the load began.
    waiting = refreshes.waiting_runs(db, job.bundle_id)
    version = bundles.current_version(db, job.bundle_id)
    known = dags.list_all(db, job.bundle_id)
    ours = {dag.dag_id for dag in known if dag.summary.queue == job.queue}
    waiting = [run for run in waiting if run.dag_id in ours]
    present = [dag for dag in known if dag.present]
    others = {dag.dag_id for dag in present} - ours
    if version is None:
        return RefreshPlan(None, set(), waiting, others)
    if version.outside_files is None:
        return RefreshPlan(version.id, None, waiting, others)
    due = {job.dag_id, *(run.dag_id for run in waiting)} & ours
    files = {dag.summary.file for dag in present if dag.dag_id in due}
    if job.periodic:
        files |= _periodic_files(db, job, version.outside_files, present)
    return RefreshPlan(version.id, files, waiting, others)


def _periodic_files(
    db: sa.Connection, job: Refresh, outside: Mapping[str, Reads], present: list[Dag]
) -> set[str]:
    """Choose the queue's files that read the outside, or an environment that may have changed."""
    files = {d.dag_id: d.summary.file for d in present if d.summary.queue == job.queue}
    with_new_worker = refreshes.with_new_worker(db, job.bundle_id)
    stale = {file for dag_id, file in files.items() if dag_id in with_new_worker}
    # Files that define no DAG as yet go with the first queue.
    is_first = job.queue == min((d.summary.queue for d in present), key=str, default=None)
    without_dags = outside.keys() - {dag.summary.file for dag in present} if is_first else set()
    return {
        file
        for file in outside.keys() & {*files.values(), *without_dags}
        if outside[file] is Reads.OUTSIDE or file in stale or (stale and file in without_dags)
    }


def finish_refresh(db: sa.Connection, job: Refresh, result: FilesRefreshed) -> None:
    """Store what the files now build, and let the runs start that waited for that."""
    plan, errors = result.plan, dict(result.errors)
    known = dags.list_all(db, job.bundle_id)
    if result.failure:
        files = {dag.summary.file for dag in known} if plan.files is None else plan.files
        errors = dict.fromkeys(files, result.failure)
    elif errors and plan.version_id:
        if result.changed:
            bundles.lock_all(db)
        if bundles.lock(db, job.bundle_id).version_id != plan.version_id:
            jobs.add(db, job)  # for the version that has become current meanwhile
            return
        errors |= _store_files(db, bundles.version(db, plan.version_id), result)
    for file, cause in errors.items():
        if cause is not None:
            log.warning("%s did not load again: %s", file, cause)
    causes = {d.dag_id: cause for d in known if (cause := errors.get(d.summary.file)) is not None}
    tried = [d.dag_id for d in known if d.summary.queue == job.queue and d.summary.file in errors]
    refreshes.record_loads(db, tried, causes)
    # The plan comes back from a worker, which has a say over the runs of this bundle alone.
    own = set(refreshes.waiting_runs(db, job.bundle_id))
    refreshes.pin(db, [run for run in plan.waiting_runs if run in own], causes)


def _store_files(db: sa.Connection, version: Version, result: FilesRefreshed) -> dict[str, str]:
    """Make a new version of the files that changed. Returns why it refused any of them."""
    outside = {**(version.outside_files or {}), **result.outside_files}
    refreshes.set_outside_files(db, version.id, outside)
    if not result.changed:
        return {}
    specs, refused = dags.specs_by_file(db, version.id), {}
    for file, report in result.changed.items():
        if clashes := _id_clashes(db, version, specs, file, report):
            refused[file] = clashes[0]
        else:
            specs[file] = by_id(report.dags)
    if changed := {file: r for file, r in result.changed.items() if file not in refused}:
        warnings = [warning for warning in version.result.warnings if warning.file not in changed]
        warnings += (warning for report in changed.values() for warning in report.warnings)
        every = tuple(spec for of_file in specs.values() for spec in of_file.values())
        whole = LoadReport(every, (), tuple(dict.fromkeys(warnings)), outside_files=outside)
        actor = f"a change in what {min(changed)} reads"
        added = bundles.add_version(db, version.bundle_id, version.code, actor, version.id)
        # The older revision of a Variable stays, since other files may still have to follow it.
        read = result.variables_read | version.variables_read
        libraries = {**version.libraries, **result.libraries}
        activation.finish_load(db, added, whole, libraries, read, whole=False)
    return refused


def _id_clashes(
    db: sa.Connection,
    version: Version,
    specs: Mapping[str, Mapping[str, DagSpec]],
    file: str,
    report: LoadReport,
) -> list[str]:
    """Describe each DAG id of the file that another file, or another bundle, has taken."""
    taken = {dag_id: other for other in specs if other != file for dag_id in specs[other]}
    in_bundle = (
        f"The DAG id {dag_id!r} is defined in both {taken[dag_id]} and {file}."
        for dag_id in by_id(report.dags)
        if dag_id in taken
    )
    new = [spec for spec in report.dags if spec.dag_id not in specs.get(file, {})]
    return [*in_bundle, *(error.message for error in activation.spec_errors(db, version, new))]
