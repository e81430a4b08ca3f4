"""The runs of one DAG or of many, as the pages list them. It works only on Postgres."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

import sqlalchemy as sa

from orchestrator.core.listing import Page
from orchestrator.core.states import RunState, RunType
from orchestrator.store.db.columns import Text
from orchestrator.store.db.tables.history import runs
from orchestrator.store.runs.failures import of_dags
from orchestrator.store.runs.runs import ORDER_DATE, Run, by_pks

FLAGGED = "flagged"  # counts as a state here: green, but with something to hide
_R = runs.c
_IS_FLAGGED = (_R.state == RunState.SUCCESS) & _R.reason.is_not(None)
_SHOWN_STATE = sa.case((_IS_FLAGGED, FLAGGED), else_=sa.type_coerce(_R.state, Text))


class Wanted(NamedTuple):
    """Which runs to list."""

    dag_ids: Collection[str]
    run_type: RunType | None = None
    since: datetime | None = None  # they ended after it, or are open
    words: Collection[str] = ()  # each is in its own id, its DAG's, its reason or its note

    def conditions(self) -> list[sa.ColumnElement[bool]]:
        text = sa.func.concat_ws(" ", _R.dag_id, _R.run_id, _R.reason, _R.note, type_=Text)
        found = [text.icontains(word, autoescape=True) for word in self.words]
        # With one DAG named outright, its index gives the order too.
        found.append(_R.dag_id.in_(self.dag_ids) if self.is_of_one else of_dags(self.dag_ids))
        if self.run_type:
            found.append(_R.run_type == self.run_type)
        if self.since:
            found.append(_R.ended_at.is_(None) | (_R.ended_at >= self.since))
        return found

    @property
    def is_of_one(self) -> bool:
        return len(self.dag_ids) == 1


def count_by_state(db: sa.Connection, wanted: Wanted) -> Counter[str]:
    query = sa.select(_SHOWN_STATE, sa.func.count()).where(*wanted.conditions())
    return Counter(dict(db.execute(query.group_by(sa.text("1"))).tuples().all()))


def read(db: sa.Connection, wanted: Wanted, state: str, page: Page) -> list[Run]:
    """One DAG's runs by their dates, or those of many as they were made; the latest first."""
    query = sa.select(_R.id).where(*wanted.conditions())
    if state:
        query = query.where(_SHOWN_STATE.in_([state]))
    query = query.order_by(*([ORDER_DATE.desc()] if wanted.is_of_one else []), _R.id.desc())
    return by_pks(db, db.scalars(query.limit(page.limit).offset(page.offset)).all())
