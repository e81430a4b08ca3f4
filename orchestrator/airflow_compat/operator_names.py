"""Airflow's import paths for operators, sensors, hooks, schedules and settings."""

_OPERATORS = "providers.standard.operators"
_SENSORS = "providers.standard.sensors"

NAMES: dict[str, str] = {
    # Operators
    f"operators.bash operators.bash_operator {_OPERATORS}.bash": "operators.bash:BashOperator",
    f"operators.python operators.python_operator {_OPERATORS}.python": (
        "operators.virtualenv:PythonVirtualenvOperator,ExternalPythonOperator,"
        "BranchPythonVirtualenvOperator,BranchExternalPythonOperator "
        "operators.virtualenv_build:is_venv_installed"
    ),
    f"operators.datetime {_OPERATORS}.datetime": "operators.date_branches:BranchDateTimeOperator",
    f"operators.weekday {_OPERATORS}.weekday": "operators.date_branches:BranchDayOfWeekOperator",
    f"operators.latest_only operators.latest_only_operator {_OPERATORS}.latest_only": (
        "operators.date_branches:LatestOnlyOperator"
    ),
    f"operators.trigger_dagrun operators.dagrun_operator {_OPERATORS}.trigger_dagrun": (
        "operators.trigger_dagrun:TriggerDagRunOperator"
    ),
    "operators.http_operator providers.http.operators.http": (
        "operators.http:HttpOperator operators.http:SimpleHttpOperator=HttpOperator"
    ),
    "operators.email operators.email_operator providers.smtp.operators.smtp": (
        "operators.email:EmailOperator"
    ),
    "utils.email": "operators.email:send_email,send_email_smtp",
    "utils.weekday contrib.utils.weekday providers.standard.utils.weekday": (
        "operators.weekday:WeekDay"
    ),
    # Sensors
    "sdk sdk.bases.sensor sensors.base sensors.base_sensor_operator": (
        "operators.sensors:BaseSensorOperator,PokeReturnValue"
    ),
    "sdk.bases.sensor sensors.base": "operators.sensors:poke_mode_only",
    f"sensors.python contrib.sensors.python_sensor {_SENSORS}.python": (
        "operators.sensors:PythonSensor"
    ),
    f"sensors.bash contrib.sensors.bash_sensor {_SENSORS}.bash": "operators.bash:BashSensor",
    f"sensors.filesystem contrib.sensors.file_sensor {_SENSORS}.filesystem": (
        "operators.file_sensor:FileSensor"
    ),
    "sensors.http_sensor providers.http.sensors.http": "operators.http:HttpSensor",
    f"sensors.time_sensor {_SENSORS}.time": "operators.time_sensors:TimeSensor,TimeSensorAsync",
    f"sensors.time_delta sensors.time_delta_sensor {_SENSORS}.time_delta": (
        "operators.time_sensors:TimeDeltaSensor,TimeDeltaSensorAsync,WaitSensor"
    ),
    f"sensors.date_time sensors.date_time_sensor {_SENSORS}.date_time": (
        "operators.time_sensors:DateTimeSensor,DateTimeSensorAsync"
    ),
    f"sensors.weekday contrib.sensors.weekday_sensor {_SENSORS}.weekday": (
        "operators.time_sensors:DayOfWeekSensor"
    ),
    f"sensors.external_task sensors.external_task_sensor {_SENSORS}.external_task": (
        "operators.external_task:ExternalTaskSensor,ExternalTaskMarker"
    ),
    # Hooks
    "sdk sdk.bases.hook hooks.base hooks.base_hook": "authoring.connections:BaseHook",
    "hooks.http_hook providers.http.hooks.http": "operators.http_hook:HttpHook",
    "hooks.filesystem contrib.hooks.fs_hook providers.standard.hooks.filesystem": (
        "operators.file_sensor:FSHook"
    ),
    "hooks.subprocess providers.standard.hooks.subprocess": (
        "operators.subprocess_hook:SubprocessHook,SubprocessResult"
    ),
    # Inputs
    "sdk sdk.definitions.connection models models.connection": "authoring.connections:Connection",
    "sdk sdk.definitions.variable models models.variable": "authoring.variables:Variable",
    "sdk.exceptions": "authoring.variables:AirflowRuntimeError",
    "sdk sdk.definitions.param models.param": "authoring.params:Param,ParamsDict",
    "models": "authoring.params:Param",
    "sdk sdk.configuration configuration": "authoring.configuration:conf",
    "macros sdk.execution_time.macros": (
        "authoring.macros:ds_add,ds_format,ds_format_locale,datetime_diff_for_humans,"
        "datetime,timedelta,time,uuid,random,json,yaml,dateutil"
    ),
    "utils.timezone sdk.timezone": (
        "authoring.timezone:utc,utcnow,utc_epoch,datetime,parse,parse_timezone,local_timezone,"
        "from_timestamp,is_localized,is_naive,make_aware,make_naive,coerce_datetime,convert_to_utc"
    ),
    "utils.dates": "authoring.timezone:days_ago,cron_presets authoring.macros:datetime,timedelta",
    # Assets
    ". sdk sdk.definitions.asset": "authoring.assets:Asset",
    ". datasets sdk.definitions.asset": "authoring.assets:Dataset",
    "sdk sdk.definitions.asset": "authoring.assets:AssetAlias,AssetAll,AssetAny",
    "sdk.definitions.asset": "authoring.assets:BaseAsset,AssetRef,Model",
    "datasets": (
        "authoring.assets:DatasetAlias=AssetAlias authoring.assets:DatasetAll=AssetAll "
        "authoring.assets:DatasetAny=AssetAny authoring.assets:BaseDataset=BaseAsset"
    ),
    "sdk sdk.definitions.asset.metadata datasets.metadata": "authoring.assets:Metadata",
    "sdk sdk.definitions.asset.decorators": "operators.asset_decorator:asset",
    # Timetables
    "timetables.base": "authoring.timetables:Timetable,DataInterval",
    "timetables.simple sdk.definitions.timetables.simple": (
        "authoring.timetables:NullTimetable,OnceTimetable,ContinuousTimetable,"
        "AssetTriggeredTimetable,DatasetTriggeredTimetable"
    ),
    "sdk timetables.interval sdk.definitions.timetables.interval": (
        "authoring.timetables:CronDataIntervalTimetable,DeltaDataIntervalTimetable"
    ),
    "sdk timetables.trigger sdk.definitions.timetables.trigger": (
        "authoring.timetables:CronTriggerTimetable,DeltaTriggerTimetable,"
        "MultipleCronTriggerTimetable"
    ),
    "sdk timetables.events sdk.definitions.timetables.events": (
        "authoring.timetables:EventsTimetable"
    ),
    "sdk timetables.assets sdk.definitions.timetables.assets": (
        "authoring.timetables:AssetOrTimeSchedule"
    ),
    "timetables.datasets": "authoring.timetables:DatasetOrTimeSchedule",
}
