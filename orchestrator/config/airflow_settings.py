"""Reports which of Airflow's settings have no effect here, so that nobody counts on them."""

import os
from collections.abc import Mapping
from difflib import get_close_matches

from orchestrator.bundle.layout import has_companions
from orchestrator.config import remote_logging, settings
from orchestrator.config.remote_logging import PROVIDERS
from orchestrator.core import booleans
from orchestrator.core.connections.sensitive_values import SECRETS_BACKENDS
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.load_report import LoadWarning
from orchestrator.core.wording import listed

CODE = "ignored-setting"
_NO_CONFIG_FILE = (
    "airflow.cfg is not read. Give the workers what your DAGs need of it as AIRFLOW__SECTION__KEY."
)

_LOG_STORES = f"Logs can be kept in a folder that begins with {listed(list(PROVIDERS), 'or')}."

_HONOURED = {
    "core": "check_slas dag_discovery_safe_mode dag_ignore_file_syntax dagbag_import_timeout "
    "dag_run_conf_overrides_params dags_are_paused_at_creation dags_folder default_impersonation "
    "default_task_execution_timeout default_task_retries default_task_retry_delay "
    "default_task_weight_rule default_timezone max_active_runs_per_dag max_active_tasks_per_dag "
    "hostname_callable max_consecutive_failed_dag_runs_per_dag plugins_folder xcom_backend",
    "email": "default_email_on_failure default_email_on_retry email_backend email_conn_id "
    "from_email html_content_template ssl_context subject_template",
    "kerberos": "ccache keytab kinit_path principal",
    "logging": "delete_local_logs encrypt_s3_logs google_key_path log_filename_template "
    "logging_level remote_base_log_folder remote_log_conn_id remote_logging "
    "remote_task_handler_kwargs",
    "metrics": "legacy_names_on metrics_allow_list metrics_block_list metrics_use_pattern_match "
    "otel_debugging_on otel_host otel_interval_milliseconds otel_on otel_port otel_prefix "
    "otel_service otel_ssl_active statsd_datadog_enabled statsd_datadog_metrics_tags "
    "statsd_datadog_tags statsd_disabled_tags statsd_host statsd_influxdb_enabled statsd_ipv6 "
    "statsd_on statsd_port statsd_prefix timer_unit_consistency",
    "operators": "allow_illegal_arguments default_deferrable default_owner default_queue",
    "scheduler": "catchup_by_default create_cron_data_intervals create_delta_data_intervals "
    "ignore_first_depends_on_past_by_default",
    "secrets": "backend backend_kwargs backend_kwargs_cmd",
    "sensors": "default_timeout",
    "smtp": "smtp_host smtp_mail_from smtp_password smtp_password_cmd smtp_port smtp_retry_limit "
    "smtp_password_secret smtp_ssl smtp_starttls smtp_timeout smtp_user",
    "state_store": "clear_on_success default_retention_days",
    "workers": "secrets_backend secrets_backend_kwargs secrets_backend_kwargs_cmd",
}
_READ = [
    f"AIRFLOW__{section}__{key}".upper()
    for section in _HONOURED
    for key in _HONOURED[section].split()
]
# Only Airflow reads these. Any other section is a provider's or the user's, and `conf` serves it.
_SECTIONS = (
    *_HONOURED,
    *("api", "api_auth", "callbacks", "celery", "celery_broker_transport_options", "cli"),
    *("celery_kubernetes_executor", "celery_result_backend_transport_options"),
    *("aws_batch_executor", "aws_ecs_executor", "aws_lambda_executor"),
    *("connection_test", "dag_processor", "dask", "database", "datasets", "debug", "edge"),
    *("elasticsearch", "elasticsearch_configs", "execution_api", "fab", "kubernetes"),
    *("kubernetes_executor", "lineage", "local_kubernetes_executor"),
    *("opensearch", "opensearch_configs", "profiling", "sdk", "sentry"),
    *("traces", "triggerer", "usage_data_collection", "webserver"),
)
# With these values they ask for what happens anyway.
_AS_IT_IS = {
    "core__enable_xcom_pickling": booleans.FALSE,
    "core__executor": ("celeryexecutor", "localexecutor"),
    "core__hide_sensitive_var_conn_fields": booleans.TRUE,
    "core__load_examples": booleans.FALSE,
    "core__max_task_retry_delay": ("86400",),
    "core__unit_test_mode": booleans.FALSE,
    "sentry__sentry_on": booleans.FALSE,
    "traces__otel_on": booleans.FALSE,
}
# By the start of a setting's name.
_INSTEAD = {
    ("metrics__stat_name_handler", "metrics__statsd_custom"): (
        "The coordinator sends the metrics, and runs no code of yours. Rename them in the receiver."
    ),
    ("scheduler__statsd",): "Move it to the section METRICS.",
    ("traces__",): "Metrics are sent to OpenTelemetry, but no traces.",
    ("elasticsearch", "opensearch"): _LOG_STORES,
    ("core__remote",): "Move it to the section LOGGING.",
    ("core__sensitive_var",): "Hide other values with mask_secret().",
    ("core__parallelism", "celery__worker_concurrency"): "Use `orchestrator worker --slots`.",
    ("core__default_pool",): "Use `orchestrator pools set default_pool`.",
    ("core__max_task_retry_delay",): "Give tasks a max_retry_delay.",
    ("core__executor", "kubernetes"): "Every task runs on a worker. Choose among them with queue=.",
    ("core__fernet_key",): f"Secrets are sealed with {settings.SECRET_KEY}.",
    ("database__", "core__sql_alchemy"): f"Use {settings.DATABASE_URL}.",
    ("celery__broker_url",): f"Use {settings.BROKER_URL}.",
    ("webserver__base_url", "api__base_url"): f"Use {settings.PUBLIC_URL}.",
}


