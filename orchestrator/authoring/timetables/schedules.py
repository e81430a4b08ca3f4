"""Turns what a user passes as `schedule` into a timetable, and that into a `Schedule`."""

from datetime import datetime, timedelta, tzinfo
from typing import Any

from dateutil.relativedelta import relativedelta

from orchestrator.authoring import current
from orchestrator.authoring.assets.definitions import BaseAsset
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.exceptions import AirflowTimetableInvalid, Unsupported
from orchestrator.authoring.logs import display_text
from orchestrator.authoring.timetables.assets import (
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    assets_of,
)
from orchestrator.authoring.timetables.base import (
    NO_PARTITIONS,
    BuiltInTimetable,
    Timetable,
    is_ours,
)
from orchestrator.authoring.timetables.interval import (
    CronDataIntervalTimetable,
    DeltaDataIntervalTimetable,
)
from orchestrator.authoring.timetables.simple import (
    ContinuousTimetable,
    NullTimetable,
    OnceTimetable,
)
from orchestrator.authoring.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable
from orchestrator.core import limits
from orchestrator.core.spec import schedule as spec
from orchestrator.core.spec.dag import Dialect

# A timetable with one of these of its own picks its own runs. One that fills in arguments does not.
_DECIDING_METHODS = (
    *("next_dagrun_info", "next_dagrun_info_v2", "infer_manual_data_interval", "generate_run_id"),
    *("_get_next", "_get_prev", "_align_to_next", "_align_to_prev"),
    *("_skip_to_latest", "_calc_first_run"),
)


def build_schedule(
    schedule: Any,
    *,
    dialect: Dialect,
    timezone: str | tzinfo,
    start_date: datetime | None,
    end_date: datetime | None,
    catchup: bool,
) -> spec.Schedule:
    """Turn a DAG's `schedule` and dates into the `Schedule` that the cluster stores."""
    timetable = to_timetable(schedule, dialect=dialect, timezone=timezone)
    if timetable.partitioned:
        raise Unsupported(f"{type(timetable).__name__} is partitioned. {NO_PARTITIONS}")
    timetable.validate()
    assets, summary = assets_of(timetable), timetable.summary
    return spec.Schedule(
        _times_of(timetable),
        None if assets is None else assets.condition(),
        start_date and plain_utc(start_date),
        end_date and plain_utc(end_date),
        bool(catchup),
        summary if is_ours(type(timetable)) else display_text(str(summary), limits.ID_LENGTH),
    )


def _times_of(timetable: Timetable) -> spec.Timetable | None:
    methods = (getattr(timetable, name) for name in _DECIDING_METHODS if hasattr(timetable, name))
    if all(map(is_ours, methods)):
        if isinstance(timetable, AssetOrTimeSchedule):
            return _times_of(timetable.timetable)
        if isinstance(timetable, BuiltInTimetable):
            return timetable._as_data()
    return spec.Custom(type(timetable).__name__[: limits.ID_LENGTH])


def to_timetable(schedule: Any, *, dialect: Dialect, timezone: str | tzinfo) -> Timetable:
    """The timetable that a `schedule` argument means in this dialect."""
    match schedule:
        case Timetable():
            return schedule
        case None | []:
            return NullTimetable()
        case "@once":
            return OnceTimetable()
        case "@continuous":
            return ContinuousTimetable()
        case str() if _covers_intervals("cron", dialect):
            return CronDataIntervalTimetable(schedule, timezone)
        case str():
            return CronTriggerTimetable(schedule, timezone=timezone)
        case timedelta() | relativedelta() if _covers_intervals("delta", dialect):
            return DeltaDataIntervalTimetable(schedule)
        case timedelta() | relativedelta():
            return DeltaTriggerTimetable(schedule)
        case BaseAsset() | list() | tuple() | set() | frozenset():
            return AssetTriggeredTimetable(schedule)
        case type() if issubclass(schedule, Timetable):
            raise AirflowTimetableInvalid(f"Give an instance, as in {schedule.__name__}().")
    raise AirflowTimetableInvalid(
        f"{schedule!r} is not a schedule. Use a cron expression, a preset such as '@daily', "
        "a timedelta, a timetable, a list of assets, or None."
    )


def _covers_intervals(kind: str, dialect: Dialect) -> bool:
    with current.using(dialect=dialect):
        return bool(conf.getboolean("scheduler", f"create_{kind}_data_intervals"))
