"""The stored plans of custom timetables: the next runs of each such DAG, as a worker found them."""

from datetime import datetime

import sqlalchemy as sa

from orchestrator.core import struct_json
from orchestrator.core.scheduling.stored_plans import Plan
from orchestrator.store.db.columns import upsert
from orchestrator.store.db.tables.code import dags, timetable_plans

_C = timetable_plans.c


def lookup(db: sa.Connection, dag_id: str, dag_version_id: int) -> Plan | None:
    query = sa.select(_C.plan).where(_C.dag_id == dag_id, _C.dag_version_id == dag_version_id)
    text = db.scalar(query)
    return struct_json.decode(text, Plan) if text else None


def put(db: sa.Connection, dag_id: str, dag_version_id: int, plan: Plan) -> None:
    text = struct_json.encode(plan).decode()
    row = {"dag_id": dag_id, "dag_version_id": dag_version_id, "plan": text}
    db.execute(upsert(db, timetable_plans, "dag_version_id", "plan"), row)


def forget(db: sa.Connection, dag_id: str) -> None:
    db.execute(sa.delete(timetable_plans).where(_C.dag_id == dag_id))


def set_status(db: sa.Connection, dag_id: str, replan_at: datetime, error: str | None) -> None:
    """Store when the timetable is to be asked again, and why it gives no next run, if it fails."""
    change = sa.update(dags).where(dags.c.dag_id == dag_id)
    db.execute(change.values(replan_at=replan_at, timetable_error=error))


def put_off(db: sa.Connection, dag_id: str, replan_at: datetime) -> None:
    db.execute(sa.update(dags).where(dags.c.dag_id == dag_id).values(replan_at=replan_at))
