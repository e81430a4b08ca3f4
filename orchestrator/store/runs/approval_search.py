"""Searching what tasks have asked people, answered or not. It works only on Postgres."""

from collections.abc import Collection

import sqlalchemy as sa

from orchestrator.core.listing import Listed, Order, Page
from orchestrator.core.runs.approvals import Approval, ApprovalFilter
from orchestrator.core.states import TaskState
from orchestrator.store.db.columns import Moment, Text
from orchestrator.store.db.listing import Column, among, matching, page_of, sorting, within
from orchestrator.store.db.tables.history import instances, runs
from orchestrator.store.db.tables.waiting import approvals
from orchestrator.store.runs.approvals import ALL, to_approval
from orchestrator.store.runs.instance_search import IS_NEW_TRY
from orchestrator.store.runs.run_search import as_json

_C, _I, _R = approvals.c, instances.c, runs.c
_REQUEST, _REPLY = as_json(_C.request), as_json(_C.reply)
_KEYS: dict[str, Column] = {
    **{name: _C[name] for name in ("id", "asked_at")},
    **{name: _R[name] for name in ("dag_id", "run_id", "run_after")},
    **{name: _I[name] for name in ("task_id", "map_index", "state")},
    "subject": _REQUEST["subject"].astext,
    "answered_at": sa.cast(_REPLY["at"].astext, Moment),
    "answerer_id": _REPLY["by"]["id"].astext,
    "answerer_name": _REPLY["by"]["name"].astext,
}
_IS_ANSWERED = _REPLY["options"].astext.is_not(None)  # by a person, or by its defaults
_later = approvals.alias()
_IS_LAST_OF_TRY = ~sa.exists().where(
    _later.c.instance_id == _C.instance_id,
    _later.c.try_number == _C.try_number,
    _later.c.id > _C.id,
)
_IS_BETWEEN_TRIES = _I.state.in_([TaskState.PENDING, TaskState.UP_FOR_RETRY]) | IS_NEW_TRY


def search(
    db: sa.Connection, wanted: ApprovalFilter, hidden: Collection[str], order: Order, page: Page
) -> Listed[Approval]:
    """List the last request of each task instance's present try, or of `wanted.try_number`."""
    is_present = (_C.try_number == _I.tries) & ~_IS_BETWEEN_TRIES
    query = ALL.where(
        _IS_LAST_OF_TRY,
        is_present if wanted.try_number is None else _C.try_number == wanted.try_number,
        _R.dag_id.not_in(hidden),
        among(_R.dag_id, wanted.dag_ids),
        among(_R.run_id, wanted.run_ids),
        among(_I.task_id, wanted.task_ids),
        among(_I.map_index, wanted.map_indexes),
        among(sa.type_coerce(_I.state, Text), wanted.states),
        among(sa.type_coerce(_KEYS["answerer_id"], Text), wanted.answerer_ids),
        among(sa.type_coerce(_KEYS["answerer_name"], Text), wanted.answerer_names),
        matching(_R.dag_id, wanted.dag_id),
        matching(_I.task_id, wanted.task_id),
        matching(_KEYS["subject"], wanted.subject),
        matching(_REQUEST["body"].astext, wanted.body),
        within(_C.asked_at, wanted.asked_at),
    )
    if wanted.is_answered is not None:
        query = query.where(_IS_ANSWERED if wanted.is_answered else ~_IS_ANSWERED)
    rows, total = page_of(db, query.order_by(*sorting(order, _KEYS, _C.id)), page)
    return Listed([to_approval(row) for row in rows], total)
