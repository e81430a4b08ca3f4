"""What a task's context offers about assets: outlet, inlet and triggering events."""

import json
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any, Self

from orchestrator.authoring import current
from orchestrator.authoring.assets.definitions import (
    Asset,
    AssetAlias,
    AssetRef,
    Metadata,
    NamedAsset,
)
from orchestrator.authoring.config.timezone import convert_to_utc
from orchestrator.authoring.exceptions import AirflowException
from orchestrator.core import limits
from orchestrator.core.records import AssetEvent, AssetUpdate, RunInfo
from orchestrator.core.scheduling.asset_conditions import keys_of
from orchestrator.core.scheduling.asset_uris import normal_uri
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.validation import parse_moment
from orchestrator.protocol.questions import FindAssetEvents


class OutletEvent:
    """What an attempt will say about one of its outlets when it succeeds."""

    def __init__(self) -> None:
        self.extra: dict[str, Any] = {}
        self.added: list[tuple[Asset, dict[str, Any]]] = []

    def add(self, asset: Asset | AssetRef | str, extra: dict[str, Any] | None = None) -> None:
        """Record that this attempt updates `asset` under the alias that this event is for."""
        self.added.append((_concrete(asset), extra or {}))


class OutletEvents(Mapping[Any, OutletEvent]):
    """The context's `outlet_events`. Any asset can be looked up, and then becomes a key."""

    def __init__(self) -> None:
        self._outlets: dict[str, NamedAsset | str] = {}
        self._events: dict[str, OutletEvent] = {}

    def __getitem__(self, outlet: NamedAsset | str) -> OutletEvent:
        key = outlet.key if isinstance(outlet, AssetAlias) else _concrete(outlet).key
        self._outlets.setdefault(key, outlet)
        return self._events.setdefault(key, OutletEvent())

    def __iter__(self) -> Iterator[NamedAsset | str]:
        return iter(list(self._outlets.values()))

    def __len__(self) -> int:
        return len(self._outlets)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> OutletEvent:
        return self[_named(name, uri)]

    def for_asset_alias(self, *, name: str) -> OutletEvent:
        return self[AssetAlias(name)]

    def record(self, metadata: Metadata) -> None:
        self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(_concrete(metadata.asset), metadata.extra)

    def updates(self, outlets: Iterable[object]) -> tuple[AssetUpdate, ...]:
        """The updates to report: one for each asset and extra, through however many aliases."""
        aliases: dict[tuple[Asset, str], list[str]] = {}
        for outlet in outlets:
            if isinstance(outlet, AssetAlias):
                # Airflow 2 also lets a task write outlet_events["the alias's name"].
                by_text = self._events.get(f"uri:{outlet.name}", OutletEvent())
                for asset, extra in self[outlet].added + by_text.added:
                    aliases.setdefault((asset, _extra_text(extra)), []).append(outlet.name)
            elif isinstance(outlet, NamedAsset):
                aliases.setdefault((_concrete(outlet), _extra_text(self[outlet].extra)), [])
        return tuple(
            AssetUpdate(
                asset.name,
                asset.uri,
                extra,
                tuple(dict.fromkeys(names)),
                consumer_teams=asset.consumer_teams,
            )
            for (asset, extra), names in aliases.items()
        )


class Event:
    """A past update of an asset."""

    def __init__(self, event: AssetEvent) -> None:
        self.asset = self.dataset = Asset(event.update.name, event.update.uri)
        self.uri = event.update.uri
        self.extra = json.loads(event.update.extra)
        self.timestamp = convert_to_utc(event.at)
        self.source_aliases = [AssetAlias(name) for name in event.update.aliases]
        self.source_dag_id = event.source and event.source.dag_id
        self.source_run_id = event.source and event.source.run_id
        self.source_task_id = event.task_id
        self.source_map_index = event.map_index
        self.source_dag_run = event.source and _run_view(event.source)
        self.partition_key = None

    def model_dump(self, *, mode: str = "python") -> dict[str, Any]:
        """The event as a dict, as Airflow 3's events give it. With mode="json", of JSON's types."""
        at, asset = self.timestamp, self.asset
        sources = ("source_dag_id", "source_run_id", "source_task_id", "source_map_index")
        return {
            "timestamp": at.isoformat().replace("+00:00", "Z") if mode == "json" else at,
            "extra": self.extra,
            "asset": {"name": asset.name, "uri": asset.uri, "group": asset.group, "extra": {}},
            **{name: getattr(self, name) for name in (*sources, "partition_key")},
        }

    def __repr__(self) -> str:
        return f"Event(uri={self.uri!r}, extra={self.extra!r}, from={self.source_dag_id!r})"


