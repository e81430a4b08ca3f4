"""Finds the assets that a DAG names, and describes them and their watchers for its spec."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from orchestrator.authoring.assets.definitions import Asset, AssetAlias, AssetWatcher
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.assets import DEFAULT_GROUP, AssetSpec, WatcherSpec
from orchestrator.protocol.xcom_codec import encode

T = TypeVar("T")


def assets_of(dag: Any) -> list[Asset]:
    """Every mention of an asset in a DAG's schedule, and in its tasks' outlets and inlets."""
    return list(_within(_places(dag), Asset))


def alias_groups(dag: Any) -> dict[str, str]:
    """By name, the group of each alias in those places."""
    return {alias.name: str(alias.group) for alias in _within(_places(dag), AssetAlias)}


def _places(dag: Any) -> list[Any]:
    schedule = getattr(dag.schedule, "asset_condition", dag.schedule)
    return [schedule, *([task.outlets, task.inlets] for task in dag.tasks)]


def _within(value: Any, kind: type[T]) -> Iterator[T]:
    if isinstance(value, kind):
        yield value
    elif isinstance(parts := getattr(value, "objects", value), list | tuple | set | frozenset):
        for part in parts:
            yield from _within(part, kind)


def watchers_by_name(assets: Iterable[Asset], uri: str) -> dict[str, AssetWatcher]:
    """The watchers of all mentions of one asset. A name must stand for one trigger."""
    found: dict[str, AssetWatcher] = {}
    for watcher in (each for asset in assets if asset.uri == uri for each in asset.watchers):
        first = found.setdefault(watcher.name, watcher)
        if first is not watcher and fingerprint(first) != fingerprint(watcher):
            raise ValueError(f"Two watchers of the asset {uri!r} have the name {watcher.name!r}.")
    return found


def asset_specs(dag: Any) -> tuple[AssetSpec, ...]:
    mentions: dict[str, list[Asset]] = {}
    for asset in assets_of(dag):
        mentions.setdefault(asset.uri, []).append(asset)
    readers: dict[str, dict[str, None]] = {}
    for task in dag.tasks if mentions else ():
        for asset in _within(task.inlets, Asset):
            readers.setdefault(asset.uri, {})[task.task_id] = None
    return tuple(
        AssetSpec(
            next((asset.name for asset in same if asset.name != uri), uri),
            uri,
            tuple(
                WatcherSpec(name, type(watcher.trigger).__name__, fingerprint(watcher))
                for name, watcher in watchers_by_name(same, uri).items()
            ),
            _producer_teams(same),
            next((str(a.group) for a in same if a.group != DEFAULT_GROUP), DEFAULT_GROUP),
            _as_json(next((asset.extra for asset in same if asset.extra), {})),
            tuple(readers.get(uri, ())),
        )
        for uri, same in sorted(mentions.items())
    )


def _as_json(extra: Any) -> Any:
    """An extra only describes its asset, so what JSON cannot hold is kept as its type's name."""
    text = json.dumps(dict(extra), skipkeys=True, default=lambda value: f"<{type(value).__name__}>")
    return json.loads(text, parse_constant=str)


def _producer_teams(mentions: list[Asset]) -> tuple[str, ...] | None:
    rules = [asset.access_control for asset in mentions if asset.access_control]
    return (
        tuple(sorted({team for rule in rules for team in rule.producer_teams})) if rules else None
    )


def fingerprint(watcher: AssetWatcher) -> str:
    """A hash that is the same for triggers of one class with the same arguments."""
    class_path, arguments = watcher.trigger.serialize()
    try:
        text = encode([class_path, sorted(arguments.items())])
    except BadInput as error:
        raise ValueError(f"The watcher {watcher.name!r} has a bad argument. {error}") from None
    return hashlib.sha256(text.encode()).hexdigest()[:32]
