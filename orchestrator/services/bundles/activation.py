"""Making a loaded version of a bundle its current one, in one transaction."""

from collections.abc import Mapping, Sequence, Set

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core import struct_json
from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec.dag import AS_BEFORE, DEFAULT_QUEUE, DagSpec, Dialect, Reads
from orchestrator.core.spec.load_report import LoadReport
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.background_jobs import LoadVersion
from orchestrator.protocol.cluster.bundles import BundleCode, VersionLoaded
from orchestrator.services.bundles import asset_news, load_requests, unaffected, verdicts
from orchestrator.store.bundles import archives, bundles, dags, file_loads, refreshes
from orchestrator.store.bundles.records import Bundle, Dag, StoredSpec, Version
from orchestrator.store.runs import assets, watchers
from orchestrator.store.secrets import variables


def finish_load(
    db: sa.Connection, load: LoadVersion, found: VersionLoaded, *, whole: bool = True
) -> None:
    """Store what loading a version found, and make it current unless it is refused or not new.

    Unless it is `whole`, most of the report was copied from the version before.
    """
    version_id, report = load.version_id, found.report
    bundles.lock_all(db)
    version = bundles.version(db, version_id)
    bundle = bundles.lock(db, version.bundle_id)
    file_loads.update(db, bundle.id, found.records)
    known = dags.list_all(db, version.bundle_id)
    current = bundles.current_version(db, version.bundle_id)
    # A reload must not bring back a DAG that someone has deleted or transferred.
    taken = (
        dags.taken_from(db, current.bundle_id, current.id)
        if current and version.reload_of
        else set()
    )

    state, result, specs, stored = verdicts.judge(
        db, version, current, report, known, taken, keep_going=load.keep_going
    )
    if state is VersionState.ACCEPTED:
        _keep(db, bundle, result.kept, known)
        same = unaffected.dag_ids(db, version, current, result.changes, stored, found.files_read)
        replaced = [dag for dag in known if dag.dag_id not in result.kept]
        replace_dags(db, bundle, version.id, specs, replaced, taken, stored, same)
        bundles.set_current_version(db, bundle.id, version.id)
    if state is VersionState.UNCHANGED and load.for_variables and not bundle.reload_error:
        bundles.delete_version(db, version_id)  # nobody waits for it, and it mends no refused one
    else:
        bundles.set_load_result(db, version_id, state, result, found.libraries)

    if state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
        serving = current.id if current and state is VersionState.UNCHANGED else version_id
        kept = [dag for dag in dags.list_all(db, bundle.id) if dag.kept_in] if result.kept else []
        outside = {f: r for f, r in report.outside_files.items() if f not in result.broken_files}
        set_outside_files(db, bundle.id, serving, outside)
        if whole:
            refreshes.record_loads(db, _count_as_loaded(load, found, specs, known) - taken, {})
            bundles.set_reload_error(db, version.bundle_id, None)
        if whole and (version.reload_of or version.rollback_to):
            for dag in {dag.summary.file: dag for dag in kept}.values():
                load_requests.refresh_dag(db, dag)
        _follow_variables(db, version, serving, found.variables_read, _read_for(db, kept))
    elif result.errors and current and version.reload_of and current.code == version.code:
        dags.drop_unloaded_choices(db, (dag for dag in known if dag.present))
        # Nobody is waiting for this result, so it has to show on the DAGs.
        error = f"Loading it again failed: {result.errors[0].message}"
        bundles.set_reload_error(db, version.bundle_id, error)
        # What it read may be what mends it.
        _follow_variables(db, version, current.id, found.variables_read, current.variables_read)


def _count_as_loaded(
    load: LoadVersion, found: VersionLoaded, specs: Sequence[DagSpec], known: Sequence[Dag]
) -> set[str]:
    """The DAGs whose files were loaded, the new ones, and those whose error new code ends."""
    spared = found.files_read.keys() - found.records.keys()
    settled = {dag.dag_id for dag in known if load.for_variables or not dag.refresh_error}
    return {spec.dag_id for spec in specs if spec.file not in spared or spec.dag_id not in settled}


def add_local_version(
    db: sa.Connection,
    name: str,
    root: str,
    dialect: Dialect | None,
    report: LoadReport,
    libraries: dict[str, tuple[str, ...]],
) -> None:
    """Make DAGs current that were loaded in place, by `run` or a test, and have no archive.

    Their assets are not watched unasked: that would take the messages that a cluster waits for.
    """
    unwatched = (
        replace(spec, assets=tuple(replace(asset, watchers=()) for asset in spec.assets))
        for spec in report.dags
    )
    report = replace(report, dags=tuple(unwatched))
    archives.put_whole(db, "in place", b"")
    code = BundleCode("in place", root, ".", dialect)
    version_id = bundles.add_version(db, bundles.ensure(db, "local", name), code, "local")
    finish_load(db, LoadVersion(version_id), VersionLoaded(report, libraries))


