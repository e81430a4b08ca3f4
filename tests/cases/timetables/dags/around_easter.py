"""A DAG for each timetable, over a weekend with two holidays and a change of the clocks."""

from datetime import timedelta

import airflow
import calendars
import pendulum
from airflow import DAG
from airflow.decorators import task

TIMETABLES = {
    "trading_days": calendars.TradingDays("Europe/Berlin", 6),
    "cron_on_open_days": calendars.CronOnOpenDays(
        "30 7 * * *", timezone="Europe/Berlin", interval=timedelta(hours=2)
    ),
    "since_last_open_day": calendars.SinceLastOpenDay("0 12 * * *", "UTC"),
    "named_by_day": calendars.NamedByDay(timedelta(days=3)),
    "looking_forward": calendars.LookingForward("0 0 * * MON,THU", "UTC"),
}


@task
def interval(data_interval_start, data_interval_end):
    return [
        each.in_timezone("UTC").isoformat() for each in (data_interval_start, data_interval_end)
    ]


for name, timetable in TIMETABLES.items():
    with DAG(
        f"{name}_{airflow.__version__[0]}",
        schedule=timetable,
        start_date=pendulum.datetime(2024, 3, 27, tz="Europe/Berlin"),
        end_date=pendulum.datetime(2024, 4, 3, 12),
        catchup=True,
    ):
        interval()
        if airflow.__version__.startswith("2"):
            task(lambda **c: [str(c["prev_ds"]), str(c["next_ds"])], task_id="neighbours")()
