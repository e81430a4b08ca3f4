"""`dag.test()`, and through it what a running task can see and do."""

import asyncio
import json
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated
from unittest import mock

import freezegun
import pytest
import sqlalchemy
import time_machine

from orchestrator import (
    DAG,
    AirflowSkipException,
    BaseNotifier,
    BaseOperator,
    DagRun,
    ExternalTaskSensor,
    Param,
    ParamValidationError,
    PythonOperator,
    PythonSensor,
    TriggerDagRunOperator,
    Variable,
    literal,
    task,
    task_group,
)
from orchestrator.authoring import current
from orchestrator.authoring.extensions.triggers import BaseTrigger, TriggerEvent
from orchestrator.core.spec.dag import Dialect
from orchestrator.testing.in_memory_cluster import InMemoryCluster

DAY = datetime(2024, 3, 5, tzinfo=UTC)


def new_dag(**options):
    return DAG("tested", **{"schedule": None, **options})


def states(run):
    return {ti.task_id: ti.state for ti in run.get_task_instances()}


def result(run, task_id):
    return run.get_task_instances()[0].xcom_pull(task_id)


@task
def echo(value):
    return value


def rate():
    raise ConnectionError("no network")


class Today:
    def resolve(self, context):
        return context["ds"]


@pytest.mark.parametrize(
    ("dialect", "first"), [(Dialect.AIRFLOW_2, "Today"), (Dialect.AIRFLOW_3, "str")]
)
def test_only_airflow_3_lets_an_argument_resolve_itself(dialect, first):
    with current.using(dialect=dialect), new_dag() as dag:
        task(lambda given: [type(x).__name__ for x in given], task_id="kinds")([Today(), Path()])
    assert result(dag.test(DAY), "kinds") == [first, "PosixPath"]


def test_an_annotated_dict_gives_several_outputs():
    @task
    def totals() -> Annotated[dict, "by region"]:
        return {"north": 3}

    with new_dag() as dag:
        echo(totals()["north"])
    assert result(dag.test(), "echo") == 3


def test_mocks_reach_the_tasks():
    with new_dag() as dag:
        task(task_id="convert")(lambda: 10 * rate())()
    with mock.patch(f"{__name__}.rate", return_value=3):
        assert result(dag.test(), "convert") == 30
    assert dag.test().state == "failed"


def test_it_leaves_the_dag_and_the_environment_as_they_were():
    with new_dag() as dag:
        echo("{{ ds }}")
        task(task_id="whoami")(lambda: os.environ["AIRFLOW_CTX_TASK_ID"])()
    assert result(dag.test(DAY), "whoami") == "whoami"
    assert result(dag.test(DAY + timedelta(days=1)), "echo") == "2024-03-06"
    assert "AIRFLOW_CTX_TASK_ID" not in os.environ


def test_it_takes_conf_variables_and_tasks_to_pass_over(tmp_path):
    variables = tmp_path / "variables.json"
    variables.write_text(json.dumps({"region": "north"}))
    with new_dag(params={"size": Param(1, type="integer")}) as dag:
        task(rate)() >> echo("{{ var.value.region }} {{ params.size }}")
    run = dag.test(run_conf={"size": 2}, variable_file_path=variables, mark_success_pattern="ra.*")
    assert result(run, "echo") == "north 2"
    with pytest.raises(ParamValidationError, match="size"):
        dag.test(run_conf={"size": "two"})


def test_conf_that_breaks_a_tasks_own_param_fails_that_task():
    with new_dag() as dag:
        echo.override(params={"size": Param(1, maximum=5)})(0)
    assert dag.test(run_conf={"size": 6}).state == "failed"


def test_a_rescheduled_sensor_lets_the_task_it_waits_for_run():
    with new_dag() as dag:
        PythonSensor(
            task_id="wait",
            python_callable=lambda: Variable.get("done", None),
            mode="reschedule",
            poke_interval=0.01,
        )
        task(task_id="finish")(lambda: Variable.set("done", "yes"))()
    assert dag.test().state == "success"


def test_a_dag_that_fails_fast_skips_the_rest():
    with new_dag(fail_fast=True) as dag:
        task(rate)() >> echo.override(task_id="below")(2)
        echo(1)
    assert states(dag.test()) == {"rate": "failed", "below": "skipped", "echo": "skipped"}


def test_a_dags_failure_callback_gets_the_task_that_failed():
    seen = []
    with new_dag(on_failure_callback=lambda c: seen.append((c["ti"].task_id, c["reason"]))) as dag:
        task(rate)()
        echo(1)
    dag.test()
    assert seen == [("rate", "task_failure")]


