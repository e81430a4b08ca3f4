"""Loading a version of a bundle on this worker, unless the worker is too unwell for it."""

from collections.abc import Collection
from pathlib import Path

from orchestrator.bundle import requirements
from orchestrator.core.errors import BadInput, Unreachable
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.states import VersionState
from orchestrator.store.bundles import bundles, dags
from workers.bundles.environments import requirements_of
from workers.bundles.file_loading import Loaded, load
from workers.bundles.lock_files import lock_for
from workers.context import Site
from workers.health import Subject


def load_version(
    site: Site, version: bundles.Version, only: Collection[str] | None = None, *, give_up: bool
) -> Loaded:
    """Raises Unwell, so that another worker may try. With `give_up` that is a load error."""
    try:
        return _load(site, version, only)
    except (Unreachable, OSError) as error:
        if give_up or site.ailments is None:
            message = f"No worker could load it: {error}"
            return Loaded(LoadReport(errors=(LoadError(version.code.target, None, message),)))
        raise site.ailments.note(Subject("bundle version", version.id), error, None) from error


def _load(site: Site, version: bundles.Version, only: Collection[str] | None) -> Loaded:
    again = version.id if version.state is VersionState.ACCEPTED else version.reload_of
    with site.database.connect() as db:
        current = dags.list_all(db, version.bundle_id)
        known = dags.specs_by_file(db, again) if again else {}
    earlier = {
        dag.dag_id: (dag.summary.file, dag.dialect)
        for dag in current
        # A guess that waits for a person has run nothing, so new code need not keep to it.
        if dag.present and (again or not dag.is_in_doubt)
    }
    root = site.code.root_of(version.code)
    try:
        python = site.code.python_for(
            root, version.code.lock if again else _lock(site, version, root)
        )
    except BadInput as error:
        return Loaded(LoadReport(errors=(LoadError(requirements.NAME, None, str(error)),)))
    return load(site, root, version.code.target, python, version.code.dialect, earlier, known, only)


def _lock(site: Site, version: bundles.Version, root: Path) -> str | None:
    """Of a submission: its own if it is a rollback, else the current one's, else a new one."""
    if version.code.lock or (wanted := requirements_of(root)) is None:
        return version.code.lock
    with site.database.connect() as db:
        current = None if version.upgrade else bundles.current_version(db, version.bundle_id)
    lock = lock_for(wanted, current.code.lock if current else None)
    with site.database.transaction() as db:
        return bundles.set_lock(db, version.id, lock)
