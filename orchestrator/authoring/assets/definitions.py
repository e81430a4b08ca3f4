"""Assets, which Airflow 2 calls datasets, and the conditions that `&` and `|` make of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.assets.access import AssetAccessControl
from orchestrator.core.scheduling.asset_uris import normal_uri
from orchestrator.core.spec.dag import Dialect
from orchestrator.core.spec.schedule import AllOf, AnyOf, AssetCondition, AssetUpdated
from orchestrator.protocol.questions import FindAssetEvents
from orchestrator.protocol.xcom_classes import stored_as

_LONGEST_NAME = 1500
# Every asset that this process has made, by key, for references to find.
_DECLARED: dict[str, "Asset"] = {}


class BaseAsset:
    """Anything that a DAG can be scheduled on: an asset, or a combination of assets."""

    def __and__(self, other: "BaseAsset") -> "AssetAll":
        return AssetAll(self, other)

    def __or__(self, other: "BaseAsset") -> "AssetAny":
        return AssetAny(self, other)

    def condition(self) -> AssetCondition:
        raise NotImplementedError


class NamedAsset(BaseAsset):
    """What a task can update or read: an asset, an alias or a reference."""

    @property
    def key(self) -> str:
        raise NotImplementedError

    def condition(self) -> AssetCondition:
        return AssetUpdated(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NamedAsset) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@stored_as("AssetWatcher")
@dataclass
class AssetWatcher:
    """A trigger that updates an asset with each of its events."""

    name: str
    trigger: Any

    def __post_init__(self) -> None:
        _checked(self.name)
        if not getattr(self.trigger, "can_watch_assets", False):
            kind = type(self.trigger).__name__
            raise ValueError(f"{kind} cannot watch an asset, as it is no BaseEventTrigger.")


@stored_as("Asset")
@dataclass(init=False, eq=False)
class Asset(NamedAsset):
    """A piece of data that tasks update and DAGs can be scheduled on. Its URI identifies it."""

    name: str
    uri: str
    group: str
    extra: dict[str, Any]

    asset_type = "asset"

    def __init__(
        self,
        name: str | None = None,
        uri: Any = None,
        *,
        group: str | None = None,
        extra: dict[str, Any] | None = None,
        watchers: Iterable[Any] | None = None,
        access_control: object = None,
    ) -> None:
        if name is None and uri is None:
            raise TypeError("An asset needs a name or a uri.")
        if isinstance(uri, dict) or not isinstance(extra, Mapping | None):
            raise TypeError("An asset's uri must be text, and its extra a dict. Pass them by name.")
        if not isinstance(access_control, AssetAccessControl | None):
            raise TypeError("An asset's access_control must be an AssetAccessControl.")
        self.access_control = access_control
        self.watchers: list[AssetWatcher] = list(watchers or ())
        if not all(isinstance(watcher, AssetWatcher) for watcher in self.watchers):
            raise TypeError("An asset's watchers must be like AssetWatcher(name=…, trigger=…).")
        self.uri = normal_uri(
            _checked(name if uri is None else uri if isinstance(uri, str) else str(uri))
        )
        self.name = self.uri if name is None or uri is None else _checked(name)
        self.group = self.asset_type if group is None else group
        self.extra = extra or {}
        for key in (self.key, f"name:{self.name}"):
            _DECLARED.setdefault(key, self)

    @property
    def key(self) -> str:
        return f"uri:{self.uri}"

    @property
    def normalized_uri(self) -> str | None:
        """Its URI as the provider of its scheme spells it, for lineage."""
        from orchestrator.authoring.config import asset_schemes

        return asset_schemes.normalized(self.uri)

    @property
    def consumer_teams(self) -> tuple[str, ...] | None:
        """The other teams whose DAGs its updates may start. None for all."""
        teams = self.access_control.consumer_teams if self.access_control else None
        return None if teams is None else tuple(teams)

    @staticmethod
    def ref(*, name: str = "", uri: str = "") -> "AssetRef":
        if bool(name) == bool(uri):
            raise TypeError("Asset.ref() takes either a name or a uri.")
        return AssetRef(name, normal_uri(uri))

    def __fspath__(self) -> str:
        return self.uri


@stored_as("Dataset")
class Dataset(Asset):
    """Airflow 2's name for an asset."""

    asset_type = "dataset"

    def __init__(self, *args: Any, **named: Any) -> None:
        """Read positional arguments as a URI and an extra in Airflow 2, a name and a URI in 3."""
        order = ("uri", "extra") if current.dialect() is Dialect.AIRFLOW_2 else ("name", "uri")
        if len(args) > len(order):
            raise TypeError(f"Dataset takes only {' and '.join(order)} by position.")
        super().__init__(**dict(zip(order, args, strict=False)), **named)