def test_one_notifier_is_rendered_afresh_for_each_task():
    sent = []

    class Note(BaseNotifier):
        template_fields = ("text",)
        text = "{{ ti.task_id }} is {{ ti.state }}"

        def notify(self, context):
            sent.append(self.text)

    with new_dag(default_args={"on_success_callback": Note()}) as dag:
        echo(1) >> echo(2)
    dag.test()
    assert sent == ["echo is success", "echo__1 is success"]


def test_run_if_and_skip_if_decide_by_the_context():
    with new_dag() as dag:
        task.run_if(lambda c: c["ds"] == "2024-03-05")(echo)(1)
        task.skip_if(lambda c: True)(task.run_if(lambda c: True)(echo))(2)
    assert states(dag.test(DAY)) == {"echo": "success", "echo__1": "skipped"}


def test_a_timeout_escapes_except_exception_and_calls_on_kill():
    killed = []

    class Stubborn(BaseOperator):
        def execute(self, context):
            while True:
                try:
                    time.sleep(60)
                except Exception:
                    continue

        def on_kill(self):
            killed.append(self.task_id)

    with new_dag() as dag:
        Stubborn(task_id="stubborn", execution_timeout=timedelta(milliseconds=20))
    assert (dag.test().state, killed) == ("failed", ["stubborn"])


class Bell(BaseTrigger):
    def __init__(self, rings):
        self.rings = rings

    async def run(self):
        if not self.rings:
            await asyncio.Event().wait()
        yield TriggerEvent("ring")


class Listener(BaseOperator):
    def execute(self, context):
        bell = Bell(rings=self.task_id == "hears")
        timeout = None if bell.rings else 0.02
        self.defer(trigger=bell, method_name="hear", kwargs={"times": 2}, timeout=timeout)

    def hear(self, context, event, times):
        return event * times


def test_a_deferred_task_goes_on_with_its_triggers_event_or_times_out():
    with new_dag() as dag:
        Listener(task_id="hears")
        Listener(task_id="waits")
    run = dag.test()
    assert (result(run, "hears"), states(run)["waits"]) == ("ringring", "failed")


def test_an_async_function_is_awaited():
    @task
    async def later():
        return await asyncio.sleep(0, "done")

    with new_dag() as dag:
        later()
    assert result(dag.test(), "later") == "done"


def test_results_can_be_concatenated_crossed_and_mapped_again():
    @task
    def join(left, right):
        return f"{left}{right}"

    with new_dag() as dag:
        letters, more = echo(["a"]), echo(["b", "c"])
        joined = join.expand(left=letters.concat(more).map(str.upper), right=echo([1, 2]))
        echo.override(task_id="again").expand(value=joined)
    assert result(dag.test(), "again") == ["A1", "A2", "B1", "B2", "C1", "C2"]


def test_literal_items_are_templates_and_items_from_a_task_are_not():
    with new_dag() as dag:
        echo.override(task_id="written").expand(value=["{{ ds }}"])
        echo.override(task_id="pulled").expand(value=echo(literal(["{{ ds }}"])))
    run = dag.test(DAY)
    assert (result(run, "written"), result(run, "pulled")) == (["2024-03-05"], ["{{ ds }}"])


def test_a_mapped_group_takes_dicts_of_arguments_and_its_own_defaults():
    @task_group
    def each(name, size=0):
        echo([name, size])

    with new_dag() as dag:
        each.expand_kwargs(echo([{"name": "a", "size": 1}, {"name": "b"}]))
    assert result(dag.test(), "each.echo") == [["a", 1], ["b", 0]]


@pytest.mark.parametrize("value", ["text", None, 3, {1, 2}])
def test_a_result_that_cannot_be_mapped_over_fails_its_producer(value):
    with new_dag() as dag:
        echo.override(task_id="each").expand(value=echo(value))
    assert states(dag.test()) == {"echo": "failed", "each": "upstream_failed"}


def test_a_mapped_subclass_keeps_what_its_init_decides():
    class Wrapped(PythonOperator):
        def __init__(self, *, owner, **kwargs):
            super().__init__(owner=f"team {owner}", **kwargs)

    with new_dag() as dag:
        shared = Wrapped.partial(task_id="who", owner="x", python_callable=lambda task: task.owner)
        shared.expand(op_args=[[]])
    assert result(dag.test(), "who") == ["team x"]


