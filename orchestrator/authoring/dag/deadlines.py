"""Deadline alerts: `DeadlineAlert`, the moments that one counts from, and its callbacks."""

import inspect
import pkgutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from orchestrator.authoring.config.timezone import plain_utc
from orchestrator.authoring.config.variables import Variable
from orchestrator.authoring.exceptions import Unsupported
from orchestrator.core import limits
from orchestrator.core.spec.deadlines import DeadlineSpec, Reference
from orchestrator.protocol.xcom_classes import stored_as

_USUAL_RUNS = 10
_LONGEST = timedelta(days=36_525)


class Callback:
    """A function, a notifier's class or the dotted path of either, with its arguments."""

    def __init__(
        self, callback_callable: Callable[..., Any] | str, kwargs: dict[str, Any] | None = None
    ) -> None:
        if kwargs and "context" in kwargs:
            raise ValueError("A deadline's callback is given its context: leave it out of kwargs.")
        self._given, self.kwargs = callback_callable, kwargs or {}
        if callable(given := callback_callable):
            self.path = f"{given.__module__}.{getattr(given, '__qualname__', type(given).__name__)}"
        elif isinstance(given, str) and all(map(str.isidentifier, given.strip().split("."))):
            self.path = given.strip()
        else:
            raise ImportError(f"{given!r} is neither a function nor the dotted path of one.")
        with suppress(ImportError):  # it may be installed only where it runs
            self.verify_callable(self.target())

    def target(self) -> Any:
        return self._given if callable(self._given) else pkgutil.resolve_name(self.path)

    @classmethod
    def verify_callable(cls, callback: Any) -> None:
        if not callable(callback):
            raise AttributeError(f"The callback {callback!r} cannot be called.")


class AsyncCallback(Callback):
    """An `async def`, or a notifier with `async_notify`."""

    @classmethod
    def verify_callable(cls, callback: Any) -> None:
        if not (inspect.iscoroutinefunction(callback) or hasattr(callback, "__await__")):
            raise AttributeError(f"The callback {callback!r} is not awaitable. Use SyncCallback.")


class SyncCallback(Callback):
    """A plain function, or a notifier."""

    def __init__(
        self,
        callback_callable: Callable[..., Any] | str,
        kwargs: dict[str, Any] | None = None,
        executor: str | None = None,
    ) -> None:
        if executor and executor.rpartition(".")[2] not in ("CeleryExecutor", "LocalExecutor"):
            raise Unsupported(f"The executor {executor} is not supported: workers run callbacks.")
        super().__init__(callback_callable, kwargs)
        self.executor = executor


class BaseDeadlineReference:
    """The moment from which a deadline counts. A user's subclass gives it in `_evaluate_with`."""

    required_kwargs: ClassVar[set[str]] = set()

    @property
    def reference_name(self) -> str:
        return type(self).__name__

    def serialize_reference(self) -> dict[str, Any]:
        return {"reference_type": self.reference_name}

    @classmethod
    def deserialize_reference(cls, reference_data: dict[str, Any]) -> Self:
        return cls()

    def _evaluate_with(self, *, session: Any, **kwargs: Any) -> datetime | None:
        raise NotImplementedError(f"{self.reference_name} has no _evaluate_with.")


class DagRunLogicalDateDeadline(BaseDeadlineReference):
    """Counts from the run's logical date."""


class DagRunQueuedAtDeadline(BaseDeadlineReference):
    """Counts from when the run was made, or cleared."""


@stored_as("FixedDatetimeDeadline")
@dataclass
class FixedDatetimeDeadline(BaseDeadlineReference):
    """Counts from one moment, for all runs."""

    _datetime: datetime


@stored_as("AverageRuntimeDeadline")
@dataclass
class AverageRuntimeDeadline(BaseDeadlineReference):
    """Counts from when the run would end if it took as long as the latest that succeeded."""

    max_runs: int
    min_runs: int | None = None

    def __post_init__(self) -> None:
        self.min_runs = self.max_runs if self.min_runs is None else self.min_runs
        if self.min_runs < 1:
            raise ValueError("min_runs must be at least 1.")


class ReferenceModels:
    """Where Airflow 3.1 kept the base of references."""

    BaseDeadlineReference = BaseDeadlineReference