def set_outside_files(
    db: sa.Connection, bundle_id: int, version_id: int, files: Mapping[str, Reads]
) -> None:
    """Store which files of a version read the outside, and start or stop the periodic refresh."""
    refreshes.set_outside_files(db, version_id, files)
    is_wanted = bool(files) or any(dag.kept_in for dag in dags.list_all(db, bundle_id))
    refreshes.set_periodic(db, bundle_id, is_wanted)


def replace_dags(
    db: sa.Connection,
    bundle: Bundle,
    version_id: int,
    specs: Sequence[DagSpec],
    known: Sequence[Dag],
    taken: Set[str],
    stored: Mapping[str, StoredSpec],
    same: Set[str],
) -> None:
    """Store specs as part of a version, and put their DAGs in the place of the `known` ones.

    A spec that is `stored` already is shared. For the `same` DAGs the version is no change.
    """
    by_id = {dag.dag_id: dag for dag in known}
    loaded = {spec.dag_id: spec for spec in sorted(specs, key=lambda spec: spec.dag_id)}
    shared = {d for d, spec in loaded.items() if d in stored and _is_alike(stored[d].spec, spec)}
    news = asset_news.new_assets(db, (spec for spec in specs if spec.dag_id not in taken))
    if known:
        watchers.delete_free(db, list(by_id))
    # The spec of a DAG that was taken is stored too, for `taken_from` to find next time.
    parts = {
        dag_id: (
            stored[dag_id].spec_id if dag_id in shared else dags.add_spec(db, spec),
            stored[dag_id].changed_in if dag_id in same else version_id,
        )
        for dag_id, spec in loaded.items()
    }
    pks, carried = dags.add_versions(db, version_id, parts), []
    for dag_id, spec in loaded.items():
        if dag_id in taken:
            continue
        dag = by_id.get(dag_id)
        if dag and dag_id in shared and not _has_to_start_over(dag, spec):
            carried.append(dag_id)
        else:
            _point_at(db, bundle, pks[dag_id], spec, dag.summary.queue if dag else None)
    dags.carry_over(db, version_id, carried)
    dags.set_absent(db, [dag.dag_id for dag in known if dag.present and dag.dag_id not in loaded])
    asset_news.tell(db, news)


def _is_alike(old: DagSpec, new: DagSpec) -> bool:
    """Whether they would be stored alike. To `==`, a default of 1 is one of True."""
    if new.dialect.reason == AS_BEFORE:
        new = replace(new, dialect=replace(new.dialect, reason=old.dialect.reason))
    return old == new and struct_json.encode(old) == struct_json.encode(new)


def _has_to_start_over(dag: Dag, spec: DagSpec) -> bool:
    """Whether more than its runs depends on its code, or new code gives it another chance."""
    has_watchers = any(asset.watchers for asset in spec.assets)
    return bool(dag.problem) or dag.summary.has_custom_timetable or has_watchers


def _keep(db: sa.Connection, bundle: Bundle, kept: Mapping[str, int], known: Sequence[Dag]) -> None:
    """Leave DAGs on earlier code. Only a rollback finds them on another version than that."""
    now_on = {dag.dag_id: dag.dag_version_id for dag in known if dag.present}
    for dag_id, dag_version_id in sorted(kept.items()):
        if now_on.get(dag_id) != dag_version_id:
            watchers.delete_free(db, [dag_id])
            _point_at(db, bundle, dag_version_id, dags.spec(db, dag_version_id), None)


def _point_at(
    db: sa.Connection, bundle: Bundle, dag_version_id: int, spec: DagSpec, earlier_queue: str | None
) -> None:
    dags.set_current_version(db, bundle, dag_version_id, spec, earlier_queue)
    condition = spec.schedule.assets
    assets.set_consumer(db, spec.dag_id, keys_in(condition) if condition else ())
    if any(asset.watchers for asset in spec.assets):
        queue = dags.get(db, spec.dag_id).summary.queue or DEFAULT_QUEUE
        watchers.add(db, spec.dag_id, dag_version_id, spec.assets, queue)


def _read_for(db: sa.Connection, kept: Sequence[Dag]) -> dict[str, str | None]:
    """The Variables that the code of kept DAGs has read, whose changes they have to follow too."""
    earlier = [bundles.version(db, pk) for pk in {dag.kept_in for dag in kept} if pk]
    keys = {key for version in earlier for key in version.variables_read}
    return {**dict.fromkeys(keys), **variables.revisions(db, keys, kept[0].team)} if keys else {}


def _follow_variables(
    db: sa.Connection,
    loaded: Version,
    serving: int,
    read: Mapping[str, str | None],
    earlier: Mapping[str, str | None],
) -> None:
    """Record which Variables the `serving` version depends on, and reload if one has changed."""
    if read or earlier:
        load_requests.hold_variables(db)
    bundles.set_variables_read(db, serving, {**earlier, **read})
    revisions = variables.revisions(db, read, loaded.team)
    if any(revisions.get(key) != seen for key, seen in read.items()):
        actor = "a Variable that changed during loading"
        load_requests.reload_for_variables(db, loaded, serving, actor)
