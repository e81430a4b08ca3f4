"""Answering a request: find its operation, check who asks, call it, and write the answer."""

import pkgutil
from importlib import import_module
from urllib.parse import quote, unquote

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from orchestrator.core.errors import OrchestratorError
from orchestrator.core.permissions import Principal, Role
from orchestrator.services.context import Cluster
from orchestrator.web.airflow_api import answers, credentials, routes
from orchestrator.web.airflow_api.calls import Call
from orchestrator.web.airflow_api.parameters import Parameters
from orchestrator.web.airflow_api.routing import Operation, Router
from orchestrator.web.airflow_api.versions import V1, V2
from orchestrator.web.auth import callers

_NOBODY = Principal("(no login)", "", ())

ROUTER = Router(
    operation
    for module in pkgutil.iter_modules(routes.__path__, f"{routes.__name__}.")
    for operation in import_module(module.name).routes.operations
)


async def respond(cluster: Cluster, request: Request) -> Response:
    path = _escaped_path(request)
    version = V1 if f"{path}/".startswith(f"{V1.prefix}/") else V2
    try:
        operation, found = ROUTER.find(request.method, path)
        caller = await run_in_threadpool(_admit, cluster, request, operation, found.get("dag_id"))
        call = Call(cluster, caller, operation.version, request, await request.body())
        return await run_in_threadpool(_perform, operation, call, found)
    except (OrchestratorError, HTTPException) as error:
        return answers.refusal(version, error)
    except ClientDisconnect:
        return Response(status_code=400)


def _escaped_path(request: Request) -> str:
    """The path below /airflow, with the slashes inside its segments still escaped."""
    route = request.scope["path"].removeprefix(request.scope["root_path"])
    segments = [unquote(part) for part in request.scope["raw_path"].decode("latin-1").split("/")]
    path, length = "", 0
    while segments and length < len(route):  # from the end, as a proxy may have cut the start
        segment = segments.pop()
        path, length = f"/{quote(segment, safe='')}{path}", length + 1 + len(segment)
    return path


def _admit(
    cluster: Cluster, request: Request, operation: Operation, dag_id: str | None
) -> Principal:
    """Refuse whose role is too low before the body is read. The services check the rest."""
    if operation.role is None:
        return _NOBODY
    caller = credentials.identify(cluster, request, operation.version)
    caller.require(Role.VIEWER)
    if operation.role is Role.OPERATOR and dag_id:
        callers.require_dag_operator(cluster, caller, dag_id)
    caller.require(operation.role)
    return caller


def _perform(operation: Operation, call: Call, found: dict[str, str]) -> Response:
    arguments = operation.arguments(found)
    query = Parameters(call.version, call.request.query_params.multi_items(), "query")
    if operation.takes_query:
        arguments["query"] = query
    else:
        query.refuse_unread()
    result = operation.handler(call, **arguments)
    query.refuse_unread()
    if isinstance(result, Response):
        return result
    return answers.answer(call.version, result, operation.status)
