"""Waiting for updates of an asset within a span of time."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, Unpack

from orchestrator.authoring.assets.definitions import NamedAsset
from orchestrator.authoring.assets.events import Event, InletEvents
from orchestrator.authoring.current import Context
from orchestrator.authoring.exceptions import AirflowOptionalProviderFeatureException
from orchestrator.authoring.templates.rendering import Resolvable
from orchestrator.operators.sensors.base import (
    BaseSensorKeywords,
    BaseSensorOperator,
    PokeReturnValue,
)


class AssetEventTimeBound(Resolvable):
    """A moment that a subclass works out from the context, in `resolve`."""


class _RunMoment(AssetEventTimeBound):
    """One of the run's dates, moved by an offset."""

    _attribute: str

    def __init__(self, *, offset: timedelta = timedelta()) -> None:
        self.offset = offset

    def resolve(self, context: Context) -> datetime:
        moment: datetime | None = getattr(context["dag_run"], self._attribute)
        if moment is None:
            raise ValueError(f"{self!r} needs the run's {self._attribute}, and it has none.")
        return moment + self.offset

    def __repr__(self) -> str:
        return f"{type(self).__name__}(offset={self.offset!r})"


class RunStart(_RunMoment):
    """When the run started."""

    _attribute = "start_date"


class RunAfter(_RunMoment):
    """When the run became due."""

    _attribute = "run_after"


class LogicalDate(_RunMoment):
    """The run's logical date."""

    _attribute = "logical_date"


class DataIntervalStart(_RunMoment):
    """The start of the run's data interval."""

    _attribute = "data_interval_start"


class DataIntervalEnd(_RunMoment):
    """The end of the run's data interval."""

    _attribute = "data_interval_end"


class AssetEventSensor(BaseSensorOperator):
    """Waits until an asset has had so many updates between `after` and `before`; returns them."""

    template_fields: Sequence[str] = ("after", "before")

    def __init__(
        self,
        *,
        asset: NamedAsset,
        after: Any = None,
        before: Any = None,
        ascending: bool = True,
        limit: int | None = None,
        partition_key: str | None = None,
        partition_key_regexp_pattern: str | None = None,
        extra: dict[str, str] | None = None,
        expected_count: int = 1,
        count_policy: Literal["minimum", "exact"] = "minimum",
        process_result: Callable[[list[Event]], list[Any]] | None = None,
        **kwargs: Unpack[BaseSensorKeywords],
    ) -> None:
        super().__init__(**kwargs)
        if partition_key is not None or partition_key_regexp_pattern is not None or extra:
            raise AirflowOptionalProviderFeatureException(
                "Filters by partition and by extra need Airflow 3.4. Use process_result."
            )
        if after is None and before is None:
            raise ValueError("Give after, before or both.")
        if count_policy not in ("minimum", "exact"):
            raise ValueError(f"count_policy must be 'minimum' or 'exact', not {count_policy!r}.")
        if expected_count < 0:
            raise ValueError("expected_count cannot be negative.")
        least = 1 if process_result else max(1, expected_count + (count_policy == "exact"))
        if limit is not None and limit < least:
            raise ValueError(f"limit must be at least {least}, or the events cannot be counted.")
        self.asset = asset
        if asset not in self.inlets:
            self.inlets = [*self.inlets, asset]
        self.after = after
        self.before = before
        self.ascending = ascending
        self.limit = limit
        self.expected_count = expected_count
        self.count_policy = count_policy
        self.process_result = process_result

    def poke(self, context: Context) -> PokeReturnValue:
        history = InletEvents([self.asset])[self.asset].ascending(self.ascending)
        for name in ("after", "before", "limit"):
            if (value := getattr(self, name)) is not None:
                getattr(history, name)(value)
        found = self.process_result(list(history)) if self.process_result else history
        self.log.info("There are %d of %d events.", len(found), self.expected_count)
        surplus = len(found) - self.expected_count
        if surplus < 0 or (surplus and self.count_policy == "exact"):
            return PokeReturnValue(False)
        dumps = (e.model_dump(mode="json") if hasattr(e, "model_dump") else e for e in found)
        return PokeReturnValue(True, list(dumps))
