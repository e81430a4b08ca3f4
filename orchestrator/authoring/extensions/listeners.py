"""The listeners of this process, which pluggy keeps as it does for Airflow."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from pluggy import HookimplMarker, PluginManager, PluginValidationError

from orchestrator.authoring.assets.definitions import Asset, AssetAlias
from orchestrator.authoring.extensions import listener_specs, plugins
from orchestrator.protocol.xcom_classes import stored_as

hookimpl = HookimplMarker("airflow")


@stored_as("AssetEvent")
@dataclass
class AssetEvent:
    """What `on_asset_event_emitted` is told."""

    asset: Asset
    extra: dict[str, Any]
    source_dag_id: str | None
    source_task_id: str | None
    source_run_id: str | None
    source_map_index: int | None
    source_aliases: list[AssetAlias]
    partition_key: str | None = None
    partition_date: datetime | None = None


class ListenerManager:
    """Airflow's registry of listeners. A listener is a module or an object with hooks."""

    def __init__(self) -> None:
        self.pm = PluginManager("airflow")
        self.hook = self.pm.hook
        self.add_hookspecs(listener_specs)

    def add_hookspecs(self, spec_module: Any) -> None:
        self.pm.add_hookspecs(spec_module)

    @property
    def has_listeners(self) -> bool:
        return bool(self.pm.get_plugins())

    def add_listener(self, listener: Any) -> None:
        if not self.pm.is_registered(listener):
            # By identity: pluggy would refuse a second module or class of the same name.
            self.pm.register(listener, f"{self.pm.get_canonical_name(listener)}@{id(listener):x}")

    def clear(self) -> None:
        for listener in self.pm.get_plugins():
            self.pm.unregister(listener)

    def listeners_of(self, hook: str) -> list[Any]:
        """The listeners that implement a hook, in the order in which they are to be called."""
        found = reversed(getattr(self.hook, hook).get_hookimpls())
        return list({id(each.plugin): each.plugin for each in found}.values())

    def call(self, listener: Any, hook: str, **arguments: Any) -> None:
        """Call one listener alone, so that its error does not keep the next from being called."""
        others = [each for each in self.pm.get_plugins() if each is not listener]
        self.pm.subset_hook_caller(hook, others)(**arguments)


@cache
def _manager() -> ListenerManager:
    return ListenerManager()


_added: set[int] = set()  # the plugins whose listeners it has been given


def get_listener_manager() -> ListenerManager:
    """The manager of this process, with the listeners of all plugins."""
    for plugin in plugins.loaded():
        if id(plugin) not in _added:
            _added.add(id(plugin))
            _add_listeners_of(plugin)
    return _manager()


def _add_listeners_of(plugin: plugins.AirflowPlugin) -> None:
    for listener in plugin.listeners:
        with suppress(PluginValidationError):  # which `check` and `submit` report
            _manager().add_listener(listener)


def manager_if_used() -> ListenerManager | None:
    """The manager, if it has listeners. It looks for no plugin.

    The worker's listeners are put back if a bundle's code has removed them.
    """
    for plugin in filter(plugins.is_of_worker, plugins.in_use()):
        _add_listeners_of(plugin)
    return _manager() if _manager().has_listeners else None
