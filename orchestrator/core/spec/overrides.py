"""What a mutation hook and a priority strategy have set for one try of a task instance."""

from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from orchestrator.core import limits
from orchestrator.core.spec.dag import TaskSpec

_Name = Annotated[str, Meta(min_length=1, max_length=limits.ID_LENGTH, pattern=r"^[^\x00]*$")]


class Overrides(Struct, frozen=True, omit_defaults=True):
    """The settings that differ from the task's. The first two say when they were decided."""

    dag_version_id: int = 0
    tries: int = 0  # that had started before
    queue: _Name | None = None
    pool: _Name | None = None
    pool_slots: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    weight: Annotated[int, Meta(gt=-(2**63), lt=2**63 - 1)] | None = None
    max_tries: Annotated[int, Meta(ge=0, le=10**9)] | None = None


def overridden(task: TaskSpec, overrides: Overrides | None) -> TaskSpec:
    """The task's spec as it holds for an instance with these overrides."""
    if overrides is None:
        return task
    return replace(
        task,
        queue=overrides.queue or task.queue,
        pool=overrides.pool or task.pool,
        pool_slots=overrides.pool_slots or task.pool_slots,
        priority_weight=task.priority_weight if overrides.weight is None else overrides.weight,
    )
