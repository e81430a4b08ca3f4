"""Each task succeeds only if its wait is invisible to the code around it."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow import DAG
from airflow.decorators import task
from airflow.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sensors.date_time import DateTimeSensorAsync
from airflow.sensors.filesystem import FileSensor
from airflow.sensors.time_delta import WaitSensor
from airflow.utils.dag_parsing_context import get_parsing_context

FOLDER = Path(os.environ["WAITS_FOLDER"])
MOMENT = timedelta(seconds=0.5)
seen = []


def note(name, text=""):
    with (FOLDER / f"{name}.log").open("a") as file:
        print(text or os.getpid(), file=file)
    return ""


def begins(context):
    seen.append("began")


def ends(context, result=None):
    assert seen == ["began"]


def wrapped(operator):
    """As a policy might."""
    execute = operator.execute

    def around(context):
        note("wrapped")
        execute(context)

    operator.execute = around


class TwoMoments(DateTimeSensorAsync):
    def execute(self, context):
        note("two_moments")
        for _ in range(2):
            self.target_time = datetime.now(UTC) + MOMENT
            super().execute(context)
            assert datetime.now(UTC) >= self.target_time


class Completing(DateTimeSensorAsync):
    def execute_complete(self, context, event=None):
        return event == self.target_time


with DAG("surrounded_waits", schedule=None, user_defined_macros={"note": note}):
    WaitSensor(task_id="hooks", time_to_wait=MOMENT, pre_execute=begins, post_execute=ends)
    WaitSensor(
        task_id="callback", time_to_wait=MOMENT, on_execute_callback=begins, post_execute=ends
    )
    WaitSensor.partial(task_id="mapped", pre_execute=begins, post_execute=ends).expand(
        time_to_wait=[MOMENT]
    )
    wrapped(WaitSensor(task_id="wrapped", time_to_wait=MOMENT))
    WaitSensor(task_id="macro", time_to_wait="{{ note('macro') }}0.01")
    TwoMoments(task_id="two_moments", target_time="2024-01-01")
    Completing(task_id="completing", target_time=datetime.now(UTC) + timedelta(seconds=3))

    # Each rendering would look for another file.
    naming = "{% do ti.xcom_push('name', macros.uuid.uuid4().hex) %}"
    path = f"{naming}{FOLDER}/" + "{{ ti.xcom_pull('rendered', key='name') }}"
    FileSensor(task_id="rendered", filepath=path, poke_interval=0.1, timeout=60)

    @task
    def make(ti=None):
        while not (name := ti.xcom_pull("rendered", key="name")):
            time.sleep(0.05)
        time.sleep(1)
        (FOLDER / name).touch()

    make()

    # So would each load. It only appends: a file that reads the outside would keep its slots.
    with (loads := FOLDER / "loads.log").open("a") as earlier:
        path = FOLDER / ("later" if earlier.tell() else "first")
    if get_parsing_context().task_id == "loaded":
        note("loads")
    FileSensor(task_id="loaded", filepath=path, poke_interval=0.2, timeout=60)

    @task
    def move(dag_run=None):
        states = set()
        while not loads.read_text():
            time.sleep(0.05)
        while len(loads.read_text().split()) < 3:
            states.add(str(dag_run.get_task_instance("loaded").state))
            time.sleep(0.02)
        (FOLDER / "first").touch()
        return sorted(states)

    move()

    TriggerDagRunOperator.partial(
        task_id="in_turn",
        trigger_dag_id="takes_turns",
        wait_for_completion=True,
        poke_interval=0.1,
        max_active_tis_per_dag=1,
    ).expand(trigger_run_id=["first", "second"])

with DAG("takes_turns", schedule=None, is_paused_upon_creation=False):

    @task
    def work():
        note("turns", "in")
        time.sleep(0.5)
        note("turns", "out")

    work()
