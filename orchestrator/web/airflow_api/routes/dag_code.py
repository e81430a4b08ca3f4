"""What a DAG's file defines: its tasks, its source and its versions."""

from typing import Any

from starlette.responses import Response

from orchestrator.core.errors import NotFound, did_you_mean
from orchestrator.core.listing import Listed, ordered
from orchestrator.services.bundles import submitting
from orchestrator.services.dags import dag_search
from orchestrator.services.dags.dag_search import DagFilter
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import ALL, Parameters
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.dags import file_token, task_view, version_view

routes = Routes()

_TASK_SORT_KEYS = (
    *("task_id", "task_display_name", "owner", "start_date", "end_date", "trigger_rule", "retries"),
    *("depends_on_past", "wait_for_downstream", "queue", "pool", "pool_slots", "priority_weight"),
    *("execution_timeout", "retry_delay", "retry_exponential_backoff", "weight_rule"),
    *("ui_color", "ui_fgcolor", "operator_name"),
)
_VERSION_SORT_KEYS = {
    "id": "pk",
    "version_number": "number",
    "bundle_name": "bundle",
    "bundle_version": "pk",
}


@routes.get("/dags/{dag_id}/tasks")
def list_tasks(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        order = query.order(_TASK_SORT_KEYS, "task_id")

    def value(view: Json, key: str) -> Any:
        return tuple(view[key].values()) if isinstance(view[key], dict) else view[key]

    code = dag_search.get(call.cluster, call.caller, dag_id).code
    views = [task_view(call.version, code, task) for task in code.graph.spec.tasks]
    return {"tasks": ordered(views, order, value), "total_entries": len(views)}


@routes.get("/dags/{dag_id}/tasks/{task_id}")
def get_task(call: Call, dag_id: str, task_id: str) -> Json:
    code = dag_search.get(call.cluster, call.caller, dag_id).code
    if (task := code.graph.tasks.get(task_id)) is None:
        hint = did_you_mean(task_id, code.graph.tasks)
        raise NotFound(f"DAG {dag_id!r} has no task {task_id!r}.{hint}")
    return task_view(call.version, code, task)


def _dag_in_file(call: Call, token: str) -> str:
    for dag in dag_search.list_matching(call.cluster, call.caller, DagFilter()):
        if file_token(dag) == token:
            return dag.dag_id
    raise NotFound("No DAG has that file_token.")


@routes.get("/dagSources/{token}", V1)
def get_source_of_file(call: Call, token: str) -> Json | Response:
    as_text = call.media_type("text/plain", "application/json") == "text/plain"
    code = dag_search.get(call.cluster, call.caller, _dag_in_file(call, token)).code
    text = dag_search.read_source(call.cluster, call.caller, code)
    return Response(text, media_type="text/plain") if as_text else {"content": text}


@routes.get("/dagSources/{dag_id}", V2)
def get_source(call: Call, query: Parameters, dag_id: str) -> Json | Response:
    with query:
        number = query.one("version_number", int)
    as_text = call.media_type("application/json", "text/plain") == "text/plain"
    if number is None:
        code = dag_search.get(call.cluster, call.caller, dag_id).code
    else:
        code = dag_search.get_version(call.cluster, call.caller, dag_id, number)
    text = dag_search.read_source(call.cluster, call.caller, code)
    if as_text:
        return Response(text, media_type="text/plain")
    about = {"version_number": code.version.number, "dag_display_name": code.display_name}
    return {"content": text, "dag_id": dag_id, **about}


@routes.put("/parseDagFile/{token}", status=201)
def reload_file(call: Call, token: str) -> Response | None:
    """Loads the file's whole bundle again."""
    submitting.reload(call.cluster, call.caller, _dag_in_file(call, token))
    return Response(status_code=201) if call.v1 else None


@routes.get("/dags/{dag_id}/dagVersions", V2)
def list_versions(call: Call, query: Parameters, dag_id: str) -> Json:
    with query:
        order, page = query.order(_VERSION_SORT_KEYS, "id"), query.page()
        numbers, names = query.many("version_number", int), query.many("bundle_name", str)
        has_none = query.one("bundle_version", str) is not None
    named = None if dag_id == ALL else dag_id
    found = dag_search.search_versions(
        call.cluster, call.caller, named, order, page, numbers=numbers, bundle_names=names
    )
    items, total = Listed([], 0) if has_none else found
    return {"dag_versions": list(map(version_view, items)), "total_entries": total}


@routes.get("/dags/{dag_id}/dagVersions/{version_number:int}", V2)
def get_version(call: Call, dag_id: str, version_number: int) -> Json:
    return version_view(dag_search.get_version(call.cluster, call.caller, dag_id, version_number))
