import json
import random
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import msgspec
import pendulum
import pytest
from dateutil import tz
from dateutil.relativedelta import MO, relativedelta
from support.command import CASES

from orchestrator.authoring.exceptions import AirflowException
from orchestrator.authoring.timetables import schedules, simple, trigger
from orchestrator.core.scheduling.timetables import (
    count_due,
    manual_interval,
    next_run,
    runs_between,
)
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import Interval, Schedule

RECORDED = json.loads((CASES / "schedules.json").read_text())
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def build(schedule, start="2024-01-01", *, dialect=2, zone="UTC", catchup=True, end=None):
    built = schedules.build_schedule(
        schedule,
        dialect=Dialect(dialect),
        timezone=zone,
        start_date=at(start) if isinstance(start, str) else start,
        end_date=end,
        catchup=catchup,
    )
    return msgspec.json.decode(msgspec.json.encode(built), type=Schedule)


def first_runs(schedule, now, count):
    runs, last = [], None
    while len(runs) < count and (run := next_run(schedule, last, now)):
        runs.append(run)
        last = run.interval
    return runs


def due_times(schedule, count, now="2030-01-01"):
    return [run.run_after for run in first_runs(schedule, at(now), count)]


@pytest.mark.parametrize("dialect", [2, 3])
@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["name"])
def test_runs_are_those_recorded_from_airflow(case, dialect):
    given, zone = case["schedule"], case["timezone"]
    schedule = build(
        timedelta(**given) if isinstance(given, dict) else given,
        pendulum.parse(case["start_date"], tz=zone),
        end=case["end_date"] and pendulum.parse(case["end_date"], tz=zone),
        dialect=dialect,
        zone=pendulum.timezone(zone),
        catchup=dialect == 2 if case["catchup"] is None else case["catchup"],
    )
    runs = [
        {
            "logical_date": run.logical_date.isoformat(),
            "data_interval": [run.interval.start.isoformat(), run.interval.end.isoformat()],
            "run_after": run.run_after.isoformat(),
        }
        for run in first_runs(schedule, datetime.fromisoformat(case["now"]), 6)
    ]
    assert runs == case[f"airflow_{dialect}"]


def test_intervals_follow_each_other_without_gap_or_overlap_across_clock_changes():
    dice = random.Random(2)
    changes = [
        ("America/New_York", "2024-03-10T07:00"),
        ("America/New_York", "2024-11-03T06:00"),
        ("America/Santiago", "2024-04-07T03:00"),
        ("America/Santiago", "2024-09-08T04:00"),
        ("Australia/Lord_Howe", "2024-04-06T15:00"),
        ("Australia/Lord_Howe", "2024-10-05T15:30"),
    ]
    for _ in range(200):
        zone, change = dice.choice(changes)
        minutes = dice.choice(["0", "30", "*/20"])
        hours = dice.choice(["*", "0", "1", "2", "23", "1-3", "*/4", "7,9"])
        start = at(change) - timedelta(minutes=10 * dice.randrange(30))
        runs = first_runs(build(f"{minutes} {hours} * * *", start, zone=zone), start, 12)
        assert runs[0].logical_date >= start
        for before, after in pairwise(runs):
            assert before.interval.start < before.interval.end == after.interval.start


def test_an_hourly_cron_for_weekdays_resumes_at_midnight_after_a_clock_change():
    schedule = build("0 * * * 1-5", "2024-03-29T22:00", dialect=3, zone="Europe/Berlin")
    assert due_times(schedule, 2) == [at("2024-03-29T22:00"), at("2024-03-31T22:00")]


def test_a_start_date_on_a_repeated_time_is_the_first_run():
    schedule = build("0 2 * * *", "2024-10-27T01:00", dialect=3, zone="Europe/Berlin")
    assert due_times(schedule, 1) == [at("2024-10-27T01:00")]


@pytest.mark.parametrize(
    "zone",
    ["Asia/Kolkata", ZoneInfo("Asia/Kolkata"), tz.gettz("Asia/Kolkata"), pendulum.timezone(19800)],
    ids=repr,
)
def test_a_zone_may_come_from_any_library(zone):
    assert due_times(build("0 6 * * *", dialect=3, zone=zone), 1) == [at("2024-01-01T00:30")]


