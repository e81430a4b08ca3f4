"""Task instances, as the coordinator reads and writes them."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from orchestrator.core.records import UNMAPPED, TaskInfo
from orchestrator.core.runs.instance import COORDINATOR_OWNED_STATES, Instance
from orchestrator.core.states import FINAL_STATES, IN_FLIGHT_STATES, URGENCY, TaskState
from orchestrator.store.db import direct
from orchestrator.store.db.columns import NOW, Moment, in_batches
from orchestrator.store.db.tables.history import attempts, instances, runs
from orchestrator.store.runs import overrides
from orchestrator.store.runs.pauses import SUSPENDED

Row = sa.Row[*tuple[Any, ...]]
StateCounts = dict[str, Counter[str]]  # by task id

_C = instances.c
_MUTABLE = ("map_index", "state", "reason", "cause", "max_tries", "token", "length", "reschedules")
_READ = sa.select(
    *(_C[name] for name in _MUTABLE),
    *(_C.id, _C.run_pk, _C.task_id, _C.tries, _C.claim, _C.skips, _C.delay),
    *(_C.worker, _C.queued_at, _C.started_at, _C.ended_at, _C.map_label, _C.claimed_version),
    *(_C.overrides, _C.note),
    SUSPENDED.label("suspended"),
)
_BY_ID = _READ.where(_C.id == sa.bindparam("row_id"))
_BY_IDS = _READ.where(_C.id.in_(sa.bindparam("ids", expanding=True)))
_OF_RUN = _READ.where(_C.run_pk == sa.bindparam("run")).order_by(_C.id)
# Not in order, for which Postgres would read all of a large run, or worse the whole table.
_FIRST_OF_RUN = _READ.where(_C.run_pk == sa.bindparam("run")).limit(sa.bindparam("most"))
_IS_BUSY = _C.state.in_(sorted(IN_FLIGHT_STATES)) | _C.claim.is_not(None)
_BUSY_OF_RUN = _OF_RUN.where(_IS_BUSY)
_NTH_OF_RUNS = (
    sa.select(_C.id)
    .where(_C.run_pk.in_(sa.bindparam("runs", expanding=True)))
    .offset(sa.bindparam("skipped"))
    .limit(1)
)
_INSERT = sa.insert(instances).returning(_C.task_id, _C.map_index, _C.id)
_UPDATE = (
    sa.update(instances)
    .where(_C.id == sa.bindparam("row_id"))
    .values(queued_at=sa.func.coalesce(sa.bindparam("queued_now", type_=Moment), _C.queued_at))
)
_UPDATE_ALIKE = sa.update(instances).where(_C.id.in_(sa.bindparam("ids", expanding=True)))
_WORTH_GROUPING = 20
_ROWS_AT_ONCE = 2_000


def read(db: sa.Connection, ids: Collection[int]) -> Sequence[Row]:
    if len(ids) == 1:  # as at each hand-off
        return direct.rows(db, _BY_ID, {"row_id": next(iter(ids))})
    return db.execute(_BY_IDS, {"ids": list(ids)}).all() if ids else ()


def of_run(db: sa.Connection, run_pk: int, task_ids: Collection[str] = ()) -> Sequence[Row]:
    query = _OF_RUN.where(_C.task_id.in_(task_ids)) if task_ids else _OF_RUN
    return db.execute(query, {"run": run_pk}).all()


def _of_tasks(run_pk: int, task_ids: Collection[str], map_index: int) -> sa.ColumnElement[bool]:
    at_index = sa.true() if map_index == UNMAPPED else _C.map_index == map_index
    return sa.and_(_C.run_pk == run_pk, _C.task_id.in_(task_ids), at_index)


def count_of_tasks(
    db: sa.Connection, run_pk: int, task_ids: Collection[str], map_index: int
) -> Counter[str]:
    """Count the instances of these tasks by state: all, or those with one map index."""
    query = sa.select(_C.state, sa.func.count()).where(_of_tasks(run_pk, task_ids, map_index))
    return Counter(dict(db.execute(query.group_by(_C.state)).all()))


def page_of_tasks(
    db: sa.Connection,
    run_pk: int,
    task_ids: Collection[str],
    map_index: int,
    state: str | None = None,
    *,
    limit: int,
    offset: int = 0,
) -> Sequence[Row]:
    """List what `count_of_tasks` counts, with those first that most need attention.

    Each has the times of its latest try that has ended, which no later mark changes.
    """
    urgency = sa.case(URGENCY, value=sa.type_coerce(_C.state, sa.Text))
    latest = (attempts.c.instance_id == _C.id) & (attempts.c.number == _C.tries)
    times = attempts.c.started_at.label("ran_from"), attempts.c.ended_at.label("ran_until")
    query = _READ.add_columns(*times).outerjoin_from(instances, attempts, latest)
    query = query.where(_of_tasks(run_pk, task_ids, map_index))
    query = query.where(_C.state == state) if state else query
    query = query.order_by(urgency, _C.task_id, _C.map_index)
    return db.execute(query.limit(limit).offset(offset)).all()


def load(db: sa.Connection, run_pk: int) -> list[Instance]:
    # In parts, as the driver lets no other thread run while it makes rows.
    parts = db.execute(_OF_RUN, {"run": run_pk}).partitions(_ROWS_AT_ONCE)
    return [_to_instance(row) for part in parts for row in part]


def load_if_few(db: sa.Connection, run_pk: int, most: int) -> list[Instance] | None:
    """Return a run's instances, or None if it has more than `most`."""
    rows = db.execute(_FIRST_OF_RUN, {"run": run_pk, "most": most + 1}).all()
    return None if len(rows) > most else sorted(map(_to_instance, rows), key=lambda i: i.id)


