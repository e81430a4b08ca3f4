"""Whether our schedule of a DAG gives the dates that Airflow's does."""

from datetime import datetime, timedelta
from itertools import islice

from orchestrator.cli.takeover.airflow.client import Airflow
from orchestrator.cli.takeover.cluster import Cluster
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.schedule import CronIntervals, CronTicks, Interval, PlannedRun, Schedule
from orchestrator.protocol.takeover import NextRunQuery, Standing

_CLOCKS_APART = timedelta(minutes=5)
_HALF_A_YEAR = timedelta(days=182)
_SECOND = timedelta(seconds=1)


def of_other_season(
    airflow: Airflow, cluster: Cluster, dag_id: str, schedule: Schedule
) -> str | None:
    """Look at a run of half a year ago, as two time zones may agree for a part of the year."""
    if not isinstance(schedule.timetable, CronIntervals | CronTicks):
        return None
    earlier = islice(airflow.latest_runs(dag_id, until=airflow.now() - _HALF_A_YEAR), 50)
    run = next((run for run in earlier if run.run_type == "scheduled"), None)
    if (
        not (run and run.interval)
        or (schedule.start_date or run.interval.start) > run.interval.start
    ):
        return None
    tick = run.interval.start if isinstance(schedule.timetable, CronIntervals) else run.interval.end
    just_before = Interval(tick - 2 * _SECOND, tick - _SECOND)
    ours = cluster.next_run(dag_id, NextRunQuery(airflow.dialect, just_before, tick))
    if ours is None or ours.interval == run.interval:
        return None
    return (
        f"The run {run.run_id} does not fit our schedule. Unless that has changed since, "
        f"Airflow's time zone is not {schedule.timetable.timezone}: see [core] default_timezone."
    )


def of_next_run(airflow: Airflow, cluster: Cluster, standing: Standing) -> str | None:
    """Compare Airflow's next run with the one that we would make after the same history."""
    dag_id, now = standing.spec.dag_id, airflow.now()
    dag = airflow.dag(dag_id)
    theirs, automated, passed = dag.next_run, [], None
    for run in airflow.latest_runs(dag_id):
        if passed is None and theirs and run.date and run.date < theirs.logical_date:
            passed = run  # its scheduler may be stepping over dates that have manual runs
        if run.is_automated:
            automated.append(run.interval)
        if len(automated) == 2:
            break
    # Airflow works the date out when it loads the file or makes a run, so it may lag by one run.
    lasts = dict.fromkeys([*(automated or [None]), *([passed.interval] if passed else [])])
    moments = [now, *([dag.last_parsed_time] if dag.last_parsed_time else [])]
    ours = []
    try:
        for last in lasts:
            for at in moments:
                ours.append(cluster.next_run(dag_id, NextRunQuery(airflow.dialect, last, at)))
                if _is_same_run(theirs, ours[-1], at):
                    return None
    except BadInput as error:
        return str(error)
    return f"The next run is {_dates(theirs)} in Airflow, and would be {_dates(ours[0])} here."


def _is_same_run(theirs: PlannedRun | None, ours: PlannedRun | None, at: datetime) -> bool:
    if theirs is None or ours is None:
        return theirs is ours
    if ours.run_after == at:  # it has read the clock, as a timedelta does that is due at once
        return abs(theirs.run_after - ours.run_after) < _CLOCKS_APART
    return (theirs.logical_date, theirs.interval) == (ours.logical_date, ours.interval)


def _dates(run: PlannedRun | None) -> str:
    if run is None:
        return "none"
    start, end = (
        moment.isoformat(timespec="seconds") for moment in (run.interval.start, run.interval.end)
    )
    return f"the one at {end}" if start == end else f"the one for {start} to {end}"
