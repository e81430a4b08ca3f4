"""The records of a deferred task: the trigger that it waits for, and how that fired."""

from enum import StrEnum

from msgspec import Struct

from orchestrator.core.records import TaskInfo
from orchestrator.core.spec.dag import Dialect


class Deferral(Struct, frozen=True, kw_only=True):
    """What `self.defer()` was given. Both sets of arguments are encoded as XCom values are."""

    name: str  # of the trigger, for people
    class_path: str
    arguments: str
    method: str
    kwargs: str
    seconds: float | None  # until it times out
    queue: str
    dialect: Dialect
    dag_file: str | None = None  # to be loaded first, since it defines the trigger


class Firing(StrEnum):
    """How a trigger ended."""

    EVENT = "event"  # with the encoded payload
    ERROR = "error"  # with a message, as has the next
    TIMEOUT = "timeout"
    SUCCESS = "success"  # these three end the task, and come with an encoded dict of XComs
    SKIPPED = "skipped"
    FAILED = "failed"
    REPLY = "reply"  # it waited for a person and not for a trigger, and has to ask for the reply


class Fired(Struct, frozen=True):
    """How a trigger ended, and with what."""

    kind: Firing
    value: str


class Resumption(Struct, frozen=True):
    """What a deferred task needs to go on: the method to call, and what its trigger gave."""

    method: str
    kwargs: str
    fired: Fired


class TriggerStart(Struct, frozen=True, tag=True):
    """A trigger to run, and the task that waits for it."""

    id: int
    deferral: Deferral
    dag_id: str
    run_id: str
    task: TaskInfo

    @property
    def dialect(self) -> Dialect:
        return self.deferral.dialect


class WatcherStart(Struct, frozen=True, tag=True):
    """A watcher to run, and where to find it."""

    id: int
    name: str
    asset_uri: str
    dag_id: str
    dag_file: str
    dialect: Dialect


class TriggerOrders(Struct, frozen=True):
    """The triggers that a triggerer's process is to start and to stop."""

    start: list[TriggerStart | WatcherStart]
    stop: dict[int, bool]  # each with whether to call its `on_kill`; repeated until it has ended
