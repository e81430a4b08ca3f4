"""Reading task instances: lists, tries, what they wait for, and their links."""

import json
from typing import cast

from orchestrator.core.errors import BadInput, NotFound
from orchestrator.core.listing import Cursor, Order, Page, ordered
from orchestrator.core.permissions import Role
from orchestrator.core.records import UNMAPPED
from orchestrator.core.runs.searches import Code, InstanceFilter, RunFilter
from orchestrator.core.states import RunState, TaskState
from orchestrator.services.dags import dag_search
from orchestrator.services.runs import run_search
from orchestrator.services.tasks import explaining, instance_search
from orchestrator.services.tasks.instance_search import InstanceEntry
from orchestrator.web.airflow_api.answers import Invalid, Json, Problem
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import collection, ids, page_or_cursor
from orchestrator.web.airflow_api.parameters import ALL, Parameters, convert
from orchestrator.web.airflow_api.routes.runs import RUN
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.airflow_api.views.instances import instance_view, try_view

routes = Routes()

INSTANCES = RUN + "/taskInstances"
TASK = INSTANCES + "/{task_id}"
MAPPED = TASK + "/{map_index:int}"

_SORT_KEYS = {
    **{name: name for name in ("id", "state", "duration", "map_index", "try_number")},
    **{name: name for name in ("logical_date", "run_after")},
    "start_date": "started_at",
    "end_date": "ended_at",
    "operator": "task_type",
    "data_interval_start": "interval_start",
    "data_interval_end": "interval_end",
    "rendered_map_index": "map_label",
}
_TRY_SORT_KEYS = ("try_number", "state", "start_date", "end_date", "duration")
_NO_STATE = (None, "none", "no_status")
_NEVER = "restarting"  # a cleared task is pending at once here, while its process is stopped


def _common_filter(call: Call, query: Parameters) -> InstanceFilter:
    given = query.many("state", cast(type[str], str | None))
    states = [
        TaskState.PENDING if name in _NO_STATE else convert(TaskState, name, "query", "state")
        for name in given
        if name != _NEVER
    ]
    runs = RunFilter(
        logical_date=query.range("execution_date" if call.v1 else "logical_date"),
        nothing=any([query.many("executor", str), given and not states]),
    )
    return InstanceFilter(
        runs if call.v1 else runs._replace(run_after=query.range("run_after")),
        states=tuple(states),
        pools=query.many("pool", str),
        queues=query.many("queue", str),
        started_at=query.range("start_date"),
        ended_at=query.range("end_date"),
        duration=query.range("duration", float),
        updated_at=query.range("updated_at"),
    )


def _query_filter(call: Call, query: Parameters, dag_id: str, run_id: str) -> InstanceFilter:
    wanted = _common_filter(call, query)
    runs = wanted.runs._replace(dag_ids=ids(dag_id), run_ids=ids(run_id))
    if call.v1:
        return wanted._replace(runs=runs)
    return wanted._replace(
        runs=runs._replace(versions=query.many("version_number", int)),
        open_ended=True,
        map_indexes=query.many("map_index", int),
        try_numbers=query.many("try_number", int),
        task_types=query.many("operator", str),
        pool=query.pattern("pool_name"),
        queue=query.pattern("queue_name"),
        operator=query.pattern("operator_name"),
        map_label=query.pattern("rendered_map_index"),
    )


def _listed(call: Call, wanted: InstanceFilter, order: Order, page: Page | Cursor) -> Json:
    found = instance_search.search(call.cluster, call.caller, wanted, order, page)
    views = (instance_view(call.version, entry) for entry in found.items)
    return collection(call, "task_instances", views, found)


def code_of(call: Call, dag_id: str, run_id: str) -> Code:
    """The code of a run, or for ~ the DAG's newest."""
    if run_id == ALL:
        return dag_search.get(call.cluster, call.caller, dag_id).code
    return run_search.get(call.cluster, call.caller, dag_id, run_id).code


def group_members(code: Code, group_id: str) -> tuple[str, ...]:
    if not any(group.group_id == group_id for group in code.graph.spec.groups):
        raise NotFound(f"DAG {code.version.dag_id!r} has no task group {group_id[:250]!r}.")
    return tuple(code.graph.members(group_id))


@routes.get(INSTANCES)
def list_instances(call: Call, query: Parameters, dag_id: str, run_id: str) -> Json:
    with query:
        wanted, page = _query_filter(call, query, dag_id, run_id), page_or_cursor(call, query)
        order, group_id = query.order(_SORT_KEYS, "id" if call.v1 else "map_index"), None
        if not call.v1:
            patterns = {name: query.pattern(name) for name in ("dag_id", "run_id")}
            group_id = query.one("task_group_id", str)
            wanted = wanted._replace(
                runs=wanted.runs._replace(dag_id=patterns["dag_id"], run_id=patterns["run_id"]),
                task_ids=query.many("task_id", str),
                display_name=query.pattern("task_display_name"),
            )
    if call.v1:
        return _listed(call, wanted, order, page)
    if dag_id == ALL and (run_id != ALL or group_id):
        raise BadInput("A run or a task group is one of a DAG, so give its id in place of ~.")
    code = None if dag_id == ALL else code_of(call, dag_id, run_id)
    if code and group_id:
        members = [t for t in group_members(code, group_id) if t in (wanted.task_ids or (t,))]
        runs = wanted.runs if members else RunFilter(nothing=True)
        wanted = wanted._replace(runs=runs, task_ids=tuple(members))
    return _listed(call, wanted, order, page)