def test_text_without_markers_is_treated_as_jinja_would_treat_it():
    texts = ["plain", "line\n", "two\n\n", "a\r\nb", "", "12", "[1]"]
    for native in (False, True):
        with new_dag(render_template_as_native_obj=native) as dag:
            echo(texts)
        by_jinja = [dag.get_template_env().from_string(text).render() for text in texts]
        assert result(dag.test(), "echo") == by_jinja


def test_a_scheduled_dag_knows_its_neighbouring_ticks():
    for schedule in ("@daily", timedelta(days=1)):
        dag = new_dag(schedule=schedule, start_date=DAY)
        assert dag.previous_schedule(DAY) == DAY - timedelta(days=1)
        assert dag.following_schedule(DAY) == DAY + timedelta(days=1)


def test_a_task_can_ask_about_its_run_and_its_neighbours():
    def skip():
        raise AirflowSkipException

    @task(trigger_rule="all_done")
    def ask(dag_run):
        skipped = [ti.task_id for ti in dag_run.get_task_instances(state=["skipped"])]
        return skipped, len(DagRun.find(dag_id="tested", state="running"))

    with new_dag() as dag:
        task(skip)() >> ask()
    assert result(dag.test(), "ask") == (["skip"], 1)


@pytest.mark.parametrize(("catchup", "second_day"), [(False, None), (True, "success")])
def test_a_task_that_depends_on_the_past_looks_at_the_last_test(catchup, second_day):
    with new_dag(catchup=catchup, params={"divisor": 1}) as dag:
        task(task_id="divide", depends_on_past=True)(lambda params: 1 / params["divisor"])()
    with current.using(supervisor=InMemoryCluster()):
        assert dag.test(DAY, {"divisor": 0}).state == "failed"
        assert states(dag.test(DAY + timedelta(days=1))) == {"divide": second_day}
        assert dag.test(DAY).state == "success"
        assert dag.test(DAY + timedelta(days=1)).state == "success"


def test_a_classic_mapped_task_that_always_runs_waits_for_its_input():
    with new_dag() as dag:
        double = PythonOperator.partial(
            task_id="double", python_callable=lambda n: 2 * n, trigger_rule="always"
        )
        double.expand(op_args=echo([[1], [2]]))
        with pytest.raises(ValueError, match="cannot be 'always'"):
            echo.override(trigger_rule="always").expand(value=dag.get_task("echo").output)
    assert result(dag.test(), "double") == [2, 4]


def test_a_running_task_is_the_one_in_its_dag():
    def is_listed(task, dag, item=None):
        return task in dag.leaves and task in set(dag.tasks) and task != dag.get_task("echo")

    with new_dag() as dag:
        echo(1) >> [task(is_listed)(), task(is_listed, task_id="mapped").expand(item=[1])]
    run = dag.test()
    assert (result(run, "is_listed"), result(run, "mapped")) == (True, [True])


def test_settings_that_only_the_task_reads_can_be_mapped():
    with new_dag() as dag:
        one = {"python_callable": lambda: 1}
        PythonOperator.partial(task_id="push", **one).expand(do_xcom_push=[False, True])
        PythonOperator.partial(task_id="named", **one).expand_kwargs([{"task_id": "other"}])
    run = dag.test()
    assert (run.state, result(run, "push"), result(run, "named")) == ("success", [1], [1])


def test_what_a_task_yields_is_dropped_with_one_warning(caplog):
    def rows():
        yield from (1, 2)
        return "done"

    with new_dag() as dag:
        task(rows)()
    assert result(dag.test(), "rows") == "done"
    assert caplog.text.count("is dropped") == 1


def test_a_dag_plans_its_runs_as_the_scheduler_would():
    day = timedelta(days=1)
    dag = new_dag(schedule="@daily", default_args={"start_date": DAY}, catchup=True)
    first = dag.next_dagrun_info(None)
    assert (first.logical_date, first.run_after) == (DAY, DAY + day)
    second = dag.next_dagrun_info(first.data_interval)
    assert list(dag.iter_dagrun_infos_between(DAY, DAY + day)) == [first, second]
    assert dag.timetable.infer_manual_data_interval(run_after=DAY + 1.5 * day) == (DAY, DAY + day)


