"""Airflow's import paths for operators, sensors, hooks, assets and settings."""

_OPERATORS = "providers.standard.operators"
_SENSORS = "providers.standard.sensors"

NAMES: dict[str, str] = {
    # Operators
    f"operators.bash operators.bash_operator {_OPERATORS}.bash": "operators.bash:BashOperator",
    f"operators.python operators.python_operator {_OPERATORS}.python": (
        "operators.python.virtualenv:PythonVirtualenvOperator,ExternalPythonOperator,"
        "BranchPythonVirtualenvOperator,BranchExternalPythonOperator "
        "operators.python.virtualenv_build:is_venv_installed"
    ),
    f"operators.datetime {_OPERATORS}.datetime": "operators.date_branching:BranchDateTimeOperator",
    f"operators.weekday {_OPERATORS}.weekday": "operators.date_branching:BranchDayOfWeekOperator",
    f"operators.latest_only operators.latest_only_operator {_OPERATORS}.latest_only": (
        "operators.date_branching:LatestOnlyOperator"
    ),
    f"operators.trigger_dagrun operators.dagrun_operator {_OPERATORS}.trigger_dagrun": (
        "operators.trigger_dagrun:TriggerDagRunOperator"
    ),
    "operators.http_operator providers.http.operators.http": (
        "operators.http.operators:HttpOperator "
        "operators.http.operators:SimpleHttpOperator=HttpOperator"
    ),
    "operators.email operators.email_operator providers.smtp.operators.smtp": (
        "operators.email.sending:EmailOperator"
    ),
    "utils.email": "operators.email.sending:send_email,send_email_smtp",
    "utils.weekday contrib.utils.weekday providers.standard.utils.weekday": (
        "operators.weekday:WeekDay"
    ),
    # Sensors
    "sdk sdk.bases.sensor sensors.base sensors.base_sensor_operator": (
        "operators.sensors.base:BaseSensorOperator,PokeReturnValue"
    ),
    "sdk.bases.sensor sensors.base": "operators.sensors.base:poke_mode_only",
    f"sensors.python contrib.sensors.python_sensor {_SENSORS}.python": (
        "operators.sensors.python:PythonSensor"
    ),
    f"sensors.bash contrib.sensors.bash_sensor {_SENSORS}.bash": "operators.bash:BashSensor",
    f"sensors.filesystem contrib.sensors.file_sensor {_SENSORS}.filesystem": (
        "operators.sensors.filesystem:FileSensor"
    ),
    "sensors.http_sensor providers.http.sensors.http": "operators.http.operators:HttpSensor",
    f"sensors.time_sensor {_SENSORS}.time": (
        "operators.sensors.date_time:TimeSensor,TimeSensorAsync"
    ),
    f"sensors.time_delta sensors.time_delta_sensor {_SENSORS}.time_delta": (
        "operators.sensors.date_time:TimeDeltaSensor,TimeDeltaSensorAsync,WaitSensor"
    ),
    f"sensors.date_time sensors.date_time_sensor {_SENSORS}.date_time": (
        "operators.sensors.date_time:DateTimeSensor,DateTimeSensorAsync"
    ),
    f"sensors.weekday contrib.sensors.weekday_sensor {_SENSORS}.weekday": (
        "operators.sensors.date_time:DayOfWeekSensor"
    ),
    f"sensors.external_task sensors.external_task_sensor {_SENSORS}.external_task": (
        "operators.sensors.external_task:ExternalTaskSensor,ExternalTaskMarker"
    ),
    # Hooks
    "sdk sdk.bases.hook hooks.base hooks.base_hook": "authoring.config.connections:BaseHook",
    "hooks.http_hook providers.http.hooks.http": "operators.http.hook:HttpHook",
    "hooks.filesystem contrib.hooks.fs_hook providers.standard.hooks.filesystem": (
        "operators.sensors.filesystem:FSHook"
    ),
    "hooks.subprocess providers.standard.hooks.subprocess": (
        "operators.subprocess_hook:SubprocessHook,SubprocessResult"
    ),
    # Inputs
    "sdk sdk.definitions.connection models models.connection": (
        "authoring.config.connections:Connection"
    ),
    "sdk sdk.definitions.variable models models.variable": "authoring.config.variables:Variable",
    "sdk.exceptions": "authoring.config.variables:AirflowRuntimeError",
    "sdk sdk.definitions.param models.param": "authoring.params:Param,ParamsDict",
    "models": "authoring.params:Param",
    "sdk sdk.configuration configuration": "authoring.config.airflow_conf:conf",
    "macros sdk.execution_time.macros": (
        "authoring.templates.macros:ds_add,ds_format,ds_format_locale,datetime_diff_for_humans,"
        "datetime,timedelta,time,uuid,random,json,yaml,dateutil"
    ),
    "utils.timezone sdk.timezone": (
        "authoring.config.timezone:utc,utcnow,utc_epoch,datetime,parse,parse_timezone,"
        "local_timezone,"
        "from_timestamp,is_localized,is_naive,make_aware,make_naive,coerce_datetime,convert_to_utc"
    ),
    "utils.dates": (
        "authoring.config.timezone:days_ago,cron_presets "
        "authoring.templates.macros:datetime,timedelta"
    ),
    # Assets
    ". sdk sdk.definitions.asset": "authoring.assets.definitions:Asset",
    ". datasets sdk.definitions.asset": "authoring.assets.definitions:Dataset",
    "sdk sdk.definitions.asset": "authoring.assets.definitions:AssetAlias,AssetAll,AssetAny",
    "sdk.definitions.asset": "authoring.assets.definitions:BaseAsset,AssetRef,Model",
    "datasets": (
        "authoring.assets.definitions:DatasetAlias=AssetAlias "
        "authoring.assets.definitions:DatasetAll=AssetAll "
        "authoring.assets.definitions:DatasetAny=AssetAny "
        "authoring.assets.definitions:BaseDataset=BaseAsset"
    ),
    "sdk sdk.definitions.asset.metadata datasets.metadata": "authoring.assets.definitions:Metadata",
    "sdk sdk.definitions.asset.decorators": "operators.decorators.asset:asset",
}
