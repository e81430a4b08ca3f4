"""The names under which a bundle version's list of libraries holds modules of our own.

That list says what a fork server imports ahead of a file's attempts, and it stays in the database
across upgrades. So a stored name never changes: it is the path that the module had when it was
first stored. When a module moves, change only the right-hand side. A module that is not listed is
stored under its path; if that goes stale, each attempt imports the module for itself.
"""

_PREFIX = "orchestrator."
# These are still where they were first stored. One that moves goes into the table below.
_UNMOVED = (
    "airflow_compat.openlineage",
    "airflow_compat.shims.dates",
    "airflow_compat.shims.decorators",
    "airflow_compat.shims.helpers",
    "airflow_compat.shims.lineage_entities",
    "airflow_compat.shims.logging_config",
    "airflow_compat.shims.mark_tasks",
    "airflow_compat.shims.rendered_fields",
    "airflow_compat.shims.secrets_masker",
    "airflow_compat.shims.system",
    "authoring.config.asset_schemes",
    "authoring.config.local_secrets",
    "authoring.config.secrets_backends",
    "authoring.extensions.lineage",
    "authoring.extensions.listener_specs",
    "authoring.extensions.listeners",
    "authoring.extensions.storage.filesystems",
    "authoring.extensions.storage.path",
    "authoring.extensions.storage.transfers",
    "authoring.extensions.stream_producers",
    "authoring.stats",
    "authoring.tasks.retry_policies",
    "operators.approvals.operators",
    "operators.approvals.requests",
    "operators.lineage_parent",
    "operators.resumable_job",
    "operators.sensors.asset_events",
    "operators.sensors.file_triggers",
    "operators.sensors.run_triggers",
    "operators.sensors.testing_triggers",
    "operators.trigger_dagrun",
    "operators.weekday",
)
_MODULES = {
    **{name: name for name in _UNMOVED},
    "airflow_compat.container_script": "airflow_compat.shims.docker_script",
    "airflow_compat.database": "airflow_compat.shims.database",
    "airflow_compat.provider_support": "airflow_compat.shims.provider_utils",
    "airflow_compat.revived.bigquery": "airflow_compat.removed_operators.bigquery",
    "airflow_compat.revived.sql": "airflow_compat.removed_operators.sql",
    "authoring.installed": "authoring.config.installed_providers",
    "operators.asset_decorator": "operators.decorators.asset",
    "operators.dag_links": "operators.dag_links",
    "operators.date_branches": "operators.date_branching",
    "operators.email": "operators.email.sending",
    "operators.external_task": "operators.sensors.external_task",
    "operators.file_sensor": "operators.sensors.filesystem",
    "operators.http": "operators.http.operators",
    "operators.http_hook": "operators.http.hook",
    "operators.mail_message": "operators.email.message",
    "operators.other_python": "operators.python.other_interpreter",
    "operators.other_python_main": "operators.python.other_interpreter_main",
    "operators.smtp": "operators.email.smtp",
    "operators.time_sensors": "operators.sensors.date_time",
    "operators.time_triggers": "operators.sensors.time_triggers",
    "operators.virtualenv": "operators.python.virtualenv",
    "operators.virtualenv_build": "operators.python.virtualenv_build",
    "runtime.dag_bag": "runtime.loading.dag_bag",
}
MODULE_BY_STORED_NAME = {_PREFIX + name: _PREFIX + module for name, module in _MODULES.items()}
STORED_NAME_BY_MODULE = {module: name for name, module in MODULE_BY_STORED_NAME.items()}
