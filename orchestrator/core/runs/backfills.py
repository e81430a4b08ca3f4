"""What can be asked of a backfill, and which of the runs that exist it repeats."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Any, NamedTuple

from orchestrator.core import limits
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import Continuous, Once
from orchestrator.core.states import RunState


class Reprocess(StrEnum):
    """Which of the runs that exist in its range a backfill runs again."""

    NONE = "none"
    FAILED = "failed"
    COMPLETED = "completed"

    def repeats(self, state: RunState) -> bool:
        if self is Reprocess.COMPLETED:
            return state in (RunState.FAILED, RunState.SUCCESS)
        return self is Reprocess.FAILED and state is RunState.FAILED


class BackfillRequest(NamedTuple):
    """A range of logical dates, both ends included, and how to run them."""

    first: datetime
    last: datetime
    conf: Mapping[str, Any] | None = None
    reprocess: Reprocess = Reprocess.NONE
    max_active_runs: int | None = None  # its own, beside the DAG's; with None it shares that
    backwards: bool = False
    latest: bool = False  # the runs that it repeats move to the newest code
    # Airflow 3's rules: it is the DAG's only open backfill, and waits while the DAG is paused.
    # It clears the whole of a run that it repeats, and gives that its own type and conf.
    # Its first date does not wait for the past.
    as_in_airflow: bool = False


class UnfitBackfill(BadInput):
    """The range or an option does not suit the DAG."""


def check(request: BackfillRequest, spec: DagSpec, now: datetime) -> None:
    """Raise `UnfitBackfill` if this DAG cannot be backfilled in this way."""
    name, timetable = f"DAG {spec.dag_id!r}", spec.schedule.timetable
    if request.first > request.last:
        raise UnfitBackfill("The backfill's first date is after its last.")
    if timetable is None:
        raise UnfitBackfill(f"{name} has no time schedule, so a range holds no dates.")
    most = request.max_active_runs
    if most is not None and not 1 <= most <= limits.BACKFILL_RUNS:
        raise UnfitBackfill(f"A backfill's max_active_runs is 1 to {limits.BACKFILL_RUNS:,}.")
    if request.backwards and most is None:
        raise UnfitBackfill("A backfill that runs backwards needs a max_active_runs of its own.")
    needs_past = any(task.depends_on_past for task in spec.tasks)
    if needs_past and request.backwards:
        raise UnfitBackfill(f"{name} has tasks with depends_on_past, so it cannot run backwards.")
    if not request.as_in_airflow:
        return
    if isinstance(timetable, Once | Continuous):
        raise UnfitBackfill(f"The schedule of {name} does not repeat by the clock.")
    if request.first >= now:
        raise UnfitBackfill("The whole range lies in the future.")
    if needs_past and request.reprocess is Reprocess.NONE:
        raise UnfitBackfill(
            f"{name} has tasks with depends_on_past, which a failed run in the range would hold "
            "up. Set reprocess_behavior to failed or completed."
        )