def test_a_dag_tells_of_its_runs():
    with new_dag(schedule="@daily", start_date=DAY) as dag:
        echo(1)
    with current.using(supervisor=InMemoryCluster()):
        assert not dag.has_dag_runs()
        run = dag.test(DAY)
        assert (dag.has_dag_runs(), dag.latest_execution_date, dag.is_paused) == (True, DAY, False)
        assert run.consumed_dataset_events == []
        assert dag.get_run_data_interval(run) == (DAY - timedelta(days=1), DAY)
        assert [ti.task_id for ti in dag.get_task_instances(DAY, state="success")] == ["echo"]
        assert dag.get_task_instances() == dag.get_dagruns_between(None, DAY - timedelta(1)) == []


def test_attributes_set_after_the_dag_is_made_take_effect():
    with new_dag() as dag:
        echo("{{ params.size }}")
    dag.params, dag.fail_stop = {"size": 3}, True
    assert (result(dag.test(), "echo"), dag.fail_fast) == ("3", True)


def test_a_group_and_a_task_know_their_neighbours():
    with new_dag() as dag:
        first, second = (task_group(lambda: echo(1) and None, group_id=name)() for name in "ab")
        echo(0) >> first >> second >> echo.override(task_id="last", priority_weight=10)(2)
    assert (first.upstream_task_ids, first.downstream_group_ids) == ({"echo"}, {"b"})
    assert (second.upstream_group_ids, second.downstream_task_ids) == ({"a"}, {"last"})
    assert dag.get_task("a.echo").priority_weight_total == 12


def test_a_sensor_of_another_dag_raises_airflows_exceptions():
    raised = {}

    def note(context):
        raised[context["ti"].task_id] = type(context["exception"]).__name__

    shared = {"external_dag_id": "tested", "check_existence": True, "on_failure_callback": note}
    with new_dag(default_args={**shared, "trigger_rule": "all_done"}) as dag:
        task(rate, on_failure_callback=None)() >> [
            ExternalTaskSensor(task_id="failed", external_task_id="rate", failed_states=["failed"]),
            ExternalTaskSensor(task_id="no_task", external_task_id="absent"),
            ExternalTaskSensor(task_id="no_dag", external_dag_id="absent"),
        ]
    dag.test()
    assert raised == {
        "failed": "ExternalTaskFailedError",
        "no_task": "ExternalTaskNotFoundError",
        "no_dag": "ExternalDagNotFoundError",
    }


@pytest.mark.parametrize(("version", "expected"), [(2, False), (3, "mine")])
def test_only_airflow_2_has_test_mode_in_the_context(version, expected):
    with current.using(dialect=Dialect(version)), new_dag() as dag:
        PythonOperator(task_id="read", python_callable=lambda test_mode="mine": test_mode)
    assert result(dag.test(), "read") == expected


def test_a_template_file_in_another_encoding_is_named(tmp_path, caplog):
    (tmp_path / "query.sql").write_text("select 'café'", "latin-1")
    with new_dag(template_searchpath=tmp_path) as dag:
        echo.override(templates_exts=[".sql"])("query.sql")
    assert dag.test().state == "failed"
    assert "query.sql is not UTF-8" in caplog.text


def test_a_template_field_may_be_a_function_that_makes_its_value():
    def arguments(context, jinja_env):
        return [jinja_env.from_string("{{ day }}").render(day=context["ds"]), "{{ ds }}"]

    with new_dag() as dag:
        PythonOperator(task_id="made", python_callable=lambda *given: given, op_args=arguments)
        task(task_id="passed")(lambda given: given is arguments)(arguments)
    run = dag.test(DAY)
    assert (result(run, "made"), result(run, "passed")) == (("2024-03-05", "{{ ds }}"), True)


def test_an_operator_can_override_how_its_fields_are_rendered():
    class Loud(PythonOperator):
        def render_template(self, content, *arguments):
            return [text.upper() for text in super().render_template(content, *arguments)]

    with new_dag() as dag:
        Loud(task_id="loud", python_callable=lambda text: text, op_args=["{{ task.task_id }}"])
    assert result(dag.test(), "loud") == "LOUD"


def test_the_steps_around_execute_get_their_arguments_in_any_spelling():
    seen = []
    spellings = {
        "by_name": lambda result, context: seen.append(result),
        "by_position": lambda ctx, value: seen.append(value),
        "any_names": lambda **given: seen.append(given["result"]),
        "any_positions": lambda *given: seen.append(given[1]),
        "no_result": lambda ctx: seen.append(ctx["ti"].task_id),
    }
    with new_dag() as dag:
        for name, step in spellings.items():
            made = echo.override(task_id=name)(name).operator
            made.pre_execute, made.post_execute = lambda **given: seen.append(*given), step
    assert dag.test().state == "success"
    assert sorted(seen) == sorted([*spellings, *["context"] * 5])


