"""Backfills, which only version 2 has."""

import json
from typing import Any

from orchestrator.core.runs.backfills import BackfillRequest, Reprocess, UnfitBackfill
from orchestrator.services.runs import backfill_queries, backfilling
from orchestrator.web.airflow_api.answers import Invalid, Json, Problem
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Moment, Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.json_bodies import Body

routes = Routes()


class NewBackfill(Body):
    dag_id: str
    from_date: Moment
    to_date: Moment
    run_backwards: bool = False
    dag_run_conf: dict[str, Any] | None = None
    reprocess_behavior: Reprocess = Reprocess.NONE
    max_active_runs: int = 10
    run_on_latest_version: bool | None = None


def _view(progress: backfill_queries.Progress) -> Json:
    backfill = progress.backfill
    # A cancel is final from the moment that it is stored.
    cancelled_at = backfill.updated_at if backfill.cancelled_by else None
    return {
        "id": backfill.id,
        "dag_id": backfill.dag_id,
        "dag_display_name": progress.dag_display_name,
        "from_date": backfill.first_date,
        "to_date": backfill.last_date,
        "dag_run_conf": backfill.conf and json.loads(backfill.conf),
        "is_paused": backfill.paused,
        "reprocess_behavior": backfill.reprocess,
        "max_active_runs": progress.max_active_runs,
        "created_at": backfill.created_at,
        "updated_at": backfill.updated_at,
        "completed_at": backfill.completed_at or cancelled_at,
    }


def _start(call: Call, *, dry_run: bool) -> backfilling.Started:
    body = call.body(NewBackfill)
    request = BackfillRequest(
        body.from_date,
        body.to_date,
        body.dag_run_conf,
        body.reprocess_behavior,
        body.max_active_runs,
        backwards=body.run_backwards,
        latest=body.run_on_latest_version is not False,
        as_in_airflow=True,
    )
    try:
        return backfilling.backfill_dag(
            call.cluster, call.caller, body.dag_id, request, dry_run=dry_run
        )
    except UnfitBackfill as misfit:
        raise Invalid(Problem(("body",), str(misfit))) from None


@routes.post("/backfills", V2)
def create_backfill(call: Call) -> Json:
    backfill_id = _start(call, dry_run=False).backfill_id
    assert backfill_id is not None
    return get_backfill(call, backfill_id)


@routes.post("/backfills/dry_run", V2)
def preview_backfill(call: Call) -> Json:
    dates = [
        {"logical_date": date.logical_date, "partition_key": None, "partition_date": None}
        for date in _start(call, dry_run=True).dates
        if date.run_id
    ]
    return {"backfills": dates, "total_entries": len(dates)}


@routes.get("/backfills", V2)
def list_backfills(call: Call, query: Parameters) -> Json:
    with query:
        dag_id, page, order = query.one("dag_id", str), query.page(), query.order(("id",), "id")
    if dag_id is None:
        raise Invalid(Problem(("query", "dag_id"), "Name the DAG.", "missing"))
    found = backfill_queries.list_backfills(
        call.cluster, call.caller, dag_id, page, newest_first=order[0].descending
    )
    return {"backfills": [_view(each) for each in found.items], "total_entries": found.total}


@routes.get("/backfills/{backfill_id:int}", V2)
def get_backfill(call: Call, backfill_id: int) -> Json:
    return _view(backfill_queries.get_backfill(call.cluster, call.caller, backfill_id))


@routes.put("/backfills/{backfill_id:int}/pause", V2)
def pause_backfill(call: Call, backfill_id: int) -> Json:
    return _view(backfilling.set_paused(call.cluster, call.caller, backfill_id, True))


@routes.put("/backfills/{backfill_id:int}/unpause", V2)
def unpause_backfill(call: Call, backfill_id: int) -> Json:
    return _view(backfilling.set_paused(call.cluster, call.caller, backfill_id, False))


@routes.put("/backfills/{backfill_id:int}/cancel", V2)
def cancel_backfill(call: Call, backfill_id: int) -> Json:
    return _view(backfilling.cancel(call.cluster, call.caller, backfill_id))
