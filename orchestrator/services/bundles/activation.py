"""Making a loaded version of a bundle its current one: all of it, or nothing."""

from collections.abc import Iterable, Mapping, Sequence, Set

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.scheduling.asset_conditions import keys_in
from orchestrator.core.spec import soundness
from orchestrator.core.spec.changes import any_changed, compare
from orchestrator.core.spec.dag import DEFAULT_QUEUE, DagSpec, Dialect
from orchestrator.core.spec.load_report import LoadError, LoadReport
from orchestrator.core.states import VersionState
from orchestrator.protocol.cluster.bundles import BundleCode
from orchestrator.services.bundles import asset_news, load_requests
from orchestrator.store.bundles import bundles, dags, refreshes
from orchestrator.store.bundles.records import Bundle, Dag, LoadResult, Version
from orchestrator.store.runs import assets, watchers
from orchestrator.store.secrets import variables


def finish_load(
    db: sa.Connection,
    version_id: int,
    report: LoadReport,
    libraries: Mapping[str, Sequence[str]],
    variables_read: Mapping[str, str | None],
    *,
    whole: bool = True,
) -> None:
    """Store what loading a version found, and make it current unless it is refused or not new.

    Unless it is `whole`, most of the report was copied from the version before.
    """
    bundles.lock_all(db)
    version = bundles.version(db, version_id)
    bundle = bundles.lock(db, version.bundle_id)
    known = dags.list_all(db, version.bundle_id)
    current = bundles.current_version(db, version.bundle_id)
    # A reload must not bring back a DAG that someone has deleted or transferred.
    taken = (
        dags.taken_from(db, current.bundle_id, current.id)
        if current and version.reload_of
        else set()
    )

    state, result = _judge(db, version, current, report, known, taken)
    if state is VersionState.ACCEPTED:
        _activate(db, bundle, version, report.dags, known, taken)
    bundles.set_load_result(db, version_id, state, result, libraries)

    if state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
        serving = current.id if current and state is VersionState.UNCHANGED else version_id
        _follow_variables(db, version, serving, variables_read, earlier={})
        refreshes.set_outside_files(db, serving, report.outside_files)
        if whole:
            refreshes.record_loads(db, {spec.dag_id for spec in report.dags} - taken, {})
            bundles.set_reload_error(db, version.bundle_id, None)
    elif result.errors and current and version.reload_of and current.code == version.code:
        # What it read may be what mends it.
        _follow_variables(db, version, current.id, variables_read, earlier=current.variables_read)
        dags.drop_unloaded_choices(db, (dag for dag in known if dag.present))
        # Nobody is waiting for this result, so it has to show on the DAGs.
        error = f"Loading it again failed: {result.errors[0].message}"
        bundles.set_reload_error(db, version.bundle_id, error)


def add_local_version(
    db: sa.Connection,
    name: str,
    root: str,
    dialect: Dialect | None,
    report: LoadReport,
    libraries: Mapping[str, Sequence[str]],
) -> None:
    """Make DAGs current that were loaded in place, by `run` or a test, and have no archive.

    Their assets are not watched unasked: that would take the messages that a cluster waits for.
    """
    unwatched = (
        replace(spec, assets=tuple(replace(asset, watchers=()) for asset in spec.assets))
        for spec in report.dags
    )
    report = replace(report, dags=tuple(unwatched))
    bundles.put_archive(db, "in place", b"")
    code = BundleCode("in place", root, ".", dialect)
    version_id = bundles.add_version(db, bundles.ensure(db, "local", name), code, "local")
    finish_load(db, version_id, report, libraries, {})