def test_a_rescheduled_sensor_starts_each_poke_without_xcoms():
    seen = []

    def poke(ti):
        seen.append(ti.xcom_pull("wait", key="note"))
        ti.xcom_push("note", len(seen))
        return len(seen) == 3

    with new_dag() as dag:
        PythonSensor(task_id="wait", python_callable=poke, mode="reschedule", poke_interval=0.01)
    assert (dag.test().state, seen) == ("success", [None, None, None])


def test_a_run_id_that_a_cluster_refuses_is_refused(caplog):
    with new_dag() as dag:
        TriggerDagRunOperator(task_id="start", trigger_dag_id="other", trigger_run_id="a/b\n")
    assert dag.test().state == "failed"
    assert "run id" in caplog.text


def test_a_triggered_run_is_recorded_and_can_be_reset_but_never_starts():
    started = []
    with DAG("other", schedule=None) as other:
        task(task_id="note")(lambda: started.append(True))()
    with new_dag(default_args={"reset_dag_run": True, "logical_date": DAY}) as dag:
        for name in ("other", "unknown"):
            first = TriggerDagRunOperator(task_id=f"{name}_1", trigger_dag_id=name)
            first >> TriggerDagRunOperator(task_id=f"{name}_2", trigger_dag_id=name)
    with current.using(supervisor=InMemoryCluster()):
        assert other.test(DAY).state == "success"
        assert dag.test().state == "success"
        found = DagRun.find(dag_id=["other", "unknown"])
    assert ([run.state for run in found], started) == (["queued", "queued"], [True])


def test_a_run_that_waits_for_an_earlier_triggered_one_fails():
    with new_dag(catchup=False) as dag:
        task(task_id="load", depends_on_past=True)(lambda: 1)()
    with DAG("starter", schedule=None) as starter:
        TriggerDagRunOperator(task_id="start", trigger_dag_id="tested", logical_date=DAY)
    with current.using(supervisor=InMemoryCluster()):
        assert starter.test().state == "success"
        assert dag.test(DAY + timedelta(days=1)).state == "failed"


def test_limits_on_running_tasks_hold_nothing_back():
    with new_dag(max_active_tasks=0, max_active_runs=0) as dag:
        echo.override(max_active_tis_per_dag=0, max_active_tis_per_dagrun=0)(1)
    assert dag.test().state == "success"


def test_a_mock_of_create_engine_is_left_to_the_task():
    with new_dag() as dag:
        task(task_id="connect")(lambda: sqlalchemy.create_engine("postgresql://shop"))()
    with mock.patch("sqlalchemy.create_engine", return_value="engine") as create:
        assert (result(dag.test(), "connect"), create.call_count) == ("engine", 1)


def test_an_interrupted_test_leaves_nothing_in_the_way_of_the_next():
    outcomes = mock.Mock(side_effect=[KeyboardInterrupt, "done"])
    with new_dag() as dag:
        echo(task(task_id="work")(lambda: outcomes())())
    with current.using(supervisor=InMemoryCluster()):
        with pytest.raises(KeyboardInterrupt):
            dag.test(DAY)
        assert result(dag.test(DAY), "echo") == "done"


def test_a_timeout_in_the_middle_of_a_request_loses_nothing():
    def ask_for_ever():
        while True:
            Variable.set("count", Variable.get("count", "") + "x")

    limit = {"execution_timeout": timedelta(milliseconds=30), "retries": 20}
    with new_dag() as dag:
        echo("kept") >> task(ask_for_ever, **limit)()
    run = dag.test()
    assert (result(run, "echo"), run.get_task_instance("ask_for_ever").try_number) == ("kept", 21)


def test_sensors_and_retries_go_on_while_the_clock_is_frozen():
    answers = mock.Mock(side_effect=[ConnectionError, False, False, True])
    with new_dag(default_args={"retries": 1}) as dag:
        PythonSensor(
            task_id="wait", python_callable=lambda: answers(), mode="reschedule", poke_interval=0.01
        )
    with time_machine.travel(DAY, tick=False):
        run = dag.test()
    assert (run.state, run.logical_date, answers.call_count) == ("success", DAY, 4)


def test_it_runs_under_freezegun_which_replaces_the_datetime_class():
    with freezegun.freeze_time(DAY):
        with new_dag(start_date=datetime(2024, 1, 1), on_success_callback=print) as dag:
            echo(task(task_id="find")(lambda: len(DagRun.find(execution_date=datetime.now(UTC))))())
        assert result(dag.test(), "echo") == 1
