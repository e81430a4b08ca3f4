# ruff: noqa: B018, F401
"""A type checker must flag the lines that are marked as wrong, and no others."""

import airflow.operators.bassh  # wrong
from airflow.models import Varaible  # wrong
from airflow.providers.mill.operators import Grind
from airflow.providers.sqlite.operators.sqlite import SqliteOperator
from airflow.sdk import get_current_context

from orchestrator import (
    DAG,
    BashOperator,
    FileSensor,
    Param,
    TaskGroup,
    TriggerRule,
    Variable,
    dag,
    task,
    task_group,
)

if True:
    from orchestrator import BashOperater  # wrong


@task
def scale(number: int, ti: object) -> int:
    return number


DAG("a", shedule=None)  # wrong
DAG("a", catchup="no")  # wrong
DAG("a").tasks_dict  # wrong
BashOperator(task_id="a", bash_command="x", retrys=2)  # wrong
BashOperator(task_id="a", bash_command="x", retries="2")  # wrong
BashOperator(task_id="a", bash_command="x", poke_interval=2)  # wrong
BashOperator(task_id="a")  # wrong
BashOperator(bash_command="x")  # wrong
FileSensor(task_id="a", filepath="x", poke_intervall=2)  # wrong
TaskGroup("a", tool_tip="x")  # wrong
Param(1, description=2)  # wrong
TriggerRule.ALL_DOEN  # wrong
Variable.get("a", deserialise_json=True)  # wrong
dag(shedule=None)  # wrong
task(retrys=2)  # wrong
task.bash(requirements=[])  # wrong
task.virtualenv(requirments=[])  # wrong
task.sensor(poke_interval="1")  # wrong
task_group(groupid="a")  # wrong
scale.override(taskid="a")  # wrong
scale("one")  # wrong
scale(1, 2, 3)  # wrong
get_current_context()["ds"].year  # wrong
Grind(task_id="a", sacks=2) >> scale(1)
Grind(task_id="a", sacks="two")  # wrong
