import os
import sys
from decimal import Decimal

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonVirtualenvOperator
from airflow.sdk import DAG, task

BARE = {"system_site_packages": False}
WHEELS = {"index_urls": [], "pip_install_options": ["--find-links", os.environ["WHEELS"]]}
CACHE = {"venv_cache_path": os.environ["WHEELS"] + "/cache", "requirements": "tiny==1.0"}


def where():
    import sys

    import tiny

    return [tiny.NAME, sys.prefix]


with DAG("other_python_tasks", params={"n": 2}):

    @task
    def number(value):
        return value

    @task.virtualenv(**BARE)
    def isolated(price: Decimal, numbers, logical_date=None, params=None, dag_run=None):
        from importlib.util import find_spec

        from shared_words import GREETING

        text = """a
b"""
        return {
            "sees_us": bool(find_spec("orchestrator")),
            "values": [str(price), sum(numbers), params["n"], dag_run.dag_id, GREETING, text],
            "date": [type(logical_date).__module__, logical_date.isoformat()],
        }

    @task.virtualenv
    def shares_packages(**context):
        return context["logical_date"].add(days=1).to_date_string()

    @task.external_python(python=sys.executable, env_vars={"GIVEN": "1"}, inherit_env=False)
    def environment():
        import os

        return [os.environ.get("GIVEN"), os.environ.get("WHEELS")]

    @task.external_python(python=sys.executable)
    def raises():
        raise KeyError("no such thing")

    @task.external_python(python=sys.executable, skip_on_exit_code=7)
    def skips():
        raise SystemExit(7)

    @task.external_python(python="/no/such/python")
    def no_python():
        pass

    @task.branch_external_python(python=sys.executable)
    def choose_left():
        return "left"

    @task.branch_virtualenv(**BARE)
    def choose_none():
        return None

    @task.external_python(python=sys.executable)
    def like_a_script():
        import multiprocessing

        global count

        def count(line):
            return len(line)

        table = """a
    bb"""
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return [pool.map(count, table.splitlines()), sys.argv[0] == __file__]

    like_a_script()
    isolated(Decimal("1.5"), number.expand(value=[1, 2]))
    shares_packages(), environment(), raises(), skips(), no_python()
    choose_left() >> [EmptyOperator(task_id="left"), EmptyOperator(task_id="right")]
    choose_none() >> EmptyOperator(task_id="unchosen")
    for name in ("cached", "cached_too"):
        PythonVirtualenvOperator(task_id=name, python_callable=where, **BARE, **WHEELS, **CACHE)
    PythonVirtualenvOperator(
        task_id="no_package", python_callable=where, requirements=["tiny==2.0"], **WHEELS
    )
