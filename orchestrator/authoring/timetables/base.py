"""`Timetable`, and the values that its methods take and give."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple, Self, TypeAlias

from pendulum import DateTime

from orchestrator.authoring.attributes import freely_overridden, overridable_property
from orchestrator.authoring.config.timezone import convert_to_utc, plain_utc, utcnow
from orchestrator.authoring.exceptions import Unsupported
from orchestrator.core.scheduling.timetables import manual_interval, next_run
from orchestrator.core.spec import schedule as spec

NO_PARTITIONS = "Partitions are not supported."

# Timetables are given pendulum's dates, and may answer with any.
Moment: TypeAlias = DateTime | Any


class DataInterval(NamedTuple):
    """The span of time that a run is for."""

    start: Moment
    end: Moment

    @classmethod
    def exact(cls, at: Moment) -> Self:
        return cls(at, at)

    @classmethod
    def of(cls, start: Any, end: Any) -> Self:
        return cls(convert_to_utc(start), convert_to_utc(end))


class TimeRestriction(NamedTuple):
    """What a DAG asks of its timetable: its first and last dates, and whether to catch up."""

    earliest: Moment | None
    latest: Moment | None
    catchup: bool


class _RunAndInterval(NamedTuple):
    run_after: Moment
    data_interval: DataInterval


class DagRunInfo(_RunAndInterval):
    """A run that a timetable plans: when it is due, and its interval."""

    __slots__ = ()
    partition_date = partition_key = None

    def __new__(
        cls,
        run_after: Moment,
        data_interval: DataInterval,
        partition_date: None = None,
        partition_key: None = None,
    ) -> Self:
        if partition_date or partition_key:
            raise Unsupported(NO_PARTITIONS)
        return super().__new__(cls, run_after, data_interval)

    @classmethod
    def exact(cls, at: Moment) -> Self:
        return cls.interval(at, at)

    @classmethod
    def interval(cls, start: Moment, end: Moment) -> Self:
        return cls(end, DataInterval(start, end))

    @classmethod
    def of(cls, run: spec.PlannedRun) -> Self:
        interval = DataInterval.of(run.interval.start, run.interval.end)
        return cls(convert_to_utc(run.run_after), interval)

    @property
    def logical_date(self) -> Moment:
        return self.data_interval.start


class Timetable:
    """Decides when a DAG runs, and which span of time each run is for."""

    description = ""
    periodic = can_be_scheduled = True
    partitioned = partitioned_at_runtime = False
    run_ordering: Sequence[str] = ("data_interval_end", "logical_date")
    active_runs_limit: int | None = None
    asset_condition: Any = None
    dataset_condition: Any = None
    summary: Any = overridable_property(lambda self: type(self).__name__)

    @property
    def type_name(self) -> str:
        kind = type(self)
        return kind.__name__ if is_ours(kind) else f"{kind.__module__}.{kind.__qualname__}"

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "Timetable":
        return cls()

    def serialize(self) -> dict[str, Any]:
        return {}

    def validate(self) -> None:
        """Raise AirflowTimetableInvalid if its arguments are wrong."""

    @freely_overridden
    def infer_manual_data_interval(self, *, run_after: Moment) -> DataInterval:
        raise NotImplementedError(f"{type(self).__name__} has no infer_manual_data_interval.")

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        raise NotImplementedError(f"{type(self).__name__} has no next_dagrun_info.")

    def next_dagrun_info_v2(
        self, *, last_dagrun_info: DagRunInfo | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_dagrun_info.data_interval if last_dagrun_info else None
        return self.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)

    @freely_overridden
    def generate_run_id(self, *, run_type: Any, **dates: Any) -> str:
        """Name a run. Airflow 2 passes `logical_date`, and Airflow 3 `run_after`."""
        moment = dates.get("logical_date") or dates["run_after"]
        return f"{run_type}__{moment.isoformat()}"


class BuiltInTimetable(Timetable):
    """A timetable that can be stored as data, from which `core` computes its runs."""

    def _as_data(self) -> spec.Timetable | None:
        return None

    def infer_manual_data_interval(self, run_after: datetime) -> DataInterval:
        interval = manual_interval(spec.Schedule(self._as_data()), plain_utc(run_after))
        return DataInterval.of(interval.start, interval.end)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        earliest, latest, catchup = restriction
        schedule = spec.Schedule(self._as_data(), None, earliest, latest, catchup)
        last = last_automated_data_interval
        run = next_run(schedule, spec.Interval(*last) if last else None, utcnow())
        return DagRunInfo.of(run) if run else None


def is_ours(class_or_method: object) -> bool:
    return getattr(class_or_method, "__module__", "").startswith(f"{__package__}.")
