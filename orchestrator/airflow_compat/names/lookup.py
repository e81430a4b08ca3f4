"""Looks up which of our objects an Airflow name stands for.

In a row of the tables, the key lists Airflow's modules, without the leading `airflow.`; `.` is the
package itself. The value lists `our.module:Name,TheirName=OurName`; `*` is every exception that our
module defines.
"""

import os
import re
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from orchestrator.airflow_compat import unsupported
from orchestrator.airflow_compat.names import (
    core_names,
    integration_names,
    operator_names,
    plugin_names,
    provider_names,
    scheduling_names,
    waiting_names,
)
from orchestrator.authoring import current
from orchestrator.core import providers
from orchestrator.core.errors import did_you_mean
from orchestrator.core.spec.dag import Dialect

Location = tuple[str, str]  # our module, and the name in it

_TABLES = (
    core_names,
    operator_names,
    provider_names,
    integration_names,
    plugin_names,
    scheduling_names,
    waiting_names,
)
STANDARD = "airflow.providers.standard"
# The provider that gives other providers one spelling for both versions of Airflow.
_COMPAT = "airflow.providers.common.compat.sdk"
# We have the most used parts of these built in, for as long as they are not installed.
_BUILT_IN_PROVIDERS = ("http", "smtp", "common.compat")
ALIASES = {"airflow.sdk.macros": "airflow.macros", f"{_COMPAT}.timezone": "airflow.sdk.timezone"}
# Many of Airflow's modules import these for their own use, and so DAG files find them there.
_SHARED = frozenset(
    {"BaseOperator", "BaseSensorOperator", "BaseBranchOperator", "BaseHook", "HttpHook", "WeekDay"}
    | {"TaskInstance", "TaskInstanceState", "DagRun", "DagRunState", "DagRunType", "State", "conf"}
    | {"Context", "Variable", "XCom", "XCOM_RETURN_KEY", "TriggerRule", "TaskGroup", "SkipMixin"}
    | {"LoggingMixin", "PokeReturnValue", "Timetable", "DataInterval", "send_email"}
    | {"provide_session", "NEW_SESSION", "NOTSET", "apply_defaults"}
)
_OFFERED = re.compile(
    r"airflow\.(sdk|exceptions|datasets|models\.(dagbag|dagrun)|utils\.(dates|email|state)"
    r"|providers\.(standard|http|smtp)\..*)"
)


def _locations(row: str) -> Iterator[tuple[str, Location]]:
    """Parse the value of a row into Airflow's names, each with our module and name."""
    for item in row.split():
        short, _, names = item.partition(":")
        module = f"orchestrator.{short}"
        if names == "*":
            defined = vars(import_module(module)).items()
            names = ",".join(name for name, value in defined if _is_exception_of(value, module))
        for name in names.split(","):
            theirs, _, ours = name.partition("=")
            yield theirs, (module, ours or theirs)


def _is_exception_of(value: object, module: str) -> bool:
    return (
        isinstance(value, type) and issubclass(value, BaseException) and value.__module__ == module
    )


def installed_folders(package: str) -> list[str]:
    """The folders in which a provider, or a package of providers, is installed."""
    if not f"{package}.".startswith("airflow.providers.") or package.startswith(STANDARD):
        return []
    folders = (os.path.join(entry, *package.split(".")) for entry in sys.path)  # noqa: PTH118
    return list(filter(os.path.isdir, folders))


@cache
def _built_in() -> dict[str, dict[str, Location]]:
    """All tables as one: by Airflow's module, then by name."""
    served: dict[str, dict[str, Location]] = {}
    for paths, row in (item for table in _TABLES for item in table.NAMES.items()):
        locations = dict(_locations(row))
        for path in paths.split():
            served.setdefault("airflow" if path == "." else f"airflow.{path}", {}).update(locations)
    served[_COMPAT] = {**served["airflow.exceptions"], **served["airflow.sdk"]}
    return served


@cache
def modules() -> dict[str, dict[str, Location]]:
    """Every module that we serve, packages included, with its names."""
    real = tuple(
        f"{p}." for p in _BUILT_IN_PROVIDERS if installed_folders(f"airflow.providers.{p}")
    )
    replaced = (
        *(f"airflow.providers.{provider}" for provider in real),
        *(f"airflow.{old}" for old, new in unsupported.MOVED.items() if new.startswith(real)),
    )
    served = {path: names for path, names in _built_in().items() if not path.startswith(replaced)}
    families = (f"providers.{family}" for family in providers.FAMILIES)
    for path in (*unsupported.MOVED, *families):
        served.setdefault(f"airflow.{path}", {})
    for path in list(served):
        while path := path.rpartition(".")[0]:
            served.setdefault(path, {})
    return served


def names_of(module: str) -> dict[str, Location]:
    return modules().get(module, {})


def location_of(module: str, name: str) -> Location | None:
    """Where we define what `from module import name` should give, if we do."""
    if name in names_of(module):
        return names_of(module)[name]
    is_shared = name in _SHARED or name in modules()["airflow.exceptions"]
    if (
        is_shared
        and module in modules()
        and not children(module)
        and (home := import_path_of(name))
    ):
        return modules()[home][name]
    return None


def fetch(location: Location) -> Any:
    return getattr(import_module(location[0]), location[1])


def children(package: str) -> list[str]:
    """The names of the modules that we serve directly inside a package."""
    split = (module.rpartition(".") for module in modules())
    return [name for parent, _, name in split if parent == package]


def import_path_of(name: str) -> str | None:
    """The shortest path from which a name can be imported without changing the file's dialect."""
    homes = [module for module, names in modules().items() if name in names]

    def rank(module: str) -> tuple[bool, bool, int]:
        is_new = module.startswith(("airflow.sdk", "airflow.providers", "airflow.task."))
        wants_new = current.dialect() is Dialect.AIRFLOW_3
        return bool(unsupported.instead_of_removed(module, "")), is_new != wants_new, len(module)

    return min(homes, key=rank, default=None)


@cache
def own_names() -> dict[str, Location]:
    """The names that can be imported from `orchestrator`, and where each is defined."""
    return {
        name: location
        for module, names in _built_in().items()
        if _OFFERED.fullmatch(module)
        for name, location in names.items()
    }


def own_name(name: str) -> Any:
    """What `from orchestrator import name` gives."""
    if name not in own_names():
        raise AttributeError(f"orchestrator has no {name!r}.{did_you_mean(name, own_names())}")
    return fetch(own_names()[name])
