"""Folders as people keep them load and run unchanged."""

import pytest

PROJECT = {
    "plugins/operators/greet.py": """
        from airflow.models import BaseOperator
        from airflow.utils.decorators import apply_defaults

        class Greet(BaseOperator):
            template_fields = ("sql")
            template_ext = (".sql",)

            @apply_defaults
            def __init__(self, sql, schema, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.sql, self.schema = sql, schema

            def execute(self, context):
                self.log.info("in %s", self.schema)
                return f"{self.schema}: {self.sql}"
    """,
    "plugins/house.py": """
        from airflow.plugins_manager import AirflowPlugin

        def shout(text):
            return text.upper()

        class House(AirflowPlugin):
            name = "house"
            macros = [shout]
    """,
    "config/site_names.py": "SITE = 'north'",
    "config/airflow_local_settings.py": "def task_policy(task):\n    task.owner = 'policy'",
    "include/tables.py": "TABLE = 'orders'",
    "dags/workers/__init__.py": "WHOSE = 'my workers'",
    "dags/tests/sample.py": "WHOSE = 'my tests'",
    "dags/common/hidden.py": "import airflow  # a DAG helper\nVALUE = 'hidden'",
    "dags/.airflowignore": "common\n",
    "dags/json.py": "raise RuntimeError('the standard library must win')",
    "dags/team/sql/load.sql": "{% include 'sql/head.sql' %} '{{ ds }}'\n",
    "dags/team/sql/head.sql": "select {{ macros.house.shout('x') }}",
    "dags/team/1 daily-load.py": """
        import json, os, pathlib
        import airflow
        from airflow.configuration import conf
        from airflow.models import DagRun, Log, SlaMiss, TaskInstance, Variable
        from airflow.operators import bash
        from airflow.operators.python_operator import PythonOperator
        from airflow.utils.session import provide_session

        from common.hidden import VALUE
        from dags.common import hidden
        from include.tables import TABLE
        from operators.greet import Greet
        from site_names import SITE
        import tests.sample, workers

        defaults = {
            "start_date": airflow.utils.dates.days_ago(1),
            "schema": "raw",
            "retries": None,
            "catchup": True,
            "provide_context": True,
            "executor_config": {"pod": object()},
        }
        dag = airflow.DAG("habits", default_args=defaults, schedule_interval="@daily")
        dag.catchup = False

        def step(name, function, **options):
            PythonOperator(task_id=name, python_callable=function, dag=dag, **options)

        @provide_session
        def runs(session=None):
            return len(DagRun.find(dag_id="habits", session=session))

        Greet(task_id="plugin", sql="sql/load.sql", dag=dag)
        bash.BashOperator(task_id="shell", bash_command="echo $AIRFLOW_CTX_DAG_ID", dag=dag)
        step("imports", lambda: [VALUE, hidden.VALUE, TABLE, SITE])
        step("clashes", lambda: [workers.WHOSE, tests.sample.WHOSE])
        step("beside", lambda: os.listdir(pathlib.Path(__file__).parent / "sql").count("load.sql"))
        step("home", lambda: os.path.isfile(os.environ["AIRFLOW_HOME"] + "/include/tables.py"))
        step("live", lambda items: sorted(items), op_kwargs={"items": {2, 1}}, provide_context=True)
        step("old_names", lambda execution_date, **_: execution_date.format("YYYY/MM/DD"))
        step("runs", runs)
        step("setting", lambda: conf.get("team", "colour"))
        step("policy", lambda task: task.owner)
        for region in Variable.get("regions", deserialize_json=True):
            step(f"load_{region}", lambda: None)
    """,
}
SETTINGS = {"AIRFLOW_VAR_REGIONS": '["east"]', "AIRFLOW__TEAM__COLOUR": "green"}


@pytest.mark.parametrize("root", [".", "dags"])
def test_a_project_runs_from_its_own_folder_or_from_dags(new_folder, root):
    folder = new_folder(PROJECT)
    assert folder.results(root, **SETTINGS) == {
        "plugin": "raw: select X '2024-03-05'",
        "shell": "habits",
        "imports": ["hidden", "hidden", "orders", "north"],
        "clashes": ["my workers", "my tests"],
        "beside": 1,
        "home": True,
        "live": [1, 2],
        "old_names": "2024/03/05",
        "runs": 1,
        "setting": "green",
        "policy": "policy",
        "load_east": None,
    }
    assert not list(folder.path.rglob("__pycache__"))


def test_dags_are_found_however_they_are_made(new_folder):
    files = {
        "factory.py": """
            from airflow.decorators import dag
            from airflow.models import DAG

            OWNER = "team"
            for name in ("a", "b"):
                globals()[name] = DAG(f"global_{name}", schedule=None)
            with DAG("unnamed", schedule=None):
                pass
            with DAG("unregistered", schedule=None, auto_register=False):
                pass

            @dag(schedule=None)
            def called(): ...

            @dag(schedule=None)
            def never_called(): ...

            called()
        """,
        "celery.py": """
            from airflow import DAG
            from factory import OWNER
            dag = DAG("borrows", schedule=None)
        """,
        "windows.py": "\ufefffrom airflow import DAG\r\nd = DAG('windows')\r\n",
    }
    report = new_folder(files).check(code=0)
    assert set(report["dags"]) == {
        "global_a",
        "global_b",
        "unnamed",
        "called",
        "borrows",
        "windows",
    }


def test_an_installed_airflow_loses_and_its_providers_and_libraries_work(new_folder):
    files = {
        "site/airflow/__init__.py": "raise RuntimeError('the real one')",
        "site/airflow/only_there.py": "Stats = 'the real one'",
        "site/airflow/providers/acme/__init__.py": "",
        "site/airflow/providers/acme/ship.py": """
            from airflow.providers.common.compat.sdk import BaseOperator
            class Ship(BaseOperator):
                def execute(self, context):
                    return "shipped"
        """,
        "site/builder.py": """
            from airflow import DAG
            def build(name):
                return DAG(name, schedule=None)
        """,
        "dags/shipping.py": """
            import importlib.util
            from airflow.providers.acme.ship import Ship
            from builder import build
            assert importlib.util.find_spec("airflow.only_there") is None
            dag = build("shipping")
            Ship(task_id="ship", dag=dag)
        """,
    }
    folder = new_folder(files)
    assert folder.results("dags", PYTHONPATH=str(folder.path / "site")) == {"ship": "shipped"}


def test_a_library_sees_what_the_file_set_before_importing_it(new_folder):
    files = {
        "site/tuned.py": "import os\nMODE = os.environ.get('MODE')",
        "site/plain.py": "import sys\nEARLY = not any('dag_file' in name for name in sys.modules)",
        "dags/order.py": """
            import os
            import plain
            os.environ["MODE"] = "fast"
            import tuned
            from airflow.sdk import DAG, task

            with DAG("order"):
                task(task_id="mode")(lambda: tuned.MODE)()
                task(task_id="preloaded")(lambda: plain.EARLY)()
        """,
    }
    folder = new_folder(files)
    results = folder.results("dags", PYTHONPATH=str(folder.path / "site"))
    assert results == {"mode": "fast", "preloaded": True}