class EventHistory(list[Event]):
    """The past events of one inlet. Each method changes the selection, and returns the list."""

    def __init__(self, events: Iterable[Event]) -> None:
        super().__init__(events)
        self._all = list(self)
        self._after: datetime | None = None
        self._before: datetime | None = None
        self._ascending = True
        self._limit: int | None = None

    def after(self, after: datetime | str) -> Self:
        self._after = _moment(after)
        return self._select()

    def before(self, before: datetime | str) -> Self:
        self._before = _moment(before)
        return self._select()

    def ascending(self, ascending: bool = True) -> Self:
        self._ascending = ascending
        return self._select()

    def limit(self, limit: int) -> Self:
        self._limit = limit
        return self._select()

    def _select(self) -> Self:
        self[:] = [
            event
            for event in (self._all if self._ascending else reversed(self._all))
            if (self._after or event.timestamp)
            <= event.timestamp
            <= (self._before or event.timestamp)
        ][: self._limit]
        return self


def _moment(given: datetime | str) -> datetime:
    return parse_moment(given if isinstance(given, str) else given.isoformat())


class InletEvents(Mapping[Any, list[Event]]):
    """The context's `inlet_events`: by an inlet or its position, its events, oldest first."""

    def __init__(self, inlets: Iterable[object]) -> None:
        self._inlets = [inlet for inlet in inlets if isinstance(inlet, NamedAsset)]

    def __getitem__(self, inlet: NamedAsset | str | int) -> EventHistory:
        key = _key(self._inlets[inlet] if isinstance(inlet, int) else inlet)
        return EventHistory(map(Event, current.supervisor().ask(FindAssetEvents(key))))

    def __iter__(self) -> Iterator[NamedAsset]:
        return iter(self._inlets)

    def __len__(self) -> int:
        return len(self._inlets)

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> list[Event]:
        return self[_named(name, uri)]

    def for_asset_alias(self, *, name: str) -> list[Event]:
        return self[AssetAlias(name)]


class TriggeringEvents(Mapping[Any, list[Event]]):
    """The asset events that started this run, by asset.

    Its keys are URIs in Airflow 2 and assets in 3. Any other asset has no events.
    """

    def __init__(self, events: list[AssetEvent]) -> None:
        self._by_key: dict[str, list[Event]] = {}
        self._assets: dict[NamedAsset | str, None] = {}
        for record in events:
            event = Event(record)
            for key in keys_of(record.update):
                self._by_key.setdefault(key, []).append(event)
            if current.dialect() is Dialect.AIRFLOW_2:
                self._assets[event.uri] = None
            else:
                self._assets.update(dict.fromkeys([event.asset, *event.source_aliases]))

    def __getitem__(self, asset: NamedAsset | str) -> list[Event]:
        return self._by_key.get(_key(asset), [])

    def __contains__(self, asset: object) -> bool:
        return isinstance(asset, NamedAsset | str) and bool(self[asset])

    def __iter__(self) -> Iterator[NamedAsset | str]:
        return iter(self._assets)

    def __len__(self) -> int:
        return len(self._assets)

    def __repr__(self) -> str:
        return repr(dict(self))

    def get(self, asset: Any, default: Any = None) -> Any:
        return self[asset] or default

    def for_asset(self, *, name: str | None = None, uri: str | None = None) -> list[Event]:
        return self[_named(name, uri)]

    def for_asset_alias(self, *, name: str) -> list[Event]:
        return self[AssetAlias(name)]


def triggering_events() -> TriggeringEvents:
    return TriggeringEvents(current.supervisor().ask(FindAssetEvents()))


def _key(asset: NamedAsset | str) -> str:
    return f"uri:{normal_uri(asset)}" if isinstance(asset, str) else asset.key


def _named(name: str | None, uri: str | None) -> AssetRef:
    return Asset.ref(uri=uri) if uri else Asset.ref(name=name or "")


def _concrete(asset: NamedAsset | str) -> Asset:
    """The asset that a URI or a reference stands for."""
    if isinstance(asset, str):
        return Asset(asset)
    if isinstance(asset, AssetRef):
        return asset.resolve()
    if isinstance(asset, Asset):
        return asset
    raise TypeError(f"{asset!r} is not an asset or a dataset.")


def _extra_text(extra: object) -> str:
    try:
        text = json.dumps(extra, allow_nan=False, sort_keys=True)
    except (TypeError, ValueError) as error:
        raise AirflowException(f"The extra of an asset event must be JSON: {error}.") from None
    if len(text) > limits.CONF_BYTES:
        limit = limits.CONF_BYTES // limits.MB
        raise AirflowException(f"The extra of an asset event may take at most {limit} MB.")
    return text


def _run_view(run: RunInfo) -> SimpleNamespace:
    """The plain fields of the run that sent an event."""
    return SimpleNamespace(
        dag_id=run.dag_id,
        run_id=run.run_id,
        run_type=run.run_type,
        state=run.state,
        conf=json.loads(run.conf),
        logical_date=convert_to_utc(run.logical_date),
        execution_date=convert_to_utc(run.logical_date),
        data_interval_start=convert_to_utc(run.interval_start),
        data_interval_end=convert_to_utc(run.interval_end),
        start_date=convert_to_utc(run.started_at),
        end_date=convert_to_utc(run.ended_at),
    )
