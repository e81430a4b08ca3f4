"""Tests written for Airflow pass unchanged under the plugin, which is off unless asked for."""

import pytest

PROJECT = {
    "dags/helpers.py": "def fetch():\n    raise ConnectionError",
    "dags/sales.py": """
        from datetime import datetime
        from airflow import DAG
        from airflow.decorators import task
        from airflow.models import Variable
        from airflow.operators.bash import BashOperator
        import helpers

        with DAG("sales", start_date=datetime(2024, 1, 1), schedule_interval="@daily",
                 tags=["money"], default_args={"retries": 2}) as dag:
            @task
            def extract():
                return helpers.fetch() * int(Variable.get("factor", 1))
            extract() >> BashOperator(task_id="say", bash_command="echo {{ ds }}")

        if __name__ == "__main__":
            helpers.fetch = lambda: 21
            print("ended", dag.test().state)
    """,
    "dags/newer.py": "from airflow.sdk import DAG\ndag = DAG('newer')",
    "broken/typo.py": "from airflow import DAG\nDAG('typo', shedule=None)",
    "tests/conftest.py": """
        import pytest
        from airflow.models import DagBag

        @pytest.fixture(scope="session")
        def bag():
            return DagBag(include_examples=False)
    """,
    "tests/test_sales.py": """
        from unittest import mock
        from airflow.models import DagBag, Variable
        from airflow.operators.python import PythonOperator
        from airflow.utils.dag_cycle_tester import check_cycle

        def test_the_folder_loads(bag):
            assert bag.import_errors == {} and sorted(bag.dag_ids) == ["newer", "sales"]
            dag = bag.get_dag("sales")
            check_cycle(dag)
            assert (dag.tags, dag.schedule_interval, dag.catchup) == (["money"], "@daily", True)
            assert dag.default_args["retries"] == dag.get_task("say").retries == 2
            assert dag.get_task("extract").downstream_task_ids == {"say"}

        def test_errors_are_listed():
            ((file, message),) = DagBag(dag_folder="broken").import_errors.items()
            assert file.endswith("typo.py") and "line 2" in message

        def test_a_file_imported_by_name_keeps_its_dialect():
            from dags.newer import dag as newer
            from sales import dag as sales
            assert (newer.catchup, sales.catchup) == (False, True)

        def test_a_run_uses_mocks_and_variables(bag):
            Variable.set("factor", 2)
            with mock.patch("helpers.fetch", return_value=4):
                run = bag.get_dag("sales").test()
            assert run.get_task_instance("extract").xcom_pull("extract") == 8

        def test_an_operator_runs_alone():
            assert PythonOperator(task_id="t", python_callable=lambda: 1).execute({}) == 1
    """,
}


@pytest.fixture(scope="module")
def project(new_folder):
    return new_folder(PROJECT)


def test_dagbag_tests_pass_under_the_plugin(project):
    done = project.python("-m", "pytest", "-p", "orchestrator.testing", "tests")
    assert "5 passed" in done.stdout, done.stdout + done.stderr


def test_airflow_is_not_importable_without_the_plugin(project):
    assert "No module named 'airflow'" in project.python("-m", "pytest", "tests").stderr


def test_a_file_runs_as_a_script(project):
    done = project.python("-m", "orchestrator.testing", "dags/sales.py")
    assert "Returned 21" in done.stdout and done.stdout.endswith("ended success\n"), done.stderr


FROZEN_PROJECT = {
    "dags/stock.py": """
        from datetime import UTC, datetime
        from orchestrator import DAG, Asset, DagRun, TriggerDagRunOperator, task

        SHELF = Asset("s3://shop/shelf")
        with DAG("stock", schedule="@daily", start_date=datetime(2024, 1, 1)) as dag:
            @task(inlets=[SHELF])
            def report(inlet_events):
                runs = DagRun.find(execution_start_date=datetime(2024, 1, 1, tzinfo=UTC))
                assert runs and inlet_events[SHELF][-1].timestamp.year >= 2024

            order = {"trigger_dag_id": "order", "trigger_run_id": "once", "reset_dag_run": True}
            (
                task(lambda: datetime.now(UTC), task_id="count", outlets=[SHELF])()
                >> TriggerDagRunOperator(task_id="order", **order)
                >> TriggerDagRunOperator(task_id="order_again", **order)
                >> report()
            )
    """,
    "test_stock.py": """
        import freezegun
        import pendulum  # which cannot itself be imported while the clock is frozen

        def test_while_frozen():
            with freezegun.freeze_time("2024-03-05"):
                from dags.stock import dag
                run = dag.test()
            assert (run.state, run.logical_date.day) == ("success", 5)

        def test_afterwards():
            from dags.stock import dag
            assert dag.test().state == "success"

        def test_a_dagbag_while_frozen():
            with freezegun.freeze_time("2024-03-06"):
                from orchestrator import DagBag
                assert DagBag("dags").get_dag("stock").test().state == "success"
    """,
}


@pytest.mark.parametrize("plugin", [(), ("-p", "orchestrator.testing")], ids=["alone", "plugin"])
def test_the_clock_may_be_frozen_before_anything_of_ours_is_used(new_folder, plugin):
    done = new_folder(FROZEN_PROJECT).python("-m", "pytest", *plugin)
    assert "3 passed" in done.stdout, done.stdout + done.stderr


def test_a_module_of_the_users_may_be_named_workers(new_folder):
    dag = """
        from airflow.sdk import DAG, task
        import workers

        with DAG("staff") as dag:
            task(lambda: workers.COUNT, task_id="count")()
        print("ended", dag.test().state)
    """
    folder = new_folder({"workers.py": "COUNT = 3", "staff.py": dag})
    done = folder.python("-m", "orchestrator.testing", "staff.py")
    assert "Returned 3" in done.stdout and done.stdout.endswith("ended success\n"), done.stderr