def are_more_than(db: sa.Connection, run_pks: Sequence[int], most: int) -> bool:
    """Whether these runs have more instances than that. It counts no further."""
    return db.scalar(_NTH_OF_RUNS, {"runs": run_pks, "skipped": most}) is not None


def load_busy(db: sa.Connection, run_pk: int) -> list[Instance]:
    """Return the instances that have a slot."""
    return [_to_instance(row) for row in db.execute(_BUSY_OF_RUN, {"run": run_pk})]


def one_of_each_state(db: sa.Connection, run_pk: int, task_ids: Collection[str]) -> list[Instance]:
    """For each of these tasks, the name and state of its first instance in each state."""
    query = sa.select(_C.task_id, sa.func.min(_C.map_index), _C.state)
    query = query.where(_of_tasks(run_pk, task_ids, UNMAPPED)).group_by(_C.task_id, _C.state)
    return [Instance(*row) for row in db.execute(query.order_by(sa.func.min(_C.id)))]


def lock_claimed(db: sa.Connection, run_pk: int) -> None:
    """Keep the run's attempts from reporting until the transaction ends."""
    claimed = (_C.run_pk == run_pk, _C.claim.is_not(None))
    db.execute(sa.select(_C.id).where(*claimed).with_for_update())


def lock_in_use(db: sa.Connection, run_pk: int) -> None:
    """Keep workers from claiming or reporting in this run until the transaction ends."""
    in_use = _C.state.not_in(COORDINATOR_OWNED_STATES) | _C.claim.is_not(None)
    db.execute(sa.select(_C.id).where(_C.run_pk == run_pk, in_use).with_for_update())


def unqueue(db: sa.Connection, run_pk: int, *, suspended_too: bool = False) -> None:
    """Void the messages that no worker has claimed."""
    wanted = sa.true() if suspended_too else ~SUSPENDED
    queued = (_C.run_pk == run_pk, _C.state == TaskState.QUEUED, wanted)
    db.execute(sa.update(instances).where(*queued).values(state=TaskState.SCHEDULED))


def leave_version(db: sa.Connection, run_pk: int, dag_version_id: int) -> None:
    """Note the version that a run is leaving on its live attempts, which keep their slots by it."""
    alive = (_C.run_pk == run_pk, _C.claim.is_not(None), _C.claimed_version.is_(None))
    db.execute(sa.update(instances).where(*alive).values(claimed_version=dag_version_id))


def _to_instance(row: Row) -> Instance:
    instance = Instance(row.task_id, row.map_index, row.state, id=row.id)
    refresh(instance, row)
    return instance


def refresh(instance: Instance, row: Row) -> None:
    """Copy a row into an instance, all but the state: the run's state machine must be told that."""
    instance.tries, instance.max_tries = row.tries, row.max_tries
    instance.reason, instance.cause = row.reason, row.cause
    instance.length, instance.skips = row.length, tuple(json.loads(row.skips)) if row.skips else ()
    instance.reschedules, instance.delay = row.reschedules, row.delay
    instance.suspended, instance.overrides = row.suspended, overrides.decode(row.overrides)
    instance.ended_at, instance.token = row.ended_at, row.token
    instance.held, instance.claimed_version = row.claim is not None, row.claimed_version


def to_info(row: Row) -> TaskInfo:
    return TaskInfo(
        task_id=row.task_id,
        map_index=row.map_index,
        state=row.state,
        tries=row.tries,
        max_tries=row.max_tries,
        worker=row.worker,
        queued_at=row.queued_at,
        started_at=row.started_at,
        ended_at=row.ended_at,
    )


def to_info_for_user_code(row: Row) -> TaskInfo:
    """As `to_info`, but a task that has given its slot back unasked shows as still running."""
    info = to_info(row)
    if row.suspended and row.state not in FINAL_STATES:
        return replace(info, state=TaskState.RUNNING, ended_at=None)
    return info


def save(db: sa.Connection, run_pk: int, changed: Iterable[Instance], now: datetime) -> None:
    """Write the instances that the coordinator has changed, and give new ones their ids.

    It never touches a claim or the count of tries.
    """
    new: dict[tuple[str, int], Instance] = {}
    inserts, updates = [], []
    for instance in changed:
        queued_at = now if instance.state is TaskState.QUEUED else None
        values = _values_of(instance, now)
        if instance.id:
            updates.append(values | {"row_id": instance.id, "queued_now": queued_at})
        else:
            new[instance.task_id, instance.map_index] = instance
            key = {"run_pk": run_pk, "task_id": instance.task_id}
            inserts.append(values | key | {"queued_at": queued_at})
    if len(updates) >= _WORTH_GROUPING:
        updates = _update_alike(db, updates)
    if len(updates) == 1:
        direct.write(db, _UPDATE, updates[0])
    elif updates:
        db.execute(_UPDATE, updates)
    if inserts:
        for task_id, map_index, row_id in db.execute(_INSERT, inserts):
            new[task_id, map_index].id = row_id


