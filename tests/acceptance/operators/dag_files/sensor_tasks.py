import os
from datetime import UTC, datetime, time, timedelta
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.exceptions import AirflowFailException
from airflow.sensors.base import BaseSensorOperator, PokeReturnValue
from airflow.sensors.bash import BashSensor
from airflow.sensors.date_time import DateTimeSensor, DateTimeSensorAsync
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.python import PythonSensor
from airflow.sensors.time_delta import TimeDeltaSensor, TimeDeltaSensorAsync, WaitSensor
from airflow.sensors.time_sensor import TimeSensor, TimeSensorAsync
from airflow.sensors.weekday import DayOfWeekSensor

FOLDER = "{{ params.folder }}"


def third_poke(name):
    """A command that notes which process pokes, and succeeds the third time."""
    return f"cd {FOLDER}; echo $PPID >> {name}; test $(wc -l < {name}) = 3"


class OwnBashSensor(BashSensor):
    pass


class Counting(BaseSensorOperator):
    pokes = 0

    def poke(self, context):
        self.pokes += 1
        if self.pokes == 1 and self.silent_fail:
            raise OSError("not reachable yet")
        return PokeReturnValue(self.pokes == 3, self.pokes)


def raising(error):
    def poke():
        raise error

    return poke


def note_start(context):
    with Path(context["params"]["folder"], "starts").open("a") as file:
        print(os.getpid(), file=file)


with DAG(
    "sensor_tasks",
    schedule=None,
    params={"folder": ""},
    default_args={"poke_interval": 0.1, "timeout": 120, "retry_delay": timedelta(0)},
):
    BashSensor(
        task_id="built_in", bash_command=third_poke("built_in"), on_execute_callback=note_start
    )
    OwnBashSensor(task_id="subclass", bash_command=third_poke("subclass"))
    OwnBashSensor(task_id="deferrable", bash_command=third_poke("deferrable"), deferrable=True)
    Counting(task_id="remembers", exponential_backoff=True, max_wait=0.2)
    Counting(task_id="silent", silent_fail=True)
    PythonSensor(task_id="never_fail", python_callable=raising(OSError()), never_fail=True)
    PythonSensor(task_id="soft_error", python_callable=raising(OSError()), soft_fail=True)
    PythonSensor(
        task_id="soft_refusal", python_callable=raising(AirflowFailException()), soft_fail=True
    )
    BashSensor(task_id="third_code", bash_command="exit 3", retry_exit_code=1, retries=1)

    never = {"filepath": f"{FOLDER}/missing", "poke_interval": 3600, "retries": 1}
    FileSensor(task_id="timeout", timeout=1, **never)
    FileSensor(task_id="execution_timeout", execution_timeout=timedelta(seconds=1), **never)
    FileSensor(task_id="empty_folder", filepath=f"{FOLDER}/empty", timeout=0, soft_fail=True)
    FileSensor(task_id="deep_glob", filepath=f"{FOLDER}/**/*.csv", recursive=True)

    rarely = {"poke_interval": 3600}
    DateTimeSensor(
        task_id="moving_target", target_time=datetime.now(UTC) + timedelta(seconds=2), **rarely
    )
    DateTimeSensorAsync(task_id="templated_target", target_time="{{ ts }}", **rarely)
    WaitSensor(task_id="wait", time_to_wait=timedelta(seconds=1), **rarely)
    TimeSensor(task_id="midnight", target_time=time(0))
    TimeSensorAsync(task_id="midnight_async", target_time=time(0))
    TimeDeltaSensor(task_id="delta", delta=timedelta(hours=1))
    TimeDeltaSensorAsync(task_id="delta_async", delta=timedelta(hours=1))
    DayOfWeekSensor(task_id="tuesday", week_day="Tuesday", use_task_logical_date=True)

    @task
    def calls_a_sensor(**context):
        command = third_poke("inner").replace(FOLDER, context["params"]["folder"])
        BashSensor(task_id="inner", bash_command=command, poke_interval=0.1).execute(context)

    calls_a_sensor()
