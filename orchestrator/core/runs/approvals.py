"""What a task asks a person, their reply, and whether a reply is one that the task can take."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from orchestrator.core.errors import BadInput, did_you_mean
from orchestrator.core.listing import Pattern, Range
from orchestrator.core.runs.instance import instance_name
from orchestrator.core.spec.dag import ParamSpec
from orchestrator.core.spec.params import schema_violation, with_whole_numbers
from orchestrator.core.wording import listed


class Person(Struct, frozen=True):
    """Someone who is assigned to a request, or who has answered it."""

    id: str
    name: str


class ApprovalRequest(Struct, frozen=True, omit_defaults=True):
    """What a task asks: options to choose among, and perhaps a form to fill in."""

    subject: str
    options: tuple[str, ...]
    body: str | None = None  # Markdown
    defaults: tuple[str, ...] | None = None  # taken at the timeout
    multiple: bool = False
    params: dict[str, ParamSpec] = {}
    assigned: tuple[Person, ...] = ()  # if any, nobody else may answer


class Silence(StrEnum):
    """Why a request has ended without a person's answer."""

    TIMEOUT = "timeout"
    NOBODY_THERE = "nobody_there"  # without a cluster: the input has no valid answer for it


class Reply(Struct, frozen=True, omit_defaults=True):
    """How a request has ended. Only one without an answer or defaults has no options."""

    at: datetime
    options: tuple[str, ...] = ()
    params: dict[str, Any] = {}
    by: Person | None = None
    silence: Silence | None = None


class Withheld(Struct, frozen=True):
    """The secret parts of a request, which people are not shown and its task gets back."""

    options: dict[str, str]  # by the text that is shown
    defaults: dict[str, Any]  # of params
    secrets: list[str]

    def restored(self, reply: Reply) -> Reply:
        options = tuple(self.options.get(option, option) for option in reply.options)
        return replace(reply, options=options, params=self.defaults | reply.params)


class Approval(Struct, frozen=True):
    """One request of one task instance, as it is stored."""

    id: int
    dag_id: str
    run_id: str
    task_id: str
    map_index: int
    request: ApprovalRequest
    asked_at: datetime
    deadline: datetime | None
    reply: Reply | None
    is_open: bool  # it has no reply, and its task still waits for one

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)

    @property
    def shown_params(self) -> dict[str, Any]:
        """The params of its reply, without those whose default is a secret."""
        secret = {name for name, param in self.request.params.items() if param.is_secret}
        given = self.reply.params if self.reply else {}
        return {name: value for name, value in given.items() if name not in secret}


class ApprovalFilter(NamedTuple):
    """Which requests are meant. An empty filter lets all through."""

    dag_ids: Collection[str] = ()
    run_ids: Collection[str] = ()
    task_ids: Collection[str] = ()
    map_indexes: Collection[int] = ()
    try_number: int | None = None  # by default each instance's present try
    states: Collection[str] = ()  # of their task instances
    is_answered: bool | None = None
    answerer_ids: Collection[str] = ()
    answerer_names: Collection[str] = ()
    dag_id: Pattern = Pattern()
    task_id: Pattern = Pattern()
    subject: Pattern = Pattern()
    body: Pattern = Pattern()
    asked_at: Range = Range()


def reply_of(
    person: Person,
    request: ApprovalRequest,
    options: Sequence[str],
    params: Mapping[str, Any],
    now: datetime,
) -> Reply:
    """Check a person's answer, and give the params that it leaves out their defaults."""
    offered = listed([repr(option) for option in request.options], "or")
    for option in options:
        if option not in request.options:
            hint = did_you_mean(option, request.options) or f" Choose {offered}."
            raise BadInput(f"{option[:100]!r} is not one of the options.{hint}")
    chosen = tuple(dict.fromkeys(options))
    if not chosen or (len(chosen) > 1 and not request.multiple):
        raise BadInput(f"Choose {'at least' if request.multiple else 'exactly'} one of {offered}.")
    for name in params:
        if name not in request.params:
            raise BadInput(f"There is no param {name[:100]!r}.{did_you_mean(name, request.params)}")
    values = {}
    for name, param in request.params.items():
        if name not in params and not param.has_default:
            raise BadInput(f"The param {name!r} has no default, so the answer must give it.")
        if name not in params and param.is_secret:
            continue  # its default is withheld
        value = params.get(name, param.default)
        if violation := schema_violation(value, param.schema):
            raise BadInput(f"The param {name!r} is not valid: {violation}")
        values[name] = with_whole_numbers(value, param.schema)
    return Reply(now, chosen, values, person)


def reply_at_timeout(request: ApprovalRequest, now: datetime) -> Reply:
    """The request's defaults, if it has any."""
    if not request.defaults:
        return Reply(now, silence=Silence.TIMEOUT)
    values = {name: param.default for name, param in request.params.items() if not param.is_secret}
    return Reply(now, request.defaults, values, silence=Silence.TIMEOUT)


def what_timeout_does(request: ApprovalRequest) -> str:
    """For a sentence about the task: "it takes 'Reject'"."""
    return f"it takes {listed([*map(repr, request.defaults)])}" if request.defaults else "it fails"
