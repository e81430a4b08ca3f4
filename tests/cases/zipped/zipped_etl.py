"""A DAG file in a zip file, which imports a package and reads a data file beside it."""

import inspect
import pkgutil
from datetime import datetime

from airflow import DAG
from airflow.decorators import task
from team_helpers.units import double

with DAG("zipped_etl", start_date=datetime(2024, 1, 1), schedule=None):

    @task
    def compute():
        return [double(21), pkgutil.get_data("team_helpers", "query.sql").decode()]

    @task
    def where(dag=None):
        return [dag.fileloc.split("/")[-2:], inspect.getsource(double).splitlines()[0]]

    @task
    def fail():
        return double(None)

    compute() >> where() >> fail()
