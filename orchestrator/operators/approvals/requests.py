"""Asking a person from a task, and reading their reply, in the forms that Airflow's code has."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from types import SimpleNamespace
from typing import Any, Literal, TypedDict

from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import convert_to_utc
from orchestrator.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    unsupported_function,
)
from orchestrator.authoring.logs import task_log
from orchestrator.authoring.params import Param
from orchestrator.authoring.sentinel import NOTSET
from orchestrator.core.runs.approvals import ApprovalRequest, Person, Reply, Silence
from orchestrator.core.spec.dag import ParamSpec
from orchestrator.protocol.questions import AskPerson, GetApproval

request_input = unsupported_function(
    "request_input(), which needs Airflow 3.4,", "Ask in a task of its own, with HITLOperator."
)
update_hitl_detail_response = unsupported_function(
    "Answering a request from a task", "Give it defaults and a timeout, or use the REST API."
)


class HITLTriggerEventError(Exception):
    """A request has ended without options. Its argument is the event."""

    def __str__(self) -> str:
        event = self.args[0] if self.args else ""
        return str(event.get("error", event) if isinstance(event, Mapping) else event)


class HITLTimeoutError(HITLTriggerEventError):
    """Nobody answered in time, and there are no defaults."""


class HITLRejectException(AirflowException):
    """An approval with `fail_on_reject` was rejected."""


class HITLUser(TypedDict):
    """Someone who may answer, or who has."""

    id: str
    name: str


class HITLTriggerEventSuccessPayload(TypedDict, total=False):
    """The event with which a task resumes after an answer, or with its defaults."""

    chosen_options: list[str]
    params_input: dict[str, Any]
    responded_by_user: HITLUser | None
    responded_at: datetime
    timedout: bool


class HITLTriggerEventFailurePayload(TypedDict):
    """The event with which a task resumes without either."""

    error: str
    error_type: Literal["timeout", "unknown", "validation"]


def upsert_hitl_detail(
    ti_id: object,
    options: Sequence[str],
    subject: str,
    body: str | None = None,
    defaults: Sequence[str] | None = None,
    multiple: bool = False,
    params: Mapping[str, Any] | None = None,
    assigned_users: Sequence[HITLUser] | None = None,
) -> None:
    """Show the running task's request to people."""
    request = ApprovalRequest(
        str(subject),
        tuple(options),
        None if body is None else str(body),
        None if defaults is None else tuple(defaults),
        bool(multiple),
        {name: _spec_of(given) for name, given in (params or {}).items()},
        tuple(Person(str(user["id"]), str(user["name"])) for user in assigned_users or ()),
    )
    current.supervisor().ask(AskPerson(request))


def _spec_of(given: Any) -> ParamSpec:
    """Read a param that is given as a Param, as the dict of its parts, or as a plain value."""
    if isinstance(given, Mapping) and given.keys() >= {"value", "description", "schema"}:
        default = () if given["value"] is NOTSET else (given["value"],)
        given = Param(*default, description=given["description"], schema=given["schema"])  # type: ignore[misc]
    return (given if isinstance(given, Param) else Param(given)).to_spec()


def get_hitl_detail_content_detail(ti_id: object) -> SimpleNamespace:
    """The reply so far to the running task's request."""
    reply = _reply()
    return SimpleNamespace(
        response_received=bool(reply and reply.options),
        responded_by_user=reply and reply.by,
        responded_at=reply and convert_to_utc(reply.at),
        chosen_options=reply and list(reply.options),
        params_input=reply.params if reply else {},
    )


def event_of_reply() -> Mapping[str, Any]:
    """The event with which the running task resumes, now that its wait has ended."""
    if (reply := _reply()) is None:
        raise AirflowException("The task awaited input without a request: call upsert_hitl_detail.")
    if reply.silence is Silence.NOBODY_THERE:
        raise AirflowFailException(
            "It got no valid answer. Without a cluster, answers are read "
            "from standard input: use a terminal, or pipe in a line with the option."
        )
    if not reply.options:
        message = "Nobody answered within its response_timeout, and it has no defaults."
        return HITLTriggerEventFailurePayload(error=message, error_type="timeout")
    who = f"{reply.by.name} chose" if reply.by else "Nobody answered in time, so it takes"
    task_log.info("%s %s.", who, ", ".join(reply.options))
    return HITLTriggerEventSuccessPayload(
        chosen_options=list(reply.options),
        params_input=reply.params,
        responded_at=convert_to_utc(reply.at),
        responded_by_user=HITLUser(id=reply.by.id, name=reply.by.name) if reply.by else None,
        timedout=reply.by is None,
    )


def _reply() -> Reply | None:
    approval = current.supervisor().ask(GetApproval())
    return approval.reply if approval else None
