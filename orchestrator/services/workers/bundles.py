"""Handing workers a bundle's files, and what they need in order to load it."""

from collections.abc import Iterable

from orchestrator.core.spec.dag import DialectChoice
from orchestrator.core.spec.reloads import pins_of
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.bundles import (
    BundleNeeds,
    BundleVersion,
    DagFile,
    DownloadBundle,
    GetBundleNeeds,
    GetBundleVersion,
    GetDagFile,
    GetFileLoads,
    GetRevisions,
    LoadPlan,
    PlanLoad,
    SetLock,
)
from orchestrator.services.workers import authorization
from orchestrator.services.workers.handlers import Handlers, OpenStore
from orchestrator.store.bundles import archives, bundles, dags, file_loads, version_needs
from orchestrator.store.bundles.records import Dag
from orchestrator.store.secrets import variables

handlers = Handlers()


@handlers.of(GetDagFile)
def get_dag_file(store: OpenStore, request: GetDagFile) -> DagFile:
    authorization.require_dag_version(store, request.dag_version_id)
    spec, version_id = dags.spec_and_version(store.db, request.dag_version_id)
    return DagFile(version_id, spec.file, spec.dialect, pins_of(spec), spec.has_plugins)


@handlers.of(GetBundleVersion)
def get_bundle_version(store: OpenStore, request: GetBundleVersion) -> BundleVersion:
    authorization.require_version(store, request.version_id)
    version = bundles.version(store.db, request.version_id)
    return BundleVersion(version.code, version.libraries)


@handlers.of(DownloadBundle)
def download_bundle(store: OpenStore, request: DownloadBundle) -> bytes:
    authorization.require_archive(store, request.digest)
    return archives.get(store.db, request.digest)


@handlers.of(GetBundleNeeds)
def get_bundle_needs(store: OpenStore, request: GetBundleNeeds) -> BundleNeeds:
    wanted = version_needs.wanted_digests(store.db, request.digests)
    return BundleNeeds(authorization.covered_archives(store).intersection(request.digests), wanted)


@handlers.of(PlanLoad)
def plan_load(store: OpenStore, request: PlanLoad) -> LoadPlan:
    authorization.require_loading(store, request.version_id)
    db = store.db
    version = bundles.version(db, request.version_id)
    loaded_as = version.id if version.state is VersionState.ACCEPTED else version.reload_of
    current = (
        None if loaded_as or version.upgrade else bundles.current_version(db, version.bundle_id)
    )
    listed = dags.list_all(db, version.bundle_id)
    return LoadPlan(
        version.id,
        version.code,
        is_reload=loaded_as is not None,
        current_lock=current.code.lock if current else None,
        earlier=earlier_files(listed, is_new_code=not loaded_as),
        known=dags.specs_by_file(db, loaded_as) if loaded_as else {},
        failing=frozenset(
            dag.summary.file
            for dag in listed
            if loaded_as and (dag.refresh_error or dag.reload_error)
        ).union(bundles.version(db, loaded_as).result.broken_files if loaded_as else ()),
    )


def earlier_files(
    known: Iterable[Dag], *, is_new_code: bool
) -> dict[str, tuple[str, DialectChoice]]:
    """By DAG id, the file and the dialect that a load is to go by."""
    return {
        dag.dag_id: (dag.summary.file, dag.dialect)
        for dag in known
        # A guess that waits for a person has run nothing, so new code need not keep to it.
        if dag.present and not (is_new_code and dag.is_in_doubt)
    }


@handlers.of(GetFileLoads)
def get_file_loads(store: OpenStore, request: GetFileLoads) -> dict[str, bytes]:
    authorization.require_loading(store, request.version_id)
    return file_loads.of_bundle(store.db, bundles.version(store.db, request.version_id).bundle_id)


@handlers.of(GetRevisions)
def get_revisions(store: OpenStore, request: GetRevisions) -> dict[str, str]:
    authorization.require_loading(store, request.version_id)
    team = bundles.version(store.db, request.version_id).team
    return variables.revisions(store.db, request.keys, team)


@handlers.of(SetLock)
def set_lock(store: OpenStore, request: SetLock) -> str:
    authorization.require_loading(store, request.version_id)
    return bundles.set_lock(store.db, request.version_id, request.lock)
