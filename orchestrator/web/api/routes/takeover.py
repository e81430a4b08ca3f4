"""The routes behind `airflow compare`, `adopt` and `return`. They are for those commands alone."""

from collections.abc import Callable
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Request, Response

from orchestrator.core import struct_json
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.schedule import PlannedRun
from orchestrator.protocol.inquiries import Render
from orchestrator.protocol.takeover import (
    AssetHistory,
    NextRunQuery,
    Offer,
    Resume,
    RunPart,
    Takeover,
)
from orchestrator.services.takeover import copying, definitions, own_runs, schedules, stages
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.auth.callers import Operator, Viewer
from orchestrator.web.dependencies import ClusterDep

router = APIRouter(include_in_schema=False)

_OF_DAG = "/dags/{dag_id}/takeover"


def _body(kind: Any) -> Any:
    """A dependency that reads the request's body as one of our records."""
    decode: Callable[[bytes], Any] = struct_json.decoder(kind)

    async def read(request: Request) -> Any:
        try:
            return decode(await request.body())
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadInput(f"The server cannot read the request: {error}.") from None

    return Depends(read)


def _json(answer: object) -> Response:
    return Response(struct_json.encode(answer), media_type="application/json")


@router.get("/takeovers")
def list_links(cluster: ClusterDep, caller: Viewer) -> Response:
    return _json(definitions.list_links(cluster, caller))


@router.post("/takeovers/resume")
def resume(
    cluster: ClusterDep, caller: Operator, body: Annotated[Resume, _body(Resume)]
) -> Response:
    return _json(stages.resume(cluster, caller, body.last))


@router.get(_OF_DAG)
def get_standing(cluster: ClusterDep, caller: Viewer, dag_id: str) -> Response:
    return _json(stages.get_standing(cluster, caller, dag_id))


@router.put(_OF_DAG)
def record_progress(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    body: Annotated[Takeover, _body(Takeover)],
) -> Response:
    return _json(stages.record_progress(cluster, caller, dag_id, body))


@router.post(f"{_OF_DAG}/next-run")
def next_run(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    body: Annotated[NextRunQuery, _body(NextRunQuery)],
) -> Response:
    return _json(schedules.next_run(cluster, caller, dag_id, body))


@router.post(f"{_OF_DAG}/rendering")
def render(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: Annotated[Render, _body(Render)]
) -> Response:
    return _json(definitions.render(cluster, caller, dag_id, body))


@router.post(f"{_OF_DAG}/offers")
def offer(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: Annotated[Offer, _body(Offer)]
) -> Response:
    return _json(copying.offer(cluster, caller, dag_id, body))


@router.post(f"{_OF_DAG}/parts")
def add_part(
    cluster: ClusterDep, caller: DagOperator, dag_id: str, body: Annotated[RunPart, _body(RunPart)]
) -> Response:
    return _json(copying.add_part(cluster, caller, dag_id, body))


@router.post(f"{_OF_DAG}/assets")
def add_assets(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    body: Annotated[AssetHistory, _body(AssetHistory)],
) -> Response:
    copying.add_assets(cluster, caller, dag_id, body)
    return _json(None)


@router.get(f"{_OF_DAG}/own-runs")
def list_own_runs(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    after: Annotated[int, Query(ge=0, le=2**62)] = 0,
) -> Response:
    return _json(own_runs.list_own(cluster, caller, dag_id, after))


@router.post(f"{_OF_DAG}/outlook")
def outlook(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    body: Annotated[PlannedRun | None, _body(PlannedRun | None)],
) -> Response:
    return _json(schedules.outlook(cluster, caller, dag_id, body))
