"""Planning a refresh, which loads again the files that read the outside, and storing its result.

A refresh makes a new version of its bundle only if one of those files now builds something else.
"""

import logging
from collections.abc import Mapping

import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.core.spec.changes import compare
from orchestrator.core.spec.dag import DagSpec, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.spec.reloads import by_id
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.background_jobs import LoadVersion, PlanRefresh, Refresh
from orchestrator.protocol.cluster.bundles import FilesRefreshed, RefreshPlan, VersionLoaded
from orchestrator.services.bundles import activation, load_requests, verdicts
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Handlers, OpenStore
from orchestrator.store.bundles import bundles, dags, refreshes
from orchestrator.store.bundles.records import Bundle, Dag, LoadResult, Version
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
    known = dags.list_all(db, job.bundle_id)
    if job.kept_in:
        version: Version | None = bundles.version(db, job.kept_in)
    else:
        version = bundles.current_version(db, job.bundle_id)
    ours = {dag.dag_id for dag in _covered(job, known) if dag.summary.queue == job.queue}
    waiting = [run for run in waiting if run.dag_id in ours]
    present = [dag for dag in _covered(job, known) if dag.present]
    others = {dag.dag_id for dag in present} - ours
    if version is None:
        return RefreshPlan(None, set(), waiting, others)
    if version.outside_files is None:
        every = {dag.summary.file for dag in present} if job.kept_in else None
        return RefreshPlan(version.id, every, waiting, others)
    due = {job.dag_id, *(run.dag_id for run in waiting)} & ours
    files = {dag.summary.file for dag in present if dag.dag_id in due}
    if job.periodic:
        files |= _periodic_files(db, job, version.outside_files, present)
    return RefreshPlan(version.id, files, waiting, others)


def _covered(job: Refresh, known: list[Dag]) -> list[Dag]:
    """The DAGs that run the code which the job loads: the current one, or an earlier one."""
    return [dag for dag in known if dag.kept_in == job.kept_in]


def _periodic_files(
    db: sa.Connection, job: Refresh, outside: Mapping[str, Reads], present: list[Dag]
) -> set[str]:
    """Choose the queue's files that read the outside, or an environment that may have changed."""
    files = {d.dag_id: d.summary.file for d in present if d.summary.queue == job.queue}
    with_new_worker = refreshes.with_new_worker(db, job.bundle_id)
    stale = {file for dag_id, file in files.items() if dag_id in with_new_worker}
    # Files that define no DAG as yet go with the first queue.
    first = min((d.summary.queue for d in present), key=str, default=None)
    is_first = job.queue == first and not job.kept_in
    without_dags = outside.keys() - {dag.summary.file for dag in present} if is_first else set()
    return {
        file
        for file in outside.keys() & {*files.values(), *without_dags}
        if outside[file] is Reads.OUTSIDE or file in stale or (stale and file in without_dags)
    }


def finish_refresh(db: sa.Connection, job: Refresh, result: FilesRefreshed) -> None:
    """Store what the files now build, and let the runs start that waited for that."""
    plan, errors = result.plan, dict(result.errors)
    known = _covered(job, dags.list_all(db, job.bundle_id))
    if result.failure:
        files = {dag.summary.file for dag in known} if plan.files is None else plan.files
        errors = dict.fromkeys(files, result.failure)
    elif errors and plan.version_id:
        if result.changed:
            bundles.lock_all(db)
        bundle = bundles.lock(db, job.bundle_id)
        if job.kept_in:
            known = _covered(job, dags.list_all(db, job.bundle_id))  # again, under the lock
            errors |= _store_kept_files(db, bundle, bundles.version(db, job.kept_in), result, known)
        elif bundle.version_id == plan.version_id:
            errors |= _store_files(db, bundles.version(db, plan.version_id), result)
        else:
            jobs.add(db, job)  # for the version that has become current meanwhile
            return
    for file, cause in errors.items():
        if cause is not None:
            log.warning("%s did not load again: %s", file, cause)
    causes = {d.dag_id: cause for d in known if (cause := errors.get(d.summary.file)) is not None}
    tried = [d.dag_id for d in known if d.summary.queue == job.queue and d.summary.file in errors]
    refreshes.record_loads(db, tried, causes)
    # The plan comes back from a worker, which has a say over the runs of this bundle alone.
    own = set(refreshes.waiting_runs(db, job.bundle_id))
    refreshes.pin(db, [run for run in plan.waiting_runs if run in own], causes)
    # A submission has meanwhile kept their DAG on other code than was loaded, or ended that.
    moved = {run.dag_id for run in own.difference(plan.waiting_runs)}
    for dag in dags.list_all(db, job.bundle_id) if moved else ():
        if dag.dag_id in moved and dag.kept_in != job.kept_in:
            load_requests.refresh_for_runs(db, dag.dag_id, has_new_runs=False)


