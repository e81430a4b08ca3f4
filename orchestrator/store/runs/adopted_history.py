"""Runs that Airflow has made, copied here with their tasks, and the runs that it lacks."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from orchestrator.core.records import AssetEvent
from orchestrator.core.states import RunType
from orchestrator.protocol.cluster.attempts import MaskedValue
from orchestrator.protocol.takeover import PastRun, PastTask, PastXCom
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import dags
from orchestrator.store.db.tables.history import (
    asset_deliveries,
    asset_events,
    attempts,
    instances,
    runs,
    xcoms,
)
from orchestrator.store.runs import assets, pauses

# The `reason` of a run for as long as its tasks are being copied.
INCOMPLETE = "its copy from Airflow is not whole yet"

_R, _I = runs.c, instances.c
_AUTOMATED = _R.run_type.in_((RunType.SCHEDULED, RunType.BACKFILL))
_OWNS_DATE = _AUTOMATED | _R.owns_date

Row = sa.Row[*tuple[Any, ...]]
InstanceIds = dict[tuple[str, int], int]  # by task id and map index


def rivals(
    db: sa.Connection, dag_id: str, run_ids: Collection[str], dates: Collection[datetime]
) -> Sequence[Row]:
    """The runs that have one of these ids, or own one of these logical dates."""
    query = sa.select(
        *(_R.id, _R.run_id, _R.logical_date, _R.state, _R.reason, _R.ended_at, _R.note),
        (_R.adopted_from.is_not(None) & (_R.revision == 0)).label("is_untouched_copy"),
        _R.adopted_from,
        _OWNS_DATE.label("owns_date"),
    )
    wanted = _R.run_id.in_(run_ids) | (_R.logical_date.in_(dates) & _OWNS_DATE)
    return db.execute(query.where(_R.dag_id == dag_id, wanted).with_for_update()).all()


def begin_copy(
    db: sa.Connection,
    dag_id: str,
    dag_version_id: int,
    api_url: str,
    run: PastRun,
    conf: str,
    masked: MaskedValue | None,
    replacing: int | None,
) -> None:
    """Store a run without its tasks, in the place of an earlier copy if there is one."""
    row = {
        "dag_id": dag_id,
        "dag_version_id": dag_version_id,
        "adopted_from": api_url,
        "reason": INCOMPLETE,
        "interval_start": run.interval and run.interval.start,
        "interval_end": run.interval and run.interval.end,
        "conf": conf,
        "masked_conf": masked and masked.shown,
        "conf_secrets": masked and json.dumps(masked.secrets),
    }
    same = ("run_id", "run_type", "state", "logical_date", "run_after", "note")
    times = ("queued_at", "started_at", "ended_at")
    row |= {name: getattr(run, name) for name in (*same, *times, "triggered_by", "triggering_user")}
    if replacing is None:
        db.execute(sa.insert(runs), row)
    else:
        db.execute(sa.delete(instances).where(_I.run_pk == replacing))
        db.execute(sa.update(runs).where(_R.id == replacing).values(row))


def lock_incomplete(db: sa.Connection, dag_id: str, run_id: str) -> int | None:
    """The primary key of a run whose copy has begun, and which nobody has cleared since."""
    query = sa.select(_R.id).where(_R.dag_id == dag_id, _R.run_id == run_id, _R.revision == 0)
    pk: int | None = db.scalar(query.where(_R.reason == INCOMPLETE).with_for_update())
    return pk


def count_tasks(db: sa.Connection, run_pk: int) -> int:
    return db.scalar(sa.select(sa.func.count()).where(_I.run_pk == run_pk)) or 0


def end_copy(db: sa.Connection, run_pk: int) -> None:
    db.execute(sa.update(runs).where(_R.id == run_pk).values(reason=None))


def add_tasks(
    db: sa.Connection, run_pk: int, tasks: Sequence[PastTask], log_page: Callable[[PastTask], str]
) -> None:
    """Store task instances, each with its last try. One that is there already stays."""
    if not tasks:
        return
    same = ("task_id", "map_index", "state", "reason", "tries", "max_tries", "worker", "note")
    rows = [
        {name: getattr(task, name) for name in (*same, "started_at", "ended_at", "map_label")}
        | {"queued_at": task.queued_at or task.started_at}
        | {"run_pk": run_pk, "adopted_tries": task.tries, "rendered": json.dumps(task.rendered)}
        | {"links": json.dumps({"Log in Airflow": log_page(task)}) if task.tries else None}
        for task in tasks
    ]
    db.execute(upsert(db, instances), rows)
    ids = instance_ids(db, run_pk, tasks)
    tries = [
        {
            "instance_id": ids[task.task_id, task.map_index],
            "number": task.tries,
            "outcome": task.state,
            "worker": task.worker or "Airflow",
            "queued_at": task.queued_at or task.started_at,
            "started_at": task.started_at,
            "ended_at": task.ended_at,
        }
        for task in tasks
        if task.tries and task.started_at and task.ended_at
    ]
    if tries:
        db.execute(upsert(db, attempts).values(untallied=None), tries)  # they did not run here


def instance_ids(db: sa.Connection, run_pk: int, of: Iterable[PastTask | PastXCom]) -> InstanceIds:
    """The ids of these task instances, and perhaps of a few more."""
    keys = {(each.task_id, each.map_index) for each in of}
    query = sa.select(_I.task_id, _I.map_index, _I.id).where(
        _I.run_pk == run_pk,
        _I.task_id.in_({task_id for task_id, _ in keys}),
        _I.map_index.in_({index for _, index in keys}),
    )
    return {(task_id, index): pk for task_id, index, pk in db.execute(query)}


def add_xcom(
    db: sa.Connection, instance_id: int, xcom: PastXCom, masked: MaskedValue | None
) -> None:
    row = {"instance_id": instance_id, "key": xcom.key, "value": xcom.value}
    row |= {"masked": masked and masked.shown, "secrets": masked and json.dumps(masked.secrets)}
    db.execute(upsert(db, xcoms), row | {"pushed_at": xcom.pushed_at})


def set_results(db: sa.Connection, instance_id: int, results: Mapping[str, object]) -> None:
    """Store the `length` or `skips` that a clear of the tasks below it goes by."""
    db.execute(sa.update(instances).where(_I.id == instance_id).values(results))


def event_id(db: sa.Connection, event: AssetEvent) -> int:
    """Store an update that starts nothing, unless it is there already, and return its id."""
    same = (asset_events.c.uri == event.update.uri, asset_events.c.at == event.at)
    return db.scalar(sa.select(asset_events.c.id).where(*same)) or assets.add(db, event)


def deliver(db: sa.Connection, dag_id: str, event_ids: Iterable[int], run_pk: int | None) -> None:
    """Note the updates that have triggered a run, or with None that await one."""
    for pk in event_ids:
        row = {"dag_id": dag_id, "event_id": pk, "run_pk": run_pk}
        db.execute(upsert(db, asset_deliveries, "run_pk"), row)


def drop_waiting(db: sa.Connection, dag_id: str) -> None:
    waiting = (asset_deliveries.c.dag_id == dag_id, asset_deliveries.c.run_pk.is_(None))
    db.execute(sa.delete(asset_deliveries).where(*waiting))


def own_pks(db: sa.Connection, dag_id: str, after: int, most: int) -> Sequence[int]:
    """The next ended runs that were made here, or changed after they were copied."""
    is_own = _R.adopted_from.is_(None) | (_R.revision > 0)
    query = sa.select(_R.id).where(_R.dag_id == dag_id, _R.id > after, _R.ended_at.is_not(None))
    return db.scalars(query.where(is_own).order_by(_R.id).limit(most)).all()


def last_automated_pk(db: sa.Connection, dag_id: str) -> int | None:
    query = sa.select(_R.id).where(_R.dag_id == dag_id, _AUTOMATED, _R.ended_at.is_not(None))
    pk: int | None = db.scalar(query.order_by(_R.logical_date.desc().nulls_last()).limit(1))
    return pk


def count_held(db: sa.Connection, dag_id: str) -> int:
    """Count the open runs that their DAG's pause holds."""
    query = sa.select(sa.func.count()).join_from(runs, dags)
    return db.scalar(query.where(_R.dag_id == dag_id, _R.ended_at.is_(None), pauses.HELD)) or 0


def exempt_open_runs(db: sa.Connection, dag_id: str) -> None:
    """Let a DAG's open runs go on during its present pause."""
    number = sa.select(dags.c.pause_number).where(dags.c.dag_id == dag_id).scalar_subquery()
    is_open = (_R.dag_id == dag_id, _R.ended_at.is_(None), _R.cancelled_by.is_(None))
    db.execute(sa.update(runs).where(*is_open).values(ignores_pause=number, unheld_tasks=None))
