"""What sensors push, and how their faults end."""

from datetime import datetime, timedelta

from airflow import DAG
from airflow.exceptions import AirflowSkipException
from airflow.sensors.base import PokeReturnValue
from airflow.sensors.bash import BashSensor
from airflow.sensors.python import PythonSensor


def fail():
    raise RuntimeError("planned failure")


def skip():
    raise AirflowSkipException("planned skip")


with DAG(
    "sensor_results",
    start_date=datetime(2024, 1, 1),
    schedule=None,
    default_args={"retry_delay": timedelta(0)},
):

    def sensor(task_id, poke, **options):
        PythonSensor(
            task_id=task_id,
            python_callable=poke,
            **{"poke_interval": 0.05, "timeout": 0.2} | options,
        )

    sensor("truthy", lambda: "yes")
    sensor("value", lambda: PokeReturnValue(True, {"a": 1}))
    sensor("value_not_done", lambda: PokeReturnValue(False, 1), retries=1)
    sensor("context", lambda ds, x: ds == x, op_kwargs={"x": "{{ ds }}"})
    sensor("raises", fail, retries=1)
    sensor("raises_softly", fail, soft_fail=True)
    sensor("skips", skip)
    sensor("never_fails", lambda: False, never_fail=True)
    sensor("silent", fail, silent_fail=True)
    sensor("zero_timeout", lambda: True, timeout=0)
    sensor(
        "timedeltas",
        lambda: False,
        poke_interval=timedelta(seconds=0.05),
        timeout=timedelta(seconds=0.1),
        soft_fail=True,
    )
    sensor(
        "cut_off", lambda: False, timeout=60, execution_timeout=timedelta(seconds=0.2), retries=1
    )
    sensor(
        "cut_off_softly",
        lambda: False,
        timeout=60,
        execution_timeout=timedelta(seconds=0.2),
        soft_fail=True,
    )
    sensor("rescheduled", lambda: False, mode="reschedule", soft_fail=True)
    BashSensor(
        task_id="bash_wrong_code",
        bash_command="exit 2",
        retry_exit_code=1,
        poke_interval=0.05,
        retries=1,
    )
