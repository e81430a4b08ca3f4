"""Airflow's import paths for plugins, listeners, policies and XCom backends."""

_EXTENSIONS = "authoring.extensions"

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
}
