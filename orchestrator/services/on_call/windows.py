"""The stretch of time that a page looks back over, which moves with the clock."""

from datetime import datetime, timedelta

import sqlalchemy as sa

from orchestrator.core.reporting import spans
from orchestrator.process import shelf_life
from orchestrator.store.db.columns import current_time
from orchestrator.store.runs import failures


def open_window(db: sa.Connection, span: str) -> tuple[datetime, datetime]:
    """Return the start of a span and the present. It holds the same until a run drops out of it."""
    now = current_time(db, good_for=shelf_life.UNLIMITED)
    since = spans.start_of(span, now)
    is_moving = since != spans.start_of(span, now + timedelta(seconds=1))
    if is_moving and (first := failures.first_ending(db, since)):
        shelf_life.limit((first - since).total_seconds())
    return since, now