def ignored(environ: Mapping[str, str], root: str | None = None) -> list[LoadWarning]:
    """Return a warning for each setting that has no effect, and for any airflow.cfg.

    `root` is a bundle's, which may have an airflow.cfg. No message shows a setting's value.
    """
    warnings = (_warning_about(name, value) for name, value in sorted(environ.items()))
    found = [LoadWarning(CODE, warning, "environment") for warning in warnings if warning]
    if remote_logging.is_asked_for(environ) and not remote_logging.is_on(environ):
        warning = f"{remote_logging.SWITCH} has no effect. {_LOG_STORES}"
        found.append(LoadWarning(CODE, warning, "environment"))
    home = os.path.dirname(root) if root and has_companions(root) else root  # noqa: PTH120
    folders = filter(None, (home, environ.get("AIRFLOW_HOME")))
    files = [f"{folder}/{inner}airflow.cfg" for folder in folders for inner in ("", "config/")]
    if any(map(os.path.isfile, [environ.get("AIRFLOW_CONFIG", ""), *files])):
        found.append(LoadWarning(CODE, _NO_CONFIG_FILE, "airflow.cfg"))
    return found


def _warning_about(variable: str, value: str) -> str | None:
    if not (variable.startswith("AIRFLOW__") and value.strip()) or variable in _READ:
        return None
    if variable.startswith(tuple(f"{setting}_KWARG__" for setting in SECRETS_BACKENDS)):
        return None
    if variable == remote_logging.OWN_CONFIG:
        return f"Of {variable}, only its module's REMOTE_TASK_LOG has an effect."
    name = variable.removeprefix("AIRFLOW__").lower()
    if value.strip().lower() in _AS_IT_IS.get(name, ()):
        return None
    meant = get_close_matches(variable, _READ, n=1, cutoff=0.93)
    if not meant and name.partition("__")[0] not in _SECTIONS:
        return None
    instead = (f" {text}" for starts, text in _INSTEAD.items() if name.startswith(starts))
    return f"{variable} has no effect.{next(instead, did_you_mean(variable, meant))}"
