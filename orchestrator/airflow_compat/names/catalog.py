"""Every module and name that Airflow has, for those that the tables beside this file lack.

`airflow2.json` and `airflow3.json` are written by tests/peer/airflow_catalog.py, and read only when
an import misses the tables. They have an entry for each name of each module:

    "module:name"                   It is defined elsewhere. With no name, it is that module.
    {"value": 250}                  A constant.
    {"logger": "name"}              A module's logger.
    {"members": {…}, "is_text": …}  An enum.
    {"raises": "module:Base"}       An exception or a warning.
    ""                              Anything else, which we do not have.
"""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from orchestrator.airflow_compat.names import lookup
from orchestrator.core.spec.dag import Dialect

BOTH = (Dialect.AIRFLOW_3, Dialect.AIRFLOW_2)


class Definition(NamedTuple):
    """Where Airflow defines a thing, and its entry there: None if that is not in Airflow."""

    module: str
    name: str
    entry: Any


@cache
def _modules(version: Dialect) -> dict[str, dict[str, Any]]:
    modules: dict[str, dict[str, Any]] = json.loads(
        Path(__file__).with_name(f"airflow{version.value}.json").read_bytes()
    )
    return modules


def has_module(module: str, versions: Iterable[Dialect] = BOTH) -> bool:
    return any(module in _modules(version) for version in versions)


def module_names(versions: Iterable[Dialect]) -> set[str]:
    return {module for version in versions for module in _modules(version)}


def defined_in(module: str, versions: Iterable[Dialect]) -> set[str]:
    """The names in a module, in any of these versions."""
    return {name for version in versions for name in _modules(version).get(module, ())}


def names_in(module: str) -> set[str]:
    """The names and the modules in a module, in either version."""
    found: set[str] = set()
    for modules in map(_modules, BOTH):
        split = (path.rpartition(".") for path in modules)
        found.update(modules.get(module, ()), (name for top, _, name in split if top == module))
    return found


def own_names(module: str) -> list[str]:
    """The names in a module, in the newest version that has it."""
    return next((list(each[module]) for each in map(_modules, BOTH) if module in each), [])


def definition_of(module: str, name: str, version: Dialect) -> Definition | None:
    """Follow a name to its definition. None if this version lacks the name."""
    modules = _modules(version)
    if (entry := modules.get(module, {}).get(name)) is None:
        return None
    if entry and isinstance(entry, str):
        module, _, name = entry.partition(":")
        entry = modules[module].get(name, "") if name and module in modules else None
    is_a_reference = entry and isinstance(entry, str)
    return Definition(module, name, "" if is_a_reference else entry)


def served_as(definition: Definition, version: Dialect) -> lookup.Location | None:
    """Our object for a definition, if the tables have it under any of Airflow's paths for it."""
    for module, names in lookup.modules().items():
        if definition.name in names and (
            module == definition.module
            or definition_of(module, definition.name, version) == definition
        ):
            return names[definition.name]
    return None
