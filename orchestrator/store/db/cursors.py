"""Reading a page of an ordered query, by its offset or by a cursor."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated, Any

import msgspec
import sqlalchemy as sa

from orchestrator.core.errors import BadInput
from orchestrator.core.listing import Cursor, Order, Page, Window
from orchestrator.store.db.columns import Moment
from orchestrator.store.db.listing import Column, Condition, page_of, sorting

_Term = tuple[Column, bool]  # with whether it descends


def window(
    db: sa.Connection,
    query: sa.Select[Any],
    order: Order,
    columns: Mapping[str, Column],
    unique: Sequence[Column],
    page: Page | Cursor,
) -> Window[Any]:
    """The rows may have further columns after those of the query."""
    if isinstance(page, Page):
        return Window(*page_of(db, query.order_by(*sorting(order, columns, *unique)), page))
    terms = [(columns[key], descending != page.backward) for key, descending in order]
    terms += [(column, order[0].descending != page.backward) for column in unique]
    total = db.execute(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one()
    if page.position is not None:
        query = query.where(_beyond(terms, page.position))
    query = query.add_columns(*(column.label(None) for column, _ in terms))
    query = query.order_by(*(column.desc() if down else column.asc() for column, down in terms))
    found = db.execute(query.limit(page.limit + 1)).all()
    if not (rows := list(found[: page.limit])):
        return Window(rows, total)
    onward = page._replace(position=rows[-1][-len(terms) :]) if len(found) > len(rows) else None
    back = Cursor(page.limit, rows[0][-len(terms) :], not page.backward) if page.position else None
    if page.backward:
        return Window(rows[::-1], total, back, onward)
    return Window(rows, total, onward, back)


def _beyond(terms: Sequence[_Term], position: Sequence[Any]) -> Condition:
    """Whether a row comes after the position. Null is the greatest value."""
    beyond: Condition = sa.false()
    for (column, descending), value in reversed(_typed(terms, position)):
        if value is None:
            later, same = column.is_not(None) if descending else sa.false(), column.is_(None)
        else:
            later = column < value if descending else (column > value) | column.is_(None)
            same = column == value
        beyond = later | (same & beyond)
    return beyond


def _typed(terms: Sequence[_Term], position: Sequence[Any]) -> list[tuple[_Term, Any]]:
    """Pair each term with its value, which has been through a client's hands as JSON."""
    try:
        return [
            (term, msgspec.convert(value, _kind_of(term[0]) | None))
            for term, value in zip(terms, position, strict=True)
        ]
    except ValueError:
        raise BadInput("The cursor is not one of this list in this order.") from None


def _kind_of(column: Column) -> Any:
    if isinstance(column.type, Moment):
        return Annotated[datetime, msgspec.Meta(tz=True)]
    if isinstance(column.type, sa.Integer):
        return Annotated[int, msgspec.Meta(ge=-(2**31), le=2**63 - 1)]
    return float if isinstance(column.type, sa.Float) else str
