"""The audit trail: who did what. An entry commits with the change that it describes."""

from datetime import datetime

import sqlalchemy as sa
from msgspec import Struct

from orchestrator.store.db.tables.access import audit

_C = audit.c


class Entry(Struct, frozen=True):
    """One thing that someone did."""

    at: datetime
    actor: str
    action: str
    target: str
    detail: str | None


def record(
    db: sa.Connection, actor: str, action: str, target: str, detail: str | None = None
) -> None:
    db.execute(sa.insert(audit).values(actor=actor, action=action, target=target, detail=detail))


def find(
    db: sa.Connection, *, actor: str | None, target: str | None, limit: int, offset: int
) -> list[Entry]:
    """List entries, newest first. A DAG's id as `target` also finds what was done to its runs."""
    query = sa.select(*(_C[name] for name in Entry.__struct_fields__)).order_by(_C.id.desc())
    if actor:
        query = query.where(_C.actor == actor)
    if target:
        within = _C.target.startswith(f"{target}/", autoescape=True)
        query = query.where((_C.target == target) | within)
    return [Entry(*row) for row in db.execute(query.limit(limit).offset(offset))]
