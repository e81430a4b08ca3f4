"""Whether a guess at a file's version of Airflow would pick the dates of its runs."""

from orchestrator.core.schedule_spec import Continuous, Once
from orchestrator.core.spec import DagSpec


def guess_picks_dates(spec: DagSpec) -> bool:
    ours, theirs = spec.schedule, spec.other_schedule
    if theirs is None:
        return False
    repeats = not isinstance(ours.timetable, Once | Continuous | None)
    return ours.timetable != theirs.timetable or (repeats and ours.catchup != theirs.catchup)


def how_to_choose(dag_id: str, file: str) -> str:
    return (
        f"Nothing in {file} says which Airflow it is for, and 2 and 3 would run other dates. "
        f"Its schedule waits until you choose: orchestrator dags unpause {dag_id} --airflow 2|3"
    )
