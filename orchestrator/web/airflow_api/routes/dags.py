"""DAGs: listing, pausing and deleting them."""

from collections import Counter
from typing import Any, Literal, cast

from orchestrator.core.listing import Page, ordered
from orchestrator.core.runs.searches import RunFilter
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.rights import Right
from orchestrator.core.states import RunState
from orchestrator.services.dags import asset_queries, dag_search, deleting, pausing
from orchestrator.services.dags.dag_search import DagFilter
from orchestrator.services.runs import run_search
from orchestrator.store.bundles.records import Dag
from orchestrator.web.airflow_api.answers import Invalid, Json, Problem
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import only, read_fields
from orchestrator.web.airflow_api.parameters import Parameters, convert
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.airflow_api.views.dags import dag_view, details_view
from orchestrator.web.json_bodies import Body

routes = Routes()

_SORT_KEYS = {
    "dag_id": "dag_id",
    "dag_display_name": "display_name",
    "next_dagrun": "next_logical_date",
    "last_run_state": "state",
    "last_run_start_date": "started_at",
}
_MatchMode = cast(type[str], Literal["any", "all"])
# Those of our warnings that Airflow has a type for.
_WARNING_TYPES = {
    dag_search.MISSING_POOL: "non-existent pool",
    "moving-start-date": "runtime varying value",
}


def _basic_filter(query: Parameters, call: Call) -> DagFilter:
    wanted = DagFilter(
        dag_id=query.pattern("dag_id"),
        tags=query.many("tags", str),
        paused=query.one("paused", bool),
        with_removed=not query.one("only_active" if call.v1 else "exclude_stale", bool, True),
    )
    if call.v1:
        return wanted
    needs_all = query.one("tags_match_mode", _MatchMode) == "all"
    return wanted._replace(needs_all_tags=needs_all, owners=query.many("owners", str))


def _whole_filter(query: Parameters, call: Call) -> DagFilter:
    wanted = _basic_filter(query, call)
    if call.v1:
        return wanted
    states, last = query.many("dag_run_state", RunState), query.one("last_dag_run_state", RunState)
    last_run = RunFilter(
        states=(last,) if last else states,
        started_at=query.range("dag_run_start_date"),
        ended_at=query.range("dag_run_end_date"),
        nothing=bool(last and states and last not in states),
    )
    return wanted._replace(
        display_name=query.pattern("dag_display_name"),
        bundle=query.one("bundle_name", str),
        fails_to_load=query.one("has_import_errors", bool),
        waits_for_assets=query.one("has_asset_schedule", bool),
        awaited_asset=query.one("asset_dependency", str),
        timetable_classes=query.many("timetable_type", str),
        last_run=None if last_run == RunFilter() else last_run,
        nothing=any([query.one("is_favorite", bool), query.one("bundle_version", str)]),
    )


@routes.get("/dags")
def list_dags(call: Call, query: Parameters) -> Json:
    with query:
        wanted, page, fields = _whole_filter(query, call), query.page(), read_fields(query, call)
        order = query.order(["dag_id"] if call.v1 else _SORT_KEYS, "dag_id")
    found = dag_search.search(call.cluster, call.caller, wanted, order, page)
    views = [only(fields, dag_view(call.version, entry)) for entry in found.items]
    return {"dags": views, "total_entries": found.total}


