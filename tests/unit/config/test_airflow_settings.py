import pytest

from orchestrator.config.airflow_settings import ignored


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("METRICS__STAT_NAME_HANDLER", "our.rename", "no code of yours"),
        ("TRACES__OTEL_ON", "1", "OpenTelemetry"),
        ("LOGGING__REMOTE_LOGGING", "True", "s3://"),
        ("CORE__PARALLELISM", "4", "--slots"),
        ("CORE__EXECUTOR", "KubernetesExecutor", "queue="),
        ("SMTP__SMTP_PASSWORD_FILE", "mail", "no effect"),
        ("WEBSERVER__SECRET_KEY", "hunter2", "no effect"),
        ("COER__DEFAULT_TASK_RETRIES", "3", "Did you mean 'AIRFLOW__CORE__DEFAULT_TASK_RETRIES'"),
    ],
)
def test_a_setting_that_is_not_read_is_named(name, value, advice):
    (warning,) = ignored({f"AIRFLOW__{name}": value})
    assert f"AIRFLOW__{name}" in warning.message and advice in warning.message
    assert "hunter2" not in warning.message


def test_settings_that_are_read_or_ask_for_what_happens_anyway_are_not_named():
    settings = {
        "CORE__DEFAULT_TASK_RETRIES": "3",
        "CORE__LOAD_EXAMPLES": "False",
        "CORE__EXECUTOR": "CeleryExecutor",
        "METRICS__STATSD_ON": "false",
        "LOGGING__REMOTE_BASE_LOG_FOLDER": "",
        "OUR_COMPANY__REGION": "north",
    }
    assert ignored({f"AIRFLOW__{name}": value for name, value in settings.items()}) == []


def test_a_configuration_file_is_named_wherever_airflow_would_read_it(tmp_path):
    assert ignored({}, f"{tmp_path}/dags") == []
    (file := tmp_path / "airflow.cfg").touch()
    assert len(ignored({}, f"{tmp_path}/dags")) == len(ignored({}, str(tmp_path))) == 1
    assert ignored({"AIRFLOW_HOME": str(tmp_path)}) == ignored({"AIRFLOW_CONFIG": str(file)}) != []
