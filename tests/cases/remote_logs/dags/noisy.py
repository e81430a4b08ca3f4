from datetime import timedelta

from airflow import DAG
from airflow.decorators import task
from airflow.models import Variable

with DAG("noisy", schedule=None):

    @task
    def greet(name):
        print(f"hello {name}")

    @task(retries=1, retry_delay=timedelta(0))
    def load(ti, dag_run):
        print(f"try {ti.try_number} with {Variable.get('shop_password')}")
        assert ti.try_number == 2
        for number in range(dag_run.conf.get("megabytes", 0)):
            print(f"line {number} " + "." * 2**20)
        print("the end")

    greet.expand(name=["north", "south"])
    load()
