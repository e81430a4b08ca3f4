"""Variables."""

from typing import NotRequired

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from orchestrator.core.listing import Page
from orchestrator.services.secrets import variables
from orchestrator.web.api.common_params import Overwrite, Owner, Words
from orchestrator.web.auth.callers import Operator
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import AsciiJson, Body

router = APIRouter(tags=["variables and connections"])


class VariableView(TypedDict):
    key: str
    description: str | None
    team: str | None
    value: NotRequired[str]


@router.get("/variables")
def list_variables(
    cluster: ClusterDep,
    caller: Operator,
    paging: PagingDep,
    search: str = "",
    team: str | None = None,
    one_owner: bool = False,
    words: Words = "",
) -> list[VariableView]:
    """Lists Variables, without their values.

    They are the cluster's, whose `team` is null, and those of the caller's teams.

    With `team` or `one_owner`, only those that a change with the same `team` would reach.
    """
    page = Page(paging.limit, paging.offset)
    found = variables.list_summaries(
        cluster, caller, search, team, one_owner=one_owner, words=words, page=page
    )
    return [{"key": v.key, "description": v.description, "team": v.team} for v in found.items]


@router.get("/variables/{key:path}", response_model=VariableView)
def show_variable(cluster: ClusterDep, caller: Operator, key: str, team: Owner = None) -> Response:
    """Returns a Variable with its value. That is audited."""
    return AsciiJson(_with_value(variables.read(cluster, caller, key, team)))


@router.get("/exports/variables", response_model=list[VariableView])
def export_variables(cluster: ClusterDep, caller: Operator, team: Owner = None) -> Response:
    """Returns all Variables of one team, or of the cluster, with their values."""
    return AsciiJson([_with_value(found) for found in variables.export(cluster, caller, team)])


def _with_value(v: variables.Variable) -> VariableView:
    return {"key": v.key, "value": v.value, "description": v.description, "team": v.team}


class VariableSetting(Body):
    value: str | None = None
    description: str | None = None


@router.patch("/variables", status_code=204)
def set_variables(
    cluster: ClusterDep,
    caller: Operator,
    body: dict[str, VariableSetting],
    team: Owner = None,
    overwrite: Overwrite = True,
) -> None:
    """Sets each Variable named: all, or none. What is left out or null stays as it is.

    A bundle that read one while loading is loaded again.
    """
    changes = {
        key: variables.VariableChange(new.value, new.description) for key, new in body.items()
    }
    variables.set_many(cluster, caller, changes, team, overwrite=overwrite)


@router.delete("/variables/{key:path}", status_code=204)
def delete_variable(cluster: ClusterDep, caller: Operator, key: str, team: Owner = None) -> None:
    """Deletes a Variable. A bundle that read it while loading is loaded again."""
    variables.delete(cluster, caller, key, team)
