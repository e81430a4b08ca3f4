"""Reading the page of a list that an address asks for."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from fastapi import Query

from orchestrator.core.listing import Listed, Page
from orchestrator.web.dependencies import Paging

T = TypeVar("T")

Words = Annotated[str, Query(max_length=500)]  # what a search box holds


def read_page(paging: Paging, read: Callable[[Page], Listed[T]]) -> tuple[Paging, Listed[T]]:
    """Read that page, or the last one if it lies past the end, and say which it is."""
    found = read(Page(paging.limit, paging.offset))
    shown = paging.within(found.total)
    return shown, found if shown == paging else read(Page(shown.limit, shown.offset))
