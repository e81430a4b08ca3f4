"""Airflow's import paths for timetables, deadlines, metrics and remote logs."""

_OURS, _SDK = "authoring.timetables", "sdk.definitions.timetables"

NAMES: dict[str, str] = {
    # Timetables
    "timetables.base timetables.simple timetables.interval timetables.trigger timetables.events": (
        f"{_OURS}.base:Timetable,DataInterval,DagRunInfo,TimeRestriction"
    ),
    "sdk.bases.timetable": f"{_OURS}.base:BaseTimetable=Timetable",
    f"timetables._cron timetables.interval timetables.trigger {_SDK}._cron": (
        f"{_OURS}.steps:CronMixin"
    ),
    f"timetables._delta timetables.interval timetables.trigger {_SDK}._delta": (
        f"{_OURS}.steps:DeltaMixin"
    ),
    f"timetables.simple {_SDK}.simple": (
        f"{_OURS}.simple:NullTimetable,OnceTimetable,ContinuousTimetable"
    ),
    "timetables.simple": f"{_OURS}.simple:_TrivialTimetable=NullTimetable",
    f"timetables.simple timetables.assets timetables.datasets {_SDK}.simple {_SDK}.assets": (
        f"{_OURS}.assets:AssetTriggeredTimetable,DatasetTriggeredTimetable"
    ),
    f"sdk timetables.interval {_SDK}.interval": (
        f"{_OURS}.interval:CronDataIntervalTimetable,DeltaDataIntervalTimetable"
    ),
    "timetables.interval": (
        f"{_OURS}.interval:_DataIntervalTimetable=DataIntervalTimetable {_OURS}.steps:Delta=Period"
    ),
    f"sdk timetables.trigger {_SDK}.trigger": (
        f"{_OURS}.trigger:CronTriggerTimetable,DeltaTriggerTimetable,MultipleCronTriggerTimetable"
    ),
    "timetables.trigger": f"{_OURS}.trigger:_TriggerTimetable=TriggerTimetable",
    f"sdk timetables.events {_SDK}.events": f"{_OURS}.simple:EventsTimetable",
    f"sdk timetables.assets {_SDK}.assets": f"{_OURS}.assets:AssetOrTimeSchedule",
    "timetables.datasets": f"{_OURS}.assets:DatasetOrTimeSchedule",
    # Deadlines
    "sdk sdk.definitions.deadline": (
        "authoring.dag.deadlines:DeadlineAlert,DeadlineReference,BaseDeadlineReference,"
        "deadline_reference,VariableInterval"
    ),
    "sdk.definitions.deadline": (
        "authoring.dag.deadlines:DagRunLogicalDateDeadline,DagRunQueuedAtDeadline,"
        "FixedDatetimeDeadline,AverageRuntimeDeadline"
    ),
    "sdk sdk.definitions.callback sdk.definitions.deadline": (
        "authoring.dag.deadlines:AsyncCallback,SyncCallback"
    ),
    "sdk.definitions.callback": "authoring.dag.deadlines:Callback",
    "models.deadline": "authoring.dag.deadlines:ReferenceModels",
    # Metrics
    "stats observability.stats sdk.observability.stats _shared.observability.metrics.stats": (
        "authoring.stats:Stats,incr,decr,gauge,timing,timer=Timer,normalize_name_for_stats"
    ),
    "metrics.protocols": "authoring.stats:Timer",
    # What a timetable's `serialize` and `deserialize` are written with
    "serialization.serialized_objects serialization.encoders": (
        f"{_OURS}.steps:encode_timezone=name_of_zone,encode_relativedelta=encode_period,"
        "encode_interval=encode_period"
    ),
    "serialization.serialized_objects serialization.decoders": (
        f"{_OURS}.steps:decode_timezone=as_zone,decode_relativedelta=decode_period,"
        "decode_interval=decode_period"
    ),
}
