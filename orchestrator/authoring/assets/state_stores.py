"""The context's `task_state_store` and `asset_state_store`: JSON values that outlast a process."""

import json
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from orchestrator.authoring import current
from orchestrator.authoring.assets.definitions import Asset, AssetAlias, AssetRef
from orchestrator.authoring.config.airflow_conf import conf
from orchestrator.authoring.exceptions import Unsupported
from orchestrator.protocol.questions import FindAssetEvents, GetState, SetState

NEVER_EXPIRE = timedelta.max


class _Store:
    """What both kinds of store can do. The methods for coroutines do the same, and as quickly."""

    def _asset_key(self) -> str | None:
        return None

    def get(self, key: str, default: Any = None) -> Any:
        _refuse_backend()
        text = current.supervisor().ask(GetState(self._asset_key(), key))
        return default if text is None else json.loads(text)

    def set(self, key: str, value: Any) -> None:
        current.supervisor().ask(SetState(self._asset_key(), _checked(key), _as_json(value)))

    def delete(self, key: str) -> None:
        current.supervisor().ask(SetState(self._asset_key(), _checked(key)))

    def clear(self) -> None:
        current.supervisor().ask(SetState(self._asset_key(), None))

    async def aget(self, key: str, default: Any = None) -> Any:
        return self.get(key, default)

    async def aset(self, key: str, value: Any, **options: Any) -> None:
        self.set(key, value, **options)

    async def adelete(self, key: str) -> None:
        self.delete(key)

    async def aclear(self) -> None:
        self.clear()


class TaskStateStore(_Store):
    """The values of the running task instance. They outlast a retry and a clear."""

    def set(self, key: str, value: Any, *, retention: timedelta | None = None) -> None:
        if retention is None:
            days = conf.getint("state_store", "default_retention_days", fallback=30)
            if days < 0:
                raise ValueError(f"[state_store] default_retention_days cannot be {days}.")
            retention = timedelta(days=days) or NEVER_EXPIRE
        seconds = None if retention == NEVER_EXPIRE else retention.total_seconds()
        until_success = conf.getboolean("state_store", "clear_on_success", fallback=False)
        change = SetState(None, _checked(key), _as_json(value), seconds, until_success)
        current.supervisor().ask(change)

    def __repr__(self) -> str:
        return "<TaskStateStore>"


class AssetStateStore(_Store):
    """The values of one asset."""

    def __init__(self, key: str) -> None:
        self._key = key

    def _asset_key(self) -> str:
        return self._key

    def __repr__(self) -> str:
        return f"<AssetStateStore {self._key}>"


class AssetStateStores(_Store):
    """The stores of some inlets and outlets, by asset. If there is one, this stands for it."""

    def __init__(self, inlets: Iterable[object], outlets: Iterable[object] | None = None) -> None:
        self._inlets, self._outlets = list(inlets), list(outlets or ())

    def _assets(self) -> list[Asset | AssetRef]:
        given = (*self._inlets, *self._outlets)
        assets = [each for each in given if isinstance(each, Asset | AssetRef)]
        for alias in (each for each in self._inlets if isinstance(each, AssetAlias)):
            events = current.supervisor().ask(FindAssetEvents(alias.key))
            assets += (Asset(event.update.name, event.update.uri) for event in events)
        return list(dict.fromkeys(assets))

    def __getitem__(self, asset: Asset | AssetRef) -> AssetStateStore:
        if not isinstance(asset, Asset | AssetRef):
            raise TypeError(f"asset_state_store takes an Asset or an Asset.ref(), not {asset!r}.")
        for own in self._assets():
            if own == asset or (asset.name and own.name == asset.name):
                return AssetStateStore(own.key)
        raise KeyError(f"{asset!r} is not among the task's inlets and outlets.")

    def _asset_key(self) -> str:
        if len(assets := self._assets()) != 1:
            raise ValueError(
                f"There are {len(assets)} assets among the inlets and outlets. "
                "Name one, as in asset_state_store[asset].get(key)."
            )
        return assets[0].key

    def __repr__(self) -> str:
        return "<AssetStateStores>"


def _checked(key: object) -> str:
    _refuse_backend()
    if not isinstance(key, str):
        raise TypeError(f"A key of a state store must be text, not {key!r}.")
    return key


def _as_json(value: Any) -> str:
    if value is None:
        raise ValueError("A state store cannot hold None. Use delete().")
    try:
        return json.dumps(value, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A value of a state store must be JSON: {error}.") from None


def _refuse_backend() -> None:
    """Whoever has set one counts on the values being kept there, and not with us."""
    if conf.get("workers", "state_store_backend", fallback=None):
        raise Unsupported(
            "[workers] state_store_backend is not supported: state is kept in the cluster's "
            "database, encrypted. Take AIRFLOW__WORKERS__STATE_STORE_BACKEND away."
        )
