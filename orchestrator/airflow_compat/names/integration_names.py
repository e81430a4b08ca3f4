"""Airflow's import paths for secrets backends, object storage and third-party packages."""

_BACKENDS = "authoring.config.secrets_backends"
_FILESYSTEMS = "authoring.extensions.storage.filesystems"

NAMES: dict[str, str] = {
    # Secrets backends
    "secrets secrets.base_secrets sdk.bases.secrets_backend _shared.secrets_backend.base "
    "sdk._shared.secrets_backend.base": f"{_BACKENDS}:BaseSecretsBackend",
    "_shared.secrets_backend.base sdk._shared.secrets_backend.base": (
        f"{_BACKENDS}:call_secrets_backend_method"
    ),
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
    "sdk.execution_time.supervisor": (
        f"{_BACKENDS}:ensure_secrets_backend_loaded=ensure_secrets_loaded"
    ),
    # Object storage
    "sdk sdk.io sdk.io.path io.path": "authoring.extensions.storage.path:ObjectStoragePath",
    "sdk.io.stat io.utils.stat": "authoring.extensions.storage.path:stat_result",
    "io sdk.io sdk.io.fs": f"{_FILESYSTEMS}:get_fs,has_fs",
    "io sdk.io.fs": f"{_FILESYSTEMS}:_BUILTIN_SCHEME_TO_FS=BUILT_IN",
    "io io.store io.storage sdk.io sdk.io.store": f"{_FILESYSTEMS}:attach",
    "io.store sdk.io.store": f"{_FILESYSTEMS}:ObjectStore,_STORE_CACHE=STORES",
    "io io.typedef sdk.io sdk.io.typedef": f"{_FILESYSTEMS}:Properties",
}
