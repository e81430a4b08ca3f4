"""Airflow 2's helpers for dates, files and lineage, and the functions behind @task."""

import os
from datetime import timedelta

import pendulum
from airflow import DAG
from airflow.decorators import branch_task, python_task
from airflow.lineage.entities import File, Table
from airflow.models.base import ID_LEN
from airflow.utils.dates import date_range, infer_time_unit, round_time
from airflow.utils.email import get_email_address_list
from airflow.utils.file import TemporaryDirectory, mkdirs
from dateutil.relativedelta import relativedelta

START = pendulum.datetime(2024, 3, 30, 6, tz="Europe/Paris")

with DAG("older_helpers", start_date=pendulum.datetime(2024, 1, 1), schedule_interval=None):

    @python_task
    def dates():
        utc = START.in_timezone("UTC")
        found = [
            date_range(START, START.add(days=2), delta="@daily"),
            date_range(START, num=-3, delta=timedelta(hours=12)),
            date_range(utc, num=2, delta=relativedelta(months=1)),
            [
                round_time(utc.add(hours=hours), timedelta(days=1), utc)
                for hours in (-5, 11, 12, 80)
            ],
        ]
        return [[date.isoformat() for date in each] for each in found]

    @python_task(outlets=[File("/data/orders.csv"), Table(database="d", cluster="c", name="n")])
    def others(task=None):
        with TemporaryDirectory() as folder:
            mkdirs(f"{folder}/a/b", 0o700)
            made = os.listdir(f"{folder}/a")
        units = [infer_time_unit([seconds]) for seconds in (120, 121, 7201, 200000)]
        return [made, units, task.outlets[0].url, ID_LEN, get_email_address_list("a@x; b@x")]

    @branch_task
    def choose():
        return "dates"

    choose() >> dates()
    others()
