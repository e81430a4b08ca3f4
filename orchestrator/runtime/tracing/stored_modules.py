"""The names under which a bundle version's list of libraries holds modules of our own.

That list says what a fork server imports ahead of a file's attempts, and it stays in the database
across upgrades. So a stored name never changes: it is the path that the module had when it was
first stored. When a module moves, change only the right-hand side. A module that is not listed is
stored under its path; if that goes stale, each attempt imports the module for itself.
"""

_PREFIX = "orchestrator."
_MODULES = {
    "airflow_compat.container_script": "airflow_compat.shims.docker_script",
    "airflow_compat.database": "airflow_compat.shims.database",
    "airflow_compat.provider_support": "airflow_compat.shims.provider_utils",
    "airflow_compat.revived.bigquery": "airflow_compat.removed_operators.bigquery",
    "airflow_compat.revived.sql": "airflow_compat.removed_operators.sql",
    "authoring.installed": "authoring.config.installed_providers",
    "authoring.extensions.stream_producers": "authoring.extensions.stream_producers",
    "operators.approvals.operators": "operators.approvals.operators",
    "operators.approvals.requests": "operators.approvals.requests",
    "operators.resumable_job": "operators.resumable_job",
    "operators.sensors.asset_events": "operators.sensors.asset_events",
    "operators.sensors.file_triggers": "operators.sensors.file_triggers",
    "operators.sensors.run_triggers": "operators.sensors.run_triggers",
    "operators.sensors.testing_triggers": "operators.sensors.testing_triggers",
    "operators.asset_decorator": "operators.decorators.asset",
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
    "operators.trigger_dagrun": "operators.trigger_dagrun",
    "operators.virtualenv": "operators.python.virtualenv",
    "operators.virtualenv_build": "operators.python.virtualenv_build",
    "operators.weekday": "operators.weekday",
    "runtime.dag_bag": "runtime.loading.dag_bag",
}
MODULE_BY_STORED_NAME = {_PREFIX + name: _PREFIX + module for name, module in _MODULES.items()}
STORED_NAME_BY_MODULE = {module: name for name, module in MODULE_BY_STORED_NAME.items()}
