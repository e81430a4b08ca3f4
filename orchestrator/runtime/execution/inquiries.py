"""Answers the cluster's inquiries about a DAG's own timetable or deadline, in limited time."""

from collections.abc import Iterator

from orchestrator.authoring import current
from orchestrator.authoring.config.timezone import utcnow
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.timetables import planning
from orchestrator.authoring.timetables.base import TimeRestriction
from orchestrator.core import limits
from orchestrator.core.spec.schedule import NamedRun
from orchestrator.core.states import RunType
from orchestrator.protocol.inquiries import (
    DagInquiry,
    DeadlineTime,
    Finding,
    ManualRun,
    NextRuns,
    RunsBetween,
)
from orchestrator.protocol.notices import Found, TimeLimit
from orchestrator.runtime import timeouts
from orchestrator.runtime.bundle import Bundle
from orchestrator.runtime.execution import deadline_alerts
from orchestrator.runtime.loading.load_errors import load_error_of
from orchestrator.runtime.task_logging import log_failure
from orchestrator.runtime.tracebacks import one_line, user_traceback

_TOO_SLOW = f"It did not answer in {limits.TIMETABLE_SECONDS:g} s."


def answer(inquiry: DagInquiry, dag: DAG, bundle: Bundle) -> None:
    """Tell the supervisor what the user's code says, or where it has failed."""
    supervisor, runs = current.supervisor(), []
    supervisor.tell(TimeLimit(limits.TIMETABLE_SECONDS, "it did not answer in time"))
    is_cut, moment, fault = False, None, None
    try:
        with timeouts.timeout(limits.TIMETABLE_SECONDS, _TOO_SLOW):
            match inquiry:
                case ManualRun(date):
                    runs.append(planning.manual_run(dag.timetable, date))
                case RunsBetween():
                    runs += _runs_between(inquiry, dag)
                case NextRuns():
                    is_cut = _collect_next_runs(inquiry, dag, runs)
                case DeadlineTime():
                    moment = deadline_alerts.due_at(inquiry, dag)
    except BaseException as error:
        log_failure(user_traceback(error))
        place = load_error_of(error, bundle, dag.fileloc)
        fault = one_line(error) + (f" ({place.file}, line {place.line})" if place.line else "")
    supervisor.tell(Found(Finding(tuple(runs), is_cut or bool(fault), moment, fault=fault)))


def _runs_between(inquiry: RunsBetween, dag: DAG) -> Iterator[NamedRun]:
    restriction = TimeRestriction(inquiry.first, inquiry.last, True)
    for count, run in enumerate(planning.runs_after(dag.timetable, None, restriction)):
        if run.logical_date > inquiry.last or count > limits.BACKFILL_RUNS:
            return
        yield planning.named(dag.timetable, run, RunType.BACKFILL)


def _collect_next_runs(inquiry: NextRuns, dag: DAG, runs: list[NamedRun]) -> bool:
    """Add the next runs to `runs`. Return False if the timetable says that no more follow."""
    timetable, asked_at = dag.timetable, utcnow()
    restriction = dag._time_restriction._replace(catchup=inquiry.catchup)
    coming = planning.runs_after(timetable, inquiry.last, restriction)
    named = (planning.named(timetable, run, RunType.SCHEDULED) for run in coming)
    if (first := next(named, None)) is None:
        return False
    runs.append(first)
    # The later runs only save time. If one of them hangs, the first is not to wait for it.
    current.supervisor().tell(Found(Finding((first,), is_cut=True)))
    current.supervisor().tell(TimeLimit(inquiry.seconds, "it did not answer in time"))
    ahead = 0
    try:
        with timeouts.alarm(inquiry.seconds, _OutOfTime):
            while len(runs) < inquiry.most:
                due_at = runs[-1].dates.run_after
                ahead += due_at > asked_at
                # One that is due this very moment has read the clock, and so would the next.
                if ahead >= inquiry.most_ahead or asked_at <= due_at <= utcnow():
                    break
                if (run := next(named, None)) is None:
                    return False
                runs.append(run)
    except _OutOfTime:
        pass
    return True


class _OutOfTime(BaseException):
    """The time for looking ahead is over. A timetable's `except Exception` lets it through."""
