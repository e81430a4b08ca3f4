"""The background jobs that load a stored version of a bundle: all of it, or some files again."""

from collections.abc import Callable, Collection
from pathlib import Path

from msgspec.structs import replace

from orchestrator.bundle import requirements
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.spec.changes import any_changed
from orchestrator.core.spec.dag import Reads
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.spec.reloads import by_id
from orchestrator.protocol.cluster.bundles import (
    FilesRefreshed,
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
from workers.loading.dag_files import LoadedBundle, load_files


def load_version(
    context: WorkerContext, version_id: int, is_last_resort: Callable[[], bool]
) -> VersionLoaded:
    """Load all of a version. A reload changes no DAG while a secrets backend is failing."""
    plan = context.cluster.call(PlanLoad(version_id))
    loaded = _load_here_or_elsewhere(context, plan, is_last_resort, None)
    errors = tuple(
        LoadError(file, None, outage)
        for file, report in loaded.by_file.items()
        if plan.is_reload and not report.errors and (outage := _backend_outage(report))
        if any_changed(loaded.known.get(file, {}), by_id(report.dags))
    )
    report = loaded.report
    if errors:
        report = replace(report, errors=(*report.errors, *errors), broken_files={})
    return VersionLoaded(report, loaded.libraries, loaded.variables_read)


def _load_here_or_elsewhere(
    context: WorkerContext,
    plan: LoadPlan,
    is_last_resort: Callable[[], bool],
    only: Collection[str] | None,
) -> LoadedBundle:
    """Install a version's requirements, and load all its files, or `only` some.

    A fault of this machine raises CannotStart, so that another worker may try. If none is left to,
    it is a load error.
    """
    try:
        return _load(context, plan, only)
    except (Unreachable, OSError) as error:
        if context.gives_work_back and not is_last_resort():
            version = CodeVersion("bundle version", plan.version_id)
            raise context.problems.add(version, error, probe=None) from error
        return LoadedBundle.failed(plan.code.target, f"No worker could load it: {error}")


def _load(context: WorkerContext, plan: LoadPlan, only: Collection[str] | None) -> LoadedBundle:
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
        only,
        plan.failing,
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
    loaded = _load_here_or_elsewhere(context, how, is_last_resort, plan.files)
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
                errors[file] = _backend_outage(report)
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


def _backend_outage(report: LoadReport) -> str | None:
    """Why a load's changes cannot be trusted: it may have had a default in place of a secret."""
    failures = (each.message for each in report.warnings if each.code == "secrets-backend")
    return next((f"{failure} That load's changes are not taken." for failure in failures), None)
