"""What tasks ask people, and their answers."""

from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import Field
from typing_extensions import TypedDict

from orchestrator.core.records import UNMAPPED
from orchestrator.core.reporting.json_views import iso
from orchestrator.core.runs.approvals import Approval, Reply
from orchestrator.core.spec.dag import ParamSpec
from orchestrator.services.tasks import approvals
from orchestrator.web.api.dag_callers import DagOperator
from orchestrator.web.auth.callers import Viewer
from orchestrator.web.dependencies import ClusterDep, MapIndex, PagingDep
from orchestrator.web.json_bodies import AsciiJson, Body

router = APIRouter(tags=["approvals"])

_OF_TASK = "/dags/{dag_id}/runs/{run_id}/tasks/{task_id}/approval"


class FieldView(TypedDict):
    default: Any  # null also if it is secret
    description: str | None
    schema: dict[str, Any]


class ReplyView(TypedDict):
    options: list[str]
    params: dict[str, Any]
    by: str | None  # null after a timeout
    at: str


class ApprovalView(TypedDict):
    id: int
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    subject: str
    body: str | None
    options: list[str]
    defaults: list[str] | None
    multiple: bool
    params: dict[str, FieldView]
    assigned_users: list[dict[str, str]]
    asked_at: str
    timeout_at: str | None
    open: bool
    may_answer: bool
    answer: ReplyView | None


class Answer(Body):
    options: Annotated[list[str], Field(description="One, unless the request takes several.")]
    params: dict[str, Any] = Field({}, description="Those left out keep their defaults.")
    id: Annotated[int | None, Field(description="Refuse if the task has asked again since.")] = None


@router.get("/approvals", response_model=list[ApprovalView])
def list_approvals(
    cluster: ClusterDep, caller: Viewer, paging: PagingDep, dag_id: str | None = None
) -> Response:
    """Lists the requests that wait for a person, oldest first."""
    found = approvals.list_open(cluster, caller, dag_id, limit=paging.limit, offset=paging.offset)
    return AsciiJson([_view(*each) for each in found])


@router.get(_OF_TASK, response_model=ApprovalView)
def show_approval(
    cluster: ClusterDep,
    caller: Viewer,
    dag_id: str,
    run_id: str,
    task_id: str,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    """Returns what a task has last asked a person, with the answer if there is one."""
    found = approvals.get_latest(cluster, caller, dag_id, run_id, task_id, map_index)
    return AsciiJson(_view(*found))


@router.post(_OF_TASK, response_model=ApprovalView)
def answer_approval(
    cluster: ClusterDep,
    caller: DagOperator,
    dag_id: str,
    run_id: str,
    task_id: str,
    body: Answer,
    map_index: MapIndex = UNMAPPED,
) -> Response:
    """Answers a task's request. Only the first answer counts, and any later one gets 409."""
    task = (dag_id, run_id, task_id, map_index)
    answered = approvals.answer(cluster, caller, *task, body.options, body.params, body.id)
    return AsciiJson(_view(*answered))


def _view(approval: Approval, refusal: str | None) -> ApprovalView:
    request = approval.request
    return {
        "id": approval.id,
        "dag_id": approval.dag_id,
        "run_id": approval.run_id,
        "task_id": approval.task_id,
        "map_index": approval.map_index,
        "subject": request.subject,
        "body": request.body,
        "options": list(request.options),
        "defaults": None if request.defaults is None else list(request.defaults),
        "multiple": request.multiple,
        "params": {name: _field_view(param) for name, param in request.params.items()},
        "assigned_users": [{"id": each.id, "name": each.name} for each in request.assigned],
        "asked_at": iso(approval.asked_at),
        "timeout_at": iso(approval.deadline),
        "open": approval.is_open,
        "may_answer": refusal is None,
        "answer": _reply_view(approval, approval.reply) if approval.reply else None,
    }


def _field_view(param: ParamSpec) -> FieldView:
    default = None if param.is_secret else param.default
    return {"default": default, "description": param.description, "schema": param.schema}


def _reply_view(approval: Approval, reply: Reply) -> ReplyView:
    return {
        "options": list(reply.options),
        "params": approval.shown_params,
        "by": reply.by.name if reply.by else None,
        "at": iso(reply.at),
    }
