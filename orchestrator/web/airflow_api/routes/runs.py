"""Runs: listing and triggering them, and waiting for one to end."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from itertools import groupby
from typing import Annotated, Any, Literal, cast

from pydantic import Field
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

from orchestrator.core.errors import BadInput, Conflict, NotFound, OrchestratorError
from orchestrator.core.listing import Cursor, Order, Page
from orchestrator.core.permissions import Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.searches import RunFilter
from orchestrator.core.spec.schedule import Interval
from orchestrator.core.states import OPEN_RUN_STATES, RunState, RunType
from orchestrator.core.validation import run_id_for
from orchestrator.services.dags import dag_search
from orchestrator.services.runs import run_search, triggering
from orchestrator.services.runs.run_search import RunEntry
from orchestrator.services.runs.triggering import Dated, RunRequest
from orchestrator.services.tasks import xcom_entries
from orchestrator.web.airflow_api.answers import Duplicate, Invalid, Json, Problem, encode
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import collection, ids, only, page_or_cursor, read_fields
from orchestrator.web.airflow_api.parameters import ALL, AwareMoment, Moment, Parameters, convert
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.runs import run_view
from orchestrator.web.airflow_api.views.xcoms import value_view
from orchestrator.web.json_bodies import Body

routes = Routes()

RUNS = "/dags/{dag_id}/dagRuns"
RUN = RUNS + "/{run_id}"
NO_PARTITIONS = "there are no partitioned DAGs here."

_SORT_KEYS = {
    **{name: name for name in ("id", "state", "dag_id", "updated_at", "conf")},
    "dag_run_id": "run_id",
    "start_date": "started_at",
    "end_date": "ended_at",
}
_SORT_KEYS_OF = {
    V1: _SORT_KEYS | {"execution_date": "logical_date", "external_trigger": "is_manual"},
    V2: _SORT_KEYS | {name: name for name in ("run_id", "logical_date", "run_after", "duration")},
}
_RunType = cast(
    type[str],
    Literal[
        "backfill", "scheduled", "manual", "operator_triggered", "asset_triggered",
        "asset_materialization",
    ],
)  # fmt: skip
_Seconds = cast(type[float], Annotated[float, Field(gt=0, allow_inf_nan=False)])
_SHORTEST_WAIT = 0.1


def _common_filter(call: Call, query: Parameters, states: str) -> RunFilter:
    given = query.many(states, cast(type[str], str | None))
    named = [
        convert(RunState, name, "query", states) for name in given if name not in (None, "none")
    ]
    wanted = RunFilter(
        states=tuple(named),
        nothing=bool(given and not named),  # every run has a state
        logical_date=query.range("execution_date" if call.v1 else "logical_date"),
        started_at=query.range("start_date"),
        ended_at=query.range("end_date"),
        updated_at=query.range("updated_at"),
    )
    if call.v1:
        return wanted
    return wanted._replace(
        run_after=query.range("run_after"),
        duration=query.range("duration", float),
        conf_part=query.one("conf_contains", str),
    )


def _listed(
    call: Call, wanted: RunFilter, order: Order, page: Page | Cursor, fields: Sequence[str] = ()
) -> Json:
    found = run_search.search(call.cluster, call.caller, wanted, order, page)
    views = (only(fields, run_view(call.version, entry)) for entry in found.items)
    return collection(call, "dag_runs", views, found)


@routes.get(RUNS)
def list_runs(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        wanted = _common_filter(call, query, "state")._replace(dag_ids=ids(dag_id))
        order = query.order(_SORT_KEYS_OF[call.version], "id")
        page, fields = page_or_cursor(call, query), read_fields(query, call)
        if not call.v1:
            query.refuse(NO_PARTITIONS, "partition_date_gte", "partition_date_lte")
            wanted = wanted._replace(
                open_ended=True,
                run_types=query.many("run_type", _RunType),
                versions=query.many("dag_version", int),
                dag_id=query.pattern("dag_id"),
                run_id=query.pattern("run_id"),
                triggering_user=query.pattern("triggering_user_name"),
                consumed_asset=query.one("consuming_asset_pattern", str),
                nothing=any(
                    [
                        wanted.nothing,
                        query.pattern("partition_key"),
                        query.one("bundle_version", str),
                    ]
                ),
            )
    if not call.v1 and dag_id != ALL:
        dag_search.get(call.cluster, call.caller, dag_id)
    return _listed(call, wanted, order, page, fields)


@routes.post("/dags/~/dagRuns/list", V1, role=Role.VIEWER)
@routes.post(RUNS + "/list", V2, role=Role.VIEWER)
def list_runs_in_batch(call: Call, dag_id: str = ALL) -> Json:
    if dag_id != ALL:
        raise Invalid(Problem(("path", "dag_id"), "It must be ~. Name DAGs in `dag_ids`."))
    with call.batch_form() as form:
        wanted = _common_filter(call, form, "states")._replace(dag_ids=form.many("dag_ids", str))
        order, page = form.order(_SORT_KEYS_OF[call.version], "id"), form.page()
    return _listed(call, wanted, order, page)


@routes.get(RUN)
def get_run(call: Call, query: Parameters, dag_id: str, run_id: str) -> Json:
    with query:
        fields = read_fields(query, call)
    entry = run_search.get(call.cluster, call.caller, dag_id, run_id)
    return only(fields, run_view(call.version, entry))


class _Trigger(Body):
    dag_run_id: str | None = None
    data_interval_start: AwareMoment | None = None
    data_interval_end: AwareMoment | None = None
    conf: dict[str, Any] | None = None
    note: str | None = None

    def request(self, **dates: Any) -> RunRequest:
        start, end = self.data_interval_start, self.data_interval_end
        if (start is None) != (end is None):
            raise Invalid(Problem(("body",), "Give both ends of the data interval, or neither."))
        return RunRequest(
            interval=Interval(start, end) if start and end else None,
            conf=self.conf,
            note=self.note,
            waits_while_paused=True,
            waits_for_dates=True,
            date_is_unique=True,
            **dates,
        )


class TriggerV1(_Trigger):
    logical_date: AwareMoment | None = None
    execution_date: AwareMoment | None = None


class TriggerV2(_Trigger):
    logical_date: AwareMoment | None
    run_after: Moment | None = None
    partition_key: str | None = None


def _run_request(call: Call) -> RunRequest:
    if call.v1:
        old = call.body(TriggerV1)
        date = old.logical_date or old.execution_date
        if old.execution_date not in (None, date):
            raise BadInput("`logical_date` and `execution_date` differ. Give one of them.")
        run_id = old.dag_run_id or (date and run_id_for(RunType.MANUAL, date))
        return old.request(run_id=run_id, logical_date=date or Dated.NOW)
    body = call.body(TriggerV2)
    if body.partition_key is not None:
        raise BadInput(f"`partition_key` cannot be applied: {NO_PARTITIONS}")
    if body.data_interval_start and body.data_interval_end and body.logical_date is None:
        raise BadInput("A run with no logical date has no data interval. Give `logical_date` too.")
    date_wanted = body.logical_date or Dated.IF_NEEDED
    run_id = body.dag_run_id or None
    return body.request(run_id=run_id, logical_date=date_wanted, run_after=body.run_after)


@routes.post(RUNS)
def trigger(call: Call, dag_id: str) -> Json:
    request = _run_request(call)
    if not (dag := dag_search.get(call.cluster, call.caller, dag_id).dag).present:
        raise NotFound(f"DAG {dag_id!r} is no longer in its bundle {dag.bundle!r}.")
    try:
        run = triggering.trigger_run(call.cluster, call.caller, dag_id, request)
    except Conflict as taken:
        raise Duplicate(str(taken)) from None
    return run_view(call.version, run_search.with_code(call.cluster, call.caller, run))


@routes.get(RUN + "/wait", V2)
def wait_for_run(call: Call, query: Parameters, dag_id: str, run_id: str) -> Response:
    """Writes a line of JSON at each look, and no thread or connection is held between two."""
    with query:
        interval, task_ids = query.one("interval", _Seconds), query.many("result", str)
    if interval is None:
        raise Invalid(Problem(("query", "interval"), "It is needed.", "missing"))

    def look() -> Json:
        entry = run_search.get(call.cluster, call.caller, dag_id, run_id)
        state = entry.run.info.state
        results = {} if state in OPEN_RUN_STATES else _results(call, entry, task_ids)
        return {"state": state, **({"results": results} if results else {})}

    async def lines(seen: Json) -> AsyncIterator[bytes]:
        yield encode(V2, seen) + b"\n"
        while seen.get("state") in OPEN_RUN_STATES:
            await asyncio.sleep(max(interval, _SHORTEST_WAIT))
            try:
                seen = await run_in_threadpool(look)
            except OrchestratorError as error:  # too late for a status
                seen = {"detail": str(error)}
            yield encode(V2, seen) + b"\n"

    return StreamingResponse(lines(look()), media_type="application/x-ndjson")


def _results(call: Call, entry: RunEntry, named: Sequence[str]) -> Json:
    spec, info = entry.code.graph.spec, entry.run.info
    task_ids = named or [
        t.task_id for t in spec.tasks if spec.details.of_task(t.task_id, t.operator).is_result
    ]
    found = xcom_entries.read_results(call.cluster, call.caller, info.dag_id, info.run_id, task_ids)
    results = {}
    for task_id, group in groupby(found, lambda each: each[0].task_id):
        by_index = {record.map_index: value_view(value) for record, value in group}
        results[task_id] = by_index.get(UNMAPPED, list(by_index.values()))
    return results