@routes.post("/dags/~/dagRuns/~/taskInstances/list", V1, role=Role.VIEWER)
@routes.post(INSTANCES + "/list", V2, role=Role.VIEWER)
def list_in_batch(call: Call, dag_id: str = ALL, run_id: str = ALL) -> Json:
    if (dag_id, run_id) != (ALL, ALL):
        raise Invalid(Problem(("path",), "Both ids must be ~. Name DAGs and runs in the body."))
    with call.batch_form() as form:
        wanted, order, page = _common_filter(call, form), form.order(_SORT_KEYS, "id"), form.page()
        dag_ids, run_ids = form.many("dag_ids", str), form.many("dag_run_ids", str)
        runs = wanted.runs._replace(dag_ids=dag_ids, run_ids=run_ids)
        wanted = wanted._replace(runs=runs, task_ids=form.many("task_ids", str))
    return _listed(call, wanted, order, page)


@routes.get(TASK + "/listMapped")
def list_mapped(call: Call, query: Parameters, dag_id: str, run_id: str, task_id: str) -> Json:
    with query:
        wanted, page = _query_filter(call, query, dag_id, run_id), query.page()
        order = query.order(_SORT_KEYS, "map_index")
    task = code_of(call, dag_id, run_id).graph.tasks.get(task_id)
    if task is None or task.mapped_by is None:
        raise NotFound(f"The run has no mapped task {task_id!r}.")
    return _listed(call, wanted._replace(task_ids=(task_id,), only_mapped=True), order, page)


def find(
    call: Call, query: Parameters, dag_id: str, run_id: str, task_id: str, map_index: int | None
) -> InstanceEntry:
    """Find the instance of a path, or of the parameter `map_index`, which is the last one read."""
    with query:
        index = query.one("map_index", int, UNMAPPED) if map_index is None else map_index
    return instance_search.get(call.cluster, call.caller, dag_id, run_id, task_id, index)


@routes.get(TASK)
@routes.get(MAPPED)
def get_instance(
    call: Call, dag_id: str, run_id: str, task_id: str, map_index: int = UNMAPPED
) -> Json:
    entry = instance_search.get(call.cluster, call.caller, dag_id, run_id, task_id, map_index)
    return instance_view(call.version, entry)


@routes.get(TASK + "/tries")
@routes.get(MAPPED + "/tries")
def list_tries(call: Call, query: Parameters, map_index: int | None = None, **task: str) -> Json:
    page, order = (query.page(), query.order(_TRY_SORT_KEYS)) if call.v1 else (Page(), ())
    entry = find(call, query, map_index=map_index, **task)
    tries = instance_search.list_tries(call.cluster, call.caller, entry)
    found = page.of(ordered([try_view(call.version, t) for t in tries], order, dict.__getitem__))
    # Version 1 sends the one name, and its OpenAPI file and client have the other.
    also = {"task_instances_history": found.items} if call.v1 else {}
    return {"task_instances": found.items, "total_entries": found.total, **also}


def find_try(call: Call, entry: InstanceEntry, number: int) -> InstanceEntry:
    if number == entry.record.try_number:
        return entry
    for each in instance_search.list_tries(call.cluster, call.caller, entry):
        if each.record.try_number == number:
            return each
    raise NotFound(f"{entry.record.task_id!r} has no try {number}.")


@routes.get(TASK + "/tries/{try_number:int}")
@routes.get(MAPPED + "/tries/{try_number:int}")
def get_try(
    call: Call, query: Parameters, try_number: int, map_index: int | None = None, **task: str
) -> Json:
    entry = find(call, query, map_index=map_index, **task)
    return try_view(call.version, find_try(call, entry, try_number))


@routes.get(TASK + "/dependencies")
@routes.get(MAPPED + "/dependencies")
def list_dependencies(
    call: Call, query: Parameters, map_index: int | None = None, **task: str
) -> Json:
    """What keeps it from being queued, as `orchestrator tasks explain` says it."""
    entry = find(call, query, map_index=map_index, **task)
    record = entry.record
    if record.state not in (TaskState.PENDING, TaskState.SCHEDULED) or entry.task is None:
        return {"dependencies": []}
    run = record.dag_id, record.run_id
    why = explaining.explain(call.cluster, call.caller, *run, record.task_id, record.map_index)
    if run_search.get(call.cluster, call.caller, *run).run.info.state is not RunState.RUNNING:
        name = "Dagrun Running"
    elif record.state is TaskState.SCHEDULED:
        name = "Pool Slots Available"
    else:
        name = "Trigger Rule" if entry.task.upstream else "Previous Dagrun State"
    unmet = {name: " ".join(why.sentences)}
    if record.state is TaskState.PENDING:
        unmet["Task Instance State"] = "It has not been scheduled yet."
    return {"dependencies": [{"name": key, "reason": unmet[key]} for key in sorted(unmet)]}


@routes.get(TASK + "/links")
def list_links(call: Call, query: Parameters, **task: str) -> Json:
    number = None if call.v1 else query.one("try_number", int)
    entry = find(call, query, map_index=None, **task)
    if number is not None and find_try(call, entry, number) is not entry:
        raise BadInput("Only the links of the latest try are kept. Leave out `try_number`.")
    spec = entry.code.graph.spec
    names = entry.task and spec.details.of_task(entry.task.task_id, entry.task.operator).extra_links
    links = dict.fromkeys(names or ()) | json.loads(entry.record.links or "{}")
    return links if call.v1 else {"extra_links": links, "total_entries": len(links)}
