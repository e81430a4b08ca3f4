"""A file that does not load is reported with its line and cause, and hides no other file."""

import pytest
from support.command import write

HEAD = """\
from datetime import datetime, timedelta
from airflow import DAG
from airflow.decorators import task, task_group
from airflow.operators.python import PythonOperator
from airflow.operators.empty import EmptyOperator as E
with DAG("{name}", schedule=None) as dag:
"""
FIRST_LINE = HEAD.count("\n") + 1
DAY = "start_date=datetime(2024, 1, 1)"

# For each file: its body, of which the last line is at fault, and parts of the message.
FAULTS = {
    "curly": ("E(task_id=\u201ca\u201d)", "curly quote"),
    "unclosed": ("E(task_id='a'", "SyntaxError", "never closed"),
    "undefined": ("extract = E(task_id='a')\nextrcat >> extract", "Did you mean 'extract'?"),
    "not_imported": ("BashOperator(task_id='a')", "from airflow.operators.bash import Bash"),
    "cycle": ("a, b = E(task_id='a'), E(task_id='b')\na >> b\nb >> a", "a -> b -> a"),
    "own_parent": ("a = E(task_id='a'); a >> a", "a -> a"),
    "duplicate": ("E(task_id='a')\nE(task_id='a')", "Duplicate task id 'a'", f"line {FIRST_LINE}"),
    "bad_id": ("E(task_id='two words')", "'two words'", "letters, digits"),
    "argument": ("E(task_id='a', retrys=1)", "Did you mean 'retries'?"),
    "required": ("PythonOperator(task_id='a', python_calable=id)", "mean 'python_callable'?"),
    "positional": ("E('a')", "keyword arguments only"),
    "called": ("PythonOperator(task_id='a', python_callable=len('x'))", "without parentheses"),
    "dag_argument": ("DAG('x', shedule=None)", "Did you mean 'schedule'?"),
    "group_argument": (
        "from airflow.utils.task_group import TaskGroup\nTaskGroup('g', tooltp='')",
        "Did you mean 'tooltip'?",
    ),
    "rule": ("E(task_id='a', trigger_rule='all_sucess')", "Did you mean 'all_success'?"),
    "rule_set_later": ("E(task_id='a').trigger_rule = 'al_done'", "Did you mean 'all_done'?"),
    "timeout": ("E(task_id='a', execution_timeout=5)", "must be a timedelta"),
    "date": ("E(task_id='a', start_date='soon')", "'soon' is no date"),
    "flag_text": ("E(task_id='a', depends_on_past='False')", "depends_on_past must be True or"),
    "dag_flag_text": ("other = DAG('x', catchup='False')", "catchup must be True or False"),
    "sla": ("E(task_id='a', sla=60)", "sla must be a timedelta"),
    "params": ("dag.params = ['a']", "params must be a dict"),
    "map_operator": ("task(len).expand_kwargs(E(task_id='a'))", "Use its .output"),
    "no_start": ("other = DAG('x', schedule='@daily')", "needs a start_date"),
    "cron": (f"other = DAG('x', schedule='61 * * * *', {DAY})", "61 * * * *"),
    "not_called": ("E(task_id='a') >> task(lambda: 1)", "Did you mean to call it"),
    "two_lists": ("[E(task_id='a')] >> [E(task_id='b')]", "cross_downstream"),
    "two_dags": ("E(task_id='a') >> E(task_id='b', dag=DAG('x'))", "TriggerDagRunOperator"),
    "looped": ("for x in E(task_id='a').output: pass", "Use expand()"),
    "call": ("@task\ndef load(rows): pass\nload(row=1)", "Did you mean 'rows'?"),
    "too_few": ("@task\ndef load(rows, ds): pass\nload()", "needs the argument 'rows'"),
    "context_default": ("@task\ndef load(ds='x'): pass\nload()", "'ds'", "only be None"),
    "map_text": ("@task\ndef f(x): pass\nf.expand(x='abc')", "not str"),
    "map_too_many": ("@task\ndef f(x): pass\nf.expand(x=range(10**9))", "limit is 100,000"),
    "map_setting": ("E.partial(task_id='a').expand(retries=[1])", "retries cannot vary"),
    "map_nested": (
        "@task\ndef f(x): pass\ntask_group(lambda y: f.expand(x=[y]), group_id='g').expand(y=[1])",
        "does not nest",
    ),
    "variant": ("task.brnach", "Did you mean 'branch'?"),
    "run_as_user": ("E(task_id='a', run_as_user=1000)", "run_as_user", "must be text"),
    "ram": ("E(task_id='a', resources={'ram': 'lots'})", "'lots'", "megabytes"),
    "limit_memory": (
        "E(task_id='a', executor_config={'KubernetesExecutor': {'limit_memory': '2 gigs'}})",
        "limit_memory",
        "512Mi",
    ),
    "mapped_limit": (
        "E.partial(task_id='a').expand(executor_config=[{'KubernetesExecutor': {'limit_memory': 5}}])",  # noqa: E501
        "limit_memory",
        "unit",
    ),
    "name": ("from airflow.operators.bash import BashOperater", "Did you mean 'BashOperator'?"),
    "own_name": ("from orchestrator import BashOperater", "Did you mean 'BashOperator'?"),
    "elsewhere": ("from airflow.operators.bash import FileSensor", "airflow.sensors.filesystem"),
    "module": ("import airflow.operators.pyton", "Did you mean 'airflow.operators.python'?"),
    "provider": (
        "from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator",
        "apache-airflow-providers-cncf-kubernetes, which is not installed",
    ),
    "old_provider": ("from airflow.hooks.postgres_hook import PostgresHook", "providers-postgres"),
    "contrib": ("from airflow.contrib.hooks.sftp_hook import SFTPHook", "providers add sftp"),
    "subdag": (
        "from airflow.operators.subdag import SubDagOperator; SubDagOperator()",
        "TaskGroup",
    ),
    "session": ("from airflow import settings\nsettings.Session().query(1)", "DagRun.find()"),
    "column": ("from airflow.models import DagRun\nDagRun.execution_date", "tables do not exist"),
    "helper_typo": ("import helprs", "Did you mean 'helpers'?"),
    "removed": ("import airflow.sdk\nDAG('x', schedule_interval=None)", "Airflow 3", "schedule"),
    "removed_import": ("import airflow.sdk\nfrom airflow.utils.dates import days_ago", "Airflow 3"),
    "exits": ("import sys\nsys.exit(0)", "sys.exit(0)"),
    "variable": ("from airflow.models import Variable\nVariable.get('absent')", "'absent'"),
    "raises": ("raise KeyError('region')", "KeyError: 'region'"),
}


