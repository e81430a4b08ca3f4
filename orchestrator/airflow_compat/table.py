"""From Airflow's names to ours.

In a row, the key lists Airflow's modules, without the leading `airflow.`; `.` is the package
itself. The value lists `our.module:Name,TheirName=OurName`; `*` is every class that it defines.
"""

from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from orchestrator.airflow_compat import absent, core_names, operator_names
from orchestrator.core.errors import did_you_mean

Place = tuple[str, str]  # our module, and the name in it

STANDARD = "airflow.providers.standard"
# The provider that gives other providers one spelling for both versions of Airflow.
_COMPAT = "airflow.providers.common.compat.sdk"


def _places(row: str) -> Iterator[tuple[str, Place]]:
    for item in row.split():
        short, _, names = item.partition(":")
        module = f"orchestrator.{short}"
        if names == "*":
            defined = vars(import_module(module)).items()
            names = ",".join(name for name, value in defined if _is_class_of(value, module))
        for name in names.split(","):
            theirs, _, ours = name.partition("=")
            yield theirs, (module, ours or theirs)


def _is_class_of(value: object, module: str) -> bool:
    return isinstance(value, type) and value.__module__ == module


@cache
def modules() -> dict[str, dict[str, Place]]:
    """Every module that we serve, packages included, with its names."""
    served: dict[str, dict[str, Place]] = {}
    for paths, row in (*core_names.NAMES.items(), *operator_names.NAMES.items()):
        places = dict(_places(row))
        for path in paths.split():
            served.setdefault("airflow" if path == "." else f"airflow.{path}", {}).update(places)
    served[_COMPAT] = {**served["airflow.exceptions"], **served["airflow.sdk"]}
    families = (f"providers.{family}" for family in absent.PROVIDER_FAMILIES)
    for path in (*absent.MOVED, *families):
        served.setdefault(f"airflow.{path}", {})
    for path in list(served):
        while path := path.rpartition(".")[0]:
            served.setdefault(path, {})
    return served


ALIASES = {
    "airflow.sdk.macros": "airflow.macros",
    f"{_COMPAT}.timezone": "airflow.sdk.timezone",
}


def fetch(place: Place) -> Any:
    return getattr(import_module(place[0]), place[1])


def home_of(name: str) -> str | None:
    """The shortest current path from which a name can be imported."""
    homes = [
        module
        for module, names in modules().items()
        if name in names and not absent.instead_of_removed(module, "")
    ]
    return min(homes, key=len, default=None)


@cache
def own_names() -> dict[str, Place]:
    """What can be imported from `orchestrator`."""
    offered = ("airflow.exceptions", "airflow.datasets", "airflow.utils.dates", "airflow.sdk")
    more = ("airflow.models.dagbag", "airflow.models.dagrun", "airflow.utils.email")
    return {
        name: place
        for module, names in modules().items()
        if module in offered + more or module.startswith((STANDARD, *_BUILT_IN_PROVIDERS))
        for name, place in names.items()
    }


_BUILT_IN_PROVIDERS = ("airflow.providers.http", "airflow.providers.smtp")


def own_name(name: str) -> Any:
    if name not in own_names():
        hint = did_you_mean(name, own_names())
        raise AttributeError(f"orchestrator has no {name!r}.{hint}")
    return fetch(own_names()[name])
