"""Airflow's options: their defaults, and those that change what a DAG does."""

from datetime import UTC, datetime, timedelta

import pytest

from orchestrator import DAG, AirflowConfigException, EmptyOperator, conf, task
from orchestrator.authoring import current
from orchestrator.authoring.dag.to_spec import to_spec
from orchestrator.core.spec.dag import Dialect, DialectChoice


def spec_of_a_task(**options):
    with DAG("configured", schedule=None, start_date=datetime(2024, 1, 1, tzinfo=UTC)) as dag:
        EmptyOperator(task_id="only", **options)
    return to_spec(dag, "configured.py", DialectChoice(dag.dialect, "a test")).tasks[0]


def test_folders_are_in_the_home(monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", "/srv/{team}")
    assert conf.get("logging", "BASE_LOG_FOLDER") == "/srv/{team}/logs"
    assert conf["scheduler"]["child_process_log_directory"] == "/srv/{team}/logs/scheduler"


def test_an_option_that_moved_is_found_in_its_old_section(monkeypatch):
    monkeypatch.setenv("AIRFLOW__LOGGING__BASE_LOG_FOLDER", "/var/log/flows")
    assert conf.get("core", "base_log_folder") == "/var/log/flows"
    assert conf.getint("scheduler", "statsd_port") == 8125


@pytest.mark.parametrize(("version", "expected"), [(2, True), (3, False)])
def test_a_default_follows_the_dialect(version, expected):
    with current.using(dialect=Dialect(version)):
        assert conf.getboolean("scheduler", "catchup_by_default") is expected


@pytest.mark.parametrize(
    ("option", "arguments", "field"),
    [
        (
            "EMAIL__DEFAULT_EMAIL_ON_FAILURE",
            {"email": "a@b", "email_on_retry": 0},
            "reports_failure",
        ),
        (
            "EMAIL__DEFAULT_EMAIL_ON_RETRY",
            {"email": "a@b", "email_on_failure": 0},
            "reports_failure",
        ),
        ("SCHEDULER__IGNORE_FIRST_DEPENDS_ON_PAST_BY_DEFAULT", {}, "ignore_first_depends_on_past"),
        ("CORE__CHECK_SLAS", {"sla": timedelta(hours=1)}, "sla"),
    ],
)
def test_an_option_turns_a_default_off(monkeypatch, option, arguments, field):
    assert getattr(spec_of_a_task(**arguments), field)
    monkeypatch.setenv(f"AIRFLOW__{option}", "False")
    assert not getattr(spec_of_a_task(**arguments), field)


def test_a_conf_can_be_kept_out_of_the_params(monkeypatch):
    monkeypatch.setenv("AIRFLOW__CORE__DAG_RUN_CONF_OVERRIDES_PARAMS", "False")
    with DAG("configured", schedule=None, params={"size": 1}) as dag:
        task(task_id="read")(lambda params, dag_run: [params, dag_run.conf])()
    ti = dag.test(run_conf={"size": 2}).get_task_instance("read")
    assert ti.xcom_pull("read") == [{"size": 1}, {"size": 2}]


def test_only_airflow_2_can_allow_unknown_arguments(monkeypatch):
    monkeypatch.setenv("AIRFLOW__OPERATORS__ALLOW_ILLEGAL_ARGUMENTS", "True")
    assert spec_of_a_task(colour="red", retries=2).retry.retries == 2
    with current.using(dialect=Dialect.AIRFLOW_3), pytest.raises(TypeError, match="colour"):
        spec_of_a_task(colour="red")


@pytest.mark.parametrize(
    ("option", "fault", "message"),
    [
        ("DEFAULT_TASK_RETRIES", AirflowConfigException, "TASK_RETRIES must be a whole number"),
    ],
)
def test_an_option_that_cannot_be_honoured_says_why(monkeypatch, option, fault, message):
    monkeypatch.setenv(f"AIRFLOW__CORE__{option}", "no-one")
    with pytest.raises(fault, match=message):
        spec_of_a_task()
