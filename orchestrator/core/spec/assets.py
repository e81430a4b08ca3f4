"""The assets that a DAG names, and the triggers that watch them, as they are stored in JSON."""

from typing import Any

from msgspec import Struct

DEFAULT_GROUP = "asset"


class WatcherSpec(Struct, frozen=True):
    """One watcher of an asset. Its trigger's arguments may be secret, and so stay in the file."""

    name: str
    trigger: str  # the name of its class
    fingerprint: str  # of its class and arguments. Of a team's equal triggers, only one runs


class AssetSpec(Struct, frozen=True, omit_defaults=True):
    """An asset in a DAG's schedule, or among the inlets and outlets of its tasks."""

    name: str
    uri: str
    watchers: tuple[WatcherSpec, ...] = ()
    producer_teams: tuple[str, ...] | None = None  # the other teams that it hears; None for all
    group: str = DEFAULT_GROUP
    extra: dict[str, Any] = {}  # as JSON
    read_by: tuple[str, ...] = ()  # the tasks that have it as an inlet