def file_for(name, body):
    return HEAD.format(name=name) + "".join(f"    {line}\n" for line in body.splitlines())


@pytest.fixture(scope="module")
def report(new_folder):
    files = {f"{name}.py": file_for(name, fault[0]) for name, fault in FAULTS.items()}
    files["sound.py"] = file_for("sound", "E(task_id='a')")
    files["through_helper.py"] = file_for("through_helper", "import helpers")
    files["helpers.py"] = "LIMIT = 1\nRATIO = LIMIT / 0\n"
    return new_folder(files).check(code=2)


def test_each_fault_is_reported_at_its_line_with_its_cause(report):
    errors = {error["file"]: error for error in report["errors"]}
    wrong = {}
    for name, (body, *parts) in FAULTS.items():
        error = errors.get(f"{name}.py", {"line": None, "message": ""})
        line = FIRST_LINE + body.count("\n")
        if error["line"] != line or not all(part in error["message"] for part in parts):
            wrong[name] = error
    assert wrong == {}


def test_a_fault_in_a_helper_names_the_helper_and_who_imported_it(report):
    (error,) = (error for error in report["errors"] if error["file"] == "helpers.py")
    assert error["line"] == 2
    assert "ZeroDivisionError" in error["message"] and "through_helper.py" in error["message"]


def test_broken_files_hide_no_other(report):
    assert "sound" in report["dags"]


def test_a_file_that_hangs_is_cut_off_at_its_line(new_folder):
    body = "import time\nwhile True:\n  try: time.sleep(60)\n  except Exception: pass"
    folder = new_folder({"hangs.py": file_for("hangs", body)})
    (error,) = folder.check(code=2, AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT="0.5")["errors"]
    assert error["line"] == FIRST_LINE + 2 and "0.5 s" in error["message"]


def test_a_secrets_backend_that_cannot_be_imported_is_not_passed_over(new_folder):
    folder = new_folder({"plain.py": file_for("plain", "pass")})
    (error,) = folder.check(code=2, AIRFLOW__SECRETS__BACKEND="vault.Backend")["errors"]
    assert "AIRFLOW__SECRETS__BACKEND names vault.Backend, which cannot be" in error["message"]


@pytest.mark.parametrize(("body", "kind"), [("{}['owner']", "KeyError"), ("if", "SyntaxError")])
def test_a_fault_in_the_workers_policy_is_not_blamed_on_the_file(new_folder, tmp_path, body, kind):
    policy = tmp_path / "config" / "airflow_local_settings.py"
    write(policy, f"def dag_policy(dag):\n    {body}")
    folder = new_folder({"plain.py": "from airflow.sdk import DAG\nplain = DAG('plain')"})
    (error,) = folder.check(code=2, AIRFLOW_HOME=tmp_path)["errors"]
    assert f"policy failed ({policy}, line 2): {kind}" in error["message"]
