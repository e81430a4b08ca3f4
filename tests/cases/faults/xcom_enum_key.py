"""A dict keyed by a `(str, Enum)` member, passed between tasks of an Airflow 2 file.

Its key arrives as the member's value.
"""

from datetime import datetime
from enum import Enum

from airflow import DAG
from airflow.decorators import task


class Region(str, Enum):
    NORTH = "north"


with DAG("xcom_enum_key", start_date=datetime(2024, 1, 1), schedule_interval=None):

    @task
    def count():
        return {Region.NORTH: 3}

    @task
    def check(totals):
        assert totals == {"north": 3}, totals

    check(count())
