"""Airflow's import paths that provider packages use, and DAG files hardly do."""

_SUPPORT = "airflow_compat.shims.provider_utils"
_HELPERS = "airflow_compat.shims.helpers"
_PYTHON = "operators.python providers.standard.operators.python"

NAMES: dict[str, str] = {
    "providers_manager": "authoring.config.installed_providers:ProvidersManager",
    "sdk.providers_manager_runtime": (
        "authoring.config.installed_providers:ProvidersManagerTaskRuntime=ProvidersManager"
    ),
    "sdk.log utils.log.secrets_masker sdk.execution_time.secrets_masker": f"{_SUPPORT}:redact",
    "sdk.definitions._internal.types": "authoring.sentinel:SET_DURING_EXECUTION",
    "sdk.execution_time.timeout utils.timeout": "runtime.timeouts:timeout",
    "sdk.bases.operator": f"{_SUPPORT}:BaseAsyncOperator",
    "decorators.base sdk.bases.decorator": (
        f"{_SUPPORT}:get_unique_task_id authoring.context.callables:is_async_callable"
    ),
    "sdk.definitions.context": "authoring.context.task_context:context_merge",
    "models.xcom": f"{_SUPPORT}:MAX_XCOM_SIZE",
    "settings": f"{_SUPPORT}:pod_mutation_hook",
    "security.kerberos": f"{_SUPPORT}:renew_from_kt,get_kerberos_principal",
    "typing_compat": f"{_SUPPORT}:Literal,ParamSpec,Protocol,Self,TypedDict,runtime_checkable",
    "compat.functools": f"{_SUPPORT}:cache,cached_property",
    "utils.deprecation_tools": f"{_SUPPORT}:add_deprecated_classes",
    "utils.email": (
        f"{_SUPPORT}:build_mime_message {_HELPERS}:get_email_address_list,send_mime_email"
    ),
    "utils.hashlib_wrapper": f"{_SUPPORT}:md5",
    "utils.helpers": (
        f"{_SUPPORT}:convert_camel_to_snake,validate_key {_HELPERS}:partition,parse_template_string"
    ),
    "utils.json": f"{_SUPPORT}:AirflowJsonEncoder",
    "utils.module_loading sdk.module_loading": f"{_SUPPORT}:iter_namespace,qualname",
    "utils.platform": f"{_SUPPORT}:getuser",
    "utils.process_utils": (
        f"{_SUPPORT}:patch_environ "
        "airflow_compat.shims.system:execute_in_subprocess,execute_in_subprocess_with_kwargs"
    ),
    "utils.strings": f"{_SUPPORT}:get_random_string,to_boolean",
    "utils.yaml": f"{_SUPPORT}:YAMLError,dump,safe_dump,safe_load,safe_load_all",
    "utils.python_virtualenv providers.standard.utils.python_virtualenv": (
        "airflow_compat.shims.docker_script:write_python_script"
    ),
    "utils.operator_helpers sdk.execution_time.context": (
        f"{_HELPERS}:AIRFLOW_VAR_NAME_FORMAT_MAPPING"
    ),
    "utils.operator_helpers sdk.bases.decorator": f"{_HELPERS}:KeywordParameters",
    "models.abstractoperator sdk.definitions._internal.abstractoperator": (
        f"{_HELPERS}:DEFAULT_OWNER,DEFAULT_QUEUE,DEFAULT_RETRIES,DEFAULT_RETRY_DELAY,"
        f"DEFAULT_TASK_EXECUTION_TIMEOUT,DEFAULT_TRIGGER_RULE,DEFAULT_WEIGHT_RULE"
    ),
    "sdk.definitions._internal.logging_mixin": "authoring.logs:LoggingMixin",
    "sdk.definitions._internal.contextmanager": (
        "airflow_compat.shims.utils:DagContext,TaskGroupContext"
    ),
    "sdk.definitions._internal.mixins utils.mixins": (
        "authoring.templates.rendering:ResolveMixin=Resolvable"
    ),
    "utils.helpers sdk.definitions.context": f"{_HELPERS}:render_template_to_string",
    "_shared.secrets_backend.base sdk._shared.secrets_backend.base": (
        "authoring.config.secrets_backends:call_secrets_backend_method"
    ),
    "sdk.execution_time.supervisor": (
        "authoring.config.secrets_backends:ensure_secrets_backend_loaded=ensure_secrets_loaded"
    ),
    "utils.code_utils": f"{_HELPERS}:get_python_source",
    "utils.log.colored_log": f"{_HELPERS}:CustomTTYColoredFormatter",
    _PYTHON: "airflow_compat.shims.docker_script:_SERIALIZERS=SERIALIZERS",
}