def add_to_each(
    db: sa.Connection, run_pks: Sequence[int], alike: Iterable[Instance], now: datetime
) -> None:
    """Give each of these runs a copy of the same instances."""
    of_one = [_values_of(instance, now) | {"task_id": instance.task_id} for instance in alike]
    if rows := [values | {"run_pk": pk} for pk in run_pks for values in of_one]:
        db.execute(_INSERT, rows)


def _values_of(instance: Instance, now: datetime) -> dict[str, Any]:
    instance.ended_at = (instance.ended_at or now) if instance.state in FINAL_STATES else None
    values = {name: getattr(instance, name) for name in _MUTABLE}
    values["ended_at"] = instance.ended_at
    values["skips"] = json.dumps(instance.skips) if instance.skips else None
    return values


def _update_alike(db: sa.Connection, updates: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Write the rows that get the same values in one statement, and return the others."""
    shared = [name for name in updates[0] if name not in ("row_id", "map_index", "queued_now")]
    groups: defaultdict[tuple[Any, ...], list[dict[str, Any]]] = defaultdict(list)
    others = []
    for update in updates:
        # A placeholder becomes index 0, which is the only way in which an index changes.
        if update["map_index"] == 0 or update["queued_now"]:
            others.append(update)
        else:
            groups[tuple(update[name] for name in shared)].append(update)
    for values, group in groups.items():
        if len(group) < _WORTH_GROUPING:
            others += group
            continue
        for part in in_batches(group, _ROWS_AT_ONCE):
            ids = [update["row_id"] for update in part]
            db.execute(_UPDATE_ALIKE, {"ids": ids, **dict(zip(shared, values, strict=True))})
    return others


def set_note(db: sa.Connection, instance_id: int, note: str | None) -> None:
    db.execute(sa.update(instances).where(_C.id == instance_id).values(note=note))


def fail_unfinished(db: sa.Connection, run_pk: int, reason: str) -> None:
    """Fail all unfinished tasks of a run that cannot be loaded, without reading them."""
    db.execute(
        sa.update(instances)
        .where(_C.run_pk == run_pk, _C.state.not_in(FINAL_STATES))
        .values(state=TaskState.FAILED, reason=reason, token=None, ended_at=NOW)
    )


def runs_with_claims(db: sa.Connection) -> set[int]:
    """The runs in which some attempt's processes may still be alive."""
    return set(db.scalars(sa.select(_C.run_pk).where(_C.claim.is_not(None))))


def count_states(db: sa.Connection, run_pk: int) -> dict[TaskState, int]:
    query = sa.select(_C.state, sa.func.count()).where(_C.run_pk == run_pk).group_by(_C.state)
    return dict(db.execute(query).all())


def find(db: sa.Connection, run_pk: int, task_id: str, map_index: int) -> Row | None:
    key = (_C.run_pk == run_pk, _C.task_id == task_id, _C.map_index == map_index)
    query = _READ.add_columns(_C.rendered, _C.links, _C.adopted_tries)
    return db.execute(query.where(*key)).first()


def count_slot_users(db: sa.Connection) -> Sequence[Row]:
    """Count the instances that want or have a slot, by open run, task and state."""
    key = (runs.c.id, runs.c.dag_id, runs.c.dag_version_id, _C.task_id, _C.state, _C.overrides)
    query = sa.select(*key, sa.func.count().label("count")).select_from(instances.join(runs))
    wanting = _C.state.in_([TaskState.SCHEDULED, *IN_FLIGHT_STATES])
    return db.execute(query.where(runs.c.ended_at.is_(None), wanting).group_by(*key)).all()


def task_ids(db: sa.Connection, run_pks: Collection[int]) -> Sequence[str]:
    """The tasks of which any of these runs has an instance."""
    query = sa.select(_C.task_id).where(_C.run_pk.in_(run_pks)).distinct().order_by(_C.task_id)
    return db.scalars(query).all() if run_pks else ()


def task_states(db: sa.Connection, run_pks: Collection[int]) -> dict[int, StateCounts]:
    """For each run, how many instances of each task are in each state."""
    key = (_C.run_pk, _C.task_id, sa.type_coerce(_C.state, sa.Text))
    query = sa.select(*key, sa.func.count()).where(_C.run_pk.in_(run_pks)).group_by(*key)
    found: dict[int, StateCounts] = {pk: {} for pk in run_pks}
    for pk, task_id, state, count in db.execute(query).all() if run_pks else ():
        if (counts := found[pk].get(task_id)) is None:
            counts = found[pk][task_id] = Counter()
        counts[state] = count
    return found
