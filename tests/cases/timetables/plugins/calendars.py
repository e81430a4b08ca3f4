"""Timetables as people write them: from nothing, and on top of the built-in ones."""

from datetime import date, timedelta

import pendulum
from airflow.plugins_manager import AirflowPlugin
from airflow.timetables._cron import CronMixin
from airflow.timetables.base import DagRunInfo, DataInterval, Timetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable

HOLIDAYS = {date(2024, 3, 29), date(2024, 4, 1)}


def is_open(moment):
    return moment.weekday() < 5 and moment.date() not in HOLIDAYS


class TradingDays(Timetable):
    """Each open day, some hours after it has ended in the exchange's own time."""

    def __init__(self, zone, delay_hours):
        self.zone, self.delay_hours = zone, delay_hours

    @property
    def summary(self):
        return f"trading days in {self.zone}"

    def serialize(self):
        return {"zone": self.zone, "delay_hours": self.delay_hours}

    @classmethod
    def deserialize(cls, data):
        return cls(**data)

    def _open_day(self, moment, step):
        day = moment.in_timezone(self.zone).start_of("day")
        while not is_open(day):
            day = day.add(days=step)
        return DataInterval(day, day.add(days=1))

    def infer_manual_data_interval(self, run_after):
        return self._open_day(run_after.subtract(days=1), -1)

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        day = self._open_day(last.end if last else restriction.earliest, 1)
        if restriction.latest and day.start > restriction.latest:
            return None
        return DagRunInfo(run_after=day.end.add(hours=self.delay_hours), data_interval=day)


class CronOnOpenDays(CronTriggerTimetable):
    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        info = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        if info is None or is_open(info.run_after.in_timezone(self._timezone)):
            return info
        return self.next_dagrun_info(
            last_automated_data_interval=info.data_interval, restriction=restriction
        )


class SinceLastOpenDay(CronDataIntervalTimetable):
    def _get_next(self, current):
        tick = super()._get_next(current)
        return tick if is_open(tick) else self._get_next(tick)

    def _get_prev(self, current):
        tick = super()._get_prev(current)
        return tick if is_open(tick) else self._get_prev(tick)


class NamedByDay(DeltaDataIntervalTimetable):
    def generate_run_id(self, *, run_type, data_interval, **extra):
        return f"{run_type.value}_{data_interval.start:%a_%d%m}"


class LookingForward(CronMixin, Timetable):
    """Runs at the start of its interval."""

    def serialize(self):
        return {"expression": self._expression}

    @classmethod
    def deserialize(cls, data):
        return cls(data["expression"], pendulum.timezone("UTC"))

    def infer_manual_data_interval(self, *, run_after):
        start = self._align_to_prev(run_after)
        return DataInterval(start, self._get_next(start))

    def next_dagrun_info(self, *, last_automated_data_interval, restriction):
        last = last_automated_data_interval
        start = last.end if last else self._align_to_next(restriction.earliest)
        if restriction.latest and start > restriction.latest:
            return None
        return DagRunInfo(start - timedelta(minutes=5), DataInterval(start, self._get_next(start)))


class Calendars(AirflowPlugin):
    name = "calendars"
    timetables = (TradingDays, CronOnOpenDays, SinceLastOpenDay, NamedByDay, LookingForward)
