"""The SQL for the parts of `core/listing.py`. An empty filter is a condition that always holds."""

import operator
from collections.abc import Collection, Mapping
from typing import Any

import sqlalchemy as sa

from orchestrator.core.listing import Listed, Order, Page, Pattern, Range
from orchestrator.store.db.columns import Text

Column = sa.ColumnElement[Any]
Condition = sa.ColumnElement[bool]

_COMPARISONS = (operator.ge, operator.gt, operator.le, operator.lt)


def among(column: Column, values: Collection[Any]) -> Condition:
    return column.in_(values) if values else sa.true()


def within(column: Column, bounds: Range) -> Condition:
    pairs = zip(_COMPARISONS, bounds, strict=True)
    return sa.and_(
        sa.true(), *(holds(column, bound) for holds, bound in pairs if bound is not None)
    )


def matching(column: Column, pattern: Pattern) -> Condition:
    text = sa.type_coerce(column, Text)
    parts = [text.ilike(f"%{part}%") for part in pattern.parts]
    prefixes = [text.startswith(prefix, autoescape=True) for prefix in pattern.prefixes]
    return sa.and_(sa.true(), *(sa.or_(*either) for either in (parts, prefixes) if either))


def with_words(words: str, *columns: Column) -> Condition:
    """As `has_words`."""
    found = (
        sa.or_(*(column.icontains(word, autoescape=True) for column in columns))
        for word in words.split()
    )
    return sa.and_(sa.true(), *found)


def sorting(order: Order, columns: Mapping[str, Column], *unique: Column) -> list[Column]:
    """The terms of an ORDER BY. `unique` settles ties, so that pages do not overlap."""
    terms = [(columns[key], descending) for key, descending in order]
    terms += [(column, bool(order) and order[0].descending) for column in unique]
    return [column.desc() if descending else column.asc() for column, descending in terms]


def page_of(db: sa.Connection, query: sa.Select[Any], page: Page) -> Listed[Any]:
    """Read one page of a query's rows, and count them all."""
    rows = db.execute(query.limit(page.limit).offset(page.offset)).all()
    if (page.limit is None or len(rows) < page.limit) and (rows or not page.offset):
        return Listed(rows, page.offset + len(rows))
    count = sa.select(sa.func.count()).select_from(query.order_by(None).subquery())
    return Listed(rows, db.execute(count).scalar_one())