def test_a_changed_schedule_never_repeats_a_logical_date():
    last = Interval(at("2024-01-05T00:00"), at("2024-01-05T01:00"))
    assert next_run(build("@daily"), last, at("2024-02-01")).logical_date == at("2024-01-06")


def test_a_cron_that_never_ticks_loads_and_never_runs():
    assert due_times(build("0 0 31 2 *"), 1) == []


def test_several_crons_run_in_turn_and_share_a_common_tick():
    timetable = trigger.MultipleCronTriggerTimetable("0 0,12 * * *", "0 0,8 * * *", timezone="UTC")
    assert [moment.hour for moment in due_times(build(timetable), 4)] == [0, 8, 12, 0]


@pytest.mark.parametrize(
    ("immediately", "day"), [(False, 6), (True, 5), (HOUR, 6), (12 * HOUR, 5)], ids=str
)
def test_run_immediately_picks_the_first_run_of_a_dag_without_a_start_date(immediately, day):
    timetable = trigger.CronTriggerTimetable("@daily", timezone="UTC", run_immediately=immediately)
    assert due_times(build(timetable, None, catchup=False), 1, "2024-03-05T10:00")[0].day == day


def test_months_are_calendar_months():
    assert due_times(build(relativedelta(months=1)), 2) == [at("2024-02-01"), at("2024-03-01")]


def test_without_catchup_a_run_is_not_lost_or_moved_by_asking_just_after_it_is_due():
    due, now = at("2024-03-05"), at("2024-03-05T00:00:02")
    events = build(simple.EventsTimetable([due - DAY, due]), catchup=False)
    assert next_run(events, None, now).run_after == due
    period = build(DAY, dialect=3, catchup=False)
    assert next_run(period, Interval(due - DAY, due - DAY), now).run_after == due


@pytest.mark.parametrize(
    ("schedule", "dialect", "start", "end"),
    [
        ("0 6 * * *", 2, "2024-03-03T06:00", "2024-03-04T06:00"),
        ("@daily", 2, "2024-03-04", "2024-03-05"),
        (6 * HOUR, 2, "2024-03-04T18:00", "2024-03-05"),
        ("0 6 * * *", 3, "2024-03-05", "2024-03-05"),
        (None, 2, "2024-03-05", "2024-03-05"),
        (trigger.DeltaTriggerTimetable(DAY, interval=HOUR), 3, "2024-03-04T23:00", "2024-03-05"),
        (simple.EventsTimetable([at("2024-02-02")], True), 3, "2024-02-02", "2024-02-02"),
    ],
)
def test_a_manual_run_covers_what_it_does_in_airflow(schedule, dialect, start, end):
    interval = manual_interval(build(schedule, dialect=dialect), at("2024-03-05"))
    assert interval == Interval(at(start), at(end))


@pytest.mark.parametrize(
    "schedule",
    ["@daily", DAY, trigger.CronTriggerTimetable("@daily", timezone="UTC", interval=DAY)],
)
def test_a_backfill_has_both_of_its_ends(schedule):
    runs = runs_between(build(schedule, catchup=False), at("2024-02-01"), at("2024-02-03"))
    assert [run.logical_date.day for run in runs] == [1, 2, 3]


def test_due_runs_are_counted_up_to_a_bound():
    now = at("2024-01-11T12:00")
    assert count_due(build("@daily"), None, now, 100) == 10
    assert count_due(build("* * * * *"), None, now, 100) == 100
    assert count_due(build("@daily", catchup=False), None, now, 100) == 1
    assert count_due(build("@continuous"), None, now, 100) == 1


@pytest.mark.parametrize(
    ("schedule", "cause"),
    [
        ("61 * * * *", "not a valid cron"),
        ("@dayly", "Did you mean '@daily'"),
        ("None", "without quotes"),
        (timedelta(0), "must be positive"),
        (relativedelta(weekday=MO), "Use a cron"),
        (5, "not a schedule"),
        (simple.OnceTimetable, "Give an instance"),
    ],
)
def test_a_bad_schedule_is_refused_with_its_cause(schedule, cause):
    with pytest.raises(AirflowException, match=cause):
        build(schedule)