def _judge(
    db: sa.Connection,
    version: Version,
    current: Version | None,
    report: LoadReport,
    known: Sequence[Dag],
    taken: Set[str],
) -> tuple[VersionState, LoadResult]:
    """Decide what becomes of a loaded version. It writes nothing."""
    loaded = {spec.dag_id: spec for spec in report.dags}
    after = {dag_id: spec for dag_id, spec in loaded.items() if dag_id not in taken}
    errors = report.errors or spec_errors(db, version, list(after.values()))
    if not (errors or loaded or version.reload_of):
        errors = (LoadError(version.code.target, None, "It defines no DAG."),)
    narrowed = _narrowed((*report.dags, *known))
    if errors:
        return VersionState.REJECTED, LoadResult((), errors, report.warnings, narrowed)
    if _is_superseded(db, version, current):
        return VersionState.SUPERSEDED, LoadResult((), (), report.warnings, narrowed)

    before = {dag.dag_id: dags.spec(db, dag.dag_version_id) for dag in known if dag.present}
    result = LoadResult(compare(before, after), (), report.warnings, narrowed)
    is_same_code = current is not None and current.code == version.code
    if is_same_code and taken <= loaded.keys() and not any_changed(before, after):
        return VersionState.UNCHANGED, result
    return VersionState.ACCEPTED, result


def _narrowed(among: Iterable[DagSpec | Dag]) -> tuple[str, ...]:
    return tuple(sorted({dag.dag_id for dag in among if dag.access_control is not None}))


def _is_superseded(db: sa.Connection, version: Version, current: Version | None) -> bool:
    if version.reload_of is not None:
        return current is None or current.code != version.code
    return bundles.has_later_submission(db, version)


def spec_errors(
    db: sa.Connection, version: Version, specs: Sequence[DagSpec]
) -> tuple[LoadError, ...]:
    """Report each of these DAGs that is unsound, or whose id belongs to another bundle."""
    errors = []
    for spec in specs:
        for flaw in soundness.flaws(spec):
            errors.append(LoadError(spec.file, spec.line, f"DAG {spec.dag_id[:60]!r}: {flaw}."))
        dag = dags.lookup(db, spec.dag_id)
        # A team may move a DAG from one of its bundles to another, once the first has let go.
        if dag and dag.bundle_id != version.bundle_id and (dag.present or dag.team != version.team):
            place = f"the bundle {dag.bundle!r} of {dag.team!r} ({dag.summary.file})"
            if dag.access_control is not None and dag.team != version.team:
                place = "another team"
            message = (
                f"The DAG id {spec.dag_id!r} belongs to {place}. Choose another id, or ask an "
                f"admin to run `orchestrator dags transfer {spec.dag_id} "
                f"{version.team}/{version.bundle}`."
            )
            errors.append(LoadError(spec.file, spec.line, message))
    return tuple(errors)


def _activate(
    db: sa.Connection,
    bundle: Bundle,
    version: Version,
    specs: Sequence[DagSpec],
    known: Sequence[Dag],
    taken: Set[str],
) -> None:
    """Point the bundle and its DAGs at this version."""
    queues = {dag.dag_id: dag.summary.queue for dag in known}
    loaded = {spec.dag_id: spec for spec in specs}
    news = asset_news.new_assets(db, (spec for spec in specs if spec.dag_id not in taken))
    if known:
        watchers.delete_free(db, [dag.dag_id for dag in known])
    for dag_id, spec in sorted(loaded.items()):
        # The spec of a DAG that was taken is stored too, for `taken_from` to find next time.
        dag_version_id = dags.add_version(db, version.id, spec)
        if dag_id not in taken:
            dags.set_current_version(db, bundle, dag_version_id, spec, queues.get(dag_id))
            condition = spec.schedule.assets
            assets.set_consumer(db, dag_id, keys_in(condition) if condition else ())
            if any(asset.watchers for asset in spec.assets):
                queue = dags.get(db, dag_id).summary.queue or DEFAULT_QUEUE
                watchers.add(db, dag_id, dag_version_id, spec.assets, queue)
    dags.set_absent(db, [dag.dag_id for dag in known if dag.present and dag.dag_id not in loaded])
    bundles.set_current_version(db, version.bundle_id, version.id)
    asset_news.tell(db, news)


def _follow_variables(
    db: sa.Connection,
    loaded: Version,
    serving: int,
    read: Mapping[str, str | None],
    earlier: Mapping[str, str | None],
) -> None:
    """Record which Variables the `serving` version depends on, and reload if one has changed."""
    bundles.set_variables_read(db, serving, {**earlier, **read})
    revisions = variables.revisions(db, read, loaded.team)
    if any(revisions.get(key) != seen for key, seen in read.items()):
        actor = "a Variable that changed during loading"
        load_requests.submit(db, loaded.bundle_id, loaded.code, actor, reload_of=serving)
