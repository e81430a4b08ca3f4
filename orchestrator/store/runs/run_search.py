"""Searching runs by any of their fields. It works only on Postgres."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSON

from orchestrator.core.listing import Cursor, Order, Page, Range, Window
from orchestrator.core.runs.searches import MATERIALIZATION, OPERATOR_TRIGGERED, RunFilter
from orchestrator.core.states import RunState, RunType, TriggeredBy
from orchestrator.store.db import cursors
from orchestrator.store.db.columns import Moment, Text
from orchestrator.store.db.listing import Column, Condition, among, matching, within
from orchestrator.store.db.tables.code import dag_versions, dags, specs, versions
from orchestrator.store.db.tables.history import asset_deliveries, asset_events, runs
from orchestrator.store.runs.runs import Run, by_pks

_C = runs.c
_CONF = sa.func.coalesce(_C.masked_conf, _C.conf, type_=Text)  # or a search would reveal secrets
_BY_TASK = (_C.run_type == RunType.MANUAL) & (_C.triggered_by == TriggeredBy.OPERATOR)
_FOR_ASSET = (_C.run_type == RunType.MANUAL) & (_C.triggered_by == TriggeredBy.ASSET)
_TYPE = sa.case(
    (_BY_TASK, OPERATOR_TRIGGERED),
    (_FOR_ASSET, MATERIALIZATION),
    else_=sa.type_coerce(_C.run_type, Text),
)
PRESENT = sa.func.statement_timestamp(type_=Moment())
# An open run may change at any moment.
UPDATED_AT = sa.func.coalesce(_C.ended_at, PRESENT, type_=Moment())


def seconds_between(start: Column, end: Column) -> Column:
    return sa.cast(sa.extract("epoch", end) - sa.extract("epoch", start), sa.Double)


def as_json(text: Column) -> Column:
    """Postgres reads no part of a JSON text that has a NUL anywhere."""
    return sa.cast(sa.func.replace(text, "\\u0000", "\\ufffd"), JSON)


def happened(column: Column, bounds: Range, open_ended: bool) -> Condition:
    """Whether a time is within bounds. If `open_ended`, a missing one is yet to come."""
    if not (bounds and open_ended):
        return within(column, bounds)
    to_come = column.is_(None) & within(PRESENT, bounds._replace(gte=None, gt=None))
    return within(column, bounds) | to_come


_DURATION = seconds_between(_C.started_at, _C.ended_at)
_SORT_KEYS: dict[str, Column] = {
    **{name: _C[name] for name in ("id", "dag_id", "run_id", "logical_date", "run_after")},
    **{name: _C[name] for name in ("started_at", "ended_at")},
    "state": sa.type_coerce(_C.state, Text),
    "updated_at": _C.ended_at,
    "duration": _DURATION,
    "conf": _CONF,
    "is_manual": _C.run_type == RunType.MANUAL,
}


def conditions(wanted: RunFilter, hidden: Collection[str]) -> list[Condition]:
    """The conditions on `runs`, of which those of the `hidden` DAGs meet none."""
    found = [
        sa.false() if wanted.nothing else _C.dag_id.not_in(hidden),
        among(_C.dag_id, wanted.dag_ids),
        among(_C.run_id, wanted.run_ids),
        among(_C.id, wanted.pks),
        among(_C.state, wanted.states),
        among(_TYPE, wanted.run_types),
        matching(_C.dag_id, wanted.dag_id),
        matching(_C.run_id, wanted.run_id),
        matching(_C.triggering_user, wanted.triggering_user),
        within(_C.logical_date, wanted.logical_date),
        within(_C.run_after, wanted.run_after),
        happened(_C.started_at, wanted.started_at, wanted.open_ended),
        happened(_C.ended_at, wanted.ended_at, wanted.open_ended),
        within(_DURATION, wanted.duration),
        within(UPDATED_AT, wanted.updated_at),
    ]
    if wanted.conf_part:
        found.append(_CONF.contains(wanted.conf_part, autoescape=True))
    if wanted.versions:
        numbered = sa.select(dag_versions.c.id).join(versions)
        found.append(_C.dag_version_id.in_(numbered.where(versions.c.number.in_(wanted.versions))))
    if wanted.dag_display_name:
        name = sa.func.coalesce(as_json(specs.c.spec)["display_name"].astext, dags.c.dag_id)
        named = sa.select(dags.c.dag_id).select_from(dags.join(dag_versions).join(specs))
        found.append(_C.dag_id.in_(named.where(matching(name, wanted.dag_display_name))))
    if part := wanted.consumed_asset:
        names = (asset_events.c.name, asset_events.c.uri)
        is_named = sa.or_(*(name.icontains(part, autoescape=True) for name in names))
        consumers = sa.select(asset_deliveries.c.run_pk).join(asset_events).where(is_named)
        found.append(_C.id.in_(consumers))
    return found


def search(
    db: sa.Connection, wanted: RunFilter, hidden: Collection[str], order: Order, page: Page | Cursor
) -> Window[Run]:
    query = sa.select(_C.id).where(*conditions(wanted, hidden))
    found = cursors.window(db, query, order, _SORT_KEYS, [_C.id], page)
    return found._replace(items=by_pks(db, [row[0] for row in found.items]))


def count_states(
    db: sa.Connection, wanted: RunFilter, hidden: Collection[str]
) -> dict[str, Counter[RunState]]:
    """For each DAG that has any, count the runs in each state."""
    key = (_C.dag_id, _C.state)
    query = sa.select(*key, sa.func.count()).where(*conditions(wanted, hidden)).group_by(*key)
    counts: defaultdict[str, Counter[RunState]] = defaultdict(Counter)
    for dag_id, state, count in db.execute(query.order_by(_C.dag_id)):
        counts[dag_id][state] = count
    return counts


class LastRun(NamedTuple):
    """The run of a DAG that was made last."""

    state: RunState
    started_at: datetime | None


def last_runs(db: sa.Connection, wanted: RunFilter) -> dict[str, LastRun]:
    """The last run of each DAG, if it is one of those wanted."""
    last: Any = sa.select(sa.func.max(_C.id)).group_by(_C.dag_id).correlate(None)
    query = sa.select(_C.dag_id, _C.state, _C.started_at).where(_C.id.in_(last))
    rows = db.execute(query.where(*conditions(wanted, ())))
    return {dag_id: LastRun(state, started_at) for dag_id, state, started_at in rows}
