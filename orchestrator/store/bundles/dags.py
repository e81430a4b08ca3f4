"""DAGs: their current version, pause switch and place in their schedule."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from operator import itemgetter
from statistics import mode
from typing import Any

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.errors import Conflict, NotFound, did_you_mean
from orchestrator.core.spec.dag import (
    DagSpec,
    Dialect,
    guess_picks_dates,
    how_to_choose,
)
from orchestrator.core.spec.rights import Right
from orchestrator.core.spec.schedule import Custom, Interval, PlannedRun
from orchestrator.protocol.takeover import Takeover
from orchestrator.store import events
from orchestrator.store.bundles import plans
from orchestrator.store.bundles.records import Bundle, Dag, NarrowedDag, StoredSpec, Summary
from orchestrator.store.db import direct
from orchestrator.store.db.columns import IDS_AT_ONCE, Moment, in_batches, upsert
from orchestrator.store.db.tables.code import bundles, dag_versions, dags, specs, versions
from orchestrator.store.db.tables.history import runs

_C = dags.c
_SCHEDULING = _C.present & ~_C.paused
_IS_BEHIND = (versions.c.bundle_id == bundles.c.id) & (versions.c.id != bundles.c.version_id)
_KEPT_IN = sa.case((_C.present & _IS_BEHIND, versions.c.id)).label("kept_in")
_SELECT = sa.select(
    dags, bundles.c.name, bundles.c.owner, bundles.c.reload_error, versions.c.number, _KEPT_IN
).select_from(
    dags.join(bundles).join(dag_versions).join(versions, versions.c.id == dag_versions.c.version_id)
)
_THIS = _C.dag_id == sa.bindparam("dag")
_BY_ID = _SELECT.where(_THIS)
_HALTED = _C.paused & _C.problem.is_not(None)
_TO_SCHEDULE = _BY_ID.where(_C.present, ~_HALTED)
_LOCK = sa.select(_C.dag_id).where(_THIS).with_for_update(key_share=True)
_CHANGE = sa.update(dags).where(_THIS)
_PAUSE = _CHANGE.values(paused=True, pause_number=_C.pause_number + 1)
_SPEC = (
    sa.select(specs.c.spec, dag_versions.c.version_id)
    .join_from(dag_versions, specs)
    .where(dag_versions.c.id == sa.bindparam("pk"))
)
_UNTIL = sa.bindparam("until", type_=Moment())
_DUE = sa.select(_C.dag_id, _C.next_run_at, _C.replan_at).where(
    _SCHEDULING, (_C.next_run_at <= _UNTIL) | (_C.replan_at <= _UNTIL)
)
_NARROWED = (
    sa.select(_C.dag_id, _C.bundle_id, bundles.c.owner, _C.access_control)
    .join(bundles)
    .where(_C.access_control.is_not(None))
)
_decode_access = struct_json.decoder(dict[str, tuple[Right, ...]])


def _main_queue(spec: DagSpec) -> str | None:
    tasks = [task for task in spec.tasks if not task.is_empty] or spec.tasks
    return mode(task.queue for task in tasks) if tasks else None


def _summarise(spec: DagSpec, earlier_queue: str | None) -> str:
    owners = tuple(sorted({task.owner for task in spec.tasks}))
    summary = Summary(
        spec.file,
        spec.schedule.summary,
        spec.description,
        spec.tags,
        owners,
        spec.dialect,
        guess_picks_dates(spec),
        _main_queue(spec) or earlier_queue,
        isinstance(spec.schedule.timetable, Custom),
        spec.display_name,
    )
    return struct_json.encode(summary).decode()


def _to_dag(row: Any) -> Dag:
    last = row.last_interval_start and Interval(row.last_interval_start, row.last_interval_end)
    summary = struct_json.decode(row.summary, Summary)
    stale = row.refresh_error and f"Loading it again failed: {row.refresh_error}"
    stopped = row.timetable_error and f"Its timetable starts no run: {row.timetable_error}"
    takeover = row.takeover and struct_json.decode(row.takeover, Takeover)
    unfinished = takeover and takeover.problem(row.dag_id)
    dag = Dag(
        row.dag_id,
        row.dag_version_id,
        row.bundle_id,
        row.name,
        row.owner,
        row.number,
        row.present,
        row.paused,
        row.pause_number,
        row.next_run_at,
        row.next_logical_date,
        last,
        unfinished or row.problem or stopped or row.reload_error or stale,
        summary,
        row.chosen_dialect and Dialect(row.chosen_dialect),
        row.access_control and _decode_access(row.access_control),
        row.reload_error,
        row.replan_at,
        row.timetable_error,
        row.refresh_error,
        takeover,
        row.kept_in,
    )
    if dag.is_stalled and not dag.problem:
        return dag._replace(problem=how_to_choose(dag.dag_id, summary.file))
    if dag.kept_in and not dag.problem:
        return dag._replace(
            problem=f"Its new code does not load, so it runs its old code (version {dag.version})."
        )
    return dag


def lookup(db: sa.Connection, dag_id: str) -> Dag | None:
    row = db.execute(_BY_ID, {"dag": dag_id}).first()
    return _to_dag(row) if row else None


def get(db: sa.Connection, dag_id: str) -> Dag:
    if dag := lookup(db, dag_id):
        return dag
    # Whoever asks may not be one of the readers of the others.
    hint = did_you_mean(dag_id, db.scalars(sa.select(_C.dag_id).where(_C.access_control.is_(None))))
    raise NotFound(f"There is no DAG {dag_id!r}.{hint}")


def lock(db: sa.Connection, dag_id: str) -> None:
    """Keep a DAG's version, pause switch and place in the schedule as they are until the commit."""
    direct.rows(db, _LOCK, {"dag": dag_id})


