"""Finding the fsspec filesystem for a scheme, such as `s3`, and a connection."""

import inspect
from collections.abc import Callable
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from fsspec.implementations.local import LocalFileSystem

from orchestrator.core import providers
from orchestrator.protocol.xcom_classes import stored_as

Properties = dict[str, str]

_PROVIDER_OF = {
    **dict.fromkeys(("s3", "s3a", "s3n"), "amazon"),
    **dict.fromkeys(("gs", "gcs"), "google"),
    **dict.fromkeys(("abfs", "abfss", "adl"), "microsoft-azure"),
}


def _local(conn_id: str | None, storage_options: Properties) -> Any:
    return LocalFileSystem(**storage_options)


BUILT_IN: dict[str, Callable[..., Any]] = {"file": _local, "local": _local}


@cache
def _of_providers() -> dict[str, Callable[..., Any]]:
    from orchestrator.authoring.config.installed_providers import FILESYSTEMS

    modules = map(import_module, FILESYSTEMS)
    return {scheme: each.get_fs for each in modules for scheme in getattr(each, "schemes", ())}


def has_fs(scheme: str) -> bool:
    return scheme in BUILT_IN or scheme in _of_providers()


def get_fs(
    scheme: str, conn_id: str | None = None, storage_options: Properties | None = None
) -> Any:
    """Make a filesystem, with the credentials of a connection."""
    if not has_fs(scheme):
        provider = _PROVIDER_OF.get(scheme)
        advice = provider and providers.not_installed("It", provider)
        raise ValueError(
            f"No filesystem registered for scheme {scheme}. {advice or 'Add one with attach().'}"
        )
    make = BUILT_IN.get(scheme) or _of_providers()[scheme]
    if len(inspect.signature(make).parameters) > 1:
        return make(conn_id, storage_options or {})
    if storage_options:
        raise AttributeError(f"The provider of {scheme}:// is too old to take storage options.")
    return make(conn_id)


@stored_as("ObjectStore")
class ObjectStore:
    """A scheme and a connection, whose filesystem is made on first use."""

    __version__ = 1

    def __init__(
        self,
        protocol: str,
        conn_id: str | None,
        fs: Any = None,
        storage_options: Properties | None = None,
    ) -> None:
        self.protocol, self.conn_id, self.storage_options = protocol, conn_id, storage_options
        if fs is not None:
            self.fs = fs

    @cached_property
    def fs(self) -> Any:
        return get_fs(self.protocol, self.conn_id, self.storage_options)

    @property
    def fsid(self) -> str:
        try:
            return str(self.fs.fsid)
        except NotImplementedError:
            return f"{self.fs.protocol}-{self.conn_id or 'env'}"

    def serialize(self) -> dict[str, Any]:
        kind = type(self.fs)
        return {
            "protocol": self.protocol,
            "conn_id": self.conn_id,
            "filesystem": f"{kind.__module__}.{kind.__qualname__}",
            "storage_options": self.storage_options,
        }

    @classmethod
    def deserialize(cls, data: dict[str, Any], version: int) -> "ObjectStore":
        return attach(data["protocol"], data["conn_id"], storage_options=data["storage_options"])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ObjectStore):
            return NotImplemented
        return self is other or (self.conn_id == other.conn_id and self.fs == other.fs)

    def __hash__(self) -> int:
        return hash(self.conn_id)

    def __str__(self) -> str:
        return _alias(self.protocol, self.conn_id)


STORES: dict[str, ObjectStore] = {}  # by alias


def attach(
    protocol: str | None = None,
    conn_id: str | None = None,
    alias: str | None = None,
    encryption_type: str | None = "",
    fs: Any = None,
    **options: Any,
) -> ObjectStore:
    """Return the store with this alias, or this scheme and connection. The first call makes it."""
    name = alias or (protocol and _alias(protocol, conn_id))
    if not name:
        raise ValueError("attach() needs a protocol or an alias.")
    if name not in STORES:
        if not protocol:
            raise ValueError(f"No store is attached with the alias {alias!r}.")
        STORES[name] = ObjectStore(protocol, conn_id, fs, **options)
    return STORES[name]


def is_served(scheme: str) -> bool:
    """Whether a scheme belongs to a provider, installed or not, or has been attached."""
    return scheme in STORES or scheme in _PROVIDER_OF or has_fs(scheme)


def _alias(protocol: str, conn_id: str | None) -> str:
    return f"{protocol}-{conn_id}" if conn_id else protocol
