"""A stub for each `airflow.*` module that the import hook serves.

`orchestrator stubs` runs this file, with a version of Airflow or none, and reads them as JSON.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from orchestrator.airflow_compat import provider_patches, unsupported
from orchestrator.airflow_compat.names import catalog, lookup
from orchestrator.airflow_compat.typed.exports import stub_of
from orchestrator.core import providers
from orchestrator.core.spec.dag import Dialect

_PROVIDERS = "airflow.providers."


def stubs(versions: Sequence[Dialect]) -> dict[str, str]:
    """The text of each module's stub, with the names that a file of these versions can import."""
    catalogued = (name for name in catalog.module_names(versions) if not _is_a_providers(name))
    modules = {name for name in (*lookup.modules(), *catalogued) if _is_in(versions, name, "")}
    return {module: _stub(module, modules, versions) for module in sorted(modules)}


def _is_a_providers(module: str) -> bool:
    return module.startswith(_PROVIDERS) and not module.startswith(lookup.STANDARD)


def _is_in(versions: Sequence[Dialect], module: str, name: str) -> bool:
    return Dialect.AIRFLOW_2 in versions or not unsupported.instead_of_removed(module, name)


def _stub(module: str, modules: set[str], versions: Sequence[Dialect]) -> str:
    ours, lacking = dict(lookup.names_of(module)), {}
    for name in catalog.defined_in(module, versions) - ours.keys():
        found = {each: catalog.definition_of(module, name, each) for each in versions}
        definitions = {version: each for version, each in found.items() if each}
        if f"{module}.{name}" in modules or f"{module}.{name}" in lookup.ALIASES or not definitions:
            continue
        served = (catalog.served_as(each, version) for version, each in definitions.items())
        if location := lookup.location_of(module, name) or next(filter(None, served), None):
            ours[name] = location
        elif module.removeprefix("airflow.") not in unsupported.MOVED:  # the provider has those
            lacking[name] = next(iter(definitions.values())).entry
    ours = {name: place for name, place in ours.items() if _is_in(versions, module, name)}
    declarations = [_declaration(name, entry) for name, entry in sorted(lacking.items())]
    if module in ("airflow", "airflow.sdk"):
        declarations.append("__version__: str")
    return stub_of(ours, [*_module_imports(module, modules), *declarations])


def _declaration(name: str, entry: Any) -> str:
    """The line for a name that has a stand-in at run time."""
    if isinstance(entry, dict) and "raises" in entry:
        return f"class {name}({'Warning' if name.endswith('Warning') else 'Exception'}): ..."
    # A stand-in for a class serves in type hints, where pyright takes no variable.
    is_a_class = name[0].isupper() and not name.isupper()
    return f"class {name}(_Any): ..." if is_a_class else f"{name}: _Any"


def _module_imports(module: str, modules: set[str]) -> Iterator[str]:
    """The imports that make `airflow.utils.dates` work after `import airflow`, and old paths."""
    if moved := unsupported.MOVED.get(module.removeprefix("airflow.")):
        yield f"from {_PROVIDERS}{moved} import *"
    for alias, target in lookup.ALIASES.items():
        if alias.rpartition(".")[0] == module:
            parent, _, name = target.rpartition(".")
            yield f"from {parent} import {name} as {name}"
    for name in lookup.children(module):
        path = f"{module}.{name}"
        # Those that lead to providers would have a checker read every one that is installed.
        is_light = path.removeprefix("airflow.") not in (*unsupported.MOVED, "providers")
        if path in modules and is_light and name not in lookup.names_of(module):
            yield f"from {module} import {name} as {name}"


def restored() -> dict[str, str]:
    """The modules of installed providers from which names were removed that we still serve."""
    texts = {}
    for short, names in provider_patches.REMOVED.items():
        provider = providers.of_module(_PROVIDERS + short).replace("-", ".")
        for folder in lookup.installed_folders(_PROVIDERS + provider)[:1]:
            file = Path(folder, *short.removeprefix(f"{provider}.").split(".")).with_suffix(".py")
            source = file.read_text(encoding="utf-8") if file.exists() else ""
            # Ours are built on classes that are looked up by name, which no checker can follow.
            lines = [
                f"from {path} import *" if name == "*" else _declaration(name, None)
                for name, path in names.items()
                if f"class {name}(" not in source and not (name == "*" and source)
            ]
            if lines:
                texts[_PROVIDERS + short] = f"{source}\n{stub_of({}, lines)}"
    return texts


def _files(versions: Sequence[Dialect]) -> dict[str, str]:
    """The text of every stub, by its path inside the package."""
    packages = {f"{module}.__init__": text for module, text in stubs(versions).items()}
    return {
        "/".join(module.split(".")[1:]) + ".pyi": text
        for module, text in (restored() | packages).items()
    }


if __name__ == "__main__":
    json.dump(_files([Dialect(int(number)) for number in sys.argv[1:]] or catalog.BOTH), sys.stdout)
