"""Ordinary DAG code, in which a type checker must find nothing."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, assert_type

import airflow
import pendulum
from airflow import DAG, Dataset, XComArg
from airflow.decorators import dag, setup, task, task_group, teardown
from airflow.exceptions import AirflowSkipException
from airflow.hooks.base import BaseHook
from airflow.models import BaseOperator, DagBag, DagRun, Param, TaskInstance, Variable
from airflow.models.baseoperator import chain
from airflow.notifications.basenotifier import BaseNotifier
from airflow.operators.bash import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import BranchPythonOperator, PythonOperator, get_current_context
from airflow.sensors.base import BaseSensorOperator, PokeReturnValue
from airflow.sensors.time_delta import TimeDeltaSensorAsync
from airflow.utils.context import Context
from airflow.utils.dates import days_ago
from airflow.utils.edgemodifier import Label
from airflow.utils.state import DagRunState, State
from airflow.utils.task_group import TaskGroup
from airflow.utils.trigger_rule import TriggerRule


class Greet(BaseOperator):
    template_fields: Sequence[str] = ("name",)
    template_ext = (".txt",)
    ui_color = "#abc"

    def __init__(self, name: str, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.name = name

    def execute(self, context: Context) -> str:
        self.log.info("Hello", name=self.name)
        return context["logical_date"].add(days=1).to_date_string()

    def render_template_fields(self, context: Context, jinja_env: Any = None) -> None:
        super().render_template_fields(context, jinja_env)


class Shout(BashOperator):
    template_fields = (*BashOperator.template_fields, "word")

    def __init__(self, *, word: str, **kwargs: Any) -> None:
        super().__init__(bash_command="echo $WORD", env={"WORD": word}, **kwargs)
        self.word = word


class Ready(BaseSensorOperator):
    def poke(self, context: dict[str, Any]) -> bool:
        return bool(context["ds"])


class Shop(BaseHook):
    def get_conn(self) -> str:
        connection = self.get_connection("shop")
        return f"{connection.host}:{connection.port}{connection.extra_dejson['path']}"


class Bell(BaseNotifier):
    def notify(self, context: Context) -> None:
        print(context["ti"].task_id, context.get("exception"), context["a key of our own"])


with DAG(
    "older",
    schedule_interval="@daily",
    start_date=days_ago(1),
    concurrency=2,
    default_args={"retries": 2, "retry_delay": timedelta(minutes=1), "owner": "sales"},
    params={"limit": Param(5, type="integer", minimum=1), "plain": "text"},
    template_searchpath=[Path(__file__).parent],
    tags=["money"],
    on_failure_callback=[Bell()],
) as older:
    start = DummyOperator(task_id="start", on_success_callback=Bell(), retry_delay=30)
    greet = Greet(task_id="greet", name="mill", retries=1, outlets=[Dataset("file:///flour")])
    shout = Shout(task_id="shout", word=greet.output, cwd=Path(__file__).parent)
    call = PythonOperator(task_id="call", python_callable=print, provide_context=True)
    fork = BranchPythonOperator(task_id="fork", python_callable=lambda: "call", op_args=[1])
    with TaskGroup("waits", tooltip="Both of them") as waits:
        Ready(task_id="ready", mode="reschedule", poke_interval=5, task_concurrency=1)
        TimeDeltaSensorAsync(task_id="later", delta=timedelta(hours=1), soft_fail=True)
    end = BashOperator(
        task_id="end",
        bash_command=XComArg(greet),
        env={"LIMIT": older.param("limit", 5)},
        trigger_rule=TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS,
    )
    start >> [greet, shout] >> fork >> Label("chosen") >> call
    [call, waits] >> end
    chain(start, waits)
    Shout.partial(task_id="shouts", retries=1).expand(word=["a", "b"]) << start
    end.doc_md = "The end."


@task(retries=2, multiple_outputs=True)
def extract(limit: int, params: dict[str, Any], ti: TaskInstance) -> dict[str, list[int]]:
    context = get_current_context()
    assert_type(context["ti"], TaskInstance)
    assert_type(context["dag_run"], DagRun)
    if context["dag_run"].conf.get("skip") or ti.state == State.SKIPPED:
        raise AirflowSkipException
    print(ti.execution_date.isoformat(), context["dag_run"].logical_date.isoformat())
    factor = int(Variable.get("factor", default_var=1))
    return {"numbers": list(range(limit * factor * params["limit"]))}


@task
def scale(number: int, by: int = 2) -> int:
    return number * by


@task.branch(task_id="choose")
def is_large(total: int, strict: bool) -> str:
    return "report" if total > 5 and strict else "nothing"


@task.run_if(lambda context: context["ds"])
@task.bash(cwd="/", append_env=True)
def report(numbers: list[int], ds: str) -> str:
    return f"echo {ds} {sum(numbers)}"


@task.sensor(poke_interval=1, mode="reschedule")
def arrived() -> PokeReturnValue:
    return PokeReturnValue(is_done=True, xcom_value=True)


@task.virtualenv(requirements=["tabulate"], system_site_packages=False)
def apart() -> int:
    return 1


@setup
def open_shop() -> None: ...


@teardown(on_failure_fail_dagrun=True)
def close_shop() -> None: ...


@task_group(tooltip="Twice")
def twice(number: int) -> tuple[int, int]:
    return scale(number), scale.override(task_id="again", retries=0)(number, by=3)


@dag(schedule=None, start_date=pendulum.datetime(2024, 1, 1), catchup=False)
def newer(limit: int = 3) -> None:
    numbers = extract(limit)["numbers"]
    scaled = scale.partial(by=10).expand(number=apart().map(abs))
    first, second = twice(apart())
    twice.override(group_id="each").expand(number=[first, second])
    with open_shop() >> close_shop():
        is_large(apart(), arrived()) >> [report(scaled), report(numbers=numbers)]


assert_type(newer(limit=4), airflow.DAG)
assert_type(scale.function(1), int)


def test_it_runs() -> None:
    run = DagBag().get_dag("newer").test(logical_date=datetime(2024, 1, 1))
    assert run.state == DagRunState.SUCCESS
    assert run.get_task_instance("apart").xcom_pull("apart") == 1
    assert older.get_task("end").trigger_rule == "none_failed_min_one_success"
    assert Greet(task_id="alone", name="mill").execute(Context())
