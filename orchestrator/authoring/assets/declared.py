"""Finds the assets that a DAG names, and describes them and their watchers for its spec."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

from orchestrator.authoring.assets.definitions import Asset, AssetWatcher
from orchestrator.core.errors import BadInput
from orchestrator.core.spec.assets import AssetSpec, WatcherSpec
from orchestrator.protocol.xcom_codec import encode


def assets_of(dag: Any) -> list[Asset]:
    """Every mention of an asset in a DAG's schedule, and in its tasks' outlets and inlets."""
    schedule = getattr(dag.schedule, "asset_condition", dag.schedule)
    return list(_within([schedule, *([task.outlets, task.inlets] for task in dag.tasks)]))


def _within(value: Any) -> Iterator[Asset]:
    if isinstance(value, Asset):
        yield value
    elif isinstance(parts := getattr(value, "objects", value), list | tuple | set | frozenset):
        for part in parts:
            yield from _within(part)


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
    return tuple(
        AssetSpec(
            next((asset.name for asset in same if asset.name != uri), uri),
            uri,
            tuple(
                WatcherSpec(name, type(watcher.trigger).__name__, fingerprint(watcher))
                for name, watcher in watchers_by_name(same, uri).items()
            ),
            _producer_teams(same),
        )
        for uri, same in sorted(mentions.items())
    )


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
