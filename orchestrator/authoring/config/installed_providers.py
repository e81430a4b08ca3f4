"""What the installed providers say of themselves.

It is read as this module loads, which takes a while. So import it only where it is needed, and a
fork server that preloads it saves each attempt the search.
"""

from importlib.metadata import entry_points
from typing import Any, NamedTuple

from orchestrator.authoring.logs import task_log
from orchestrator.core.providers import ENTRY_POINTS


class ProviderInfo(NamedTuple):
    """An installed provider's version, and what its entry point returns."""

    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    """The hook that a provider has for one type of connection."""

    hook_class_name: str
    package_name: str
    connection_type: str


class DialectInfo(NamedTuple):
    """A provider's class for one dialect of SQL."""

    name: str
    dialect_class_name: str
    provider_name: str


def _find() -> dict[str, ProviderInfo]:
    found: dict[str, ProviderInfo] = {}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            data = entry.load()()
        except Exception as error:
            task_log.debug("The provider %s does not load: %s", entry.module, error)
        else:
            version = entry.dist.version if entry.dist else ""
            found.setdefault(data["package-name"], ProviderInfo(version, data))
    return found


def _entries(section: str) -> list[tuple[str, Any]]:
    return [(name, entry) for name, p in PROVIDERS.items() for entry in p.data.get(section, ())]


PROVIDERS = _find()
HOOKS = {
    entry["connection-type"]: HookInfo(entry["hook-class-name"], package, entry["connection-type"])
    for package, entry in _entries("connection-types")
}
DECORATORS = {entry["name"]: entry["class-name"] for _, entry in _entries("task-decorators")}
FILESYSTEMS = [module for _, module in _entries("filesystems")]


def default_setting(section: str, key: str) -> str | None:
    """The default that a provider gives to an option of `conf`, in a section that it adds."""
    for provider in PROVIDERS.values():
        option = provider.data.get("config", {}).get(section, {}).get("options", {}).get(key)
        if option and option.get("default") is not None:
            return str(option["default"])
    return None


class ProvidersManager:
    """Airflow's catalogue of providers, in which they look up each other's hooks."""

    def __init__(self) -> None:
        self.providers, self.hooks = PROVIDERS, HOOKS
        self.filesystem_module_names = FILESYSTEMS
        self.dialects = {
            entry["dialect-type"]: DialectInfo(
                entry["dialect-type"], entry["dialect-class-name"], package
            )
            for package, entry in _entries("dialects")
        }
        self.queue_class_names = sorted({name for _, name in _entries("queues")})

    def initialize_providers_queues(self) -> None:
        """Do nothing, as they are known already."""