@routes.get("/dags/{dag_id}")
def get_dag(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        fields = read_fields(query, call)
    return only(fields, _view(call, dag_id))


def _view(call: Call, dag_id: str) -> Json:
    return dag_view(call.version, dag_search.get(call.cluster, call.caller, dag_id))


@routes.get("/dags/{dag_id}/details")
def get_details(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        fields = read_fields(query, call)
    entry = dag_search.get(call.cluster, call.caller, dag_id)
    running = RunFilter((dag_id,), states=(RunState.RUNNING,))
    counts = run_search.count_states(call.cluster, call.caller, running)
    asset_ids = {}
    if entry.code.graph.spec.schedule.assets and not call.v1:
        wanted = asset_queries.AssetSearch(dag_ids=[dag_id])
        found = asset_queries.list_assets(call.cluster, call.caller, wanted, (), Page())
        asset_ids = {each.asset.uri: each.asset.id for each in found.items}
    active = sum(each.total() for each in counts.values())
    return only(fields, details_view(call.version, entry, active, asset_ids))


class Switch(Body):
    is_paused: bool


def _wants_pause(query: Parameters, call: Call) -> bool:
    body: dict[str, Any] = call.body(dict[str, Any])
    if mask := query.update_mask("is_paused"):
        body = {name: body[name] for name in mask & body.keys()}
    return bool(convert(Switch, body, "body").is_paused)


def _switch(call: Call, dag: Dag, paused: bool) -> None:
    """Where a file may be for either Airflow, the caller's script tells which it has run on."""
    dialect = Dialect.AIRFLOW_2 if call.v1 else Dialect.AIRFLOW_3
    chosen = dialect if dag.is_in_doubt and not paused else None
    pausing.switch(call.cluster, call.caller, dag.dag_id, paused, chosen)


@routes.patch("/dags/{dag_id}")
def patch_dag(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        paused = _wants_pause(query, call)
    _switch(call, dag_search.get(call.cluster, call.caller, dag_id).dag, paused)
    return _view(call, dag_id)


@routes.patch("/dags")
def patch_dags(call: Call, query: Parameters) -> Json:
    """Version 1 changes one page of the DAGs that match, and version 2 all of them."""
    with query:
        wanted, page, paused = _basic_filter(query, call), query.page(), _wants_pause(query, call)
    given = call.request.query_params
    has_pattern = bool(given.get("dag_id_pattern") or given.get("dag_id_prefix_pattern"))
    if not has_pattern and (call.v1 or wanted != DagFilter()):
        raise Invalid(Problem(("query", "dag_id_pattern"), "It is needed; ~ means all.", "missing"))
    wanted = wanted._replace(may=Right.PAUSE, nothing=not has_pattern)
    found = dag_search.list_matching(call.cluster, call.caller, wanted)
    shown = page.of(found).items
    for dag in shown if call.v1 else found:
        _switch(call, dag, paused)
    return {"dags": [_view(call, dag.dag_id) for dag in shown], "total_entries": len(found)}


@routes.delete("/dags/{dag_id}", status=204)
def delete_dag(call: Call, dag_id: str) -> None:
    deleting.delete_dag(call.cluster.database, call.caller, dag_id, with_queued=True)


@routes.get("/dagTags", V2)
def list_tags(call: Call, query: Parameters) -> Json:
    with query:
        pattern, page, order = (
            query.pattern("tag_name"),
            query.page(),
            query.order(["name"], "name"),
        )
    dags = dag_search.list_matching(call.cluster, call.caller, DagFilter(with_removed=True))
    tags = filter(pattern.matches, {tag for dag in dags for tag in dag.summary.tags})
    found = page.of(ordered(tags, order, lambda tag, _: tag))
    return {"tags": found.items, "total_entries": found.total}


@routes.get("/dagStats")
def get_stats(call: Call, query: Parameters) -> Json:
    """Version 1 also lists the DAGs that have no run."""
    with query:
        named = query.many("dag_ids", str)
    if call.v1 and not named:
        raise Invalid(Problem(("query", "dag_ids"), "It is needed.", "missing"))
    counts = run_search.count_states(call.cluster, call.caller, RunFilter(named))
    wanted = DagFilter(dag_ids=set(named if call.v1 else counts), with_removed=True)
    wanted = wanted._replace(nothing=not wanted.dag_ids)
    views = []
    for entry in dag_search.search(call.cluster, call.caller, wanted, (), Page()).items:
        own = counts.get(entry.dag.dag_id, Counter())
        stats = [{"state": state, "count": own[state]} for state in RunState]
        name = {} if call.v1 else {"dag_display_name": entry.code.display_name}
        views.append({"dag_id": entry.dag.dag_id, "stats": stats, **name})
    return {"dags": views, "total_entries": len(views)}


@routes.get("/dagWarnings")
def list_warnings(call: Call, query: Parameters) -> Json:
    with query:
        dag_id, kind, page = query.one("dag_id", str), query.one("warning_type", str), query.page()
        order = query.order(["dag_id", "warning_type", "message", "timestamp"], "dag_id")
    views = [
        {
            "dag_id": entry.dag.dag_id,
            "warning_type": _WARNING_TYPES[code],
            "message": message,
            "timestamp": entry.loaded_at,
            **({} if call.v1 else {"dag_display_name": entry.code.display_name}),
        }
        for entry, code, message in dag_search.list_warnings(call.cluster, call.caller, dag_id)
        if code in _WARNING_TYPES and kind in (None, _WARNING_TYPES[code])
    ]
    found = page.of(ordered(views, order, dict.__getitem__))
    return {"dag_warnings": found.items, "total_entries": found.total}


routes.unsupported(
    "There are no favorites here. Give the DAG a tag, and filter by that.",
    "POST /dags/{dag_id}/favorite",
    "POST /dags/{dag_id}/unfavorite",
    only=V2,
)
