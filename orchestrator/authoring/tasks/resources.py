"""The memory that a task asks for with `resources` or `executor_config`, and what else they hold.

Kubernetes's models are read by their attributes, so that dicts serve too and nothing is imported.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from orchestrator.authoring.exceptions import AirflowException
from orchestrator.core.spec import sizes
from orchestrator.protocol.notices import MemoryWanted

NOTHING_WANTED = MemoryWanted()
_Path = tuple[str | int, ...]


@dataclass
class Resource:
    """An amount of one resource."""

    name: str
    units_str: str
    qty: float

    def __post_init__(self) -> None:
        if self.qty < 0:
            raise AirflowException(f"The amount of {self.name} cannot be negative: {self.qty}.")

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "qty": self.qty, "units_str": self.units_str}


class Resources:
    """Airflow's `Resources`. It remembers which amounts were chosen: a default limits nothing."""

    def __init__(
        self,
        cpus: float | None = None,
        ram: float | None = None,
        disk: float | None = None,
        gpus: float | None = None,
    ) -> None:
        given = {"cpus": cpus, "ram": ram, "disk": disk, "gpus": gpus}
        self._given = {name for name, amount in given.items() if amount is not None}
        self.cpus = Resource("CPU", "core(s)", 1 if cpus is None else cpus)
        self.ram = Resource("RAM", "MB", 512 if ram is None else ram)
        self.disk = Resource("Disk", "MB", 512 if disk is None else disk)
        self.gpus = Resource("GPU", "gpu(s)", gpus or 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Resources) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return str(self.to_dict())

    def to_dict(self) -> dict[str, dict[str, Any]]:
        return {name: getattr(self, name).to_dict() for name in ("cpus", "ram", "disk", "gpus")}

    @classmethod
    def from_dict(cls, resources_dict: Mapping[str, Mapping[str, Any]]) -> "Resources":
        return cls(**{name: each["qty"] for name, each in resources_dict.items()})

    def chosen(self) -> dict[str, float]:
        return {name: getattr(self, name).qty for name in sorted(self._given)}


class _Amount(NamedTuple):
    path: _Path
    wanted: MemoryWanted


def check(name: str, value: Any) -> Any:
    """Raise ValueError if the argument holds a malformed size."""
    if value:
        list(_amounts(name, value))
    return value


def memory_wanted(task: Any) -> MemoryWanted:
    """The amount that counts. A limit goes before a request, and then `executor_config` first."""
    config, resources = getattr(task, "executor_config", None), task.resources
    if not config and not resources:
        return NOTHING_WANTED
    found = (*_amounts("executor_config", config), *_amounts("resources", resources))
    amounts = [amount.wanted for amount in found if amount.wanted.size]
    return min(amounts, key=lambda wanted: wanted.is_request, default=NOTHING_WANTED)


def ignored_parts(name: str, value: Any) -> list[str]:
    """Name what the argument sets besides a memory limit. "" stands for all of it."""
    used = {amount.path for amount in _amounts(name, value) if not amount.wanted.is_request}
    return list(dict.fromkeys(map(_written, _unused(value, (), used)))) if value else []


def _amounts(name: str, value: Any) -> Iterator[_Amount]:
    if name == "resources":
        if isinstance(value, Mapping | Resources) and (ram := _at(value, ("ram",))) is not None:
            yield _Amount(("ram",), MemoryWanted(_ram(ram), f"resources (ram={ram!r})"))
        return
    for path, is_request in _places(value):
        if (amount := _at(value, path)) is not None:
            try:
                size = sizes.parse_quantity(str(amount))
            except ValueError as error:
                raise ValueError(f"{_written(path)} of executor_config: {error}") from None
            source = f"executor_config ({_written(path)}={amount!r})"
            yield _Amount(path, MemoryWanted(size, source, is_request))


def _ram(amount: Any) -> int:
    try:
        return sizes.parse_size(f"{amount}M" if str(amount)[-1:].isdigit() else str(amount))
    except ValueError:
        raise ValueError(
            f"ram of resources must be a number of megabytes, such as 512, not {amount!r:.60}."
        ) from None


def _places(config: Any) -> Iterator[tuple[_Path, bool]]:
    """Yield where an amount may be, and whether it is a request there."""
    containers = _at(config, ("pod_override", "spec", "containers"))
    holders: list[_Path] = [("KubernetesExecutor",)]
    if isinstance(containers, list | tuple):
        names = [_at(container, ("name",)) for container in containers]
        own = names.index("base") if "base" in names else 0  # the others are sidecars
        holders.insert(0, ("pod_override", "spec", "containers", own))
    for holder in holders:
        yield (*holder, "resources", "limits", "memory"), False
        yield (*holder, "resources", "requests", "memory"), True
    yield ("KubernetesExecutor", "limit_memory"), False
    yield ("KubernetesExecutor", "request_memory"), True


def _at(value: Any, path: _Path) -> Any:
    for step in path:
        if value is None:
            break
        if isinstance(value, Resources):
            value = value.chosen()
        if isinstance(step, int):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(step) if isinstance(value, Mapping) else getattr(value, step, None)
    return value


def _parts(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Resources):
        return value.chosen()
    if isinstance(value, list | tuple):
        return dict(enumerate(value))
    if isinstance(value, Mapping):
        return value
    names = getattr(value, "attribute_map", None) or getattr(value, "__dict__", None)
    return {name: getattr(value, name, None) for name in names} if names else None


def _unused(value: Any, path: _Path, used: set[_Path]) -> Iterator[_Path]:
    """Yield the outermost parts that hold no amount that we use."""
    if value is None or path in used:
        return
    if path[:3] == ("pod_override", "spec", "containers") and path[4:] == ("name",):
        return
    leads_on = any(each[: len(path)] == path for each in used)
    is_wrapper = path in ((), ("KubernetesExecutor",))
    if (leads_on or is_wrapper) and (parts := _parts(value)) is not None:
        for name, part in parts.items():
            yield from _unused(part, (*path, name), used)
    else:
        yield path


def _written(path: _Path) -> str:
    """Write a path briefly, as it is known within its wrapper or container."""
    if path[:3] == ("pod_override", "spec", "containers") and len(path) > 3:
        return ".".join(map(str, path[4:])) or f"containers[{path[3]}]"
    is_wrapped = len(path) > 1 and path[0] == "KubernetesExecutor"
    return ".".join(map(str, path[is_wrapped:]))
