from datetime import timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowSkipException
from airflow.operators.bash import BashOperator
from airflow.stats import Stats

with DAG("measured", schedule=None):

    @task
    def own_metrics():
        Stats.incr("shop.orders", 3, tags={"region": "north"})
        Stats.decr("shop.stock")
        Stats.gauge("shop.backlog", 7)
        Stats.gauge("shop.backlog", -2, delta=True)
        Stats.timing("shop.checkout", timedelta(seconds=1.5))
        with Stats.timer("shop.packing"):
            pass

    @task(retries=1, retry_delay=timedelta(0))
    def second_time(ti):
        assert ti.try_number == 2

    @task
    def skips():
        raise AirflowSkipException

    own_metrics(), second_time(), skips()
    BashOperator(task_id="fails", bash_command="exit 1")
