"""How far the updates that wait for a DAG go towards meeting its condition."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal, NamedTuple

from orchestrator.core.scheduling.asset_conditions import is_met
from orchestrator.core.spec.schedule import AllOf, AssetCondition, AssetUpdated


class Term(NamedTuple):
    """One part of a condition: an asset or an alias, or all or any of other terms."""

    kind: Literal["asset", "alias", "all", "any"]
    is_met: bool
    parts: tuple["Term", ...] = ()
    name: str = ""
    since: datetime | None = None  # of its first update that waits

    def lacking(self) -> "Term":
        """What is left of a term that is not met, without the parts that are."""
        left = tuple(part.lacking() for part in self.parts if not part.is_met)
        return left[0] if len(left) == 1 else self._replace(parts=left)

    def arrived(self) -> Iterator["Term"]:
        """The assets and aliases in it of which an update waits."""
        if self.since:
            yield self
        for part in self.parts:
            yield from part.arrived()


def progress(
    condition: AssetCondition, waiting: Mapping[str, datetime], names: Mapping[str, str]
) -> Term:
    """`waiting` has the time of each key's first update, and `names` each URI's name."""
    met = is_met(condition, waiting.keys())
    if isinstance(condition, AssetUpdated):
        kind, _, text = condition.key.partition(":")
        name, since = names.get(text, text) if kind == "uri" else text, waiting.get(condition.key)
        return Term("alias" if kind == "alias" else "asset", met, (), name, since)
    parts = tuple(progress(part, waiting, names) for part in condition.parts)
    if len(parts) == 1:
        return parts[0]
    return Term("all" if isinstance(condition, AllOf) else "any", met, parts)