@stored_as("Model")
class Model(Asset):
    """An asset in the group "model"."""

    asset_type = "model"


@stored_as("AssetRef")
@dataclass(eq=False)
class AssetRef(NamedAsset):
    """A reference, by name or by URI, to an asset that is declared elsewhere."""

    name: str = ""
    uri: str = ""

    @property
    def key(self) -> str:
        return f"name:{self.name}" if self.name else f"uri:{self.uri}"

    def resolve(self) -> Asset:
        """The asset as this file declares it, or else as it was last updated."""
        if self.key in _DECLARED:
            return _DECLARED[self.key]
        if events := current.supervisor().ask(FindAssetEvents(self.key)):
            return Asset(events[-1].update.name, events[-1].update.uri)
        return Asset(self.name or self.uri)


@stored_as("AssetAlias")
@dataclass(eq=False)
class AssetAlias(NamedAsset):
    """A name under which a task can update assets that it chooses as it runs."""

    name: str
    group: str = field(default="asset", kw_only=True)

    def __post_init__(self) -> None:
        _checked(self.name)

    @property
    def key(self) -> str:
        return f"alias:{self.name}"


class _Combination(BaseAsset):
    """Several assets joined into one condition."""

    def __init__(self, *objects: BaseAsset) -> None:
        for part in objects:
            if not isinstance(part, BaseAsset):
                raise TypeError(f"{part!r} is not an asset or a dataset.")
        self.objects = objects


class AssetAll(_Combination):
    """`a & b`: met when all its parts have been updated."""

    def __and__(self, other: BaseAsset) -> "AssetAll":
        return AssetAll(*self.objects, other)

    def condition(self) -> AssetCondition:
        return AllOf(tuple(part.condition() for part in self.objects))


class AssetAny(_Combination):
    """`a | b`: met when any of its parts has been updated."""

    def __or__(self, other: BaseAsset) -> "AssetAny":
        return AssetAny(*self.objects, other)

    def condition(self) -> AssetCondition:
        return AnyOf(tuple(part.condition() for part in self.objects))


class Metadata:
    """Yielded by a task, to attach `extra` to its update of an asset."""

    def __init__(
        self,
        asset: NamedAsset | str | None = None,
        extra: dict[str, Any] | None = None,
        alias: AssetAlias | str | None = None,
        *,
        target: NamedAsset | str | None = None,
    ) -> None:
        asset = asset or target
        if asset is None:
            raise TypeError("Metadata needs the asset that it describes.")
        self.asset = Dataset(uri=asset) if isinstance(asset, str) else asset
        self.extra = extra or {}
        self.alias = AssetAlias(alias) if isinstance(alias, str) else alias


def _checked(name: object) -> str:
    if not (isinstance(name, str) and name.strip() and name.isprintable()):
        raise ValueError(f"An asset's name or uri must be printable text, not {name!r}.")
    if len(name) > _LONGEST_NAME:
        raise ValueError(f"An asset's name or uri may have at most {_LONGEST_NAME} characters.")
    return str.__str__(name)  # plain text, even of an enum's member


def outlet_uris(outlets: Iterable[object]) -> tuple[str, ...]:
    """The URIs of the assets among a task's outlets.

    Other kinds of outlet, such as lineage entities, trigger nothing.
    """
    return tuple(outlet.uri for outlet in outlets if isinstance(outlet, Asset))
