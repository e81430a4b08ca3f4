"""Decides whether the assets that were updated are those that a DAG waits for."""

from collections.abc import Set

from orchestrator.core.records import AssetUpdate
from orchestrator.core.spec.schedule import AllOf, AssetCondition, AssetUpdated


def keys_of(update: AssetUpdate) -> set[str]:
    """Return every key under which a condition may wait for this update."""
    aliases = {f"alias:{alias}" for alias in update.aliases}
    return {f"uri:{update.uri}", f"name:{update.name}", *aliases}


def keys_in(condition: AssetCondition) -> set[str]:
    """Return every key that a condition waits for."""
    if isinstance(condition, AssetUpdated):
        return {condition.key}
    return {key for part in condition.parts for key in keys_in(part)}


def is_met(condition: AssetCondition, keys: Set[str]) -> bool:
    """Whether updates with these keys satisfy the condition."""
    if isinstance(condition, AssetUpdated):
        return condition.key in keys
    met = [is_met(part, keys) for part in condition.parts]
    return any(met) and (all(met) or not isinstance(condition, AllOf))
