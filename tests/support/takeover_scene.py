"""A cluster and a stand-in for Airflow that have the same DAGs, for moving those between them."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from support.stand_in_airflow import StandInAirflow

DAGS = """
    from datetime import datetime, timedelta
    from airflow import DAG
    from airflow.datasets import Dataset
    from airflow.decorators import task
    from airflow.operators.bash import BashOperator
    from airflow.operators.empty import EmptyOperator
    from airflow.sensors.external_task import ExternalTaskSensor
    from airflow.timetables.interval import CronDataIntervalTimetable

    START = datetime(2020, 1, 1)
    DAILY = {"schedule": CronDataIntervalTimetable("0 0 * * *", "UTC"), "start_date": START}
    rows, prices = Dataset("s3://PREFIX/rows"), Dataset("s3://PREFIX/prices")

    @task(depends_on_past=True)
    def load(since, ti=None):
        mark = ti.xcom_pull("load", key="mark", include_prior_dates=True)
        return [since, repr(mark)]

    with DAG("PREFIX_etl", **DAILY, end_date=datetime(2020, 1, 4), catchup=True,
             max_active_runs=1, is_paused_upon_creation=False):
        choice = task.branch(lambda: "taken", task_id="choose")()
        loaded = load("{{ prev_data_interval_end_success }}")
        task(lambda x: x, task_id="each").expand(x=loaded) >> choice
        choice >> [EmptyOperator(task_id="taken"), EmptyOperator(task_id="left")]

    with DAG("PREFIX_compared", schedule="@daily", start_date=START, catchup=True):
        env = {"DAY": "{{ ds }}", "HERE": __file__, "PASSWORD": "{{ var.value.PREFIX_password }}"}
        a = BashOperator(task_id="a", bash_command="echo {{ data_interval_end | ds }}", env=env)
        now = "{{ macros.datetime.now() }}"
        a >> BashOperator(task_id="b", bash_command="{{ ti.xcom_pull('a') }}", cwd=now)

    with DAG("PREFIX_producer", schedule=None):
        EmptyOperator(task_id="only", outlets=[prices])
    with DAG("PREFIX_consumer", schedule=[rows, prices], start_date=START):
        @task
        def only(**context):
            (events,) = (context[key] for key in context if key.startswith("triggering_"))
            return sorted(event.extra.get("n", 0) for each in events.values() for event in each)
        only()
    with DAG("PREFIX_watcher", schedule=None):
        ExternalTaskSensor(task_id="only", external_dag_id="PREFIX_producer")

    for name, days in ("slips", 3), ("outage", 3), ("backlog", 25):
        with DAG(f"PREFIX_{name}", **DAILY, end_date=START + timedelta(days), catchup=True):
            EmptyOperator(task_id="only")
    with DAG("PREFIX_endless", schedule="@continuous", start_date=START, max_active_runs=1):
        BashOperator(task_id="only", bash_command="sleep 0.5")
    minutely = CronDataIntervalTimetable("* * * * *", "UTC")
    with DAG("PREFIX_often", schedule=minutely, start_date=START, catchup=False):
        EmptyOperator(task_id="only")
"""

_LAST_DAYS = {"etl": 4, "slips": 4, "outage": 4, "backlog": 26}


def day(number):
    return (datetime(2020, 1, 1, tzinfo=UTC) + timedelta(number - 1)).isoformat()


class Scene(NamedTuple):
    """Our cluster, which has the DAGs above, and an Airflow that has none of them yet."""

    cluster: object
    airflow: StandInAirflow
    cli: object
    prefix: str

    def command(self, name, *arguments, **options):
        yes = ["--yes"] * (name != "compare")
        return self.cli("airflow", name, "--url", self.airflow.url, *arguments, *yes, **options)

    def start(self, name, *arguments):
        return self.cli.start("airflow", name, "--url", self.airflow.url, *arguments, "--yes")

    def daily(self, name, days, tasks=None, **details):
        """Give Airflow one of the daily DAGs, with runs for its first days."""
        dag_id = f"{self.prefix}_{name}"
        ends = {"end_date": day(_LAST_DAYS[name])}
        tasks = {task_id: ends | more for task_id, more in (tasks or {"only": {}}).items()}
        self.airflow.add_dag(dag_id, tasks, "0 0 * * *", **details)
        for number in range(1, days + 1):
            self.add_day(dag_id, number)
        return dag_id

    def id_of(self, number):
        """Airflow 2 names a run by the start of its interval, and Airflow 3 by the end."""
        return f"scheduled__{day(number + self.airflow.major - 2)}"

    def add_day(self, dag_id, number, **more):
        self.airflow.add_run(dag_id, self.id_of(number), day(number), day(number + 1), **more)
        self.airflow.set_next_run(dag_id, day(number + 1), day(number + 2))

    def dag(self, dag_id):
        return self.cluster.api("GET", f"/dags/{dag_id}")

    def paused(self, dag_id):
        """Whether it is in Airflow, and here."""
        return self.airflow.is_paused(dag_id), self.dag(dag_id)["paused"]
