"""Finds the instants at which a cron expression ticks in a time zone.

Across a clock change, an expression for every hour follows real time: it ticks in both repeated
hours. Any other follows the wall clock: a removed time ticks that much later, and a repeated time
ticks only the second time.
"""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from orchestrator.core.errors import BadInput
from orchestrator.core.scheduling.time_zones import zone_named

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}

_SECOND = timedelta(seconds=1)
_MICROSECOND = timedelta(microseconds=1)


class NoTick(Exception):
    """The expression has no tick in that direction."""


class Cron:
    """One cron expression in one time zone. Each method returns the nearest tick, in UTC."""

    def __init__(self, expression: str, timezone: str) -> None:
        from croniter import croniter

        self._zone = zone_named(timezone)
        try:
            self._walls = croniter(PRESETS.get(expression, expression))
        except ValueError as error:
            raise BadInput(f"{expression!r} is not a valid cron expression: {error}") from None
        self._every_hour = self._walls.expanded[1] == ["*"]

    def after(self, moment: datetime) -> datetime:
        return self._step(moment.astimezone(UTC).replace(microsecond=0), forward=True)

    def before(self, moment: datetime) -> datetime:
        return self.at_or_before(moment.astimezone(UTC) - _MICROSECOND)

    def at_or_after(self, moment: datetime) -> datetime:
        with suppress(NoTick):
            if (tick := self.at_or_before(moment)) == moment:
                return tick
        return self.after(moment)

    def at_or_before(self, moment: datetime) -> datetime:
        return self._step(moment.astimezone(UTC).replace(microsecond=0) + _SECOND, forward=False)

    def _step(self, moment: datetime, forward: bool) -> datetime:
        if self._every_hour:
            return self._step_in_real_time(moment, forward)
        wall = moment.astimezone(self._zone).replace(tzinfo=None)
        while True:
            wall = self._next_wall(wall, forward)
            readings = (wall.replace(tzinfo=self._zone, fold=fold) for fold in (0, 1))
            tick = max(reading.astimezone(UTC) for reading in readings)
            if tick > moment if forward else tick < moment:
                return tick

    def _step_in_real_time(self, moment: datetime, forward: bool) -> datetime:
        offset = self._offset(moment)
        while True:
            wall = self._next_wall(moment.replace(tzinfo=None) + offset, forward)
            tick = wall.replace(tzinfo=UTC) - offset
            if self._offset(tick) == offset:
                return tick
            moment, beyond = self._find_change(moment, tick, offset)
            offset = self._offset(beyond)

    def _find_change(
        self, near: datetime, far: datetime, offset: timedelta
    ) -> tuple[datetime, datetime]:
        """Return the seconds on both sides of the point at which `offset` stops holding."""
        while abs(far - near) > _SECOND:
            middle = near + (far - near) // _SECOND // 2 * _SECOND
            near, far = (middle, far) if self._offset(middle) == offset else (near, middle)
        return near, far

    def _offset(self, moment: datetime) -> timedelta:
        return moment.astimezone(self._zone).utcoffset() or timedelta()

    def _next_wall(self, wall: datetime, forward: bool) -> datetime:
        """Return the next or the previous tick by the wall clock, which knows no time zone."""
        step = self._walls.get_next if forward else self._walls.get_prev
        try:
            return step(datetime, start_time=wall)
        except (ValueError, OverflowError):
            raise NoTick from None
