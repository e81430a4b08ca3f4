"""Variables."""

from typing import NotRequired

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from orchestrator.services.secrets import variables
from orchestrator.web.auth.callers import Admin, Operator
from orchestrator.web.dependencies import ClusterDep, PagingDep
from orchestrator.web.json_bodies import AsciiJson, Body

router = APIRouter(tags=["variables and connections"])


class VariableView(TypedDict):
    key: str
    description: str | None
    value: NotRequired[str]


@router.get("/variables")
def list_variables(
    cluster: ClusterDep, caller: Operator, paging: PagingDep, search: str = ""
) -> list[VariableView]:
    """Without their values."""
    found = paging.of(variables.list_descriptions(cluster, caller, search))
    return [{"key": key, "description": description} for key, description in found]


@router.get("/variables/{key:path}", response_model=VariableView)
def show_variable(cluster: ClusterDep, caller: Admin, key: str) -> Response:
    """With its value."""
    found = variables.read(cluster, caller, key)
    return AsciiJson({"key": key, "value": found.value, "description": found.description})


@router.get("/exports/variables", response_model=list[VariableView])
def export_variables(cluster: ClusterDep, caller: Admin) -> Response:
    """All of them, with their values."""
    found = variables.export(cluster, caller)
    return AsciiJson(
        [{"key": v.key, "value": v.value, "description": v.description} for v in found]
    )


class VariableSetting(Body):
    value: str | None = None
    description: str | None = None


@router.patch("/variables", status_code=204)
def set_variables(cluster: ClusterDep, caller: Admin, body: dict[str, VariableSetting]) -> None:
    """Sets each one named: all, or none. What is left out or null stays as it is.

    A bundle that read one while loading is loaded again.
    """
    changes = {
        key: variables.VariableChange(new.value, new.description) for key, new in body.items()
    }
    variables.set_many(cluster, caller, changes)


@router.delete("/variables/{key:path}", status_code=204)
def delete_variable(cluster: ClusterDep, caller: Admin, key: str) -> None:
    """A bundle that read it while loading is loaded again."""
    variables.delete(cluster, caller, key)