def get_present(db: sa.Connection, dag_id: str) -> Dag:
    """Return a DAG, and refuse one that its bundle no longer defines."""
    dag = get(db, dag_id)
    if not dag.present:
        raise Conflict(f"DAG {dag_id!r} is no longer in its bundle {dag.bundle!r}.")
    return dag


def list_all(db: sa.Connection, bundle_id: int | None = None) -> list[Dag]:
    query = _SELECT if bundle_id is None else _SELECT.where(_C.bundle_id == bundle_id)
    return [_to_dag(row) for row in db.execute(query.order_by(_C.dag_id))]


def of_other_bundles(db: sa.Connection, bundle_id: int, dag_ids: Collection[str]) -> dict[str, Dag]:
    """Those of these DAGs that belong to another bundle."""
    own = db.scalars(sa.select(_C.dag_id).where(_C.bundle_id == bundle_id))
    others = sorted(set(dag_ids).difference(own))
    found: dict[str, Dag] = {}
    for some in in_batches(others, IDS_AT_ONCE):
        query = _SELECT.where(_C.dag_id.in_(some))
        found |= {row.dag_id: _to_dag(row) for row in db.execute(query)}
    return found


def ids(db: sa.Connection) -> set[str]:
    return set(db.scalars(sa.select(_C.dag_id)))


def list_narrowed(db: sa.Connection) -> list[NarrowedDag]:
    """List the DAGs that have `access_control`. Everyone reads the others."""
    return [
        NarrowedDag(dag_id, bundle_id, team, _decode_access(text))
        for dag_id, bundle_id, team, text in db.execute(_NARROWED)
    ]


def spec(db: sa.Connection, dag_version_id: int) -> DagSpec:
    return spec_and_version(db, dag_version_id)[0]


def spec_and_version(db: sa.Connection, dag_version_id: int) -> tuple[DagSpec, int]:
    """Return a DAG version's spec, with the id of the bundle's version that it came in."""
    ((text, version_id),) = direct.rows(db, _SPEC, {"pk": dag_version_id})
    return struct_json.decode(text, DagSpec), version_id


