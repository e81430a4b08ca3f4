"""Airflow's defaults for the options that DAG code, or our own, reads from `conf`."""

import os

from orchestrator.authoring import current
from orchestrator.core import limits
from orchestrator.core.spec.dag import DEFAULT_QUEUE, Dialect

SMTP_BACKEND = "airflow.utils.email.send_email_smtp"

_DEFAULTS = {
    "api": {"base_url": "http://localhost:8080", "host": "0.0.0.0", "port": "8080"},
    "celery": {"worker_concurrency": "16"},
    "core": {
        "check_slas": "True",
        "dag_discovery_safe_mode": "True",
        "dag_run_conf_overrides_params": "True",
        "dagbag_import_timeout": str(limits.LOAD_SECONDS),
        "dags_are_paused_at_creation": "True",
        "dags_folder": "{home}/dags",
        "default_impersonation": "",
        "default_pool_task_slot_count": "128",
        "default_task_execution_timeout": "",
        "default_task_retries": "0",
        "default_task_retry_delay": "300",
        "default_task_weight_rule": "downstream",
        "default_timezone": "utc",
        "enable_xcom_pickling": "False",
        "executor": "CeleryExecutor",
        "hide_sensitive_var_conn_fields": "True",
        "load_examples": "False",
        "max_active_runs_per_dag": "16",
        "max_active_tasks_per_dag": "16",
        "max_consecutive_failed_dag_runs_per_dag": "0",
        "max_map_length": str(limits.MAP_LENGTH),
        "max_task_retry_delay": "86400",
        "parallelism": "32",
        "plugins_folder": "{home}/plugins",
        "unit_test_mode": "False",
    },
    "email": {
        "default_email_on_failure": "True",
        "default_email_on_retry": "True",
        "email_backend": SMTP_BACKEND,
        "email_conn_id": "smtp_default",
        "ssl_context": "default",
    },
    "kerberos": {"ccache": "/tmp/airflow_krb5_ccache"},
    "logging": {
        "base_log_folder": "{home}/logs",
        "dag_processor_child_process_log_directory": "{home}/logs/dag_processor",
        "logging_level": "INFO",
        "remote_base_log_folder": "",
        "remote_log_conn_id": "",
        "remote_logging": "False",
    },
    "metrics": {
        "otel_on": "False",
        "statsd_host": "localhost",
        "statsd_on": "False",
        "statsd_port": "8125",
        "statsd_prefix": "airflow",
    },
    "operators": {
        "allow_illegal_arguments": "False",
        "default_deferrable": "False",
        "default_owner": "airflow",
        "default_queue": DEFAULT_QUEUE,
    },
    "scheduler": {
        "catchup_by_default": "{in_airflow_2}",
        "child_process_log_directory": "{home}/logs/scheduler",
        "create_cron_data_intervals": "{in_airflow_2}",
        "create_delta_data_intervals": "{in_airflow_2}",
        "ignore_first_depends_on_past_by_default": "{in_airflow_2}",
    },
    "secrets": {"backend": "", "backend_kwargs": ""},
    "sensors": {"default_timeout": "604800"},
    "smtp": {
        "smtp_mail_from": "airflow@example.com",
        "smtp_port": "25",
        "smtp_retry_limit": "5",
        "smtp_ssl": "False",
        "smtp_starttls": "True",
        "smtp_timeout": "30",
    },
    "webserver": {
        "base_url": "http://localhost:8080",
        "dag_default_view": "grid",
        "dag_orientation": "LR",
        "default_ui_timezone": "UTC",
        "web_server_host": "0.0.0.0",
        "web_server_port": "8080",
    },
}

# Options that moved to another section. Airflow 2 still answers to the old place.
MOVED = {
    **{("core", key): "logging" for key in _DEFAULTS["logging"]},
    **{("scheduler", key): "metrics" for key in _DEFAULTS["metrics"]},
    ("core", "sql_alchemy_conn"): "database",
    ("celery", "default_queue"): "operators",
}


def options_of(section: str) -> list[str]:
    return list(_DEFAULTS.get(section, ()))


def default_of(section: str, key: str) -> str | None:
    text = _DEFAULTS.get(section, {}).get(key)
    if text is None or "{" not in text:
        return text
    home = os.environ.get("AIRFLOW_HOME", ".")
    return text.format(home=home, in_airflow_2=current.dialect() is Dialect.AIRFLOW_2)
