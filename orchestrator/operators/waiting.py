"""Passing the time between two looks at something, if possible without holding a slot."""

import math
import time
from datetime import UTC, datetime, timedelta

from orchestrator.authoring import host
from orchestrator.authoring.exceptions import AirflowRescheduleException, AirflowTaskTimeout
from orchestrator.authoring.host import Context
from orchestrator.authoring.operator import BaseOperator


class Wait:
    """One try's wait, which may span many processes."""

    def __init__(self, task: BaseOperator, context: Context) -> None:
        self._task = task
        self._began = time.monotonic()
        self._earlier = 0.0
        self.looks = 0
        self.carried: str | None = None
        attempt = host.attempt()
        # An operator that another task calls cannot leave, or that task would start over.
        is_the_task = type(context.get("task")) is type(task)
        self._can_leave = False
        if attempt and is_the_task and attempt.task.task_id == task.task_id:
            self._can_leave = not attempt.test_mode
            self.looks = attempt.reschedules
            self.carried = attempt.carried
            if attempt.reschedules and attempt.task.started_at:
                self._earlier = (attempt.now - attempt.task.started_at).total_seconds()
            if self.carried is not None:
                self._time_left()  # if it ran out during the pause, there is no further look

    @property
    def elapsed(self) -> float:
        """Seconds since the first look. Between processes the database's clock counts them."""
        return self._earlier + time.monotonic() - self._began

    def stay(self, seconds: float) -> None:
        time.sleep(seconds)
        self.looks += 1

    def reschedule(self, seconds: float, carry: str | None = None) -> None:
        """Give the slot back. Each look is then an execution with its own `execution_timeout`."""
        if self._can_leave:
            raise AirflowRescheduleException(datetime.now(UTC) + timedelta(seconds=seconds), carry)
        self.stay(seconds)

    def suspend(self, seconds: float, carry: str) -> None:
        """Give the slot back, while `execution_timeout` counts on as if the task had stayed."""
        self.reschedule(min(seconds, self._time_left()), carry)

    def _time_left(self) -> float:
        limit = self._task.execution_timeout
        if not (limit and self._can_leave):
            return math.inf
        if (left := limit.total_seconds() - self.elapsed) <= 0:
            raise AirflowTaskTimeout(
                f"The task ran past its execution_timeout of {limit.total_seconds():g} s."
            )
        return left
