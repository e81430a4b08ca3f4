"""Hook lineage: what hooks say that they have read and written, for a listener to report."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from orchestrator.authoring.assets.definitions import Asset
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.extensions import plugins
from orchestrator.authoring.logs import LoggingMixin
from orchestrator.protocol.xcom_classes import stored_as

LineageContext = Any  # the hook or the path that has done it


@stored_as("AssetLineageInfo")
@dataclass
class AssetLineageInfo:
    """An asset, and how often one hook has read or written it."""

    asset: Asset
    count: int
    context: LineageContext

    @property
    def dataset(self) -> Asset:
        return self.asset


@stored_as("ExtraLineageInfo")
@dataclass
class ExtraLineageInfo:
    """Anything else that a hook has told, such as a statement that it has run."""

    key: str
    value: Any
    count: int
    context: LineageContext


@stored_as("HookLineage")
@dataclass
class HookLineage:
    """All that the hooks of this process have told."""

    inputs: list[AssetLineageInfo] = field(default_factory=list)
    outputs: list[AssetLineageInfo] = field(default_factory=list)
    extra: list[ExtraLineageInfo] = field(default_factory=list)


class HookLineageCollector(LoggingMixin):
    """Keeps what hooks tell it, under the names of both versions of Airflow."""

    def __init__(self) -> None:
        self._inputs: dict[object, AssetLineageInfo] = {}
        self._outputs: dict[object, AssetLineageInfo] = {}
        self._extra: dict[object, ExtraLineageInfo] = {}
        self._most_assets = conf.getint("lineage", "max_assets_per_collector", fallback=100)
        self._most_extras = conf.getint("lineage", "max_extras_per_collector", fallback=200)

    def create_asset(
        self,
        scheme: str | None = None,
        uri: str | None = None,
        name: str | None = None,
        group: str | None = None,
        asset_kwargs: dict[str, Any] | None = None,
        asset_extra: dict[str, Any] | None = None,
        *,
        dataset_kwargs: dict[str, Any] | None = None,
        dataset_extra: dict[str, Any] | None = None,
    ) -> Asset | None:
        """Make an asset, or have the scheme's provider make it. None if neither can."""
        from orchestrator.authoring.config import asset_schemes

        extra, parts = asset_extra or dataset_extra, asset_kwargs or dataset_kwargs or {}
        factory: Callable[..., Asset] | None = asset_schemes.FACTORIES.get(scheme or "")
        try:
            if uri or name:
                return Asset(name, uri, group=group, extra=extra)
            return factory(**parts, extra=extra) if factory else None
        except Exception as error:  # lineage must not fail the task
            self.log.debug("No asset can be made for the lineage of %s: %s", scheme, error)
            return None

    def add_input_asset(self, context: LineageContext, *args: Any, **named: Any) -> None:
        self._add_asset(self._inputs, self.create_asset(*args, **named), context)

    def add_output_asset(self, context: LineageContext, *args: Any, **named: Any) -> None:
        self._add_asset(self._outputs, self.create_asset(*args, **named), context)

    def add_extra(self, context: LineageContext, key: str, value: Any) -> None:
        if key and value:
            info = ExtraLineageInfo(key, value, 0, context)
            self._count(self._extra, (key, _text(value)), info, self._most_extras)

    def _add_asset(self, kept: dict[object, Any], asset: Asset | None, context: Any) -> None:
        if asset:
            info = AssetLineageInfo(asset, 0, context)
            self._count(kept, (asset.uri, _text(asset.extra)), info, self._most_assets)

    def _count(self, kept: dict[object, Any], what: object, info: Any, most: int) -> None:
        if len(kept) < most:
            kept.setdefault((what, id(info.context)), info).count += 1
            if len(kept) == most:
                self.log.warning(
                    "Hook lineage has reached its limit of %d entries of a kind.", most
                )

    @property
    def collected_assets(self) -> HookLineage:
        return HookLineage(
            [*self._inputs.values()], [*self._outputs.values()], [*self._extra.values()]
        )

    @property
    def has_collected(self) -> bool:
        return bool(self._inputs or self._outputs or self._extra)

    create_dataset, collected_datasets = create_asset, collected_assets
    add_input_dataset, add_output_dataset = add_input_asset, add_output_asset


class NoOpCollector(HookLineageCollector):
    """The collector where no plugin reads lineage."""

    def _ignore(self, *args: Any, **named: Any) -> None:
        pass

    add_input_asset = add_output_asset = add_input_dataset = add_output_dataset = _ignore
    add_extra = _ignore


class HookLineageReader(LoggingMixin):
    """The base of a plugin's `hook_lineage_readers`. Lineage is kept only if there is one."""

    def __init__(self, **_: Any) -> None:
        self.lineage_collector = get_hook_lineage_collector()

    def retrieve_hook_lineage(self) -> HookLineage:
        return self.lineage_collector.collected_assets


def get_hook_lineage_collector() -> HookLineageCollector:
    return _collector(any(plugin.hook_lineage_readers for plugin in plugins.in_use()))


@cache
def _collector(is_read: bool) -> HookLineageCollector:
    return HookLineageCollector() if is_read else NoOpCollector()


def _text(value: Any) -> str:
    return json.dumps(value, default=str, skipkeys=True)
