"""What the installed providers offer for the URIs of assets, by scheme. Lineage needs it."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from orchestrator.authoring.config.installed_providers import PROVIDERS, ProvidersManager


class _ByScheme(Mapping[str, Callable[..., Any]]):
    """One kind of function. Only the provider of a scheme that is asked for is imported."""

    def __init__(self, kind: str) -> None:
        self._paths = {
            scheme: entry[kind]
            for provider in PROVIDERS.values()
            for entry in provider.data.get("asset-uris") or provider.data.get("dataset-uris", ())
            for scheme in entry.get("schemes", ())
            if kind in entry
        }

    def __getitem__(self, scheme: str) -> Callable[..., Any]:
        path = self._paths[scheme]
        function: Callable[..., Any] = pkgutil.resolve_name(path) if path else _unchanged
        return function

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)


def _unchanged(value: Any) -> Any:
    return value


HANDLERS = _ByScheme("handler")
FACTORIES = _ByScheme("factory")
OPENLINEAGE_CONVERTERS = _ByScheme("to_openlineage_converter")


class ProvidersManagerWithAssets(ProvidersManager):
    """The catalogue of providers as the OpenLineage provider looks for it."""

    asset_uri_handlers = HANDLERS
    asset_factories = FACTORIES
    asset_to_openlineage_converters = OPENLINEAGE_CONVERTERS


def scheme_of(uri: str) -> str:
    return urlsplit(uri).scheme.lower()


def normalized(uri: str) -> str | None:
    """The URI as its scheme's provider spells it. None if there is none, or it refuses the URI."""
    handler = HANDLERS.get(scheme_of(uri))
    try:
        return str(urlunsplit(handler(urlsplit(uri)))) if handler else None
    except ValueError:
        return None
