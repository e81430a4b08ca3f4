"""The background jobs that load a stored version of a bundle: all of it, or some files again."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from orchestrator.bundle import requirements
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.spec.changes import any_changed
from orchestrator.core.spec.dag import Reads
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.spec.reloads import by_id
from orchestrator.protocol.cluster.background_jobs import LoadVersion
from orchestrator.protocol.cluster.bundles import (
    FilesRefreshed,
    GetFileLoads,
    GetRevisions,
    LoadPlan,
    PlanLoad,
    RefreshPlan,
    SetLock,
    VersionLoaded,
)
from workers.bundles.environments import requirements_of
from workers.bundles.requirement_locks import lock_for
from workers.context import WorkerContext
from workers.health import CodeVersion
from workers.loading.dag_files import LoadedBundle, backend_outage, load_files
from workers.loading.earlier_loads import EarlierLoads
from workers.sandbox.preloads import heavy_among


def load_version(
    context: WorkerContext, job: LoadVersion, is_last_resort: Callable[[], bool]
) -> VersionLoaded:
    """Load all of a version. A reload changes no DAG while a secrets backend is failing."""
    plan = context.cluster.call(PlanLoad(job.version_id))
    loaded = _load_here_or_elsewhere(context, plan, is_last_resort, job)
    errors = tuple(
        LoadError(file, None, outage)
        for file, report in loaded.by_file.items()
        if plan.is_reload and not report.errors and (outage := backend_outage(report))
        if any_changed(loaded.known.get(file, {}), by_id(report.dags))
    )
    report = loaded.report
    if errors:
        report = replace(report, errors=(*report.errors, *errors), broken_files={})
    found = VersionLoaded(report, loaded.libraries, loaded.variables_read)
    if loads := loaded.earlier_loads:
        return replace(found, records=loads.renewed, files_read=loads.files_read)
    return found


def _load_here_or_elsewhere(
    context: WorkerContext,
    plan: LoadPlan,
    is_last_resort: Callable[[], bool],
    purpose: LoadVersion | RefreshPlan,
) -> LoadedBundle:
    """Install a version's requirements, and load the files that a job or a refresh is for.

    A fault of this machine raises CannotStart, so that another worker may try. If none is left to,
    it is a load error.
    """
    try:
        return _load(context, plan, purpose)
    except (Unreachable, OSError) as error:
        if context.gives_work_back and not is_last_resort():
            version = CodeVersion("bundle version", plan.version_id)
            raise context.problems.add(version, error, probe=None) from error
        return LoadedBundle.failed(plan.code.target, f"No worker could load it: {error}")


def _load(
    context: WorkerContext, plan: LoadPlan, purpose: LoadVersion | RefreshPlan
) -> LoadedBundle:
    code = plan.code
    root = context.provisioner.root_of(code)
    try:
        python = context.provisioner.python_for(root, _lock_of(context, plan, root))
    except BadInput as error:
        return LoadedBundle.failed(requirements.NAME, str(error))
    return load_files(
        context,
        root,
        code.target,
        python,
        code.dialect,
        plan.earlier,
        plan.known,
        purpose.files if isinstance(purpose, RefreshPlan) else None,
        plan.failing,
        _earlier_loads(context, plan, purpose, root, python),
        _preloadable(context, plan, purpose),
    )


def _preloadable(
    context: WorkerContext, plan: LoadPlan, job: LoadVersion | RefreshPlan
) -> dict[str, tuple[str, ...]]:
    """If runs wait, the slow imports by file, which their attempts will need in a moment anyway.

    Only for the files that read nothing but Variables: the others may read by way of an import.
    """
    if not (isinstance(job, RefreshPlan) and job.waiting_runs and job.files):
        return {}
    of = {
        file: context.provisioner.libraries_of(plan.version_id, file)
        for file in job.files & plan.known.keys()
        if all(s.reads is Reads.VARIABLES and not s.ids_vary for s in plan.known[file].values())
    }
    return {file: libraries for file, libraries in of.items() if heavy_among(libraries)}


def _earlier_loads(
    context: WorkerContext,
    plan: LoadPlan,
    job: LoadVersion | RefreshPlan,
    root: Path,
    python: str,
) -> EarlierLoads | None:
    """A reload that a person has asked for takes over nothing, but it leaves records too."""
    if context.installation is None or isinstance(job, RefreshPlan):
        return None
    call, code = context.cluster.call, plan.code
    packages = Path(python).parents[1].name  # a digest of its requirements and their lock
    return EarlierLoads(
        root.parents[code.root.count("/")],
        f"{context.installation.digest()} {packages} {code.root}",
        {} if plan.is_reload and not job.for_variables else call(GetFileLoads(plan.version_id)),
        lambda keys: call(GetRevisions(plan.version_id, keys)),
        despite_outside=job.for_variables,
    )


def _lock_of(context: WorkerContext, plan: LoadPlan, root: Path) -> str | None:
    """Return the version's own lock, else the current one if it still fits, else a new one."""
    if plan.is_reload or plan.code.lock or (wanted := requirements_of(root)) is None:
        return plan.code.lock
    return context.cluster.call(SetLock(plan.version_id, lock_for(wanted, plan.current_lock)))


def refresh_files(
    context: WorkerContext, plan: RefreshPlan, is_last_resort: Callable[[], bool]
) -> FilesRefreshed:
    """Load again the files that read the outside, and find those that now build something else."""
    if plan.version_id is None or plan.files == set():
        return FilesRefreshed(plan)
    how = context.cluster.call(PlanLoad(plan.version_id))
    loaded = _load_here_or_elsewhere(context, how, is_last_resort, plan)
    if not loaded.by_file and (failures := loaded.report.errors):
        return FilesRefreshed(plan, failure=failures[0].message)
    errors: dict[str, str | None] = {}
    outside: dict[str, Reads] = {}
    changed: dict[str, LoadReport] = {}
    for file, report in loaded.by_file.items():
        errors[file] = report.errors[0].message if report.errors else None
        if report.errors and plan.files is None:
            outside[file] = Reads.OUTSIDE  # it may be failing on what it reads, and is tried again
        outside |= report.outside_files
        # The first release did not store `access_control`.
        is_narrowed = any(spec.access_control is not None for spec in report.dags)
        if not report.errors and (report.outside_files or plan.files is not None or is_narrowed):
            known = loaded.known.get(file, {})
            kept = (spec for spec in known.values() if spec.dag_id in plan.other_queues_dags)
            ours = (spec for spec in report.dags if spec.dag_id not in plan.other_queues_dags)
            if any_changed(known, by_id(specs := (*kept, *ours))):
                errors[file] = backend_outage(report)
                if errors[file] is None:
                    changed[file] = replace(report, dags=specs)
    return FilesRefreshed(
        plan,
        errors=errors,
        changed=changed,
        outside_files=outside,
        libraries=loaded.libraries,
        variables_read=loaded.variables_read,
    )
