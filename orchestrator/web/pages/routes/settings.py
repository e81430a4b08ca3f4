"""The pages of Variables, connections and pools, where each is edited in its row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Response

from orchestrator.core.listing import Listed, Page
from orchestrator.services.access import ownership
from orchestrator.services.cluster import pools
from orchestrator.services.secrets import connections, variables
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.pages.page_request import PageRequestDep
from orchestrator.web.pages.paged import Words, read_page

router = APIRouter(prefix="/cluster", include_in_schema=False)


@dataclass
class _List:
    """What the address says: the search, the page, and which row is being edited."""

    request: PageRequestDep
    paging: PagingDep
    search: Words = ""
    edit: str | None = None
    owner: str | None = None

    def render(self, template: str, read: Callable[[Page], Listed[Any]], **more: Any) -> Response:
        """Each record that `read` gives starts with its name, and has a `team`."""
        page, (records, total) = read_page(self.paging, read)
        asked = (each for each in records if (each[0], each.team) == (self.edit, self.owner))
        edited = next(asked, None) if ownership.manages(self.request.caller, self.owner) else None
        return self.request.render(
            template, page=page, records=records, total=total, edited=edited, **more
        )


_ListDep = Annotated[_List, Depends()]


@router.get("/connections")
def connections_page(cluster: ClusterDep, view: _ListDep) -> Response:
    read = partial(connections.list_summaries, cluster, view.request.caller, words=view.search)
    return view.render("connections.html", lambda page: read(page=page))


@router.get("/variables")
def variables_page(cluster: ClusterDep, view: _ListDep) -> Response:
    read = partial(variables.list_summaries, cluster, view.request.caller, words=view.search)
    return view.render("variables.html", lambda page: read(page=page))


@router.get("/pools")
def pools_page(cluster: ClusterDep, view: _ListDep) -> Response:
    found = pools.list_pools(cluster, view.request.caller, view.search)
    missing = pools.list_missing(cluster, view.request.caller)
    return view.render("pools.html", lambda page: page.of(found), missing=missing)