class DeadlineReference:
    """The built-in references, and those that users have registered."""

    class TYPES:
        """When Airflow works a reference out. Here each is as its run is made."""

        DAGRUN_CREATED = (DagRunLogicalDateDeadline, FixedDatetimeDeadline, AverageRuntimeDeadline)
        DAGRUN_QUEUED = (DagRunQueuedAtDeadline,)
        DAGRUN = DAGRUN_CREATED + DAGRUN_QUEUED

    DAGRUN_LOGICAL_DATE = DagRunLogicalDateDeadline()
    DAGRUN_QUEUED_AT = DagRunQueuedAtDeadline()

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 0, min_runs: int | None = None) -> BaseDeadlineReference:
        return AverageRuntimeDeadline(max_runs or _USUAL_RUNS, min_runs)

    @staticmethod
    def FIXED_DATETIME(dt: datetime) -> BaseDeadlineReference:
        return FixedDatetimeDeadline(dt)

    @classmethod
    def register_custom_reference(
        cls, reference_class: type[BaseDeadlineReference], deadline_reference_type: Any = None
    ) -> type[BaseDeadlineReference]:
        if not issubclass(reference_class, BaseDeadlineReference):
            raise ValueError(f"{reference_class.__name__} must extend BaseDeadlineReference.")
        setattr(cls, reference_class.__name__, reference_class())
        return reference_class


def deadline_reference(deadline_reference_type: Any = None) -> Any:
    """Decorate a class, with or without a call, to make it an attribute of `DeadlineReference`."""
    register = DeadlineReference.register_custom_reference
    is_class = isinstance(deadline_reference_type, type)
    return register(deadline_reference_type) if is_class else register


@stored_as("VariableInterval")
@dataclass(frozen=True)
class VariableInterval:
    """An interval whose seconds a Variable holds. It is read for each run."""

    key: str

    def resolve(self) -> timedelta:
        try:
            return timedelta(seconds=int(Variable.get(self.key)))
        except ValueError:
            raise ValueError(f"The variable {self.key!r} must hold whole seconds.") from None


@stored_as("DeadlineAlert")
@dataclass
class DeadlineAlert:
    """Calls back if a run has not succeeded by `interval` after `reference`."""

    reference: BaseDeadlineReference
    interval: timedelta | VariableInterval
    callback: Callback
    name: str | None = None

    def __post_init__(self) -> None:
        for name, kind, wanted in (
            ("reference", BaseDeadlineReference, "one of DeadlineReference"),
            ("interval", timedelta | VariableInterval, "a timedelta or a VariableInterval"),
            ("callback", AsyncCallback | SyncCallback, "an AsyncCallback or a SyncCallback"),
        ):
            if not isinstance(given := getattr(self, name), kind):
                raise ValueError(f"A deadline's {name} must be {wanted}, not {given!r}.")

    def to_spec(self) -> DeadlineSpec:
        seconds = self.interval.total_seconds() if isinstance(self.interval, timedelta) else None
        if abs(seconds or 0) > _LONGEST.total_seconds():
            raise ValueError("A deadline's interval can be at most a hundred years.")
        name = str(self.name)[: limits.ID_LENGTH] if self.name else None
        match self.reference:
            case DagRunLogicalDateDeadline():
                return DeadlineSpec(Reference.LOGICAL_DATE, seconds, name)
            case DagRunQueuedAtDeadline():
                return DeadlineSpec(Reference.QUEUED_AT, seconds, name)
            case FixedDatetimeDeadline(moment):
                return DeadlineSpec(Reference.FIXED, seconds, name, plain_utc(moment))
            case AverageRuntimeDeadline(most, least):
                runs = int(least or 1), int(most)
                return DeadlineSpec(Reference.AVERAGE_RUNTIME, seconds, name, None, *runs)
        return DeadlineSpec(Reference.CUSTOM, seconds, name)


def as_alerts(given: Any) -> list[DeadlineAlert] | None:
    """Check a DAG's `deadline`, which is one alert or a list."""
    if not given:
        return None
    alerts = list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(alert, DeadlineAlert) for alert in alerts):
        raise ValueError("deadline must be a DeadlineAlert, or a list of them.")
    if len(alerts) > limits.DEADLINES_PER_DAG:
        raise ValueError(f"A DAG can have at most {limits.DEADLINES_PER_DAG} deadlines.")
    return alerts
