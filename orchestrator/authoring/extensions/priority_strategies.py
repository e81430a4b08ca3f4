"""Priority strategies: a `weight_rule` that works out the weight of each try for itself."""

import pkgutil
from abc import ABC, abstractmethod
from typing import Any

from orchestrator.authoring.extensions import plugins
from orchestrator.core.spec.dag import WeightRule


class PriorityWeightStrategy(ABC):
    """The base of strategies. `get_weight` runs on a worker when the task becomes ready."""

    @abstractmethod
    def get_weight(self, ti: Any) -> int: ...

    def serialize(self) -> dict[str, Any]:
        return {}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> "PriorityWeightStrategy":
        return cls(**data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.serialize() == other.serialize()

    def __hash__(self) -> int:
        return hash(type(self))


class _AbsolutePriorityWeightStrategy(PriorityWeightStrategy):
    def get_weight(self, ti: Any) -> int:
        return int(ti.task.priority_weight)


class _DownstreamPriorityWeightStrategy(PriorityWeightStrategy):
    def get_weight(self, ti: Any) -> int:
        return _with_relatives(ti.task, upstream=False)


class _UpstreamPriorityWeightStrategy(PriorityWeightStrategy):
    def get_weight(self, ti: Any) -> int:
        return _with_relatives(ti.task, upstream=True)


def _with_relatives(task: Any, *, upstream: bool) -> int:
    return int(sum(each.priority_weight for each in (task, *task.get_flat_relatives(upstream))))


_BUILT_IN = {
    WeightRule.ABSOLUTE.value: _AbsolutePriorityWeightStrategy,
    WeightRule.DOWNSTREAM.value: _DownstreamPriorityWeightStrategy,
    WeightRule.UPSTREAM.value: _UpstreamPriorityWeightStrategy,
}


def load_strategy(given: Any) -> PriorityWeightStrategy:
    """Make a strategy of an instance, a class, a class's path, or the name of a rule."""
    found = _named(given) if isinstance(given, str) else given or _AbsolutePriorityWeightStrategy
    if isinstance(found, type) and issubclass(found, PriorityWeightStrategy):
        return found()
    if not isinstance(found, PriorityWeightStrategy):
        raise ValueError(
            "weight_rule must be 'downstream', 'upstream', 'absolute', or a "
            f"PriorityWeightStrategy or its import path, not {given!r}."
        )
    return found


def _named(path: str) -> Any:
    if path in _BUILT_IN or "." not in path:
        return _BUILT_IN.get(path)
    # Airflow names a plugin's module by its file alone, in whichever folder that is.
    for plugin in plugins.loaded():
        for kind in plugin.priority_weight_strategies:
            if f".{kind.__module__}.{kind.__name__}".endswith(f".{path}"):
                return kind
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"weight_rule names {path!r}, which cannot be imported: {error}") from None
