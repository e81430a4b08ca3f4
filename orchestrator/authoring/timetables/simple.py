"""The timetables that follow no rhythm: never, once, continuously, and on a list of dates."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, Self

from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.config.timezone import parse, plain_utc
from orchestrator.authoring.exceptions import AirflowTimetableInvalid
from orchestrator.authoring.timetables.base import BuiltInTimetable
from orchestrator.core.spec import schedule as spec


class NullTimetable(BuiltInTimetable):
    """Never schedules a run."""

    summary = ""
    periodic = can_be_scheduled = False


class OnceTimetable(BuiltInTimetable):
    """Schedules a single run."""

    summary = description = "@once"
    periodic = False

    def _as_data(self) -> spec.Timetable:
        return spec.Once()


class ContinuousTimetable(BuiltInTimetable):
    """Schedules a run as soon as the one before has ended."""

    summary = description = "@continuous"
    periodic = False
    active_runs_limit = 1

    def _as_data(self) -> spec.Timetable:
        return spec.Continuous()


class EventsTimetable(BuiltInTimetable):
    """Schedules a run at each of a list of dates."""

    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = list(event_dates)
        if not all(isinstance(date, datetime) for date in self.event_dates):
            raise AirflowTimetableInvalid("Each of event_dates must be a datetime.")
        self.event_dates.sort(key=plain_utc)
        self.restrict_to_events = restrict_to_events
        self.description = description or f"{len(self._dates())} events"

    @overridable_property
    def summary(self) -> str:
        return self.description

    def _dates(self) -> tuple[datetime, ...]:
        return tuple(sorted(set(map(plain_utc, self.event_dates))))

    def _as_data(self) -> spec.Timetable:
        return spec.Events(self._dates(), bool(self.restrict_to_events))

    def serialize(self) -> dict[str, Any]:
        return {
            "event_dates": [date.isoformat() for date in self.event_dates],
            "restrict_to_events": self.restrict_to_events,
            "description": self.description,
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        dates = map(parse, data["event_dates"])
        return cls(dates, data["restrict_to_events"], description=data["description"])
