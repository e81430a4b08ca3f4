"""Making a loaded version of a bundle its current one: all of it, or nothing."""

import json
from collections.abc import Mapping, Sequence, Set

import msgspec
import sqlalchemy as sa

from orchestrator.core.assets import keys_in
from orchestrator.core.changes import compare
from orchestrator.core.spec import DagSpec, LoadError, LoadReport
from orchestrator.store import assets, bundles, dags, events, refreshes, tables, variables
from orchestrator.store.bundles import LoadResult, Version
from orchestrator.store.columns import upsert
from orchestrator.store.tables import VersionState, dag_versions, versions


def conclude(
    db: sa.Connection,
    version_id: int,
    report: LoadReport,
    libraries: Mapping[str, Sequence[str]],
    variables_read: Mapping[str, str | None],
    *,
    whole: bool = True,
) -> None:
    """Unless it is `whole`, most of the report was copied from the version before."""
    bundles.lock_all(db)
    version = bundles.version(db, version_id)
    bundle = bundles.lock(db, version.bundle_id)
    mine = [dag for dag in dags.list_all(db, bundle.id) if dag.present]
    before = {dag.dag_id: dags.spec(db, dag.dag_version_id) for dag in mine}
    after = {spec.dag_id: spec for spec in report.dags}
    current = bundles.current_version(db, bundle.id)
    deleted = _deleted(db, current) if current and version.reload_of else set()
    wanted = {dag_id: spec for dag_id, spec in after.items() if dag_id not in deleted}
    changes = compare(before, wanted)
    is_same = all(change.change == "same" for change in changes) and deleted <= after.keys()

    errors = report.errors or ownership_errors(db, version, list(wanted.values()))
    if not (errors or after or version.reload_of):
        errors = (LoadError(version.code.target, None, "It defines no DAG."),)
    if errors:
        state, changes = VersionState.REJECTED, ()
    elif _is_overtaken(db, version, current):
        state, changes = VersionState.SUPERSEDED, ()
    elif current and current.code == version.code and is_same:
        state = VersionState.UNCHANGED
    else:
        state = VersionState.ACCEPTED
        gone = [dag_id for dag_id in before if dag_id not in after]
        _activate(db, version, after, gone, deleted)

    result = msgspec.json.encode(LoadResult(changes, errors, report.warnings)).decode()
    _update(db, version_id, state=state, result=result, libraries=json.dumps(libraries))
    if state in (VersionState.ACCEPTED, VersionState.UNCHANGED):
        serving = current.id if current and state is VersionState.UNCHANGED else version_id
        _follow_variables(db, version, serving, variables_read, {})
        refreshes.follow(db, serving, report.outside_files)
        if whole:
            refreshes.note_loads(db, wanted.keys(), {})
            _update_bundle(db, bundle.id, reload_error=None)
    elif errors and current and version.reload_of and current.code == version.code:
        # What it read may be what mends it.
        _follow_variables(db, version, current.id, variables_read, current.variables_read)
        dags.drop_unloaded_choices(db, mine)
        # Nobody is waiting for this result, so it has to show on the DAGs.
        _update_bundle(db, bundle.id, reload_error=f"Loading it again failed: {errors[0].message}")


def _follow_variables(
    db: sa.Connection,
    loaded: Version,
    serving: int,
    read: Mapping[str, str | None],
    earlier: Mapping[str, str | None],
) -> None:
    _update(db, serving, variables_read=json.dumps({**earlier, **read}))
    revisions = variables.revisions(db, read)
    if any(revisions.get(key) != seen for key, seen in read.items()):
        actor = "a Variable that changed during loading"
        bundles.submit(db, loaded.bundle_id, loaded.code, actor, reload_of=serving)


def _deleted(db: sa.Connection, current: Version) -> set[str]:
    """What a reload leaves out: the DAGs that someone has taken from the bundle since."""
    table, stored = tables.dags.c, dag_versions.c
    is_there = sa.exists().where(
        table.dag_id == stored.dag_id, table.bundle_id == current.bundle_id
    )
    query = sa.select(stored.dag_id).where(stored.version_id == current.id, ~is_there)
    return set(db.scalars(query))


def _update_bundle(db: sa.Connection, bundle_id: int, **values: object) -> None:
    db.execute(sa.update(tables.bundles).where(tables.bundles.c.id == bundle_id).values(values))


def _update(db: sa.Connection, version_id: int, **values: str) -> None:
    db.execute(sa.update(versions).where(versions.c.id == version_id).values(values))


def _is_overtaken(db: sa.Connection, version: Version, current: Version | None) -> bool:
    if version.reload_of is not None:
        return current is None or current.code != version.code
    later = sa.exists().where(
        versions.c.bundle_id == version.bundle_id,
        versions.c.number > version.number,
        versions.c.reload_of.is_(None),
        versions.c.state.in_((VersionState.ACCEPTED, VersionState.UNCHANGED)),
    )
    return bool(db.scalar(sa.select(later)))


def ownership_errors(
    db: sa.Connection, version: Version, specs: Sequence[DagSpec]
) -> tuple[LoadError, ...]:
    errors = []
    for spec in specs:
        dag = dags.lookup(db, spec.dag_id)
        # A team may move a DAG from one of its bundles to another, once the first has let go.
        if dag and dag.bundle_id != version.bundle_id and (dag.present or dag.team != version.team):
            message = (
                f"The DAG id {spec.dag_id!r} belongs to the bundle {dag.bundle!r} of {dag.team!r} "
                f"({dag.summary.file}). Choose another id, or ask an admin to run `orchestrator "
                f"dags transfer {spec.dag_id} {version.team}/{version.bundle}`."
            )
            errors.append(LoadError(spec.file, spec.line, message))
    return tuple(errors)


def _activate(
    db: sa.Connection,
    version: Version,
    specs: Mapping[str, DagSpec],
    gone: Sequence[str],
    deleted: Set[str],
) -> None:
    table = tables.dags
    queues = {dag.dag_id: dag.summary.queue for dag in dags.list_all(db, version.bundle_id)}
    for dag_id, spec in sorted(specs.items()):
        stored = {"version_id": version.id, "dag_id": dag_id}
        stored["spec"] = msgspec.json.encode(spec).decode()
        stored_id = db.scalar(sa.insert(dag_versions).returning(dag_versions.c.id), stored)
        if dag_id in deleted:  # its spec is stored all the same, for `_deleted` to find next time
            continue
        row = {
            "dag_id": dag_id,
            "bundle_id": version.bundle_id,
            "dag_version_id": stored_id,
            "summary": dags.summarise(spec, queues.get(dag_id)),
            "present": True,
            "problem": None,
        }
        write = upsert(db, table, *row.keys() - {"dag_id"})
        db.execute(write, row | {"paused": spec.starts_paused})
        condition = spec.schedule.assets
        assets.set_consumer(db, dag_id, keys_in(condition) if condition else ())
        events.add(db, events.Kind.DAG, dag_id=dag_id)
    if gone:
        absent = {"present": False, "next_run_at": None, "next_logical_date": None}
        db.execute(sa.update(table).where(table.c.dag_id.in_(gone)).values(absent))
    _update_bundle(db, version.bundle_id, version_id=version.id)


def transfer_dag(db: sa.Connection, dag_id: str, bundle_id: int) -> None:
    """It keeps its runs, and its old code until the new bundle is submitted."""
    db.execute(
        sa.update(tables.dags).where(tables.dags.c.dag_id == dag_id).values(bundle_id=bundle_id)
    )
    events.add(db, events.Kind.DAG, dag_id=dag_id)
