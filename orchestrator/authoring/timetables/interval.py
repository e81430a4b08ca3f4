"""The timetables whose runs each cover one step of time, and start at its end."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from orchestrator.authoring.config.timezone import convert_to_utc, plain_utc, utcnow
from orchestrator.authoring.timetables.base import (
    BuiltInTimetable,
    DagRunInfo,
    DataInterval,
    TimeRestriction,
)
from orchestrator.authoring.timetables.steps import (
    CronMixin,
    DeltaMixin,
    as_delta,
    decode_period,
    encode_period,
    name_of_zone,
)
from orchestrator.core.scheduling.timetables import round_down
from orchestrator.core.spec import schedule as spec


class DataIntervalTimetable(BuiltInTimetable):
    """Plans by the steps of a mixin, so that a subclass which changes those changes its runs."""

    if TYPE_CHECKING:

        def _get_next(self, current: datetime) -> datetime: ...
        def _get_prev(self, current: datetime) -> datetime: ...
        def _align_to_next(self, current: datetime) -> datetime: ...
        def _align_to_prev(self, current: datetime) -> datetime: ...
        def _skip_to_latest(self, earliest: datetime | None) -> datetime: ...

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last, (earliest, latest, catchup) = last_automated_data_interval, restriction
        bounds = []
        if not catchup:
            bounds.append(self._skip_to_latest(earliest))
        elif earliest:
            bounds.append(self._align_to_next(earliest))
        if last:
            resumed = self._align_to_prev(last.end)
            bounds.append(resumed if resumed > last.start else self._get_next(last.start))
        if not bounds or (latest and max(bounds) > latest):
            return None
        return DagRunInfo.interval(max(bounds), self._get_next(max(bounds)))


class CronDataIntervalTimetable(CronMixin, DataIntervalTimetable):
    """Schedules a run at the end of each interval between two cron ticks."""

    def _as_data(self) -> spec.Timetable:
        return spec.CronIntervals(self._expression, name_of_zone(self._timezone))

    def serialize(self) -> dict[str, Any]:
        return {"expression": self._expression, "timezone": name_of_zone(self._timezone)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(data["expression"], data["timezone"])

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        return self._last_complete(convert_to_utc(run_after))

    def _last_complete(self, moment: datetime) -> DataInterval:
        end = self._align_to_prev(moment)
        return DataInterval(self._get_prev(end), end)

    def _skip_to_latest(self, earliest: datetime | None) -> datetime:
        start = self._last_complete(convert_to_utc(utcnow())).start
        return max(start, self._align_to_next(earliest)) if earliest else start


class DeltaDataIntervalTimetable(DeltaMixin, DataIntervalTimetable):
    """Schedules a run at the end of each interval of a fixed length."""

    def _as_data(self) -> spec.Timetable:
        return spec.DeltaIntervals(as_delta(self._delta))

    def serialize(self) -> dict[str, Any]:
        return {"delta": encode_period(self._delta)}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls(decode_period(data["delta"]))

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        end = convert_to_utc(run_after)
        return DataInterval(self._get_prev(end), end)

    def _skip_to_latest(self, earliest: datetime | None) -> datetime:
        now = plain_utc(utcnow())
        end = round_down(now, as_delta(self._delta), plain_utc(earliest or now))
        start = self._get_prev(convert_to_utc(end))
        return max(start, earliest or start)
