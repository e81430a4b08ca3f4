"""The task instance: one task in one run, at one map index."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import datetime

from orchestrator.core.records import RETURN_KEY, UNMAPPED
from orchestrator.core.spec.overrides import Overrides
from orchestrator.core.states import FINAL_STATES, SLEEPING_STATES, TaskState

# No worker moves an instance out of these.
COORDINATOR_OWNED_STATES = FINAL_STATES | SLEEPING_STATES | {TaskState.PENDING, TaskState.SCHEDULED}

_PAST_TENSE = {
    TaskState.SUCCESS: "succeeded",
    TaskState.FAILED: "failed",
    TaskState.SKIPPED: "was skipped",
    TaskState.UPSTREAM_FAILED: "could not run after a failure",
    TaskState.REMOVED: "was removed",
}


@dataclass(slots=True, eq=False)
class Instance:
    """A task instance as the coordinator holds it in memory."""

    task_id: str
    map_index: int = UNMAPPED
    state: TaskState = TaskState.PENDING
    tries: int = 0
    max_tries: int = 0
    reason: str | None = None  # why it is in this state
    cause: str | None = None  # the task to ask next, if the reason lies with another
    length: int | None = None  # `Outcome.length`
    skips: tuple[str, ...] = ()  # `Outcome.skip`
    reschedules: int = 0
    delay: float = 0  # until the next poke
    suspended: bool = False  # it gave its slot back unasked, so to its author it is running
    ended_at: datetime | None = None
    overrides: Overrides | None = None  # for its latest try, or its next

    id: int = 0  # its row, once it has one
    token: str | None = None  # what a message needs to claim it, and an attempt to report
    held: bool = False  # a process of it may be alive, so no other may start
    claimed_version: int | None = None  # the code of that process, if the run has moved on

    @property
    def name(self) -> str:
        return instance_name(self.task_id, self.map_index)

    def is_paused(self, pause_exemptions: Container[str] | None) -> bool:
        """Whether a pause of its DAG keeps it from starting.

        `pause_exemptions` is None if no pause holds its run, or else the tasks that go on anyway.
        """
        if pause_exemptions is None or self.is_suspended_between_pokes:
            return False
        return self.task_id not in pause_exemptions and self.name not in pause_exemptions

    @property
    def is_suspended_between_pokes(self) -> bool:
        """Whether it waits without a slot, while to its author it is still running."""
        return self.suspended and self.reschedules > 0

    def awaits_overrides(self, dag_version_id: int) -> bool:
        """Whether a worker has yet to decide on its next try, in a DAG where one has to."""
        if (decided := self.overrides) is None or decided.dag_version_id != dag_version_id:
            return True
        return decided.tries != self.tries and not self.reschedules

    def renew_retries(self, retries: int) -> None:
        """Allow that many retries from its next try on, which does not resume an earlier one."""
        self.max_tries, self.reschedules = self.tries + retries, 0

    @property
    def history(self) -> str:
        """What became of it, for a sentence: "load[2] failed"."""
        return f"{self.name} {_PAST_TENSE.get(self.state, 'has not ended')}"


def xcom_name(other_dag: str | None, task_id: str, map_index: int, key: str) -> str:
    """Return the name that `--xcom` takes: `load` for its return value, `load:rows`, `etl/load`."""
    name = f"{other_dag}/" * bool(other_dag) + instance_name(task_id, map_index)
    return name if key == RETURN_KEY else f"{name}:{key}"


def instance_name(task_id: str, map_index: int) -> str:
    """Return the name that people see: `load`, or `load[2]` if it is mapped."""
    return task_id if map_index == UNMAPPED else f"{task_id}[{map_index}]"