def specs_by_file(db: sa.Connection, version_id: int) -> dict[str, dict[str, DagSpec]]:
    """Return the specs of a bundle's version, by file and DAG id."""
    found: dict[str, dict[str, DagSpec]] = {}
    query = sa.select(specs.c.spec).join_from(dag_versions, specs)
    for text in db.scalars(query.where(dag_versions.c.version_id == version_id)):
        stored = struct_json.decode(text, DagSpec)
        found.setdefault(stored.file, {})[stored.dag_id] = stored
    return found


def current_specs(db: sa.Connection, bundle_id: int) -> dict[str, StoredSpec]:
    """The specs of a bundle's present DAGs, by DAG id."""
    stored = dag_versions.c
    query = sa.select(_C.dag_id, specs.c.spec, stored.spec_id, stored.changed_in, stored.version_id)
    query = query.select_from(dags.join(dag_versions).join(specs))
    rows = db.execute(query.where(_C.bundle_id == bundle_id, _C.present))
    return {d: StoredSpec(struct_json.decode(text, DagSpec), *rest) for d, text, *rest in rows}


def _update(db: sa.Connection, dag_id: str, **values: Any) -> None:
    direct.write(db, _CHANGE, {"dag": dag_id, **values})


def set_paused(db: sa.Connection, dag_id: str, paused: bool, problem: str | None = None) -> None:
    """Pause or unpause a DAG.

    Pausing holds every open run, also those that a person started during an earlier pause.
    """
    switch = _PAUSE if paused else _CHANGE.values(paused=False)
    db.execute(switch.values(problem=problem), {"dag": dag_id})
    if not paused:  # nobody has kept its plan fresh meanwhile
        plans.forget(db, dag_id)
    events.add(db, events.Kind.DAG, dag_id=dag_id)


def set_takeover(db: sa.Connection, dag_id: str, takeover: Takeover | None) -> None:
    _update(db, dag_id, takeover=takeover and struct_json.encode(takeover).decode())


def choose_dialect(db: sa.Connection, dag: Dag, dialect: Dialect) -> None:
    """Store the version of Airflow that a person chose, for every DAG of this DAG's file."""
    for other in list_all(db, dag.bundle_id):
        if other.summary.file == dag.summary.file:
            _update(db, other.dag_id, chosen_dialect=dialect)
            events.add(db, events.Kind.DAG, dag_id=other.dag_id)


def drop_unloaded_choices(db: sa.Connection, among: Iterable[Dag]) -> None:
    """Forget the chosen version of Airflow of DAGs whose files did not load as that version."""
    for dag in among:
        if dag.dialect.version != dag.summary.dialect.version:
            _update(db, dag.dag_id, chosen_dialect=None)


def halt(db: sa.Connection, dag_id: str, problem: str) -> None:
    """Pause a DAG whose schedule cannot be worked out, until it is unpaused or submitted."""
    _update(db, dag_id, paused=True, problem=problem, next_run_at=None, next_logical_date=None)


def to_schedule(db: sa.Connection, dag_id: str) -> Dag | None:
    """Lock a DAG whose next run is to be worked out. Returns None if it is absent or halted."""
    lock(db, dag_id)
    row = direct.first(db, _TO_SCHEDULE, {"dag": dag_id})
    return _to_dag(row) if row else None


def set_next_run(
    db: sa.Connection, dag_id: str, last: Interval | None, plan: PlannedRun | None
) -> None:
    """Store the schedule's place: the last interval that got a run, and the run to come."""
    _update(
        db,
        dag_id,
        next_run_at=plan and plan.run_after,
        next_logical_date=plan and plan.logical_date,
        last_interval_start=last and last.start,
        last_interval_end=last and last.end,
    )


def due(db: sa.Connection, until: datetime) -> Sequence[tuple[str, datetime]]:
    """List the unpaused DAGs that are due a run or a new plan by `until`, the earliest first."""
    rows = db.execute(_DUE, {"until": until})
    return sorted(((dag_id, min(filter(None, at))) for dag_id, *at in rows), key=itemgetter(1))


def overdue(db: sa.Connection, now: datetime) -> Sequence[tuple[str, datetime]]:
    """List the unpaused DAGs whose next run is due, each with that time."""
    return [(d, at) for d, at, _ in db.execute(_DUE, {"until": now}) if at and at <= now]


