"""Small things that a running task reads or does, in each dialect."""

import getpass
from datetime import UTC, datetime

import pytest

from orchestrator import DAG, BashOperator, BranchPythonOperator, task
from orchestrator.authoring import current
from orchestrator.authoring.exceptions import AirflowTaskTerminated
from orchestrator.core.spec.dag import Dialect

DAY = datetime(2024, 3, 5, tzinfo=UTC)
OLD, NEW = Dialect.AIRFLOW_2, Dialect.AIRFLOW_3


@task
def echo(value):
    return value


def outcomes(dag, day=DAY):
    """Each task's result, or its state if it did not succeed."""
    return {
        ti.task_id: ti.xcom_pull(ti.task_id) if ti.state == "success" else ti.state
        for ti in dag.test(day).get_task_instances()
    }


@pytest.mark.parametrize(
    ("dialect", "template", "expected"),
    [
        (OLD, "{{ ti.unixname }} {{ ti.job_id }}", f"{getpass.getuser()} None"),
        (OLD, "{{ macros.ds_format_locale(ds, '%Y-%m-%d', 'EEEE', 'de_DE') }}", "Dienstag"),
        (OLD, "{{ var.value.get('nope') }}", "failed"),
        (NEW, "{{ var.value.get('nope') }} {{ var.json.get('nope', 1) }}", "NOTSET 1"),
        (NEW, "{{ var.value.nope }}", "failed"),
    ],
)
def test_a_template_gives_what_airflow_gives(dialect, template, expected):
    with current.using(dialect=dialect), DAG("tested", schedule=None) as dag:
        echo(template)
    assert outcomes(dag) == {"echo": expected}


def test_a_run_has_a_number_that_its_tasks_share():
    with DAG("tested", schedule=None) as dag:
        echo("{{ dag_run.id }}")
        echo("{{ dag_run.id }}")
    (first,), (second,) = ({*outcomes(dag, day).values()} for day in (DAY, DAY.replace(day=6)))
    assert int(first) != int(second)


@pytest.mark.parametrize(("dialect", "expected"), [(OLD, ["a", "a"]), (NEW, "failed")])
def test_airflow_2_takes_a_number_as_a_key_and_an_empty_key_as_any(dialect, expected):
    @task
    def keys(ti):
        ti.xcom_push(key=1, value="a")
        return [ti.xcom_pull("keys", key=1), ti.xcom_pull("keys", key="")]

    with current.using(dialect=dialect), DAG("tested", schedule=None) as dag:
        keys()
    assert outcomes(dag) == {"keys": expected}


def test_no_weight_rule_means_the_absolute_one():
    with DAG("tested", schedule=None):
        first = BashOperator(task_id="first", bash_command="true", weight_rule=None)
        first >> echo(1)
    assert (first.weight_rule, first.priority_weight_total) == ("absolute", 1)


def test_a_bom_in_a_template_file_changes_nothing(tmp_path):
    files = {"run.sh": "echo {{ ds }}", "all.sql": "a {% include 'part.sql' %}", "part.sql": "b"}
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8-sig")
    with DAG("tested", schedule=None, template_searchpath=tmp_path) as dag:
        script = BashOperator(task_id="script", bash_command="run.sh")
        echo.override(templates_exts=[".sql"])("all.sql")
    assert outcomes(dag) == {"script": "2024-03-05", "echo": "a b"}
    script.resolve_template_files()
    assert script.bash_command == files["run.sh"]


@pytest.mark.parametrize(("dialect", "tries"), [(OLD, 2), (NEW, 1)])
def test_a_task_that_raises_terminated_is_retried_only_in_airflow_2(dialect, tries):
    @task(retries=1, retry_delay=0)
    def quits():
        raise AirflowTaskTerminated

    with current.using(dialect=dialect), DAG("tested", schedule=None) as dag:
        quits()
    (ti,) = dag.test().get_task_instances()
    assert (ti.state, ti.try_number) == ("failed", tries)


@pytest.mark.parametrize(
    ("dialect", "chosen", "calls"), [(OLD, ["a"], 1), (NEW, ["a"], 0), (NEW, ["a", "b"], 1)]
)
def test_a_branch_that_skips_calls_no_post_execute_in_airflow_3(dialect, chosen, calls):
    results = []
    with current.using(dialect=dialect), DAG("tested", schedule=None) as dag:
        BranchPythonOperator(
            task_id="branch",
            python_callable=lambda: chosen,
            post_execute=lambda context, result: results.append(result),
        ) >> [echo.override(task_id=name)(1) for name in "ab"]
    assert dag.test().state == "success"
    assert results == [chosen] * calls
