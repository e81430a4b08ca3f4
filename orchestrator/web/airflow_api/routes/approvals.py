"""What tasks ask people, and their answers. Version 2 calls them human-in-the-loop details."""

from typing import Any

from pydantic import Field

from orchestrator.core.connections.embedded_secrets import MASK
from orchestrator.core.errors import NotFound
from orchestrator.core.listing import Page, Pattern
from orchestrator.core.runs.approvals import Approval, ApprovalFilter, Person
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.states import TaskState
from orchestrator.services.tasks import approval_queries, approvals, instance_search
from orchestrator.services.tasks.approval_queries import Asked
from orchestrator.web.airflow_api.answers import Json
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.listings import ids
from orchestrator.web.airflow_api.parameters import Parameters, convert
from orchestrator.web.airflow_api.routes.instances import MAPPED, find_try
from orchestrator.web.airflow_api.routes.runs import RUN
from orchestrator.web.airflow_api.routing import Routes
from orchestrator.web.airflow_api.versions import V2
from orchestrator.web.airflow_api.views.instances import instance_view, try_view
from orchestrator.web.json_bodies import Body

routes = Routes()

_DETAIL = MAPPED + "/hitlDetails"
_ORDER = {
    **{name: name for name in ("subject", "dag_id", "run_id", "run_after")},
    "ti_id": "id",  # Airflow's ids follow time
    "created_at": "asked_at",
    "responded_at": "answered_at",
    "responded_by_user_id": "answerer_id",
    "responded_by_user_name": "answerer_name",
    "task_instance_state": "state",
    "task_display_name": "task_id",
    "rendered_map_index": "map_index",
}
# States of Airflow's that are spelled otherwise here. None of ours is ever restarting.
_STATES = {"none": TaskState.PENDING, "no_status": TaskState.PENDING, "restarting": "restarting"}


def _person(person: Person | None) -> Json | None:
    return {"id": person.id, "name": person.name} if person else None


def _view(approval: Approval) -> Json:
    request = approval.request
    reply = approval.reply if approval.reply and approval.reply.options else None
    return {
        "subject": request.subject,
        "body": request.body,
        "options": request.options,
        "defaults": request.defaults,
        "multiple": request.multiple,
        "params": {
            name: {
                "value": MASK if param.is_secret else param.default,
                "description": param.description,
                "schema": param.schema,
                "source": "task",
            }
            for name, param in request.params.items()
        },
        "assigned_users": [_person(each) for each in request.assigned],
        "created_at": approval.asked_at,
        "response_received": reply is not None,
        "responded_by_user": reply and _person(reply.by),
        "responded_at": reply and reply.at,
        "chosen_options": reply and reply.options,
        "params_input": approval.shown_params,
    }


def _with_instance(asked: Asked) -> Json:
    return _view(asked.approval) | {"task_instance": instance_view(V2, asked.instance)}


def _find(
    call: Call,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: int,
    try_number: int | None = None,
) -> Asked:
    instance_search.get(call.cluster, call.caller, dag_id, run_id, task_id, map_index)
    wanted = ApprovalFilter((dag_id,), (run_id,), (task_id,), (map_index,), try_number)
    if not (found := approval_queries.search(call.cluster, call.caller, wanted, (), Page()).items):
        raise NotFound(f"{instance_name(task_id, map_index)} has asked nothing in that try.")
    return found[0]


@routes.get(RUN + "/hitlDetails", V2)
def list_details(call: Call, query: Parameters, dag_id: str, run_id: str) -> Json:
    with query:
        page, order = query.page(), query.order(_ORDER, "ti_id")
        states = query.many("state", str)
        wanted = ApprovalFilter(
            dag_ids=ids(dag_id),
            run_ids=ids(run_id),
            task_ids=query.many("task_id", str),
            map_indexes=query.many("map_index", int),
            states=[_STATES.get(s) or convert(TaskState, s, "query", "state") for s in states],
            is_answered=query.one("response_received", bool),
            answerer_ids=query.many("responded_by_user_id", str),
            answerer_names=query.many("responded_by_user_name", str),
            dag_id=query.pattern("dag_id"),
            task_id=query.pattern("task_id"),
            subject=Pattern(query.terms("subject_search")),
            body=Pattern(query.terms("body_search")),
            asked_at=query.range("created_at"),
        )
    found, total = approval_queries.search(call.cluster, call.caller, wanted, order, page)
    return {"hitl_details": [_with_instance(each) for each in found], "total_entries": total}


@routes.get(_DETAIL, V2)
def get_detail(call: Call, **task: Any) -> Json:
    return _with_instance(_find(call, **task))


@routes.get(_DETAIL + "/tries/{try_number:int}", V2)
def get_detail_of_try(call: Call, try_number: int, **task: Any) -> Json:
    approval, instance = _find(call, try_number=try_number, **task)
    return _view(approval) | {"task_instance": try_view(V2, find_try(call, instance, try_number))}


class Answer(Body):
    chosen_options: list[str] = Field(min_length=1)
    params_input: dict[str, Any] | None = None


@routes.patch(_DETAIL, V2)
def answer(call: Call, dag_id: str, run_id: str, task_id: str, map_index: int) -> Json:
    body, task = call.body(Answer), (dag_id, run_id, task_id, map_index)
    asked = _find(call, *task).approval
    # A mask that comes back stands for the secret default, which the task has.
    withheld = {name for name, param in asked.request.params.items() if param.is_secret}
    given = (body.params_input or {}).items()
    params = {name: value for name, value in given if not (name in withheld and value == MASK)}
    answered = approvals.answer(
        call.cluster, call.caller, *task, body.chosen_options, params, asked.id
    )
    view = _view(answered.approval)
    kept = ("responded_at", "chosen_options", "params_input")
    return {"responded_by": view["responded_by_user"], **{name: view[name] for name in kept}}
