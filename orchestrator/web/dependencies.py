"""What any route can ask FastAPI for: the cluster, a form, and common query parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Query, Request

from orchestrator.core.limits import MAP_LENGTH
from orchestrator.core.records import UNMAPPED
from orchestrator.services.context import Cluster

T = TypeVar("T")


async def _cluster(request: Request) -> Cluster:
    cluster: Cluster = request.app.state.cluster
    return cluster


ClusterDep = Annotated[Cluster, Depends(_cluster)]


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await request.body()).decode("latin-1")))


FormDep = Annotated[dict[str, str], Depends(_form)]


@dataclass
class Paging:
    """The query parameters `limit` and `offset`."""

    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0

    def within(self, total: int) -> "Paging":
        """This page, or the last one if it lies past the end of so many items."""
        last = max(0, total - 1) // self.limit * self.limit
        return self if self.offset < total else Paging(self.limit, last)

    def of(self, items: Sequence[T]) -> Sequence[T]:
        """The wanted part of a whole list."""
        return items[self.offset : self.offset + self.limit]


PagingDep = Annotated[Paging, Depends()]


MapIndex = Annotated[int, Query(ge=UNMAPPED, le=MAP_LENGTH)]
Attempt = Annotated[int | None, Query(ge=1, le=2**30)]