def delete(db: sa.Connection, dag_id: str) -> None:
    """Delete a DAG that has no runs left. The lock keeps a new run from slipping in."""
    db.execute(sa.select(_C.dag_id).where(_C.dag_id == dag_id).with_for_update())
    if db.scalar(sa.select(sa.exists().where(runs.c.dag_id == dag_id))):
        raise Conflict(f"DAG {dag_id!r} has runs that have not ended. Cancel them first.")
    db.execute(sa.delete(dags).where(_C.dag_id == dag_id))


def add_spec(db: sa.Connection, spec: DagSpec) -> int:
    row = {"spec": struct_json.encode(spec).decode()}
    spec_id: int = db.execute(sa.insert(specs).returning(specs.c.id), row).scalar_one()
    return spec_id


def add_versions(
    db: sa.Connection, version_id: int, parts: Mapping[str, tuple[int, int]]
) -> dict[str, int]:
    """Store the DAGs of a bundle's version, each with its `spec_id` and `changed_in`.

    Returns the id of each DAG version.
    """
    rows = [
        {"version_id": version_id, "dag_id": dag_id, "spec_id": spec_id, "changed_in": changed_in}
        for dag_id, (spec_id, changed_in) in parts.items()
    ]
    insert = sa.insert(dag_versions).returning(dag_versions.c.dag_id, dag_versions.c.id)
    return dict(db.execute(insert, rows).all()) if rows else {}


def carry_over(db: sa.Connection, version_id: int, dag_ids: Sequence[str]) -> None:
    """Move DAGs to a version of their bundle in which they have the specs that they had."""
    stored = dag_versions.c
    new = sa.select(stored.id).where(stored.version_id == version_id, stored.dag_id == _C.dag_id)
    for some in in_batches(dag_ids, IDS_AT_ONCE):
        move = sa.update(dags).where(_C.dag_id.in_(some))
        db.execute(move.values(dag_version_id=new.scalar_subquery()))


def set_current_version(
    db: sa.Connection, bundle: Bundle, dag_version_id: int, spec: DagSpec, earlier_queue: str | None
) -> None:
    """Create the DAG, or point it at a new version. One that exists stays paused or unpaused."""
    access = spec.access_control
    row = {
        "dag_id": spec.dag_id,
        "bundle_id": bundle.id,
        "dag_version_id": dag_version_id,
        "summary": _summarise(spec, earlier_queue),
        "present": True,
        "problem": None,
        "replan_at": None,
        "timetable_error": None,
        "access_control": None if access is None else struct_json.encode(access).decode(),
    }
    paused = spec.starts_paused or bundle.pauses_new_dags
    db.execute(upsert(db, dags, *row.keys() - {"dag_id"}), row | {"paused": paused})
    events.add(db, events.Kind.DAG, dag_id=spec.dag_id)


def set_absent(db: sa.Connection, dag_ids: Sequence[str]) -> None:
    """Record that their bundle no longer defines these DAGs. They keep their runs."""
    if dag_ids:
        absent = {"present": False, "next_run_at": None, "next_logical_date": None}
        db.execute(sa.update(dags).where(_C.dag_id.in_(dag_ids)).values(absent))


def taken_from(db: sa.Connection, bundle_id: int, version_id: int) -> set[str]:
    """The DAGs of a bundle's version that someone has deleted or transferred since."""
    stored = dag_versions.c
    is_there = sa.exists().where(_C.dag_id == stored.dag_id, _C.bundle_id == bundle_id)
    query = sa.select(stored.dag_id).where(stored.version_id == version_id, ~is_there)
    return set(db.scalars(query))


def transfer(db: sa.Connection, dag_id: str, bundle_id: int) -> None:
    """Move a DAG to another bundle. It keeps its runs, and its old code until that is submitted."""
    db.execute(sa.update(dags).where(_C.dag_id == dag_id).values(bundle_id=bundle_id))
    events.add(db, events.Kind.DAG, dag_id=dag_id)
