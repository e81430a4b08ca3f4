from datetime import UTC, datetime, time

import pendulum
from airflow import DAG
from airflow.operators.datetime import BranchDateTimeOperator
from airflow.operators.empty import EmptyOperator
from airflow.operators.weekday import BranchDayOfWeekOperator
from airflow.utils.weekday import WeekDay


def branch(kind, name, **options):
    ends = {"follow_task_ids_if_true": f"{name}_yes", "follow_task_ids_if_false": f"{name}_no"}
    kind(task_id=name, **ends, **options) >> [EmptyOperator(task_id=end) for end in ends.values()]


def span(name, lower, upper, logical=True):
    bounds = {"target_lower": lower, "target_upper": upper}
    branch(BranchDateTimeOperator, name, use_task_logical_date=logical, **bounds)


# The run is for Tuesday 5 March 2024, at 01:00 in Berlin.
with DAG("date_branches", schedule=None, start_date=pendulum.datetime(2024, 1, 1, tz="CET")):
    span("on_the_bound", time(1), time(2))
    span("too_early", time(1, 1), None)
    span("over_midnight", time(0, 30), time(0, 10))
    span("past", None, datetime(2020, 1, 1, tzinfo=UTC), logical=False)
    logical = {"use_task_logical_date": True}
    branch(BranchDayOfWeekOperator, "tuesday", week_day={"monday", WeekDay.TUESDAY}, **logical)
    branch(BranchDayOfWeekOperator, "sunday", week_day=WeekDay.SUNDAY, **logical)
