"""Branches that choose by the date: a span of time, a day of the week, or the latest run."""

from collections.abc import Iterable
from datetime import datetime, time, timedelta
from typing import Required, Unpack

from orchestrator.authoring import current
from orchestrator.authoring.config import timezone
from orchestrator.authoring.context.task_context import date_of_run
from orchestrator.authoring.current import Context
from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.authoring.timetables.base import DagRunInfo, DataInterval
from orchestrator.core.records import RunInfo
from orchestrator.core.scheduling.timetables import next_run
from orchestrator.core.spec.schedule import Custom, Interval, PlannedRun, Schedule
from orchestrator.core.states import RunType
from orchestrator.operators.branching import BaseBranchOperator
from orchestrator.operators.weekday import Days, WeekDay
from orchestrator.protocol.questions import DescribeDag

TaskIds = str | Iterable[str]


class _YesOrNoKeywords(OperatorKeywords, total=False):
    follow_task_ids_if_true: Required[TaskIds]
    follow_task_ids_if_false: Required[TaskIds]
    use_task_logical_date: bool


class _YesOrNoBranch(BaseBranchOperator):
    """A branch with two ways, chosen by a test of the clock or of the logical date."""

    def __init__(
        self,
        *,
        follow_task_ids_if_true: TaskIds,
        follow_task_ids_if_false: TaskIds,
        use_task_logical_date: bool = False,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date

    def choose_branch(self, context: Context) -> TaskIds:
        if self.use_task_logical_date:
            moment = date_of_run(context)
        else:
            moment = timezone.utcnow().astimezone(self.dag.timezone)
        return (
            self.follow_task_ids_if_true if self._holds(moment) else self.follow_task_ids_if_false
        )

    def _holds(self, moment: datetime) -> bool:
        raise NotImplementedError


class BranchDateTimeOperator(_YesOrNoBranch):
    """Branches on whether the time lies between two bounds.

    Both bounds are included, and one without a zone is in the DAG's.
    """

    def __init__(
        self,
        *,
        target_lower: datetime | time | None,
        target_upper: datetime | time | None,
        use_task_execution_date: bool = False,
        **kwargs: Unpack[_YesOrNoKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            raise ValueError("Give target_lower, target_upper or both.")
        self.target_lower = target_lower
        self.target_upper = target_upper
        self.use_task_logical_date |= use_task_execution_date

    def _holds(self, moment: datetime) -> bool:
        lower = self._on_day_of(moment, self.target_lower)
        upper = self._on_day_of(moment, self.target_upper)
        if isinstance(self.target_upper, time) and lower and upper and upper < lower:
            upper += timedelta(days=1)
        return (lower or moment) <= moment <= (upper or moment)

    def _on_day_of(self, moment: datetime, bound: datetime | time | None) -> datetime | None:
        if isinstance(bound, time):
            bound = datetime.combine(timezone.plain_utc(moment).date(), bound)
        return timezone.coerce_datetime(bound, self.dag.timezone) if bound else None


class BranchDayOfWeekOperator(_YesOrNoBranch):
    """Branches on whether it is one of the given days of the week."""

    def __init__(
        self,
        *,
        week_day: Days,
        use_task_execution_day: bool = False,
        **kwargs: Unpack[_YesOrNoKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self._days = WeekDay.validate_week_day(week_day)
        self.use_task_logical_date |= use_task_execution_day

    def _holds(self, moment: datetime) -> bool:
        return moment.isoweekday() in self._days


class LatestOnlyOperator(BaseBranchOperator):
    """Skips its children if the schedule has a later run due. It never does in a manual run."""

    def choose_branch(self, context: Context) -> TaskIds:
        attempt = current.attempt()
        if attempt and _is_overtaken(self.dag, attempt.run, attempt.now):
            self.log.info("A later run is due, so the tasks after this one are skipped.")
            return []
        return sorted(self.downstream_task_ids)


def _is_overtaken(dag: DAG, run: RunInfo, now: datetime) -> bool:
    """Whether the schedule has a run after this one that is already due."""
    if run.run_type not in (RunType.SCHEDULED, RunType.BACKFILL):
        return False
    status = current.supervisor().ask(DescribeDag(run.dag_id))
    endless = Schedule(status.spec.schedule.timetable if status else None, catchup=True)
    last = run.interval or Interval(run.order_date, run.order_date)
    following: PlannedRun | DagRunInfo | None
    if isinstance(endless.timetable, Custom):
        following = dag.next_dagrun_info(DataInterval.of(last.start, last.end), restricted=False)
    else:
        following = next_run(endless, last, now)
    return following is not None and following.run_after < now
