"""Telling a triggered run which task has started it, for OpenLineage to link the two."""

from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.extensions import plugins
from orchestrator.core.spec.dag import Dialect

_KEY = "openlineage"


def with_lineage_parent(conf: Any) -> Any:
    """Add the running task's ids to a run's conf, if the provider is on and it names no parent."""
    macros = {
        macro.__name__: macro
        for plugin in plugins.in_use()
        if plugin.name == "OpenLineageProviderPlugin"
        for macro in plugin.macros
    }
    ti, is_new = current.task_instance(), current.dialect() is Dialect.AIRFLOW_3
    if not ("lineage_root_job_namespace" in macros and ti and is_new):
        return conf
    parent = {
        "parentRunId": macros["lineage_run_id"](ti),
        "parentJobName": macros["lineage_job_name"](ti),
        "parentJobNamespace": macros["lineage_job_namespace"](),
        "rootParentRunId": macros["lineage_root_run_id"](ti),
        "rootParentJobName": macros["lineage_root_job_name"](ti),
        "rootParentJobNamespace": macros["lineage_root_job_namespace"](ti),
    }
    given = (conf or {}).get(_KEY) or {}
    if not isinstance(given, dict) or given.keys() & parent.keys():
        return conf
    return {**(conf or {}), _KEY: parent | given}
