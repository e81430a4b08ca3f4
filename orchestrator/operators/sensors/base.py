"""The base of all sensors: the loop that pokes until the condition is met or the time is up."""

import math
import random
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypedDict, TypeVar, Unpack

from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    TaskDeferralTimeout,
)
from orchestrator.authoring.tasks.base_operator import BaseOperator
from orchestrator.authoring.tasks.keywords import OperatorKeywords
from orchestrator.core.errors import did_you_mean
from orchestrator.operators.branching import SkipMixin
from orchestrator.operators.sensors.waiting import Suspendable, Wait, is_deferrable

_MOST_DOUBLINGS = 64
_LONGEST_PAUSE = timedelta(days=365).total_seconds()


class PokeReturnValue:
    """What `poke` returns to give the sensor a result as well as an answer."""

    def __init__(self, is_done: bool, xcom_value: Any = None) -> None:
        self.is_done = is_done
        self.xcom_value = xcom_value

    def __bool__(self) -> bool:
        return bool(self.is_done)


class SensorKeywords(TypedDict, total=False):
    """The arguments that `BaseSensorOperator` adds, as type checkers see them."""

    poke_interval: timedelta | float
    timeout: timedelta | float | None
    soft_fail: bool
    mode: str
    exponential_backoff: bool
    max_wait: timedelta | float | None
    silent_fail: bool
    never_fail: bool


class BaseSensorKeywords(OperatorKeywords, SensorKeywords):
    """All those of `BaseSensorOperator`."""


class BuiltInSensorKeywords(BaseSensorKeywords, total=False):
    """All those of `BuiltInSensor`."""

    deferrable: bool | None
    start_from_trigger: bool
    end_from_trigger: bool
    trigger_kwargs: dict[str, Any] | None


class BaseSensorOperator(BaseOperator, SkipMixin):
    """The base of sensors. A subclass says in `poke` whether the wait is over."""

    valid_modes: Sequence[str] = ["poke", "reschedule"]
    # What `waits_in_slot` reads is set in the class too, as a mapped task is not built yet.
    mode = "poke"

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float | None = None,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Unpack[OperatorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if mode not in self.valid_modes:
            hint = did_you_mean(str(mode), self.valid_modes)
            raise ValueError(f"mode must be 'poke' or 'reschedule', not {mode!r}.{hint}")
        if soft_fail and never_fail:
            raise ValueError("Set either soft_fail or never_fail, not both.")
        self._has_own_timeout = timeout is not None
        if timeout is None:
            timeout = conf.getfloat("sensors", "default_timeout")
        self.poke_interval = seconds("poke_interval", poke_interval)
        self.timeout = seconds("timeout", timeout)
        self.max_wait = timedelta(seconds=seconds("max_wait", max_wait)) if max_wait else None
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.soft_fail = soft_fail
        self.silent_fail = silent_fail
        self.never_fail = never_fail

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    @property
    def waits_in_slot(self) -> bool:  # type: ignore[override]
        return not (self.reschedule or getattr(self, "deferrable", False))

    def poke(self, context: Context) -> Any:
        raise AirflowException(f"{type(self).__name__} does not define poke().")

    def execute(self, context: Context) -> Any:
        return self._poke_until_done(context, Wait(self))

    def _poke_until_done(self, context: Context, wait: Wait) -> Any:
        while not (answer := self._poke_once(context)):
            left = self.timeout - wait.elapsed
            if left <= 0:
                ending = AirflowSkipException if self.soft_fail else AirflowSensorTimeout
                name = self.operator_name
                raise ending(f"The {name} gave up after its timeout of {self.timeout:g} s.")
            pause = min(self._pause(wait.pokes), left, _LONGEST_PAUSE)
            self.log.info("Poke %d: not yet. The next is in %.1f s.", wait.pokes + 1, pause)
            if self.reschedule:
                wait.reschedule(pause)
            else:
                wait.pause(pause)
        self.log.info("Poke %d: the condition is met.", wait.pokes + 1)
        return answer.xcom_value if isinstance(answer, PokeReturnValue) else None

    def resume_execution(
        self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context
    ) -> Any:
        try:
            return super().resume_execution(next_method, next_kwargs, context)
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except AirflowException as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(f"Skipped rather than failed: {error}") from error
            if isinstance(error, TaskDeferralTimeout):
                raise AirflowSensorTimeout(str(error)) from None
            raise

    def _poke_once(self, context: Context) -> Any:
        try:
            return self.poke(context)
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except (AirflowFailException, AirflowSensorTimeout, AirflowTaskTimeout) as error:
            if not (self.soft_fail or self.never_fail):
                raise
            raise AirflowSkipException(f"Skipped rather than failed: {error}") from error
        except Exception as error:
            if self.silent_fail:
                self.log.warning("The poke failed, which silent_fail takes for no: %r", error)
                return False
            if not self.never_fail:
                raise
            raise AirflowSkipException(f"Skipped rather than failed: {error!r}") from error

    def _pause(self, earlier_pokes: int) -> float:
        if not self.exponential_backoff:
            return self.poke_interval
        grown = self.poke_interval * 2.0 ** min(earlier_pokes, _MOST_DOUBLINGS)
        # Spread out, so that sensors that started together do not poke together.
        pause = max(grown * random.uniform(0.5, 1), min(self.poke_interval, 1))
        return min(pause, self.max_wait.total_seconds() if self.max_wait else math.inf)


class BuiltInSensor(BaseSensorOperator, Suspendable):
    """The base of our own sensors, which can free their slot between pokes.

    The arguments about triggers choose where Airflow waits. Here there is one way to wait.
    """

    _carried_attributes: Sequence[str] = ("timeout", "poke_interval")

    def __init__(
        self,
        *,
        deferrable: bool | None = None,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Unpack[BaseSensorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        self.deferrable = is_deferrable(deferrable)
        self.end_from_trigger = end_from_trigger

    @property
    def waits_in_slot(self) -> bool:  # type: ignore[override]
        return not (self.reschedule or self._frees_slot())

    def execute(self, context: Context) -> Any:
        wait = Wait(self)
        result = self._poke_until_done(context, wait)
        if not (self.deferrable and wait.pokes):
            return result
        return (
            None if self.end_from_trigger else self.execute_complete(context, event=self._event())
        )

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        """Runs when a deferrable sensor has had to wait. It is for a subclass to override."""

    def _event(self) -> Any:
        """What Airflow's trigger for this sensor sends."""
        return True


Sensor = TypeVar("Sensor", bound=type[BaseSensorOperator])


def poke_mode_only(cls: Sensor) -> Sensor:
    """Mark a sensor that remembers things between pokes, so that it refuses other modes."""

    def refuse_other_modes(sensor: BaseSensorOperator, mode: str) -> None:
        if mode != "poke":
            raise ValueError(f"{cls.__name__} works only with mode='poke'.")

    cls.mode = property(lambda sensor: "poke", refuse_other_modes)  # type: ignore[assignment]
    return cls


def seconds(name: str, span: object) -> float:
    """Check an argument that is a timedelta or a number, and return it in seconds."""
    number = span.total_seconds() if isinstance(span, timedelta) else span
    if not (isinstance(number, int | float) and number >= 0):
        raise ValueError(f"{name} must be a timedelta or seconds, from 0 up, not {span!r}.")
    return float(number)
