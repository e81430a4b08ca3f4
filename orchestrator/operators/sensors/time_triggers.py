"""Triggers that wait for a moment."""

import asyncio
from collections.abc import AsyncGenerator
from datetime import datetime, timedelta
from typing import Any

from orchestrator.authoring.config import timezone
from orchestrator.authoring.extensions.triggers import BaseTrigger, TaskSuccessEvent, TriggerEvent

_LONGEST_SLEEP = 60.0  # so that it follows a clock that is set


class DateTimeTrigger(BaseTrigger):
    """Fires at a moment. It is stored under Airflow's path, which stays when this module moves."""

    def __init__(
        self, moment: Any = None, *, end_from_trigger: bool = False, target_time: Any = None
    ) -> None:
        super().__init__()
        if target_time is not None:
            if moment is not None:
                raise TypeError("Give either moment or target_time, not both.")
            moment = timezone.plain_utc(target_time)
        if not isinstance(moment, datetime):
            raise TypeError(f"moment must be a datetime, not {moment!r}.")
        if moment.tzinfo is None:
            raise ValueError(f"moment must have a time zone, and {moment} has none.")
        self.moment = timezone.convert_to_utc(moment)
        self.end_from_trigger = end_from_trigger

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"moment": self.moment, "end_from_trigger": self.end_from_trigger}
        return "airflow.providers.standard.triggers.temporal.DateTimeTrigger", arguments

    async def run(self) -> AsyncGenerator[TriggerEvent, None]:
        while (left := self.moment.timestamp() - timezone.utcnow().timestamp()) > 0:
            await asyncio.sleep(min(left, _LONGEST_SLEEP))
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    """Fires after a span of time."""

    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(timezone.utcnow() + delta, end_from_trigger=end_from_trigger)
