"""Checking a spec that a worker has sent, for what would harm the DAGs of other teams.

Loading a file refuses all of this in better words, but there the DAG's own code has the last say.
What merely raises an error in the coordinator is contained there, and needs no check.
"""

import re
from collections.abc import Iterator
from datetime import timedelta

from orchestrator.core import limits
from orchestrator.core.spec.dag import DagSpec
from orchestrator.core.spec.schedule import Delta, DeltaIntervals, DeltaTicks

ID = re.compile(r"[\w.-]+")  # of a DAG, a group or a task
_LONGEST = timedelta.max.total_seconds()


def is_positive(period: Delta) -> bool:
    """Whether adding it moves every date forward."""
    days = (28 if period.months > 0 else 31) * period.months
    return abs(period.months) < _LONGEST and 0 < days * 86_400 + period.seconds < _LONGEST


def flaws(spec: DagSpec) -> Iterator[str]:
    if not ID.fullmatch(spec.dag_id) or len(spec.dag_id) > limits.ID_LENGTH:
        yield "its id is not valid"
    if len(spec.tasks) > limits.TASKS_PER_DAG:
        yield f"it has more than {limits.TASKS_PER_DAG:,} tasks"
    for schedule in filter(None, (spec.schedule, spec.other_schedule)):
        timetable = schedule.timetable
        if isinstance(timetable, DeltaIntervals | DeltaTicks) and not is_positive(timetable.period):
            yield "its schedule's period is not positive"
    if any(task.pool_slots < 1 for task in spec.tasks):
        yield "a task takes less than one slot of its pool"
    known = {task.task_id for task in spec.tasks}
    if len(known) < len(spec.tasks) or any(not known.issuperset(t.upstream) for t in spec.tasks):
        yield "its tasks do not form a graph"