def _store_files(db: sa.Connection, version: Version, result: FilesRefreshed) -> dict[str, str]:
    """Make a new version of the files that changed. Returns why it refused any of them."""
    outside = {**(version.outside_files or {}), **result.outside_files}
    activation.set_outside_files(db, version.bundle_id, version.id, outside)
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
        kept = tuple(dag.dag_id for dag in dags.list_all(db, version.bundle_id) if dag.kept_in)
        whole = LoadReport(
            every,
            version.result.errors,
            tuple(dict.fromkeys(warnings)),
            outside_files=outside,
            broken_files=dict.fromkeys(version.result.broken_files, kept),
        )
        actor = f"a change in what {min(changed)} reads"
        added = bundles.add_version(db, version.bundle_id, version.code, actor, version.id)
        # The older revision of a Variable stays, since other files may still have to follow it.
        read = result.variables_read | version.variables_read
        libraries = {file: tuple(names) for file, names in version.libraries.items()}
        found = VersionLoaded(whole, libraries | result.libraries, read)
        activation.finish_load(db, LoadVersion(added), found, whole=False)
    return refused


def _store_kept_files(
    db: sa.Connection, bundle: Bundle, version: Version, result: FilesRefreshed, kept: list[Dag]
) -> dict[str, str]:
    """As `_store_files`, for the DAGs that are kept on an earlier version.

    They get a version to themselves, with the same code, which never becomes the bundle's own.
    """
    stored, ours = dags.specs_by_file(db, version.id), {dag.dag_id for dag in kept}
    specs, refused = {dag.summary.file: stored[dag.summary.file] for dag in kept}, {}
    before = {dag_id: spec for of_file in specs.values() for dag_id, spec in of_file.items()}
    for file in result.changed.keys() & specs.keys():
        if clashes := _id_clashes(db, version, specs, file, result.changed[file]):
            refused[file] = clashes[0]
        else:
            specs[file] = by_id(result.changed[file].dags)
    after = {dag_id: spec for of_file in specs.values() for dag_id, spec in of_file.items()}
    # Old code brings back no DAG that was deleted, and takes none from newer code.
    elsewhere = {dag.dag_id for dag in dags.list_all(db, bundle.id) if dag.present}
    taken = (before.keys() | elsewhere) - ours
    changes = tuple(change for change in compare(before, after) if change.dag_id not in taken)
    if any(change.change != "same" for change in changes):
        actor = f"a change in what {min(result.changed)} reads"
        added = bundles.add_version(db, bundle.id, version.code, actor, version.id)
        same = {change.dag_id for change in changes if change.change == "same"}
        until_now = dags.current_specs(db, bundle.id)
        activation.replace_dags(
            db, bundle, added, list(after.values()), kept, taken, until_now, same
        )
        loaded = LoadResult(
            changes, (), version.result.warnings, version.result.narrowed, is_of_kept_dags=True
        )
        libraries = {**version.libraries, **result.libraries}
        bundles.set_load_result(db, added, VersionState.ACCEPTED, loaded, libraries)
        bundles.set_variables_read(db, added, result.variables_read | version.variables_read)
        refreshes.set_outside_files(db, added, (version.outside_files or {}) | result.outside_files)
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
    return [*in_bundle, *(error.message for error in verdicts.spec_errors(db, version, new))]
