"""What a process of user code tells its supervisor with no answer expected, such as its result."""

from typing import Annotated

from msgspec import Meta, Struct

from orchestrator.core.previews.renderings import Field, Place
from orchestrator.core.records import AssetUpdate, ConnectionRecord
from orchestrator.core.spec.dag import DialectChoice
from orchestrator.core.spec.load_inputs import Input
from orchestrator.core.spec.load_report import FileSurvey, LoadError, LoadReport, LoadWarning
from orchestrator.core.spec.overrides import Overrides
from orchestrator.core.spec.sizes import LARGEST
from orchestrator.core.states import Ending
from orchestrator.protocol.deferral import Deferral
from orchestrator.protocol.inquiries import Finding

_Bytes = Annotated[int, Meta(ge=0, le=LARGEST)]


class _Notice(Struct, frozen=True, tag=True, omit_defaults=True):
    """The base of the notices."""


class TimeLimit(_Notice, frozen=True):
    """Has the process killed if it is still there a grace period after `seconds`.

    It replaces the limit before.

    A process starts with the limit for loading a file.
    """

    seconds: float | None
    reason: str = ""


class Debugging(_Notice, frozen=True):
    """A person debugs the process: store its log so far, and set it no time limit any more.

    The process waits for an `Answer`.
    """


class Started(_Notice, frozen=True):
    """A process's first message, which it sends before it has a job."""

    pid: int
    inherited_bytes: _Bytes  # what it shares with its fork server


class MemoryWanted(_Notice, frozen=True):
    """The memory that a task asks for. It replaces what the process has asked for before."""

    size: _Bytes = 0  # 0 if it asks for nothing
    source: str = ""  # the argument, for people
    is_request: bool = False  # what it needs at least, and no limit


class Usage(_Notice, frozen=True):
    """What a process and its descendants have used."""

    peak_memory_bytes: _Bytes
    cpu_seconds: Annotated[float, Meta(ge=0, le=1e12)]


class Rendered(_Notice, frozen=True):
    """The task's templated fields, once they are rendered, and what else is shown with it."""

    fields: dict[str, str]
    map_label: str | None = None
    links: dict[str, str] = {}


class Discovered(_Notice, frozen=True):
    """The result of `Discover`: the DAG files, each with its dialect."""

    files: dict[str, DialectChoice]
    errors: tuple[LoadError, ...] = ()
    warnings: tuple[LoadWarning, ...] = ()


class Surveyed(_Notice, frozen=True):
    """The result of `Survey`, by file."""

    files: dict[str, FileSurvey]


class PluginsInspected(_Notice, frozen=True):
    """The result of `InspectPlugins`."""

    hooks: tuple[str, ...]  # of their listeners, if they may need a background job
    warnings: tuple[LoadWarning, ...]


class Parsed(_Notice, frozen=True):
    """The result of `Parse`."""

    report: LoadReport
    inputs: tuple[Input, ...] | None = None  # if they were asked for, and all are known


class OverridesFound(_Notice, frozen=True):
    """The result of `FindOverrides`, in the order of its tasks."""

    overrides: tuple[Overrides, ...]


class Found(_Notice, frozen=True):
    """The result of `Answering`."""

    finding: Finding


class FileRendered(_Notice, frozen=True):
    """The result of `RenderFile`, by DAG id."""

    fields: dict[str, list[tuple[Place, Field]]] = {}
    fault: str | None = None


class SecretFound(_Notice, frozen=True):
    """The result of `LookUpSecret`, with placeholders for all that is secret."""

    variable: str | None = None
    connection: ConnectionRecord | None = None
    is_sure: bool = False  # every backend has answered


class Outcome(_Notice, frozen=True):
    """The result of an attempt: how it ended, and all that is to be committed with that."""

    ending: Ending
    reason: str | None = None  # one line for people, unless it succeeded
    xcoms: dict[str, str] = {}  # committed with the state
    # Set if a return value is pushed: its length if tasks can be mapped over it, else 1.
    length: int | None = None
    skip: tuple[str, ...] = ()  # the tasks that a branch or short circuit rules out
    assets: tuple[AssetUpdate, ...] = ()
    delay: float = 0  # seconds until the next poke; or until the retry, if a policy has said
    carry: str | None = None  # RESCHEDULE: text to get back as `Attempt.carried`
    deferral: Deferral | None = None  # DEFERRED
    # The process stays to run callbacks. It waits for an `Answer`, which means "recorded".
    callbacks_follow: bool = False
    owes_callbacks: bool = False  # it was stopped, or never got to its task: a job runs them


Notice = (
    TimeLimit
    | Debugging
    | Started
    | MemoryWanted
    | Usage
    | Rendered
    | Discovered
    | Surveyed
    | PluginsInspected
    | Parsed
    | OverridesFound
    | Found
    | FileRendered
    | SecretFound
    | Outcome
)
