"""Airflow's import paths for secrets backends, object storage and smaller helpers."""

_BACKENDS = "authoring.config.secrets_backends"
_FILESYSTEMS = "authoring.extensions.storage.filesystems"

_SHIMS = "airflow_compat.shims"
# Airflow's module for each variant of `@task`, with its names for the decorator and its operator.
_DECORATORS = {
    "bash": ("bash_task", "_BashDecoratedOperator"),
    "branch_external_python": (
        "branch_external_python_task",
        "_BranchExternalPythonDecoratedOperator",
    ),
    "branch_python": ("branch_task", "_BranchPythonDecoratedOperator"),
    "branch_virtualenv": ("branch_virtualenv_task", "_BranchPythonVirtualenvDecoratedOperator"),
    "external_python": ("external_python_task", "_PythonExternalDecoratedOperator"),
    "python": ("python_task", "_PythonDecoratedOperator"),
    "python_virtualenv": ("virtualenv_task", "_PythonVirtualenvDecoratedOperator"),
    "sensor": ("sensor_task", "DecoratedSensorOperator"),
    "short_circuit": ("short_circuit_task", "_ShortCircuitDecoratedOperator"),
}

NAMES: dict[str, str] = {
    # Secrets backends
    "secrets secrets.base_secrets sdk.bases.secrets_backend _shared.secrets_backend.base "
    "sdk._shared.secrets_backend.base": f"{_BACKENDS}:BaseSecretsBackend",
    "secrets secrets.base_secrets": f"{_BACKENDS}:DEFAULT_SECRETS_SEARCH_PATH",
    "secrets sdk.execution_time.secrets": (
        f"{_BACKENDS}:DEFAULT_SECRETS_SEARCH_PATH_WORKERS=DEFAULT_SECRETS_SEARCH_PATH"
    ),
    "secrets.environment_variables": (
        f"{_BACKENDS}:EnvironmentVariablesBackend,CONN_ENV_PREFIX,VAR_ENV_PREFIX"
    ),
    "secrets.metastore": f"{_BACKENDS}:MetastoreBackend",
    "sdk.execution_time.secrets sdk.execution_time.secrets.execution_api": (
        f"{_BACKENDS}:ExecutionAPISecretsBackend=MetastoreBackend"
    ),
    "secrets.local_filesystem": (
        "authoring.config.local_secrets:LocalFilesystemBackend,load_variables,"
        "load_connections_dict,load_configs_dict"
    ),
    "configuration sdk.configuration": (
        f"{_BACKENDS}:get_custom_secret_backend,ensure_secrets_loaded,"
        "initialize_secrets_backends=ensure_secrets_loaded"
    ),
    # Object storage
    "sdk sdk.io sdk.io.path io.path": "authoring.extensions.storage.path:ObjectStoragePath",
    "sdk.io.stat io.utils.stat": "authoring.extensions.storage.path:stat_result",
    "io sdk.io sdk.io.fs": f"{_FILESYSTEMS}:get_fs,has_fs",
    "io sdk.io.fs": f"{_FILESYSTEMS}:_BUILTIN_SCHEME_TO_FS=BUILT_IN",
    "io io.store io.storage sdk.io sdk.io.store": f"{_FILESYSTEMS}:attach",
    "io.store sdk.io.store": f"{_FILESYSTEMS}:ObjectStore,_STORE_CACHE=STORES",
    "io io.typedef sdk.io sdk.io.typedef": f"{_FILESYSTEMS}:Properties",
    # Decorators
    **{
        f"decorators.{module} providers.standard.decorators.{module}": (
            f"{_SHIMS}.decorators:{function}={module.removeprefix('python_')},"
            f"{operator}={module.removeprefix('python_')}_operator"
        )
        for module, (function, operator) in _DECORATORS.items()
    },
    "decorators.condition sdk.definitions.decorators.condition": (
        f"{_SHIMS}.decorators:run_if,skip_if"
    ),
    "decorators sdk.definitions.decorators": (
        "operators.decorators.task:TaskDecoratorCollection=TaskDecorators"
    ),
    "sdk sdk.definitions.decorators": "operators.decorators.task:result",
    # Assets and lineage
    "sdk sdk.definitions.asset sdk.definitions.asset.access_control": (
        "authoring.assets.access:AssetAccessControl"
    ),
    "lineage.entities": f"{_SHIMS}.lineage_entities:File,Table,Column,Tag,User",
    # Stores of logs
    "config_templates.airflow_local_settings": (
        f"{_SHIMS}.logging_config:DEFAULT_LOGGING_CONFIG,BASE_LOG_FOLDER,LOG_LEVEL,LOG_FORMAT,"
        "REMOTE_TASK_LOG,DEFAULT_REMOTE_CONN_ID"
    ),
    "logging.remote logging_config _shared.logging.remote sdk._shared.logging.remote": (
        f"{_SHIMS}.logging_config:RemoteLogIO,RemoteLogStreamIO=RemoteLogIO"
    ),
    # Classes that code asks `isinstance` about
    "models.xcom_arg sdk.definitions.xcom_arg": (
        "authoring.tasks.xcom_arg:MapXComArg,ZipXComArg,ConcatXComArg"
    ),
    "template.templater sdk.definitions._internal.templater": (
        "authoring.templates.rendering:LiteralValue=literal"
    ),
    # Helpers
    "api.common.mark_tasks api.common.experimental.mark_tasks": (
        f"{_SHIMS}.mark_tasks:set_state,set_dag_run_state_to_success,set_dag_run_state_to_failed"
    ),
    "utils.dates": (
        f"{_SHIMS}.dates:date_range,round_time,infer_time_unit,scale_time_units,datetime_to_nano "
        "authoring.config.timezone:parse_execution_date=parse"
    ),
    "utils.file": (
        f"{_SHIMS}.system:TemporaryDirectory,mkdirs,correct_maybe_zipped,open_maybe_zipped"
    ),
    "utils.net": f"{_SHIMS}.system:get_hostname,get_host_ip_address,getfqdn",
}
