"""Airflow's import paths for plugins, listeners, policies and XCom backends."""

_EXTENSIONS = "authoring.extensions"
_BACKENDS = "authoring.context.xcom_backends"

NAMES: dict[str, str] = {
    # Plugins and listeners
    "plugins_manager sdk.plugins_manager": (
        f"{_EXTENSIONS}.plugins:AirflowPlugin,AirflowPluginException,ensure_plugins_loaded=loaded"
    ),
    "listeners policies sdk._shared.listeners": (f"{_EXTENSIONS}.listeners:hookimpl"),
    "listeners.listener sdk.listener": (
        f"{_EXTENSIONS}.listeners:ListenerManager,get_listener_manager"
    ),
    "listeners.types": f"{_EXTENSIONS}.listeners:AssetEvent",
    "serialization.definitions.assets": (
        "authoring.assets.definitions:SerializedAsset=Asset,SerializedAssetAlias=AssetAlias"
    ),
    "sdk.execution_time.task_runner": (
        "authoring.context.task_instance:RuntimeTaskInstance "
        "runtime.execution.listener_calls:TaskRunnerMarker"
    ),
    "cli.commands.task_command": "runtime.execution.listener_calls:TaskCommandMarker",
    # Lineage, and what its listeners import
    "lineage.hook sdk.lineage": (
        f"{_EXTENSIONS}.lineage:get_hook_lineage_collector,HookLineage,HookLineageCollector,"
        "HookLineageReader,NoOpCollector,AssetLineageInfo,DatasetLineageInfo=AssetLineageInfo,"
        "ExtraLineageInfo,LineageContext"
    ),
    "sdk.plugins_manager": (
        "authoring.config.asset_schemes:ProvidersManagerTaskRuntime=ProvidersManagerWithAssets"
    ),
    "sdk.definitions.asset datasets": (
        "authoring.config.asset_schemes:_get_normalized_scheme=scheme_of"
    ),
    "sdk._shared.secrets_masker _shared.secrets_masker sdk.execution_time.secrets_masker "
    "utils.log.secrets_masker": (
        "airflow_compat.shims.secrets_masker:SecretsMasker,_secrets_masker=shared_masker,"
        "Redactable,Redacted,should_hide_value_for_key"
    ),
    "serialization.serialized_objects serialization.definitions.dag": (
        "authoring.dag.dag:SerializedDAG=DAG"
    ),
    "serialization.serialized_objects serialization.definitions.baseoperator": (
        "airflow_compat.shims.database:SerializedBaseOperator"
    ),
    "serialization.definitions.mappedoperator": (
        "airflow_compat.shims.database:SerializedMappedOperator"
    ),
    "settings": "airflow_compat.shims.database:configure_orm",
    "utils.types": "authoring.context.dag_run:DagRunTriggeredByType",
    # Extra links
    "operators.trigger_dagrun providers.standard.operators.trigger_dagrun": (
        "operators.dag_links:TriggerDagRunLink"
    ),
    "sensors.external_task providers.standard.sensors.external_task": (
        "operators.dag_links:ExternalDagLink"
    ),
    # Policies and priority strategies
    "settings policies": f"{_EXTENSIONS}.policies:task_instance_mutation_hook",
    "task.priority_strategy": (
        f"{_EXTENSIONS}.priority_strategies:PriorityWeightStrategy,"
        "validate_and_load_priority_weight_strategy=load_strategy,_AbsolutePriorityWeightStrategy,"
        "_DownstreamPriorityWeightStrategy,_UpstreamPriorityWeightStrategy"
    ),
    "sdk sdk.definitions.retry_policy": (
        "authoring.tasks.retry_policies:RetryPolicy,ExceptionRetryPolicy,RetryRule,RetryAction,"
        "RetryDecision"
    ),
    # XCom backends
    "sdk sdk.bases.xcom sdk.execution_time.xcom": f"{_BACKENDS}:BaseXCom",
    "models.xcom": f"{_BACKENDS}:BaseXCom=Airflow2BaseXCom",
    "models.xcom sdk.execution_time.xcom": f"{_BACKENDS}:resolve_xcom_backend",
    "utils.json": f"{_BACKENDS}:XComEncoder,XComDecoder",
    "sdk.serde serialization.serde": f"{_BACKENDS}:serialize,deserialize",
}
