"""What a subclass of a built-in timetable gets from `super()` is what the cluster would plan."""

import json
import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
import time_machine
from dateutil.relativedelta import relativedelta

from orchestrator.authoring.dag.dag import DAG
from orchestrator.authoring.exceptions import AirflowTimetableInvalid
from orchestrator.authoring.timetables import interval, planning, schedules, simple, trigger
from orchestrator.authoring.timetables.base import (
    DagRunInfo,
    DataInterval,
    TimeRestriction,
    Timetable,
)
from orchestrator.core.scheduling import stored_plans, timetables
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import Custom, Interval, NamedRun, PlannedRun

START, HOUR, DAY = datetime(2024, 3, 1, tzinfo=UTC), timedelta(hours=1), timedelta(days=1)
BUILT_IN = [
    interval.CronDataIntervalTimetable("30 2 * * *", "Europe/Berlin"),
    interval.CronDataIntervalTimetable("0 */5 * * MON-FRI", "+05:30"),
    interval.DeltaDataIntervalTimetable(7 * HOUR),
    interval.DeltaDataIntervalTimetable(relativedelta(months=1)),
    trigger.CronTriggerTimetable("@daily", timezone="America/New_York", interval=HOUR),
    trigger.MultipleCronTriggerTimetable("0 6 * * *", "0 9 * * SAT", timezone="UTC"),
    trigger.DeltaTriggerTimetable(DAY, interval=relativedelta(days=2)),
    simple.EventsTimetable([START + 40 * DAY, START + 3 * DAY, START + 90 * DAY]),
    simple.OnceTimetable(),
]


def as_data(timetable, start=START, end=None, catchup=True):
    return schedules.build_schedule(
        timetable,
        dialect=Dialect.AIRFLOW_3,
        timezone="UTC",
        start_date=start,
        end_date=end,
        catchup=catchup,
    )


@pytest.mark.parametrize("timetable", BUILT_IN, ids=lambda timetable: timetable.summary)
def test_its_methods_plan_what_the_cluster_plans_from_its_data(timetable):
    chance = random.Random(timetable.summary)
    copy = type(timetable).deserialize(json.loads(json.dumps(timetable.serialize())))
    assert as_data(copy).timetable == as_data(timetable).timetable
    for _ in range(12):
        start, now = (START + chance.randrange(60 * 24) * HOUR for _ in "12")
        end, catchup = chance.choice([None, start + 4 * DAY]), chance.random() < 0.5
        schedule = as_data(timetable, start, end, catchup)
        with time_machine.travel(now, tick=False):
            asked = planning.runs_after(timetable, None, TimeRestriction(start, end, catchup))
            computed = timetables.runs_after(schedule, None, now)
            assert list(islice(asked, 6)) == list(islice(computed, 6))
        assert planning.manual_run(timetable, now).dates.interval == timetables.manual_interval(
            schedule, now
        )


def test_only_a_subclass_that_picks_its_own_runs_needs_a_worker():
    class Mornings(trigger.CronTriggerTimetable):
        summary = "each morning"

        def __init__(self):
            super().__init__("0 6 * * *", timezone="UTC")

    class Later(Mornings):
        def _get_next(self, current):
            return super()._get_next(current) + HOUR

    assert as_data(Mornings()).timetable.expressions == ("0 6 * * *",)
    assert (as_data(Later()).timetable, as_data(Later()).summary) == (
        Custom("Later"),
        "each morning",
    )


class Weeks(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        monday = last_automated_data_interval.end.start_of("week")
        return DagRunInfo.interval(monday, monday.add(weeks=1))


def test_after_a_change_of_schedule_an_interval_that_began_in_the_past_is_left_out():
    wednesday = datetime(2024, 3, 6, tzinfo=UTC)
    last, anything = Interval(wednesday, wednesday + DAY), TimeRestriction(None, None, True)
    assert next(planning.runs_after(Weeks(), last, anything)).logical_date.day == 11
    rolling = trigger.CronTriggerTimetable("@daily", timezone="UTC", interval=7 * DAY)
    assert next(planning.runs_after(rolling, last, anything)).logical_date.day == 7


class Stuck(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        return DagRunInfo.interval(START, last_automated_data_interval.end + DAY)


class NeedsAnEnd(Timetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        return DagRunInfo.exact(START) if restriction.latest > START else None


def test_a_task_may_ask_for_the_next_run_of_a_timetable_that_the_cluster_would_refuse():
    last, anything = DataInterval.of(START, START + DAY), TimeRestriction(None, None, True)
    with pytest.raises(AirflowTimetableInvalid, match="does not move forward"):
        next(planning.runs_after(Stuck(), Interval(*last), anything))
    stuck, failing = DAG("stuck", schedule=Stuck()), DAG("failing", schedule=NeedsAnEnd())
    assert stuck.next_dagrun_info(last, restricted=False).logical_date == START
    assert failing.next_dagrun_info(last, restricted=False) is None


def test_a_plan_holds_from_wherever_the_schedule_has_got_to_in_it():
    spans = [Interval(START + n * DAY, START + (n + 1) * DAY) for n in range(4)]
    runs = tuple(NamedRun(PlannedRun(span.start, span, span.end), "id") for span in spans[1:])
    plan = stored_plans.Plan(spans[0], runs, True, stored_at=spans[1].start)
    assert [len(stored_plans.runs_left(plan, span)) for span in spans] == [3, 2, 1, 0]
    assert stored_plans.runs_left(plan, None) is None
    assert not stored_plans.is_overtaken(plan, runs, spans[1].end + timedelta(seconds=30))
    assert stored_plans.is_overtaken(plan, runs, spans[1].end + HOUR)
    assert list(stored_plans.flaws_of_runs(runs)) == []
    assert list(stored_plans.flaws_of_runs(runs[::-1])) == ["It does not move forward."]


def test_a_plan_is_overtaken_by_any_run_that_fell_due_after_it_was_stored():
    ticks = [START + timedelta(seconds=n) for n in range(4)]
    runs = tuple(NamedRun(PlannedRun(at, Interval(at, at), at), "id") for at in ticks)
    plan = stored_plans.Plan(None, runs, True, stored_at=ticks[1])  # a tick after it was made
    assert not stored_plans.is_overtaken(plan, runs, ticks[1])
    assert stored_plans.is_overtaken(plan, runs, ticks[3])
