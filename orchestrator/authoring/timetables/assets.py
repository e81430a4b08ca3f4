"""The timetables that start a run when assets have been updated."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

from orchestrator.authoring.assets.definitions import AssetAll, BaseAsset
from orchestrator.authoring.attributes import overridable_property
from orchestrator.authoring.exceptions import AirflowTimetableInvalid
from orchestrator.authoring.timetables.base import (
    BuiltInTimetable,
    DagRunInfo,
    DataInterval,
    TimeRestriction,
    Timetable,
)
from orchestrator.core.spec import schedule as spec

Assets = BaseAsset | Collection[BaseAsset]


class AssetTriggeredTimetable(BuiltInTimetable):
    """Schedules a run when assets have been updated."""

    periodic = False

    def __init__(self, assets: Assets) -> None:
        condition = assets if isinstance(assets, BaseAsset) else AssetAll(*assets)
        self.asset_condition = self.dataset_condition = condition
        self._assets_summary = _describe(condition.condition())

    @overridable_property
    def summary(self) -> str:
        return self._assets_summary


class DatasetTriggeredTimetable(AssetTriggeredTimetable):
    """Airflow 2's name for `AssetTriggeredTimetable`."""

    def __init__(self, datasets: Assets) -> None:
        super().__init__(datasets)


class AssetOrTimeSchedule(AssetTriggeredTimetable):
    """Schedules runs by a timetable, and also when assets have been updated."""

    def __init__(self, *, timetable: Timetable, assets: Assets) -> None:
        super().__init__(assets)
        if not isinstance(timetable, Timetable) or assets_of(timetable):
            raise AirflowTimetableInvalid(
                "`timetable` must be a timetable of times, such as CronTriggerTimetable."
            )
        self.timetable = timetable
        self.periodic, self.active_runs_limit = timetable.periodic, timetable.active_runs_limit

    @overridable_property
    def summary(self) -> str:
        return f"{self.timetable.summary} or {self._assets_summary}"

    def validate(self) -> None:
        self.timetable.validate()

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        return self.timetable.infer_manual_data_interval(run_after=run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        return self.timetable.next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )

    def generate_run_id(self, *, run_type: Any, **dates: Any) -> str:
        return self.timetable.generate_run_id(run_type=run_type, **dates)


class DatasetOrTimeSchedule(AssetOrTimeSchedule):
    """Airflow 2's name for `AssetOrTimeSchedule`."""

    def __init__(self, *, timetable: Timetable, datasets: Assets) -> None:
        super().__init__(timetable=timetable, assets=datasets)


def assets_of(timetable: Timetable) -> BaseAsset | None:
    """The assets that a timetable waits for, under either version's name."""
    named = (timetable.asset_condition, timetable.dataset_condition)
    return next((each for each in named if isinstance(each, BaseAsset)), None)


def _describe(condition: spec.AssetCondition, nested: bool = False) -> str:
    if isinstance(condition, spec.AssetUpdated):
        return condition.key.partition(":")[2]
    sign = " & " if isinstance(condition, spec.AllOf) else " | "
    text = sign.join(_describe(part, nested=True) for part in condition.parts)
    return f"({text})" if nested else text
