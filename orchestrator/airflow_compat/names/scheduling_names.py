"""Airflow's import paths for timetables, deadlines, metrics and remote logs."""

NAMES: dict[str, str] = {
    # Timetables
    "timetables.base": "authoring.dag.timetables:Timetable,DataInterval",
    "timetables.simple sdk.definitions.timetables.simple": (
        "authoring.dag.timetables:NullTimetable,OnceTimetable,ContinuousTimetable,"
        "AssetTriggeredTimetable,DatasetTriggeredTimetable"
    ),
    "sdk timetables.interval sdk.definitions.timetables.interval": (
        "authoring.dag.timetables:CronDataIntervalTimetable,DeltaDataIntervalTimetable"
    ),
    "sdk timetables.trigger sdk.definitions.timetables.trigger": (
        "authoring.dag.timetables:CronTriggerTimetable,DeltaTriggerTimetable,"
        "MultipleCronTriggerTimetable"
    ),
    "sdk timetables.events sdk.definitions.timetables.events": (
        "authoring.dag.timetables:EventsTimetable"
    ),
    "sdk timetables.assets sdk.definitions.timetables.assets": (
        "authoring.dag.timetables:AssetOrTimeSchedule"
    ),
    "timetables.datasets": "authoring.dag.timetables:DatasetOrTimeSchedule",
}
