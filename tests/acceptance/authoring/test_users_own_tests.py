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
